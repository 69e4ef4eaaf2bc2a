"""Snapshots over time: verification, amendment, withdrawal and pruning."""

import errno
import json
import random
import sqlite3
import tarfile
from contextlib import closing
from pathlib import Path
from unittest.mock import patch

import pytest
import webdataset

from pipeline.errors import UserError
from pipeline.project import LEDGER, open_project
from pipeline.stages import snapshots
from pipeline.stages.pack import pack
from pipeline.stages.remove import remove
from pipeline.stages.retention import kept_for
from pipeline.stages.verify import verify_dataset
from pipeline.stages.withdrawal import withdraw_unpublished
from pipeline.training.corpus import open_split
from pipeline.training.runs import list_runs
from pipeline.training.settings import TrainSettings
from shards import Dataset, DatasetError
from shards.reader import Folder
from shards.snapshots import list_snapshots
from tests.pipeline.review.newsroom import add_run
from tests.support.corpus import published
from tests.support.extracted import add_extracted
from tests.support.states import set_state
from tests.support.training import run_command

SHARD_MB = 0.003  # Some four samples. Tar headers make each shard larger than this.
SMALL_SHARDS = [f"pack.shard_mb={SHARD_MB}"]


@pytest.fixture
def project(tmp_path):
    with open_project(tmp_path, mode="create") as project:
        yield project


@pytest.fixture
def small_project(tmp_path):
    with open_project(tmp_path, overrides=SMALL_SHARDS, mode="create") as project:
        yield project


def publish_days(project, days, **changes):
    for day in days:
        add_extracted(project, day, **changes)
    return pack(project).manifest


def get_key(project, day):
    return next(
        each.key
        for each in project.ledger.articles.in_state("packed")
        if each.source_id == str(day)
    )


def list_numbers(project):
    return [int(manifest.snapshot[:5]) for manifest in list_snapshots(project.dataset_dir)]


def read_with_webdataset(project, manifest):
    paths = [str(project.dataset_dir / shard.path) for shard in manifest.shards]
    return [sample["__key__"] for sample in webdataset.WebDataset(paths, shardshuffle=False)]


def measure_bytes(directory):
    return sum(path.stat().st_size for path in directory.rglob("*") if path.is_file())


def flip_byte(path):
    content = path.read_bytes()
    path.write_bytes(content[:600] + bytes([content[600] ^ 1]) + content[601:])


def get_verify_error(project):
    with pytest.raises(DatasetError) as caught:
        verify_dataset(project.root)
    return str(caught.value)


def test_a_missing_index_part_costs_a_pinned_snapshot_only_the_removed_sample(tmp_path):
    with open_project(tmp_path, mode="create") as project:
        first, key = publish_days(project, range(6)), get_key(project, 1)
    run_command("snapshots", "pin", 1, "--data", tmp_path)
    (tmp_path / "dataset" / first.index[0]).unlink()

    run_command("remove", key, "--data", tmp_path)

    assert "are whole, across 2 snapshots" in verify_dataset(tmp_path)
    assert run_command("snapshots", "list", "--data", tmp_path).splitlines()[0] == (
        f"Snapshot {first.snapshot}: 3 train, 1 dev, 1 test "
        "(amended by erasure: 1 sample removed); pinned"
    )
    lines = run_command("snapshots", "list", "--json", "--data", tmp_path).splitlines()
    assert [json.loads(line)["amended"] for line in lines] == [{"removed_samples": 1}, None]
    card = (tmp_path / f"dataset/snapshots/{first.snapshot}.md").read_text()
    assert "amended by erasure: 1 sample removed, 5 left" in card
    assert "## Rules" in card
    assert "amended" not in (tmp_path / "dataset/README.md").read_text()


def test_verify_reads_each_shard_of_every_snapshot_once(project):
    first = publish_days(project, range(6))
    second = publish_days(project, [1], title="A corrected title")
    with patch.object(Folder, "open", autospec=True, side_effect=Folder.open) as spy:
        assert "All 4 shards are whole" in verify_dataset(project.root)
    opened = [call.args[1] for call in spy.call_args_list if call.args[1].endswith(".tar")]
    assert sorted(opened) == sorted({shard.path for shard in (*first.shards, *second.shards)})


