"""The filter stage: applies the rules to each article's text, then to the length of its video."""

from collections.abc import Generator
from contextlib import closing
from dataclasses import replace
from itertools import islice

from extractors.hardware import usable_cores
from pipeline import rules
from pipeline.errors import ArticleError
from pipeline.identifier import identify_language
from pipeline.language import ANY, primary_language
from pipeline.ledger import Article, Event, State
from pipeline.media.probe import probe
from pipeline.media.resample import resampled_duration_s
from pipeline.progress import progress
from pipeline.project import RULES_CHANGED, Project
from pipeline.runner import run_in_threads
from pipeline.stages.outcomes import Outcomes

_ROWS_PER_TRANSACTION = 500


def filter_articles(project: Project) -> Outcomes:
    outcomes = Outcomes()
    decide_again(project, outcomes)
    with progress("Filtering", "articles", project.ledger.articles.count("fetched")) as advance:
        for _ in decide_fetched(project, outcomes):
            advance(1)
    outcomes.raise_if_all_failed(project.ledger)
    return outcomes


def decide_again(project: Project, outcomes: Outcomes) -> None:
    """Apply changed rules to what is stored, and accept dates that have come. No file is read."""
    ledger = project.ledger
    for position in ledger.spans.list_rejected(rules.DATE_IN_FUTURE, rules.get_latest_date_s()):
        _reconsider(project, ledger.articles.require(position.key), outcomes)
    if not ledger.recall(RULES_CHANGED):
        return
    states: tuple[State, ...] = ("found", "accepted", "extracted", "packed", "rejected")
    articles = ledger.articles.in_state(*states)
    with progress("Applying the new rules", "articles", ledger.articles.count(*states)) as advance:
        while batch := list(islice(articles, _ROWS_PER_TRANSACTION)):
            with ledger.transaction():
                for article in batch:
                    _reconsider(project, article, outcomes)
            advance(len(batch))
    ledger.remember(RULES_CHANGED, False)


def decide_fetched(project: Project, outcomes: Outcomes) -> Generator[Article | None]:
    """Yield each fetched article once it is accepted, and None for each that is not."""
    ledger = project.ledger

    def judge(article: Article) -> tuple[Article, rules.Rejection | None]:
        # A page's claim about its video gives way to the file.
        measured = article if article.video_digest else replace(article, duration_s=None)
        rejection = rules.check_article(measured, project.config.filter)
        if rejection and article.origin != "release":
            return article, rejection
        if measured.duration_s is None:
            measured = replace(article, duration_s=_duration_s(project, article))
        measured = replace(measured, language=_language(project, article))
        too_long = rules.check_duration(measured.duration_s, project.config.filter.max_video_s)
        return measured, rejection or too_long

    fetched = ledger.articles.in_state("fetched")
    with closing(run_in_threads(judge, fetched, usable_cores())) as verdicts:
        for article, verdict in verdicts:
            with ledger.transaction():
                accepted = _record(project, article, verdict, outcomes)
            yield accepted


def _record(
    project: Project,
    article: Article,
    verdict: tuple[Article, rules.Rejection | None] | ArticleError,
    outcomes: Outcomes,
) -> Article | None:
    articles = project.ledger.articles
    if isinstance(verdict, ArticleError):
        outcomes.drop(project.ledger, article, verdict)
        return None
    article, rejection = verdict
    articles.update(article.key, duration_s=article.duration_s, language=article.language)
    articles.apply(Event.ACCEPT, article.key)
    article = replace(article, state="accepted")
    if not _apply(project, article, rejection, outcomes):
        return None
    outcomes.passed += 1
    return article


def _reconsider(project: Project, article: Article, outcomes: Outcomes) -> None:
    if article.state == "rejected" and article.reason not in rules.REASONS:
        return
    rejection = rules.check_article(article, project.config.filter)
    needs_cover = project.config.filter.profile == "article"
    is_coverless = needs_cover and article.video_digest and not article.cover_digest
    if not rejection and (article.state == "rejected" or is_coverless):
        lacks_media = not article.raw_video or (needs_cover and not article.raw_cover)
        is_to_crawl = article.origin == "crawl" and lacks_media
        event = Event.REQUEST_MEDIA if is_to_crawl else Event.FILTER_AGAIN
        project.ledger.articles.apply(event, article.key)
    elif rejection and article.state == "rejected":
        project.ledger.articles.apply(Event.REJECT, article.key, rejection.reason, rejection.detail)
    else:
        _apply(project, article, rejection, outcomes)


def _apply(
    project: Project, article: Article, rejection: rules.Rejection | None, outcomes: Outcomes
) -> bool:
    """Whether the article stays. One of a release always does, and keeps the reason as a note."""
    if rejection and (article.origin != "release" or rejection.reason == "date_missing"):
        outcomes.record(project.ledger, article, Event.REJECT, rejection.reason, rejection.detail)
        return False
    reason, detail = (rejection.reason, rejection.detail) if rejection else (None, None)
    project.ledger.articles.update(article.key, reason=reason, detail=detail, original_key=None)
    return True


def _duration_s(project: Project, article: Article) -> float | None:
    """None for a video on S3: `extract` measures it, so that it is fetched only once."""
    if article.raw_video is None:
        raise ArticleError("video_file_missing", "no video is named")
    video = project.source(article.raw_video)
    return None if video.is_remote else resampled_duration_s(probe(video.path))


def _language(project: Project, article: Article) -> str | None:
    wanted = primary_language(project.config.filter.language or article.site_language or ANY)
    if wanted != ANY:
        return wanted
    return identify_language(article.body or article.transcript or article.title or "")
