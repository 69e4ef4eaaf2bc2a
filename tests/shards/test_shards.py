import io
import json
import random
import subprocess
import sys
import tarfile
from contextlib import suppress
from dataclasses import replace
from zlib import crc32

import numpy as np
import pyarrow.parquet as pq
import pytest
import webdataset
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

from shards import Dataset, DatasetError, Feature, Metadata, Sample, publish, verify, write_shard
from tests.support.corpus import jpeg

FEATURES = {"frame.timm:resnet18.a1_in1k": Feature(dim=4, weights="untrained", precision="fp32")}


def sample(number, **changes):
    fields = {"source_id": f"novinky.cz/{number}", "published": "2024-05-01", "title": "Kůň"}
    metadata = Metadata(key=f"k{number}", duration_s=2, **fields | changes)
    arrays = {name: np.full((2, 4), number, np.float16) for name in FEATURES}
    return Sample(metadata, jpeg(number), arrays | {"labels": np.float32([0.25, 0.5])})


@pytest.fixture
def dataset(tmp_path):
    shards = [write_shard(tmp_path, map(sample, numbers)) for numbers in ((0, 1, 2), (3,))]
    publish(tmp_path, FEATURES, {"train": shards[:1], "test": shards[1:]})
    return Dataset(tmp_path)


def test_plain_webdataset_reads_a_shard(dataset, tmp_path):
    path = tmp_path / dataset.manifest.splits["train"].shards[0].path
    read = list(webdataset.WebDataset([str(path)], shardshuffle=False).decode("pil"))
    assert [each["__key__"] for each in read] == ["k0", "k1", "k2"]
    assert read[2]["json"]["title"] == "Kůň"
    assert "transcript" not in read[2]["json"]
    assert read[2]["cover.jpg"].size == (16, 9)
    assert read[2]["frame.timm:resnet18.a1_in1k.npy"].tolist() == [[2] * 4] * 2


def test_index_parts_read_as_one_table_although_columns_are_null(dataset, tmp_path):
    table = pq.read_table([tmp_path / part for part in dataset.manifest.index])
    assert table["key"].to_pylist() == ["k0", "k1", "k2", "k3"]
    assert (str(table["url"].type), table["best_label"][0].as_py()) == ("string", 0.5)


def test_equal_samples_give_equal_bytes(tmp_path):
    assert write_shard(tmp_path / "a", [sample(1)]) == write_shard(tmp_path / "b", [sample(1)])


@given(title=st.text(), transcript=st.none() | st.text())
def test_any_text_survives_a_tar(title, transcript):
    original = sample(1, title=title, transcript=transcript)
    read = Sample.from_tar(original.to_tar())
    assert (read.metadata, read.cover) == (original.metadata, original.cover)


@given(
    array=arrays.arrays(arrays.scalar_dtypes(), arrays.array_shapes(min_dims=0, min_side=0)),
    transposed=st.booleans(),
    name=st.text("ab:.=ň", min_size=1, max_size=150),
)
def test_members_are_what_tarfile_and_numpy_read_and_write(array, transposed, name):
    array = array.T if transposed else array
    blocks = Sample(sample(1).metadata, None, {name: array}).to_tar()
    np.save(saved := io.BytesIO(), array)
    with tarfile.open(fileobj=io.BytesIO(blocks)) as tar:
        assert tar.extractfile(f"k1.{name}.npy").read() == saved.getvalue()
    read = Sample.from_tar(blocks).arrays[name]
    assert (read.dtype, read.shape, read.tobytes()) == (array.dtype, array.shape, array.tobytes())
    assert read.flags.writeable


def test_no_pickle_is_written_or_read():
    with pytest.raises(ValueError, match="pickle"):
        Sample(sample(1).metadata, None, {"labels": np.array([None])}).to_tar()
    with pytest.raises(ValueError, match="OBJECT"):
        Sample.from_tar(sample(1).to_tar().replace(b"'<f2'", b"'|O' "))


def garbled(content, count):
    chance = random.Random(0)
    for _ in range(count):
        changed = bytearray(content)
        for _ in range(chance.randint(1, 3)):
            changed[chance.randrange(len(changed))] = chance.choice(b"\0\xff-79(['x")
        yield bytes(changed)


