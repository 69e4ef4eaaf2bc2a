"""The pack stage: writes the shards that are new or outdated, and publishes a snapshot."""

from dataclasses import dataclass

from pipeline.errors import UserError
from pipeline.ledger.spans import Span
from pipeline.progress import progress
from pipeline.project import Project
from pipeline.stages.announce import announce
from pipeline.stages.deduplicate import deduplicate
from pipeline.stages.deletion import run_deletion
from pipeline.stages.pack import future_dates, layout, leaks, splits
from pipeline.stages.pack.packer import Packer
from pipeline.stages.pack.splits import Boundaries
from pipeline.stages.recipes import Recipes
from pipeline.stages.remove import replay_removals
from pipeline.store import Store
from shards import SPLITS, Manifest, Shard, SplitName, publish
from shards.atomic import sweep_drafts


class NotExtractedError(UserError):
    """Packing now would drop articles from the dataset that `extract` will bring back."""


@dataclass(frozen=True, slots=True)
class PackSummary:
    manifest: Manifest | None  # None while no article has come this far.
    shards_written: int = 0
    duplicates: int = 0
    notice: str | None = None
    withheld_count: int = 0

    def __str__(self) -> str:
        if self.manifest is None:
            return "Pack: there is nothing to pack. `newsreel status` shows why."
        dropped = f"{self.duplicates:,} rejected as duplicates, " if self.duplicates else ""
        if self.withheld_count:
            dropped += f"{self.withheld_count:,} withheld from dev and test, "
        line = f"Pack: {dropped}{self.shards_written:,} shards written. {self.manifest}."
        return f"{line}\n  {self.notice}" if self.notice else line


def pack(project: Project, *, resplit: bool = False) -> PackSummary:
    ledger = project.ledger
    replay_removals(project)
    recipes = Recipes.recall(ledger)
    _require_extracted(project)
    if recipes is None or not (
        project.dataset_dir.exists() or ledger.articles.count("extracted", "packed")
    ):
        run_deletion(project)
        return PackSummary(None)

    sweep_drafts(project.dataset_dir)
    with ledger.transaction():
        future_dates.repair_future_dates(ledger)
    duplicates = deduplicate(project).dropped.total()
    _require_extracted(project)  # That may have met a damaged file.
    boundaries = _move_boundaries(project, resplit)
    written = _write_shards(project, recipes, boundaries)
    by_split: dict[SplitName, list[Shard]] = {name: [] for name in SPLITS}
    dated = dict.fromkeys(SPLITS, 0)
    for span in ledger.spans.all():
        split = span.split or boundaries.split_of(span.first)
        by_split[split].append(span.shard)
        dated[split] += 0 if span.split else span.shard.samples
    generation = ledger.recall("split_generation") or 0
    features = recipes.describe_features(Store(project.root))
    manifest = publish(project.dataset_dir, features, by_split, split_generation=generation)
    run_deletion(project)
    announce(project, manifest)
    withheld_count = len(ledger.targets.list_withheld())
    return PackSummary(manifest, written, duplicates, _size_notice(project, dated), withheld_count)


def _require_extracted(project: Project) -> None:
    table = project.ledger.spans
    if waiting := table.count_unsettled("fetched", "accepted"):
        raise NotExtractedError(
            f"{waiting:,} articles of the dataset have yet to be extracted again. "
            "Run `newsreel features`."
        )
    # As when a new extractor finds the disk with the videos unmounted.
    failed = table.count_unsettled("failed")
    if failed > 1 and 2 * failed > sum(span.shard.samples for span in table.all()):
        raise UserError(
            f"{failed:,} articles, most of the dataset, have failed, so it was left as it is. "
            "`newsreel status --items` says why. Then run `newsreel features --retry`, or "
            "`newsreel remove` them."
        )


def _move_boundaries(project: Project, resplit: bool) -> Boundaries:
    ledger = project.ledger
    earlier = Boundaries.recall(ledger)
    with ledger.transaction():
        max_bytes = project.config.pack.shard_mb * 1e6
        if resplit:
            future_dates.forget_former_train_articles(ledger)
        boundaries = leaks.advance_without_leaks(project, Boundaries() if resplit else earlier)
        boundaries.remember(ledger)
        moved_back = any(new < old for new, old in zip(boundaries, earlier, strict=True))
        displaced = ledger.spans.has_displaced_article(earlier.train_until)
        if moved_back or displaced or ledger.spans.has_reassigned_article():
            ledger.remember("split_generation", (ledger.recall("split_generation") or 0) + 1)
        for span in layout.to_dissolve(ledger.spans.all(), boundaries, max_bytes):
            ledger.spans.dissolve(span.shard.path)
    return boundaries


def _write_shards(project: Project, recipes: Recipes, boundaries: Boundaries) -> int:
    table = project.ledger.spans
    outdated = table.outdated()
    stale = [span for span in table.all() if span.shard.path in outdated or _is_lost(project, span)]
    total = project.ledger.articles.count("extracted") + sum(span.shard.samples for span in stale)
    with progress("Packing", "samples", total) as advance:
        packer = Packer(project, recipes, advance)
        for span in stale:
            packer.rewrite(span)
        held_out = max(splits.wanted_sizes(table.count_dated(), project.config.split).values())
        for run in layout.runs_by_date(table.unpacked(None), table.all(), boundaries, held_out):
            packer.write(run, None)
        for split in SPLITS:
            packer.write(table.unpacked(split), split)
    if packer.damaged:
        raise NotExtractedError(f"{packer.damaged[0]}. Run `newsreel features` to make it again.")
    return packer.written


def _is_lost(project: Project, span: Span) -> bool:
    tar, index = (project.dataset_dir / path for path in (span.shard.path, span.shard.index_path))
    return not (index.is_file() and tar.is_file() and tar.stat().st_size == span.shard.bytes)


def _size_notice(project: Project, sizes: dict[SplitName, int]) -> str | None:
    settings = project.config.split
    wanted = {} if settings.dev_from else splits.wanted_sizes(sum(sizes.values()), settings)
    short = [
        f"{name} has {sizes[name]:,} of {n:,}" for name, n in wanted.items() if 2 * sizes[name] < n
    ]
    return (
        f"Too few samples are held out ({', '.join(short)}), because no article may leave train. "
        "`newsreel pack --resplit` starts afresh."
        if short
        else None
    )
