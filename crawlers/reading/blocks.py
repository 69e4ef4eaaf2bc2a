"""Cuts a page's visible text into the lines that a browser would show."""

from dataclasses import dataclass

from lxml import etree
from lxml.html import HtmlElement

from crawlers.reading.text import tidy

HEADINGS = frozenset({"h1", "h2", "h3", "h4", "h5", "h6"})
_UNSEEN_TAGS = frozenset(
    {"script", "style", "title", "template", "noscript", "svg", "iframe", "object", "rt", "rp"}
    | {"video", "audio", "amp-video", "button", "select", "textarea"}
)
_BLOCK_TAGS = HEADINGS | frozenset(
    {"p", "div", "br", "hr", "pre", "blockquote", "center", "address", "figure", "figcaption"}
    | {"html", "body", "main", "article", "section", "header", "footer", "aside", "nav", "form"}
    | {"ul", "ol", "li", "dl", "dt", "dd", "table", "tr", "caption", "details"}
    | {"summary", "dialog", "fieldset", "hgroup"}
)
_LINK_SHARE = 0.75  # From here on a block is a link with a label, and not prose with links.


@dataclass(slots=True, eq=False)
class Block:
    index: int
    text: str
    element: HtmlElement  # The one whose own text it all is, or else the container.
    container: HtmlElement  # The innermost block-level one.
    link_share: float

    @property
    def is_link(self) -> bool:
        return self.link_share >= _LINK_SHARE

    @property
    def is_heading(self) -> bool:
        return self.container.tag in HEADINGS


class Lines:
    """The blocks below `root` in page order, and where each element stands among them."""

    def __init__(self, root: HtmlElement) -> None:
        self.root = root
        self.blocks: list[Block] = []
        self._extents: dict[HtmlElement, range] = {}
        self._runs: list[str] = []
        self._owners: set[HtmlElement] = set()
        self._linked_chars = 0
        self._read()

    def extent(self, element: HtmlElement) -> range:
        """The indexes of the element's blocks. One with no text still has its `start`."""
        while element not in self._extents:  # It lies in something unseen.
            element = element.getparent()
        return self._extents[element]

    def within(self, element: HtmlElement) -> list[Block]:
        extent = self.extent(element)
        return self.blocks[extent.start : extent.stop]

    def _read(self) -> None:
        root, blocks, runs = self.root, self.blocks, self._runs
        containers, starts, open_links = [root], list[int](), 0
        walk = etree.iterwalk(root, events=("start", "end"))
        for event, element in walk:
            tag, opens = element.tag, event == "start"
            if tag in _BLOCK_TAGS or element is root:
                if runs:
                    self._end_block(containers[-1])
                if opens:
                    containers.append(element)
                else:
                    containers.pop()
            elif tag == "a" and element.get("href") is not None:
                open_links += 1 if opens else -1
            elif runs and tag in ("td", "th"):  # A row is one line.
                runs.append(" ")

            if not opens:
                self._extents[element] = range(starts.pop(), len(blocks) + bool(runs))
            else:
                starts.append(len(blocks))
                if tag in _UNSEEN_TAGS:
                    walk.skip_subtree()
                    continue

            text = element.text if opens else element.tail
            if text and not text.isspace():
                runs.append(text)
                self._owners.add(element if opens else element.getparent())
                self._linked_chars += len(text.strip()) if open_links else 0
            elif text and runs:
                runs.append(" ")

    def _end_block(self, container: HtmlElement) -> None:
        if text := tidy("".join(self._runs)):
            element = self._owners.pop() if len(self._owners) == 1 else container
            link_share = min(1, self._linked_chars / len(text))
            self.blocks.append(Block(len(self.blocks), text, element, container, link_share))
        self._runs.clear()
        self._owners.clear()
        self._linked_chars = 0


def text_of(element: HtmlElement) -> str:
    return " ".join(block.text for block in Lines(element).blocks)
