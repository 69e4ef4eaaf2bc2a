"""Tiny models and their batches, with no dataset on disk."""

from functools import cache

import torch

from pipeline.training.corpus import Article
from pipeline.training.data import Collator
from pipeline.training.features import choose_features
from pipeline.training.models import build_model
from pipeline.training.models.text import learn_tokenizer, new_text_model
from pipeline.training.settings import TrainSettings
from tests.support.dataset import make_features, make_sample


def make_articles(count, **options):
    samples = (make_sample(number, **options) for number in range(count))
    return [Article(s.metadata.key, s.metadata.body, s.metadata.title, s.arrays) for s in samples]


def _texts():
    return [f"{article.source} {article.target}" for article in make_articles(30)]


@cache
def make_tokenizer():
    return learn_tokenizer(_texts(), 1024)


def make_collator(preset="mlask", **given):
    settings = TrainSettings(preset=f"{preset}+tiny", **given)
    return Collator(make_tokenizer(), choose_features(make_features(), settings), settings, epoch=0)


def make_model(collator):
    """A model with every weight disturbed, so that no path starts out switched off."""
    torch.manual_seed(0)
    text, _ = new_text_model(collator.settings, _texts())
    model = build_model(text, collator.features, collator.settings).eval()
    with torch.no_grad():
        for parameter in model.parameters():
            parameter += 0.1 * torch.randn_like(parameter)
    return model
