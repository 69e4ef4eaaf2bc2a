"""The last reading of each sitemap and feed of one site."""

import sqlite3
import time


class Listings:
    SCHEMA = """
    CREATE TABLE listings (
        site TEXT NOT NULL, url TEXT NOT NULL, checked_s REAL NOT NULL, modified_s INTEGER,
        etag TEXT, last_modified TEXT, digest TEXT NOT NULL, PRIMARY KEY (site, url)
    );
    """

    def __init__(self, db: sqlite3.Connection, site: str) -> None:
        self._db = db
        self._site = site

    def get(self, url: str) -> sqlite3.Row | None:
        query = "SELECT * FROM listings WHERE site = ? AND url = ?"
        return self._db.execute(query, (self._site, url)).fetchone()

    def put(
        self,
        url: str,
        modified_s: int | None,
        etag: str | None,
        last_modified: str | None,
        digest: str,
    ) -> None:
        values = (self._site, url, time.time(), modified_s, etag, last_modified, digest)
        self._db.execute("REPLACE INTO listings VALUES (?, ?, ?, ?, ?, ?, ?)", values)

    def take_oldest_dated(self, count: int) -> set[str]:
        """The sitemaps with a date in their index that were fetched longest ago.

        They lose their turn even if their index no longer names them.
        """
        query = """
        SELECT url FROM listings WHERE site = ? AND modified_s NOT NULL ORDER BY checked_s LIMIT ?
        """
        urls = {url for (url,) in self._db.execute(query, (self._site, count))}
        statement = "UPDATE listings SET checked_s = ? WHERE site = ? AND url = ?"
        self._db.executemany(statement, [(time.time(), self._site, url) for url in urls])
        return urls

    def clear(self) -> None:
        self._db.execute("DELETE FROM listings WHERE site = ?", (self._site,))
