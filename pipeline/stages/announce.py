"""What follows every change of the published dataset."""

from pipeline.project import Project
from pipeline.stages.card import write_card
from pipeline.stages.repair import repair_from_tars
from pipeline.stages.retention import prune_history
from pipeline.stages.upload import upload
from shards import Manifest
from shards.writer import readable_manifest


def announce(project: Project, manifest: Manifest) -> None:
    # An erasure may have published another snapshot since the caller published `manifest`.
    current = readable_manifest(project.dataset_dir) or manifest
    prune_history(project, current)
    repair_from_tars(project)
    write_card(project, current)
    upload(project)
