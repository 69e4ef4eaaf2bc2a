"""The train stage: finds, resumes or starts a run, after the pre-training that it asks for."""

import hashlib
import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, date, datetime
from functools import partial
from pathlib import Path
from typing import Literal, NamedTuple, Self

from pipeline.config import Config
from pipeline.errors import UserError
from pipeline.tables import BadRow, Row, parse_date, read_table
from pipeline.training.corpus import Article, Corpus, open_split, outside_span, without_held_out
from pipeline.training.features import choose_features, mismatch
from pipeline.training.runs import Progress, Run, find_run, list_runs
from pipeline.training.settings import TrainSettings
from pipeline.training.snapshots import absolute, locate_dataset, open_used_snapshot
from shards import Dataset

log = logging.getLogger(__name__)

PARTS: tuple[Literal["text", "video"], ...] = ("text", "video")


@dataclass(frozen=True, slots=True)
class TrainSummary:
    run: Run
    trained: bool  # False if the run was finished already.

    @property
    def run_dir(self) -> Path:
        return self.run.folder

    def __str__(self) -> str:
        record, result = self.run.record, self.run.record.result or Progress()
        metric = "mean recall" if record.settings.task == "retrieval" else "ROUGE-L"
        opening = "Trained" if self.trained else "Nothing to do: already trained"
        lines = [
            f"{opening} {self.run.name} on snapshot {record.snapshot}. The best epoch is "
            f"{result.best_epoch} of {result.epoch}, with dev {metric} {result.best_score:.2f}.",
            f"The model is in {self.run_dir}.",
        ]
        if untrained := self.run.untrained_features:
            lines.append(f"It read features from untrained weights: {', '.join(untrained)}.")
        return "\n".join(lines)


class _Material(NamedTuple):
    snapshot: str
    train: Corpus
    dev: Corpus

    @classmethod
    def open(cls, dataset: Dataset, settings: TrainSettings) -> Self:
        dev = open_split(dataset, "dev", settings)
        return cls(dataset.manifest.snapshot, _corpus(dataset, settings), dev)


def train(data: Path, config: Config, device: str = "auto") -> TrainSummary:
    # Absolute, so that the run is recognised and its data found from any working directory.
    paths = {
        key: absolute(value)
        for key in ("dataset", "video_dataset", "text_table")
        if (value := getattr(config.train, key))
    }
    return _train(data, config.train.model_copy(update=paths), device)


def _train(data: Path, settings: TrainSettings, device: str) -> TrainSummary:
    runs_dir, location = data / "runs", locate_dataset(data, settings)
    alike = [
        run
        for run in reversed(list_runs(runs_dir))
        if (run.record.settings.recipe(), run.record.settings.seed)
        == (settings.recipe(), settings.seed)
    ]
    for run in alike:
        if dataset := _dataset_to_resume(run, location, settings):
            return _finish(run, _Material.open(dataset, settings), settings, device)

    dataset = Dataset(location, settings.snapshot)
    # What the dataset lacks is said now, not after the pre-training.
    choose_features(dataset.manifest.features, settings)
    if "auto" in (settings.text_from, settings.video_from):
        open_split(dataset, "dev", settings)
    grafts = dict(_grafts(data, settings, device))
    for part, run in grafts.items():
        if getattr(settings, f"{part}_from") == "auto":
            # Refreshes go on during pre-training, which kept out only its own snapshot's test.
            dataset = open_used_snapshot(location, run.record.snapshot)
    inputs = {f"{part}_from": run.name for part, run in grafts.items()} | _fingerprint(settings)
    for run in alike:
        if (run.record.snapshot, run.record.inputs) == (dataset.manifest.snapshot, inputs):
            return TrainSummary(run, trained=False)

    material = _Material.open(dataset, settings)
    # Torch is imported this late so that a mistake, or a finished run, is reported at once.
    from pipeline.training.ranks import choose_devices
    from pipeline.training.start import start_run

    choose_devices(device, settings)
    run = start_run(
        runs_dir,
        settings,
        manifest=dataset.manifest,
        features=choose_features(dataset.manifest.features, settings),
        corpus=material.train,
        grafts=grafts,
        inputs=inputs,
    )
    return _finish(run, material, settings, device)


