"""From what the user typed to site entries, and which of them DATA remembers."""

import difflib
import logging
import time
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from datetime import date
from urllib.parse import urlsplit

from crawlers.addresses import host_of, is_front, page_address
from crawlers.errors import CrawlError
from crawlers.sites import NAMED_SITES, Site
from pipeline.project import Project
from pipeline.stages.crawl.rechecks import DAY_S
from pipeline.stages.crawl.wish import Wish

EXAMPLE = "https://news.example"
_SAMPLED_UNTIL = "sampled_until_s"

log = logging.getLogger(__name__)


def choose_sites(wanted: Sequence[str], configured: Mapping[str, Site]) -> dict[str, Site]:
    if not wanted and not configured:
        raise CrawlError(f"There is no site to crawl. Name one: newsreel crawl --site {EXAMPLE}")
    known = {**configured, **{n: s for n, s in NAMED_SITES.items() if n not in configured}}
    chosen: dict[str, Site] = {}
    for name, site in (_resolve(text.strip(), known) for text in wanted):
        if chosen.setdefault(name, site) != site:
            raise CrawlError(
                f"{chosen[name].url} and {site.url} are one site. Name it once, or give each "
                "part an entry of its own in the configuration."
            )
    return chosen or dict(configured)


def remember_sites(project: Project, sites: Mapping[str, Site]) -> list[str]:
    """Returns the names that are new to DATA."""
    remembered = project.ledger.recall("sites") or {}
    known = {**NAMED_SITES, **project.config.sites}
    entries = {}
    for name, site in sites.items():
        entries[name] = site.model_dump(mode="json", exclude_defaults=True)
        if name in known and not is_front(site.url):  # A deep address holds for one run.
            entries[name]["url"] = known[name].url
    project.ledger.remember("sites", remembered | entries)
    return [name for name in sites if name not in remembered]


def wishes_for(project: Project, names: Iterable[str], wish: Wish) -> dict[str, Wish]:
    """Each site keeps its last `since`, or the next night would fetch its whole archive."""
    days = project.ledger.recall("since") or {}
    wishes = dict.fromkeys(names, wish)
    if wish.since:
        project.ledger.remember("since", days | dict.fromkeys(wishes, wish.since.isoformat()))
        return wishes
    for name in sorted(wishes.keys() & days.keys()):
        since = date.fromisoformat(days[name])
        if wish.until and wish.until < since:  # The call asks for nothing but earlier days.
            continue
        log.info("%s is crawled from %s on. An earlier --since goes further back.", name, since)
        wishes[name] = replace(wish, since=since)
    return wishes


def exclude_sampled_archives(project: Project, wishes: Mapping[str, Wish]) -> dict[str, Wish]:
    """Keep a run without `since` out of the archives that only `--limit` has sampled."""
    starts = project.ledger.recall(_SAMPLED_UNTIL) or {}
    narrowed = dict(wishes)
    for name in sorted(wishes.keys() & starts.keys()):
        if wishes[name].since is None:
            log.info(
                "%s was sampled with --limit, so only newer articles are taken. `newsreel crawl` "
                "takes its archive.",
                name,
            )
            narrowed[name] = replace(wishes[name], not_before_s=starts[name])
    return narrowed


def remember_sampled_archive(project: Project, name: str) -> None:
    """A limit has left the rest of the site's archive, up to its newest known date."""
    starts = project.ledger.recall(_SAMPLED_UNTIL) or {}
    # Some pages give only the day, so the last 24 hours always count as new.
    start_s = min(project.ledger.pages.find_newest_time(name) + 1, int(time.time()) - DAY_S)
    project.ledger.remember(_SAMPLED_UNTIL, {name: start_s} | starts)


def forget_sampled_archives(project: Project, names: Collection[str]) -> None:
    if starts := project.ledger.recall(_SAMPLED_UNTIL):
        kept = {name: start_s for name, start_s in starts.items() if name not in names}
        project.ledger.remember(_SAMPLED_UNTIL, kept)


def forget_sites(project: Project, names: Sequence[str]) -> None:
    """Leave the sites with these names or URLs out of later crawls. Their articles stay."""
    remembered = project.ledger.recall("sites") or {}
    days = project.ledger.recall("since") or {}
    for text in names:
        name = text if text in remembered else host_of(page_address(text) or "")
        if remembered.pop(name, None) is None:
            known = ", ".join(remembered) or "none"
            raise CrawlError(f"There is no site {text!r} to forget. Remembered: {known}.")
        days.pop(name, None)
        forget_sampled_archives(project, [name])
    project.ledger.remember("sites", remembered)
    project.ledger.remember("since", days)


def _resolve(text: str, known: Mapping[str, Site]) -> tuple[str, Site]:
    if text in known:
        return text, known[text]
    url = page_address(text)
    if url is None:
        near = difflib.get_close_matches(text, known, n=1)
        guess = (
            near[0] if near else EXAMPLE if "://" in text or "." not in text else f"https://{text}"
        )
        raise CrawlError(
            f"{text!r} is neither an http(s) address nor the name of a site. Did you mean {guess}?"
        )
    if "@" in urlsplit(text).netloc:
        raise CrawlError("A site's address must hold no login: newsreel reads public pages only.")
    homes = {name: page_address(site.url) or "" for name, site in known.items()}
    names = [name for name, home in homes.items() if host_of(home) == host_of(url)]
    if not names:
        return host_of(url), Site(url=url)
    name = min(names, key=lambda name: homes[name] != url)
    if known[name].cookie and homes[name].startswith("https:"):  # Never in the clear.
        url = f"https:{url.partition(':')[2]}"
    return name, known[name] if homes[name] == url else known[name].model_copy(update={"url": url})
