"""The records of removed articles, as in the removal log, indexed by their lookup hashes."""

import json
import sqlite3
from collections.abc import Iterable


class Removals:
    SCHEMA = """
    CREATE TABLE removals (name TEXT PRIMARY KEY, key TEXT NOT NULL, record TEXT NOT NULL);
    CREATE INDEX removals_by_key ON removals (key);
    CREATE TABLE removal_hashes (hash INTEGER, name TEXT, PRIMARY KEY (hash, name)) WITHOUT ROWID;
    """

    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db

    def is_empty(self) -> bool:
        return self._db.execute("SELECT 1 FROM removals").fetchone() is None

    def add(self, name: str, key: str, record: str, hashes: Iterable[int]) -> None:
        self._db.execute("REPLACE INTO removals VALUES (?, ?, ?)", (name, key, record))
        statement = "INSERT OR IGNORE INTO removal_hashes VALUES (?, ?)"
        self._db.executemany(statement, [(value, name) for value in hashes])

    def list_names(self) -> set[str]:
        return {name for (name,) in self._db.execute("SELECT name FROM removals")}

    def get_record(self, name: str) -> str:
        return self._db.execute("SELECT record FROM removals WHERE name = ?", (name,)).fetchone()[0]

    def list_records(self, key: str) -> list[str]:
        rows = self._db.execute("SELECT record FROM removals WHERE key = ?", (key,))
        return [record for (record,) in rows]

    def find_records(self, hashes: Iterable[int]) -> list[str]:
        """The records that have one of `hashes`."""
        query = """
        SELECT record FROM removals WHERE name IN (
            SELECT name FROM removal_hashes WHERE hash IN (SELECT value FROM json_each(?))
        ) ORDER BY name
        """
        return [record for (record,) in self._db.execute(query, (json.dumps(list(hashes)),))]

    def find_imported_keys(self, source_id: str) -> list[str]:
        query = "SELECT key FROM articles WHERE origin != 'crawl' AND source_id = ? ORDER BY key"
        return [key for (key,) in self._db.execute(query, (source_id,))]
