"""The commands that turn articles into shards."""

from typing import Annotated

import typer

from pipeline.cli.options import DEFAULT_DATA, ConfigFile, Data, Device, Overrides, project_from

app = typer.Typer()


@app.command()
def features(
    retry: Annotated[bool, typer.Option("--retry", help="Try failed articles again.")] = False,
    data: Data = DEFAULT_DATA,
    config: ConfigFile = None,
    overrides: Overrides = None,
    device: Device = "auto",
) -> None:
    """Filter, extract and pack, overlapped."""
    from pipeline.stages import features as stage

    with project_from(data, config, overrides, command="features") as project:
        if retry:
            articles = project.ledger.articles
            articles.retry(
                [why for state, why, *_ in articles.tally() if state == "failed" and why]
            )
        typer.echo(stage.features(project, device))


@app.command("filter")
def filter_(
    data: Data = DEFAULT_DATA, config: ConfigFile = None, overrides: Overrides = None
) -> None:
    """Apply the length and language rules."""
    from pipeline.stages.filter import filter_articles

    with project_from(data, config, overrides, command="filter") as project:
        typer.echo(f"Filter: {filter_articles(project).describe('accepted')}.")


@app.command()
def extract(
    data: Data = DEFAULT_DATA,
    config: ConfigFile = None,
    overrides: Overrides = None,
    device: Device = "auto",
) -> None:
    """Resample the accepted videos and compute their features."""
    from pipeline.stages import extract as stage

    with project_from(data, config, overrides, command="extract") as project:
        typer.echo(stage.extract(project, device))


@app.command()
def pack(
    resplit: Annotated[
        bool, typer.Option("--resplit", help="Choose the splits afresh; old runs no longer fit.")
    ] = False,
    data: Data = DEFAULT_DATA,
    config: ConfigFile = None,
    overrides: Overrides = None,
) -> None:
    """Write the extracted articles as shards, and publish a snapshot."""
    from pipeline.stages import pack as stage

    with project_from(data, config, overrides, command="pack") as project:
        typer.echo(stage.pack(project, resplit=resplit))
