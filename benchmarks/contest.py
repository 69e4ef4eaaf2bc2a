"""Runs `newsreel features` and the plain recipe on one table, and compares their rows."""

import shutil
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch

from benchmarks.measuring import Cost, time_newsreel, time_python
from benchmarks.plain_recipe import video_rows
from extractors.backends import Rows, cosines
from extractors.errors import MissingWeightsError
from extractors.network import load_network
from extractors.specs import find_spec
from extractors.weights import PUBLIC, UNTRAINED, find_extractor
from pipeline.project import open_project
from shards import SPLITS, Dataset

CHECKED_ROWS = 6  # For each extractor and table: the reference is slow.


class Contest:
    def __init__(self, folder: Path, device: str, names: Sequence[str]) -> None:
        self._folder, self._device = folder, device
        self.weights = {name: _available_weights(name) for name in names}
        self._networks = {
            name: load_network(find_extractor(name, weights))
            for name, weights in self.weights.items()
        }
        for name, network in self._networks.items():
            torch.save(network, folder / f"{name}.pt")
        self._references: dict[tuple[Path, str, str], Rows] = {}

    def plain(self, table: Path, *options: str) -> Cost:
        """Its output is the seconds of work, less start-up."""
        files = (self._folder / f"{name}.pt" for name in self.weights)
        arguments = (table, table.with_name("plain"), *files, "--device", self._device, *options)
        return time_python("-m", "benchmarks.plain_recipe", *arguments)

    def ours(self, table: Path, precision: str = "auto") -> Cost:
        """Under int8 every run after the first starts from that one's calibration."""
        data, calibration = table.with_name(precision), self._folder / "calibration"
        settings = [f"extract.precision={precision}", "filter.drop_duplicates=false"]
        settings += [f"extract.weights.{name}={each}" for name, each in self.weights.items()]
        for kind in ("clip", "frame"):
            names = [name for name in self.weights if find_spec(name).kind == kind]
            settings.append(f"extract.{kind}={names}")
        time_newsreel("import", table, "--data", data, *(f"--set={each}" for each in settings))
        if calibration.exists():
            shutil.copytree(calibration, data / "calibration")
        cost = time_newsreel("features", "--data", data, "--device", self._device)
        if precision == "int8" and not calibration.exists():
            shutil.copytree(data / "calibration", calibration)
        return cost

    def lowest_cosines(self, table: Path, precision: str = "auto") -> dict[str, float]:
        """Of evenly spaced rows in the shards, against the reference on the stored video."""
        with open_project(table.with_name(precision), mode="read") as project:
            packed = project.ledger.articles.in_state("packed")
            videos = {article.key: project.locate(article.video) for article in packed}
            dataset = Dataset(project.dataset_dir)
        samples = [sample for split in SPLITS for sample in dataset.samples(split)][:CHECKED_ROWS]
        lowest = dict.fromkeys(self.weights, 1.0)
        for name, network in self._networks.items():
            for sample in samples:
                rows = sample.arrays[find_spec(name).member]
                step = -(-len(rows) * len(samples) // CHECKED_ROWS)
                # Resampling is deterministic, so both precisions share one reference.
                if (known := (table, name, sample.metadata.key)) not in self._references:
                    reference = video_rows(name, network, videos[sample.metadata.key], step=step)
                    self._references[known] = np.stack(list(reference))
                cosine = cosines(rows[::step], self._references[known]).min()
                lowest[name] = min(lowest[name], cosine)
        return lowest


def _available_weights(name: str) -> str:
    try:
        find_extractor(name)
    except MissingWeightsError:
        return UNTRAINED
    return PUBLIC
