"""What needs no model (MLASK, section 6.1)."""

from collections.abc import Sequence
from zlib import crc32

import numpy as np

from pipeline.training.extractive import oracle, split_sentences
from pipeline.training.prediction import Prediction
from pipeline.training.scoring import Scorer
from pipeline.training.settings import TrainSettings

RANDOM_SEEDS = 3  # The paper's figures are means of three runs.


def baselines(scorer: Scorer, settings: TrainSettings) -> dict[str, list[list[Prediction]]]:
    """Each baseline's predictions, once for each of its seeds."""
    seeds = range(RANDOM_SEEDS)
    if settings.task == "retrieval":
        return {"Random": [[_random_pair(key, seed) for key in scorer.targets] for seed in seeds]}

    rows = {}
    if settings.reads_source:
        count = 1 if settings.target == "title" else 3
        texts = {key: split_sentences(source) for key, source in scorer.sources.items()}
        rows["RandomT"] = [
            [_random_sentences(key, text, count, seed) for key, text in texts.items()]
            for seed in seeds
        ]
        rows[f"Lead{count}"] = [[_extract(key, text[:count]) for key, text in texts.items()]]
        rows["Oracle"] = [
            [
                _extract(key, oracle(text, scorer.targets[key], count, scorer.mode))
                for key, text in texts.items()
            ]
        ]
    if scorer.similarities:
        rows["RandomV"] = [
            [_random_order(key, len(frames), seed) for key, frames in scorer.similarities.items()]
            for seed in seeds
        ]
    return rows


def _rng(key: str, seed: int) -> np.random.Generator:
    return np.random.default_rng([seed, crc32(key.encode())])


def _extract(key: str, sentences: Sequence[str]) -> Prediction:
    return Prediction(key, " ".join(sentences))


def _random_sentences(key: str, sentences: Sequence[str], count: int, seed: int) -> Prediction:
    chosen = sorted(_rng(key, seed).permutation(len(sentences))[:count])
    return _extract(key, [sentences[index] for index in chosen])


def _random_order(key: str, frames: int, seed: int) -> Prediction:
    return Prediction(key, frame_scores=_rng(key, seed).random(frames, dtype=np.float32))


def _random_pair(key: str, seed: int) -> Prediction:
    title, video = _rng(key, seed).standard_normal((2, 16), dtype=np.float32)
    return Prediction(key, embeddings=(title, video))
