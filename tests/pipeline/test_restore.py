"""The ledger's backups, and `restore` from one that is older than the dataset."""

import shutil
import sqlite3
import tarfile
from contextlib import closing
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest

from pipeline.errors import UserError
from pipeline.ledger import article_key
from pipeline.ledger.backups import get_replaced_path, list_backups
from pipeline.project import LEDGER, open_project
from pipeline.stages.pack import pack
from pipeline.stages.restore import restore_ledger
from shards import Dataset
from tests.support.archive import Archive, create_story, publish_story
from tests.support.corpus import prose, published
from tests.support.extracted import add_extracted
from tests.support.in_process import run_command
from tests.support.site import LocalSite

RELEASED = Path(__file__).parent / "released"


def add_and_pack(data, days, *settings, resplit=False, **changes):
    with open_project(data, None, settings, mode="create") as project:
        for day in days:
            add_extracted(project, day, **changes)
        pack(project, resplit=resplit)


def read_backup(data):
    return list_backups(data / "backups")[0].read_bytes()


def restore_older_backup(data, backup):
    """The newest backup is damaged too."""
    list_backups(data / "backups")[0].write_bytes(b"damaged" * 1000)
    (data / "backups/ledger-2020-01-01.sqlite").write_bytes(backup)
    (data / LEDGER).unlink()
    return restore_ledger(data)


def list_train(data):
    return {name for name, sample in published(data).items() if sample["split"] == "train"}


@pytest.fixture
def data(tmp_path):
    add_and_pack(tmp_path / "data", range(5))
    return tmp_path / "data"


@pytest.mark.parametrize("size", [None, 0, 1, 50, 8192, -100])
def test_every_command_names_restore_which_brings_the_ledger_back(data, size):
    expected = run_command(data, "status", "--items").stdout
    path = data / LEDGER
    if size is None:
        path.unlink()
    else:
        path.write_bytes(content := path.read_bytes()[:size])
    for args in (
        ("crawl", "--site", "http://127.0.0.1:1/"),
        ("refresh",),
        ("import", "table.csv"),
        ("features",),
        ("remove", "0"),
        ("snapshots", "list"),
        ("status",),
        ("verify",),
        ("schedule",),
    ):
        assert "`newsreel restore`" in run_command(data, *args, exit_code=1).stderr
        assert not path.exists() if size is None else path.read_bytes() == content
    assert "Restored" in run_command(data, "restore").stdout
    assert run_command(data, "status", "--items").stdout == expected
    assert len(list(data.glob("backups/replaced-*"))) == (size not in (None, 0))


@pytest.mark.parametrize(
    "name", ["dataset/manifest.json", f"raw/ab/{'ab' * 32}.mp4", "backups/ledger-2020-01-01.sqlite"]
)
def test_no_ledger_is_started_beside_earlier_work(tmp_path, name):
    (tmp_path / name).parent.mkdir(parents=True)
    (tmp_path / name).touch()
    with pytest.raises(UserError, match="newsreel restore"), open_project(tmp_path, mode="create"):
        pass
    with pytest.raises(UserError, match="no intact backup"):
        restore_ledger(tmp_path)
    assert not list(tmp_path.glob("ledger*"))


def test_a_copy_of_the_dataset_alone_needs_no_ledger(data, tmp_path):
    shutil.copytree(data / "dataset", tmp_path / "copy/dataset")
    assert "whole" in run_command(tmp_path / "copy", "verify").stdout


def test_an_intact_ledger_is_replaced_only_by_force_and_kept_until_an_erasure(data):
    assert "is intact" in run_command(data, "restore", exit_code=1).stderr
    assert restore_ledger(data, force=True).replaced_path.is_file()
    run_command(data, "remove", "1")
    files = (path for path in data.rglob("*") if path.is_file())
    assert [path for path in files if prose(80, 1).encode() in path.read_bytes()] == []


def test_a_replaced_ledger_expires(data):
    now = datetime.now(UTC)
    paths = [get_replaced_path(data / "backups", now - timedelta(days)) for days in (6, 8)]
    for path in paths:
        path.touch()
    add_and_pack(data, [5])
    assert [path.exists() for path in paths] == [True, False]


def test_removals_and_pins_made_after_the_backup_stand(data):
    backup = read_backup(data)
    add_and_pack(data, [5])
    run_command(data, "snapshots", "pin", "2")
    run_command(data, "remove", "1", "5")
    assert restore_older_backup(data, backup).removal_count == 2
    add_and_pack(data, [1, 5, 6])
    run_command(data, "snapshots", "prune", "--keep", "1")
    assert set(published(data)) == set("02346")
    assert list(data.glob("dataset/snapshots/00002-*.json"))
    assert prose(80, 1).encode() not in (data / LEDGER).read_bytes()


