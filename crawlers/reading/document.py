"""A parsed page, with the look-ups that the readers of several fields share."""

from collections import defaultdict
from functools import cached_property
from urllib.parse import urljoin, urlsplit

from lxml.html import HtmlElement
from w3lib.encoding import html_to_unicode

from crawlers.reading.blocks import Lines
from crawlers.reading.embedded_json import scalar
from crawlers.reading.linked_data import LinkedData
from crawlers.reading.parsing import parse_html
from crawlers.reading.text import plain

_META_NAMING_ATTRIBUTES = ("property", "name", "http-equiv")
MAX_ADDRESS_CHARS = 16_000  # More than servers accept.


class Document:
    def __init__(self, html: bytes, url: str, encoding: str | None) -> None:
        content_type = encoding and f"text/html; charset={encoding}"
        self.url = url
        self.source = html_to_unicode(content_type, html, url=url)[1]
        self.utf8 = self.source.encode(errors="replace")

    @cached_property
    def tree(self) -> HtmlElement:
        return parse_html(self.utf8, self.url)

    @cached_property
    def lines(self) -> Lines:
        return Lines(self.tree)

    @cached_property
    def linked_data(self) -> LinkedData:
        return LinkedData(self.tree, self.url)

    @cached_property
    def language(self) -> str | None:
        declared = [
            plain(self.tree.get("lang") or self.tree.get("xml:lang")),
            *self.meta("content-language", "og:locale", "dc.language", "language"),
        ]
        return next(filter(None, declared), None) or self.linked_data.text("inLanguage") or None

    @cached_property
    def canonical_url(self) -> str | None:
        return self.first_address(*self.links("canonical"), *self.meta("og:url"))

    @cached_property
    def is_paywalled(self) -> bool:
        """Whether the publisher says that the article is not free, whatever the page holds."""
        free = [*map(scalar, self.linked_data.values("isAccessibleForFree")[:1])]
        free += self.tree.xpath("//meta[@itemprop='isAccessibleForFree']/@content")[:1]
        is_locked = "locked" in map(str.lower, self.meta("article:content_tier"))
        return is_locked or any(value.lower().endswith("false") for value in free)

    def meta(self, *names: str) -> list[str]:
        """The contents of the meta tags with these lower-case names, in the order of the names."""
        return [content for name in names for content in self._meta.get(name, ())]

    @property
    def meta_names(self) -> list[str]:
        return list(self._meta)

    def links(self, relation: str) -> list[str]:
        return [
            link.get("href", "")
            for link in self.tree.iter("link")
            if relation in link.get("rel", "").lower().split()
        ]

    def first_address(self, *addresses: str | None) -> str | None:
        """The first of these that is a web address, made absolute."""
        for address in filter(None, (address and address.strip() for address in addresses)):
            url = _join(self._base_url, address)
            if url and not address.startswith("#"):
                return url
        return None

    @cached_property
    def _base_url(self) -> str:
        base = self.tree.find("head/base[@href]")
        return self.url if base is None else _join(self.url, base.get("href")) or self.url

    @cached_property
    def _meta(self) -> dict[str, list[str]]:
        contents = defaultdict(list)
        for tag in self.tree.iter("meta"):
            if content := tag.get("content", "").strip():
                for name in set(filter(None, map(tag.get, _META_NAMING_ATTRIBUTES))):
                    contents[name.strip().lower()].append(content)
        return contents


def _join(base_url: str, address: str) -> str | None:
    if len(address) > MAX_ADDRESS_CHARS:
        return None
    try:
        url = urljoin(base_url, address)
        parts = urlsplit(url)
        is_web = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:  # A broken host or port.
        return None
    return url if is_web and url.isprintable() else None
