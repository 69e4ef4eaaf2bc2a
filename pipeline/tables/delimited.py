"""Rows from CSV and TSV. A broken row costs only itself, even with a quote mark left open."""

import csv
import re
from collections import deque
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import compress

from pipeline.tables.rows import BadRow, Row, column_name, is_aside, make_row

MAX_CELL_CHARS = 1_000_000

_TAB = "\t"
_DELIMITERS = (_TAB, ",", ";", "|")
_MAX_HEADER_CHARS = 20_000
_QUOTED_WITH_QUOTES = re.compile(r'"([^"]*+(?:""[^"]*+)++)"')
_OPEN_QUOTE = 'a quote mark is left open, or one inside a quoted cell is not doubled ("")'


@dataclass(frozen=True, slots=True)
class Header:
    line: int
    delimiter: str
    names: tuple[str, ...]


def find_header(lines: Sequence[str], known: Collection[str]) -> Header | None:
    """The line with the most known names; failing that, the first that has several cells.

    The header also settles the delimiter. csv.Sniffer goes by the counts of characters, and the
    commas and quote marks of long prose mislead it.
    """

    def merit(header: Header) -> tuple[int, bool, int, int]:
        recognised = len(set(header.names).intersection(known))
        plain = not is_aside(lines[header.line - 1])
        return recognised if recognised > 1 else 0, plain, -header.line, len(header.names)

    candidates = (
        Header(line, delimiter, _names(text[:_MAX_HEADER_CHARS], delimiter))
        for line, text in enumerate(lines, 1)
        for delimiter in _DELIMITERS
    )
    several = (header for header in candidates if sum(map(bool, header.names)) > 1)
    return max(several, key=merit, default=None)


def read_delimited(lines: Iterator[str], header: Header) -> Iterator[Row | BadRow]:
    """The rows in `lines`, which follow the header."""
    # The limit is the whole process's, and its default is less than a long transcript.
    csv.field_size_limit(max(csv.field_size_limit(), MAX_CELL_CHARS))
    feed = _Feed(lines, header.line)
    reader = csv.reader(feed, delimiter=header.delimiter, skipinitialspace=True, strict=True)
    while line := feed.begin_record():
        try:
            cells, problem = next(reader), None
        except csv.Error as error:
            cells, problem = [], _explain(error)
        if header.delimiter == _TAB and _quotes_are_text(feed.record, cells, header):
            cells, problem = _split_tabs(feed.keep_first_line()), None
        if _fits(cells, header.names):
            if _holds_data(cells, header):
                yield _row(line, cells, header.names)
        elif problem or _swallowed_rows(feed.record, header):
            if not is_aside(feed.keep_first_line()):
                yield BadRow(line, problem or _OPEN_QUOTE)
        elif any(map(str.strip, cells)) and not is_aside(cells[0]):
            advice = "Quote a text that holds the separator or a line break, and keep empty cells"
            yield _misfit(line, cells, header.names, advice)


def read_unquoted(lines: Iterable[str], names: Sequence[str]) -> Iterator[Row | BadRow]:
    for line, text in enumerate(lines, 1):
        if text.isspace() or is_aside(text):
            continue
        if _fits(cells := _split_tabs(text), names):
            yield _row(line, map(_as_before_saving, cells), names)
        else:
            yield _misfit(line, cells, names, "Tabs part the cells, and a row takes one line")


def _as_before_saving(cell: str) -> str:
    """A spreadsheet quotes a cell that holds quote marks, and doubles them as no author does."""
    match = _QUOTED_WITH_QUOTES.fullmatch(cell)
    return match[1].replace('""', '"') if match else cell


class _Feed:
    """Gives lines to csv.reader, and can take back those that an open quote mark swallowed."""

    def __init__(self, lines: Iterator[str], lines_before: int) -> None:
        self._lines = lines
        self._waiting: deque[str] = deque()
        self._lines_before = lines_before
        self.record: list[str] = []

    def __iter__(self) -> Iterator[str]:
        return self

    def __next__(self) -> str:
        if self.record and self._waiting:
            # An open quote has failed over these very lines. Trying again from each is quadratic.
            raise StopIteration
        self.record.append(self._waiting.popleft() if self._waiting else next(self._lines))
        return self.record[-1]

    def begin_record(self) -> int | None:
        """The line on which the next record starts, if there is one."""
        self._lines_before += len(self.record)
        self.record = []
        if not self._waiting and (text := next(self._lines, None)):
            self._waiting.append(text)
        return self._lines_before + 1 if self._waiting else None

    def keep_first_line(self) -> str:
        while len(self.record) > 1:
            self._waiting.appendleft(self.record.pop())
        return self.record[0]


def _names(text: str, delimiter: str) -> tuple[str, ...]:
    labels = next(csv.reader([text], delimiter=delimiter, skipinitialspace=True), [])
    while labels and not labels[-1].strip():
        labels.pop()
    return tuple(map(column_name, labels))


def _split_tabs(text: str) -> list[str]:
    return text.rstrip("\r\n").split(_TAB)


def _quotes_are_text(record: Sequence[str], cells: Sequence[str], header: Header) -> bool:
    """Spreadsheets quote the cells of a TSV, but scripts often just join them with tabs."""
    if len(record) > 1 and _fits(cells, header.names):
        return all(_fits(_split_tabs(text), header.names) for text in record)
    return not _fits(cells, header.names) and _fits(_split_tabs(record[0]), header.names)


def _swallowed_rows(record: Sequence[str], header: Header) -> bool:
    """Whether a stray quote mark was closed by chance, some rows further on."""
    return any(_fits(text.split(header.delimiter), header.names) for text in record[1:])


def _holds_data(cells: Sequence[str], header: Header) -> bool:
    """Spreadsheets save empty rows, and files that were joined repeat the header."""
    for cell, name in zip(cells, header.names, strict=False):
        if column_name(cell) != name:
            return any(map(str.strip, cells))
    return False


def _fits(cells: Sequence[str], names: Sequence[str]) -> bool:
    spare = len(cells) - len(names)
    return spare == 0 or (spare > 0 and not any(map(str.strip, cells[-spare:])))


def _row(line: int, cells: Iterable[str], names: Sequence[str]) -> Row | BadRow:
    return make_row(line, compress(zip(names, cells, strict=False), names))  # Named columns only.


def _misfit(line: int, cells: Sequence[str], names: Sequence[str], advice: str) -> BadRow:
    return BadRow(line, f"{len(names)} cells expected, {len(cells)} found. {advice}")


def _explain(error: csv.Error) -> str:
    if "field limit" in str(error):
        return f"a cell is over the limit of {MAX_CELL_CHARS:,} characters, or a quote is left open"
    return _OPEN_QUOTE
