"""A DATA folder, opened: its ledger, its configuration and the places of its files."""

import fcntl
import logging
import os
import re
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from crawlers.space import require_space
from pipeline.config import Config, load_config
from pipeline.config.remembered import (
    Command,
    get_grace_days,
    load_writer_config,
    merge_used_settings,
    replace_grace_days,
)
from pipeline.errors import UserError
from pipeline.ledger import STATES, Ledger
from pipeline.ledger.backups import BACKUP_DIRECTORY, is_truncated, list_backups
from pipeline.storage import Source, owner_of
from shards.reader import MANIFEST
from shards.s3 import is_address

log = logging.getLogger(__name__)

LEDGER = "ledger.sqlite"
DATASET = "dataset"
SETTINGS = "settings"
RULES_CHANGED = "rules_changed"  # Set here; `filter` clears it once it has applied the rules.
LAST_RULES = "last_rules"  # The `filter` settings of the last writer, whether or not it succeeded.
STORAGE_OWNER = "storage_owner"
MEDIA_MOVED_TO = "media_moved_to"
MEDIA_FILES = {"raw": "??/*", "videos": "??/*.mp4"}  # By folder, what `storage.media` takes.

_OWN_NAME = re.compile(r"[0-9a-f]{2}/[0-9a-f]{64}(\.\w+)?")


@dataclass(frozen=True, slots=True)
class Project:
    root: Path
    config: Config
    ledger: Ledger

    @property
    def raw_dir(self) -> Path:
        return self.root / "raw"

    @property
    def incoming_dir(self) -> Path:
        """Unfinished downloads, in a folder per article."""
        return self.raw_dir / "incoming"

    @property
    def dataset_dir(self) -> Path:
        return self.root / DATASET

    @property
    def backup_dir(self) -> Path:
        return self.root / BACKUP_DIRECTORY

    @property
    def runs_dir(self) -> Path:
        return self.root / "runs"

    @property
    def nights_dir(self) -> Path:
        return self.root / "nights"

    @property
    def report_file(self) -> Path:
        return self.root / "report.html"

    def require_space(self) -> None:
        """Raise the OSError of a full disk while there is still room to stop cleanly."""
        require_space(self.root, self.config.crawl)

    def locate(self, stored: str) -> Path:
        """The file behind a path from the ledger."""
        return self.root / stored

    def source(self, stored: str) -> Source:
        """The same file, with the address where it is if it is not here."""
        if is_address(stored):
            return Source(self.locate(stored), stored)
        prefix = self.config.storage.media
        is_movable = prefix and self.is_own_media(stored)
        return Source(self.locate(stored), f"{prefix}/{stored}" if is_movable else None)

    @staticmethod
    def is_own_media(stored: str) -> bool:
        """Whether this is a crawled file or a resampled video, and not a user's original."""
        folder, _, rest = stored.partition("/")
        return folder in MEDIA_FILES and bool(_OWN_NAME.fullmatch(rest))

    def stored(self, path: Path) -> str:
        return stored_path(self.root, path)


def stored_path(root: Path, path: Path) -> str:
    """The path for the ledger: relative inside DATA, so that the folder can move."""
    return str(path.relative_to(root) if path.is_relative_to(root) else path)


def has_ledger(data: Path, *, is_required: bool = False) -> bool:
    """Whether a writer has created the tables. Raises UserError if the ledger has been lost.

    A directory with only `dataset/` may be a copy of the shards, for a command that needs no
    ledger. It counts as a loss only with `is_required`.
    """
    path = data / LEDGER
    size = path.stat().st_size if path.exists() else None
    if size and not is_truncated(path):
        return True
    has_dataset = (data / DATASET / MANIFEST).exists()
    raw_files = (str(file.relative_to(data)) for file in data.glob(f"raw/{MEDIA_FILES['raw']}"))
    if (
        (has_dataset and (is_required or size is not None))
        or list_backups(data / BACKUP_DIRECTORY)
        or any(map(Project.is_own_media, raw_files))
    ):
        damage = "missing" if size is None else "truncated" if size else "empty"
        raise UserError(
            f"{path} is {damage}, although {data} holds a dataset, raw files or backups. "
            "`newsreel restore` brings back its newest backup."
        )
    return bool(size)


