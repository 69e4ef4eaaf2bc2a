"""Starts a run: builds its model, grafts pre-trained parts, and saves that as step 0."""

from collections.abc import Mapping
from datetime import UTC, datetime
from itertools import islice
from pathlib import Path

import torch

from pipeline.errors import UserError
from pipeline.training.checkpoints import Checkpoint, save_checkpoint
from pipeline.training.corpus import Corpus
from pipeline.training.features import Features
from pipeline.training.models import Model, build_model
from pipeline.training.models.text import new_text_model, saved_text_model
from pipeline.training.runs import Record, Run, new_folder
from pipeline.training.settings import TrainSettings
from shards import Manifest

TOKENIZER_ARTICLES = 1000


def start_run(
    runs_dir: Path,
    settings: TrainSettings,
    *,
    manifest: Manifest,
    features: Features,
    corpus: Corpus,
    grafts: Mapping[str, Run],
    inputs: Mapping[str, str],
) -> Run:
    """`grafts` holds the runs that give the `text` and the `video` part."""
    torch.manual_seed(settings.seed)
    # A retrieval model goes on from all of its pre-trained one, text encoder and heads included.
    whole = grafts.get("video") if settings.task == "retrieval" else None
    if donor := whole or grafts.get("text"):
        text, tokenizer = saved_text_model(donor.text_dir)
    else:
        articles = map(corpus.read, islice(corpus.lengths, TOKENIZER_ARTICLES))
        text, tokenizer = new_text_model(settings, (f"{a.source} {a.target}" for a in articles))
    model = build_model(text, features, settings)
    for part, donor in grafts.items():
        if part == "video":
            donor.require_features(features)
        _graft(model, part, donor, whole=donor is whole)

    record = Record(
        preset=settings.preset,
        snapshot=manifest.snapshot,
        split_generation=manifest.split_generation,
        features=dict(features),
        inputs=dict(inputs),
        settings=settings,
        started=datetime.now(UTC),
    )
    run = Run(new_folder(runs_dir, settings.preset), record)
    text.config.save_pretrained(run.text_dir)
    tokenizer.save_pretrained(run.text_dir)
    save_checkpoint(run.last, model)
    run.add_seen_keys({key for donor in grafts.values() for key in donor.seen_keys()})
    run.update()  # The record comes last: a folder without one is not a run.
    return run


def _graft(model: Model, part: str, donor: Run, *, whole: bool) -> None:
    module, prefix = (model, "") if whole else (model.get_submodule(part), f"{part}.")
    try:
        Checkpoint(donor.best).load_into(module, prefix)
    except RuntimeError as error:
        raise UserError(
            f"train.{part}_from: {donor.name} has no {part} model of this shape. Use the same "
            "train.text_model, train.clip and train.video_layers for both, or `auto`."
        ) from error
