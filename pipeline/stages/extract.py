"""The extract stage: resamples each accepted article's video and computes its features."""

import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from pipeline import rules
from pipeline.crew import Crew, LocalCrew
from pipeline.errors import ArticleError
from pipeline.featurizer import Featurizer
from pipeline.ledger import Article, Event
from pipeline.media.resample import StoredVideo
from pipeline.progress import progress
from pipeline.project import Project
from pipeline.runner import attempt
from pipeline.stages.outcomes import Outcomes
from pipeline.stages.precision_upgrade import upgrade_stored_features
from pipeline.stages.recipes import Recipes
from pipeline.store import Store
from pipeline.worker import Extracted, Job, prepare_video


@dataclass(slots=True)
class ExtractSummary:
    outcomes: Outcomes = field(default_factory=Outcomes)
    video_s: float = 0  # Of the videos that were computed, and not found in the store.
    elapsed_s: float = 0
    spent_s: dict[str, float] = field(default_factory=dict)
    notices: list[str] = field(default_factory=list)

    def __str__(self) -> str:
        lines = [f"Extract: {self.outcomes.describe('extracted')}."]
        if self.video_s:
            steps = ", ".join(
                f"{step} {s:,.1f} s" for step, s in Counter(self.spent_s).most_common()
            )
            lines.append(
                f"  {self.video_s:,.0f} s of video in {self.elapsed_s:,.1f} s: "
                f"{self.video_s / self.elapsed_s:,.2f} seconds of video per second."
            )
            lines.append(f"  Time, with steps overlapping: {steps}.")
        return "\n".join(lines + [f"  {notice}" for notice in self.notices])


def extract(
    project: Project, device: str = "auto", arriving: Iterable[Article | None] = ()
) -> ExtractSummary:
    """Extract the accepted articles, then those of `arriving` as the filter passes them."""
    started = time.monotonic()
    summary = ExtractSummary()
    articles = project.ledger.articles
    own_device = device if project.config.runner == "local" else "cpu"
    with Featurizer(project.config.extract, own_device, project.root) as featurizer:
        featurizer.store.sweep()
        if featurizer.networks.uncalibrated:
            for _ in arriving:  # Calibration picks its videos from all of them.
                pass
            with TemporaryDirectory(prefix="newsreel-") as scratch:
                featurizer.networks.calibrate(_videos(project, featurizer, Path(scratch)))
        upgrade_stored_features(project, featurizer)
        crew = _crew(project, featurizer, device)
        settings = project.config.extract
        Recipes(
            features=featurizer.features,
            arrays=featurizer.networks.recipes,
            transcript_model=settings.transcript_model if settings.transcript else None,
        ).adopt(project.ledger)

        total = articles.count("accepted") + (articles.count("fetched") if arriving else 0)
        with progress("Extracting", "articles", total) as advance:
            jobs = _jobs(project, arriving, advance)
            with closing(crew.run(jobs, advance)) as results:
                for job, result in results:
                    with project.ledger.transaction():
                        _record(project, featurizer, job, result, summary)
        summary.spent_s = crew.spent_s
        summary.notices = featurizer.networks.notices()
    summary.elapsed_s = time.monotonic() - started
    summary.outcomes.raise_if_all_failed(project.ledger)
    return summary


def _crew(project: Project, featurizer: Featurizer, device: str) -> Crew:
    if project.config.runner == "local":
        return LocalCrew(featurizer)
    from pipeline.cluster.crew import RayCrew

    return RayCrew(featurizer, device, project.config.ray)


def _jobs(
    project: Project, arriving: Iterable[Article | None], advance: Callable[[float], None]
) -> Iterator[Job]:
    for articles in (project.ledger.articles.in_state("accepted"), arriving):
        for article in articles:
            if article:
                project.require_space()
                yield _job(project, article)
            else:
                advance(1)


def _job(project: Project, article: Article) -> Job:
    config = project.config
    resampled = article.video_digest and Store(project.root).video_path(article.video_digest)
    raw_video = article.raw_video or ""
    is_download = article.origin == "crawl" and raw_video.startswith("raw/")
    return Job(
        key=article.key,
        video=project.source(raw_video),
        required_digest=Path(raw_video).stem if is_download else None,
        video_digest=article.video_digest,
        resampled=project.source(project.stored(resampled)) if resampled else None,
        cover=project.source(article.raw_cover) if article.raw_cover else None,
        cover_digest=article.cover_digest,
        needs_cover=config.filter.profile == "article",
        max_video_s=None if article.origin == "release" else config.filter.max_video_s,
        transcribe=config.extract.transcript and article.transcript is None,
        language=article.language,
    )


def _videos(project: Project, featurizer: Featurizer, scratch: Path) -> Iterator[StoredVideo]:
    """Distinct videos in the order of their keys, which is as good as random."""
    seen = set()
    for article in project.ledger.articles.in_state("packed", "extracted", "accepted"):
        prepare = partial(prepare_video, featurizer, scratch=scratch / article.key)
        result = attempt(prepare, _job(project, article))
        if not isinstance(result, ArticleError) and result[0] not in seen:
            seen.add(result[0])
            yield result[1]


def _record(
    project: Project,
    featurizer: Featurizer,
    job: Job,
    result: Extracted | ArticleError,
    summary: ExtractSummary,
) -> None:
    ledger = project.ledger
    article = ledger.articles.require(job.key)
    if isinstance(result, ArticleError):
        summary.outcomes.drop(ledger, article, result)
        return
    cover = result.cover_digest and featurizer.store.cover_path(result.cover_digest)
    is_in_place = result.video.path == job.video.path
    ledger.articles.update(
        job.key,
        duration_s=result.video.duration_s,
        video=article.raw_video if is_in_place else project.stored(result.video.path),
        video_digest=result.video_digest,
        cover=project.stored(cover) if cover else None,
        cover_digest=result.cover_digest,
    )
    ledger.articles.apply(Event.EXTRACT, job.key, article.reason, article.detail)
    if rejection := rules.check_duration(result.video.duration_s, job.max_video_s):
        summary.outcomes.record(ledger, article, Event.REJECT, rejection.reason, rejection.detail)
        return
    summary.outcomes.passed += 1
    summary.video_s += result.video.duration_s * result.computed
