"""Loads a run's model and lets it speak."""

from functools import partial
from typing import Any

import torch
from lightning.fabric import Fabric

from pipeline.training.checkpoints import Checkpoint
from pipeline.training.corpus import Corpus
from pipeline.training.data import Collator, plan_steps
from pipeline.training.loader import load_steps
from pipeline.training.models import Model, build_model
from pipeline.training.models.text import saved_text_model
from pipeline.training.prediction import Prediction
from pipeline.training.ranks import gather, launch
from pipeline.training.runs import Run
from pipeline.training.settings import TrainSettings


def load_model(run: Run, checkpoint: Checkpoint) -> tuple[Model, Any]:
    """The model and its tokenizer, from the run's folder alone."""
    text, tokenizer = saved_text_model(run.text_dir)
    model = build_model(text, run.record.features, run.record.settings)
    checkpoint.load_into(model)
    return model, tokenizer


@torch.no_grad()
def predict_all(
    fabric: Fabric, model: Model, corpus: Corpus, collate: Collator
) -> list[Prediction]:
    """One prediction for each article, in the corpus's order, on every rank."""
    model.eval()
    steps = plan_steps(corpus.lengths, collate.settings.batch_size, None, bucket=True)
    own = []
    for share in load_steps(fabric, corpus, steps, collate, "Predicting"):
        for batch in share:
            with fabric.autocast():
                own += model.predict(fabric.to_device(batch), collate.tokenizer)
    by_key = {prediction.key: prediction for part in gather(fabric, own) for prediction in part}
    return [by_key[key] for key in corpus.lengths]


def predict_with(run: Run, corpus: Corpus, current: TrainSettings, device: str) -> list[Prediction]:
    """Predict with a run's best model, on the devices and workers that `current` names."""
    settings = run.record.settings.carried_out_as(current)
    return launch(partial(_predict_on_rank, run, corpus, settings), device, settings)


def _predict_on_rank(
    run: Run, corpus: Corpus, settings: TrainSettings, fabric: Fabric
) -> list[Prediction]:
    model, tokenizer = load_model(run, Checkpoint(run.best))
    collate = Collator(tokenizer, run.record.features, settings)
    return predict_all(fabric, model.to(fabric.device), corpus, collate)
