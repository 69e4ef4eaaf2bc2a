"""The article, as the description of a video would refer to it."""

import re
from collections.abc import Iterator
from functools import cache, cached_property, partial

from crawlers.reading.layout import Layout
from crawlers.reading.roles import attributes_of, names_of
from crawlers.reading.text import similarity, words

_SAME_TITLE = 0.85
_SAME_SUBJECT = 0.6
_STEM_CHARS = 5  # Cutting words to this length joins their inflections; shorter ones say little.
_MIN_STEMS = 5
_MIN_SHARED_STEMS = 0.3
_MAX_TEXT_CHARS = 50_000
_MIN_ID_CHARS = 4
PLAYER_NAME = re.compile("video|player")


class Subject:
    """With no layout it is no article's, and nothing is found related or unrelated to it."""

    def __init__(self, layout: Layout | None = None) -> None:
        self._layout = layout
        # Every address below a record asks about that record's title.
        self._likeness = cache(partial(similarity, layout.title if layout else ""))

    def is_titled(self, title: str) -> bool:
        return bool(title) and self._likeness(title) >= _SAME_TITLE

    def is_shown_by(self, video_title: str) -> bool:
        return self._likeness(video_title) >= _SAME_SUBJECT

    def is_unrelated_to(self, video_title: str) -> bool:
        """Sites put one clip of the day into every article. It takes a long title to tell."""
        stems = _stems(video_title)
        can_tell = len(stems) >= _MIN_STEMS and len(self._stems) >= _MIN_STEMS
        return can_tell and len(stems & self._stems) < _MIN_SHARED_STEMS * len(stems)

    @cached_property
    def player_ids(self) -> frozenset[str]:
        """Of the places in the article that a script may fill."""
        return frozenset(_player_ids(self._layout) if self._layout else ())

    @cached_property
    def _stems(self) -> frozenset[str]:
        if (layout := self._layout) is None:
            return frozenset()
        texts = (block.text for block in layout.prose if layout.holds(block.element))
        return _stems(" ".join([layout.title, *texts])[:_MAX_TEXT_CHARS])


def _stems(text: str) -> frozenset[str]:
    return frozenset(word[:_STEM_CHARS] for word in words(text) if len(word) >= _STEM_CHARS)


def _player_ids(layout: Layout) -> Iterator[str]:
    """The identifiers on the article's empty elements and on those named for video."""
    for element in layout.lines.root.iter("div", "figure", "video", "section"):
        ids = [(name, value) for name, value in attributes_of(element) if name.endswith("id")]
        if ids and layout.holds(element) and element not in layout.spine:
            is_empty = not len(element) and not (element.text or "").strip()
            is_place = is_empty or PLAYER_NAME.search(f"{element.tag} {names_of(element)}")
            for name, value in ids:
                if len(value) >= _MIN_ID_CHARS and (is_place or PLAYER_NAME.search(name)):
                    yield value
