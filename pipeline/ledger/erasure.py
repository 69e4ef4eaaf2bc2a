"""The ledger's part in deleting: forgetting an article's text, and noting files that none uses."""

import json
import sqlite3
from collections import defaultdict
from collections.abc import Iterable

from pipeline.ledger.articles import Article

RAW_COLUMNS = ("raw_video", "raw_cover")
ERASED_COLUMNS = (
    *("title", "abstract", "body", "transcript", "video_url", "cover_url", "raw_cover"),
    *("video_digest", "cover_digest", "video", "cover"),
)
_FILE_COLUMNS = (*RAW_COLUMNS, "video_digest", "cover_digest")
_HAS_SPARE_RAW = "origin = 'crawl' AND state = 'packed' AND raw_video != video"


def _watch(column: str) -> str:
    # An import's raw files are the user's, wherever they lie.
    ours = "old.origin = 'crawl'" if column in RAW_COLUMNS else "true"
    return f"""
    CREATE INDEX articles_by_{column} ON articles ({column}) WHERE {column} NOT NULL;
    CREATE TRIGGER release_{column} AFTER UPDATE OF {column} ON articles
    WHEN old.{column} NOT NULL AND old.{column} IS NOT new.{column} AND {ours}
    BEGIN
        REPLACE INTO released VALUES ('{column}', old.{column}, old.key, strftime('%s', 'now'));
    END;
    """


class Erasure:
    # Both tables list work before it is done, so that a killed run can be finished.
    # A file with a `released_s` of 0 has no grace period.
    SCHEMA = f"""
    CREATE TABLE erasures (key TEXT PRIMARY KEY);
    CREATE TABLE released (
        kind TEXT, name TEXT, key TEXT, released_s INTEGER NOT NULL, PRIMARY KEY (kind, name, key)
    );
    CREATE INDEX articles_with_spare_raw ON articles (key) WHERE {_HAS_SPARE_RAW};
    {"".join(map(_watch, _FILE_COLUMNS))}
    """

    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db
        db.execute("PRAGMA secure_delete = ON")  # Or erased text would linger in free pages.

    def find(self, names: Iterable[str]) -> dict[str, set[str]]:
        """For each name, the keys of the articles that have it as key, address or page."""
        query = """
        WITH names AS (SELECT value FROM json_each(?))
        SELECT key, key FROM articles WHERE key IN names
        UNION ALL SELECT url, key FROM articles WHERE url IN names
        UNION ALL SELECT pages.url, key FROM pages NOT INDEXED CROSS JOIN articles USING (key)
        WHERE pages.url IN names
        """
        found = defaultdict(set)
        for name, key in self._db.execute(query, (json.dumps(list(names)),)):
            found[name].add(key)
        return found

    def begin(self, keys: Iterable[str]) -> None:
        self._db.executemany("INSERT OR IGNORE INTO erasures VALUES (?)", [(key,) for key in keys])

    def cancel(self, key: str) -> None:
        self._db.execute("DELETE FROM erasures WHERE key = ?", (key,))

    def pending(self) -> set[str]:
        return {row[0] for row in self._db.execute("SELECT key FROM erasures")}

    def track_file(self, column: str, name: str, key: str) -> None:
        """Note a file before it is stored, so that a killed run leaves none that is unknown."""
        statement = "REPLACE INTO released VALUES (?, ?, ?, strftime('%s', 'now'))"
        self._db.execute(statement, (column, name, key))

    def list_expired_files(self, released_before_s: float) -> list[tuple[str, str]]:
        """The columns and values of the raw paths and digests that no article has used since."""
        for column in _FILE_COLUMNS:
            self._db.execute(
                f"DELETE FROM released WHERE kind = '{column}' "
                f"AND EXISTS (SELECT 1 FROM articles WHERE {column} = name)"
            )
        query = "SELECT DISTINCT kind, name FROM released WHERE released_s <= ?"
        return [tuple(row) for row in self._db.execute(query, (released_before_s,))]

    def forget_files(self, files: Iterable[tuple[str, str]]) -> None:
        self._db.executemany("DELETE FROM released WHERE kind = ? AND name = ?", files)

    def finish(self, article: Article) -> None:
        """Its address and date stay, and an import's video path, by which it is recognised."""
        columns = [*ERASED_COLUMNS, "revision_reason", "revision_detail"]
        columns += ["raw_video"] if article.origin == "crawl" else []
        changes = ", ".join(f"{name} = NULL" for name in columns)
        for statement in (
            f"UPDATE articles SET {changes} WHERE key = ?",
            "UPDATE released SET released_s = 0 WHERE key = ?",
            "DELETE FROM revisions WHERE key = ?",
            "DELETE FROM erasures WHERE key = ?",
        ):
            self._db.execute(statement, (article.key,))

    def release_spare_raw(self) -> None:
        """Let each packed article's resampled video stand in for its download, everywhere."""
        spare = self._db.execute(
            "SELECT video, video_digest, raw_video FROM articles "
            f"INDEXED BY articles_with_spare_raw WHERE {_HAS_SPARE_RAW}"
        ).fetchall()
        statement = "UPDATE articles SET raw_video = ?, video_digest = ? WHERE raw_video = ?"
        self._db.executemany(statement, map(tuple, spare))
        statement = "UPDATE released SET released_s = 0 WHERE kind = 'raw_video' AND name = ?"
        self._db.executemany(statement, [(row["raw_video"],) for row in spare])
