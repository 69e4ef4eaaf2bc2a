"""Finds the dataset, and the snapshot that a run used."""

import logging
from pathlib import Path

from pipeline.training.settings import TrainSettings
from shards import Dataset, DatasetError

log = logging.getLogger(__name__)


def locate_dataset(data: Path, settings: TrainSettings) -> str:
    return absolute(settings.dataset) if settings.dataset else str(data / "dataset")


def absolute(location: str) -> str:
    """A path or URL that means the same from any working directory."""
    return location if "://" in location else str(Path(location).expanduser().resolve())


def open_used_snapshot(location: str, snapshot: str) -> Dataset:
    """That snapshot, or the current one if `remove` or a clean-up has taken any of it away."""
    try:
        used = Dataset(location, snapshot)
        for shard in used.manifest.shards:
            used.open(shard.path).close()
    except DatasetError:
        current = Dataset(location)
        if current.manifest.snapshot != snapshot:
            log.warning(
                "Snapshot %s is gone; using the current one, %s.",
                snapshot,
                current.manifest.snapshot,
            )
        return current
    return used
