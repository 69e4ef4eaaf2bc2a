"""Tells what a user can put right from a bug, which keeps its traceback."""

import errno
import sqlite3

from crawlers.errors import CrawlError
from extractors.errors import ExtractorError
from pipeline.errors import ArticleError, UserError
from shards import DatasetError

DISK_FULL = "The disk is full. Free some space and run the command again; finished work is kept."

_DAMAGED = (
    "DATA/ledger.sqlite is damaged, or no ledger. `newsreel restore` brings back its newest backup."
)
_LEDGER_FAULTS = {
    sqlite3.SQLITE_FULL: DISK_FULL,
    sqlite3.SQLITE_CORRUPT: _DAMAGED,
    sqlite3.SQLITE_NOTADB: _DAMAGED,
    sqlite3.SQLITE_BUSY: "Another program keeps DATA/ledger.sqlite locked. Close it first.",
}


def explain(error: Exception) -> str | None:
    match error:
        case UserError() | ArticleError() | CrawlError() | ExtractorError() | DatasetError():
            return str(error)
        case OSError(errno=errno.ENOSPC | errno.EDQUOT):
            return DISK_FULL
        case OSError(filename=name, strerror=cause):
            return f"Cannot use {name}: {cause}." if name and cause else str(error)
        case sqlite3.Error() if type(error) in (sqlite3.DatabaseError, sqlite3.OperationalError):
            kind = getattr(error, "sqlite_errorcode", 0) & 0xFF  # The higher bits give details.
            return _LEDGER_FAULTS.get(kind, f"The ledger cannot be used: {error}.")
    return None
