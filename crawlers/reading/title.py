"""The article's headline: the heading on the page that its metadata agrees with."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import islice
from urllib.parse import urlsplit

from lxml.html import HtmlElement

from crawlers.reading.document import Document
from crawlers.reading.text import letters, plain, similarity, words

_SEPARATOR = re.compile(r" (?:[-–—·•»/]|::) |\s?[|｜]\s?")
_MAX_HEADINGS = 60
_MAX_TITLE_CHARS = 500
_SAME_TITLE = 0.8  # The similarity at which a lesser heading is taken for the headline.


@dataclass(frozen=True, slots=True)
class Headline:
    text: str
    element: HtmlElement | None  # None where only the metadata has a title.


def find_headline(document: Document) -> Headline:
    site_names = _site_names(document)
    declared = [_without_site(title, site_names) for title in _declared_titles(document)]
    declared = [title for title in declared if letters(title) not in site_names]

    def agreement(heading: Headline) -> float:
        return max((similarity(heading.text, title) for title in declared), default=0)

    def best(*tags: str) -> Headline | None:
        found = (one for one in _headings(document, tags) if letters(one.text) not in site_names)
        return max(found, key=lambda one: (agreement(one), _is_phrase(one.text)), default=None)

    top = best("h1")
    if top and agreement(top) >= _SAME_TITLE / 2:
        return _as_declared(top, declared)
    lesser = best("h2", "h3")
    if lesser and agreement(lesser) >= _SAME_TITLE:
        return _as_declared(lesser, declared)
    if top and (_is_phrase(top.text) or len(declared) < 2):  # A lone <title> may be the site's.
        return top
    return Headline(declared[0], None) if declared else lesser or Headline("", None)


def _headings(document: Document, tags: tuple[str, ...]) -> Iterator[Headline]:
    """Less the logo, and the copy in a menu bar that follows the reader down the page."""
    home = document.first_address("/")
    for element in islice(document.tree.iter(*tags), _MAX_HEADINGS):
        text = " ".join(block.text for block in document.lines.within(element))
        if len(text) <= _MAX_TITLE_CHARS and not element.xpath("ancestor::nav"):
            link = element.xpath("string((ancestor::a | descendant::a[1])/@href)")
            if home == document.url or home is None or document.first_address(link) != home:
                yield Headline(text, element)


def _is_phrase(heading: str) -> bool:
    """A heading of a word or two is more likely the name of a section."""
    return len(words(heading)) > 2


def _declared_titles(document: Document) -> list[str]:
    titles = [
        *document.meta("og:title")[:1],
        document.linked_data.text("headline"),
        *document.meta("twitter:title")[:1],
        document.tree.findtext(".//title"),
    ]
    return [plain(title)[:_MAX_TITLE_CHARS] for title in titles]


def _site_names(document: Document) -> set[str]:
    """What the site calls itself, as `letters`. The empty text is no title either."""
    publishers = document.linked_data.values("publisher")
    host = urlsplit(document.first_address("/") or "").hostname or ""
    names = [
        *document.meta("og:site_name", "application-name"),
        *(publisher.get("name") for publisher in publishers if isinstance(publisher, dict)),
        host.removeprefix("www."),
        *host.split(".")[:-1],
    ]
    return {"", *(letters(plain(name)) for name in names)}


def _without_site(title: str, site_names: set[str]) -> str:
    """Less `Gazette | ` in front and ` - Gazette - Sport` behind."""
    start = 0
    for index, separator in enumerate(_SEPARATOR.finditer(title)):
        before, after = title[start : separator.start()], title[separator.end() :]
        if index == 0 and letters(before) in site_names:
            start = separator.end()
        elif letters(_SEPARATOR.split(after)[0]) in site_names or (
            separator[0].strip() in "|｜" and len(after) < len(before)
        ):
            return before
    return title[start:]


def _as_declared(heading: Headline, declared: list[str]) -> Headline:
    """Drop a kicker that some metadata lacks, or part one that only styling parts from the rest."""
    by_letters = {letters(title): title for title in reversed(declared)}
    for part in map(plain, () if heading.element is None else heading.element.itertext()):
        if letters(part) in by_letters and 2 * len(part) > len(heading.text):
            return replace(heading, text=part)
    same = by_letters.get(letters(heading.text), "")
    return replace(heading, text=same) if same.count(" ") > heading.text.count(" ") else heading
