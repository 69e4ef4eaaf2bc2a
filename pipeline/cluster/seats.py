"""Decides where actors run: one for each GPU, or else one for each node."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True, slots=True, kw_only=True)
class Seat:
    node_id: str
    host: str
    number: int  # Among those of its node.
    cores: int
    gpus: int


def plan_seats(nodes: Sequence[Mapping[str, Any]], device: str) -> list[Seat]:
    """`nodes` is what `ray.nodes()` gives. A node that offers no CPU is left alone."""
    working = [node for node in nodes if node["Alive"] and _count(node, "CPU")]
    has_gpus = any(_count(node, "GPU") for node in working)
    on_gpus = device == "cuda" or (device == "auto" and has_gpus)
    seats = []
    for node in working:
        actors = _count(node, "GPU") if on_gpus else 1
        seats += [
            Seat(
                node_id=node["NodeID"],
                host=node["NodeManagerHostname"],
                number=number,
                cores=_count(node, "CPU") // actors,
                gpus=int(on_gpus),
            )
            for number in range(actors)
        ]
    return seats


def _count(node: Mapping[str, Any], resource: str) -> int:
    return int(node["Resources"].get(resource, 0))
