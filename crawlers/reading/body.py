"""Which of a page's blocks make the article's body: its paragraphs, and what lies among them."""

import re
from collections.abc import Iterator
from itertools import dropwhile, islice

from crawlers.reading.blocks import HEADINGS, Block
from crawlers.reading.dates import has_date
from crawlers.reading.document import Document
from crawlers.reading.layout import Layout
from crawlers.reading.text import ends_sentence, plain

_INSET_TAGS = {"li", "dt", "dd", "tr", "blockquote", "pre"}
_TEXT_TAGS = {"p", *HEADINGS, *_INSET_TAGS}
_COPYRIGHT = re.compile(r"©|^copyright\b|all rights reserved", re.IGNORECASE)
_MAX_LABEL_CHARS = 100
_MAX_BOX_DEPTH = 4
_STUB_SHARE = 0.25  # A page that shows less of its declared text is one that scripts fill in.


def find_paragraphs(document: Document, layout: Layout) -> list[str]:
    blocks = [block for block in _body_blocks(layout) if not _is_notice(block)]
    shown = [block.text for block in _trim(blocks, layout)]
    declared = next(iter(document.linked_data.texts("articleBody")), "")
    if _STUB_SHARE * len(plain(declared)) > sum(map(len, shown)) and not document.is_paywalled:
        return list(filter(None, map(plain, re.split(r"\n|</p>", declared))))
    return shown


def _body_blocks(layout: Layout) -> Iterator[Block]:
    """Each paragraph, after the headings, lists, tables and quotations that lead up to it."""
    start = layout.lines.extent(layout.core).start
    for paragraph in layout.paragraphs:
        gap = range(start, paragraph.index)
        for block in layout.lines.blocks[gap.start : gap.stop]:
            is_text = block.container.tag in _TEXT_TAGS or block.container is layout.core
            is_open = block.index >= layout.opening[0].index
            if is_text and is_open and layout.is_prose(block) and not _is_boxed(block, gap, layout):
                yield block
        yield paragraph
        start = paragraph.index + 1
    for block in layout.lines.blocks[start : layout.lines.extent(layout.core).stop]:
        if not (layout.paragraphs and layout.is_prose(block) and _is_inset(block)):
            break
        yield block


def _is_inset(block: Block) -> bool:
    """A list, table or quotation, with which an article may also end."""
    nearest = [block.container, *islice(block.container.iterancestors(), 1)]
    return any(element.tag in _INSET_TAGS for element in nearest)


def _is_boxed(block: Block, gap: range, layout: Layout) -> bool:
    """A fact box or a teaser: it fits between two paragraphs, under its own heading or link."""
    for wrapper in islice(block.container.iterancestors(), _MAX_BOX_DEPTH):
        box = layout.lines.extent(wrapper)
        if len(box) > 1 and box[0] in gap and box[-1] in gap and wrapper.get("class"):
            head = layout.lines.blocks[box[0]]
            if head.is_heading or head.is_link:
                return True
    return False


def _is_label(block: Block) -> bool:
    return len(block.text) < _MAX_LABEL_CHARS and not ends_sentence(block.text)


def _is_notice(block: Block) -> bool:
    """A dateline or a copyright line."""
    if len(block.text) >= _MAX_LABEL_CHARS:
        return False
    is_dateline = block.container.tag in ("p", "div") and _is_label(block) and has_date(block.text)
    return is_dateline or bool(_COPYRIGHT.search(block.text))


def _trim(blocks: list[Block], layout: Layout) -> list[Block]:
    """Drop the labels around the text, and a last heading, which heads something else."""
    paragraphs = set(layout.paragraphs)

    def is_stray(block: Block) -> bool:
        return block not in paragraphs and _is_label(block) and block.container.tag != "li"

    blocks = list(dropwhile(is_stray, blocks))
    while blocks and (blocks[-1].is_heading or is_stray(blocks[-1])):
        blocks.pop()
    return blocks
