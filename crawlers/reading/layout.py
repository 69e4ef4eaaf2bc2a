"""Where on the page the article lies, and what else is there."""

from collections import Counter, defaultdict
from functools import cached_property
from itertools import accumulate, islice

from lxml.html import HtmlElement

from crawlers.reading.blocks import Block, Lines
from crawlers.reading.roles import Role, Roles, any_name, names_of
from crawlers.reading.text import ends_sentence

_BODY_NAMES = any_name(r"(article|story|entry|post|news)-?(body|content|text)")
_LABEL_CHARS = 25  # So much of each block does not count: a list of labels is not prose.
_WEIGHT_BY_ROLE = {Role.TEXT: 1, Role.APPARATUS: 0.5, Role.FOREIGN: 0.2}
_WEIGHT_OUT_OF_PLACE = 0.3  # Above the headline, or after the `main` element that has it.
_WEIGHT_IF_NAMED = 3
_MIN_GROWTH = 1.5  # An ancestor with so much more prose than the core has the rest of the story.
_MIN_STYLE_SHARE = 0.15  # Text in a rarer style is a box or a caption among the paragraphs.
_MAX_TEASER_BLOCKS = 5
_BLOCKS_ABOVE_HEADLINE = 4  # A kicker, a date, a caption: the lead video may be above them.


