"""Queries that a ledger of any format answers read-only, without a migration or the lock."""

import sqlite3
from contextlib import closing
from pathlib import Path
from typing import Any

from pipeline.ledger.database import BUSY_TIMEOUT_S


def read_format(ledger_path: Path) -> int:
    return _query(ledger_path, "PRAGMA user_version")[0][0]


def list_original_paths(ledger_path: Path) -> list[str]:
    """The imported videos and covers, as stored: absolute, relative to DATA, or on S3."""
    rows = _query(ledger_path, "SELECT raw_video, raw_cover FROM articles WHERE origin != 'crawl'")
    return [path for row in rows for path in row if path]


def _query(ledger_path: Path, query: str) -> list[Any]:
    uri = f"{ledger_path.absolute().as_uri()}?mode=ro"
    with closing(sqlite3.connect(uri, uri=True, timeout=BUSY_TIMEOUT_S)) as db:
        return db.execute(query).fetchall()
