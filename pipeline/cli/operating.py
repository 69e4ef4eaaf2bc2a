"""The commands that keep a dataset fresh and tidy."""

from typing import TYPE_CHECKING, Annotated, Literal

import typer

from pipeline.cli.crawling import Since, Sites
from pipeline.cli.options import (
    DEFAULT_DATA,
    AsJson,
    ConfigFile,
    Data,
    Device,
    Overrides,
    config_from,
    config_path,
    project_from,
)

if TYPE_CHECKING:
    from pipeline.config.remembered import Command

app = typer.Typer()


@app.command()
def refresh(
    site: Sites = None,
    since: Since = None,
    step: Annotated[
        Literal["all", "crawl", "features"], typer.Option(help="One half, on a cluster.")
    ] = "all",
    as_json: AsJson = False,
    data: Data = DEFAULT_DATA,
    config: ConfigFile = None,
    overrides: Overrides = None,
    device: Device = "auto",
) -> None:
    """Crawl what is new or changed, extract it, and publish a snapshot."""
    from pipeline.cli.failures import explain
    from pipeline.config.loading import load_failure_hook
    from pipeline.project import has_ledger
    from pipeline.stages.failure_hook import run_failure_hook
    from pipeline.stages.nights import Night

    night, hook = Night(), load_failure_hook(config_path(config), overrides or ())
    try:
        from pipeline.stages import refresh as stage
        from pipeline.stages.crawl import choose_sites

        if not has_ledger(data, is_required=True):  # A mistake leaves no directory behind.
            choose_sites(site or (), config_from(data, config, overrides).sites)
        command: Command = "crawl" if step == "crawl" else "refresh"
        with project_from(data, config, overrides, mode="create", command=command) as project:
            first_day = since.date() if since else None
            _, summary = stage.refresh(project, site or (), device, step, first_day, night=night)
    except Exception as error:
        # The message of an unexpected exception may quote a secret.
        night.set_error(explain(error) or f"Unexpected {type(error).__name__} in newsreel.")
        run_failure_hook(hook, data, night)
        raise
    typer.echo(night.model_dump_json() if as_json else summary)
    for warning in (*night.list_site_warnings(), *(night.problem or "").splitlines()):
        typer.echo(f"warning: {warning}", err=True)  # Cron sends standard error by mail.
    run_failure_hook(hook, data, night)
    raise typer.Exit(night.exit_code)


@app.command()
def remove(
    names: Annotated[list[str], typer.Argument(metavar="URL|KEY...", help="The articles.")],
    data: Data = DEFAULT_DATA,
    config: ConfigFile = None,
    overrides: Overrides = None,
) -> None:
    """Take articles out for good, from the raw files and every snapshot."""
    from pipeline.stages import remove as stage

    with project_from(data, config, overrides) as project:
        typer.echo(stage.remove(project, names))


@app.command()
def restore(
    force: Annotated[bool, typer.Option("--force", help="Replace an intact ledger too.")] = False,
    data: Data = DEFAULT_DATA,
    config: ConfigFile = None,
    overrides: Overrides = None,
) -> None:
    """Replace a lost or damaged ledger with its newest good backup."""
    from pipeline.stages.restore import restore_ledger

    typer.echo(restore_ledger(data, config_path(config), overrides or (), force=force))
