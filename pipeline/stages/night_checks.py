"""Decides whether a night is flagged: a collapsed site, failing videos, or lost samples."""

from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path

from pipeline.ledger import Ledger, State
from pipeline.stages.nights import Counts, Night
from shards import DatasetError, Manifest, Shard
from shards.reader import Folder
from shards.writer import readable_manifest

MAX_LOST_SHARE = 0.2


class Baseline:
    """The samples that are published before a night changes the dataset."""

    def __init__(self, dataset_directory: Path) -> None:
        self._dataset = Folder(dataset_directory)
        manifest = readable_manifest(dataset_directory)
        # Read now, because an erasure or pruning deletes the index parts.
        self._keys = {
            shard: self._read_keys(shard) for shard in (manifest.shards if manifest else ())
        }

    def check_loss(self, ledger: Ledger, manifest: Manifest, night: Night) -> str | None:
        """Set `night.lost`, and return the problem if its share exceeds MAX_LOST_SHARE."""
        old_shards, new_shards = self._keys.keys(), set(manifest.shards)
        keys = {key for shard in old_shards - new_shards for key in self._keys[shard]}
        for shard in new_shards - old_shards if keys else ():
            keys.difference_update(self._read_keys(shard))
        lost = Counter(
            (article.state, article.reason)
            for article in filter(None, map(ledger.articles.get, keys))
            if article.phase not in ("removed", "barred")
        )
        night.lost = group_by_state(lost.items())
        sample_count = sum(shard.samples for shard in old_shards) - (len(keys) - lost.total())
        if lost.total() <= MAX_LOST_SHARE * sample_count:
            return None
        return (
            f"The snapshot lost {lost.total():,} of its {sample_count:,} samples: "
            f"{_describe_counts(night.lost)}."
        )

    def _read_keys(self, shard: Shard) -> list[str]:
        with suppress(DatasetError):  # `pack` writes a damaged index part again.
            return self._dataset.index_keys(shard.path)
        return []


def list_collapses(night: Night) -> list[str]:
    return [
        f"the yield of {name} collapsed. {site.problem}"
        for name, site in night.sites.items()
        if site.collapsed
    ]


def list_new_keys(ledger: Ledger) -> list[str]:
    """The articles that await their first attempt at `filter` and `extract`."""
    articles = ledger.articles.in_state("fetched", "accepted")
    return [article.key for article in articles if not (article.ever_packed or article.attempts)]


def check_failures(ledger: Ledger, night: Night, new_keys: Sequence[str]) -> str | None:
    """The problem, if most of the new videos failed. A retry that fails again does not count."""
    download_count = sum(site.first_failures for site in night.sites.values())
    articles = map(ledger.articles.require, new_keys)
    reasons = Counter(article.reason for article in articles if article.state == "failed")
    failure_count, video_count = download_count + reasons.total(), download_count + len(new_keys)
    if 2 * failure_count <= video_count:
        return None
    causes = [f"{download_count:,} in download"] if download_count else []
    causes += [f"{count:,} with {reason}" for reason, count in reasons.most_common()]
    return (
        f"{failure_count:,} of {video_count:,} new videos failed: {', '.join(causes)}. "
        "`newsreel status --items` lists them."
    )


def group_by_state(counts: Iterable[tuple[tuple[State, str | None], int]]) -> Counts:
    grouped: Counts = {}
    for (state, reason), count in sorted(counts, key=lambda item: -item[1]):
        grouped.setdefault(state, {})[reason or "none"] = count
    return grouped


def _describe_counts(counts: Counts) -> str:
    return ", ".join(
        f"{count:,} {state} ({reason})"
        for state, reasons in counts.items()
        for reason, count in reasons.items()
    )
