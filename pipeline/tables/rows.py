"""What a table is read into, whatever its format."""

import re
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache

ENCODING_ADVICE = "Save the table as UTF-8, or name its encoding, such as --encoding cp1250"

_WORD_BREAK = re.compile(r"[\W_]+|(?<=[a-z])(?=[A-Z])")
_ASIDE = re.compile(r"\s*+(#(?!\d)|//|```)")  # #17 is an id.
# Normalising a run of combining marks takes time quadratic in its length.
_PILE_OF_MARKS = re.compile(r"(?<![^\w\s\0-\u02ff])[^\w\s\0-\u02ff]{1000}")
_SHORT_CELL_CHARS = 10_000
_MAX_LABEL_CHARS = 100


@dataclass(frozen=True, slots=True)
class Row:
    line: int  # Where it starts, counted from 1.
    cells: dict[str, str]


@dataclass(frozen=True, slots=True)
class BadRow:
    line: int
    problem: str

    def __str__(self) -> str:
        return f"line {self.line}: {self.problem}"


@lru_cache(maxsize=1024)
def column_name(label: str) -> str:
    """`Video Path `, `video-path` and `videoPath` are all `video_path`."""
    plain = unicodedata.normalize("NFKC", label.strip()[:_MAX_LABEL_CHARS])
    return _WORD_BREAK.sub("_", plain).strip("_").lower()


def is_aside(text: str) -> bool:
    """Whether a line is a comment, or the code fence that a table was copied with."""
    return _ASIDE.match(text) is not None


def make_row(line: int, cells: Iterable[tuple[str, str]]) -> Row | BadRow:
    """A row of trimmed cells with Unix line ends, unless one of them is not text."""
    tidy = {}
    for name, text in cells:
        try:
            text.encode()  # Undecodable bytes, and halves of JSON escapes, are lone surrogates.
        except UnicodeEncodeError as error:
            near = text[max(error.start - 15, 0) : error.end + 15].encode(errors="replace").decode()
            return BadRow(line, f"{name} has a broken character in {near!r}. {ENCODING_ADVICE}")
        if len(text) > _SHORT_CELL_CHARS and _PILE_OF_MARKS.search(text):
            return BadRow(line, f"{name} has 1,000 accents or symbols in a row")
        if "\r" in text:
            text = text.replace("\r\n", "\n").replace("\r", "\n")
        tidy[name] = text.replace("\0", "").strip()
    return Row(line, tidy)