def _dataset_to_resume(run: Run, location: str, settings: TrainSettings) -> Dataset | None:
    record = run.record
    if record.finished or settings.snapshot not in (None, record.snapshot):
        return None
    dataset = open_used_snapshot(location, record.snapshot)
    same_splits = dataset.manifest.split_generation == record.split_generation
    same_inputs = _fingerprint(settings).items() <= record.inputs.items()
    if same_splits and same_inputs and not mismatch(record.features, dataset.manifest.features):
        return dataset
    log.warning("%s cannot resume, as its splits, features or inputs have changed.", run.name)
    return None


def _finish(run: Run, material: _Material, settings: TrainSettings, device: str) -> TrainSummary:
    from pipeline.training.loop import fit
    from pipeline.training.ranks import launch

    snapshot, corpus, dev = material
    with run.locked():
        for draft in run.folder.glob(".*"):  # Ours and safetensors', left half written by a kill.
            if draft.is_file():
                draft.unlink()
        run.add_seen_keys(set(corpus.lengths))
        run.update(snapshot=snapshot, settings=settings)
        log.info("Training %s on %d samples.", run.name, len(corpus.lengths))
        if untrained := run.untrained_features:
            log.warning("These features come from untrained weights: %s.", ", ".join(untrained))
        result = launch(partial(fit, run, corpus, dev), device, settings)
        run.update(finished=datetime.now(UTC), result=result)
        run.last.unlink()
    return TrainSummary(run, trained=True)


def _grafts(data: Path, settings: TrainSettings, device: str) -> Iterator[tuple[str, Run]]:
    if settings.text_table and not (settings.text_from or settings.corpus == "text_table"):
        log.warning("train.text_table is not used. Add train.text_from=auto to pre-train on it.")
    for part in PARTS:
        name = getattr(settings, f"{part}_from")
        if name == "auto":
            yield part, _train(data, settings.pretraining(part), device).run
        elif name:
            yield part, find_run(data / "runs", name)


def _fingerprint(settings: TrainSettings) -> dict[str, str]:
    """What identifies the training data that is not in the dataset."""
    if settings.corpus == "text_table":
        with _table(settings).open("rb") as file:
            return {"text_table": hashlib.file_digest(file, "sha256").hexdigest()}
    if settings.corpus == "video_dataset" and settings.video_dataset:
        return {"video_dataset": Dataset(settings.video_dataset).manifest.snapshot}
    return {}


def _corpus(dataset: Dataset, settings: TrainSettings) -> Corpus:
    if settings.corpus == "text_table":
        return outside_span(_read_texts(_table(settings), settings), dataset)
    if settings.corpus == "video_dataset" and settings.video_dataset:
        other = Dataset(settings.video_dataset)
        features = choose_features(dataset.manifest.features, settings)
        if difference := mismatch(features, other.manifest.features):
            raise UserError(f"train.video_dataset needs this dataset's features: {difference}.")
        return without_held_out(other, dataset, settings)
    return open_split(dataset, "train", settings)


def _table(settings: TrainSettings) -> Path:
    if not settings.text_table or not Path(settings.text_table).is_file():
        raise UserError(
            "Text pre-training needs a CSV, TSV or JSON Lines table with the columns "
            f"{settings.source}, {settings.target} and published. Set train.text_table to one"
            + (f"; there is no file {settings.text_table}." if settings.text_table else ".")
        )
    return Path(settings.text_table)


def _read_texts(path: Path, settings: TrainSettings) -> Iterator[tuple[date, Article]]:
    columns = (settings.source, settings.target, "published")
    skipped = []
    for row in read_table(path, known=columns):
        text = _dated_text(row, columns) if isinstance(row, Row) else row
        if isinstance(text, BadRow):
            skipped.append(text)
        else:
            yield text
    if skipped:
        log.warning("Skipped %d rows of %s. The first is %s.", len(skipped), path, skipped[0])


def _dated_text(row: Row, columns: Sequence[str]) -> tuple[date, Article] | BadRow:
    if empty := [column for column in columns if not row.cells.get(column)]:
        return BadRow(row.line, f"no {empty[0]}")
    source, target, published = (row.cells[column] for column in columns)
    try:
        return parse_date(published).date(), Article(f"line-{row.line}", source, target)
    except ValueError as error:
        return BadRow(row.line, str(error))
