"""The links of a page that may lead to articles."""

import re
from collections.abc import Iterator

from lxml.html import HtmlElement
from scrapy.linkextractors import IGNORED_EXTENSIONS

from crawlers.addresses import Scope, origin_of, page_address

MAX_LINKS_PER_PAGE = 50_000
MAX_REMEMBERED = 200_000

_FEED_TYPES = ("application/rss+xml", "application/atom+xml", "application/rdf+xml")
_OTHER_FILES = (*IGNORED_EXTENSIONS, "avif", "gz", "ics", "json", "m3u8", "mpd", "ts", "xml")
_NOT_A_PAGE = re.compile(rf"\w+://[^/]*/[^?]*\.(?:{'|'.join(_OTHER_FILES)})(?:\?|$)", re.IGNORECASE)


class LinkReader:
    """Gives each link once or so: menus repeat on every page, and spelling them out is slow."""

    def __init__(self, scope: Scope) -> None:
        self._scope = scope
        self._seen: set[int] = set()

    def new_links(self, tree: HtmlElement, url: str) -> Iterator[str]:
        if len(self._seen) > MAX_REMEMBERED:
            self._seen.clear()
        base = _base(tree, url)
        origin = origin_of(base)
        references = tree.xpath("//a[not(contains(@rel, 'nofollow'))]/@href", smart_strings=False)
        for reference in references[:MAX_LINKS_PER_PAGE]:
            mark = hash((origin if reference.startswith(("/", "http")) else base, reference))
            if mark in self._seen:
                continue
            self._seen.add(mark)
            is_rooted = reference.startswith("/") and not reference.startswith("//")
            link = page_address(origin + reference if is_rooted else reference, base)
            if link and self._scope.may_fetch(link) and not _NOT_A_PAGE.match(link):
                yield link


def feed_links(tree: HtmlElement, url: str) -> list[str]:
    links = (link for link in tree.iter("link") if link.get("type", "").lower() in _FEED_TYPES)
    base = _base(tree, url)
    return list(filter(None, (page_address(link.get("href", ""), base) for link in links)))


def _base(tree: HtmlElement, url: str) -> str:
    return page_address(tree.xpath("string(/html/head/base/@href)"), url) or url
