"""Who runs `extract_article` over many jobs: here, threads of this process."""

from collections.abc import Callable, Generator, Iterable
from typing import Protocol

from extractors.hardware import usable_cores
from pipeline.errors import ArticleError
from pipeline.featurizer import Featurizer
from pipeline.runner import run_in_threads
from pipeline.worker import Extracted, Job, extract_article

Outcome = tuple[Job, Extracted | ArticleError]


class Crew(Protocol):
    def run(self, jobs: Iterable[Job], advance: Callable[[float], None]) -> Generator[Outcome]:
        """Yield outcomes as they come. `advance` is told of finished work, 1 for each job."""

    @property
    def spent_s(self) -> dict[str, float]:
        """By step."""


def videos_at_once(cores: int, gpus: int) -> int:
    """With a GPU the cores only decode. Without one, a few videos keep the networks fed."""
    return cores + 2 if gpus else 2 + cores // 3


class LocalCrew:
    def __init__(self, featurizer: Featurizer) -> None:
        self._featurizer = featurizer

    @property
    def spent_s(self) -> dict[str, float]:
        return self._featurizer.spent_s | self._featurizer.networks.busy_s

    def run(self, jobs: Iterable[Job], advance: Callable[[float], None]) -> Generator[Outcome]:
        def work(job: Job) -> Extracted:
            shares = []

            def advance_article(share: float) -> None:
                shares.append(share)
                advance(share)

            try:
                return extract_article(self._featurizer, job, advance_article)
            finally:
                advance(max(0, 1 - sum(shares)))

        threads = videos_at_once(usable_cores(), self._featurizer.networks.gpus)
        return run_in_threads(work, jobs, threads)
