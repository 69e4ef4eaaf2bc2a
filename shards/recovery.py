"""Reads what is intact in a local shard, whether its index part, its tar or both are damaged."""

import hashlib
import logging
import os
import tarfile
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import accumulate
from pathlib import Path
from typing import BinaryIO

from shards.atomic import write_atomically
from shards.errors import DatasetError
from shards.index import Entry, encode_part
from shards.manifest import index_path
from shards.reader import Folder
from shards.sample import Sample
from shards.writer import END_OF_TAR

log = logging.getLogger(__name__)

_LAST_MEMBER = "labels.npy"  # Of the samples that have labels.


@dataclass(slots=True)
class _Extent:
    """Adjacent tar members of one key."""

    key: str
    start: int
    end: int
    members: list[str] = field(default_factory=list)


def is_tar_intact(root: Path, shard_path: str) -> bool:
    """Whether the tar matches the hash in its name, so that no manifest is needed."""
    try:
        with (root / shard_path).open("rb") as file:
            digest = hashlib.file_digest(file, "sha256").hexdigest()
    except FileNotFoundError:
        return False
    return digest.startswith(Path(shard_path).stem.rpartition("-")[2])


def rebuild_index_part(root: Path, shard_path: str) -> bool:
    """Write the index part from the tar. Returns False, and writes nothing, for a damaged tar."""
    if not is_tar_intact(root, shard_path):
        return False
    write_atomically(root / index_path(shard_path), encode_part(_scan_entries(root, shard_path)))
    return True


def read_shard_keys(root: Path, shard_path: str) -> set[str]:
    """The keys of all samples that have any data in the shard, damaged ones included."""
    try:
        return set(Folder(root).index_keys(shard_path))
    except DatasetError:
        return {extent.key for extent in _scan_extents(root / shard_path)}


def recover_samples(root: Path, shard_path: str, *, without: Collection[str]) -> Iterator[Sample]:
    """Yield the samples whose keys are not in `without`, and log those that are damaged."""
    reader, lost_keys = Folder(root), read_shard_keys(root, shard_path)
    for entry in _recover_entries(root, shard_path):
        if entry.key not in without:
            with suppress(DatasetError):
                yield reader.read(entry)
                lost_keys.discard(entry.key)
    if lost_keys := lost_keys.difference(without):
        log.warning(
            "%s is damaged, so the shard that replaces it lacks these samples: %s. "
            "`newsreel pack` restores them to the current snapshot only.",
            shard_path,
            ", ".join(sorted(lost_keys)),
        )


def _recover_entries(root: Path, shard_path: str) -> list[Entry]:
    with suppress(DatasetError):
        entries = Folder(root).index_part(index_path(shard_path))
        if _is_index_consistent(entries, root, shard_path):
            return entries
    if is_tar_intact(root, shard_path):
        log.warning("%s is missing or damaged; reading its tar instead.", index_path(shard_path))
    else:
        log.warning(
            "%s and its index part are both damaged. Samples that still parse are kept, but "
            "their checksums cannot be verified.",
            shard_path,
        )
    return _scan_entries(root, shard_path)


def _is_index_consistent(entries: list[Entry], root: Path, shard_path: str) -> bool:
    """Whether the entries are this shard's, and cover all of its tar without a gap."""
    *offsets, end = accumulate((entry.size for entry in entries), initial=0)
    expected = [(shard_path, offset) for offset in offsets]
    if [(entry.shard, entry.offset) for entry in entries] != expected:
        return False
    path = root / shard_path
    return not path.exists() or path.stat().st_size <= end + len(END_OF_TAR)


def _scan_entries(root: Path, shard_path: str) -> list[Entry]:
    if not (extents := _scan_extents(root / shard_path)):
        return []
    entries = []
    with (root / shard_path).open("rb") as file:
        # A sample that damage follows may have lost its last members, and would still parse.
        trailer_offset = file.seek(0, os.SEEK_END) - len(END_OF_TAR)
        starts = {trailer_offset, *(extent.start for extent in extents)}
        complete_layouts = {tuple(extent.members) for extent in extents if extent.end in starts}
        for extent in extents:
            if extent.members[-1] != _LAST_MEMBER and tuple(extent.members) not in complete_layouts:
                continue
            file.seek(extent.start)
            blocks = file.read(extent.end - extent.start)
            with suppress(ValueError):
                sample = Sample.from_tar(blocks)
                entries.append(
                    Entry.describe(sample, blocks, shard=shard_path, offset=extent.start)
                )
    return entries


def _scan_extents(path: Path) -> list[_Extent]:
    extents: list[_Extent] = []
    with suppress(FileNotFoundError), path.open("rb") as file:
        for name, start, end in _scan_members(file):
            key, _, member = name.partition(".")
            if not extents or (extents[-1].key, extents[-1].end) != (key, start):
                extents.append(_Extent(key, start, end))
            extents[-1].end = end
            extents[-1].members.append(member)
    return extents


def _scan_members(file: BinaryIO) -> Iterator[tuple[str, int, int]]:
    """Yield each member's name, start and end. Unlike `tarfile`, it resumes after a bad header."""
    start = 0
    while block := file.read(tarfile.BLOCKSIZE):
        try:
            header = tarfile.TarInfo.frombuf(block, "utf-8", "replace")
        except tarfile.HeaderError:
            start = file.tell()
            continue
        size = max(header.size, 0)
        end = file.seek(size + -size % tarfile.BLOCKSIZE, os.SEEK_CUR)
        if header.type != tarfile.XHDTYPE:  # A pax header belongs to the member that follows it.
            yield header.name, start, end
            start = end
