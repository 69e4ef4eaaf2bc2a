"""The commands that show the state of things."""

import json
import sys
from typing import Annotated

import typer

from pipeline.cli.options import (
    DEFAULT_DATA,
    AsJson,
    ConfigFile,
    Data,
    Overrides,
    config_path,
    project_from,
)

app = typer.Typer()


@app.command()
def status(
    as_json: AsJson = False,
    items: Annotated[bool, typer.Option("--items", help="List every article.")] = False,
    data: Data = DEFAULT_DATA,
    config: ConfigFile = None,
    overrides: Overrides = None,
) -> None:
    """Show the articles by state and reason, the last night's outcome, and disk use."""
    from pipeline.stages import status as stage

    with project_from(data, config, overrides, mode="read") as project:
        if items:
            as_text = json.dumps if as_json else stage.describe_item
            sys.stdout.writelines(f"{as_text(item)}\n" for item in stage.items(project))
        else:
            found = stage.status(project)
            typer.echo(json.dumps(found.as_dict()) if as_json else found)


@app.command()
def verify(
    data: Data = DEFAULT_DATA, config: ConfigFile = None, overrides: Overrides = None
) -> None:
    """Check the shards of every kept snapshot."""
    from pipeline.config import load_config
    from pipeline.stages.verify import verify_dataset

    load_config(config_path(config), overrides or ())
    typer.echo(verify_dataset(data))
