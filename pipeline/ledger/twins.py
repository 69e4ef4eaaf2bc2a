"""An index of the articles' lookup hashes, and the work that each change leaves for it.

An article is compared with the few that come just before it under each of its hashes. That bounds
the work however many share a hash, and it depends on dates alone, never on the order of arrival.
"""

import json
import sqlite3
from collections.abc import Iterable, Sequence
from typing import Literal, NamedTuple

from pipeline.ledger.articles import Article

NEIGHBOURS = 8
REASONS = ("duplicate_video", "duplicate_text")
# Of articles that are complete, but kept out of dev and test until the split boundaries move.
WITHHELD_REASONS = ("shared_title", "shared_abstract", "shared_cover", "formerly_in_train")

_PAGE_ROWS = 256
_RELEASE_LEAD_S = 1 << 40  # An article of a release ranks before all others, whatever its date.
_IS_DUPLICATE = f"reason IN {REASONS}"


def original_of(article: Article) -> str | None:
    """The key of the article that this one is rejected as a copy of."""
    is_copy = article.state == "rejected" and article.reason in REASONS
    return article.original_key if is_copy else None


class Signature(NamedTuple):
    """Enough of an article to rule out most others without reading it. Sorts earliest first."""

    rank_s: int
    key: str
    video_digest: str
    text_digest: str
    video_sketch: bytes
    text_sketch: bytes


_SIGNATURE = ", ".join(Signature._fields)
_HASHES_OF_KEY = "json_each((SELECT hashes FROM twin_signatures WHERE key = :key))"


