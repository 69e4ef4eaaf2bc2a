"""The commands on the history of the dataset."""

import json
from dataclasses import asdict
from typing import Annotated

import typer

from pipeline.cli.options import DEFAULT_DATA, AsJson, ConfigFile, Data, Overrides, project_from
from pipeline.errors import UserError

app = typer.Typer(
    name="snapshots", help="List, compare, pin and prune snapshots.", no_args_is_help=True
)

Name = Annotated[str, typer.Argument(help="A snapshot's name or number.")]


@app.command("list")
def list_(
    as_json: AsJson = False,
    data: Data = DEFAULT_DATA,
    config: ConfigFile = None,
    overrides: Overrides = None,
) -> None:
    """List the snapshots, oldest first, with what keeps each from being pruned."""
    from pipeline.stages.retention import kept_for
    from shards.snapshots import list_snapshots

    with project_from(data, config, overrides, mode="read") as project:
        reasons = kept_for(project)
        for manifest in list_snapshots(project.dataset_dir):
            holds = reasons.get(manifest.snapshot, [])
            samples = {split: shards.samples for split, shards in manifest.splits.items()}
            fields = {
                "snapshot": manifest.snapshot,
                "samples": samples,
                "kept_for": holds,
                "amended": manifest.amended.model_dump() if manifest.amended else None,
            }
            typer.echo(json.dumps(fields) if as_json else "; ".join([str(manifest), *holds]))


@app.command()
def compare(
    old: Name,
    new: Name,
    as_json: AsJson = False,
    data: Data = DEFAULT_DATA,
    config: ConfigFile = None,
    overrides: Overrides = None,
) -> None:
    """Count the samples that were added, removed, changed or moved; --json gives their keys."""
    from pipeline.stages import snapshots as stage

    with project_from(data, config, overrides, mode="read") as project:
        pair = (stage.find_snapshot(project, name) for name in (old, new))
        difference = asdict(stage.compare(project, *pair))
    counts = ", ".join(f"{len(keys):,} {change}" for change, keys in difference.items())
    typer.echo(json.dumps(difference) if as_json else counts)


@app.command()
def pin(
    name: Annotated[str | None, typer.Argument(help="A snapshot's name or number.")] = None,
    is_all: Annotated[bool, typer.Option("--all", help="Every snapshot that exists.")] = False,
    undo: Annotated[bool, typer.Option("--undo", help="Unpin it.")] = False,
    data: Data = DEFAULT_DATA,
    config: ConfigFile = None,
    overrides: Overrides = None,
) -> None:
    """Keep a snapshot from being pruned."""
    from pipeline.stages.snapshots import set_all_pinned, set_pinned

    if is_all == (name is not None):
        raise UserError("Give either a snapshot's name or number, or --all.")
    verb = "Unpinned" if undo else "Pinned"
    with project_from(data, config, overrides) as project:
        if name is None:
            typer.echo(f"Snapshots {verb.lower()}: {set_all_pinned(project, not undo):,}.")
        else:
            typer.echo(f"{verb} {set_pinned(project, name, not undo)}.")


@app.command()
def prune(
    keep: Annotated[int, typer.Option(min=1, help="How many of the newest stay.")] = 7,
    data: Data = DEFAULT_DATA,
    config: ConfigFile = None,
    overrides: Overrides = None,
) -> None:
    """Delete old snapshots that are neither pinned nor used by a run, and their own shards."""
    from pipeline.stages import snapshots as stage

    with project_from(data, config, overrides) as project:
        pruned, freed = stage.prune(project, keep)
    typer.echo(f"Snapshots pruned: {len(pruned):,}, freeing {freed / 1e6:,.1f} MB.")
