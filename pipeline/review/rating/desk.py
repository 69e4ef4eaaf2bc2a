"""One rater's work: what there is to rate, in which order, and how far they have come."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import filterfalse

from pipeline.review.archive import Archive, Exhibit
from pipeline.review.outputs import System
from pipeline.review.rating.scales import SCALES
from pipeline.review.rating.storage import Ratings, Subject
from pipeline.review.rating.study import Candidate, Study, can_show, fingerprint


@dataclass(frozen=True)
class Desk:
    """It lasts for one request, so that a removal takes effect on the next."""

    study: Study
    systems: Mapping[str, System]
    archive: Archive
    ratings: Ratings
    rater: int

    @cached_property
    def scores(self) -> dict[Subject, int]:
        return self.ratings.scores_of(self.rater)

    @cached_property
    def batches(self) -> list[int]:
        return self.ratings.batches_of(self.rater)

    @cached_property
    def assigned(self) -> list[int]:
        return [item for batch in self.batches for item in self.study.batches[batch]]

    def showable(self, items: Iterable[int]) -> Iterator[int]:
        """Lazily, as each is looked up in the ledger and on disk."""
        return filter(self.exhibit, items)

    def previous(self, item: int) -> int | None:
        return next(self.showable(reversed(self.assigned[: self.assigned.index(item)])), None)

    def exhibit(self, number: int) -> Exhibit | None:
        """None if the article is gone, or what is to be rated has changed."""
        kind, item = self.study.kind, self.study.items[number]
        exhibit = self.archive.exhibit(item.key)
        if exhibit is None or not can_show(kind, exhibit):
            return None
        unchanged = fingerprint(kind, exhibit, item.candidates, self.systems) == item.fingerprint
        return exhibit if unchanged else None

    def candidates(self, item: int) -> list[Candidate]:
        """In the order in which this rater sees them."""
        planned = self.study.items[item].candidates
        return [planned[number] for number in self.study.order(self.rater, item)]

    def fields(self, item: int) -> dict[str, Subject]:
        """The form's fields. They are named for their place, which says nothing of the system."""
        return {
            f"{scale.name}-{place}": Subject(item, candidate, scale.name)
            for place, candidate in enumerate(self.study.order(self.rater, item))
            for scale in SCALES[self.study.kind]
        }

    def is_rated(self, item: int) -> bool:
        return all(subject in self.scores for subject in self.fields(item).values())

    def unrated(self, after: int | None = None) -> Iterator[int]:
        start = self.assigned.index(after) + 1 if after in self.assigned else 0
        return self.showable(filterfalse(self.is_rated, self.assigned[start:]))

    def open_batches(self) -> list[int]:
        """Those that the rater has not taken, and that still have something to show."""
        others = self.study.batches.keys() - self.batches
        return [batch for batch in others if any(map(self.exhibit, self.study.batches[batch]))]
