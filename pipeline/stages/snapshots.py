"""Lists, compares, pins and prunes the snapshots of the dataset."""

from dataclasses import dataclass
from functools import cache

from pipeline.errors import UserError
from pipeline.project import Project
from pipeline.stages.retention import PINS, get_pins, kept_for, prune_snapshots
from pipeline.stages.upload import upload
from shards import SPLITS, Dataset, Manifest, Shard, SplitName
from shards.reader import Folder
from shards.snapshots import list_snapshots


@dataclass(frozen=True, slots=True)
class Difference:
    """Keys, by what happened to them."""

    added: list[str]
    removed: list[str]
    changed: list[str]  # In text, cover or features.
    moved: list[str]  # To another split.


def find_snapshot(project: Project, name: str) -> Manifest:
    """By its name or its number."""
    for manifest in list_snapshots(project.dataset_dir):
        number = manifest.snapshot.partition("-")[0]
        if name in (manifest.snapshot, number, number.lstrip("0")):
            return manifest
    raise UserError(f"There is no snapshot {name}. `newsreel snapshots list` shows them.")


def compare(project: Project, old: Manifest, new: Manifest) -> Difference:
    index_of = cache(Dataset(project.dataset_dir).index_of)

    def placed(manifest: Manifest) -> set[tuple[SplitName, Shard]]:
        return {(split, shard) for split in SPLITS for shard in manifest.splits[split].shards}

    # Only the shards that differ are opened.
    before, after = (
        {entry.key: (split, entry.crc32) for split, shard in shards for entry in index_of(shard)}
        for shards in (placed(old) - placed(new), placed(new) - placed(old))
    )
    both = sorted(before.keys() & after.keys())
    return Difference(
        added=sorted(after.keys() - before.keys()),
        removed=sorted(before.keys() - after.keys()),
        changed=[key for key in both if before[key][1] != after[key][1]],
        moved=[key for key in both if before[key][0] != after[key][0]],
    )


def set_pinned(project: Project, name: str, pinned: bool) -> str:
    snapshot = find_snapshot(project, name).snapshot
    others = [pin for pin in get_pins(project) if pin != snapshot]
    project.ledger.remember(PINS, [*others, snapshot] if pinned else others)
    return snapshot


def set_all_pinned(project: Project, pinned: bool) -> int:
    """Returns the number of snapshots that this changed."""
    names, old_pins = Folder(project.dataset_dir).list_snapshot_names(), get_pins(project)
    project.ledger.remember(PINS, names if pinned else [])
    return sum((name in old_pins) != pinned for name in names)


def prune(project: Project, keep: int) -> tuple[list[str], int]:
    """Delete all but the newest `keep` and the held ones. Returns them and the bytes freed."""
    doomed = [name for name, holds in list(kept_for(project).items())[:-keep] if not holds]
    freed = prune_snapshots(project, doomed)
    upload(project)
    return doomed, freed
