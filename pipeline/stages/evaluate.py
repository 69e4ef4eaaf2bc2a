"""The evaluate stage: a table of models beside the baselines, on one split of one snapshot."""

import json
import logging
from collections.abc import Sequence
from pathlib import Path

from pipeline.config import Config
from pipeline.errors import UserError
from pipeline.training import departures
from pipeline.training.baselines import baselines
from pipeline.training.corpus import Corpus, ShardCorpus, open_split, usable_entries
from pipeline.training.features import Features, choose_features, names_of
from pipeline.training.metrics.text import RougeMode
from pipeline.training.prediction import Prediction
from pipeline.training.results import Results, Row
from pipeline.training.runs import Run, find_run, list_runs
from pipeline.training.scoring import Scorer
from pipeline.training.settings import TrainSettings
from pipeline.training.snapshots import locate_dataset, open_used_snapshot
from shards import Dataset, SplitName
from shards.atomic import write_atomically

log = logging.getLogger(__name__)


def evaluate_baselines(
    data: Path, config: Config, *, split: SplitName = "test", rouge: RougeMode | None = None
) -> Results:
    """The baselines of the configured preset, with no model."""
    settings = config.train
    dataset = Dataset(locate_dataset(data, settings), settings.snapshot)
    frames_only = settings.model_copy(update={"clip": (), "without": ()})
    features = choose_features(dataset.manifest.features, frames_only)
    corpus = open_split(dataset, split, settings)
    scorer = _scorer(corpus, settings, features, rouge)
    notes = [
        *departures.of_features(frames_only, features),
        *departures.of_scoring(settings, scorer.mode),
    ]
    rows = _baseline_rows(scorer, settings)
    return Results(split, dataset.manifest.snapshot, len(corpus.lengths), scorer.mode, rows, notes)


def evaluate(
    data: Path,
    config: Config,
    device: str = "auto",
    *,
    runs: Sequence[str] = (),
    split: SplitName = "test",
    rouge: RougeMode | None = None,
) -> Results:
    """A row for each named run, or for the latest, as the mean over its seeds."""
    named = [find_run(data / "runs", name) for name in runs] or [find_run(data / "runs")]
    groups = list({group[0].name: group for group in map(_seeds_of, named)}.values())
    dataset = _common_dataset(data, config.train, named)
    for run in (run for group in groups for run in group):
        _check_comparable(run, named[0], dataset, split)

    # The run that reads the most sets the baselines, so that RandomV shows if any has a cover.
    fullest = max(named, key=lambda run: len(run.record.features)).record
    entries = usable_entries(dataset, split, [run.record.settings for run in named])
    corpus = ShardCorpus(dataset, entries, fullest.settings)
    scorer = _scorer(corpus, fullest.settings, fullest.features, rouge)
    rows = _baseline_rows(scorer, fullest.settings)
    notes: list[str] = []
    for group in groups:
        record = group[0].record
        own_corpus = ShardCorpus(dataset, entries, record.settings)
        own_scorer = scorer
        if record.features != fullest.features:  # Cover labels follow the frame features.
            own_scorer = _scorer(own_corpus, record.settings, record.features, scorer.mode)
        seeds = [_predict(run, own_corpus, split, config.train, device) for run in group]
        rows.append(Row.score(group[0].name, own_scorer, seeds, [run.name for run in group]))
        notes += departures.of_features(record.settings, record.features)
        notes += departures.of_model(record.settings)
        if not record.finished:
            notes.append(f"{group[0].name} has not finished; this is its best model so far.")
    notes = list(dict.fromkeys([*notes, *departures.of_scoring(fullest.settings, scorer.mode)]))
    return Results(split, dataset.manifest.snapshot, len(corpus.lengths), scorer.mode, rows, notes)


def _seeds_of(run: Run) -> list[Run]:
    """The finished runs that differ from this one only in their seed, in the order of seeds."""

    def recipe(other: Run) -> object:
        return other.record.settings.recipe(), other.record.snapshot, other.record.inputs

    if not run.record.finished:
        return [run]
    others = (other for other in list_runs(run.folder.parent) if other.record.finished)
    alike = [other for other in others if recipe(other) == recipe(run)]
    by_seed = {other.record.settings.seed: other for other in [*alike, run]}
    return [by_seed[seed] for seed in sorted(by_seed)]


def _common_dataset(data: Path, current: TrainSettings, runs: Sequence[Run]) -> Dataset:
    # A later snapshot may train on an earlier one's test split, but never the other way round.
    newest = max((run.record for run in runs), key=lambda record: record.snapshot)
    location = locate_dataset(data, current if current.dataset else newest.settings)
    if current.snapshot:
        return Dataset(location, current.snapshot)
    return open_used_snapshot(location, newest.snapshot)


def _check_comparable(run: Run, first: Run, dataset: Dataset, split: SplitName) -> None:
    manifest, settings, wanted = dataset.manifest, run.record.settings, first.record.settings
    if (settings.task, settings.target) != (wanted.task, wanted.target):
        raise UserError(f"{run.name} and {first.name} do different tasks. Evaluate each alone.")
    if run.record.split_generation != manifest.split_generation:
        raise UserError(
            f"Articles changed splits between {run.name} and snapshot {manifest.snapshot}, by "
            f"`pack --resplit` or an import, so the model may have trained on this {split} split. "
            "Train again."
        )
    run.require_features(manifest.features)
    seen = run.seen_keys().intersection(entry.key for entry in dataset.entries(split))
    if seen and split != "train":
        raise UserError(
            f"{run.name} trained on {len(seen):,} samples of the {split} split of snapshot "
            f"{manifest.snapshot}. Set train.snapshot to {run.record.snapshot} or a later one."
        )


def _scorer(
    corpus: Corpus, settings: TrainSettings, features: Features, rouge: RougeMode | None
) -> Scorer:
    return Scorer(corpus, settings.task, names_of("frame", features), rouge)


def _baseline_rows(scorer: Scorer, settings: TrainSettings) -> list[Row]:
    return [Row.score(name, scorer, seeds) for name, seeds in baselines(scorer, settings).items()]


def _predict(
    run: Run, corpus: Corpus, split: SplitName, current: TrainSettings, device: str
) -> list[Prediction]:
    from pipeline.training.inference import predict_with  # The baselines need no torch.

    predictions = predict_with(run, corpus, current, device)
    if run.record.settings.task != "retrieval":
        lines = (
            json.dumps({"key": p.key, "text": p.text, "frame": p.frame}, ensure_ascii=False) + "\n"
            for p in predictions
        )
        path = run.folder / f"predictions-{split}.jsonl"
        try:
            write_atomically(path, "".join(lines).encode())
        except OSError as error:  # A read-only DATA or a full disk. The scores need no file.
            log.warning(
                "The predictions could not be saved to %s (%s), so `newsreel report` and "
                "`newsreel rate` will not show them.",
                path,
                error.strerror,
            )
    return predictions