class Twins:
    # Triggers note the changes, so no stage can forget to and no kill can come in between.
    # Packing an article, or dissolving its shard, is no change.
    SCHEMA = """
    CREATE TABLE twin_signatures (
        key TEXT PRIMARY KEY, rank_s INTEGER NOT NULL, video_digest TEXT, text_digest TEXT,
        text_sketch BLOB, video_sketch BLOB, hashes TEXT
    );
    CREATE TABLE twin_hashes (
        hash INTEGER, rank_s INTEGER, key TEXT, PRIMARY KEY (hash, rank_s, key)
    ) WITHOUT ROWID;
    CREATE TABLE twin_changes (key TEXT PRIMARY KEY) WITHOUT ROWID;
    CREATE TABLE twin_doubts (rank_s INTEGER, key TEXT, PRIMARY KEY (rank_s, key)) WITHOUT ROWID;

    CREATE TRIGGER twin_arrives AFTER INSERT ON articles WHEN new.state = 'extracted'
    BEGIN INSERT OR IGNORE INTO twin_changes VALUES (new.key); END;

    CREATE TRIGGER twin_moves AFTER UPDATE OF state, reason ON articles
    WHEN replace(old.state, 'packed', 'extracted') != replace(new.state, 'packed', 'extracted')
        OR old.reason IS NOT new.reason
    BEGIN INSERT OR IGNORE INTO twin_changes VALUES (new.key); END;

    CREATE TRIGGER twin_is_edited
    AFTER UPDATE OF published_s, body, transcript, video_digest ON articles
    BEGIN INSERT OR IGNORE INTO twin_changes VALUES (new.key); END;
    """

    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db

    def changed(self) -> list[str]:
        """A page of the articles whose signature may be out of date."""
        rows = self._db.execute(f"SELECT key FROM twin_changes LIMIT {_PAGE_ROWS}")
        return [key for (key,) in rows]

    def count_changed(self) -> int:
        return self._db.execute("SELECT count(*) FROM twin_changes").fetchone()[0]

    def acknowledge(self, key: str) -> None:
        self._db.execute("DELETE FROM twin_changes WHERE key = ?", (key,))

    def doubted(self) -> list[Signature]:
        """A page of the articles whose verdict may be out of date, earliest first."""
        page = f"SELECT key FROM twin_doubts ORDER BY rank_s, key LIMIT {_PAGE_ROWS}"
        return self._signatures(f"WHERE key IN ({page})")

    def doubt(self, signatures: Sequence[Signature]) -> None:
        rows = [(each.rank_s, each.key) for each in signatures]
        self._db.executemany("INSERT OR IGNORE INTO twin_doubts VALUES (?, ?)", rows)

    def settle(self, signature: Signature) -> None:
        """Its verdict is written, which is no change to look into."""
        self._db.execute(
            "DELETE FROM twin_doubts WHERE rank_s = ? AND key = ?",
            (signature.rank_s, signature.key),
        )
        self.acknowledge(signature.key)

    def rank_s(self, key: str) -> int:
        query = (
            f"SELECT coalesce(published_s, 0) - (origin = 'release') * {_RELEASE_LEAD_S} "
            "FROM articles WHERE key = ?"
        )
        return self._db.execute(query, (key,)).fetchone()[0]

    def get(self, key: str) -> Signature | None:
        return next(iter(self._signatures("WHERE key = :key", key=key)), None)

    def add(self, signature: Signature, hashes: set[int]) -> None:
        self._db.execute(
            f"INSERT INTO twin_signatures ({_SIGNATURE}, hashes) VALUES (?, ?, ?, ?, ?, ?, ?)",
            (*signature, json.dumps(sorted(hashes), separators=(",", ":"))),
        )
        self._db.execute(
            f"INSERT INTO twin_hashes SELECT value, :rank_s, :key FROM {_HASHES_OF_KEY}",
            signature._asdict(),
        )

    def forget(self, key: str) -> None:
        """Erase an article's signature. Those that were compared with it are judged again."""
        if signature := self.get(key):
            self.doubt(self.neighbours(signature, "later"))
            self._db.execute(
                "DELETE FROM twin_hashes WHERE rank_s = :rank_s AND key = :key "
                f"AND hash IN (SELECT value FROM {_HASHES_OF_KEY})",
                signature._asdict(),
            )
            self.settle(signature)
            self._db.execute("DELETE FROM twin_signatures WHERE key = ?", (key,))

    def neighbours(
        self, signature: Signature, side: Literal["earlier", "later"]
    ) -> list[Signature]:
        """The articles nearest in time to this one under each of its hashes, earliest first."""
        beyond, direction = ("<", "DESC") if side == "earlier" else (">", "ASC")
        nearest = (
            "SELECT key FROM twin_hashes WHERE hash = hashes.value "
            f"AND (rank_s, key) {beyond} (:rank_s, :key) "
            f"ORDER BY rank_s {direction}, key {direction} LIMIT {NEIGHBOURS}"
        )
        return self._signatures(
            f"WHERE key IN (SELECT other.key FROM {_HASHES_OF_KEY} AS hashes "
            f"CROSS JOIN twin_signatures AS other WHERE other.key IN ({nearest}))",
            **signature._asdict(),
        )

    def list_possible_matches(self, hashes: Iterable[int]) -> list[str]:
        """The articles with one of `hashes`, and all whose signature is missing or may be stale."""
        query = f"""
        SELECT key FROM twin_hashes WHERE hash IN (SELECT value FROM json_each(?))
        UNION SELECT key FROM twin_changes
        UNION SELECT key FROM articles INDEXED BY articles_by_state
        WHERE key NOT IN (SELECT key FROM twin_signatures)
        OR NOT (state IN ('extracted', 'packed') OR coalesce({_IS_DUPLICATE}, false))
        """
        return [key for (key,) in self._db.execute(query, (json.dumps(list(hashes)),))]

    def is_duplicate(self, key: str) -> bool:
        query = f"SELECT 1 FROM articles WHERE key = ? AND {_IS_DUPLICATE}"
        return self._db.execute(query, (key,)).fetchone() is not None

    def duplicates(self) -> list[str]:
        """The articles that are rejected as duplicates, or carry that as a note."""
        query = (
            "SELECT key FROM articles INDEXED BY articles_by_reason "
            f"WHERE state IN ('extracted', 'packed', 'rejected') AND {_IS_DUPLICATE}"
        )
        return [key for (key,) in self._db.execute(query)]

    def _signatures(self, clauses: str, **parameters: object) -> list[Signature]:
        rows = self._db.execute(f"SELECT {_SIGNATURE} FROM twin_signatures {clauses}", parameters)
        return sorted(Signature(*row) for row in rows)