def test_a_garbled_sample_is_a_dataset_error_even_if_its_checksum_fits(dataset, tmp_path):
    [entry], errors = dataset.entries("test"), 0
    for blocks in garbled((tmp_path / entry.shard).read_bytes()[: entry.size], 1000):
        (tmp_path / entry.shard).write_bytes(blocks)
        try:
            dataset.read(replace(entry, crc32=crc32(blocks)))
        except DatasetError:
            errors += 1
    assert errors > 50


def test_a_garbled_index_is_a_dataset_error_or_gives_the_same_samples(dataset, tmp_path):
    path = tmp_path / dataset.manifest.index[-1]
    for content in garbled(path.read_bytes(), 200):
        path.write_bytes(content)
        with suppress(DatasetError):
            assert [each.to_tar() for each in dataset.samples("test")] == [sample(3).to_tar()]


@pytest.mark.parametrize(
    "content", ["", "[]", "[" * 100_000, '{"format": "1"}', '{"format": 1}'], ids=len
)
def test_a_garbled_manifest_is_named(tmp_path, content):
    (tmp_path / "manifest.json").write_text(content)
    with pytest.raises(DatasetError, match="not a valid manifest"):
        Dataset(tmp_path)


def test_an_unknown_split_is_named(dataset):
    with pytest.raises(DatasetError, match="no split 'validation', only train, dev, test"):
        dataset.entries("validation")


def test_a_failed_write_leaves_no_file(tmp_path):
    with pytest.raises(ZeroDivisionError):
        write_shard(tmp_path, (sample(1 // number) for number in (1, 0)))
    assert not [path for path in tmp_path.rglob("*") if path.is_file()]


def test_publishing_the_same_shards_makes_no_snapshot(dataset, tmp_path):
    splits = {name: split.shards for name, split in dataset.manifest.splits.items()}
    assert publish(tmp_path, FEATURES, splits) == dataset.manifest
    later = publish(tmp_path, FEATURES, {"train": dataset.manifest.shards})
    assert later.snapshot > dataset.manifest.snapshot
    assert Dataset(tmp_path, dataset.manifest.snapshot).manifest == dataset.manifest


@pytest.mark.parametrize(
    ("part", "damage", "message"),
    [
        ("path", lambda content: content[:4096], "has 4,096 bytes"),
        ("path", lambda content: content[:600] + b"?" + content[601:], "checksum"),
        ("path", None, "is missing"),
        ("index_path", lambda content: content[:-20], "is damaged"),
    ],
)
def test_damage_is_named_and_never_read(dataset, tmp_path, part, damage, message):
    path = tmp_path / getattr(dataset.manifest.shards[0], part)
    path.write_bytes(damage(path.read_bytes())) if damage else path.unlink()
    [problem, sound] = [problem for _, problem in verify(dataset)]
    assert path.name in problem
    assert message in problem
    assert sound is None
    with pytest.raises(DatasetError, match=path.name):
        list(dataset.samples("train"))


@pytest.mark.parametrize("path", ["pipe:echo", "../other.tar", "/other.tar"])
def test_a_manifest_cannot_point_outside_its_folder(dataset, tmp_path, path):
    fields = dataset.manifest.model_dump()
    fields["splits"]["train"]["shards"][0]["path"] = path
    (tmp_path / "manifest.json").write_text(json.dumps(fields))
    with pytest.raises(DatasetError, match="not a path inside"):
        Dataset(tmp_path)


def test_a_newer_format_is_neither_read_nor_replaced(tmp_path):
    (tmp_path / "manifest.json").write_text('{"format": 99}')
    for use in (Dataset, lambda root: publish(root, {}, {})):
        with pytest.raises(DatasetError, match=r"format 99.*Upgrade"):
            use(tmp_path)


def test_starting_the_command_imports_nothing_heavy():
    heavy = {"torch", "numpy", "scrapy", "pyarrow", "openvino", "lxml"}
    code = f"import sys, shards, pipeline.cli; print(*sys.modules.keys() & {heavy})"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == ""
