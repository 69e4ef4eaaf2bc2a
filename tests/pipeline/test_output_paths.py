import os
import shutil

import pytest

from pipeline.errors import UserError
from pipeline.project import open_project
from pipeline.stages.output_paths import check_output_path
from pipeline.stages.pack import pack
from tests.support.corpus import stamps
from tests.support.extracted import add_extracted
from tests.support.training import run_command

COMMANDS = {"report": ["--out"], "rate": ["--csv"], "predict": ["clip.mp4", "--out"]}


@pytest.fixture(scope="module")
def workspace(tmp_path_factory):
    """Two DATA directories, an imported video, a configuration file and links to them."""
    root = tmp_path_factory.mktemp("workspace")
    for name in ("original.mp4", "settings.toml", "notes.txt"):
        (root / name).touch()
    with open_project(root / "data", mode="create") as project:
        add_extracted(project, 0, raw_video=str(root / "original.mp4"))
        [shard] = pack(project).manifest.shards
    shutil.copytree(root / "data", root / "other")
    shutil.copytree(root / "data/dataset", root / "export")
    (root / "disk").mkdir()
    symlinks = {
        "ledger-link": "data/ledger.sqlite",
        "dataset-link": "other/dataset",
        "original-link": "original.mp4",
        "data/raw": "disk",
    }
    for name, target in symlinks.items():
        (root / name).symlink_to(root / target)
    hard_links = {
        "shard-hard-link": f"data/dataset/{shard.path}",
        "original-hard-link": "original.mp4",
        "notes-hard-link": "notes.txt",
    }
    for name, target in hard_links.items():
        (root / name).hardlink_to(root / target)
    os.mkfifo(root / "pipe")
    return root


def check(workspace, name):
    config_file = workspace / "settings.toml"
    check_output_path(workspace / name, "--out", workspace / "data", config_file=config_file)


@pytest.mark.parametrize(
    "name",
    [
        *("data/ledger.sqlite", "data/ledger.sqlite-journal", "data/lock", "data/removals.jsonl"),
        *(f"data/{name}/new" for name in ("backups", "raw", "videos", "covers", "features")),
        *(f"data/{name}/new" for name in ("calibration", "dataset", "runs", "nights", "ratings")),
        *("data/nights", "data/report.html", "data/dataset/../ledger.sqlite"),
        *("other/ledger.sqlite", "other/runs/new", "export/manifest.json"),
        *("ledger-link", "dataset-link/new", "dataset-link/../lock", "disk/new", "shard-hard-link"),
    ],
)
def test_the_products_own_files_are_refused(workspace, name):
    with pytest.raises(UserError, match=r"--out .* is reserved for newsreel's own files"):
        check(workspace, name)


def test_every_entry_that_data_holds_is_refused(workspace):
    entries = {path.name for path in (workspace / "data").iterdir()} - {"cover.jpg"}  # The test's.
    for name in entries:
        with pytest.raises(UserError, match="reserved"):
            check(workspace, f"data/{name}/new")


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("original.mp4", "was imported"),
        ("original-link", "was imported"),
        ("original-hard-link", "was imported"),
        ("settings.toml", "the configuration file"),
        ("newsreel.toml", "a configuration file"),
        ("other", "a folder"),
        ("pipe", "not a regular file"),
    ],
)
def test_inputs_and_special_files_are_refused(workspace, name, message):
    with pytest.raises(UserError, match=message):
        check(workspace, name)


@pytest.mark.parametrize("name", ["notes-hard-link", "new/a", "data/a", "data/dataset/../b"])
def test_the_users_own_paths_are_written(workspace, name):
    run_command("report", "--samples", 0, "--out", workspace / name, "--data", workspace / "data")
    assert (workspace / name).read_text().startswith("<!doctype html>")
    (workspace / name).unlink()


def test_only_its_own_report_may_be_replaced(workspace):
    command = ("report", "--samples", 0, "--data", workspace / "data")
    for options in ((), ("--out", workspace / "data/report.html")):
        assert run_command(*command, *options).strip() == str(workspace / "data/report.html")
    with pytest.raises(UserError, match="reserved"):
        run_command(*command, "--out", workspace / "other/report.html")


@pytest.mark.parametrize("command", COMMANDS)
@pytest.mark.parametrize("name", ["data/ledger.sqlite", "settings.toml"])
def test_each_command_refuses_before_any_work(workspace, command, name):
    """There is neither a run nor a study, so any work would end in another error."""
    before = stamps(workspace)
    options = ("--data", workspace / "data", "--config", workspace / "settings.toml")
    with pytest.raises(UserError, match=f"{COMMANDS[command][-1]} .* Name another file"):
        run_command(command, *COMMANDS[command], workspace / name, *options)
    assert stamps(workspace) == before
