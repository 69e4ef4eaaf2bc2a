"""Rotated copies of the ledger, in a directory beside it."""

import logging
import sqlite3
from collections.abc import Sequence
from contextlib import closing
from datetime import UTC, datetime, timedelta
from pathlib import Path

from pipeline.ledger.articles import Article
from pipeline.ledger.erased_fingerprints import ErasedFingerprints
from pipeline.ledger.erasure import ERASED_COLUMNS
from shards.atomic import commit, draft_in, sweep_drafts

log = logging.getLogger(__name__)

BACKUP_DIRECTORY = "backups"
KEPT_BACKUP_COUNT = 3  # One for each of the last days on which the ledger changed.
REPLACED_LEDGER_LIFETIME = timedelta(days=7)

_REPLACED_PATTERN = "replaced-*.sqlite"
_PAGE_SIZE_FIELD = slice(16, 18)  # Of the SQLite file header.


def write_daily_backup(db: sqlite3.Connection, directory: Path) -> None:
    """Replace today's backup, and delete the oldest."""
    db.rollback()  # SQLite cannot back up a connection whose transaction a failure left open.
    for path in directory.glob(_REPLACED_PATTERN):
        if path < get_replaced_path(directory, datetime.now(UTC) - REPLACED_LEDGER_LIFETIME):
            path.unlink()
    write_backup(db, directory / f"ledger-{datetime.now(UTC):%Y-%m-%d}.sqlite")
    for path in sorted(directory.glob("ledger-????-??-??.sqlite"))[:-KEPT_BACKUP_COUNT]:
        path.unlink()


def write_backup(db: sqlite3.Connection, path: Path) -> None:
    """Raises sqlite3.DatabaseError for a damaged ledger, which must not replace a good backup."""
    sweep_drafts(path.parent)
    with draft_in(path.parent) as temp_path:
        with closing(sqlite3.connect(temp_path)) as backup:
            backup.execute("PRAGMA journal_mode = OFF")
            db.backup(backup)
            check_integrity(backup)
        commit(temp_path, path)


def check_integrity(db: sqlite3.Connection) -> None:
    if (result := db.execute("PRAGMA quick_check(1)").fetchone()[0]) != "ok":
        error = sqlite3.DatabaseError(result)
        error.sqlite_errorcode = sqlite3.SQLITE_CORRUPT
        raise error


def is_truncated(path: Path) -> bool:
    """Whether the file ends inside a page, which SQLite would pad with zeros and accept."""
    if get_journal_path(path).exists():  # A write is in progress, or awaits its rollback.
        return False
    size = path.stat().st_size
    if not size % 4096:  # The default page size. Closing the file would drop SQLite's POSIX locks.
        return False
    with path.open("rb") as file:
        page_size = int.from_bytes(file.read(100)[_PAGE_SIZE_FIELD])
    return not page_size or size % page_size > 0


def get_journal_path(path: Path) -> Path:
    return path.with_name(f"{path.name}-journal")


def get_replaced_path(directory: Path, replaced_at: datetime) -> Path:
    """Where `restore` keeps the ledger that it replaces."""
    return directory / _REPLACED_PATTERN.replace("*", f"{replaced_at:%Y%m%dT%H%M%S%f}Z")


def list_backups(directory: Path) -> list[Path]:
    """Newest first. The backups from before a migration come last."""
    daily, other = (directory.glob(f"ledger-{name}.sqlite") for name in ("????-??-??", "format-*"))
    return [*sorted(daily, reverse=True), *sorted(other, reverse=True)]


def erase_from_backups(
    directory: Path, articles: Sequence[Article], fingerprints: ErasedFingerprints
) -> None:
    """In every backup, erase these articles' text and store their state and `fingerprints`."""
    sweep_drafts(directory)
    for path in directory.glob(_REPLACED_PATTERN):  # Text cannot be erased from a damaged file.
        path.unlink()
    rows = [(article.state, article.reason, article.key) for article in articles]
    erased = ", ".join(f"{column} = NULL" for column in ERASED_COLUMNS)
    statement = f"UPDATE articles SET state = ?, reason = ?, detail = NULL, {erased} WHERE key = ?"
    for path in list_backups(directory):
        try:
            with closing(sqlite3.connect(path)) as backup, backup:
                backup.execute("PRAGMA secure_delete = ON")
                backup.executemany(statement, rows)
                if backup.execute("PRAGMA user_version").fetchone()[0] > 1:
                    keys = [row[-1:] for row in rows]
                    backup.executemany("DELETE FROM revisions WHERE key = ?", keys)
                    for (key,) in keys:
                        ErasedFingerprints(backup).add(key, fingerprints.list_records(key))
        except sqlite3.OperationalError:  # Such as a full disk: the next command tries again.
            raise
        except sqlite3.DatabaseError as error:
            log.warning("Deleting the damaged backup %s, which holds erased text: %s", path, error)
            path.unlink()
