"""The shards of the dataset, each with the span of time that it covers, and articles by date."""

import sqlite3
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from pipeline.ledger.transitions import Event, State
from pipeline.ledger.twins import REASONS
from shards import Shard, SplitName


class Position(NamedTuple):
    """An article's place in time. Keys order the articles of one instant."""

    published_s: int
    key: str


@dataclass(frozen=True, slots=True)
class Span:
    shard: Shard
    first: Position
    last: Position
    split: SplitName | None  # An import's own; otherwise the dates decide.


_PLACED = "state IN ('extracted', 'packed') AND split IS NULL"
_LEFT_ITS_SHARD = "shard IS NOT NULL AND state != 'packed'"


class Spans:
    SCHEMA = f"""
    CREATE TABLE spans (
        path TEXT PRIMARY KEY, samples INTEGER, bytes INTEGER, sha256 TEXT,
        first_s INTEGER, first_key TEXT, last_s INTEGER, last_key TEXT, split TEXT,
        damaged INTEGER NOT NULL DEFAULT 0
    );
    CREATE INDEX articles_by_shard ON articles (shard) WHERE shard IS NOT NULL;
    CREATE INDEX articles_by_date ON articles (published_s, key) WHERE {_PLACED};
    CREATE INDEX articles_unsettled ON articles (state, shard) WHERE {_LEFT_ITS_SHARD};
    """

    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db

    def all(self) -> list[Span]:
        """Oldest first."""
        rows = self._db.execute(
            "SELECT path, samples, bytes, sha256, split, first_s, first_key, last_s, last_key "
            "FROM spans ORDER BY first_s, first_key"
        )
        return [
            Span(
                Shard(path=path, samples=samples, bytes=size, sha256=sha256),
                Position(*ends[:2]),
                Position(*ends[2:]),
                split,
            )
            for path, samples, size, sha256, split, *ends in rows
        ]

    def add(self, shard: Shard, members: Sequence[Position], split: SplitName | None) -> None:
        self._db.execute(
            "REPLACE INTO spans VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, 0)",
            (
                shard.path,
                shard.samples,
                shard.bytes,
                shard.sha256,
                *members[0],
                *members[-1],
                split,
            ),
        )
        self._db.executemany(
            f"UPDATE articles SET state = '{Event.PACK.state}', shard = ?, ever_packed = 1 "
            f"WHERE key = ? AND {Event.PACK.guard_sql}",
            [(shard.path, member.key) for member in members],
        )

    def dissolve(self, path: str) -> None:
        """Forget a shard. Those of its articles that still belong in the dataset await packing."""
        self._db.execute("DELETE FROM spans WHERE path = ?", (path,))
        statement = f"{Event.PACK_AGAIN.update_sql} AND +state = 'packed' AND shard = ?"
        self._db.execute(statement, (path,))
        self._db.execute("UPDATE articles SET shard = NULL WHERE shard = ?", (path,))

    def succeed(self, path: str, successor: Shard | None) -> None:
        """Enter a shard that was rewritten without the articles that are being erased."""
        self._db.execute(
            "UPDATE articles SET shard = NULL WHERE shard = ? AND key IN erasures",
            (path,),
        )
        if successor is None:
            self.dissolve(path)
            return
        self._db.execute("UPDATE articles SET shard = ? WHERE shard = ?", (successor.path, path))
        self._db.execute(
            "UPDATE spans SET (path, samples, bytes, sha256) = (:path, :samples, :bytes, :sha256) "
            "WHERE path = :old",
            successor.model_dump() | {"old": path},
        )
        query = "SELECT count(*) FROM articles WHERE shard = ?"
        if self._db.execute(query, (successor.path,)).fetchone()[0] > successor.samples:
            self.mark_damaged(successor.path)  # It lacks samples that could not be read.

    def mark_damaged(self, path: str) -> None:
        self._db.execute("UPDATE spans SET damaged = 1 WHERE path = ?", (path,))

    def outdated(self) -> set[str]:
        """The shards that are damaged, or hold an article that has since changed or left."""
        query = (
            f"SELECT shard FROM articles INDEXED BY articles_unsettled WHERE {_LEFT_ITS_SHARD} "
            "UNION SELECT path FROM spans WHERE damaged"
        )
        return {row[0] for row in self._db.execute(query)}

    def count_unsettled(self, *states: State) -> int:
        """How many articles of the shards are now in one of these states."""
        query = f"SELECT count(*) FROM articles WHERE {_LEFT_ITS_SHARD} AND state = ?"
        return sum(self._db.execute(query, (state,)).fetchone()[0] for state in states)

    def has_reassigned_article(self) -> bool:
        """Whether an import has given a packed article another split."""
        query = (
            "SELECT 1 FROM articles INDEXED BY articles_unsettled JOIN spans ON path = shard "
            f"WHERE {_LEFT_ITS_SHARD} AND articles.split IS NOT spans.split"
        )
        return self._db.execute(query).fetchone() is not None

    def has_displaced_article(self, train_until: Position) -> bool:
        """Whether a held-out article has pushed its copy out of train, as imported ones can."""
        in_train = (
            "coalesce({0}.split = 'train', ({0}.published_s, {0}.key) <= (:published_s, :key))"
        )
        query = f"""
        SELECT 1 FROM articles AS copy INDEXED BY articles_unsettled JOIN articles AS original
        ON original.key = copy.original_key
        WHERE copy.shard IS NOT NULL AND copy.state != 'packed' AND copy.reason IN {REASONS}
        AND {in_train.format("copy")} AND NOT {in_train.format("original")}
        """
        return self._db.execute(query, train_until._asdict()).fetchone() is not None

    def members(self, span: Span) -> list[Position]:
        """The articles of a shard that still belong in it, oldest first."""
        return self._positions(
            "INDEXED BY articles_by_shard WHERE shard = ? AND state IN ('extracted', 'packed') "
            "AND split IS ? ORDER BY 1, 2",
            (span.shard.path, span.split),
        )

    def unpacked(self, split: SplitName | None) -> list[Position]:
        """The articles that await packing and have this split of their own, oldest first."""
        return self._positions(
            "INDEXED BY articles_by_state WHERE state = 'extracted' AND split IS ? ORDER BY 1, 2",
            (split,),
        )

    def count_dated(self) -> int:
        """How many articles the dates divide among the splits."""
        query = f"SELECT count(*) FROM articles INDEXED BY articles_by_date WHERE {_PLACED}"
        return self._db.execute(query).fetchone()[0]

    def nth_newest(self, skipped: int, before: Position | None = None) -> Position | None:
        """Of those articles, the one that has `skipped` newer ones, short of `before`."""
        found = self._positions(
            f"INDEXED BY articles_by_date WHERE {_PLACED} AND (published_s, key) < (?, ?) "
            "ORDER BY 1 DESC, 2 DESC LIMIT 1 OFFSET ?",
            (*(before or (1 << 62, "")), skipped),
        )
        return found[0] if found else None

    def list_published_after(self, published_s: int) -> list[Position]:
        """In any state. It reads every article."""
        return self._positions("WHERE published_s > ?", (published_s,))

    def find_newest_ever_packed(self, max_published_s: int) -> Position | None:
        """Of the articles that the dates have divided among the splits. It reads every article."""
        found = self._positions(
            "WHERE ever_packed AND split IS NULL AND published_s <= ? "
            "ORDER BY 1 DESC, 2 DESC LIMIT 1",
            (max_published_s,),
        )
        return found[0] if found else None

    def list_rejected(self, reason: str, max_published_s: int) -> list[Position]:
        return self._positions(
            "INDEXED BY articles_by_reason "
            "WHERE state = 'rejected' AND reason = ? AND published_s <= ?",
            (reason, max_published_s),
        )

    def _positions(self, clauses: str, parameters: Sequence[object]) -> list[Position]:
        rows = self._db.execute(f"SELECT published_s, key FROM articles {clauses}", parameters)
        return [Position(*row) for row in rows]
