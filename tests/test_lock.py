import re
import tomllib
from itertools import chain
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

ROOT = Path(__file__).parents[1]
LOCK_TEXT = (ROOT / "requirements.lock").read_text()
LOCK_LINES = [line for line in LOCK_TEXT.splitlines() if not line.startswith("#")]


def select_requirements(lines, python_version):
    environment = {"python_version": python_version, "python_full_version": f"{python_version}.0"}
    return [
        requirement
        for requirement in map(Requirement, lines)
        if requirement.marker is None or requirement.marker.evaluate(environment)
    ]


@pytest.mark.parametrize("python_version", ["3.14", "3.15"])
def test_lock_satisfies_pyproject(python_version):
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    declared = chain(project["dependencies"], *project["optional-dependencies"].values())
    locked_versions = {
        canonicalize_name(pin.name): str(pin.specifier).removeprefix("==")
        for pin in select_requirements(LOCK_LINES, python_version)
    }
    for requirement in select_requirements(declared, python_version):
        if requirement.name != project["name"]:
            version = locked_versions.get(canonicalize_name(requirement.name))
            assert version, f"{requirement} is not locked: run `make lock`"
            assert version in requirement.specifier, f"{requirement} is locked at {version}"


def test_lock_has_only_exact_versions():
    assert [line for line in LOCK_LINES if not re.fullmatch(r"[\w-]+==[\w.]+( ; .+)?", line)] == []


def test_lock_has_no_url_or_path():
    assert [line for line in LOCK_TEXT.splitlines() if re.search(r"[/\\@]", line)] == []
