"""The MLASK release (hdl.handle.net/11234/1-5135), laid out as its authors' loader expects."""

import os
import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from pipeline.errors import UserError
from pipeline.ledger import Article
from pipeline.stages.import_table import SPLITS, ArticleTable, TableOptions
from pipeline.tables import BadRow, Row, read_plain_tsv
from shards import SplitName

TEXTS, VIDEOS, COVERS = "text_data", "video_mp4", "image_jpeg"
COLUMNS = ("id", "published", "title", "body", "abstract")
IDS_PER_FOLDER = 200
DEV_FROM, TEST_FROM = "2021-01-01", "2021-07-01"

_ID = re.compile(r"(\d{1,18})(\.0)?")


class _MediaFolder:
    """The files at any depth whose name is a number, such as 2/00417.mp4."""

    def __init__(self, folder: Path, *suffixes: str) -> None:
        self._folder, self._usual_suffix = folder, suffixes[0]
        self._found: dict[int, str] = {}
        visited = set()
        for parent, folders, names in os.walk(folder, followlinks=True):
            if (real := os.path.realpath(parent)) in visited:  # A link may lead back up.
                folders.clear()
                continue
            visited.add(real)
            folders.sort()
            for name in sorted(names):
                stem, _, suffix = name.lower().partition(".")
                if suffix in suffixes and stem.isdecimal():
                    self._found.setdefault(int(stem), f"{parent}/{name}")

    def file_of(self, number: int) -> str:
        """Where the file is, or else where it belongs."""
        return (
            self._found.get(number)
            or f"{self._folder}/{number // IDS_PER_FOLDER}/{number:05}.{self._usual_suffix}"
        )


def is_release(path: Path) -> bool:
    """Whether `path` can only mean the release: a folder, or one of its headerless text files."""
    return path.is_dir() or (path.name.endswith("_mms.tsv") and path.parent.resolve().name == TEXTS)


def release_tables(path: Path, data: Path, options: TableOptions) -> list[ArticleTable]:
    """The text files of the release that `path` holds, or is a part of."""
    folder = (path if path.is_dir() else path.parent).resolve()
    places = [folder] if folder.name == TEXTS else [folder / TEXTS, *folder.glob(f"*/{TEXTS}")]
    for texts in places:
        if files := sorted(texts.glob("[!.]*_mms.tsv")) or sorted(texts.glob("[!.]*.tsv")):
            videos = _MediaFolder(texts.parent / VIDEOS, "mp4")
            covers = _MediaFolder(texts.parent / COVERS, "jpeg", "jpg")
            return [_ReleaseTable(file, data, options, videos, covers) for file in files]
    raise UserError(
        f"{path} is a folder, but not the MLASK release: it has no {TEXTS}/train_mms.tsv. "
        "To import a table, name the file."
    )


class _ReleaseTable(ArticleTable):
    origin = "release"
    language = "cs"

    def __init__(
        self,
        path: Path,
        data: Path,
        options: TableOptions,
        videos: _MediaFolder,
        covers: _MediaFolder,
    ) -> None:
        super().__init__(path, data, options)
        self._videos, self._covers = videos, covers

    def rows(self) -> Iterator[Row | BadRow]:
        split = SPLITS.get(self.path.stem.removesuffix("_mms"), "")
        for row in read_plain_tsv(self.path, COLUMNS, encoding=self.options.encoding):
            if isinstance(row, BadRow):
                yield row
            elif match := _ID.fullmatch(row.cells["id"]):
                number = int(match[1])
                video, cover = self._videos.file_of(number), self._covers.file_of(number)
                row.cells.update(id=str(number), video=video, cover=cover, split=split)
                yield row
            elif row.line > 1 or re.search(r"\d", row.cells["published"]):  # Else it is a header.
                yield BadRow(row.line, f"the id {row.cells['id']!r:.80} is not a number")

    def article(self, row: Row) -> Article:
        article = super().article(row)
        return article if article.split else replace(article, split=_split_of(article))


def _split_of(article: Article) -> SplitName | None:
    """By the paper's dates, for a copy of the release that is not divided into three files."""
    if article.published is None:
        return None
    if article.published < DEV_FROM:
        return "train"
    return "dev" if article.published < TEST_FROM else "test"
