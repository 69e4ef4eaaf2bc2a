"""The fingerprints of erased articles, as JSON, kept until the article is extracted again."""

import sqlite3
from collections.abc import Iterable


class ErasedFingerprints:
    SCHEMA = """
    CREATE TABLE erased_fingerprints (key TEXT NOT NULL, record TEXT NOT NULL);
    CREATE INDEX erased_fingerprints_by_key ON erased_fingerprints (key);
    CREATE TRIGGER erased_article_returns AFTER UPDATE OF state ON articles
    WHEN new.state = 'extracted'
    BEGIN DELETE FROM erased_fingerprints WHERE key = new.key; END;
    """

    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db

    def add(self, key: str, records: Iterable[str]) -> None:
        """An equal record is stored once."""
        statement = """
        INSERT INTO erased_fingerprints SELECT :key, :record
        EXCEPT SELECT key, record FROM erased_fingerprints WHERE key = :key
        """
        self._db.executemany(statement, [{"key": key, "record": record} for record in records])

    def list_records(self, key: str) -> list[str]:
        query = "SELECT record FROM erased_fingerprints WHERE key = ? ORDER BY rowid"
        return [record for (record,) in self._db.execute(query, (key,))]
