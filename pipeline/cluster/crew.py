"""Deals jobs to the actors, and deals them again when an actor is lost."""

import logging
import time
from collections import Counter, deque
from collections.abc import Callable, Generator, Iterable, Iterator
from dataclasses import dataclass
from itertools import chain
from typing import Any

import ray
from ray.exceptions import RayError, RayTaskError

from pipeline.cluster.actor import Assignment
from pipeline.cluster.roster import POLL_S, Member, Roster, gist
from pipeline.cluster.session import ray_session
from pipeline.config.schema import RaySettings
from pipeline.crew import Outcome
from pipeline.errors import ArticleError
from pipeline.featurizer import Featurizer
from pipeline.worker import Job
from shards.atomic import draft_in

log = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class _Call:
    job: Job
    member: Member
    attempt: int


class RayCrew:
    """`featurizer` is the driver's, which says what to compute and computes nothing."""

    def __init__(self, featurizer: Featurizer, device: str, settings: RaySettings) -> None:
        self._featurizer = featurizer
        self._device = "cpu" if featurizer.settings.precision == "int8" else device
        self._settings = settings
        self._calls: dict[Any, _Call] = {}  # By the reference to the answer.
        self._lost = deque[_Call]()
        self._contributors: set[Member] = set()

    @property
    def spent_s(self) -> dict[str, float]:
        total: Any = Counter(self._featurizer.spent_s)
        for member in self._contributors:
            total.update(member.spent_s)
        return dict(total)

    def run(self, jobs: Iterable[Job], advance: Callable[[float], None]) -> Generator[Outcome]:
        waiting = iter(jobs)
        if (first := next(waiting, None)) is None:
            return  # A night with nothing new needs no cluster.
        featurizer, root = self._featurizer, self._featurizer.store.root
        with ray_session(self._settings.address), draft_in(root / "drafts") as marker:
            marker.touch()
            assignment = Assignment(
                root=root,
                marker=marker,
                settings=featurizer.settings,
                recipes=featurizer.networks.recipes,
            )
            roster = Roster(assignment, self._device, self._settings.start_timeout_s)
            roster.open()
            for outcome in self._outcomes(roster, chain([first], waiting)):
                advance(1)
                yield outcome

    def _outcomes(self, roster: Roster, waiting: Iterator[Job]) -> Iterator[Outcome]:
        upcoming = next(waiting, None)
        updated_at = time.monotonic()
        while upcoming or self._calls or self._lost:
            if time.monotonic() - updated_at >= POLL_S:
                roster.update()
                updated_at = time.monotonic()
            self._deal_lost(roster)
            while upcoming and (member := self._least_busy(roster.ready)):
                self._submit(_Call(upcoming, member, attempt=1))
                upcoming = next(waiting, None)
            if not self._calls:
                time.sleep(POLL_S)  # Every actor is a replacement that has yet to start.
                continue
            for answer in ray.wait(list(self._calls), timeout=POLL_S)[0]:
                if outcome := self._collect(answer, roster):
                    yield outcome

    def _deal_lost(self, roster: Roster) -> None:
        # One to an actor, so that a video that kills actors takes no other to its limit.
        while self._lost:
            retrying = {call.member for call in self._calls.values() if call.attempt > 1}
            if not (member := self._least_busy(set(roster.ready) - retrying)):
                return
            lost = self._lost.popleft()
            self._submit(_Call(lost.job, member, lost.attempt + 1))

    def _least_busy(self, members: Iterable[Member]) -> Member | None:
        load = Counter(call.member for call in self._calls.values())
        # One to spare, so that a thread need not wait while the driver records an outcome.
        with_room = [member for member in members if load[member] <= member.threads]
        return min(with_room, key=lambda member: load[member] / member.threads, default=None)

    def _submit(self, call: _Call) -> None:
        self._calls[call.member.actor.extract.remote(call.job)] = call

    def _collect(self, answer: Any, roster: Roster) -> Outcome | None:
        call = self._calls.pop(answer)
        try:
            result, call.member.spent_s = ray.get(answer)
        except RayTaskError as error:  # The whole run's, as it would be on one machine.
            raise error.cause from error
        except RayError as error:
            if roster.dismiss(call.member):
                log.warning("Lost an actor on %s: %s", call.member.seat.host, gist(error))
            if call.attempt < self._settings.max_attempts:
                self._lost.append(call)
                return None
            detail = f"its actor was lost {call.attempt} times: {gist(error)}"
            return call.job, ArticleError("actor_lost", detail)
        self._contributors.add(call.member)
        return call.job, result
