"""Writes shards with their index parts, and publishes snapshots."""

import hashlib
import re
import tarfile
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from shards.atomic import commit, draft_in, write_atomically
from shards.errors import DatasetError, NewerFormatError
from shards.index import Entry, encode_part
from shards.manifest import SPLITS, Feature, Manifest, Shard, Split, SplitName
from shards.reader import MANIFEST, Dataset, Folder, snapshot_path
from shards.sample import Sample

END_OF_TAR = bytes(2 * tarfile.BLOCKSIZE)

_SNAPSHOT_NAME = re.compile(r"\d+-\w+")
_SHARD_PATH = re.compile(r"shards/[^/]+\.tar")


def write_shard(root: Path, samples: Iterable[Sample]) -> Shard | None:
    """Write the samples as a shard, named for its first date and its content; None if none."""
    digest = hashlib.sha256()
    entries = []
    with draft_in(root / "shards") as draft:
        with draft.open("wb") as file:
            for sample in samples:
                blocks = sample.to_tar()
                entries.append(Entry.describe(sample, blocks, shard="", offset=file.tell()))
                file.write(blocks)
                digest.update(blocks)
            file.write(END_OF_TAR)
            digest.update(END_OF_TAR)
        if not entries:
            return None
        shard = Shard(
            path=f"shards/{entries[0].published[:10]}-{digest.hexdigest()[:16]}.tar",
            samples=len(entries),
            bytes=draft.stat().st_size,
            sha256=digest.hexdigest(),
        )
        part = encode_part([replace(entry, shard=shard.path) for entry in entries])
        write_atomically(root / shard.index_path, part)
        commit(draft, root / shard.path)
    return shard


def publish(
    root: Path,
    features: Mapping[str, Feature],
    splits: Mapping[SplitName, Sequence[Shard]],
    *,
    split_generation: int = 0,
) -> Manifest:
    """Make these shards the dataset, as a new snapshot unless they are the dataset already."""
    current = readable_manifest(root)
    if current:
        restore_snapshot_manifest(root, current)
    manifest = new_manifest(current.snapshot if current else "", features, splits, split_generation)
    if manifest == current:
        return current
    numbers = (int(name.partition("-")[0]) for name in Folder(root).list_snapshot_names())
    content = manifest.model_dump_json(exclude={"snapshot"}).encode()
    name = f"{max(numbers, default=0) + 1:05}-{hashlib.sha256(content).hexdigest()[:8]}"
    manifest = manifest.model_copy(update={"snapshot": name})
    for path in (snapshot_path(name), MANIFEST):
        write_atomically(root / path, encode_manifest(manifest))
    return manifest


def new_manifest(
    snapshot: str,
    features: Mapping[str, Feature],
    splits: Mapping[SplitName, Sequence[Shard]],
    split_generation: int,
) -> Manifest:
    return Manifest(
        snapshot=snapshot,
        split_generation=split_generation,
        features=dict(features),
        splits={name: Split(shards=tuple(splits.get(name, ()))) for name in SPLITS},
        index=tuple(shard.index_path for name in SPLITS for shard in splits.get(name, ())),
    )


def encode_manifest(manifest: Manifest) -> bytes:
    return manifest.model_dump_json(indent=1).encode()


def restore_snapshot_manifest(root: Path, current: Manifest) -> None:
    """Write the current manifest's copy in `snapshots/` again if it is missing or damaged."""
    if readable_manifest(root, current.snapshot) is None:
        write_atomically(root / snapshot_path(current.snapshot), encode_manifest(current))


def readable_manifest(root: Path | str, snapshot: str | None = None) -> Manifest | None:
    """None if it is missing or damaged, so that a writer may replace it."""
    try:
        manifest = Dataset(root, snapshot).manifest
    except NewerFormatError:
        raise
    except DatasetError:
        return None
    # A changed byte in a name leaves valid JSON, and a shard that no snapshot seems to use.
    is_consistent = (
        _SNAPSHOT_NAME.fullmatch(manifest.snapshot)
        and snapshot in (None, manifest.snapshot)
        and set(manifest.index) == {shard.index_path for shard in manifest.shards}
        and all(_SHARD_PATH.fullmatch(shard.path) for shard in manifest.shards)
    )
    return manifest if is_consistent else None
