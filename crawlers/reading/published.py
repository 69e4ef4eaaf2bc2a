"""When the article was first published, from the most explicit source that says."""

import re
from collections.abc import Iterator
from datetime import datetime
from itertools import islice

from lxml.html import HtmlElement

from crawlers.reading.dates import has_date, read_date
from crawlers.reading.document import Document
from crawlers.reading.embedded_json import scalar
from crawlers.reading.layout import Layout
from crawlers.reading.roles import Role, names_of
from crawlers.reading.text import ends_sentence, plain, words

_PUBLISHED_META = (
    *("article:published_time", "og:article:published_time", "og:published_time"),
    *("article:published", "article.published", "datepublished", "published_time"),
    *("parsely-pub-date", "sailthru.date", "cxenseparse:recs:publishtime", "citation_date"),
    *("pubdate", "publishdate", "publish-date", "publish_date", "publication_date", "og:pubdate"),
    *("dc.date.issued", "dcterms.issued", "dcterms.created", "dc.date", "dcterms.date", "date"),
)
_MODIFIED_META = ("article:modified_time", "og:updated_time")
_MODIFIED_NAME = re.compile("modif|updat")
_DATE_NAME = re.compile(r"\bdat(?:e|um)|publish|posted")
_IN_STATE = re.compile(
    r'"(?:datePublished|(?:first_?)?[pP]ublish(?:ed)?_?(?:[aA]t|[dD]ate|[tT]ime))": ?"([^"]{8,40})"'
)
_IN_URL = re.compile(r"(?<=[/_-])(20\d\d)([/-]?)([01]\d)\2([0-3]\d)(?=[/_.-]|$)")
_LOCAL_TIME = re.compile(r"T\d\d:\d\d:\d\d(?:\.\d+)?[+-](?!00:?00)\d\d:?\d\d")
_MAX_DATELINE_CHARS = 100
_MAX_DATELINE_WORDS = 9  # Of one that ends in a full stop.
_MAX_SOURCE_CHARS = 500  # With the markup's indentation.
_MAX_CANDIDATES = 200


def find_published(document: Document, layout: Layout, language: str | None) -> str | None:
    for text in islice(_candidates(document, layout), _MAX_CANDIDATES):
        if published := read_date(plain(scalar(text)[:_MAX_SOURCE_CHARS]), language):
            return _in_local_time(published, document)
    return None


def _in_local_time(published: str, document: Document) -> str:
    """The same instant with the publisher's offset, if the page has it: the day may differ."""
    if published.endswith("+00:00"):
        instant = datetime.fromisoformat(published).replace(microsecond=0)
        for found in islice(_LOCAL_TIME.finditer(document.source), _MAX_CANDIDATES):
            local = read_date(document.source[found.start() - len("2000-01-01") : found.end()])
            if local and datetime.fromisoformat(local).replace(microsecond=0) == instant:
                return local
    return published


def _is_byline(element: HtmlElement, layout: Layout) -> bool:
    """Within the article, whose own footer counts too: blogs put the date there."""
    footer = next(element.iterancestors("footer"), None)
    if footer is not None and (owner := footer.getparent()).tag == "article":
        return owner in layout.spine
    return layout.holds(element)


def _candidates(document: Document, layout: Layout) -> Iterator[object]:
    linked_data = document.linked_data
    yield from linked_data.values("datePublished")
    yield from document.meta(*_PUBLISHED_META)
    yield from _marked_up(document, layout)
    yield from linked_data.values("dateCreated")
    yield from _datelines(layout)
    if day := _IN_URL.search(document.url):
        yield "-".join(day.group(1, 3, 4))
    if len(in_state := set(_IN_STATE.findall(document.source))) == 1:  # More are teasers'.
        yield from in_state
    yield from (video.properties.get("uploadDate") for video in linked_data.videos()[:1])
    yield from _named_dates(layout)
    yield from linked_data.values("dateModified")
    yield from document.meta(*_MODIFIED_META)


def _marked_up(document: Document, layout: Layout) -> Iterator[str]:
    # A last step `/..` would remove duplicates in quadratic time.
    attributes = document.tree.xpath("//@itemprop[contains(., 'datePublished')]")
    elements = [
        element
        for element in (attribute.getparent() for attribute in attributes)
        if layout.roles[element] < Role.FOREIGN or _is_byline(element, layout)
    ]
    times = [
        element for element in document.tree.iter("time", "abbr") if _is_byline(element, layout)
    ]
    elements += sorted(times, key=lambda time: bool(_MODIFIED_NAME.search(names_of(time))))
    for element in elements:
        yield from filter(None, map(element.get, ("datetime", "content", "title")))
        yield "".join(islice(element.itertext(), _MAX_DATELINE_WORDS))


def _named_dates(layout: Layout) -> Iterator[str]:
    """What is marked as a date further down, outside any teaser or comment."""
    for block in layout.opening:
        is_named = block.element.tag == "time" or _DATE_NAME.search(names_of(block.element))
        if is_named and layout.roles[block.element] < Role.FOREIGN and not block.is_link:
            yield block.element.get("datetime") or block.text


def _datelines(layout: Layout) -> Iterator[str]:
    """Short lines with a date, around the text. The text itself tells of other dates."""
    sentences = [block for block in layout.paragraphs if ends_sentence(block.text)]
    blocks, below = layout.lines.blocks, layout.opening
    above = blocks[: len(blocks) - len(below)]
    if sentences:
        below = blocks[len(above) : sentences[0].index] + blocks[sentences[-1].index + 1 :]
    for block in [*below, *reversed(above)]:
        if len(block.text) <= _MAX_DATELINE_CHARS and has_date(block.text):
            is_prose = ends_sentence(block.text) and len(words(block.text)) > _MAX_DATELINE_WORDS
            is_other = is_prose or block.text == layout.title or "©" in block.text
            if not is_other and _is_byline(block.element, layout):
                yield block.text