class Layout:
    """The `core` is the element with the most prose; the `scope` holds the headline as well."""

    def __init__(self, lines: Lines, title: str, headline: HtmlElement | None) -> None:
        self.lines, self.title, self._headline = lines, title, headline
        self._holders = {lines.root: lines.root}

        # Whatever holds the headline or the main text is the article's, however it is named.
        self.core = self._find_core(Roles(lines.root, exempt=_lineage(headline)))
        self.spine = {*_lineage(headline), *_lineage(self.core)}
        self.roles = Roles(lines.root, exempt=self.spine)
        self.scope = self._find_scope()

    @cached_property
    def opening(self) -> list[Block]:
        """The blocks from the headline, or else from the start of the scope, to the page's end."""
        if self._headline is None:
            return self.lines.blocks[self.lines.extent(self.scope).start :]
        start, core = self.lines.extent(self._headline).stop, self.lines.extent(self.core)
        is_below_the_text = start >= core.stop and self._headline not in (self.core, self.scope)
        return self.lines.blocks[core.start if is_below_the_text else start :]

    @cached_property
    def prose(self) -> list[Block]:
        """All that reads as the article's text, from the headline to the end of the scope."""
        scope = self.lines.extent(self.scope)
        return [block for block in self.opening if block.index in scope and self.is_prose(block)]

    @cached_property
    def paragraphs(self) -> list[Block]:
        """The prose in the story's usual styles, also beyond an interruption."""
        styles = {block: self._style(block) for block in self.prose}
        voters = [block for block in self.prose if not (block.is_heading or self._is_teaser(block))]
        story = self.lines.extent(self._find_story(voters))
        chars = Counter[tuple[str | None, ...]]()
        for block in voters:
            chars[styles[block]] += len(block.text) if block.index in story else 0
        least = min(_MIN_STYLE_SHARE * chars.total(), max(chars.values(), default=0)) or 1
        return [
            block
            for block, style in styles.items()
            if chars[style] >= least
            or (block.container.getparent() is self.core and block.container.tag != "div")
            or self._leads_into_core(block)
        ]

    def is_prose(self, block: Block) -> bool:
        return not block.is_link and self.roles[block.element] is Role.TEXT

    def holds(self, element: HtmlElement) -> bool:
        """Whether the element is part of the article: in its span and in no foreign part."""
        is_in_span = self.lines.extent(element).start in self._span or element in self.spine
        return is_in_span and self.roles[element] < Role.FOREIGN

    @cached_property
    def _span(self) -> range:
        """From a little above the headline to the first text that is not the article's."""
        parts = [self.core, *(block.element for block in self.paragraphs[-1:])]
        parts += _lineage(self._headline)[:1]
        parts += [parent for parent in _lineage(self.scope) if parent.tag == "article"][:1]
        extents, blocks = list(map(self.lines.extent, parts)), self.lines.blocks
        start, stop = min(part.start for part in extents), max(part.stop for part in extents)

        def is_text(block: Block) -> bool:
            return self.roles[block.element] is not Role.APPARATUS

        above = islice(filter(is_text, reversed(blocks[:start])), _BLOCKS_ABOVE_HEADLINE - 1, None)
        below = filter(is_text, blocks[stop:])
        return range(
            next((block.index for block in above), -1) + 1,
            next((block.index for block in below), len(blocks)) + 1,
        )

    def _find_core(self, roles: Roles) -> HtmlElement:
        start = 0 if self._headline is None else self.lines.extent(self._headline).stop
        main = next((one for one in _lineage(self._headline) if one.tag == "main"), self.lines.root)
        usual_place = range(start, self.lines.extent(main).stop)
        weights = defaultdict[HtmlElement, float](float)
        for block in self.lines.blocks:
            if not block.is_link:
                weight = _weight(block) * _WEIGHT_BY_ROLE[roles[block.element]]
                weight *= 1 if block.index in usual_place else _WEIGHT_OUT_OF_PLACE
                weights[self._holder(block.container)] += weight
        least = max(weights.values(), default=0) / _WEIGHT_IF_NAMED
        for holder, weight in weights.items():
            if weight >= least and _BODY_NAMES.search(names_of(holder)):
                weights[holder] *= _WEIGHT_IF_NAMED
        return max(weights, key=weights.__getitem__, default=self.lines.root)

    def _find_scope(self) -> HtmlElement:
        above_core, above_headline = _lineage(self.core), set(_lineage(self._headline))
        wholes = above_headline or {one for one in above_core if one.tag in ("article", "main")}
        return next((element for element in above_core if element in wholes), self.core)

    def _find_story(self, prose: list[Block]) -> HtmlElement:
        """The core, or the ancestor that joins it to other sections or to a live blog's entries."""
        weights = [0.0] * (len(self.lines.blocks) + 1)  # An extent may end in a blank line.
        for block in prose:
            weights[block.index] = _weight(block) if block.container.tag in ("p", "div") else 0
        sums = [0, *accumulate(weights)]

        def weight(element: HtmlElement) -> float:
            extent = self.lines.extent(element)
            return sums[extent.stop] - sums[extent.start]

        story = self.core
        for ancestor in self.core.iterancestors():
            story = ancestor if weight(ancestor) > _MIN_GROWTH * weight(story) else story
        return story

    def _leads_into_core(self, block: Block) -> bool:
        """A plain paragraph just before the core: some sites wrap each of the first few apart."""
        container, is_before = block.container, block.index < self.lines.extent(self.core).start
        is_plain = container.tag == "p" and not container.get("class") and ends_sentence(block.text)
        return is_before and is_plain and self._holder(container) is self.core.getparent()

    def _is_teaser(self, block: Block) -> bool:
        """Whether the block is one of a few lines under a link."""
        holder = self._holder(block.container)
        lines = self.lines.extent(holder)
        is_card = len(lines) <= _MAX_TEASER_BLOCKS and holder not in self.spine
        return is_card and self.lines.blocks[lines.start].is_link

    def _style(self, block: Block) -> tuple[str | None, ...]:
        """A paragraph's own class tells its kind; any other block is told by what wraps it too."""
        container = block.container
        tag, name = container.tag, container.get("class")
        if tag == "p" and name:
            return tag, name
        holder = self._holder(container)
        wrapper = container if container is holder else container.getparent()
        return tag, name, wrapper.get("class"), holder.get("class")

    def _holder(self, element: HtmlElement) -> HtmlElement:
        """The nearest element that holds several blocks: paragraphs come wrapped."""
        wrappers = []
        while element not in self._holders:
            if len(self.lines.extent(element)) > 1 and element.tag != "p":
                self._holders[element] = element
            else:
                wrappers.append(element)
                element = element.getparent()
        for wrapper in wrappers:
            self._holders[wrapper] = self._holders[element]
        return self._holders[element]


def _weight(block: Block) -> float:
    return max(1, len(block.text) - _LABEL_CHARS) * (1 - block.link_share)


def _lineage(element: HtmlElement | None) -> list[HtmlElement]:
    return [] if element is None else [element, *element.iterancestors()]
