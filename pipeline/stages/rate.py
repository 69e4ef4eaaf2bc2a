"""The rate stage: draws a study the first time, serves its pages, and scores it."""

import logging
import re
import secrets
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

from werkzeug.serving import BaseWSGIServer

from pipeline.errors import UserError
from pipeline.project import LEDGER, Project
from pipeline.review.archive import Archive
from pipeline.review.outputs import System, read_system
from pipeline.review.rating.context import Venue
from pipeline.review.rating.results import Results, results, to_csv
from pipeline.review.rating.scales import Kind
from pipeline.review.rating.server import listen
from pipeline.review.rating.storage import Ratings, create_study, fold
from pipeline.review.rating.study import ARTICLES, Study, draw_study, offers
from pipeline.stages.output_paths import check_output_path
from pipeline.store import Store
from pipeline.training.runs import list_runs
from shards import Dataset, SplitName
from shards.atomic import write_atomically

LATEST_RUNS = 2  # With the reference and a random frame, the paper's four candidates.

log = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True, kw_only=True)
class Plan:
    """What the user asked of a study. Whatever is unset falls to the study, or to its default."""

    name: str | None = None
    kind: Kind | None = None
    runs: Sequence[str] = ()
    split: SplitName | None = None
    articles: int | None = None


@dataclass(frozen=True, slots=True)
class Serving:
    study: Study
    server: BaseWSGIServer
    url: str
    results_url: str

    def __str__(self) -> str:
        study = self.study
        return (
            f"Rating {study.kind} from the {study.split} split. Articles: {len(study.items):,}. "
            f"Runs: {', '.join(study.runs) or 'none'}. Ctrl-C stops; nothing is lost.\n"
            f"For raters: {self.url}\nResults, for you alone: {self.results_url}"
        )


@contextmanager
def serve(project: Project, plan: Plan, host: str, port: int) -> Iterator[Serving]:
    """Open the study, or draw it if it is new, and listen. The caller runs the server."""
    path = _study_path(project, plan)
    if not path.exists():
        create_study(path, _draw(project, plan))
    with closing(Ratings(path)) as ratings:
        study = ratings.study()
    _check_unchanged(path, study, plan)
    runs = (run for run in list_runs(project.runs_dir) if run.name in study.runs)
    venue = Venue(
        study=study,
        systems={run.name: read_system(run, study.split) for run in runs},
        ratings_path=path,
        ledger_path=project.root / LEDGER,
        store=Store(project.root),
        results_token=secrets.token_urlsafe(12),
    )
    with listen(venue, host, port) as server:
        url = f"http://{f'[{host}]' if ':' in host else host}:{server.port}/"
        yield Serving(study, server, url, f"{url}results/{venue.results_token}")


def score(
    project: Project,
    plan: Plan,
    without: Sequence[str] = (),
    csv: Path | None = None,
    *,
    config_file: Path | None = None,
) -> Results:
    """The study's results less the named raters, whose ratings are also left out of `csv`."""
    if csv:
        check_output_path(csv, "--csv", project.root, config_file=config_file)
    if not (path := _study_path(project, plan)).exists():
        raise UserError(f"There is no study {path}. `newsreel rate` starts one.")
    with closing(Ratings(path)) as stored:
        study, ratings = stored.study(), stored.all()
    raters = {fold(rating.rater): rating.rater for rating in ratings}
    if unknown := [name for name in without if fold(name) not in raters]:
        known = ", ".join(raters.values()) or "nobody yet"
        raise UserError(f"{unknown[0]} has given no rating. Those who have: {known}.")
    left_out = {raters[fold(name)] for name in without}
    if csv:
        write_atomically(csv, to_csv(study, ratings, _archive(project), left_out))
    return results(study, ratings, left_out)


def _kind(project: Project, plan: Plan) -> Kind:
    return plan.kind or ("headlines" if project.config.filter.profile == "headline" else "covers")


def _archive(project: Project) -> Archive:
    return Archive(project.root, project.ledger, Store(project.root))


def _study_path(project: Project, plan: Plan) -> Path:
    name = plan.name or _kind(project, plan)
    if not re.fullmatch(r"[\w-]+", name):
        raise UserError(f"{name!r} cannot name a study. Use letters, digits, - and _.")
    return project.root / "ratings" / f"{name}.sqlite"


def _draw(project: Project, plan: Plan) -> Study:
    kind, split = _kind(project, plan), plan.split or "test"
    dataset = Dataset(project.dataset_dir)
    systems = _systems(project, kind, split, plan.runs)
    return draw_study(kind, dataset, split, _archive(project), systems, plan.articles or ARTICLES)


def _systems(
    project: Project, kind: Kind, split: SplitName, names: Sequence[str]
) -> dict[str, System]:
    every = {run.name: read_system(run, split) for run in list_runs(project.runs_dir)}
    usable = [name for name, system in every.items() if offers(kind, system)]
    for name in names:
        if name not in every:
            raise UserError(f"There is no run {name}. The runs: {', '.join(every) or 'none'}.")
        if name not in usable:
            raise UserError(_has_no_outputs(every[name], kind, split))
    if not names:
        for system in every.values():
            if not system.outputs:
                log.warning("%s", _has_no_outputs(system, kind, split))
    return {name: every[name] for name in names or usable[-LATEST_RUNS:]}


def _has_no_outputs(system: System, kind: Kind, split: SplitName) -> str:
    if system.outputs:
        return f"{system.name} does not make {kind}."
    return f"{system.name} has no outputs for the {split} split: `newsreel evaluate` makes them."


def _check_unchanged(path: Path, study: Study, plan: Plan) -> None:
    same = (
        plan.kind in (None, study.kind)
        and plan.split in (None, study.split)
        and set(plan.runs or study.runs) == set(study.runs)
        and (plan.articles or study.size) == study.size
    )
    if not same:
        raise UserError(
            f"The study {path.stem} is fixed: {study.kind} of up to {study.size} {study.split} "
            f"articles, with {', '.join(study.runs) or 'no run'}. Start another with --study NAME."
        )
