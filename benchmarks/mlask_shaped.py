"""Benchmark inputs: samples with the lengths of the MLASK paper's table 1, in made-up words."""

from collections.abc import Iterator
from itertools import product
from statistics import NormalDist

import numpy as np

from shards import Sample
from tests.support.dataset import make_sample

WIDTHS = {
    "clip.r2plus1d": 512,
    "clip.s3d": 1024,
    "frame.efficientnet_b4": 1792,
    "frame.vit_b32": 768,
}
# Log-normal: the median of table 1, and the spread that gives its mean.
BODY_WORDS, ABSTRACT_WORDS, SECONDS = (231, 0.6), (32, 0.3), (70, 0.63)
SENTENCE_WORDS = 18

_SYLLABLES = list(map("".join, product("bdklmnprstvz", "aeiou")))
_WORDS = _SYLLABLES + list(map("".join, product(_SYLLABLES, repeat=2)))
_ZIPF = 1 / np.arange(1, len(_WORDS) + 1)


def make_text(words: int, rng: np.random.Generator) -> str:
    drawn = [_WORDS[rank] for rank in rng.choice(len(_WORDS), words, p=_ZIPF / _ZIPF.sum())]
    ends = np.flatnonzero(rng.random(words - 1) < 1 / SENTENCE_WORDS) + 1
    return " ".join(f"{' '.join(sentence).capitalize()}." for sentence in np.split(drawn, ends))


def make_samples(count: int, widths: dict[str, int] = WIDTHS) -> Iterator[Sample]:
    """Lengths at evenly spaced quantiles, so that a few samples stand for the corpus."""
    rng = np.random.default_rng(0)

    def sizes(median: float, spread: float) -> list[int]:
        quantiles = [NormalDist().inv_cdf((n + 0.5) / count) for n in rng.permutation(count)]
        return [round(median * np.exp(spread * quantile)) for quantile in quantiles]

    shapes = zip(sizes(*BODY_WORDS), sizes(*ABSTRACT_WORDS), sizes(*SECONDS), strict=True)
    for number, (body, abstract, seconds) in enumerate(shapes):
        texts = {"body": make_text(body, rng), "abstract": make_text(abstract, rng)}
        yield make_sample(number, widths=widths, seconds=min(seconds, 300), **texts)
