"""The command that starts `refresh` every night."""

import os
from datetime import datetime
from pathlib import Path
from typing import Annotated

import typer

from pipeline.cli.crawling import Since, Sites
from pipeline.cli.options import (
    DEFAULT_DATA,
    ConfigFile,
    Data,
    Device,
    Overrides,
    config_from,
    config_path,
)
from pipeline.cli.temporary_root import get_original_environment

app = typer.Typer()


@app.command()
def schedule(
    site: Sites = None,
    since: Since = None,
    at: Annotated[
        datetime,
        typer.Option(formats=["%H:%M"], metavar="HH:MM", help="UTC for systemd, otherwise local."),
    ] = "04:00",  # type: ignore[assignment]
    cron: Annotated[bool, typer.Option("--cron/--systemd", help="The scheduler.")] = False,
    slurm: Annotated[
        bool, typer.Option("--slurm", help="A script that submits Slurm jobs.")
    ] = False,
    install: Annotated[bool, typer.Option("--install", help="Install it for this user.")] = False,
    env_file: Annotated[
        Path | None,
        typer.Option(help="A file of NAME='value' lines, mode 0600, that each night reads."),
    ] = None,
    data: Data = DEFAULT_DATA,
    config: ConfigFile = None,
    overrides: Overrides = None,
    device: Device = "auto",
) -> None:
    """Print or install what starts `refresh` every night."""
    from pipeline.stages import schedule as stage
    from pipeline.stages.schedule_environment import refuse_secrets, select_variables

    if slurm and (cron or install):
        raise typer.BadParameter(
            "it cannot be combined with --cron or --install", param_hint="--slurm"
        )
    refuse_secrets("--site", site or ())
    refuse_secrets("--set", overrides or ())
    sites = config_from(data, config, overrides).sites
    if site:
        from pipeline.stages.crawl import choose_sites

        choose_sites(site, sites)  # A mistake shows now, and not in every night's log.
    elif not sites:
        typer.echo(f"warning: {data} has no site yet. Crawl one, or name it with --site.", err=True)
    # With no file named, the night would read any newsreel.toml where its scheduler starts it.
    file = config_path(config) or Path(os.devnull)
    options = ["--device", device, "--config", str(file.absolute())]
    if since:
        options += ["--since", since.date().isoformat()]
    for flag, values in (("--site", site), ("--set", map(stage.pin_paths, overrides or ()))):
        options += [word for value in values or () for word in (flag, value)]
    environment = get_original_environment()
    env_file = env_file.absolute() if env_file else None
    plan = stage.Plan(data.resolve(), options, at.time(), select_variables(environment), env_file)
    _warn_of_omitted_variables(environment, env_file)
    if install:
        typer.echo(stage.install_cron(plan) if cron else stage.install_systemd(plan))
    elif slurm or cron:
        typer.echo(stage.slurm_script(plan) if slurm else stage.cron_line(plan))
    else:
        typer.echo(
            "\n".join(f"# {name}\n{text}" for name, text in stage.systemd_units(plan).items())
        )


def _warn_of_omitted_variables(environment: dict[str, str], env_file: Path | None) -> None:
    from pipeline.stages.schedule_environment import find_secret_variables, read_variable_names

    supplied_names = read_variable_names(env_file) if env_file else set()
    if names := [name for name in find_secret_variables(environment) if name not in supplied_names]:
        typer.echo(
            f"warning: Left out of the schedule, as they may hold a secret: {', '.join(names)}. "
            "If the night needs them, write them as NAME='value' lines in a file of mode 0600, "
            "and pass it with --env-file.",
            err=True,
        )
