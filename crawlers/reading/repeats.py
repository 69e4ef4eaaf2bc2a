"""Takes the title and the abstract out of the body, where they would leak a summary's answer."""

import re

from crawlers.reading.text import letters

_MIN_PART_LETTERS = 25  # A shorter paragraph is found inside the abstract by chance.
_WITHIN_SENTENCE = re.compile(r"[\s,'’-]*")


def without_repeats(paragraphs: list[str], *answers: str | None) -> list[str]:
    keys = [key for answer in answers if (key := letters(answer or ""))]
    return list(filter(None, (_without(keys, paragraph) for paragraph in paragraphs)))


def _without(keys: list[str], paragraph: str) -> str:
    found = letters(paragraph)
    for key in keys:
        if found == key or (len(found) > _MIN_PART_LETTERS and found in key):
            return ""
        if key in found:
            paragraph = _cut_sentences(key, paragraph)
            found = letters(paragraph)
    return paragraph


def _cut_sentences(key: str, paragraph: str) -> str:
    """Cut where `key` stands by itself. As a phrase of a longer sentence, it stays."""
    offsets = [i for i, char in enumerate(paragraph) for part in char.casefold() if part.isalnum()]

    def is_boundary(letter: int) -> bool:
        if letter in (0, len(offsets)):
            return True
        return not _WITHIN_SENTENCE.fullmatch(paragraph, offsets[letter - 1] + 1, offsets[letter])

    pieces, taken = [], 0
    for match in re.finditer(re.escape(key), letters(paragraph)):
        start, end = match.span()
        if is_boundary(start) and is_boundary(end):
            pieces.append(paragraph[taken : offsets[start]] if start else "")
            following = offsets[end] if end < len(offsets) else len(paragraph)
            space = paragraph.find(" ", offsets[end - 1], following)
            taken = following if space < 0 else space + 1
    return "".join([*pieces, paragraph[taken:]]).strip()
