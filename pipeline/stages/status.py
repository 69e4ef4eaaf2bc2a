"""The articles' states, the dataset, the last night, disk use, and what needs attention."""

import shutil
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import starmap
from typing import Any

from pipeline.ledger import STATES, USABLE, State
from pipeline.project import Project
from pipeline.stages.disk_usage import DiskUsage, measure_disk_usage
from pipeline.stages.nights import Night, read_last_night
from shards import Dataset, Manifest
from shards.reader import MANIFEST

_NEXT_STEP = {
    "found": "awaiting `crawl`",
    "fetched": "awaiting `filter`",
    "accepted": "awaiting `extract`",
    "extracted": "awaiting `pack`",
}


@dataclass(frozen=True, slots=True)
class Status:
    reasons: dict[State, Counter[str | None]]
    manifest: Manifest | None
    refused_revisions: dict[str, int]
    overdue_opt_out_count: int
    unmonitored_sites: dict[str, int]
    last_night: Night | None
    disk_usage: dict[str, DiskUsage]
    free_bytes: int

    def as_dict(self) -> dict[str, Any]:
        manifest = self.manifest
        return {
            "articles": sum(reasons.total() for reasons in self.reasons.values()),
            "states": {state: reasons.total() for state, reasons in self.reasons.items()},
            "reasons": {
                state: {reason: count for reason, count in reasons.most_common() if reason}
                for state, reasons in self.reasons.items()
                if any(reasons)
            },
            "dataset": manifest
            and {
                "snapshot": manifest.snapshot,
                "splits": {name: split.samples for name, split in manifest.splits.items()},
                "features": {name: each.model_dump() for name, each in manifest.features.items()},
            },
            "refused_revisions": self.refused_revisions,
            "overdue_opt_outs": self.overdue_opt_out_count,
            "unmonitored_sites": self.unmonitored_sites,
            "last_night": self.last_night and self.last_night.model_dump(mode="json"),
            "disk": {kind: usage._asdict() for kind, usage in self.disk_usage.items()},
            "free_bytes": self.free_bytes,
        }

    def __str__(self) -> str:
        lines = [*self._describe_articles(), *self._describe_dataset(), self._describe_disk_usage()]
        if self.last_night:
            lines += map(_drop_control_characters, str(self.last_night).splitlines())
        if self.overdue_opt_out_count:
            lines.append(describe_overdue_opt_outs(self.overdue_opt_out_count))
        lines += starmap(describe_unmonitored_site, self.unmonitored_sites.items())
        return "\n".join(lines)

    def _describe_articles(self) -> list[str]:
        lines = []
        for state, reasons in self.reasons.items():
            lines.append(f"{reasons.total():>9,}  {state} {_NEXT_STEP.get(state, '')}".rstrip())
            lines += [
                f"{count:>13,}  {reason}" for reason, count in reasons.most_common() if reason
            ]
        if refused := self.refused_revisions:
            counts = ", ".join(f"{count:,} {reason}" for reason, count in refused.items())
            lines.append(f"Articles that kept their stored revision: {counts}.")
        return lines

    def _describe_dataset(self) -> list[str]:
        if self.manifest is None:
            return ["No dataset yet: `newsreel features` builds it."]
        lines = [f"{self.manifest}."]
        for name, feature in self.manifest.features.items():
            lines.append(
                f"  {name}: {feature.dim} wide, {feature.precision}, {feature.weights[:19]}"
            )
        if untrained := self.manifest.untrained_features:
            lines.append(f"From untrained weights, so not real features: {', '.join(untrained)}.")
        return lines

    def _describe_disk_usage(self) -> str:
        sizes = ", ".join(
            f"{kind} {'~' if usage.is_estimate else ''}{usage.bytes / 1e6:,.1f}"
            for kind, usage in self.disk_usage.items()
        )
        return f"Disk use in MB: {sizes}; {self.free_bytes / 1e6:,.0f} free."


def status(project: Project) -> Status:
    reasons: dict[State, Counter[str | None]] = defaultdict(Counter)
    tally = project.ledger.articles.tally()
    for state, reason, _, count in tally:
        reasons[state][reason] += count
    published = (project.dataset_dir / MANIFEST).exists()
    return Status(
        {state: reasons[state] for state in STATES if state in reasons},
        Dataset(project.dataset_dir).manifest if published else None,
        project.ledger.overview.count_refused_revisions(),
        count_overdue_opt_outs(project),
        count_unmonitored_articles(project, tally),
        read_last_night(project.nights_dir),
        measure_disk_usage(project.root),
        shutil.disk_usage(project.root).free,
    )


def count_overdue_opt_outs(project: Project) -> int:
    return project.ledger.opt_outs.count_overdue(project.config.refresh.grace_s)


def describe_overdue_opt_outs(count: int) -> str:
    return (
        f"Opted-out articles due for erasure: {count:,}. Their files and old snapshots keep them "
        "until `newsreel crawl` or `newsreel refresh` confirms the opt-out, or `newsreel remove` "
        "names them."
    )


def count_unmonitored_articles(
    project: Project, tally: list[tuple[State, str | None, str | None, int]] | None = None
) -> dict[str, int]:
    """By site, the usable articles of the crawled sites that are no longer crawled."""
    counts = Counter[str]()
    for state, _, site, count in tally or project.ledger.articles.tally():
        if state in USABLE and site and site not in project.config.sites:
            counts[site] += count
    return {site: n for site, n in counts.items() if project.ledger.pages.has_articles(site)}


def describe_unmonitored_site(site: str, article_count: int) -> str:
    return (
        f"{site} is no longer crawled. Its {article_count:,} articles stay published, and its "
        "opt-outs will no longer be seen. Add it again with `newsreel crawl --site URL`, or "
        "`newsreel remove` its articles, which `newsreel status --items` lists."
    )


def items(project: Project) -> Iterator[dict[str, str | None]]:
    for state in STATES:
        for item in project.ledger.overview.items(state):
            for file in ("video", "cover"):
                item[file] = (stored := item[file]) and str(project.source(stored))
            yield item


def describe_item(item: dict[str, str | None]) -> str:
    fields = [item[name] for name in ("key", "state", "source_id", "reason", "detail")]
    if reason := item["revision_reason"]:
        fields += [f"revision refused: {reason}", item["revision_detail"]]
    return _drop_control_characters("  ".join(filter(None, fields)))


def _drop_control_characters(line: str) -> str:
    return "".join(filter(str.isprintable, line))  # A page's own text must not drive the terminal.
