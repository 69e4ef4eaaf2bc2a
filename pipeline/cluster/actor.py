"""The part that runs on a node: one Featurizer, shared by the threads of one actor."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path

from pipeline.config import ExtractSettings
from pipeline.crew import LocalCrew
from pipeline.errors import ArticleError, UserError
from pipeline.featurizer import Featurizer
from pipeline.runner import attempt
from pipeline.worker import Extracted, Job, extract_article
from shards import Feature


@dataclass(frozen=True, slots=True, kw_only=True)
class Assignment:
    """What the driver expects of every actor."""

    root: Path
    marker: Path  # Made for this run, so that a stale copy of DATA does not pass for it.
    settings: ExtractSettings
    recipes: dict[str, str]


class ExtractActor:
    _featurizer: Featurizer

    def start(self, assignment: Assignment, device: str) -> dict[str, Feature]:
        """Check that this node has DATA, ffmpeg and the driver's weights."""
        if not assignment.marker.exists():
            raise UserError(
                f"It does not see the driver's {assignment.root}. Mount DATA at that path on "
                "every node."
            )
        self._featurizer = Featurizer(assignment.settings, device, assignment.root)
        recipes = self._featurizer.networks.recipes
        if others := [name for name, each in assignment.recipes.items() if recipes[name] != each]:
            raise UserError(
                f"Its {', '.join(others)} differs from the driver's. Give every node the same "
                "weights and the same release of newsreel."
            )
        return self._featurizer.features

    def extract(self, job: Job) -> tuple[Extracted | ArticleError, dict[str, float]]:
        """The outcome, and the time that this actor has spent on each step so far."""
        result = attempt(partial(extract_article, self._featurizer), job)
        return result, LocalCrew(self._featurizer).spent_s