@contextmanager
def open_project(
    data: Path,
    config_file: Path | None = None,
    overrides: Sequence[str] = (),
    *,
    mode: Literal["read", "write", "create"] = "write",
    command: Command | None = "refresh",
) -> Iterator[Project]:
    """Open DATA. A writer has it to itself, and backs up the ledger at the end.

    If the block succeeds, the settings that `command` uses are remembered. The default uses all
    of them, and None uses none.
    """
    root = data.resolve()
    if not has_ledger(data, is_required=True):
        if data.parts[:1] == ("s3:",):
            raise UserError("--data names a local folder. storage.dataset publishes to S3.")
        if root.exists() and not root.is_dir():
            raise UserError(f"{data} is not a folder. --data names the folder of a dataset.")
        load_config(config_file, overrides)  # A mistyped setting leaves no folder behind.
        if mode != "create":
            raise UserError(
                f"{data} holds no articles yet. Start with `newsreel crawl --site URL` or "
                "`newsreel import TABLE`, or name another folder with --data."
            )
        root.mkdir(parents=True, exist_ok=True)
    if mode == "read":
        with closing(Ledger(root / LEDGER)) as ledger:
            yield Project(root, _load_reader_config(ledger, config_file, overrides), ledger)
        return
    with lock_for_writing(root), closing(Ledger(root / LEDGER, is_writer=True)) as ledger:
        config = configure_writer(ledger, config_file, overrides, command)
        try:
            yield Project(root, config, ledger)
        except Exception:
            with suppress(sqlite3.DatabaseError):  # The command's own error takes precedence.
                back_up_ledger(ledger)
            raise
        if command:
            remembered = ledger.recall(SETTINGS) or {}
            ledger.remember(SETTINGS, merge_used_settings(remembered, config, command))
        back_up_ledger(ledger)


def configure_writer(
    ledger: Ledger, config_file: Path | None, overrides: Sequence[str], command: Command | None
) -> Config:
    """Load a writer's settings, and record those that have an effect even if it fails."""
    has_articles = any(ledger.articles.count(state) for state in reversed(STATES))
    remembered = _recall_layer(ledger)
    config = load_writer_config(
        config_file, overrides, remembered, command, has_articles=has_articles
    )
    _follow_media(ledger, config.storage.media)
    # A run that fails may have applied its rules to some articles, so it counts as a change too.
    rules = config.filter.model_dump(mode="json")
    if (last_rules := ledger.recall(LAST_RULES)) != rules:
        with ledger.transaction():
            if (last_rules or remembered.get("filter", rules)) != rules:
                ledger.remember(RULES_CHANGED, True)
            ledger.remember(LAST_RULES, rules)
    return config


def back_up_ledger(ledger: Ledger) -> None:
    """Raises sqlite3.DatabaseError for a damaged ledger. An I/O error is only a warning."""
    try:
        ledger.back_up()
    except (OSError, sqlite3.OperationalError) as error:
        log.warning("warning: The ledger was not backed up: %s. Earlier backups are kept.", error)


def _load_reader_config(
    ledger: Ledger, config_file: Path | None, overrides: Sequence[str]
) -> Config:
    remembered = _recall_layer(ledger)
    config = load_config(config_file, overrides, remembered)
    days = max(config.refresh.opt_out_grace_days, get_grace_days(remembered))
    return replace_grace_days(config, days)


def _recall_layer(ledger: Ledger) -> dict[str, Any]:
    layer = {"sites": ledger.recall("sites") or {}, **(ledger.recall(SETTINGS) or {})}
    if moved_to := ledger.recall(MEDIA_MOVED_TO):  # Possibly by a command that then failed.
        layer["storage"] = layer.get("storage", {}) | {"media": moved_to}
    return layer


def _follow_media(ledger: Ledger, prefix: str | None) -> None:
    """Media that have moved to S3 are nowhere else, so the setting must go on naming them."""
    if (moved_to := ledger.recall(MEDIA_MOVED_TO)) in (None, prefix):
        return
    if prefix is None or owner_of(prefix) != ledger.recall(STORAGE_OWNER):
        raise UserError(
            f"This dataset's media are in {moved_to}. Keep storage.media at that, or first copy "
            "everything under it to the new prefix."
        )
    ledger.remember(MEDIA_MOVED_TO, prefix)


@contextmanager
def lock_for_writing(root: Path) -> Iterator[None]:
    if not os.access(root, os.W_OK):
        raise UserError(f"This command writes to {root}, which is read-only for this user.")
    # The kernel drops the lock with its process, so a dead run blocks nobody.
    with (root / "lock").open("a") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise UserError(f"Another run is in progress on {root}. Wait for it to end.") from None
        except OSError as error:
            raise UserError(
                f"The file system of {root} has no locks ({error.strerror}). Mount it with "
                "locking on, or name another folder with --data."
            ) from error
        yield
