"""A DATA folder as release 0.1.0 wrote it opens whole. Never make `released/` anew.

It holds `add_extracted` of the days 0 to 6: 2 was removed, 4 copies the text of 1, and 6 awaits
`pack`.
"""

import sqlite3
import tarfile
from contextlib import closing
from pathlib import Path

import pytest

from pipeline.ledger import article_key
from pipeline.project import LEDGER, open_project
from pipeline.stages.pack import pack
from pipeline.stages.status import status
from pipeline.stages.verify import verify_dataset
from pipeline.store import GLIMPSES, Store
from shards import Dataset, write_shard
from tests.support.corpus import published
from tests.support.extracted import add_extracted

RELEASED = Path(__file__).parent / "released"


@pytest.fixture
def project(tmp_path):
    with tarfile.open(RELEASED / "files.tar.xz") as files:
        files.extractall(tmp_path, filter="data")
    with closing(sqlite3.connect(tmp_path / LEDGER)) as db:
        db.executescript((RELEASED / "ledger.sql").read_text())
    with open_project(tmp_path) as project:
        yield project


def test_it_is_whole_and_its_samples_give_the_same_shards(project, tmp_path):
    states = status(project).as_dict()["states"]
    assert states == {"extracted": 1, "packed": 4, "rejected": 1, "removed": 1}
    assert "2 train, 1 dev, 1 test. All 3 shards are whole" in verify_dataset(project.root)
    dataset = Dataset(project.dataset_dir)
    for name, split in dataset.manifest.splits.items():
        assert (write_shard(tmp_path / "again", dataset.samples(name)),) == split.shards


def test_packing_goes_on_and_finds_copies_of_what_the_release_indexed(project):
    before, store = Dataset(project.dataset_dir).manifest, Store(project.root)
    filmed, told = (project.ledger.articles.require(article_key(day)) for day in "03")
    trimmed = store.array(GLIMPSES, filmed.video_digest)[2:]
    store.add_array(GLIMPSES, add_extracted(project, 7).video_digest, trimmed)
    add_extracted(project, 8, body=f"It is said that {told.body}")
    summary = pack(project)
    assert summary.duplicates == 2
    assert set(before.shards) < set(summary.manifest.shards)
    assert set(published(project.root)) == set("01356")
