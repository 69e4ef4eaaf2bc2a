import multiprocessing
import os
import shutil
import sys
from pathlib import Path
from unittest.mock import patch
from uuid import uuid4

import pytest

from pipeline.config import load_config
from pipeline.errors import UserError
from pipeline.ledger import Ledger
from pipeline.project import LEDGER, open_project
from pipeline.stages.crawl import crawl
from pipeline.stages.features import features
from pipeline.stages.pack import pack
from pipeline.stages.remove import remove
from pipeline.stages.upload import erase_uploaded, upload
from pipeline.stages.verify import verify_dataset
from shards import Dataset, DatasetError
from shards.s3 import StorageError, reaching
from tests.support.command import items, newsreel
from tests.support.dataset import make_dataset
from tests.support.extracted import add_extracted
from tests.support.seaweed import HOST, free_ports, seaweed
from tests.support.site import LocalSite
from tests.support.small_table import TINY, arrays_of, import_path, make_rows, write_table

pytestmark = pytest.mark.slow

SECOND_EXTRACTOR = (
    "extract.frame=timm:test_resnet,timm:test_efficientnet",
    "extract.weights.timm:test_efficientnet=untrained",
)


@pytest.fixture(scope="module")
def s3(tmp_path_factory):
    s3fs = pytest.importorskip("s3fs")
    if not (weed := shutil.which("weed") or shutil.which("weed", path=Path(sys.executable).parent)):
        pytest.skip("SeaweedFS is not installed; `make test-slow` installs it")
    others = {name: value for name, value in os.environ.items() if not name.startswith("AWS_")}
    with (
        seaweed(weed, tmp_path_factory.mktemp("seaweed")) as environment,
        patch.dict(os.environ, others | environment, clear=True),
    ):
        client = s3fs.S3FileSystem(use_listings_cache=False)
        client.mkdir("news")
        yield client


@pytest.fixture
def prefix(s3):
    return f"s3://news/{uuid4().hex}"


@pytest.fixture(scope="module")
def rows(tmp_path_factory):
    return make_rows(tmp_path_factory.mktemp("media"), 2)


def opened(data, *settings):
    return open_project(data, None, [*TINY[1::2], *settings], mode="create")


def publish(data, prefix):
    Ledger(data / LEDGER, is_writer=True).close()  # DATA with a dataset but no ledger is refused.
    with opened(data, f"storage.dataset={prefix}") as project:
        upload(project)


def objects(s3, prefix):
    start = len(prefix.removeprefix("s3://")) + 1
    return {name[start:]: s3.cat_file(name) for name in s3.find(prefix)}


def files(root):
    paths = (path for path in root.rglob("*") if path.is_file())
    return {str(path.relative_to(root)): path.read_bytes() for path in paths}


def failing_uploads(part):
    """Cuts the connection of each upload whose address has this part."""
    with reaching("s3://news") as client:
        put_file = client.put_file

    def cut(path, address):
        if part in address:
            raise ConnectionResetError
        put_file(path, address)

    return patch.object(client, "put_file", cut)


def local_media(data):
    return [*data.glob("raw/??/*"), *data.glob("videos/??/*.mp4")]


@pytest.mark.parametrize("start_method", ["fork", "spawn"])
def test_workers_read_the_same_samples_as_from_disk(tmp_path, prefix, start_method):
    make_dataset(tmp_path / "dataset", per_shard=4)
    publish(tmp_path, prefix)
    local, remote = Dataset(tmp_path / "dataset"), Dataset(prefix)
    entries = remote.entries("train")
    with multiprocessing.get_context(start_method).Pool(2) as pool:
        samples = pool.map_async(remote.read, entries).get(timeout=120)
    assert [each.to_tar() for each in samples] == [each.to_tar() for each in local.samples("train")]
    assert remote.read(entries[0]).to_tar() == samples[0].to_tar()


def test_a_shard_that_is_deleted_under_a_reader_is_named(tmp_path, s3, prefix, monkeypatch):
    monkeypatch.setattr("shards.s3.READ_AHEAD_BYTES", 512)
    manifest = make_dataset(tmp_path / "dataset")
    publish(tmp_path, prefix)
    next(samples := Dataset(prefix).samples("train"))
    s3.rm_file(f"{prefix}/{manifest.shards[0].path}")
    with pytest.raises(DatasetError, match=f"{manifest.shards[0].path} is missing"):
        next(samples)


