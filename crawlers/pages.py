"""Fetches one page, without following a redirect to a wall or to another site."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial

from scrapy.http import Response
from w3lib.encoding import http_content_type_encoding

from crawlers.addresses import Scope, page_address
from crawlers.errors import FetchError, OptOutError
from crawlers.fetching import Client, Transfer, Validators, header, run_client
from crawlers.fetching.optouts import overrules_tdmrep, robots_directives
from crawlers.reading import Article, Page
from crawlers.settings import MB, CrawlSettings
from crawlers.sites import Site
from crawlers.walls import refuse_consent_page, refuse_redirect_to_wall

_ACCEPT = {"Accept": "text/html,application/xhtml+xml,*/*;q=0.5"}
# The last two are what a server says when it does not know.
_HTML_TYPES = ("text/html", "application/xhtml", "text/plain", "application/octet-stream")


@dataclass(frozen=True, slots=True, kw_only=True)
class FetchedPage:
    url: str  # After redirects.
    page: Page
    has_video: bool
    validators: Validators
    opt_out: OptOutError | None
    overrules_tdmrep: bool
    may_follow: bool

    def article(self) -> Article:
        with _reading(self.url):
            return self.page.article()


async def fetch_page(
    client: Client, url: str, site: Site, scope: Scope | None = None
) -> FetchedPage:
    """Raises FetchError. With no `scope`, a redirect may lead to any site."""
    return _read(client, await _get(client, url, scope, {}), site)


async def fetch_if_changed(
    client: Client, url: str, site: Site, scope: Scope, validators: Validators
) -> FetchedPage | None:
    response = await _get(client, url, scope, validators.as_headers())
    if response.status != 304:
        return _read(client, response, site)
    # A page that moved has changed; and only its meta tag can overrule an opt-out in the headers.
    if page_address(response.url) != url or client.opt_out(response):
        return await fetch_page(client, url, site, scope)
    return None


def fetch_one_page(url: str, site: Site, settings: CrawlSettings) -> FetchedPage:
    """Fetch a page outside a crawl, under the same rules."""
    return run_client(lambda client: fetch_page(client, url, site), settings, [site.naming(url)])


async def _get(client: Client, url: str, scope: Scope | None, headers: dict[str, str]) -> Response:
    transfer = Transfer(
        max_bytes=int(client.settings.max_page_mb * MB),
        timeout_s=client.settings.page_timeout_s,
        check=partial(_check_head, scope),
    )
    try:
        return await client.get(url, transfer, _ACCEPT | headers)
    except OptOutError as error:
        if page_address(error.url) == page_address(url):
            raise
        # That a maintenance page, say, is closed to robots is no opt-out of this one.
        raise FetchError("redirect_disallowed", f"{url} leads to {error.url}") from error


def _check_head(scope: Scope | None, response: Response) -> None:
    url = response.url
    if 300 <= response.status < 400 and (location := header(response, "Location")):
        _check_redirect(url, page_address(location, url), scope)
    content_type = (header(response, "Content-Type") or "text/html").lower()
    if response.status < 300 and not content_type.startswith(_HTML_TYPES):
        raise FetchError("not_html", f"{content_type}: {url}")


def _check_redirect(url: str, destination: str | None, scope: Scope | None) -> None:
    if destination is None:
        raise FetchError("bad_address", f"{url} redirects to something that is no web address")
    refuse_redirect_to_wall(url, destination)
    if scope and not scope.may_fetch(destination):
        raise FetchError("redirect_off_site", f"{url} leads to {destination.partition('?')[0]}")


def _read(client: Client, response: Response, site: Site) -> FetchedPage:
    encoding = http_content_type_encoding(header(response, "Content-Type"))
    with _reading(response.url):
        page = Page(response.body, response.url, encoding, site)
        return page.cpu_limit.call(partial(_describe_page, client, response, page))


def _describe_page(client: Client, response: Response, page: Page) -> FetchedPage:
    has_video = page.video_url is not None
    if not has_video:
        refuse_consent_page(page.tree, response.url)
    return FetchedPage(
        url=page_address(response.url) or response.url,
        page=page,
        has_video=has_video,
        validators=Validators.of(response),
        opt_out=client.opt_out(response, page.tree),
        overrules_tdmrep=overrules_tdmrep(response, page.tree),
        may_follow=robots_directives(response, page.tree).isdisjoint({"nofollow", "none"}),
    )


@contextmanager
def _reading(url: str) -> Iterator[None]:
    try:
        yield
    except FetchError:
        raise
    except Exception as error:  # Whatever one page does to the extractors, the others go on.
        raise FetchError("unreadable_page", f"{error!r}: {url}") from error
