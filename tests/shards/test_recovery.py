"""What an erasure leaves of a damaged shard, and what it records in the snapshots."""

import json
import tarfile

import pytest
import webdataset

from shards import Dataset, DatasetError, snapshots, verify
from shards.recovery import rebuild_index_part
from shards.snapshots import delete_snapshots, replace_shards, rewrite_without
from tests.support.dataset import make_dataset, make_sample

KEYS = [f"sample{number:05}" for number in range(6)]


@pytest.fixture
def first(tmp_path):
    """An old snapshot, whose only shard has six samples. The current one has two more."""
    manifest = make_dataset(tmp_path, (6, 0, 0))
    make_dataset(tmp_path, (6, 1, 1))
    return manifest


def erase(root, *keys):
    replace_shards(root, rewrite_without(root, set(keys)))


def read_keys(root, snapshot):
    dataset = Dataset(root, snapshot)
    assert not any(problem for _, problem in verify(dataset))
    paths = [str(root / shard.path) for shard in dataset.manifest.splits["train"].shards]
    return [sample["__key__"] for sample in webdataset.WebDataset(paths, shardshuffle=False)]


def find_files_with(root, key):
    return [path for path in root.rglob("*.*") if key.encode() in path.read_bytes()]


def overwrite(path, offset, content):
    with path.open("r+b") as file:
        file.seek(offset)
        file.write(content)


@pytest.mark.parametrize("damage", ["missing", "truncated", "of another shard"])
def test_a_damaged_index_part_costs_no_sample(tmp_path, first, damage):
    part = tmp_path / first.index[0]
    if damage == "missing":
        part.unlink()
    elif damage == "truncated":
        part.write_bytes(part.read_bytes()[:-20])
    else:
        part.write_bytes((tmp_path / Dataset(tmp_path).manifest.index[-1]).read_bytes())
    erase(tmp_path, KEYS[1])
    assert read_keys(tmp_path, first.snapshot) == KEYS[:1] + KEYS[2:]
    assert not find_files_with(tmp_path, KEYS[1])


@pytest.mark.parametrize("name_length", [4, 120])  # A long member name needs a pax header.
def test_a_rebuilt_index_part_has_the_original_bytes(tmp_path, name_length):
    widths = {f"clip.{'n' * name_length}": 4}
    manifest = make_dataset(tmp_path, (3, 0, 0), sample=lambda n: make_sample(n, widths=widths))
    part = tmp_path / manifest.index[0]
    expected = part.read_bytes()
    part.unlink()
    assert rebuild_index_part(tmp_path, manifest.shards[0].path)
    assert part.read_bytes() == expected


def test_a_damaged_tar_gets_no_index_part(tmp_path, first):
    (tmp_path / first.index[0]).unlink()
    overwrite(tmp_path / first.shards[0].path, 600, b"?")
    assert not rebuild_index_part(tmp_path, first.shards[0].path)
    assert not (tmp_path / first.index[0]).exists()


@pytest.mark.parametrize("has_index", [True, False])
@pytest.mark.parametrize("sample_index", [0, 3, 5])
@pytest.mark.parametrize(
    ("member_index", "position"), [(0, "offset"), (0, "offset_data"), (2, "offset"), (-1, "offset")]
)
def test_a_damaged_sample_costs_only_itself_and_is_reported(
    tmp_path, first, caplog, has_index, sample_index, member_index, position
):
    path, damaged_key = tmp_path / first.shards[0].path, KEYS[sample_index]
    with tarfile.open(path) as tar:
        members = [member for member in tar if member.name.startswith(damaged_key)]
    overwrite(path, getattr(members[member_index], position), b"\xff" * 64)
    if not has_index:
        (tmp_path / first.index[0]).unlink()

    erase(tmp_path, KEYS[1])

    expected = [key for key in KEYS if key not in (KEYS[1], damaged_key)]
    assert read_keys(tmp_path, first.snapshot) == expected
    assert f"lacks these samples: {damaged_key}." in caplog.text
    assert Dataset(tmp_path, first.snapshot).manifest.amended.removed_samples == 2


def test_a_sample_is_erased_although_its_header_and_the_index_part_are_damaged(tmp_path, first):
    (tmp_path / first.index[0]).write_text("junk")
    overwrite(tmp_path / first.shards[0].path, 0, bytes(tarfile.BLOCKSIZE))
    erase(tmp_path, KEYS[0])
    assert read_keys(tmp_path, first.snapshot) == KEYS[1:]
    assert not find_files_with(tmp_path, KEYS[0])


def test_amendments_add_up_and_other_manifests_keep_their_bytes(tmp_path, first):
    second = Dataset(tmp_path).manifest.snapshot
    first_path, second_path = (tmp_path / f"snapshots/{n}.json" for n in (first.snapshot, second))
    first_bytes = first_path.read_bytes()
    assert b"amended" not in first_bytes

    erase(tmp_path, "sample00007")
    assert first_path.read_bytes() == first_bytes
    erase(tmp_path, *KEYS[:2])

    fields = json.loads(second_path.read_bytes())
    assert (fields["format"], fields["amended"]) == (1, {"removed_samples": 3})
    assert second_path.with_suffix(".md").read_text().count("amended") == 1
    assert "3 samples removed, 5 left" in second_path.with_suffix(".md").read_text()
    assert Dataset(tmp_path).manifest.amended is None


@pytest.mark.parametrize("step", ["_amend_manifest", "_amend_card", "publish", "_delete_shard"])
def test_a_killed_and_repeated_erasure_counts_each_sample_once(tmp_path, first, monkeypatch, step):
    def interrupt(*_, **__):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(snapshots, step, interrupt)
        erase(tmp_path, KEYS[1])
    erase(tmp_path, KEYS[1])

    manifests = snapshots.list_snapshots(tmp_path)
    assert [each.amended and each.amended.removed_samples for each in manifests] == [1, 1, None]
    for manifest in manifests[:2]:
        assert "1 sample removed" in (tmp_path / f"snapshots/{manifest.snapshot}.md").read_text()
    assert not find_files_with(tmp_path, KEYS[1])


@pytest.mark.parametrize(
    "damage",
    [lambda text: text[:-9], lambda text: text.replace("shards/2024", "shards/2025")],
    ids=["truncated", "still valid JSON"],
)
def test_a_damaged_manifest_keeps_its_shards_but_no_erased_sample(tmp_path, damage):
    first = make_dataset(tmp_path, (6, 0, 0), per_shard=3)
    second = make_dataset(tmp_path, first=100)
    make_dataset(tmp_path, first=200)
    path = tmp_path / f"snapshots/{first.snapshot}.json"
    path.write_text(damage(path.read_text()))

    erase(tmp_path, KEYS[0])
    with pytest.raises(DatasetError, match=f"Nothing was pruned: .*{path.name} is damaged"):
        delete_snapshots(tmp_path, [second.snapshot])

    assert not find_files_with(tmp_path, KEYS[0])
    assert all(find_files_with(tmp_path, key) for key in KEYS[1:])
    delete_snapshots(tmp_path, [first.snapshot])
    assert not find_files_with(tmp_path, KEYS[5])