def test_training_streams_from_s3(tmp_path, prefix):
    from tests.support.training import train

    make_dataset(tmp_path / "dataset")
    publish(tmp_path, prefix)
    summary = train(tmp_path / "elsewhere", dataset=prefix, workers=1, epochs=1)
    assert summary.run.record.snapshot == Dataset(tmp_path / "dataset").manifest.snapshot
    assert summary.run.best.exists()


def test_upload_mirrors_the_dataset_and_touches_nothing_else(tmp_path, s3, prefix):
    root = tmp_path / "dataset"
    s3.pipe_file(f"{prefix}/notes/todo.txt", b"mine")
    make_dataset(root, per_shard=4)
    publish(tmp_path, prefix)
    shutil.rmtree(root)
    make_dataset(root, first=100)
    (root / "README.md").write_text("A card")
    publish(tmp_path, prefix)

    found = objects(s3, prefix)
    assert found.pop("notes/todo.txt") == b"mine"
    assert found.pop("newsreel-owner")
    assert found == files(root)
    with failing_uploads(""):  # There is nothing left to send.
        publish(tmp_path, prefix)


def test_an_interrupted_upload_leaves_the_earlier_snapshot(tmp_path, prefix):
    make_dataset(tmp_path / "dataset")
    publish(tmp_path, prefix)
    before = arrays_of(prefix)
    shutil.rmtree(tmp_path / "dataset")
    make_dataset(tmp_path / "dataset", first=100)
    with failing_uploads("/index/"), pytest.raises(StorageError):
        publish(tmp_path, prefix)
    assert arrays_of(prefix) == before


@pytest.mark.parametrize("by_newsreel", [True, False])
def test_a_prefix_with_another_dataset_is_refused(tmp_path, s3, prefix, by_newsreel):
    make_dataset(tmp_path / "theirs/dataset")
    if by_newsreel:
        publish(tmp_path / "theirs", prefix)
    else:
        s3.pipe_file(f"{prefix}/shards/000.tar", b"theirs")
    before = objects(s3, prefix)
    make_dataset(tmp_path / "ours/dataset", first=100)
    with pytest.raises(UserError, match="holds another dataset"):
        publish(tmp_path / "ours", prefix)
    assert objects(s3, prefix) == before


def test_verify_names_damage_on_s3_and_pack_repairs_it(tmp_path, s3, prefix, rows):
    data = tmp_path / "data"
    with opened(data, f"storage.dataset={prefix}") as project:
        import_path(project, write_table(tmp_path / "table.csv", rows[:1]))
        [shard] = features(project, "cpu").packed.manifest.shards
        upload(project)
    assert f"in {prefix} are whole" in newsreel("verify", "--data", prefix).stdout

    s3.pipe_file(f"{prefix}/{shard.path}", bytes(shard.bytes))
    with pytest.raises(DatasetError, match=f"{shard.path} does not match its checksum"):
        verify_dataset(data)
    with opened(data) as project:
        pack(project)
        upload(project)
    assert f"in {prefix} are whole" in verify_dataset(data)


def test_an_old_snapshot_on_s3_is_verified_repaired_and_pruned(tmp_path, s3, prefix):
    with opened(tmp_path, f"storage.dataset={prefix}", "pack.history_shards=0") as project:
        add_extracted(project, 0)
        [old_shard] = pack(project).manifest.shards
        add_extracted(project, 0, title="The second headline")
        pack(project)
    s3.pipe_file(f"{prefix}/{old_shard.path}", bytes(old_shard.bytes))
    with pytest.raises(DatasetError, match=f"repairs these:\n  {old_shard.path} does not match"):
        verify_dataset(tmp_path)
    with opened(tmp_path) as project:
        pack(project)
        assert f"in {prefix} are whole, across 2 snapshots" in verify_dataset(tmp_path)
        add_extracted(project, 0, title="The third headline")
        pack(project)
    assert old_shard.path not in objects(s3, prefix)


