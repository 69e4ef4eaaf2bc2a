"""The fields that a site entry's CSS selectors pick out of a page."""

from functools import lru_cache

from lxml.cssselect import CSSSelector
from lxml.html import HtmlElement

from crawlers.reading.blocks import Lines, text_of
from crawlers.reading.cover import picture_address
from crawlers.reading.dates import read_date
from crawlers.reading.document import Document
from crawlers.reading.text import plain


def select(document: Document, selector: str | None) -> list[HtmlElement]:
    """The matches in page order, less those that lie inside another."""
    matches = _compile(selector)(document.tree) if selector else []
    found = set(matches)
    return [element for element in matches if found.isdisjoint(element.iterancestors())]


def select_text(document: Document, selector: str | None) -> str | None:
    texts = (plain(match.get("content")) or text_of(match) for match in select(document, selector))
    return next(filter(None, texts), None)


def select_paragraphs(document: Document, selector: str | None) -> list[str]:
    return [block.text for match in select(document, selector) for block in Lines(match).blocks]


def select_date(document: Document, selector: str | None, language: str | None) -> str | None:
    texts = (
        match.get("datetime") or match.get("content") or text_of(match)
        for match in select(document, selector)
    )
    return next(filter(None, (read_date(text, language) for text in texts)), None)


def select_picture(document: Document, selector: str | None) -> str | None:
    elements = (element for match in select(document, selector) for element in match.iter())
    return document.first_address(*map(picture_address, elements))


@lru_cache(maxsize=256)
def _compile(selector: str) -> CSSSelector:
    return CSSSelector(selector, translator="html")
