"""Turns the rows of a user's table into articles."""

import re
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import time
from functools import cached_property, lru_cache
from itertools import chain, islice
from pathlib import Path
from typing import Literal

from pipeline.errors import UserError
from pipeline.ledger import Article, article_key
from pipeline.stages.import_media import MediaFinder
from pipeline.tables import (
    DEFAULT_ENCODING,
    AmbiguousDateError,
    BadRow,
    DateOrder,
    Row,
    infer_date_order,
    needs_order,
    parse_date,
    read_table,
)
from shards import SplitName

# Each column with the other names that it goes by, the likeliest first.
COLUMNS = {
    "id": ("article_id", "source_id"),
    "title": ("headline",),
    "abstract": ("summary", "lead"),
    "body": ("article", "text", "content"),
    "published": ("date", "published_at", "publication_date", "date_published"),
    "video": ("video_path", "video_file"),
    "cover": ("cover_path", "cover_file", "image", "image_path", "thumbnail"),
    "transcript": (),
    "split": (),
    "url": ("link",),
}
REQUIRED = {
    "article": ("id", "title", "abstract", "body", "published", "video", "cover"),
    "headline": ("id", "title", "published", "video"),
}
SPLITS: dict[str, SplitName] = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("dev", "development", "val", "valid", "validation"), "dev"),
    **dict.fromkeys(("test", "testing"), "test"),
}

_KNOWN = frozenset(chain(COLUMNS, *COLUMNS.values()))
# Not a set, which would hash every long text.
_NO_VALUE = ("", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NaT", "NULL", "null", r"\N")
_WHOLE_NUMBER = re.compile(r"(\d+)\.0")  # As an id comes back from pandas.
_ROWS_SEARCHED_FOR_COLUMNS = 1000  # A JSON object may leave out a key that others have.


@dataclass(frozen=True, slots=True, kw_only=True)
class TableOptions:
    encoding: str = DEFAULT_ENCODING
    date_order: DateOrder | None = None


class ArticleTable:
    """A table of articles, whose media paths are relative to it."""

    origin: Literal["import", "release"] = "import"
    language: str | None = None

    def __init__(self, path: Path, data: Path, options: TableOptions) -> None:
        self.path = path
        self.options = options
        self._media = MediaFinder(path.parent, data)

    def rows(self) -> Iterator[Row | BadRow]:
        return read_table(self.path, known=_KNOWN, encoding=self.options.encoding)

    def require_columns(self, profile: str) -> None:
        found: dict[str, str] = {}
        for row in islice(self.rows(), _ROWS_SEARCHED_FOR_COLUMNS):
            found |= row.cells if isinstance(row, Row) else {}
            missing = [name for name in REQUIRED[profile] if name not in _labels(*found)]
            if not missing:
                return
        if not found:
            return  # No row is readable, which is reported with its cause.
        advice = f"Name the columns {', '.join(REQUIRED[profile])}"
        if set(missing).isdisjoint(REQUIRED["headline"]):
            advice += ", or pass --set filter.profile=headline to do without"
        raise UserError(
            f"{self.path} has no column {', '.join(missing)}; it has {', '.join(found):.200}. "
            f"{advice}."
        )

    def articles(self) -> Iterator[Article | BadRow]:
        first_lines: dict[str, int] = {}
        for row in self.rows():
            if isinstance(row, BadRow):
                yield row
                continue
            try:
                article = self.article(row)
            except ValueError as error:
                yield BadRow(row.line, str(error))
                continue
            first = first_lines.setdefault(article.source_id, row.line)
            if first == row.line:
                yield article
            else:
                yield BadRow(row.line, f"id {article.source_id!r:.80} is already on line {first}")

    def article(self, row: Row) -> Article:
        """Raises ValueError with what is wrong with the row."""
        cells = _values(row)
        if "id" not in cells:
            raise ValueError("the id is empty")
        if len(cells) == 1:
            raise ValueError(f"there is nothing but the id, {cells['id']!r:.80}")
        source_id = unicodedata.normalize("NFC", cells["id"])
        if match := _WHOLE_NUMBER.fullmatch(source_id):
            source_id = match[1]
        video, cover = self._media.find(cells.get("video")), self._media.find(cells.get("cover"))
        return Article(
            key=article_key(f"{self.origin}:{source_id}"),
            state="fetched",
            origin=self.origin,
            source_id=source_id,
            url=cells.get("url"),
            site_language=self.language,
            published=self._published(cells["published"]) if "published" in cells else None,
            title=_prose(cells.get("title")),
            abstract=_prose(cells.get("abstract")),
            body=_prose(cells.get("body")),
            transcript=_prose(cells.get("transcript")),
            split=_split(cells["split"]) if "split" in cells else None,
            raw_video=video.stored,
            raw_cover=cover.stored,
            raw_stamp=f"{video.stamp} {cover.stamp}",
        )

    def _published(self, text: str) -> str:
        order = self.options.date_order or (self._column_order if needs_order(text) else None)
        try:
            moment = parse_date(text, order)
        except AmbiguousDateError as error:
            advice = "Pass --date-order day-first or --date-order month-first"
            raise ValueError(f"{error}, and the column does not settle it. {advice}") from error
        day_only = moment.tzinfo is None and moment.time() == time.min
        return (moment.date() if day_only else moment).isoformat()

    @cached_property
    def _column_order(self) -> DateOrder | None:
        rows = (row for row in self.rows() if isinstance(row, Row))
        return infer_date_order(_values(row).get("published", "") for row in rows)


def _values(row: Row) -> dict[str, str]:
    """The cells that are not empty, under the names in COLUMNS."""
    labels = _labels(*row.cells).items()
    return {column: text for column, label in labels if (text := row.cells[label]) not in _NO_VALUE}


@lru_cache(maxsize=64)
def _labels(*names: str) -> dict[str, str]:
    """For each of COLUMNS that is among `names`, what it is called there."""
    return {
        column: found[0]
        for column, others in COLUMNS.items()
        if (found := [name for name in (column, *others) if name in names])
    }


def _prose(text: str | None) -> str | None:
    return text and unicodedata.normalize("NFC", text.replace("\N{NO-BREAK SPACE}", " "))


def _split(text: str) -> SplitName:
    if split := SPLITS.get(unicodedata.normalize("NFKC", text).lower().rstrip(".")):
        return split
    raise ValueError(f"the split is {text!r:.80}. Write train, dev or test, or leave it empty")
