"""An index of what models predict: each article's title, abstract and cover."""

import sqlite3
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from pipeline.ledger.spans import Position
from pipeline.ledger.twins import WITHHELD_REASONS
from shards import SplitName

_PAGE_ROWS = 256
_IS_WITHHELD = f"state = 'rejected' AND reason IN {WITHHELD_REASONS}"
_IS_CURRENT = f"(state IN ('extracted', 'packed') OR coalesce({_IS_WITHHELD}, false))"


class TargetUse(NamedTuple):
    target: str  # "title", "abstract" or "cover".
    position: Position
    split: SplitName | None  # An import's own.
    is_current: bool  # False for an article that has left the dataset, or changed this target.


class Targets:
    # A `target` of '' marks the hash of a target that a packed article no longer has.
    SCHEMA = """
    CREATE TABLE target_hashes (
        hash INTEGER, key TEXT, target TEXT NOT NULL, PRIMARY KEY (hash, key)
    ) WITHOUT ROWID;
    CREATE INDEX target_hashes_by_key ON target_hashes (key);
    CREATE TABLE shared_targets (hash INTEGER PRIMARY KEY);
    CREATE TABLE target_changes (key TEXT PRIMARY KEY) WITHOUT ROWID;
    CREATE TRIGGER target_inserted AFTER INSERT ON articles WHEN new.state = 'extracted'
    BEGIN INSERT OR IGNORE INTO target_changes VALUES (new.key); END;
    CREATE TRIGGER target_updated AFTER UPDATE OF state ON articles
    WHEN new.state = 'extracted' AND old.state != 'packed'
    BEGIN INSERT OR IGNORE INTO target_changes VALUES (new.key); END;
    """

    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db

    def list_changed(self) -> list[str]:
        """A page of the articles whose hashes may be out of date."""
        rows = self._db.execute(f"SELECT key FROM target_changes LIMIT {_PAGE_ROWS}")
        return [key for (key,) in rows]

    def index_article(self, key: str, hashes: Mapping[str, int], *, keep_former: bool) -> None:
        """`hashes` has a lookup hash for each target."""
        statement = (
            "UPDATE target_hashes SET target = ''" if keep_former else "DELETE FROM target_hashes"
        )
        self._db.execute(f"{statement} WHERE key = ?", (key,))
        for target, value in hashes.items():
            self._db.execute("REPLACE INTO target_hashes VALUES (?, ?, ?)", (value, key, target))
            self._db.execute(
                "INSERT OR IGNORE INTO shared_targets "
                "SELECT hash FROM target_hashes WHERE hash = ? AND key != ? LIMIT 1",
                (value, key),
            )
        self._db.execute("DELETE FROM target_changes WHERE key = ?", (key,))

    def list_shared(self, max_use_count: int) -> Iterator[list[TargetUse]]:
        """The uses of each target that 2 to `max_use_count` present or former samples have."""
        query = f"""
        SELECT target, published_s, key, split, target != '' AND {_IS_CURRENT}
        FROM target_hashes CROSS JOIN articles USING (key)
        WHERE hash = ? AND (ever_packed OR {_IS_CURRENT}) AND published_s NOT NULL LIMIT ?
        """
        for (value,) in self._db.execute("SELECT hash FROM shared_targets").fetchall():
            rows = self._db.execute(query, (value, max_use_count + 1)).fetchall()
            if 1 < len(rows) <= max_use_count:
                yield [
                    TargetUse(target, Position(published_s, key), split, bool(is_current))
                    for target, published_s, key, split, is_current in rows
                ]

    def is_current(self, key: str) -> bool:
        """Whether the article is in the dataset, awaits packing or is withheld."""
        query = f"SELECT 1 FROM articles WHERE key = ? AND {_IS_CURRENT}"
        return self._db.execute(query, (key,)).fetchone() is not None

    def list_withheld(self) -> set[str]:
        query = f"SELECT key FROM articles INDEXED BY articles_by_reason WHERE {_IS_WITHHELD}"
        return {key for (key,) in self._db.execute(query)}
