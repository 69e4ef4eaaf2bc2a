"""The commands that take in articles that the user already has."""

from pathlib import Path
from typing import Annotated

import typer

from pipeline.cli.options import (
    DEFAULT_DATA,
    ConfigFile,
    Data,
    Overrides,
    config_from,
    project_from,
)
from pipeline.tables import DEFAULT_ENCODING, DateOrder

app = typer.Typer()


@app.command("import")
def import_articles(
    path: Annotated[
        Path,
        typer.Argument(
            metavar="PATH", help="A CSV, TSV or JSON Lines table, or the MLASK release's folder."
        ),
    ],
    date_order: Annotated[
        DateOrder | None,
        typer.Option(help="How to read 01/02/2024 where no other date in the column shows it."),
    ] = None,
    encoding: Annotated[
        str,
        typer.Option(
            metavar="NAME",
            show_default=False,
            help="The table's encoding if not UTF-8, such as cp1250 or utf-16.",
        ),
    ] = DEFAULT_ENCODING,
    data: Data = DEFAULT_DATA,
    config: ConfigFile = None,
    overrides: Overrides = None,
) -> None:
    """Take in a table of articles, or the MLASK release.

    The columns are id, title, abstract, body, published, video and cover, and optionally
    transcript, split and url. Videos and covers are paths relative to the table, and are used
    where they lie.
    """
    from pipeline.stages.import_table import TableOptions
    from pipeline.stages.importing import Import

    profile = config_from(data, config, overrides).filter.profile
    articles = Import(path, data, profile, TableOptions(encoding=encoding, date_order=date_order))
    with project_from(data, config, overrides, mode="create", command="import") as project:
        summary = articles.run(project.ledger)
    for problem in summary.problems:
        typer.echo(problem, err=True)
    typer.echo(summary)
