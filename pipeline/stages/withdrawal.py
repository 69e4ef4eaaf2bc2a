"""Unpublishes opt-outs when `pack` cannot run. It needs neither features nor extractors."""

from pipeline.ledger import Ledger
from pipeline.ledger.transitions import get_phase
from pipeline.project import Project
from pipeline.stages.announce import announce
from shards.atomic import sweep_drafts
from shards.snapshots import publish_successors, write_successors
from shards.writer import readable_manifest


def withdraw_unpublished(project: Project) -> None:
    """Publish the current snapshot without its opted-out articles. Older ones do not change.

    The ledger does not change either. Its spans still name the old shards, which are outdated
    because an article has left them, so the next `pack` rewrites them, opt-out lifted or not.
    """
    root = project.dataset_dir
    if not (keys := _list_opted_out_keys(project.ledger)):
        return
    if (current := readable_manifest(root)) is None:
        return
    sweep_drafts(root)
    successors = write_successors(root, (shard.path for shard in current.shards), keys)
    # Also without successors: a killed run may have left the card or the upload undone.
    announce(project, publish_successors(root, current, successors))


def _list_opted_out_keys(ledger: Ledger) -> set[str]:
    return {
        key
        for state, reason, site, count in ledger.articles.tally()
        if get_phase(state, reason) == "opted_out"
        for key in ledger.overview.some_keys(state, reason, site, count)
    }
