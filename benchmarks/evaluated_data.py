"""Benchmark input: a DATA folder with articles of MLASK's mean lengths and an evaluated run."""

import json
from collections.abc import Iterator
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from itertools import islice
from pathlib import Path

import numpy as np

from pipeline.ledger import Article, article_key
from pipeline.ledger.spans import Position
from pipeline.project import Project, open_project
from pipeline.store import Store
from pipeline.training.runs import Record, Run
from pipeline.training.settings import TrainSettings
from shards import Dataset, Feature, Metadata, Sample, Shard, SplitName, publish, write_shard
from tests.support.media import cut_frame, ffmpeg, make_video

SHARES: dict[SplitName, float] = {"train": 0.88, "dev": 0.06, "test": 0.06}
SHARD_SAMPLES = 205
VIDEO_S = 86
WORDS = ("vláda", "schválila", "rozpočet,", "na", "příští", "rok.", "řekl", "ministr", "dnes")
FIRST_DAY = datetime(2016, 9, 1, tzinfo=UTC)
FEATURES = {"frame.vit_b32": Feature(dim=768, weights="sha256:generated", precision="fp32")}


def model_article(project: Project) -> Article:
    """What all articles share: a stored video and a cover."""
    store, part, video = Store(project.root), project.root / "part.mp4", project.root / "video.mp4"
    make_video(part, seconds=10, size="1280x720", options=("-preset", "superfast"))
    ffmpeg("-stream_loop", -1, "-i", part, "-t", VIDEO_S, "-c", "copy", video)
    store.add_video(digest := "0" * 64, video)
    return Article(
        key="",
        source_id="",
        state="extracted",
        origin="import",
        language="cs",
        duration_s=VIDEO_S,
        video=project.stored(video),
        video_digest=digest,
        cover_digest=store.add_cover(cut_frame(part, 5, project.root / "cover.jpg")),
    )


def articles(model: Article, count: int) -> Iterator[Article]:
    rng = np.random.default_rng(0)
    words = rng.choice(WORDS, 5_000).tolist()
    for number in range(count):
        lengths = np.ceil(rng.gamma((16, 6, 2), (11 / 16, 33 / 6, 277 / 2))).astype(int)
        title, abstract, body = (" ".join(words[number % 999 :][:length]) for length in lengths)
        yield replace(
            model,
            key=article_key(str(number)),
            source_id=str(number),
            published=(FIRST_DAY + timedelta(days=2000 * (number / count) ** 0.7)).isoformat(),
            title=title,
            abstract=abstract,
            body=body,
        )


def sample_of(article: Article) -> Sample:
    """With no cover, features or body: the report reads only a gallery's worth of samples."""
    rng = np.random.default_rng(int(article.source_id))
    labels = (0.55 + np.cumsum(rng.normal(0, 0.03, VIDEO_S))).clip(0, 1).astype(np.float32)
    fields = {name: getattr(article, name) for name in ("key", "source_id", "published", "title")}
    best = int(labels.argmax())
    metadata = Metadata(**fields, language="cs", duration_s=VIDEO_S, best_frame=best)
    return Sample(metadata, None, {"labels": labels})


def add_shard(project: Project, members: list[Article]) -> Shard:
    shard = write_shard(project.dataset_dir, map(sample_of, members))
    assert shard is not None
    for article in members:
        project.ledger.articles.offer(article)
    times = (int(datetime.fromisoformat(each.published or "").timestamp()) for each in members)
    positions = list(map(Position, times, (each.key for each in members), strict=True))
    project.ledger.spans.add(shard, positions, None)
    return shard


def add_run(project: Project, dataset: Dataset) -> None:
    """An evaluated run, whose choices are one more frame to decode for each card."""
    record = Record(
        preset="mlask",
        snapshot=dataset.manifest.snapshot,
        split_generation=0,
        features=FEATURES,
        inputs={},
        settings=TrainSettings(),
        started=FIRST_DAY,
    )
    (run := Run(project.runs_dir / "mlask-1", record)).update()
    lines = (
        json.dumps({"key": entry.key, "text": entry.title, "frame": number % VIDEO_S})
        for number, entry in enumerate(dataset.entries("test"))
    )
    (run.folder / "predictions-test.jsonl").write_text("\n".join(lines))


def generate(data: Path, count: int) -> None:
    with open_project(data, mode="create") as project, project.ledger.transaction():
        stream = articles(model_article(project), count)
        splits: dict[SplitName, list[Shard]] = {}
        for split, share in SHARES.items():
            own = islice(stream, round(count * share))
            while members := list(islice(own, SHARD_SAMPLES)):
                splits.setdefault(split, []).append(add_shard(project, members))
        publish(project.dataset_dir, FEATURES, splits)
        add_run(project, Dataset(project.dataset_dir))
