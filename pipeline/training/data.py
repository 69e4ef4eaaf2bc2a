"""Which articles make up each step, and how they become tensors."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self
from zlib import crc32

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from pipeline.training.corpus import Article
from pipeline.training.features import Features, names_of
from pipeline.training.settings import TrainSettings
from shards.labels import similarity_to_cover

POOL_STEPS = 32  # Steps sorted together: enough to even out lengths, few enough to stay random.
PADDING_TOKENS = 512  # More padding than this in one forward pass costs more than a second pass.
CPU_PASS_TOKENS = 512  # A CPU gains nothing from a larger pass, and pays for it in page faults.
MAX_TOKEN_CHARS = 64  # A tokenizer reads all of a text before it truncates, however long.


class Padded(NamedTuple):
    values: Tensor  # (batch, length, ...)
    mask: Tensor  # (batch, length), true at real positions.


class Batch(NamedTuple):
    keys: list[str]
    source: Padded
    target: Padded
    clips: Padded | None
    frames: Padded | None
    labels: Padded | None


class _Tokenized(NamedTuple):
    article: Article
    source: Tensor
    target: Tensor


def plan_steps(
    lengths: Mapping[str, int], batch_size: int, rng: np.random.Generator | None, *, bucket: bool
) -> list[list[str]]:
    """Every key once, as steps of like lengths. With no `rng`, nothing is shuffled."""
    keys = list(lengths)
    if rng:
        rng.shuffle(keys)
    if bucket:
        pools = _chunks(keys, batch_size * POOL_STEPS)
        keys = [key for pool in pools for key in sorted(pool, key=lengths.__getitem__)]
    steps = _chunks(keys, batch_size)
    if rng:
        rng.shuffle(steps)
    return steps


def _chunks(keys: list[str], size: int) -> list[list[str]]:
    return [keys[start : start + size] for start in range(0, len(keys), size)]


def sample_spans(rows: int, count: int, rng: np.random.Generator | None) -> NDArray[np.int64]:
    """GraMMo's dynamic frame sampling: a random row of each equal span, or else the middle one."""
    if rows <= count:
        return np.arange(rows)
    edges = np.arange(count + 1) * rows // count
    return rng.integers(edges[:-1], edges[1:]) if rng else (edges[:-1] + edges[1:]) // 2


@dataclass(frozen=True, slots=True)
class Collator:
    """Turns articles into batches. `epoch` is None outside training."""

    tokenizer: Any
    features: Features
    settings: TrainSettings
    epoch: int | None = None

    def for_training(self, epoch: int, device: torch.device) -> Self:
        tokens = self.settings.batch_tokens
        if device.type == "cpu":
            tokens = min(tokens, CPU_PASS_TOKENS)
        settings = self.settings.model_copy(update={"batch_tokens": tokens})
        return replace(self, settings=settings, epoch=epoch)

    def __call__(self, articles: Sequence[Article]) -> list[Batch]:
        """One batch for each forward pass of a step."""
        return list(map(self._stack, self._passes(self._tokenize(articles)))) if articles else []

    def batch(self, articles: Sequence[Article]) -> Batch:
        """One batch, whatever its size."""
        return self._stack(self._tokenize(articles))

    def _tokenize(self, articles: Sequence[Article]) -> list[_Tokenized]:
        def tokens(side: str, texts: Iterable[str], limit: int) -> Iterator[Tensor]:
            starts = [text[: limit * MAX_TOKEN_CHARS] for text in texts]
            encoded = self.tokenizer(**{side: starts}, truncation=True, max_length=limit)
            return map(torch.tensor, encoded.input_ids)

        settings = self.settings
        sources = tokens("text", (each.source for each in articles), settings.max_source_tokens)
        targets = tokens("text_target", (a.target for a in articles), settings.max_target_tokens)
        return list(map(_Tokenized, articles, sources, targets))

    def _passes(self, step: list[_Tokenized]) -> Iterator[list[_Tokenized]]:
        """Cut a step into forward passes that fit in memory and hold little padding."""
        if self.settings.task == "retrieval":  # The other pairs of a pass are the negatives.
            yield step
            return
        group: list[_Tokenized] = []
        for item in sorted(step, key=lambda item: len(item.source)):
            too_large = (len(group) + 1) * len(item.source) > self.settings.batch_tokens
            padding = sum(len(item.source) - len(other.source) for other in group)
            if group and (too_large or padding > PADDING_TOKENS):
                yield group
                group = []
            group.append(item)
        yield group

    def _stack(self, group: list[_Tokenized]) -> Batch:
        articles, sources, targets = zip(*group, strict=True)
        clips = frames = labels = None
        if names_of("clip", self.features):
            clips = _pad([self._clips(article) for article in articles])
        if names := names_of("frame", self.features):
            frames = _pad([self._joined("frame", article) for article in articles])
            if self.epoch is not None:
                labels = _pad([self._labels(article, names) for article in articles])
        keys = [article.key for article in articles]
        return Batch(keys, _pad(sources), _pad(targets), clips, frames, labels)

    def _joined(self, kind: str, article: Article) -> Tensor:
        arrays = [article.arrays[f"{kind}.{name}"] for name in names_of(kind, self.features)]
        rows = min(map(len, arrays))  # I3D has two rows for each of the other networks'.
        return torch.from_numpy(np.hstack([a[:: len(a) // rows][:rows] for a in arrays]))

    def _clips(self, article: Article) -> Tensor:
        settings, training = self.settings, self.epoch is not None
        # Seeded by the article, so that neither its batch nor its worker has a say.
        rng = np.random.default_rng([settings.seed, self.epoch or 0, crc32(article.key.encode())])
        clips = self._joined("clip", article)
        if settings.task != "mlask":
            dynamic = training and settings.sampling == "dynamic"
            clips = clips[sample_spans(len(clips), settings.video_tokens, rng if dynamic else None)]
        if settings.mask_video:
            return torch.from_numpy(rng.standard_normal(clips.shape, dtype=np.float32))
        return clips

    def _labels(self, article: Article, names: list[str]) -> Tensor:
        # Not the stored labels: those would bring back an extractor that is left out.
        similarity = torch.from_numpy(similarity_to_cover(article.arrays, names))
        if self.settings.labels == "max":
            return (torch.arange(len(similarity)) == similarity.argmax()).float()
        return similarity.clamp(0, 1)


def _pad(rows: Sequence[Tensor]) -> Padded:
    values = pad_sequence(list(rows), batch_first=True)
    lengths = torch.tensor([len(row) for row in rows])
    return Padded(values, torch.arange(values.shape[1]) < lengths[:, None])