@pytest.mark.parametrize(
    ("old_settings", "new_settings"),
    [
        ((), ()),
        (
            ("split.dev_from=2020-01-03", "split.test_from=2020-01-05"),
            ("split.dev_from=2020-01-08", "split.test_from=2020-01-10"),
        ),
    ],
    ids=["shares", "dates"],
)
def test_no_article_leaves_train(tmp_path, old_settings, new_settings):
    add_and_pack(tmp_path, range(5), *old_settings)
    backup = read_backup(tmp_path)
    add_and_pack(tmp_path, range(5, 10), *new_settings)
    trained = list_train(tmp_path)
    assert {"4", "5"} <= trained
    assert len(restore_older_backup(tmp_path, backup).reconciliation.missing) == 5
    add_and_pack(tmp_path, [])
    assert list_train(tmp_path) == set(published(tmp_path)) == set("01234")
    add_and_pack(tmp_path, [5], published="2021-01-01T00:00:00+00:00")
    assert "5" in list_train(tmp_path)


def test_future_dates_and_a_lost_index_part_do_not_mislead_the_restore(data):
    backup = read_backup(data)
    add_and_pack(data, [5, 6, *range(30_000, 30_004)])
    for path in data.glob("dataset/index/*"):
        path.unlink()
    assert len(restore_older_backup(data, backup).reconciliation.missing) == 6
    add_and_pack(data, range(7, 10))
    assert list_train(data) == set("012347")


def test_an_article_that_an_import_moved_to_train_stays_there(data):
    add_and_pack(data, [20], split="test")
    backup = read_backup(data)
    add_and_pack(data, [20, 21], split="train")
    expected = {name: sample["split"] for name, sample in published(data).items()}
    generation = Dataset(data / "dataset").manifest.split_generation
    restore_older_backup(data, backup)
    add_and_pack(data, [21], split="train")
    assert {name: sample["split"] for name, sample in published(data).items()} == expected
    assert Dataset(data / "dataset").manifest.split_generation == generation == 1


def test_a_resplit_after_the_backup_stands(data):
    backup = read_backup(data)
    add_and_pack(data, [], "split.test_share=0.4", resplit=True)
    expected = Dataset(data / "dataset").manifest
    restore_older_backup(data, backup)
    add_and_pack(data, [], "split.test_share=0.4")
    manifest = Dataset(data / "dataset").manifest
    assert (manifest.splits, manifest.split_generation) == (expected.splits, 1)


def test_the_next_night_fetches_what_the_backup_lacks_and_keeps_opt_outs(tmp_path):
    with LocalSite() as site:
        archive = Archive(tmp_path, site, "refresh.opt_out_grace_days=0")
        for number in (1, 2):
            publish_story(site, number)
        archive.run_night()
        old_backup = tmp_path / "backups/ledger-2020-01-01.sqlite"
        old_backup.write_bytes(read_backup(tmp_path))
        publish_story(site, 3)
        publish_story(site, 1, headers={"X-Robots-Tag": "noai"})
        archive.run_night()
        assert archive.run_night().erased == 1
        expected = archive.read_samples()
        del site.listed["/news/3"]

        restore_older_backup(tmp_path, old_backup.read_bytes())
        assert archive.fates()["/news/1"] == ("rejected", "noai")
        assert archive.run_night().exit_code == 0
        assert archive.read_samples() == expected
        assert archive.find_files_with(create_story(1)["abstract"]) == []

        publish_story(site, 1)
        archive.run_night()
        assert len(archive.read_samples()) == 3


def test_a_backup_of_format_1_is_migrated(tmp_path):
    with tarfile.open(RELEASED / "files.tar.xz") as files:
        files.extractall(tmp_path, filter="data")
    (tmp_path / "backups").mkdir()
    with closing(sqlite3.connect(tmp_path / "backups/ledger-format-1.sqlite")) as db:
        db.executescript((RELEASED / "ledger.sql").read_text())
    restore_ledger(tmp_path)
    add_and_pack(tmp_path, [])
    assert set(published(tmp_path)) == set("01356")


def test_a_failed_command_backs_up_its_committed_work(data):
    with pytest.raises(UserError, match="original"), open_project(data) as project:
        add_extracted(project, 9)
        raise UserError("The original error.")
    restore_ledger(data, force=True)
    with open_project(data, mode="read") as project:
        assert project.ledger.articles.require(article_key("9")).state == "extracted"


@pytest.mark.parametrize(
    "error", [OSError(28, "disk is full"), sqlite3.OperationalError("is full")]
)
def test_a_full_disk_keeps_the_last_backup_and_the_result(data, monkeypatch, caplog, error):
    def fail_to_commit(*_):
        raise error

    expected = read_backup(data)
    monkeypatch.setattr("pipeline.ledger.backups.commit", fail_to_commit)
    add_and_pack(data, [9])
    with pytest.raises(UserError, match="original"), open_project(data) as project:
        add_extracted(project, 10)
        raise UserError("The original error.")
    assert caplog.text.count("The ledger was not backed up") == 2
    assert [path.read_bytes() for path in (data / "backups").iterdir()] == [expected]
