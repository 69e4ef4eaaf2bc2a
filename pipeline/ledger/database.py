"""Opens the ledger, and keeps what DATA remembers between commands."""

import json
import logging
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from pipeline.errors import UserError
from pipeline.ledger.articles import Articles
from pipeline.ledger.backups import BACKUP_DIRECTORY, write_backup, write_daily_backup
from pipeline.ledger.erased_fingerprints import ErasedFingerprints
from pipeline.ledger.erasure import Erasure
from pipeline.ledger.migrations import migrate_to_format_2
from pipeline.ledger.opt_outs import OptOuts
from pipeline.ledger.overview import Overview
from pipeline.ledger.pages import Pages
from pipeline.ledger.presumed_opt_outs import PresumedOptOuts
from pipeline.ledger.removals import Removals
from pipeline.ledger.revisions import Revisions
from pipeline.ledger.spans import Spans
from pipeline.ledger.targets import Targets
from pipeline.ledger.twins import Twins

log = logging.getLogger(__name__)

FORMAT = 2
BUSY_TIMEOUT_S = 60
CACHE_KB = 32_000  # A transaction that outgrows the cache locks readers out until it ends.

_SCHEMA = f"""
BEGIN IMMEDIATE;
CREATE TABLE memory (name TEXT PRIMARY KEY, value TEXT NOT NULL);
{Articles.SCHEMA}
{Pages.SCHEMA}
{Spans.SCHEMA}
{Twins.SCHEMA}
{Erasure.SCHEMA}
{ErasedFingerprints.SCHEMA}
{OptOuts.SCHEMA}
{PresumedOptOuts.SCHEMA}
{Revisions.SCHEMA}
{Removals.SCHEMA}
{Targets.SCHEMA}
PRAGMA user_version = {FORMAT};
COMMIT;
"""


class Ledger:
    """For one thread of one process. A statement outside `transaction` commits by itself."""

    def __init__(self, path: Path, *, is_writer: bool = False) -> None:
        """Only the writer migrates the file. A reader of an earlier format migrates a copy."""
        self._path = path
        self._db = _connect(path)
        try:
            self._prepare(path, is_writer)
        except BaseException:
            self._db.close()
            raise
        self.articles = Articles(self._db)
        self.pages = Pages(self._db)
        self.spans = Spans(self._db)
        self.twins = Twins(self._db)
        self.erasure = Erasure(self._db)
        self.erased_fingerprints = ErasedFingerprints(self._db)
        self.opt_outs = OptOuts(self._db)
        self.presumed_opt_outs = PresumedOptOuts(self._db)
        self.revisions = Revisions(self._db)
        self.removals = Removals(self._db)
        self.targets = Targets(self._db)
        self.overview = Overview(self._db)

    def _prepare(self, path: Path, is_writer: bool) -> None:
        query = "SELECT user_version, (SELECT count(*) FROM sqlite_master) FROM pragma_user_version"
        version, tables = self._db.execute(query).fetchone()
        if version > FORMAT:
            raise UserError(
                f"{path} has format {version}, and this newsreel reads up to {FORMAT}. "
                "Upgrade newsreel."
            )
        if tables and not version:
            raise UserError(f"{path} is another program's file. Name another folder with --data.")
        if not tables:
            self._db.executescript(_SCHEMA)
        elif version < FORMAT:
            self._migrate(version, is_writer)
        self._db.execute(f"PRAGMA cache_size = -{CACHE_KB}")
        # A statement that may fire a trigger keeps a journal, and a file for it slows each by half.
        self._db.execute("PRAGMA temp_store = MEMORY")

    def _migrate(self, version: int, is_writer: bool) -> None:
        root = self._path.parent
        if is_writer:
            backup_path = root / BACKUP_DIRECTORY / f"ledger-format-{version}.sqlite"
            log.info("Migrating the ledger to format %d. Its backup is %s.", FORMAT, backup_path)
            write_backup(self._db, backup_path)
        else:
            copy = _connect("")  # A temporary file, which SQLite deletes.
            self._db.backup(copy)
            self._db.close()
            self._db = copy
        snapshots = sorted(path.stem for path in root.glob("dataset/snapshots/*.json"))
        self._db.execute("PRAGMA secure_delete = ON")
        migrate_to_format_2(self._db, snapshots)

    def back_up(self) -> None:
        """Write today's backup, unless this connection has changed nothing."""
        if self._db.total_changes:
            write_daily_backup(self._db, self._path.parent / BACKUP_DIRECTORY)

    def close(self) -> None:
        self._db.close()

    @contextmanager
    def transaction(self) -> Iterator[None]:
        # IMMEDIATE waits its turn; a read that turned into a write would fail at once.
        self._db.execute("BEGIN IMMEDIATE")
        with self._db:
            yield

    def recall(self, name: str) -> Any:
        row = self._db.execute("SELECT value FROM memory WHERE name = ?", (name,)).fetchone()
        return json.loads(row["value"]) if row else None

    def remember(self, name: str, value: Any) -> None:
        if self.recall(name) != value:
            self._db.execute("REPLACE INTO memory VALUES (?, ?)", (name, json.dumps(value)))


def _connect(path: Path | str) -> sqlite3.Connection:
    # The rollback journal, unlike WAL, is safe on a file system that several hosts share.
    db = sqlite3.connect(path, timeout=BUSY_TIMEOUT_S, isolation_level=None)
    db.row_factory = sqlite3.Row
    return db
