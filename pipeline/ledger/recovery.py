"""Copies a backup, and repairs in the copy what the backup could not know."""

import sqlite3
from collections.abc import Iterable
from contextlib import closing
from pathlib import Path

from pipeline.ledger.articles import Article
from pipeline.ledger.backups import check_integrity, is_truncated
from pipeline.ledger.page_table import Due
from pipeline.ledger.transitions import PHASE_SQL

# `erase_from_backups` changes only an article's own row, and leaves its raw video's name.
_COMPLETE_ERASURES = f"""
BEGIN IMMEDIATE;
INSERT INTO opt_out_signals SELECT key, 'page', 'response', url FROM articles
WHERE {PHASE_SQL} = 'opted_out' AND key NOT IN (SELECT key FROM opt_out_signals);
INSERT OR IGNORE INTO opt_outs SELECT key, strftime('%s', 'now') FROM opt_out_signals;
INSERT OR IGNORE INTO erasures SELECT key FROM articles
WHERE {PHASE_SQL} IN ('opted_out', 'barred', 'removed') AND title IS NULL
AND (shard NOT NULL OR origin = 'crawl' AND raw_video NOT NULL);
COMMIT;
"""


def is_intact(path: Path) -> bool:
    """Whether `path` is an undamaged database that has been given a format."""
    if not path.is_file() or is_truncated(path):
        return False
    try:
        with closing(sqlite3.connect(path)) as db:
            check_integrity(db)
            return db.execute("PRAGMA user_version").fetchone()[0] > 0
    except sqlite3.DatabaseError as error:
        if error.sqlite_errorcode & 0xFF in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB):
            return False
        raise


def complete_erasures(path: Path) -> None:
    """Give every opt-out a signal, and queue the erasures that happened after the backup."""
    with closing(sqlite3.connect(path)) as db:
        db.executescript(_COMPLETE_ERASURES)


def queue_visits(path: Path, articles: Iterable[Article]) -> None:
    """Make the next crawl request these articles' pages, whether or not they are still listed."""
    statement = f"""
    INSERT INTO pages (site, url, key, outcome, due) VALUES (?, ?, ?, 'article', {Due.LISTED})
    ON CONFLICT (site, url) DO UPDATE SET key = coalesce(key, excluded.key), due = excluded.due,
    depth = 0, attempts = 0, etag = NULL, last_modified = NULL
    """
    rows = [(each.site, each.url, each.key) for each in articles if each.origin == "crawl"]
    with closing(sqlite3.connect(path)) as db, db:
        db.executemany(statement, rows)
