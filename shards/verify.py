"""Checks every shard and index part against the manifest."""

import hashlib
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor

from shards.errors import DatasetError
from shards.manifest import Shard
from shards.reader import REPAIR, Dataset, Folder

THREADS = 4  # Shards that are read at once.


def verify(dataset: Dataset) -> Iterator[tuple[Shard, str | None]]:
    """Yield each shard with what is wrong with it, or None if it is whole."""
    return verify_shards(dataset, dataset.manifest.shards)


def verify_shards(reader: Folder, shards: Sequence[Shard]) -> Iterator[tuple[Shard, str | None]]:
    """Like `verify`, for shards of any snapshots."""
    pool = ThreadPoolExecutor(THREADS)
    try:
        yield from zip(shards, pool.map(lambda shard: _damage(reader, shard), shards), strict=True)
    finally:
        pool.shutdown(cancel_futures=True)


def _damage(reader: Folder, shard: Shard) -> str | None:
    """The tar comes first, because an index part can be rebuilt from it."""
    try:
        with reader.open(shard.path) as file:
            sha256 = hashlib.file_digest(file, "sha256").hexdigest()
            size = file.tell()
        if size != shard.bytes:
            return f"{shard.path} has {size:,} bytes, not {shard.bytes:,}"
        if sha256 != shard.sha256:
            return f"{shard.path} does not match its checksum"
        reader.index_of(shard)
    except DatasetError as error:
        return str(error).removesuffix(f". {REPAIR}")
    return None
