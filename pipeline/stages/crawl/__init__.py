"""The crawl stage: finds articles on sites and brings their text, cover and video into DATA."""

from collections.abc import Sequence
from datetime import date

from crawlers.errors import CrawlError
from crawlers.spider import crawl_sites
from pipeline.progress import progress
from pipeline.project import Project
from pipeline.stages.crawl.batches import batched_writes
from pipeline.stages.crawl.raw import sweep_incoming
from pipeline.stages.crawl.sites import (
    choose_sites,
    exclude_sampled_archives,
    forget_sampled_archives,
    forget_sites,
    remember_sampled_archive,
    remember_sites,
    wishes_for,
)
from pipeline.stages.crawl.store import LedgerStore
from pipeline.stages.crawl.summary import CrawlSummary, SiteSummary
from pipeline.stages.crawl.wish import Wish

__all__ = ["CrawlSummary", "SiteSummary", "choose_sites", "crawl", "forget_sites"]


def crawl(
    project: Project,
    sites: Sequence[str] = (),
    *,
    since: date | None = None,
    until: date | None = None,
    limit: int | None = None,
    retry: bool = False,
    time_limit_s: float | None = None,
    backfill: bool = True,
) -> CrawlSummary:
    """Crawl the sites with these URLs or names, or else all that the project knows.

    A site remembers its last `since`. What is left after `time_limit_s` stays queued.
    Without `backfill`, a site that only a `limit` has sampled gives only newer articles.
    Raises CrawlError for a mistake in the call, and when a first crawl finds nothing at all or all
    of its downloads fail for one cause.
    """
    wish = Wish(since, until, limit, retry)
    chosen = choose_sites(sites, project.config.sites)
    project.require_space()
    sweep_incoming(project)
    wishes = wishes_for(project, chosen, wish)
    if not backfill:
        wishes = exclude_sampled_archives(project, wishes)
    elif not (limit or until):
        forget_sampled_archives(project, chosen)
    is_new = {name: not project.ledger.pages.has_articles(name) for name in chosen}
    newly_named = remember_sites(project, chosen)

    with batched_writes(project.ledger) as batch, progress("Crawling", "pages") as advance:
        stores = [
            LedgerStore(project, name, site, wishes[name], batch, advance)
            for name, site in chosen.items()
        ]
        jobs = [*zip(chosen.values(), stores, strict=True)]
        reports = crawl_sites(jobs, project.config.crawl, time_limit_s=time_limit_s)
        summary = CrawlSummary(tuple(map(LedgerStore.close, stores, reports, strict=True)))

    for name, store in zip(chosen, stores, strict=True):
        if limit and is_new[name] and store.is_satisfied():
            remember_sampled_archive(project, name)
    is_finished = not any(site.unfinished for site in summary.sites)
    if is_finished and all(store.is_fruitless() for store in stores):
        has_articles = project.ledger.pages.has_articles
        forget_sites(project, [name for name in newly_named if not has_articles(name)])
        raise CrawlError(summary.problems)
    return summary
