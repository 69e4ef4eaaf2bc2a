"""Streams samples from the store into shards."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from math import inf

from pipeline.ledger import Event
from pipeline.ledger.spans import Position, Span
from pipeline.project import Project
from pipeline.read_ahead import read_ahead
from pipeline.stages.pack.samples import build_sample
from pipeline.stages.recipes import Recipes
from pipeline.store import DamagedFileError, Store
from shards import Sample, Shard, SplitName, write_shard


class Packer:
    """Writes shards, and enters each in the ledger once it is safely on disk."""

    def __init__(
        self, project: Project, recipes: Recipes, advance: Callable[[float], None]
    ) -> None:
        self._project = project
        self._recipes = recipes
        self._advance = advance
        self._store = Store(project.root)
        self.written = 0
        self.damaged: list[DamagedFileError] = []

    def write(self, positions: Sequence[Position], split: SplitName | None) -> None:
        """Write these articles as new shards, beginning another whenever one is full."""
        samples = self._samples(positions)
        while written := self._write_shard(samples, self._project.config.pack.shard_mb * 1e6):
            with self._project.ledger.transaction():
                self._project.ledger.spans.add(*written, split)

    def rewrite(self, span: Span) -> None:
        """Write a shard again, with what its articles now hold."""
        ledger, damaged_before = self._project.ledger, len(self.damaged)
        written = self._write_shard(self._samples(ledger.spans.members(span)), inf)
        if len(self.damaged) > damaged_before:
            return  # It is rewritten whole once they are extracted again.
        with ledger.transaction():
            ledger.spans.dissolve(span.shard.path)
            if written:
                ledger.spans.add(*written, span.split)

    def _write_shard(
        self, samples: Iterator[tuple[Position, Sample]], max_bytes: float
    ) -> tuple[Shard, list[Position]] | None:
        members = []

        def until_full() -> Iterator[Sample]:
            size = 0
            for position, sample in samples:
                members.append(position)
                yield sample
                size += len(sample.cover or b"") + sum(a.nbytes for a in sample.arrays.values())
                if size >= max_bytes:
                    return

        self._project.require_space()
        shard = write_shard(self._project.dataset_dir, until_full())
        self.written += shard is not None
        return (shard, members) if shard else None

    def _samples(self, positions: Sequence[Position]) -> Iterator[tuple[Position, Sample]]:
        articles = self._project.ledger.articles
        build = partial(build_sample, recipes=self._recipes, store=self._store)
        built = read_ahead(build, (articles.require(each.key) for each in positions))
        for position, (_, sample) in zip(positions, built, strict=True):
            try:
                yield position, sample()
            except DamagedFileError as error:
                articles.apply(Event.EXTRACT_AGAIN, position.key)
                self.damaged.append(error)
            self._advance(1)
