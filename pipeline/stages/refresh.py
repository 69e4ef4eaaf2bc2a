"""One night's run: crawl what is new, extract it, publish a snapshot, and leave a record."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import date
from typing import Literal

from pipeline.errors import UserError
from pipeline.ledger.transitions import COPY_OF_REMOVED
from pipeline.project import Project
from pipeline.stages.crawl import CrawlSummary, crawl
from pipeline.stages.deletion import drop_raw_videos, run_deletion
from pipeline.stages.features import FeaturesSummary, features
from pipeline.stages.night_checks import (
    Baseline,
    check_failures,
    group_by_state,
    list_collapses,
    list_new_keys,
)
from pipeline.stages.nights import EXIT_FLAGGED, Night, SiteNight, log_summary, record_night
from pipeline.stages.outcomes import PASSING
from pipeline.stages.withdrawal import withdraw_unpublished

log = logging.getLogger(__name__)

MAX_ATTEMPTS = 3

type Step = Literal["all", "crawl", "features"]


def refresh(
    project: Project,
    sites: Sequence[str] = (),
    device: str = "auto",
    step: Step = "all",
    since: date | None = None,
    *,
    night: Night | None = None,
) -> tuple[Night, str]:
    """The night's record, and the same for people. `step` divides it between two machines.

    A `night` of the caller's is filled in, so that it has the record if an error is raised.
    """
    night = night or Night()
    crawled = built = loss = None
    with record_night(project.nights_dir, night):
        with _withdraw_on_failure(project):
            baseline = Baseline(project.dataset_dir) if step != "crawl" else None
            if step != "features":
                crawled = _crawl(project, sites, since, night)
            night.erased = run_deletion(project)
            new_keys = list_new_keys(project.ledger)
            if baseline:
                built = _build(project, device, night)
                if manifest := built.packed.manifest:
                    loss = baseline.check_loss(project.ledger, manifest, night)
        problems = [*list_collapses(night), check_failures(project.ledger, night, new_keys), loss]
        night.problem = "\n".join(filter(None, problems)) or None
        if night.problem:
            log_summary(night.problem)
        if crawled and crawled.outage:  # Only now: the other work does not depend on the sites.
            raise UserError(crawled.outage)
        night.error, night.exit_code = None, EXIT_FLAGGED if night.problem else 0
    return night, "\n".join(str(summary) for summary in (crawled, built) if summary)


def _crawl(
    project: Project, sites: Sequence[str], since: date | None, night: Night
) -> CrawlSummary:
    time_limit_s = project.config.refresh.max_crawl_hours * 3600
    crawled = crawl(project, sites, since=since, time_limit_s=time_limit_s, backfill=False)
    for site in crawled.sites:
        night.sites[site.name] = SiteNight(
            new=site.counts.get("new", 0),
            updated=site.counts.get("updated", 0),
            collapsed=site.collapsed,
            problem=site.problem,
            counts=site.counts,
            reasons=site.reasons,
            first_failures=site.first_failures,
            unfinished=site.unfinished,
        )
    log_summary(crawled)
    return crawled


def _build(project: Project, device: str, night: Night) -> FeaturesSummary:
    project.ledger.articles.retry(PASSING, MAX_ATTEMPTS)
    barred_count = _count_barred_copies(project)
    built = features(project, device, allow_all_failed=True)
    night.erased += _count_barred_copies(project) - barred_count  # `pack` has erased them.
    if project.config.refresh.drop_raw_video:
        drop_raw_videos(project)
    night.extracted, night.video_s = built.extracted.outcomes.passed, built.extracted.video_s
    night.dropped = group_by_state(
        (built.filtered.dropped + built.extracted.outcomes.dropped).items()
    )
    if manifest := built.packed.manifest:
        night.snapshot = manifest.snapshot
        night.samples = {name: split.samples for name, split in manifest.splits.items()}
    log_summary(built)
    return built


def _count_barred_copies(project: Project) -> int:
    return sum(
        count
        for state, reason, _, count in project.ledger.articles.tally()
        if (state, reason) == ("rejected", COPY_OF_REMOVED)
    )


@contextmanager
def _withdraw_on_failure(project: Project) -> Iterator[None]:
    """The night's opt-outs leave the dataset even if it cannot be packed."""
    try:
        yield
    except Exception:
        try:
            withdraw_unpublished(project)
        except Exception as error:  # The night's own error takes precedence.
            log.warning("warning: Opted-out articles may still be published: %s", error)
        raise
