"""What one crawl did, for programs and for people."""

from collections import Counter
from dataclasses import dataclass

# How a visit can end, in the order and the words in which it is reported.
ENDINGS = {
    "new": "new",
    "updated": "updated",
    "unchanged": "unchanged",
    "kept": "kept as they were",
    "rejected": "rejected",
    "failed": "failed",
    "opted_out": "opted out",
    "no_video": "without video",
    "duplicate": "under a second address",
    "out_of_range": "outside the dates",
    "removed": "removed earlier",
    "not_fetched": "not fetched",
}


@dataclass(frozen=True, slots=True, kw_only=True)
class SiteSummary:
    name: str
    counts: dict[str, int]  # Pages by the keys of ENDINGS.
    reasons: dict[str, int]  # Of those that were kept, rejected, failed, opted out or not fetched.
    opted_out: int  # Articles whose opt-out was first seen in this run.
    first_failures: int  # Articles whose download failed at its first attempt.
    collapsed: bool
    unreachable: bool  # Not one page or listing could be read.
    unfinished: bool  # The time limit stopped it.
    problem: str | None  # Why the site gave little or nothing, and what to try.

    def __str__(self) -> str:
        counts = {"new": 0} | self.counts
        endings = ", ".join(f"{counts[key]:,} {ENDINGS[key]}" for key in ENDINGS if key in counts)
        lines = [f"{self.name}: {sum(counts.values()):,} pages: {endings}"]
        if self.reasons:
            reasons = ", ".join(f"{reason} {count:,}" for reason, count in self.reasons.items())
            lines.append(f"Reasons: {reasons}")
        if self.opted_out:
            lines.append(f"Articles newly opted out: {self.opted_out:,}")
        if self.unfinished:
            lines.append("The time limit stopped it. The next run goes on.")
        if self.problem:
            lines.append(self.problem)
        return "\n  ".join(lines)


@dataclass(frozen=True, slots=True)
class CrawlSummary:
    sites: tuple[SiteSummary, ...]

    @property
    def counts(self) -> Counter[str]:
        return sum((Counter(site.counts) for site in self.sites), Counter())

    @property
    def collapsed(self) -> list[str]:
        """The names of the sites whose yield fell far below that of their earlier runs."""
        return [site.name for site in self.sites if site.collapsed]

    @property
    def problems(self) -> str:
        """The message for a run in which every site had one."""
        return "\n".join(f"{site.name}: {site.problem}" for site in self.sites)

    @property
    def outage(self) -> str | None:
        """The message for a run that reached none of its sites."""
        return self.problems if all(site.unreachable for site in self.sites) else None

    def __str__(self) -> str:
        return "\n".join(map(str, self.sites))
