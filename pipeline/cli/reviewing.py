"""The commands that show the data to people."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from pipeline.cli.options import (
    DEFAULT_DATA,
    ConfigFile,
    Data,
    Overrides,
    config_path,
    project_from,
)

app = typer.Typer()


@app.command()
def report(
    out: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Where to write it; DATA/report.html.")
    ] = None,
    samples: Annotated[int, typer.Option(min=0, help="How many samples the gallery shows.")] = 8,
    data: Data = DEFAULT_DATA,
    config: ConfigFile = None,
    overrides: Overrides = None,
) -> None:
    """Write one self-contained HTML page that shows the dataset and what was left out."""
    from pipeline.stages import report as stage

    with project_from(data, config, overrides, mode="read") as project:
        typer.echo(stage.report(project, out, samples=samples, config_file=config_path(config)))


@app.command()
def rate(
    kind: Annotated[
        Literal["covers", "headlines"] | None,
        typer.Option(help="What is rated; covers, unless the dataset has none."),
    ] = None,
    study: Annotated[
        str | None, typer.Option(metavar="NAME", help="The study to start or resume; its kind.")
    ] = None,
    runs: Annotated[
        list[str] | None,
        typer.Option("--run", metavar="NAME", help="A run to rate; the latest two evaluated."),
    ] = None,
    split: Annotated[
        Literal["train", "dev", "test"] | None, typer.Option(help="The split to draw from; test.")
    ] = None,
    articles: Annotated[int | None, typer.Option(min=1, help="How many to draw; 300.")] = None,
    host: Annotated[str, typer.Option(help="The address to listen on.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes any free port.")] = 8470,
    results: Annotated[bool, typer.Option("--results", help="Print the scores and stop.")] = False,
    csv: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write every rating; implies --results.")
    ] = None,
    without: Annotated[
        list[str] | None, typer.Option(metavar="RATER", help="Leave one out; implies --results.")
    ] = None,
    data: Data = DEFAULT_DATA,
    config: ConfigFile = None,
    overrides: Overrides = None,
) -> None:
    """Serve a local page on which people rate covers or headlines, or print their scores."""
    from pipeline.stages import rate as stage

    plan = stage.Plan(name=study, kind=kind, runs=runs or (), split=split, articles=articles)
    with project_from(data, config, overrides, mode="read") as project:
        if results or csv or without:
            typer.echo(
                stage.score(project, plan, without or (), csv, config_file=config_path(config))
            )
            return
        with stage.serve(project, plan, host, port) as serving:
            typer.echo(serving)
            serving.server.serve_forever()
