"""The options that the subcommands share. Only using them loads pydantic, not `--help`."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

if TYPE_CHECKING:
    from pipeline.config import Config
    from pipeline.config.remembered import Command
    from pipeline.project import Project

DEFAULT_DATA = Path("data")
DEFAULT_CONFIG = Path("newsreel.toml")


def _expand_home(path: Path | None) -> Path | None:
    """A shell leaves `--data=~/news` as it is, which would make a folder named `~`."""
    return path.expanduser() if path and path.parts[:1] == ("~",) else path


def _path_option(name: str, metavar: str, text: str) -> Any:
    return typer.Option(name, metavar=metavar, help=text, callback=_expand_home)


Data = Annotated[
    Path, _path_option("--data", "DIR", "The folder that holds everything of a dataset.")
]
ConfigFile = Annotated[
    Path | None, _path_option("--config", "FILE", "A TOML file; ./newsreel.toml if there is one.")
]
Overrides = Annotated[
    list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="Override one setting.")
]
Device = Annotated[
    Literal["auto", "cpu", "cuda"], typer.Option("--device", help="Where the networks run.")
]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]


def config_path(config: Path | None) -> Path | None:
    return config or (DEFAULT_CONFIG if DEFAULT_CONFIG.is_file() else None)


@contextmanager
def project_from(
    data: Path,
    config: Path | None,
    overrides: Sequence[str] | None,
    *,
    mode: Literal["read", "write", "create"] = "write",
    command: Command | None = None,
) -> Iterator[Project]:
    """A writer ends by deleting whatever is due. Without `command` it remembers no settings."""
    from pipeline.project import open_project

    file = config_path(config)
    with open_project(data, file, overrides or (), mode=mode, command=command) as project:
        if mode == "read":
            yield project
            return
        from pipeline.stages.deletion import run_deletion
        from pipeline.stages.remove import replay_removals

        replay_removals(project)  # A killed `remove` may have got no further than its log.
        yield project
        run_deletion(project)


def config_from(data: Path, config: Path | None, overrides: Sequence[str] | None) -> Config:
    """The settings, for a command that also works where DATA has no ledger."""
    from pipeline.config import load_config
    from pipeline.project import has_ledger

    if not has_ledger(data):
        return load_config(config_path(config), overrides or ())
    with project_from(data, config, overrides, mode="read") as project:
        return project.config
