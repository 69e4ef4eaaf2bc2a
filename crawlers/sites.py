"""What a user can say about a site, and the sites that ship by name."""

import re
from collections.abc import Iterable, Mapping
from typing import Annotated, Literal
from urllib.parse import urlsplit

from pydantic import AfterValidator, BaseModel, Field, SecretStr


def _host(url: str) -> str | None:
    """The host of a web address, less `www.`; None for anything else."""
    try:
        parts = urlsplit(url)
    except ValueError:
        return None
    is_web = parts.scheme in ("http", "https")
    return parts.hostname.removeprefix("www.") if is_web and parts.hostname else None


def _check_url(url: str) -> str:
    if _host(url) is None:
        raise ValueError(f"{url!r} is not a web address such as https://news.example")
    return url


def _check_pattern(pattern: str) -> str:
    try:
        re.compile(pattern)
    except re.error as error:
        raise ValueError(f"{pattern!r} is not a regular expression: {error}") from error
    return pattern


def _check_selector(selector: str) -> str:
    from cssselect import HTMLTranslator, SelectorError

    try:
        HTMLTranslator().css_to_xpath(selector)
    except SelectorError as error:
        raise ValueError(f"{selector!r} is not a CSS selector: {error}") from error
    if re.search(r"\w\|[\w*]", re.sub(r"\[.*?\]", "", selector)):
        raise ValueError(f"{selector!r} names a namespace, and HTML has none")
    return selector


Pattern = Annotated[str, AfterValidator(_check_pattern)]
Selector = Annotated[str, AfterValidator(_check_selector)]


class Site(BaseModel, frozen=True, extra="forbid"):
    """A news site. Whatever is left unset falls to generic discovery and extraction."""

    url: Annotated[str, AfterValidator(_check_url)]
    language: str | None = None
    sitemaps: tuple[str, ...] = ()
    feeds: tuple[str, ...] = ()
    include: tuple[Pattern, ...] = ()  # An article's URL must match one.
    exclude: tuple[Pattern, ...] = ()  # A URL that matches one is not fetched.
    cookie: SecretStr | None = Field(default=None, exclude=True)  # Excluded: never stored.

    title_selector: Selector | None = None
    abstract_selector: Selector | None = None
    body_selector: Selector | None = None  # Every match, in page order.
    published_selector: Selector | None = None
    cover_selector: Selector | None = None
    video_selector: Selector | None = None  # A page where nothing matches has no video.
    playlist: Literal["seznam"] | None = None  # The site's own way of delivering video.

    def naming(self, url: str) -> "Site":
        """The entry, with the host of `url` among those that the user has named."""
        return self.model_copy(update={"feeds": (*self.feeds, url)})


def site_for(url: str, sites: Mapping[str, Site] | Iterable[Site]) -> Site | None:
    """The entry for the URL's host or, failing that, for the nearest domain above it."""
    host = f".{_host(url)}"
    entries = sites.values() if isinstance(sites, Mapping) else sites
    matches = [site for site in entries if host.endswith(f".{_host(site.url)}")]
    return max(matches, key=lambda site: len(_host(site.url) or ""), default=None)


def _seznam_site(url: str) -> Site:
    # Not validated here, which would load cssselect on every start; a test does it.
    return Site.model_construct(
        url=url,
        language="cs",
        sitemaps=(f"{url}/sitemaps/sitemap_news.xml", f"{url}/sitemaps/sitemap_articles.xml"),
        include=(r"/clanek/[^/?#]*\d+",),
        abstract_selector='[data-dot="ogm-article-perex"]',
        body_selector='[data-dot="ogm-article-content"] :is([data-dot="mol-paragraph"], h2)',
        playlist="seznam",
    )


NAMED_SITES: dict[str, Site] = {
    "novinky.cz": _seznam_site("https://www.novinky.cz"),
    "seznamzpravy.cz": _seznam_site("https://www.seznamzpravy.cz"),
}
