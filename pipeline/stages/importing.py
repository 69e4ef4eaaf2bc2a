"""Takes a table of articles, or the MLASK release, into the ledger.

No media file is opened, except a video that has the size of a removed article's.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain, count, islice
from pathlib import Path
from typing import Any

from pipeline.errors import UserError
from pipeline.ledger import Article, Event, Ledger, article_key
from pipeline.ledger.erasure import ERASED_COLUMNS
from pipeline.progress import progress
from pipeline.rules import DATE_IN_FUTURE
from pipeline.stages.import_media import (
    absent_files,
    has_same_video,
    keep_unreachable_files,
    list_reusable_fields,
)
from pipeline.stages.import_mlask import is_release, release_tables
from pipeline.stages.import_table import ArticleTable, TableOptions
from pipeline.stages.removed_copies import bar_copy, find_original_of_row, has_removed_words

ROWS_PER_TRANSACTION = 2000
PROBLEMS_IN_A_REFUSAL = 3

_TELLING_FIELDS = ("title", "abstract", "body", "published", "raw_video")
_MIN_LIKENESS = 0.5
_FINAL_PHASES = ("removed", "barred")


@dataclass(slots=True)
class ImportSummary:
    # "new", "changed", "unchanged", and "removed" for a removed article or a copy of one.
    outcomes: Counter[str] = field(default_factory=Counter)
    problems: list[str] = field(default_factory=list)  # One per row left out, with file and line.
    absent_files: list[str] = field(default_factory=list)
    reused_ids: int = 0

    def __str__(self) -> str:
        parts = (f"{self.outcomes[name]:,} {name}" for name in ("new", "changed", "unchanged"))
        removed_count = self.outcomes["removed"]
        imported_count = self.outcomes.total() - removed_count
        lines = [f"Imported {_counted(imported_count, 'article')}: {', '.join(parts)}."]
        if removed_count:
            lines.append(f"Left out {_counted(removed_count, 'row')} with removed content.")
        if self.problems:
            lines.append(f"Left out {_counted(len(self.problems), 'bad row')}.")
        if self.reused_ids:
            lines.append(
                f"Other articles already had {_counted(self.reused_ids, 'id')}; both are kept."
            )
        if self.absent_files:
            lines.append(
                f"Did not find {_counted(len(self.absent_files), 'media file')}, such as "
                f"{self.absent_files[0]}. Import again when the files are in place."
            )
        return "\n".join(lines)


class Import:
    """The articles at `path`, on their way into the DATA folder `data`.

    Making one reads as far as the first article and raises UserError if there is none, so a table
    that cannot be used leaves DATA as it was.
    """

    def __init__(self, path: Path, data: Path, profile: str, options: TableOptions) -> None:
        self._summary = ImportSummary()
        self._data = data.resolve()
        if is_release(path):
            tables = release_tables(path, self._data, options)
        else:
            tables = [ArticleTable(path, self._data, options)]
            tables[0].require_columns(profile)
        articles = self._good_rows(tables)
        if (first := next(articles, None)) is None:
            raise _nothing_to_import(path, self._summary.problems)
        self._articles = chain([first], articles)

    def run(self, ledger: Ledger) -> ImportSummary:
        """Import every good row and list the others."""
        summary = self._summary
        with progress("Importing", "articles") as advance:
            for first in self._articles:
                with ledger.transaction():
                    for article in chain([first], islice(self._articles, ROWS_PER_TRANSACTION - 1)):
                        summary.outcomes[self._take_in(article, ledger)] += 1
                        summary.absent_files += absent_files(article)
                advance(ROWS_PER_TRANSACTION)
        return summary

    def _good_rows(self, tables: Sequence[ArticleTable]) -> Iterator[Article]:
        for table in tables:
            for entry in table.articles():
                if isinstance(entry, Article):
                    yield entry
                else:
                    self._summary.problems.append(f"{table.path}, {entry}.")

    def _take_in(self, article: Article, ledger: Ledger) -> str:
        if ledger.removals.is_empty() and ledger.articles.add(article):
            return "new"
        if ledger.articles.holds(article):
            return "unchanged"
        original_key = find_original_of_row(ledger, self._data, article)
        # A release's ids are unique, but any two tables may both number their rows from 1.
        key = (
            article.key if article.origin == "release" else _own_key(article, original_key, ledger)
        )
        is_id_reused, article = key != article.key, replace(article, key=key)
        known = ledger.articles.get(key)
        if known and known.phase in _FINAL_PHASES:
            return "removed"
        if original_key:
            if known is None:  # An edit of a stored article is only refused.
                erased_fields: dict[str, Any] = dict.fromkeys(ERASED_COLUMNS)
                ledger.articles.add(replace(article, **erased_fields))
                bar_copy(ledger, key, original_key)
            return "removed"
        if known:
            return _update_article(ledger, known, article)
        self._summary.reused_ids += is_id_reused
        return ledger.articles.offer(article)


def _update_article(ledger: Ledger, known: Article, offered: Article) -> str:
    offered = keep_unreachable_files(known, offered)
    if known.reason == DATE_IN_FUTURE and offered.published != known.published:
        # `offer` would keep the date of an article that has been packed.
        ledger.articles.overwrite(Event.STORE_REVISION, offered)
    elif ledger.articles.offer(offered) == "unchanged":
        return "unchanged"
    # The ledger has one stamp for both files, but a new cover must not cost the video's features.
    if names := list_reusable_fields(known, offered):
        ledger.articles.update(known.key, **{name: getattr(known, name) for name in names})
    return "changed"


def _own_key(article: Article, original_key: str | None, ledger: Ledger) -> str:
    """Of the keys that articles with this id get in turn, this article's or else a free one."""
    key, namesakes = article.key, []
    for turn in count(2):
        if (known := ledger.articles.get(key)) is None:
            break
        if known.phase not in _FINAL_PHASES:
            namesakes.append((_likeness(known, article), key))
        elif _is_erased_row(ledger, known, article, original_key):
            namesakes.append((_MIN_LIKENESS, key))
        key = article_key(f"{article.key}:{turn}")
    likeness, likest = max(namesakes, default=(0, key))
    return likest if likeness >= _MIN_LIKENESS else key


def _is_erased_row(
    ledger: Ledger, erased: Article, offered: Article, original_key: str | None
) -> bool:
    """An equal id and date prove nothing, so the content or the video file must agree."""
    return (
        (original_key is not None and original_key in (erased.key, erased.original_key))
        or has_same_video(erased, offered)
        or has_removed_words(ledger, erased.key, offered)
    )


def _likeness(known: Article, offered: Article) -> float:
    """The share of fields that agree, of those that both have. An edit or a move alters few."""
    pairs = ((getattr(known, name), getattr(offered, name)) for name in _TELLING_FIELDS)
    agreements = [old == new for old, new in pairs if old and new]
    return sum(agreements) / len(agreements) if agreements else 1


def _nothing_to_import(path: Path, problems: Sequence[str]) -> UserError:
    if not problems:
        return UserError(f"{path} has no rows to import.")
    heading = f"Nothing could be imported: {_counted(len(problems), 'bad row')}, starting with"
    return UserError("\n".join([heading, *problems[:PROBLEMS_IN_A_REFUSAL]]))


def _counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
