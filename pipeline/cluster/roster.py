"""Keeps an actor in every seat, as nodes come and go."""

import logging
import time
from collections import Counter
from dataclasses import dataclass, field
from typing import Any

import ray
from ray.exceptions import RayError, RayTaskError
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from pipeline.cluster.actor import Assignment, ExtractActor
from pipeline.cluster.seats import Seat, plan_seats
from pipeline.crew import videos_at_once
from pipeline.errors import UserError
from shards import Feature

log = logging.getLogger(__name__)

POLL_S = 1.0
MAX_FAILED_STARTS = 3  # In a row, in one seat.


@dataclass(eq=False, slots=True)
class Member:
    seat: Seat
    actor: Any
    threads: int
    start: Any  # The answer to `ExtractActor.start`.
    hired_at: float = field(default_factory=time.monotonic)
    features: dict[str, Feature] | None = None  # Known once it has passed its checks.
    spent_s: dict[str, float] = field(default_factory=dict)


class Roster:
    """Its actors end with the Ray session."""

    def __init__(self, assignment: Assignment, device: str, start_timeout_s: float) -> None:
        self._assignment = assignment
        self._device = device
        self._start_timeout_s = start_timeout_s
        self._seated: dict[Seat, Member] = {}
        self._failed_starts = Counter[Seat]()

    @property
    def ready(self) -> list[Member]:
        return [member for member in self._seated.values() if member.features]

    def open(self) -> None:
        """Wait for an actor in every seat. A node that is not fit stops the run before any work."""
        self._fill_seats()
        if not self._seated:
            lacking = "a GPU. Use --device cpu" if self._device == "cuda" else "a CPU. Add a node"
            raise UserError(f"No node of the Ray cluster offers {lacking}.")
        while len(self.ready) < len(self._seated):
            if problems := self._check_starting(POLL_S):
                raise UserError(problems[0])
        nodes = {seat.node_id for seat in self._seated}
        log.info("Ray is ready. Nodes: %d, actors: %d.", len(nodes), len(self._seated))

    def update(self) -> None:
        """Replace lost actors and take on new nodes, without waiting for either."""
        for problem in self._check_starting(0):
            log.warning("%s", problem)
        self._fill_seats()
        if not self._seated:
            raise UserError(
                "The Ray cluster has no working node left. Run the command again when it has; "
                "finished work is kept."
            )

    def dismiss(self, member: Member) -> bool:
        """Whether it was still in its seat."""
        if self._seated.get(member.seat) is not member:
            return False
        del self._seated[member.seat]
        ray.kill(member.actor)
        return True

    def _fill_seats(self) -> None:
        for seat in plan_seats(ray.nodes(), self._device):
            if seat not in self._seated and self._failed_starts[seat] < MAX_FAILED_STARTS:
                self._seated[seat] = self._hire(seat)

    def _hire(self, seat: Seat) -> Member:
        threads = videos_at_once(seat.cores, seat.gpus)
        actors: Any = ray.remote(ExtractActor)
        actor = actors.options(
            num_cpus=seat.cores,
            num_gpus=seat.gpus,
            max_concurrency=threads,
            scheduling_strategy=NodeAffinitySchedulingStrategy(seat.node_id, soft=False),
        ).remote()
        start = actor.start.remote(self._assignment, "cuda" if seat.gpus else "cpu")
        return Member(seat, actor, threads, start)

    def _check_starting(self, wait_s: float) -> list[str]:
        """Admit the actors that have passed their checks, and say what is wrong with others."""
        problems = []
        for member in [each for each in self._seated.values() if not each.features]:
            if cause := self._admit(member, wait_s):
                self.dismiss(member)
                self._failed_starts[member.seat] += 1
                problems.append(f"The Ray node {member.seat.host} cannot be used. {cause}")
        return problems

    def _admit(self, member: Member, wait_s: float) -> str | None:
        try:
            member.features = ray.get(member.start, timeout=wait_s)
        except TimeoutError:
            if time.monotonic() - member.hired_at > self._start_timeout_s:
                return (
                    f"No actor started in {self._start_timeout_s:g} s. See whether another job "
                    "holds its resources, or raise ray.start_timeout_s."
                )
        except RayTaskError as error:
            return str(error.cause)
        except RayError as error:
            return f"Its actor died. Is this release of newsreel installed there? ({gist(error)})"
        else:
            del self._failed_starts[member.seat]
        return None


def gist(error: RayError) -> str:
    """Ray puts the cause last, below identifiers or a traceback."""
    return str(error).strip().rpartition("\n")[2].strip()[:300]
