"""The environment that `make setup` and `make test-slow` create."""

import shlex
import shutil
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest

ENSURE_VENV = Path(__file__).parents[1] / "scripts/ensure-venv"


def run_ensure_venv(*args, **options):
    return subprocess.run([ENSURE_VENV, *args], capture_output=True, text=True, **options)


def write_script(path, command):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\n{command}\n")
    path.chmod(0o755)
    return path


def write_python_3_11(path):
    """An interpreter that reports version 3.11 to the program given with `-c`."""
    program = "import sys; sys.version_info = (3, 11, 0); exec(sys.argv[2])"
    return write_script(path, f'exec {shlex.join([sys.executable, "-c", program])} "$@"')


@pytest.fixture
def outdated_venv(tmp_path):
    write_python_3_11(tmp_path / "venv/bin/python")
    write_script(tmp_path / "venv/bin/pip", "exit 0")
    (tmp_path / "venv/pyvenv.cfg").write_text("version = 3.11.0\n")
    (tmp_path / "venv/.base").touch()
    return tmp_path / "venv"


def test_unsupported_python_override_is_rejected_before_any_deletion(tmp_path, outdated_venv):
    python = write_python_3_11(tmp_path / "python3.11")
    result = run_ensure_venv(outdated_venv, python)
    [message] = result.stderr.splitlines()
    assert result.returncode == 1
    assert f"PYTHON={python} is not a working Python 3.14 or later" in message
    assert (outdated_venv / ".base").exists()


def test_path_without_supported_python_gives_one_message(tmp_path):
    python = write_python_3_11(tmp_path / "bin/python3")
    result = run_ensure_venv(tmp_path / "venv", env={"PATH": str(python.parent)})
    [message] = result.stderr.splitlines()
    assert result.returncode == 1
    assert "Install Python 3.14 or 3.15" in message


@pytest.mark.slow
def test_outdated_venv_is_replaced_once_using_the_first_working_python(tmp_path, outdated_venv):
    write_script(tmp_path / "bin/python3.14", "exit 127")  # A pyenv shim of an inactive version.
    write_script(tmp_path / "bin/python3.15", f'exec {shlex.quote(sys.executable)} "$@"')
    environment = {"PATH": str(tmp_path / "bin")}

    assert "Replacing" in run_ensure_venv(outdated_venv, env=environment, check=True).stderr
    assert not (outdated_venv / ".base").exists()
    (outdated_venv / ".base").touch()
    run_ensure_venv(outdated_venv, env=environment, check=True)
    run_ensure_venv(outdated_venv, sys.executable, env=environment, check=True)
    assert (outdated_venv / ".base").exists()


@pytest.mark.slow
def test_slow_test_dependencies_are_installed():
    """The tests that need one of these skip without it, so this test fails the run instead."""
    modules = ["datasets", "playwright", "s3fs", *(["ray"] if sys.version_info < (3, 15) else [])]
    missing = [module for module in modules if find_spec(module) is None]
    missing += [program for program in ("chromium", "weed") if shutil.which(program) is None]
    assert missing == [], "run `make test-slow`, which installs them"
