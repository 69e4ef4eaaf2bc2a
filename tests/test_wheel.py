"""The package as `pip install git+URL` installs it: a wheel with unpinned dependencies."""

import os
import subprocess
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest

from tests.support.command import assert_no_traceback
from tests.support.corpus import QUICK, article_row, published, write_table

pytestmark = [pytest.mark.slow, pytest.mark.wheel]

ROOT = Path(__file__).parents[1]


@pytest.fixture(scope="module")
def executable():
    with TemporaryDirectory() as venv:  # pytest would retain these 7 GB in tmp_path.
        subprocess.run([ROOT / "scripts/ensure-venv", venv, "python3.15"], check=True)
        # pip builds the wheel. Unlike uv, it enforces a dependency's upper bound on Python.
        install = [Path(venv, "bin/pip"), "install", "--quiet", "--no-compile", f"{ROOT}[ray]"]
        subprocess.run(install, check=True)
        yield Path(venv, "bin/newsreel")


def run_command(executable, *args, cwd):
    # The install skips bytecode, so child processes must be able to cache what they import.
    environment = os.environ | {"PYTHONDONTWRITEBYTECODE": ""}
    command = [executable, *args]
    result = subprocess.run(command, cwd=cwd, env=environment, capture_output=True, text=True)
    assert_no_traceback(result.stderr)
    return result


def test_demo_runs_outside_the_checkout(executable, tmp_path):
    result = run_command(executable, "demo", *QUICK, "--set", "train.preset=tiny", cwd=tmp_path)
    assert result.returncode == 0, result.stderr
    assert len(published(tmp_path / "demo-data")) == 8
    assert "Harbour wall" in (tmp_path / "demo-data/report.html").read_text()


def test_ray_runner_names_the_required_python_version(executable, tmp_path):
    table = write_table(tmp_path, [article_row(tmp_path, 0)])
    run_command(executable, "import", table, *QUICK, cwd=tmp_path).check_returncode()
    result = run_command(executable, "features", "--set", "runner=ray", cwd=tmp_path)
    assert result.returncode == 1
    assert result.stderr.splitlines()[-1].startswith("error: runner=ray needs Python 3.14")
