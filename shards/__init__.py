"""The dataset on disk: WebDataset shards, their Parquet index and the manifest that lists them."""

from shards.errors import DatasetError
from shards.index import Entry
from shards.manifest import SPLITS, Amendment, Feature, Manifest, Shard, Split, SplitName
from shards.reader import Dataset
from shards.sample import Metadata, Sample
from shards.verify import verify
from shards.writer import publish, write_shard

__all__ = [
    "SPLITS",
    "Amendment",
    "Dataset",
    "DatasetError",
    "Entry",
    "Feature",
    "Manifest",
    "Metadata",
    "Sample",
    "Shard",
    "Split",
    "SplitName",
    "publish",
    "verify",
    "write_shard",
]
