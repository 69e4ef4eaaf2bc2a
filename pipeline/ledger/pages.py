"""What the crawler knows across sites: the fate of pages, and each crawl's yield."""

import sqlite3
import time
from collections.abc import Iterable

from pipeline.ledger import page_table
from pipeline.ledger.frontier import Frontier
from pipeline.ledger.listings import Listings
from pipeline.ledger.revisits import Revisits
from pipeline.ledger.transitions import PHASE_SQL

YIELD_HISTORY = 30


class Pages:
    SCHEMA = f"""
    {page_table.SCHEMA}
    {Listings.SCHEMA}
    CREATE TABLE crawls (
        id INTEGER PRIMARY KEY, site TEXT NOT NULL, started_s REAL NOT NULL,
        pages INTEGER NOT NULL DEFAULT 0, articles INTEGER NOT NULL DEFAULT 0
    );
    CREATE TABLE digests (
        site TEXT NOT NULL, subject TEXT NOT NULL, digest TEXT NOT NULL, PRIMARY KEY (site, subject)
    );
    """

    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db

    def tally(self) -> list[tuple[str, str, int]]:
        """The number of visited pages by site and outcome, such as `article` or `no_video`."""
        query = "SELECT site, outcome, count(*) FROM pages WHERE outcome NOT NULL GROUP BY 1, 2"
        return [tuple(row) for row in self._db.execute(query)]

    def has_articles(self, site: str) -> bool:
        query = "SELECT 1 FROM pages WHERE site = ? AND key NOT NULL"
        return self._db.execute(query, (site,)).fetchone() is not None

    def has_articles_in(self, site: str, states: Iterable[str]) -> bool:
        query = "SELECT 1 FROM articles WHERE state = ? AND site = ? LIMIT 1"
        return any(self._db.execute(query, (state, site)).fetchone() for state in states)

    def find_newest_time(self, site: str) -> int:
        """The latest date of the site's articles and listed pages, as Unix time, or else 0."""
        query = """
        SELECT max(time_s) FROM (
            SELECT published_s AS time_s FROM articles WHERE site = :site UNION ALL
            SELECT coalesce(published_s, modified_s) FROM pages WHERE site = :site
        )
        """
        return self._db.execute(query, {"site": site}).fetchone()[0] or 0

    def is_removed(self, key: str) -> bool:
        """By the user, or as the copy of an article that was."""
        query = f"SELECT 1 FROM articles WHERE key = ? AND {PHASE_SQL} IN ('removed', 'barred')"
        return self._db.execute(query, (key,)).fetchone() is not None

    def is_pending(self, key: str) -> bool:
        """Whether the article's page is queued, or will be retried."""
        query = "SELECT 1 FROM pages WHERE key = ? AND coalesce(due, retry_run) NOT NULL"
        return bool(self._db.execute(query, (key,)).fetchone()) and not self.is_removed(key)

    def reviewed_origins(self, site: str) -> list[str]:
        query = "SELECT subject FROM digests WHERE site = ? AND subject LIKE 'http%'"
        return [row["subject"] for row in self._db.execute(query, (site,))]

    def swap_digest(self, site: str, subject: str, digest: str) -> bool:
        """Remember the digest of something that the site has, and say if it had another before."""
        query = "SELECT digest FROM digests WHERE site = ? AND subject = ?"
        last = self._db.execute(query, (site, subject)).fetchone()
        self._db.execute("REPLACE INTO digests VALUES (?, ?, ?)", (site, subject, digest))
        return last is not None and last["digest"] != digest

    def begin_crawl(self, site: str) -> tuple[Frontier, Revisits]:
        statement = "INSERT INTO crawls (site, started_s) VALUES (?, ?)"
        crawl_id = self._db.execute(statement, (site, time.time())).lastrowid
        assert crawl_id is not None
        query = "SELECT count(*) FROM crawls WHERE site = ?"
        crawl = (self._db, site, crawl_id, self._db.execute(query, (site,)).fetchone()[0])
        return Frontier(*crawl), Revisits(*crawl)

    def listings(self, site: str) -> Listings:
        return Listings(self._db, site)

    def record_yield(self, crawl_id: int, pages: int, articles: int) -> None:
        statement = "UPDATE crawls SET pages = ?, articles = ? WHERE id = ?"
        self._db.execute(statement, (pages, articles, crawl_id))

    def past_yield(self, site: str) -> tuple[int, int]:
        """New pages and new articles, summed over the site's latest crawls that read any."""
        query = """
        SELECT total(pages), total(articles)
        FROM (SELECT * FROM crawls WHERE site = ? AND pages ORDER BY id DESC LIMIT ?)
        """
        pages, articles = self._db.execute(query, (site, YIELD_HISTORY)).fetchone()
        return int(pages), int(articles)
