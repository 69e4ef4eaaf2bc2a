"""Carries damage from `verify`, which finds it, to `pack`, which repairs it."""

from collections.abc import Collection

from pipeline.ledger import Ledger
from pipeline.project import Project
from shards.recovery import rebuild_index_part

DAMAGED_SHARDS = "damaged_shards"


def request_repair(ledger: Ledger, shard_paths: Collection[str]) -> None:
    """`pack` rewrites the shards that are spans; `repair_from_tars` takes the others."""
    with ledger.transaction():
        for path in shard_paths:
            ledger.spans.mark_damaged(path)
        earlier = ledger.recall(DAMAGED_SHARDS) or ()
        ledger.remember(DAMAGED_SHARDS, sorted({*earlier, *shard_paths}))


def repair_from_tars(project: Project) -> None:
    """Where the local tar is intact, rebuild its index part and have both uploaded again."""
    if shard_paths := project.ledger.recall(DAMAGED_SHARDS):
        for path in shard_paths:
            if rebuild_index_part(project.dataset_dir, path):
                (project.dataset_dir / path).touch()  # `upload` goes by the modification time.
        project.ledger.remember(DAMAGED_SHARDS, [])
