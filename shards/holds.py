"""Keeps a snapshot from being pruned while a process reads it, by a lock on its manifest."""

import fcntl
import logging
import os
import weakref
from pathlib import Path

from shards.reader import Dataset, snapshot_path

log = logging.getLogger(__name__)


def hold_snapshot(dataset: Dataset) -> None:
    """Hold a local snapshot until `dataset` is garbage-collected. Needs no write access."""
    if not isinstance(dataset.root, Path):
        return
    path = dataset.root / snapshot_path(dataset.manifest.snapshot)
    try:
        descriptor = os.open(path, os.O_RDONLY)
        weakref.finalize(dataset, os.close, descriptor)
        fcntl.flock(descriptor, fcntl.LOCK_SH)
    except OSError as error:  # A copy without `snapshots/`, or without locks: no writer prunes it.
        log.debug("Cannot lock %s: %s", path, error)


def is_snapshot_held(root: Path, snapshot: str) -> bool:
    path = root / snapshot_path(snapshot)
    try:
        # NFS grants an exclusive lock only on a file that is open for writing.
        with path.open("r+b" if os.access(path, os.W_OK) else "rb") as file:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError as error:
        return isinstance(error, BlockingIOError)
    return False
