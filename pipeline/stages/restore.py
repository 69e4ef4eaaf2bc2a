"""Replaces a lost or damaged ledger with its newest good backup."""

import logging
import shutil
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from pipeline.config import load_config
from pipeline.errors import UserError
from pipeline.ledger import Ledger
from pipeline.ledger.backups import (
    BACKUP_DIRECTORY,
    REPLACED_LEDGER_LIFETIME,
    get_journal_path,
    get_replaced_path,
    list_backups,
)
from pipeline.ledger.recovery import complete_erasures, is_intact, queue_visits
from pipeline.project import LEDGER, Project, configure_writer, lock_for_writing
from pipeline.stages.deletion import run_deletion
from pipeline.stages.reconciliation import (
    MISSING_FROM_BACKUP,
    Reconciliation,
    reconcile_with_snapshots,
)
from pipeline.stages.remove import replay_removals
from shards.atomic import commit

log = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class RestoreSummary:
    backup_path: Path
    replaced_path: Path | None
    removal_count: int
    reconciliation: Reconciliation

    def __str__(self) -> str:
        lines = [f"Restored {self.backup_path}. Removals applied again: {self.removal_count:,}."]
        if self.replaced_path:
            lines.append(
                f"The replaced ledger is kept as {self.replaced_path} until the next erasure, "
                f"and for at most {REPLACED_LEDGER_LIFETIME.days} days."
            )
        if missing := self.reconciliation.missing:
            lines.append(
                f"Samples newer than the backup: {len(missing):,}. They are `failed` "
                f"({MISSING_FROM_BACKUP}) until their site is crawled or their table imported."
            )
        if presumed_count := self.reconciliation.presumed_opt_out_count:
            lines.append(
                f"Crawled articles that left the dataset after the backup: {presumed_count:,}. "
                "They count as opted out until a crawl finds no opt-out."
            )
        if pinned_count := self.reconciliation.pinned_count:
            lines.append(
                f"All {pinned_count:,} snapshots are pinned, since the backup may lack a pin. "
                "`newsreel snapshots pin NAME --undo` unpins one."
            )
        lines.append("Run `newsreel refresh` before `features`, so that opt-outs are seen again.")
        return "\n".join(lines)


def restore_ledger(
    data: Path,
    config_file: Path | None = None,
    overrides: Sequence[str] = (),
    *,
    force: bool = False,
) -> RestoreSummary:
    """The copy becomes the ledger last, so an interrupted restore is simply run again."""
    root = data.resolve()
    ledger_path, backup_directory = root / LEDGER, root / BACKUP_DIRECTORY
    load_config(config_file, overrides)
    if not root.is_dir():
        raise UserError(f"{data} is not a directory. --data names the directory of a dataset.")
    with lock_for_writing(root), _reserve_temp_path(ledger_path) as temp_path:
        if not force and is_intact(ledger_path):
            raise UserError(
                f"{ledger_path} is intact, so nothing was restored. --force replaces it with its "
                "newest backup, and loses the changes since."
            )
        backup_path = _find_intact_backup(backup_directory)
        shutil.copyfile(backup_path, temp_path)
        with closing(Ledger(temp_path, is_writer=True)) as ledger:
            project = Project(root, configure_writer(ledger, config_file, overrides, None), ledger)
            complete_erasures(temp_path)
            reconciliation = reconcile_with_snapshots(project)
            queue_visits(temp_path, [*reconciliation.missing, *reconciliation.unpublished])
            removal_count = replay_removals(project)
            run_deletion(project)
        replaced_path = _set_ledger_aside(ledger_path, backup_directory)
        commit(temp_path, ledger_path)
    return RestoreSummary(backup_path, replaced_path, removal_count, reconciliation)


def _find_intact_backup(directory: Path) -> Path:
    for path in list_backups(directory):
        if is_intact(path):
            return path
        log.warning("warning: The backup %s is damaged.", path)
    raise UserError(
        f"{directory} holds no intact backup. Copy a ledger of your own to "
        f"{directory / 'ledger-2000-01-01.sqlite'} and run this again, or start a new dataset "
        "with another --data. The shards in DATA/dataset stay readable."
    )


@contextmanager
def _reserve_temp_path(ledger_path: Path) -> Iterator[Path]:
    """The name is fixed, so that the next restore replaces what a killed one left."""
    temp_path = ledger_path.with_name(f"{ledger_path.name}.restoring")
    get_journal_path(temp_path).unlink(missing_ok=True)
    try:
        yield temp_path
    finally:
        temp_path.unlink(missing_ok=True)
        get_journal_path(temp_path).unlink(missing_ok=True)


def _set_ledger_aside(ledger_path: Path, backup_directory: Path) -> Path | None:
    replaced_path = None
    if ledger_path.is_file() and ledger_path.stat().st_size:
        replaced_path = get_replaced_path(backup_directory, datetime.now(UTC))
        shutil.move(ledger_path, replaced_path)
    get_journal_path(ledger_path).unlink(missing_ok=True)  # It would roll the new file back.
    return replaced_path