def test_pack_repairs_exactly_what_verify_says(project):
    first = publish_days(project, range(6))
    second = publish_days(project, [1], title="A corrected title")
    third = publish_days(project, [1], title="Another corrected title")
    flip_byte(project.dataset_dir / first.shards[0].path)
    (project.dataset_dir / second.index[0]).write_text("junk")
    flip_byte(project.dataset_dir / third.shards[-1].path)

    repairable, _, lost = get_verify_error(project).partition("cannot repair")
    assert second.index[0] in repairable
    assert third.shards[-1].path in repairable
    assert (
        f"{first.shards[0].path} does not match its checksum (snapshots: {first.snapshot})" in lost
    )

    pack(project)
    assert "1 of 5 shards are damaged.\n`newsreel pack` cannot repair" in get_verify_error(project)
    snapshots.prune(project, keep=2)
    assert "are whole" in verify_dataset(project.root)


def test_damage_found_before_the_ledger_is_migrated_is_repaired(tmp_path):
    released = Path(__file__).parent / "released"
    with tarfile.open(released / "files.tar.xz") as files:
        files.extractall(tmp_path, filter="data")
    with closing(sqlite3.connect(tmp_path / LEDGER)) as db:
        db.executescript((released / "ledger.sql").read_text())
    flip_byte(tmp_path / "dataset" / Dataset(tmp_path / "dataset").manifest.shards[0].path)
    with pytest.raises(DatasetError, match="`newsreel pack` repairs these"):
        verify_dataset(tmp_path)
    run_command("pack", "--data", tmp_path)
    assert "are whole" in verify_dataset(tmp_path)


def test_verify_names_damaged_manifests_and_pack_restores_the_current_one(project):
    first, second = publish_days(project, range(4)), publish_days(project, [4])
    for manifest in (first, second):
        (project.dataset_dir / f"snapshots/{manifest.snapshot}.json").write_text("junk")
    assert f"{second.snapshot}.json is damaged. `newsreel pack`" in get_verify_error(project)
    pack(project)
    [problem] = get_verify_error(project).splitlines()
    assert f"{first.snapshot}.json is damaged. Restore it" in problem


def test_verify_reports_an_erasure_that_a_full_disk_interrupted(project):
    publish_days(project, range(6))
    key, full_disk = get_key(project, 1), OSError(errno.ENOSPC, "No space left on device")
    with patch("shards.snapshots.write_shard", side_effect=full_disk), pytest.raises(OSError):
        remove(project, [key])
    assert f"published or stored: {key}. Run `newsreel pack`" in get_verify_error(project)
    pack(project)
    assert "are whole" in verify_dataset(project.root)
    assert [each.sample_count for each in list_snapshots(project.dataset_dir)] == [5, 5]


@pytest.mark.parametrize("is_lifted", [False, True])
def test_an_opt_out_is_withdrawn_while_pack_refuses(small_project, is_lifted):
    project = small_project
    first = publish_days(project, range(10))
    first_path = project.dataset_dir / f"snapshots/{first.snapshot}.json"
    first_bytes, opted_out, waiting = (
        first_path.read_bytes(),
        get_key(project, 1),
        get_key(project, 2),
    )
    set_state(project, opted_out, "rejected", "noai")
    set_state(project, waiting, "accepted")
    with pytest.raises(UserError, match="yet to be extracted"):
        pack(project)

    for _ in range(2):
        withdraw_unpublished(project)

    assert set(published(project.root)) == set("023456789")
    assert (list_numbers(project), first_path.read_bytes()) == ([1, 2], first_bytes)
    assert "are whole" in verify_dataset(project.root)
    card = (project.dataset_dir / "README.md").read_text()
    assert "| Imported | 9 |" in card
    assert "| train | 7 | 2020-01-01 to 2020-01-08 |" in card

    for key in (waiting, opted_out)[: 1 + is_lifted]:
        set_state(project, key, "extracted")
    assert pack(project).manifest.sample_count == 9 + is_lifted
    assert ("1" in published(project.root)) == is_lifted
    assert "are whole" in verify_dataset(project.root)


def test_a_withdrawn_article_can_be_erased_before_the_next_pack(project):
    publish_days(project, range(6))
    set_state(project, key := get_key(project, 1), "rejected", "noai")
    withdraw_unpublished(project)
    remove(project, [key])
    assert [each.sample_count for each in list_snapshots(project.dataset_dir)] == [5, 5]
    assert pack(project).shards_written == 0
    assert "are whole" in verify_dataset(project.root)


