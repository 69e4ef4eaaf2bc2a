"""Scores predictions against a split, sample by sample, so that they can be resampled."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from statistics import fmean
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pipeline.training.corpus import Corpus
from pipeline.training.metrics import text
from pipeline.training.metrics.cover import Vector, cover_scores
from pipeline.training.metrics.retrieval import recalls
from pipeline.training.prediction import Prediction
from shards.labels import similarity_to_cover

RESAMPLES = 1000
RESAMPLES_AT_ONCE = 50


def _mean_of_defined(draws: NDArray[Any]) -> NDArray[np.float64]:
    with np.errstate(invalid="ignore"):  # A draw with no defined value has the mean NaN.
        return np.nansum(draws, axis=1) / np.isfinite(draws).sum(axis=1)


def _corpus_bleu(order: int, draws: NDArray[Any]) -> NDArray[np.float64]:
    return np.array([text.bleu(counts, order) for counts in draws.sum(axis=1).tolist()])


@dataclass(frozen=True, slots=True)
class Measure:
    samples: NDArray[Any]  # One value or row for each sample.
    # (draws, samples, ...) -> (draws,)
    summarize: Callable[[NDArray[Any]], NDArray[np.float64]] = _mean_of_defined

    def value(self) -> float:
        return self.summarize(self.samples[None]).item()


@dataclass(frozen=True, slots=True)
class Estimate:
    mean: float
    low: float  # The 95% interval.
    high: float
    seeds: tuple[float, ...]
    undefined: int  # Samples that have no value, such as a correlation over one frame.


def estimate(seeds: Sequence[Measure]) -> Estimate | None:
    """The mean over seeds, with a bootstrap over samples. None if no sample has a value."""
    values = tuple(seed.value() for seed in seeds)
    if np.isnan(values).any():
        return None
    rng, size = np.random.default_rng(0), len(seeds[0].samples)
    means = []
    for _ in range(RESAMPLES // RESAMPLES_AT_ONCE):
        draws = rng.integers(size, size=(RESAMPLES_AT_ONCE, size))
        means.append(np.mean([seed.summarize(seed.samples[draws]) for seed in seeds], axis=0))
    low, high = np.nanpercentile(means, [2.5, 97.5]).tolist()
    undefined = max(int(np.isnan(seed.samples).sum()) for seed in seeds)
    return Estimate(fmean(values), low, high, values, undefined)


def headline_score(scores: Mapping[str, float]) -> tuple[str, float]:
    """What early stopping watches."""
    if "ROUGE-L" in scores:
        return "ROUGE-L", scores["ROUGE-L"]
    return "mean recall", fmean(scores.values())


class Scorer:
    """Reads a split once and keeps its texts and each frame's similarity to the cover."""

    def __init__(
        self,
        corpus: Corpus,
        task: str,
        frame_names: Sequence[str],
        mode: text.RougeMode | None = None,
    ) -> None:
        self.task = task
        self.sources: dict[str, str] = {}
        self.targets: dict[str, str] = {}
        self.similarities: dict[str, Vector] = {}
        for key in corpus.lengths:
            article = corpus.read(key)
            self.sources[key], self.targets[key] = article.source, article.target
            if frame_names:
                self.similarities[key] = similarity_to_cover(article.arrays, frame_names)
        self.mode = mode or text.natural_mode(self.targets.values())

    def measure(self, predictions: Sequence[Prediction]) -> dict[str, Measure]:
        """The columns of the task's table that these predictions can fill, in the paper's units."""
        if pairs := [p.embeddings for p in predictions if p.embeddings]:
            titles, videos = map(np.stack, zip(*pairs, strict=True))
            return {name: Measure(100.0 * hits) for name, hits in recalls(titles, videos).items()}

        texts = [
            (text.tokenize(self.targets[p.key], self.mode), text.tokenize(p.text, self.mode))
            for p in predictions
            if p.text is not None
        ]
        covers = [
            cover_scores(p.frame_scores, self.similarities[p.key])
            for p in predictions
            if p.frame_scores is not None
        ]
        measures = self._measure_texts(texts) if texts else {}
        for name in covers[0] if covers else ():
            measures[name] = Measure(np.array([scores[name] for scores in covers]))
        return measures

    def _measure_texts(
        self, pairs: Sequence[tuple[text.Tokens, text.Tokens]]
    ) -> dict[str, Measure]:
        def percent(score: Callable[[text.Tokens, text.Tokens], float]) -> Measure:
            return Measure(np.array([100.0 * score(*pair) for pair in pairs]))

        measures = {
            "ROUGE-1": percent(lambda gold, system: text.rouge_n(gold, system, 1).f),
            "ROUGE-2": percent(lambda gold, system: text.rouge_n(gold, system, 2).f),
            "ROUGE-L": percent(lambda gold, system: text.rouge_l(gold, system).f),
        }
        if self.task == "grammo":
            counts = np.array([text.bleu_counts(*pair) for pair in pairs])
            for order in range(1, text.MAX_ORDER + 1):
                measures[f"BLEU-{order}"] = Measure(counts, partial(_corpus_bleu, order))
            measures["METEOR"] = percent(text.meteor)
        return measures
