"""The append-only log of removals, a JSON object a line, which outlives a damaged ledger."""

import logging
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ValidationError

from pipeline.duplicates.fingerprints import Fingerprint

log = logging.getLogger(__name__)

REMOVAL_LOG = "removals.jsonl"


class Removal(BaseModel, frozen=True):
    """One revision of a removed article. It holds no text."""

    name: str  # The key, a slash and the revision.
    key: str
    origin: Literal["crawl", "import", "release"]
    source_id: str
    url: str | None
    site: str | None
    published: str | None
    raw_video: str | None  # An import's, by which its row is recognised.
    raw_stamp: str | None
    fingerprint: Fingerprint


def get_log_size(root: Path) -> int:
    path = root / REMOVAL_LOG
    return path.stat().st_size if path.exists() else 0


def read_log(root: Path) -> Iterator[Removal]:
    """Skips damaged lines, such as the last one after a crash."""
    if not (path := root / REMOVAL_LOG).exists():
        return
    with path.open("rb") as file:
        for line_number, line in enumerate(file, 1):
            try:
                yield Removal.model_validate_json(line)
            except ValidationError:
                log.warning("Skipping line %d of %s, which is damaged.", line_number, path)


def append_to_log(root: Path, removals: Sequence[Removal]) -> None:
    """Returns once `removals` would survive a power failure."""
    if not removals:
        return
    with (root / REMOVAL_LOG).open("a+b") as file:
        if file.tell():
            file.seek(-1, os.SEEK_END)
            if file.read(1) != b"\n":  # A torn line must not absorb the next record.
                file.write(b"\n")
        file.writelines(f"{removal.model_dump_json()}\n".encode() for removal in removals)
        file.flush()
        os.fsync(file.fileno())
    directory_fd = os.open(root, os.O_RDONLY)
    try:
        os.fsync(directory_fd)
    finally:
        os.close(directory_fd)