@pytest.mark.parametrize(
    "seed", [pytest.param(None, marks=pytest.mark.slow), 0], ids=["one article", "random articles"]
)
def test_thirty_nights_of_corrections_grow_data_by_under_two_shards(tmp_path, seed):
    with open_project(tmp_path, overrides=["pack.shard_mb=0.01"], mode="create") as project:
        shard_bytes = max(shard.bytes for shard in publish_days(project, range(40)).shards)
    # These samples are mostly tar headers, which `pack.shard_mb` does not count. Real ones are
    # not, so the budget is set to the size of a full shard.
    with open_project(tmp_path, overrides=[f"pack.shard_mb={shard_bytes / 1e6}"]) as project:
        max_bytes, generator = measure_bytes(tmp_path) + 2 * shard_bytes, random.Random(seed or 0)
        for night in range(30):
            day = 3 if seed is None else generator.randrange(40)
            publish_days(project, [day], title=f"The headline of night {night}")
            assert measure_bytes(tmp_path) < max_bytes
        assert list_numbers(project)[-2:] == [30, 31]
        for manifest in list_snapshots(project.dataset_dir):
            assert len(set(read_with_webdataset(project, manifest))) == 40


def test_nights_that_only_add_keep_their_history(tmp_path):
    with open_project(tmp_path, overrides=["pack.history_shards=0"], mode="create") as project:
        publish_days(project, range(3))
        for day in range(3, 8):
            publish_days(project, [day])
        assert list_numbers(project) == [1, 2, 3, 4, 5, 6]


@pytest.mark.parametrize(
    ("history_shards", "expected"),
    [("0", [4, 5]), ("2.5", [3, 4, 5]), ("3.5", [2, 3, 4, 5]), ("inf", [1, 2, 3, 4, 5])],
)
def test_history_shards_bounds_the_bytes_of_old_snapshots(tmp_path, history_shards, expected):
    with open_project(tmp_path, mode="create") as project:
        shard = publish_days(project, range(6)).shards[0]
        size = shard.bytes + (project.dataset_dir / shard.index_path).stat().st_size
    overrides = [f"pack.shard_mb={size / 1e6}", f"pack.history_shards={history_shards}"]
    with open_project(tmp_path, overrides=overrides) as project:
        for night in range(4):
            publish_days(project, [1], title=f"The headline of night {night}")
        assert list_numbers(project) == expected


def test_pinned_run_held_and_open_snapshots_are_not_pruned(small_project):
    project = small_project
    publish_days(project, range(6))
    snapshots.set_pinned(project, "1", True)
    add_run(project, "mlask-1")
    [run] = list_runs(project.runs_dir)
    run.update(snapshot=publish_days(project, [1], title="The second headline").snapshot)
    publish_days(project, [1], title="The third headline")
    # As a trainer does before it has a run record, or with its runs in another DATA.
    corpus = open_split(Dataset(project.dataset_dir), "train", TrainSettings())
    for night in range(3):
        publish_days(project, [1], title=f"The headline of night {night}")

    assert list(kept_for(project).values()) == [
        ["pinned"],
        ["run mlask-1"],
        ["in use"],
        [],
        ["current"],
    ]
    assert corpus.read(get_key(project, 1)).source
    del corpus
    pack(project)
    assert list_numbers(project) == [1, 2, 5, 6]


def test_a_site_that_leaves_and_returns_leaves_no_second_copy(small_project):
    project = small_project
    publish_days(project, range(20))
    size_before = measure_bytes(project.dataset_dir / "shards")
    keys = [get_key(project, day) for day in range(0, 20, 2)]
    for state, reason in (("rejected", "noai"), ("extracted", None)):
        for key in keys:
            set_state(project, key, state, reason)
        current = pack(project).manifest
    assert current.sample_count == 20
    assert measure_bytes(project.dataset_dir / "shards") < size_before + 2 * current.shards[0].bytes


@pytest.mark.parametrize("damaged", ["dataset/snapshots/00001*.json", "runs/*/run.json"])
def test_a_damaged_record_suspends_pruning_but_not_publishing(small_project, caplog, damaged):
    project = small_project
    first = publish_days(project, range(6))
    publish_days(project, [1], title="The second headline")
    add_run(project, "mlask-1")
    next(project.root.glob(damaged)).write_text("junk")
    publish_days(project, [1], title="The third headline")
    assert b"The third headline" in published(project.root)["1"]["json"]
    assert len(read_with_webdataset(project, first)) == 6
    assert "Old snapshots exceed pack.history_shards" in caplog.text


def test_all_pins_are_undone_by_one_command(tmp_path):
    with open_project(tmp_path, mode="create") as project:
        publish_days(project, range(3))
        publish_days(project, [3])
    command = ("snapshots", "pin", "--data", tmp_path)
    assert run_command(*command, "--all") == "Snapshots pinned: 2.\n"
    assert run_command(*command, "--all", "--undo") == "Snapshots unpinned: 2.\n"
    assert "pinned" not in run_command("snapshots", "list", "--data", tmp_path)
    for arguments in ((), (1, "--all")):
        with pytest.raises(UserError, match="either a snapshot's name or number, or --all"):
            run_command(*command, *arguments)
