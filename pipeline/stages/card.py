"""The dataset card: what a snapshot holds, under the header that Hugging Face `datasets` reads."""

import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from typing import Any

from crawlers.moments import unix_time
from pipeline.config import FilterSettings
from pipeline.project import Project
from shards import DatasetError, Entry, Manifest, Shard
from shards.atomic import write_atomically
from shards.manifest import UNTRAINED
from shards.reader import Folder
from shards.snapshots import get_card_path

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
# Declared, as `datasets` would guess them from five samples and fail where those have only nulls.
_METADATA_TYPES = {
    **dict.fromkeys(("key", "source_id", "url", "site", "language", "published"), "string"),
    **dict.fromkeys(("title", "abstract", "body", "transcript"), "string"),
    "duration_s": "float64",
    "best_frame": "int64",
}


def write_card(project: Project, manifest: Manifest) -> None:
    """Write the snapshot's card, and the same as the dataset's README, unless they are current."""
    text = _describe(project, manifest)
    cards = {
        get_card_path(manifest.snapshot): text,
        # JSON is YAML, and leaves no value to be read as anything but itself.
        "README.md": f"---\n{json.dumps(_header(manifest), indent=1)}\n---\n\n{text}",
    }
    for name, card in cards.items():
        path, content = project.dataset_dir / name, card.encode()
        if not path.is_file() or path.read_bytes() != content:
            write_atomically(path, content)


def _header(manifest: Manifest) -> dict[str, Any]:
    # Files by name, as the folder also holds the shards of older snapshots. An empty split is
    # an error to `datasets`.
    files = [
        {"split": name, "path": [shard.path for shard in split.shards]}
        for name, split in manifest.splits.items()
        if split.shards
    ]
    return {
        "task_categories": ["summarization"],
        "tags": ["newsreel", "webdataset"],
        "configs": [{"config_name": "default", "data_files": files}],
        "dataset_info": {"features": _columns(manifest)},
    }


def _columns(manifest: Manifest) -> list[dict[str, Any]]:
    metadata = [{"name": name, "dtype": dtype} for name, dtype in _METADATA_TYPES.items()]
    frames = [name for name in manifest.features if name.startswith("frame.")]
    vectors = {name.replace("frame", "cover", 1): "float16" for name in frames}
    vectors |= {"labels": "float32"} if frames else {}
    return [
        {"name": "__key__", "dtype": "string"},
        {"name": "__url__", "dtype": "string"},
        {"name": "json", "struct": metadata},
        {"name": "cover.jpg", "dtype": "image"},
        *({"name": f"{name}.npy", "list": {"list": "float16"}} for name in manifest.features),
        *({"name": f"{name}.npy", "list": dtype} for name, dtype in vectors.items()),
    ]


def _describe(project: Project, manifest: Manifest) -> str:
    size_mb = sum(shard.bytes for shard in manifest.shards) / 1e6
    sections = {
        f"# News articles with video, snapshot {manifest.snapshot}": (
            f"{manifest.sample_count:,} samples in WebDataset shards ({size_mb:,.1f} MB), built "
            "with newsreel. `manifest.json` lists the shards of the latest snapshot, and "
            "`snapshots/` those of each. The texts and covers belong to their publishers."
        ),
        "## Splits": _splits(project, manifest),
        "## Sources": _sources(project, manifest),
        "## Rules": "\n".join(f"- {rule}" for rule in _rules(project.config.filter)),
        "## Features": _features(manifest),
    }
    return "\n".join(f"{heading}\n\n{text}\n" for heading, text in sections.items())


def _splits(project: Project, manifest: Manifest) -> str:
    spans = {span.shard.path: span for span in project.ledger.spans.all()}
    rows = []
    for name, split in manifest.splits.items():
        own = [spans[shard.path] for shard in split.shards if shard.path in spans]
        ends = [position.published_s for span in own for position in (span.first, span.last)]
        others = _read_entries(project, (each for each in split.shards if each.path not in spans))
        ends += [time_s for entry in others if (time_s := unix_time(entry.published)) is not None]
        dates = f"{_day(min(ends))} to {_day(max(ends))}" if ends else ""
        rows.append((name, f"{split.samples:,}", dates))
    return _table(("Split", "Samples", "Published (UTC)"), rows)


def _sources(project: Project, manifest: Manifest) -> str:
    packed: Counter[str | None] = Counter()
    noted = 0
    for state, reason, site, count in project.ledger.articles.tally():
        if state == "packed":
            packed[site] += count
            noted += count if reason else 0
    if packed.total() != manifest.sample_count:  # Published articles are being processed again.
        packed = Counter(entry.site for entry in _read_entries(project, manifest.shards))
    rows = [(_plain(site or "Imported"), f"{count:,}") for site, count in packed.most_common()]
    note = f"\n\n{noted:,} samples of an imported release are kept although they break a rule."
    return _table(("Source", "Samples"), rows) + (note if noted else "")


def _read_entries(project: Project, shards: Iterable[Shard]) -> Iterator[Entry]:
    """For a snapshot that `pack` did not publish, and that the ledger does not describe."""
    for shard in shards:
        with suppress(DatasetError):  # Damage must not hold up an erasure; `verify` reports it.
            yield from Folder(project.dataset_dir).index_of(shard)


def _rules(settings: FilterSettings) -> list[str]:
    article_rules = [
        f"An abstract of {settings.min_abstract_words:,} to {settings.max_abstract_words:,} words.",
        f"A body of {settings.min_body_words:,} to {settings.max_body_words:,} words.",
        "A cover picture.",
    ]
    language = settings.language or "the one that its site declares (any for an import)"
    return [
        f"A video of at most {settings.max_video_s:g} s, resampled to 25 fps and 1280x720.",
        f"A publication date, and a title of at least {settings.min_title_words:,} words.",
        *(article_rules if settings.profile == "article" else ()),
        f"Language: {language}, as langid 1.1.6 judges it.",
        f"Near-duplicates are {'left out' if settings.drop_duplicates else 'kept'}.",
    ]


def _features(manifest: Manifest) -> str:
    rows = [
        (_plain(name), str(feature.dim), feature.precision, feature.weights)
        for name, feature in manifest.features.items()
    ]
    warning = f"\n\n**Features from {UNTRAINED} weights are not real features.**"
    table = _table(("Extractor", "Width", "Precision", "Weights"), rows)
    return table + (warning if manifest.untrained_features else "")


def _table(header: tuple[str, ...], rows: list[Any]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in (header, ["---"] * len(header), *rows))


def _plain(text: str) -> str:
    """Text that Markdown shows as it is."""
    return re.sub(r"[\\`*\[\]<>|&~]", r"\\\g<0>", " ".join(text.split()))


def _day(epoch_s: int) -> str:
    return (_EPOCH + timedelta(seconds=epoch_s)).date().isoformat()
