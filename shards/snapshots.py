"""The history of a dataset: listing and pruning snapshots, and taking samples out of them all."""

import logging
import re
from collections.abc import Collection, Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from shards.atomic import write_atomically
from shards.errors import DatasetError
from shards.manifest import Amendment, Manifest, Shard, SplitName, index_path
from shards.reader import MANIFEST, Folder, snapshot_path
from shards.recovery import read_shard_keys, recover_samples
from shards.verify import THREADS
from shards.writer import (
    encode_manifest,
    new_manifest,
    publish,
    readable_manifest,
    restore_snapshot_manifest,
    write_shard,
)

log = logging.getLogger(__name__)

type Replacements = Mapping[str, Shard | None]  # By old path; None where no sample is left.

_CARD_NOTICE = re.compile(rb"^\*\*This snapshot was amended .*\n\n", re.MULTILINE)


def get_card_path(snapshot: str) -> str:
    return f"snapshots/{snapshot}.md"


def read_snapshots(root: Path | str) -> dict[str, Manifest | None]:
    """Every snapshot by name, oldest first; None for one whose manifest is damaged."""
    return {name: readable_manifest(root, name) for name in Folder(root).list_snapshot_names()}


def list_snapshots(root: Path) -> list[Manifest]:
    """Oldest first. A damaged one is passed over, so that it cannot hold up a removal."""
    snapshots = read_snapshots(root)
    for name in (name for name, manifest in snapshots.items() if manifest is None):
        log.warning(
            "%s is damaged. Restore it from a copy, or delete it.", root / snapshot_path(name)
        )
    return list(filter(None, snapshots.values()))


def list_shard_paths(root: Path) -> set[str]:
    """The shards that have a tar or an index part on disk, whether or not a snapshot uses them."""
    files = (*root.glob("shards/*.tar"), *root.glob("index/*.parquet"))
    return {f"shards/{path.stem}.tar" for path in files}


def measure_shard_bytes(root: Path, shard_path: str) -> int:
    """The size on disk of the tar and its index part."""
    files = (root / shard_path, root / index_path(shard_path))
    return sum(path.stat().st_size for path in files if path.exists())


def delete_snapshots(root: Path, names: Collection[str], *, spare: Collection[Shard] = ()) -> int:
    """Delete these snapshots, then unused shards other than `spare`. Returns the bytes freed.

    Raises DatasetError, before it deletes anything, if a manifest that stays is damaged.
    """
    kept = {MANIFEST: readable_manifest(root)} | {
        snapshot_path(name): manifest
        for name, manifest in read_snapshots(root).items()
        if name not in names
    }
    used = {shard.path for shard in spare}
    for path, manifest in kept.items():
        if manifest is None:
            raise DatasetError(
                f"Nothing was pruned: {root / path} is damaged, so the shards that it uses are "
                "unknown. `newsreel verify` says how to repair it."
            )
        used.update(shard.path for shard in manifest.shards)
    for name in names:
        (root / get_card_path(name)).unlink(missing_ok=True)
        (root / snapshot_path(name)).unlink()
    return sum(_delete_shard(root, path) for path in list_shard_paths(root) - used)


def rewrite_without(root: Path, keys: set[str]) -> Replacements:
    """Write a successor for every shard on disk that holds one of these samples."""
    shard_paths = list_shard_paths(root)
    for path in shard_paths:
        if not (root / path).exists() and not read_shard_keys(root, path):
            _delete_shard(root, path)  # Only an unreadable index part, which may hold their titles.
    return write_successors(root, shard_paths, keys)


def write_successors(root: Path, shard_paths: Iterable[str], keys: set[str]) -> Replacements:
    """Write those of the shards that hold one of `keys` again without them. Deletes nothing."""

    def write_successor(path: str) -> Shard | None:
        return write_shard(root, recover_samples(root, path, without=keys))

    affected = sorted(path for path in shard_paths if keys & read_shard_keys(root, path))
    with ThreadPoolExecutor(THREADS) as pool:
        return dict(zip(affected, pool.map(write_successor, affected), strict=True))


def publish_successors(root: Path, current: Manifest, successors: Replacements) -> Manifest:
    """Publish `current` with the successors as a new snapshot. Older snapshots do not change."""
    splits = _replaced(current, successors)
    return publish(root, current.features, splits, split_generation=current.split_generation)


def replace_shards(root: Path, successors: Replacements) -> None:
    """Put the successors into every snapshot, publish the result, and delete the old shards.

    The old shards go last, so that a killed run finds them again and repeats the other steps.
    """
    if not successors:
        return
    if current := readable_manifest(root):
        restore_snapshot_manifest(root, current)
    for manifest in list_snapshots(root):
        if any(shard.path in successors for shard in manifest.shards):
            manifest = _amend_manifest(root, manifest, successors)
        if manifest.amended:
            _amend_card(root, manifest)
    if current:
        publish_successors(root, current, successors)
    for path in successors:
        _delete_shard(root, path)


def _amend_manifest(root: Path, old: Manifest, successors: Replacements) -> Manifest:
    """One write changes the shards and the count, so a repeat counts no sample twice."""
    new = new_manifest(old.snapshot, old.features, _replaced(old, successors), old.split_generation)
    published_count = old.sample_count + (old.amended.removed_samples if old.amended else 0)
    amendment = Amendment(removed_samples=published_count - new.sample_count)
    new = new.model_copy(update={"amended": amendment})
    write_atomically(root / snapshot_path(old.snapshot), encode_manifest(new))
    return new


def _amend_card(root: Path, manifest: Manifest) -> None:
    """The rest of the card stays: the rules that it names may no longer be the configured ones."""
    path = root / get_card_path(manifest.snapshot)
    old = path.read_bytes() if path.exists() else f"# Snapshot {manifest.snapshot}\n\n".encode()
    title, _, body = _CARD_NOTICE.sub(b"", old).partition(b"\n\n")
    notice = (
        f"**This snapshot was {manifest.amended}, {manifest.sample_count:,} left.** "
        "The other figures of this card describe it as first published."
    )
    if (new := b"\n\n".join([title, notice.encode(), body])) != old:
        write_atomically(path, new)


def _delete_shard(root: Path, shard_path: str) -> int:
    """Returns the bytes freed."""
    size = measure_shard_bytes(root, shard_path)
    for path in (index_path(shard_path), shard_path):
        (root / path).unlink(missing_ok=True)
    return size


def _replaced(manifest: Manifest, successors: Replacements) -> dict[SplitName, list[Shard]]:
    return {
        name: [new for shard in split.shards if (new := successors.get(shard.path, shard))]
        for name, split in manifest.splits.items()
    }
