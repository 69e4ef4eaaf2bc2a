"""Runs a command in this process, with the exit statuses and messages of `newsreel`."""

from typing import NamedTuple

from typer.testing import CliRunner

from pipeline.cli import app
from pipeline.cli.failures import explain
from tests.support.archive import replace_network


class Result(NamedTuple):
    exit_code: int
    stdout: str
    stderr: str


def run_command(data, *args, settings=(), exit_code=0):
    """Asserts `exit_code`. Log messages go to `caplog`, and not to `stderr`."""
    options = [word for setting in settings for word in ("--set", setting)]
    with replace_network():
        result = CliRunner().invoke(app, [*map(str, args), "--data", str(data), *options])
    stderr = result.stderr
    if isinstance(result.exception, Exception):
        if (message := explain(result.exception)) is None:
            raise result.exception
        stderr += f"error: {message}"
    assert result.exit_code == exit_code, stderr
    return Result(result.exit_code, result.stdout, stderr)
