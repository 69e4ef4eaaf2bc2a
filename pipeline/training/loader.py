"""Deals each step's samples to the ranks, and reads them ahead in worker processes."""

import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext

from lightning.fabric import Fabric
from torch.utils.data import DataLoader, Dataset

from pipeline.progress import progress
from pipeline.training.corpus import Corpus
from pipeline.training.data import Batch, Collator
from pipeline.training.ranks import gather
from shards import DatasetError

GPU_WORKERS = 4


class _StepReader(Dataset[list[Batch] | Exception]):
    def __init__(self, corpus: Corpus, collate: Collator) -> None:
        self._corpus = corpus
        self._collate = collate

    def __getitem__(self, keys: Sequence[str]) -> list[Batch] | Exception:
        try:
            return self._collate([self._corpus.read(key) for key in keys])
        except (DatasetError, OSError) as error:
            return error  # Raised, it would come back from a worker wrapped in a traceback.


def load_steps(
    fabric: Fabric, corpus: Corpus, steps: Sequence[Sequence[str]], collate: Collator, label: str
) -> Iterator[list[Batch]]:
    """This rank's share of each step, which may be empty. If one rank cannot read, all raise."""
    on_gpu = fabric.device.type == "cuda"
    workers = GPU_WORKERS * on_gpu if collate.settings.workers is None else collate.settings.workers
    loader = DataLoader(
        _StepReader(corpus, collate),
        sampler=[keys[fabric.global_rank :: fabric.world_size] for keys in steps],
        batch_size=None,
        num_workers=workers,
        pin_memory=on_gpu,
        # A spawned rank would spawn its workers too, and each epoch they would import torch anew.
        multiprocessing_context="fork" if workers and sys.platform == "linux" else None,
    )
    with _progress(fabric, label, sum(map(len, steps))) as advance:
        for keys, share in zip(steps, loader, strict=True):
            for failure in gather(fabric, share if isinstance(share, Exception) else None):
                if failure:
                    raise failure
            yield share
            advance(len(keys))


def _progress(
    fabric: Fabric, label: str, samples: int
) -> AbstractContextManager[Callable[[float], None]]:
    if fabric.is_global_zero:
        return progress(label, "samples", samples)
    return nullcontext(lambda amount: None)
