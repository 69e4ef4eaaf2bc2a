"""The article's abstract: the lead that the page shows, or else the one that it declares."""

from itertools import islice, takewhile

from lxml.html import HtmlElement

from crawlers.reading.blocks import Block
from crawlers.reading.document import Document
from crawlers.reading.layout import Layout
from crawlers.reading.roles import any_name, names_of
from crawlers.reading.text import SENTENCE_END, ends_sentence, is_same_text, letters, plain, words

_LEAD_NAMES = any_name(
    r"lead(in|text)? lede perex standfirst stand-first sub-?(title|head\w*|line) dek deck summary "
    r"abstract excerpt intro(duction|text)? preamble preface description teaser-?text strapline "
    r"chapo chapeau vorspann anriss einleitung ingress entradilla bajada sumario sommario sapo spot"
)
_MEDIA_NAMES = any_name("media image img photo picture video art")  # As in `lead-image`.
_MIN_WORDS = 5  # Fewer make a label.
_MIN_MATCH_CHARS = 40
_MAX_CHARS = 2000
_BLOCKS_SEARCHED = 60  # Share buttons and captions may stand between the headline and the lead.


def find_abstract(document: Document, layout: Layout) -> str | None:
    title = letters(layout.title)
    declared = [*document.meta("og:description", "description", "twitter:description")[:4]]
    declared.append(document.linked_data.text("description"))
    descriptions = [plain(text)[:_MAX_CHARS] for text in declared]
    descriptions = [text for text in descriptions if letters(text) not in ("", title)]
    opening = [
        block
        for block in layout.opening[:_BLOCKS_SEARCHED]
        if not block.is_link and letters(block.text[:_MAX_CHARS]) != title
    ]
    prose = [block for block in opening if layout.is_prose(block) and not _is_label(block)]
    return (
        _named_lead(prose, layout)
        or _described_lead(opening, prose, descriptions, layout)
        or _set_apart_lead(prose, layout)
        or next(iter(descriptions), None)
    )


def _is_label(block: Block) -> bool:
    return not ends_sentence(block.text) and len(words(block.text[:_MAX_CHARS])) < _MIN_WORDS


def _named_lead(prose: list[Block], layout: Layout) -> str | None:
    """A part called lead, standfirst or the like, no later than the first paragraph."""
    paragraphs = set(layout.paragraphs)
    for block in prose:
        for element in _wrappers(block, layout):
            names = names_of(element)
            if _LEAD_NAMES.search(names) and not _MEDIA_NAMES.search(names):
                inside = layout.lines.extent(element)
                text = " ".join(part.text for part in prose if part.index in inside)
                if len(text) < _MAX_CHARS:
                    return text
        if block in paragraphs and ends_sentence(block.text):
            break
    return None


def _described_lead(
    opening: list[Block], prose: list[Block], descriptions: list[str], layout: Layout
) -> str | None:
    """The text that a description was made from; descriptions are often cut short."""
    later = set(layout.paragraphs) & set(prose[3:])
    for block in takewhile(lambda block: block not in later, opening):
        for description in descriptions:
            if is_same_text(block.text[:_MAX_CHARS], description):
                return block.text
            if block in prose and _open_alike(block.text, description):
                if _is_set_apart(block, layout):
                    return block.text
                end = SENTENCE_END.search(block.text, len(description.rstrip(".… []")) - 1)
                return block.text[: end.end()] if end else block.text
    return None


def _open_alike(text: str, description: str) -> bool:
    """Whether either is the start of the other, but for a dateline or a word cut in two."""
    length = min(len(text), len(description))
    return length >= _MIN_MATCH_CHARS and is_same_text(text[:length], description[:length])


def _set_apart_lead(prose: list[Block], layout: Layout) -> str | None:
    """An opening sentence that is styled unlike the paragraphs after it."""
    for block in prose[:1]:
        is_sentence = ends_sentence(block.text) or block.is_heading
        if is_sentence and len(words(block.text[:_MAX_CHARS])) >= 2 * _MIN_WORDS:
            return block.text if _is_set_apart(block, layout) else None
    return None


def _is_set_apart(block: Block, layout: Layout) -> bool:
    if len(block.text) > _MAX_CHARS:
        return False
    is_bold = block.element.tag in ("b", "strong")
    is_in_body = block.index in layout.lines.extent(layout.core)
    return is_bold or block.is_heading or not (is_in_body or block in layout.paragraphs)


def _wrappers(block: Block, layout: Layout) -> list[HtmlElement]:
    """The block's nearest elements, short of any that also holds the headline or the body."""
    nearest = [block.element, *islice(block.element.iterancestors(), 3)]
    return list(takewhile(lambda element: element not in layout.spine, nearest))
