"""One page, read lazily, so that a page without a video costs little more than its parse."""

from dataclasses import dataclass
from functools import cached_property

from lxml.html import HtmlElement

from crawlers import seznam
from crawlers.reading import overrides
from crawlers.reading.abstract import find_abstract
from crawlers.reading.body import find_paragraphs
from crawlers.reading.cover import find_cover
from crawlers.reading.cpu_limit import CpuLimit
from crawlers.reading.document import Document
from crawlers.reading.layout import Layout
from crawlers.reading.parsing import TOO_COMPLEX
from crawlers.reading.published import find_published
from crawlers.reading.repeats import without_repeats
from crawlers.reading.title import find_headline
from crawlers.reading.video import Video, find_video, may_have_video, video_within
from crawlers.sites import NAMED_SITES, Site, site_for

_ANY_SITE = Site(url="https://any.invalid")  # Overrides nothing.


@dataclass(frozen=True, slots=True, kw_only=True)
class Article:
    """What a page says about its article; None for what it does not say."""

    title: str | None = None
    abstract: str | None = None
    body: str | None = None  # Paragraphs, parted by blank lines.
    published: str | None = None  # ISO 8601, with the time and the offset where known.
    cover_url: str | None = None
    video_url: str | None = None
    video_duration_s: float | None = None
    paywalled: bool = False


class Page:
    """`encoding` is the HTTP header's. With no `site`, a named entry for the host applies.

    The constructor and every member raise FetchError for a page that is too costly to read.
    """

    def __init__(
        self, html: bytes, url: str, encoding: str | None = None, site: Site | None = None
    ) -> None:
        self.cpu_limit = CpuLimit(url, TOO_COMPLEX)
        self._document = self.cpu_limit.call(lambda: Document(html, url, encoding))
        self._site = site or site_for(url, NAMED_SITES) or _ANY_SITE

    @property
    def tree(self) -> HtmlElement:
        """The parsed page. Reading never changes it, and neither may the caller."""
        return self.cpu_limit.call(lambda: self._document.tree)

    @property
    def language(self) -> str | None:
        """The language tag as the page declares it."""
        return self.cpu_limit.call(lambda: self._document.language)

    @property
    def canonical_url(self) -> str | None:
        return self.cpu_limit.call(lambda: self._document.canonical_url)

    @property
    def video_url(self) -> str | None:
        """The article's own video, at an absolute http or https address."""
        video = self.cpu_limit.call(lambda: self._video)
        return video.url if video else None

    def article(self) -> Article:
        return self.cpu_limit.call(lambda: self._article)

    @cached_property
    def _article(self) -> Article:
        document, site, layout, video = self._document, self._site, self._layout, self._video
        title = layout.title or None
        abstract = overrides.select_text(document, site.abstract_selector)
        abstract = abstract or find_abstract(document, layout)
        paragraphs = overrides.select_paragraphs(document, site.body_selector)
        paragraphs = paragraphs or find_paragraphs(document, layout)
        language = site.language or document.language
        published = overrides.select_date(document, site.published_selector, language)
        cover_url = overrides.select_picture(document, site.cover_selector)
        return Article(
            title=title,
            abstract=abstract,
            body="\n\n".join(without_repeats(paragraphs, abstract, title)) or None,
            published=published or find_published(document, layout, language),
            cover_url=cover_url or find_cover(document, layout, video.poster if video else None),
            video_url=self.video_url,
            video_duration_s=video.duration_s if video else None,
            paywalled=document.is_paywalled,
        )

    @cached_property
    def _layout(self) -> Layout:
        document, selector = self._document, self._site.title_selector
        if title := overrides.select_text(document, selector):
            element = overrides.select(document, selector)[0]
            return Layout(document.lines, title, None if element.tag == "meta" else element)
        headline = find_headline(document)
        return Layout(document.lines, headline.text, headline.element)

    @cached_property
    def _video(self) -> Video | None:
        document, site = self._document, self._site
        if site.video_selector:
            return video_within(document, overrides.select(document, site.video_selector))
        if site.playlist == "seznam" and (own := seznam.own_video(document.source, document.url)):
            url = document.first_address(own.address)
            return Video(url, duration_s=own.duration_s) if url else None
        return find_video(document, self._layout) if may_have_video(document) else None


def read_article(
    html: bytes, url: str, encoding: str | None = None, *, site: Site | None = None
) -> Article:
    """Read the page that was served from `url`. Makes no request.

    Raises FetchError with the reason `page_too_complex`, and accepts all other bytes.
    """
    return Page(html, url, encoding, site).article()
