"""Packing, checking and reading the dataset.

The articles have generated features of the real sizes, 0.8 MB a sample. The floor copies the
finished shards and waits for the disk. The duplicate check also reads 0.7 MB of glimpses for each
article. The `ShardWriter` script writes the same members, with no index or checksum; its time
includes importing torch, as `webdataset` does. Reading is timed inside one process, and both sides
leave the cover as a JPEG. Tiny samples hold a few kB. `remove` takes out every hundredth article,
beside a copy of the shards that it must write again.
"""

import os
import shutil
from collections.abc import Collection, Iterator
from pathlib import Path

import webdataset

from benchmarks.bench import Bench
from benchmarks.extracted import SETTINGS, add_extracted
from benchmarks.measuring import time_call, time_newsreel, time_python
from benchmarks.table import Floor, Peer, Row
from pipeline.ledger import article_key
from pipeline.project import DATASET, LEDGER, open_project
from shards import SPLITS, Dataset, Shard
from tests.support.dataset import make_dataset

SAMPLES = (200, 2000)
TINY_SAMPLES = (1000, 10_000)


def rows(bench: Bench) -> Iterator[Row]:
    for count in SAMPLES:
        data = bench.folder / str(count)
        with open_project(data, overrides=SETTINGS, mode="create") as project:
            add_extracted(project, range(count))
        yield from packing(data, count)
        yield reading("Read samples", data / DATASET, count)
        yield removing(data, count)
        shutil.rmtree(data)
    for count in TINY_SAMPLES:
        make_dataset(root := bench.folder / f"tiny-{count}", (count, 0, 0), per_shard=1000)
        yield reading("Read tiny samples", root, count)


def packing(data: Path, count: int) -> Iterator[Row]:
    unpacked, costs = shutil.copy(data / LEDGER, data / "unpacked"), []
    for check in ("false", "true"):
        shutil.copy(unpacked, data / LEDGER)
        shutil.rmtree(data / DATASET, ignore_errors=True)
        os.sync()
        costs.append(time_newsreel("pack", "--data", data, f"--set=filter.drop_duplicates={check}"))
    unchecked, checked = costs
    copy = copying(data, Dataset(data / DATASET).manifest.shards)
    plain = Peer("`ShardWriter`", time_python("-m", "benchmarks.plain_pack", data, data / "plain"))
    shutil.rmtree(data / "plain")
    yield Row("`pack`", count, "samples", checked, copy)
    for beside in (copy, plain):
        yield Row("`pack`, no duplicate check", count, "samples", unchecked, beside)
    yield Row("`verify`", count, "samples", time_newsreel("verify", "--data", data), copy)


def reading(job: str, root: Path, count: int) -> Row:
    def ours() -> int:
        return sum(1 for split in SPLITS for _ in Dataset(root).samples(split))

    paths = [str(root / shard.path) for shard in Dataset(root).manifest.shards]
    plain = webdataset.WebDataset(paths, shardshuffle=False).decode()
    peer = Peer("plain webdataset", time_call(lambda: sum(1 for _ in plain), repeat=2))
    return Row(job, count, "samples", time_call(ours, repeat=2), peer)


def removing(data: Path, count: int) -> Row:
    keys = {article_key(str(number)) for number in range(0, count, 100)}
    dataset = Dataset(data / DATASET)
    affected = [
        shard
        for shard in dataset.manifest.shards
        if any(entry.key in keys for entry in dataset.index_of(shard))
    ]
    copy = copying(data, affected)
    return Row("`remove`", count, "samples", time_newsreel("remove", *keys, "--data", data), copy)


def copying(data: Path, shards: Collection[Shard]) -> Floor:
    def copy() -> None:
        for shard in shards:
            shutil.copy(data / DATASET / shard.path, data / "copy")
        os.sync()

    (data / "copy").mkdir()
    os.sync()
    cost = time_call(copy)
    shutil.rmtree(data / "copy")
    return Floor(f"copying {sum(shard.bytes for shard in shards) / 1e6:,.0f} MB", cost)