def test_crawled_media_move_to_s3_and_serve_a_new_extractor(tmp_path, s3, prefix, rows):
    data, twin = tmp_path / "data", tmp_path / "twin"
    with LocalSite() as site, opened(data, "crawl.delay_s=0") as project:
        for row in rows:
            media = {name: row[name].read_bytes() for name in ("video", "cover")}
            site.publish(f"/news/{row['id']}", **media)
        crawl(project, [site.url])
        features(project, "cpu")
    shutil.copytree(data, twin)
    made = {str(path.relative_to(data)): path.read_bytes() for path in local_media(data)}
    assert len(made) == 5  # Two covers, two videos, and the one that had to be resampled.

    with opened(data, f"storage.media={prefix}") as project:
        upload(project)
    assert not local_media(data)
    assert objects(s3, prefix).items() >= made.items()

    for root in (data, twin):
        with opened(root, *SECOND_EXTRACTOR) as project:
            assert features(project, "cpu").extracted.outcomes.passed == 2
    assert arrays_of(data / "dataset") == arrays_of(twin / "dataset")
    assert not local_media(data)

    with pytest.raises(UserError, match=f"media are in {prefix}"), opened(data, "storage.media="):
        pass
    with opened(data) as project:
        remove(project, [article.key for article in project.ledger.articles.in_state("packed")])
    assert list(objects(s3, prefix)) == ["newsreel-owner"]


def on_s3(s3, prefix, row):
    addresses = {name: f"{prefix}/{row[name].name}" for name in ("video", "cover")}
    for name, address in addresses.items():
        s3.put_file(str(row[name]), address)
    return row | addresses


def test_a_table_names_media_on_s3_and_they_stay(tmp_path, s3, prefix, rows):
    remote = [on_s3(s3, f"{prefix}/originals", row) for row in rows]
    absent = remote[0] | {"id": "absent", "video": f"{prefix}/originals/absent.mp4"}
    originals = objects(s3, f"{prefix}/originals")
    with opened(tmp_path / "local") as project:
        import_path(project, write_table(tmp_path / "local.csv", rows))
        features(project, "cpu")
    with opened(tmp_path / "data", f"storage.media={prefix}") as project:
        table = write_table(tmp_path / "remote.csv", [*remote, absent])
        assert import_path(project, table).absent_files == [absent["video"]]
        assert features(project, "cpu").extracted.outcomes.dropped == {
            ("failed", "video_file_missing"): 1
        }
        assert import_path(project, table).outcomes == {"unchanged": 3}
        upload(project)
        erase_uploaded(project, [row["video"] for row in remote])
    assert arrays_of(tmp_path / "data/dataset") == arrays_of(tmp_path / "local/dataset")
    assert objects(s3, f"{prefix}/originals") == originals


def test_a_long_video_on_s3_is_rejected_before_it_is_resampled(tmp_path, s3, prefix, rows):
    with opened(tmp_path, "filter.max_video_s=1.9") as project:
        import_path(project, write_table(tmp_path / "table.csv", [on_s3(s3, prefix, rows[1])]))
        assert features(project, "cpu").extracted.outcomes.dropped == {
            ("rejected", "video_too_long"): 1
        }
    assert not local_media(tmp_path)


@pytest.mark.parametrize("fault", ["down", "wrong secret"])
def test_an_outage_is_one_message_and_fails_no_article(tmp_path, s3, prefix, rows, fault):
    data = tmp_path / "data"
    with opened(data) as project:
        import_path(project, write_table(tmp_path / "table.csv", [on_s3(s3, prefix, rows[0])]))
    broken = {
        "down": {"AWS_ENDPOINT_URL": f"http://{HOST}:{free_ports(1)[0]}", "AWS_MAX_ATTEMPTS": "1"},
        "wrong secret": {"AWS_SECRET_ACCESS_KEY": "wrong"},
    }[fault]
    result = newsreel("features", "--data", data, check=False, env=os.environ | broken)
    assert result.returncode == 1
    assert result.stderr.splitlines()[-1].startswith(f"error: Cannot use {prefix}/")
    assert [item["state"] for item in items(data).values()] == ["accepted"]


def test_what_is_not_there_is_named(prefix):
    with pytest.raises(DatasetError, match=f"There is no dataset in {prefix}"):
        Dataset(prefix)
    with pytest.raises(StorageError, match="bucket does not exist"):
        Dataset("s3://no-such-bucket/dataset")


def test_a_missing_extra_is_named():
    without_extra = patch.dict(sys.modules, {"s3fs": None, "botocore.exceptions": None})
    with without_extra, pytest.raises(StorageError, match=r"newsreel\[s3\]"):
        Dataset("s3://news/dataset")


@pytest.mark.parametrize("address", ["news/dataset", "s3://", "gs://news", "s3://news/*"])
def test_storage_takes_only_a_prefix(address):
    with pytest.raises(UserError, match="write s3://bucket/prefix"):
        load_config(None, [f"storage.dataset={address}"])
