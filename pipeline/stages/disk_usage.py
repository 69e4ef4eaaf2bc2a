"""Measures the files of DATA by kind, in a time that hardly grows with the number of articles."""

import os
import re
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from pipeline.ledger.backups import BACKUP_DIRECTORY
from pipeline.project import DATASET, LEDGER

PATHS_BY_KIND = {
    "ledger": LEDGER,
    **{
        name: name
        for name in (
            *(BACKUP_DIRECTORY, "raw", "videos", "covers", "features", "calibration"),
            *(DATASET, "runs", "nights", "ratings"),
        )
    },
}
SAMPLED_FILE_COUNT = 4000  # Of one content-addressed directory.

_BUCKET_NAME = re.compile(r"[0-9a-f]{2}")


class DiskUsage(NamedTuple):
    bytes: int = 0
    file_count: int = 0
    is_estimate: bool = False


def measure_disk_usage(root: Path) -> dict[str, DiskUsage]:
    """Kinds with no files are left out."""
    usages = {kind: _measure_path((root / name).resolve()) for kind, name in PATHS_BY_KIND.items()}
    return {kind: usage for kind, usage in usages.items() if usage.file_count}


def _measure_path(path: Path) -> DiskUsage:
    with suppress(FileNotFoundError, PermissionError):  # A writer may be deleting it.
        return _measure_directory(path) if path.is_dir() else DiskUsage(path.stat().st_size, 1)
    return DiskUsage()


def _measure_directory(directory: Path) -> DiskUsage:
    usages, buckets = [], []
    with os.scandir(directory) as entries:
        for entry in entries:
            if not entry.is_dir(follow_symlinks=False):
                with suppress(FileNotFoundError):
                    usages.append(DiskUsage(entry.stat(follow_symlinks=False).st_size, 1))
            elif _BUCKET_NAME.fullmatch(entry.name):
                buckets.append(Path(entry.path))
            else:
                usages.append(_measure_path(Path(entry.path)))
    return _sum_usages([*usages, _sample_buckets(sorted(buckets))])


def _sample_buckets(buckets: list[Path]) -> DiskUsage:
    """A bucket holds the files whose digests share a prefix, so each is a random sample."""
    total = DiskUsage()
    for index, bucket in enumerate(buckets):
        if total.file_count >= SAMPLED_FILE_COUNT:
            scale = len(buckets) / index
            return DiskUsage(round(total.bytes * scale), round(total.file_count * scale), True)
        total = _sum_usages([total, _measure_path(bucket)])
    return total


def _sum_usages(usages: Iterable[DiskUsage]) -> DiskUsage:
    sizes, file_counts, estimates = zip(*usages, strict=True)
    return DiskUsage(sum(sizes), sum(file_counts), any(estimates))
