"""Parses HTML, and refuses a page on which libxml2 would take too long or stop early."""

import re
from collections.abc import Mapping
from io import BytesIO
from typing import Any

from lxml import etree
from lxml.html import HtmlElement, HTMLParser

from crawlers.errors import FetchError
from crawlers.reading.cpu_limit import check_cpu_limit

TOO_COMPLEX = "page_too_complex"
MAX_ATTRIBUTES = 1000  # Of one tag. libxml2 adds them to the tree in quadratic time.
MAX_ELEMENTS = 250_000
MAX_DEPTH = 2048  # libxml2's own limit under huge_tree; without it, 256.
_MAX_UNINTERRUPTED_BYTES = 500_000  # A larger page is parsed in chunks, which is slower.
_CHUNK_BYTES = 65_536

# libxml2 drops what follows these tags, where a browser shows it.
_END_OF_PAGE = re.compile(rb"</(?:body|html)\s*>", re.IGNORECASE)
# The HTML tokenizer's rules for a start tag, tried at every "<". It cannot miss a tag, but it also
# matches in comments, scripts and attribute values.
_POSSIBLE_OVERSIZED_TAG = re.compile(
    rb"""<[a-zA-Z][^\t\n\f\r />]*+(?:[\t\n\f\r /]*+[^\t\n\f\r />][^\t\n\f\r />=]*+"""
    rb"""(?:[\t\n\f\r ]*+=[\t\n\f\r ]*+(?:"[^"]*+"|'[^']*+'|[^\t\n\f\r >]*+))?+){%d}+"""
    % (MAX_ATTRIBUTES + 1)
)


def parse_html(utf8: bytes, url: str) -> HtmlElement:
    """Raises FetchError for a page over MAX_ATTRIBUTES, MAX_ELEMENTS or MAX_DEPTH."""
    utf8 = _END_OF_PAGE.sub(b"", utf8)
    if _POSSIBLE_OVERSIZED_TAG.search(utf8):
        # The same parser decides, in linear time because it builds no tree.
        etree.parse(_Source(utf8), _create_parser(_AttributeCounter(url)))
    parser = _create_parser()
    # lxml.html picks each element's class in Python, which is slow and only serves forms.
    parser.set_element_class_lookup(etree.ElementDefaultClassLookup(element=HtmlElement))
    if len(utf8) <= _MAX_UNINTERRUPTED_BYTES:
        root = etree.fromstring(utf8, parser)
    else:
        root = etree.parse(_Source(utf8), parser).getroot()
    if root is None:
        return parser.makeelement("html")
    if parser.error_log.filter_types([etree.ErrorTypes.ERR_RESOURCE_LIMIT]):
        raise FetchError(TOO_COMPLEX, f"over {MAX_DEPTH:,} levels of nested tags: {url}")
    if len(utf8) > len("<p>") * MAX_ELEMENTS and root.xpath("count(descendant::*)") > MAX_ELEMENTS:
        raise FetchError(TOO_COMPLEX, f"over {MAX_ELEMENTS:,} elements: {url}")
    return root


def _create_parser(target: Any = None) -> HTMLParser:
    return HTMLParser(
        encoding="utf-8", remove_comments=True, remove_pis=True, huge_tree=True, target=target
    )


class _Source:
    """libxml2 reads it in chunks, so the CPU limit and signals can end the parse."""

    def __init__(self, content: bytes) -> None:
        self._file = BytesIO(content)

    def read(self, _size: int) -> bytes:
        """lxml buffers a result that is longer than `_size`."""
        check_cpu_limit()
        return self._file.read(_CHUNK_BYTES)


class _AttributeCounter:
    """A parser target."""

    def __init__(self, url: str) -> None:
        self._url = url

    def start(self, _tag: str, attributes: Mapping[str, str]) -> None:
        if len(attributes) > MAX_ATTRIBUTES:
            detail = f"a tag with over {MAX_ATTRIBUTES:,} attributes: {self._url}"
            raise FetchError(TOO_COMPLEX, detail)

    def close(self) -> None:
        """lxml requires this method."""
