"""The table of every known page. Its `due` column is the crawler's queue.

Each query that runs every night has an index that ends it early, so that its cost does not grow
with the archive.
"""

import sqlite3
from dataclasses import dataclass
from enum import IntEnum
from typing import Any


class Due(IntEnum):
    """Why a page is queued. Lower ones go first."""

    RECHECK = 0
    LISTED = 1
    LINKED = 2
    RETRY = 3
    POSTPONED = 4
    PARKED = 5  # Outside the dates asked for; never taken.


@dataclass(frozen=True, slots=True, kw_only=True)
class PageRow:
    url: str
    key: str | None  # Of the article that lives at this address.
    former_key: str | None  # Of the article that has moved away from it.
    outcome: str | None  # Of the last visit.
    due: int | None
    attempts: int  # Negative results in a row.
    retry_run: int | None  # The site's run in which the last of them expires.
    retry_subject: str | None  # What they were about: the page, or certain media URLs.
    etag: str | None
    last_modified: str | None
    listed: bool  # By a sitemap or a feed.
    hops: int  # Links from the home page.
    depth: int  # Links from the last page that gave a new article.
    via: str | None  # The page that linked to it first.
    video_url: str | None
    video_duration_s: float | None
    overrules_tdmrep: bool  # By its own header or meta tag, when it was last read.
    found_s: int
    checked_s: float | None


IS_ARTICLE = "key NOT NULL AND outcome != 'removed'"
IS_SECTION = "(fruitful OR NOT listed AND outcome = 'no_video')"
IS_MISS = "listed AND key IS NULL AND outcome IN ('no_video', 'http_404')"
APPEARED_S = "min(coalesce(published_s, modified_s, found_s), found_s)"
NEWEST_FIRST = "coalesce(published_s, modified_s) DESC"
# A page's last change is no earlier than its publication.
IN_WINDOW = """(
    coalesce({published}, {modified}, {since}) >= {since} AND coalesce({published}, 0) < {until}
)"""

SCHEMA = f"""
CREATE TABLE pages (
    site TEXT NOT NULL, url TEXT NOT NULL, key TEXT, content TEXT, outcome TEXT,
    due INTEGER, crawl INTEGER, attempts INTEGER NOT NULL DEFAULT 0, checked_s REAL,
    etag TEXT, last_modified TEXT, modified_s INTEGER, published_s INTEGER,
    listed INTEGER NOT NULL DEFAULT 0, fruitful INTEGER NOT NULL DEFAULT 0,
    hops INTEGER NOT NULL DEFAULT 1, depth INTEGER NOT NULL DEFAULT 0, via TEXT,
    video_url TEXT, video_duration_s REAL, overrules_tdmrep INTEGER NOT NULL DEFAULT 0,
    found_s INTEGER NOT NULL DEFAULT (strftime('%s', 'now')),
    retry_run INTEGER, retry_subject TEXT, former_key TEXT,
    UNIQUE (site, url)
);
CREATE INDEX pages_queue ON pages (site, due, depth, {NEWEST_FIRST}) WHERE due NOT NULL;
CREATE INDEX pages_by_via ON pages (site, via, depth) WHERE via NOT NULL;
CREATE INDEX pages_by_check ON pages (site, checked_s) WHERE {IS_ARTICLE};
CREATE INDEX pages_sections ON pages (site, hops, length(url)) WHERE {IS_SECTION};
CREATE INDEX pages_missed ON pages (site, {APPEARED_S}) WHERE {IS_MISS};
CREATE INDEX pages_by_retry ON pages (site, retry_run) WHERE retry_run NOT NULL;
CREATE INDEX pages_by_key ON pages (key) WHERE key NOT NULL;
CREATE INDEX pages_by_former_key ON pages (former_key) WHERE former_key NOT NULL;
CREATE INDEX pages_by_content ON pages (content) WHERE content NOT NULL;
CREATE INDEX pages_by_outcome ON pages (site, outcome) WHERE outcome NOT NULL;
"""


class SitePages:
    """The table as one crawl of one site sees it."""

    def __init__(self, db: sqlite3.Connection, site: str, crawl_id: int, run_number: int) -> None:
        self._db = db
        self._own = {"site": site, "crawl": crawl_id}
        self.crawl_id = crawl_id
        self.run_number = run_number  # Counts the crawls of this site.

    def _run(self, statement: str, **values: Any) -> sqlite3.Cursor:
        return self._db.execute(statement, self._own | values)
