"""The `newsreel` command. Each subcommand imports its stage when it runs, to start quickly."""

import io
import logging
import os
import sys

import typer

from pipeline import PACKAGES
from pipeline.cli import (
    building,
    crawling,
    importing,
    looking,
    operating,
    reviewing,
    scheduling,
    snapshots,
    training,
    trying,
)
from pipeline.cli.signals import install_termination_handlers
from pipeline.cli.temporary_root import enter_temporary_root

app = typer.Typer(
    help="Turn news sites into a training-ready dataset of articles, videos and covers.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for commands in (
    crawling,
    importing,
    building,
    training,
    operating,
    scheduling,
    snapshots,
    looking,
    reviewing,
    trying,
):
    app.add_typer(commands.app)


def main() -> None:
    # Or pydantic reads the entry points of every installed package.
    os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "__all__")
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # A title may not fit the locale.
    _log_to_stderr()
    try:
        install_termination_handlers()
        enter_temporary_root()
        _run_command()
    except KeyboardInterrupt:
        sys.exit(130)  # As typer does within a command.
    except Exception as error:
        from pipeline.cli.traceback_log import write_traceback_log

        # If the log cannot be written, Python prints both tracebacks.
        log_path = write_traceback_log(error)
        sys.exit(f"error: Unexpected {type(error).__name__} in newsreel. Traceback: {log_path}")


def _run_command() -> None:
    try:
        app()
    except Exception as error:
        from pipeline.cli.failures import explain

        if (message := explain(error)) is None:
            raise
        sys.exit(f"error: {message}")


def _log_to_stderr() -> None:
    handler = logging.StreamHandler()
    handler.setLevel(logging.INFO)
    for package in PACKAGES:
        logger = logging.getLogger(package)
        logger.setLevel(logging.INFO)
        logger.addHandler(handler)
        logger.propagate = False
