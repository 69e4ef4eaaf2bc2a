"""The commands that try the installation out."""

from pathlib import Path
from typing import Annotated

import typer

from pipeline.cli.options import (
    DEFAULT_DATA,
    ConfigFile,
    Data,
    Device,
    Overrides,
    config_from,
)

app = typer.Typer()


@app.command()
def demo(
    footage: Annotated[
        Path | None,
        typer.Option(
            metavar="DIR", exists=True, file_okay=False, help="Your own videos, for the site."
        ),
    ] = None,
    data: Data = Path("demo-data"),
    config: ConfigFile = None,
    overrides: Overrides = None,
    device: Device = "auto",
) -> None:
    """Run the whole job on a local sample site."""
    from pipeline.demo import demo as run

    typer.echo(run(data, config, overrides or (), device=device, footage=footage))


@app.command()
def doctor(
    data: Data = DEFAULT_DATA,
    config: ConfigFile = None,
    overrides: Overrides = None,
    device: Device = "auto",
) -> None:
    """Check the installation, and download every model that the settings need."""
    from pipeline.stages.doctor import examine

    failed = False
    for finding in examine(data, config_from(data, config, overrides), device):
        typer.echo(finding)
        failed |= finding.verdict == "FAIL"
    raise typer.Exit(int(failed))
