"""Decides which snapshots stay, and prunes the others after each publication."""

import logging
import math
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence

from pipeline.errors import UserError
from pipeline.project import Project
from pipeline.training.runs import list_runs
from shards import Dataset, DatasetError, Manifest
from shards.holds import is_snapshot_held
from shards.snapshots import (
    delete_snapshots,
    list_shard_paths,
    measure_shard_bytes,
    read_snapshots,
)

log = logging.getLogger(__name__)

PINS = "pins"


def get_pins(project: Project) -> list[str]:
    return project.ledger.recall(PINS) or []


def kept_for(project: Project) -> dict[str, list[str]]:
    """Every snapshot, oldest first, with the reasons that keep it from being pruned."""
    dataset = Dataset(project.dataset_dir)
    names = dataset.list_snapshot_names()
    reasons = defaultdict(list, {dataset.manifest.snapshot: ["current"]})
    for name in get_pins(project):
        reasons[name].append("pinned")
    for run in list_runs(project.runs_dir):
        reasons[run.record.snapshot].append(f"run {run.name}")
    for name in names:
        if not reasons[name] and is_snapshot_held(project.dataset_dir, name):
            reasons[name].append("in use")
    return {name: reasons[name] for name in names}


def prune_snapshots(project: Project, names: Collection[str]) -> int:
    """Delete these snapshots and the shards that nothing else uses. Returns the bytes freed."""
    spare = [span.shard for span in project.ledger.spans.all()]
    return delete_snapshots(project.dataset_dir, names, spare=spare)


def prune_history(project: Project, current: Manifest) -> None:
    """Keep the bytes that only old snapshots hold within `pack.history_shards`."""
    root, settings = project.dataset_dir, project.config.pack
    max_bytes = settings.history_shards * settings.shard_mb * 1e6
    if math.isinf(max_bytes):
        return
    live_shards = (*current.shards, *(span.shard for span in project.ledger.spans.all()))
    old_paths = list_shard_paths(root) - {shard.path for shard in live_shards}
    sizes = {path: measure_shard_bytes(root, path) for path in old_paths}
    if sum(sizes.values()) <= max_bytes:  # Most nights end here, and read no old manifest.
        return
    try:
        held = {name for name, reasons in kept_for(project).items() if reasons}
        snapshots = list(filter(None, read_snapshots(root).values()))
        names = _select_excess(snapshots, current.snapshot, held, sizes, max_bytes)
        freed_bytes = prune_snapshots(project, names)
    except (UserError, DatasetError) as error:  # A damaged run record or manifest.
        log.warning("Old snapshots exceed pack.history_shards. %s", error)
        return
    if names:
        log.info(
            "Pruned %s (%.1f MB). `newsreel snapshots pin` or pack.history_shards keeps more.",
            f"snapshot {names[0]}" if len(names) == 1 else f"{len(names):,} snapshots",
            freed_bytes / 1e6,
        )


def _select_excess(
    snapshots: Sequence[Manifest],
    current: str,
    held: Collection[str],
    sizes: Mapping[str, int],
    max_bytes: float,
) -> list[str]:
    """Newer snapshots get the budget first. One that adds no bytes to those kept always stays.

    `sizes` has the shards that the current snapshot does not use. The snapshot before the current
    stays whatever it costs, since a reader may just have opened it, but it counts.
    """
    previous = max((each.snapshot for each in snapshots if each.snapshot < current), default=None)
    kept_paths = {
        shard.path for each in snapshots if each.snapshot in held for shard in each.shards
    }
    used_bytes, excess = 0, []
    for manifest in reversed(snapshots):
        paths = {shard.path for shard in manifest.shards} - kept_paths
        added_bytes = sum(sizes.get(path, 0) for path in paths)
        if added_bytes and used_bytes + added_bytes > max_bytes and manifest.snapshot != previous:
            excess.append(manifest.snapshot)
        else:
            kept_paths |= paths
            used_bytes += added_bytes
    return excess
