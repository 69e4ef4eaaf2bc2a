"""Judges a visit to a stored article as a candidate revision. It never takes anything away.

The text and the media are judged apart, and each replaces the stored one only if it passes.
"""

from dataclasses import replace
from pathlib import PurePosixPath
from typing import Any

from crawlers.errors import OptOutError, PostponedError
from crawlers.media import MediaFetcher
from pipeline import rules
from pipeline.config import FilterSettings
from pipeline.language import ANY
from pipeline.ledger import USABLE, Article, Event
from pipeline.ledger.transitions import COPY_OF_REMOVED
from pipeline.project import Project
from pipeline.rules import Rejection
from pipeline.stages.crawl import candidates, raw, versions
from pipeline.stages.crawl.acquisition import HOST_CLOSED_REASONS, PAYWALLED, Case
from pipeline.stages.crawl.batches import Batch
from pipeline.stages.crawl.raw import Download, MediaKind
from pipeline.stages.crawl.records import Records
from pipeline.stages.removed_copies import find_removed_original

_CONTENT_FIELDS = (*versions.TEXT_FIELDS, "raw_video", "raw_cover")
_TOO_SHORT_REASONS = ("title_too_short", "abstract_too_short", "body_too_short")


def is_stored(article: Article) -> bool:
    """Whether the ledger holds a revision that a visit must not destroy."""
    return bool(article.raw_video or (article.ever_packed and article.title))


def _is_error_page(article: Article) -> bool:
    """Whether the stored text is too short for a story by any rule, as that of a soft 404 is."""
    if article.phase != "rejected" or article.reason not in _TOO_SHORT_REASONS:
        return False
    rejection = rules.check_article(article, FilterSettings(language=ANY))
    return rejection is not None and rejection.reason in _TOO_SHORT_REASONS


class Reviser:
    def __init__(self, project: Project, records: Records, batch: Batch) -> None:
        self._project = project
        self._ledger = project.ledger
        self._records = records
        self._batch = batch

    def is_same_story(self, known: Article, candidate: Article) -> bool:
        return (
            known.body == candidate.body is not None
            or candidates.is_same_story(known, candidate)
            or self._ledger.revisions.has_text(replace(candidate, key=known.key))
        )

    def is_protected(self, known: Article, candidate: Article) -> bool:
        """Whether the candidate is a revision. Otherwise it is taken in as a first one."""
        if not is_stored(known):
            return False
        is_real_story = _is_error_page(known) and not (
            self.is_same_story(known, candidate)
            or rules.check_article(candidate, self._project.config.filter)
        )
        return not is_real_story

    async def revise(self, case: Case, known: Article, media: MediaFetcher) -> None:
        story = case.story
        is_same_story = self.is_same_story(known, case.article)
        # An opt-out at another URL, such as the canonical one, binds only the same story.
        if story.opt_out and (is_same_story or story.opt_out.url == story.url):
            self._records.fail(case.page, story.opt_out, is_other_page=not is_same_story)
            return
        known = self._records.opt_outs.lift_after_visit(
            known, story.media_checks, is_other_page=not is_same_story
        )
        if known.phase == "opted_out":
            self._records.retry_later(case.page, "article")
            self._records.count("opted_out", known.reason, known.detail or "")
            return

        revision = replace(known, **{n: getattr(case.article, n) for n in versions.TEXT_FIELDS})
        if refusal := self._check_text(case, known, revision, is_same_story):
            self._records.refuse_revision(case.page, known, refusal)
            return
        if any(getattr(known, name) != getattr(revision, name) for name in versions.TEXT_FIELDS):
            revision = self._save(known, revision)
        await self._revise_media(case, revision, media, is_updated=revision != known)

    def _check_text(
        self, case: Case, known: Article, revision: Article, is_same_story: bool
    ) -> Rejection | None:
        if case.story.article.paywalled:
            return PAYWALLED
        if revision == known:
            return None
        if self._ledger.revisions.has_text(revision):
            refusal = rules.check_article(revision, self._project.config.filter)
        elif not is_same_story:
            refusal = Rejection("different_story", f"another text at {revision.url}")
        else:
            refusal = candidates.check_text(known, revision, self._project.config.filter)
        return refusal or self._check_removed(revision)

    def _check_removed(
        self, revision: Article, video_digest: str | None = None
    ) -> Rejection | None:
        key = find_removed_original(self._project, revision, video_digest)
        return Rejection(COPY_OF_REMOVED, f"{key} was removed") if key else None

    async def _revise_media(
        self, case: Case, known: Article, media: MediaFetcher, *, is_updated: bool
    ) -> None:
        revision = versions.with_media_urls(known, case.story)
        kinds = [kind for kind in raw.MEDIA_KINDS if self._needs_download(known, revision, kind)]
        if case.article.video_url is None:
            refusal = Rejection("video_missing", f"no video at {revision.url}")
            self._records.refuse_revision(case.page, known, refusal, is_updated=is_updated)
        elif known.raw_cover and case.article.cover_url is None:
            refusal = Rejection("parts_missing", f"no cover at {revision.url}")
            self._records.refuse_revision(case.page, known, refusal, is_updated=is_updated)
        elif not kinds:
            self._close(case, known, revision, is_updated=is_updated)
        elif self._is_download_due(case, known, revision):
            await self._download(case, known, revision, media, kinds, is_updated=is_updated)
            self._batch.commit()
        else:
            self._records.retry_later(case.page, "article", versions.digest_media_urls(revision))
            self._records.count("updated" if is_updated else "unchanged")

    def _needs_download(self, known: Article, revision: Article, kind: MediaKind) -> bool:
        if not getattr(revision, f"{kind}_url"):
            return False
        if not versions.is_same_media(known, revision, kind):
            return True
        stored = getattr(known, f"raw_{kind}")
        if stored is None:  # The headline profile may have gone without the cover.
            return kind == "video" or self._project.config.filter.profile == "article"
        # A file that failed in extraction may be damaged, or may have been served broken.
        is_cover_failure = (known.reason or "").startswith("cover_")
        has_failed = known.state == "failed" and is_cover_failure == (kind == "cover")
        return has_failed or raw.is_missing(self._project, stored)

    def _is_download_due(self, case: Case, known: Article, revision: Article) -> bool:
        subject = versions.digest_media_urls(revision)
        return known.state == "found" or self._records.is_attempt_due(case.page, subject)

    async def _download(
        self,
        case: Case,
        known: Article,
        revision: Article,
        media: MediaFetcher,
        kinds: list[MediaKind],
        *,
        is_updated: bool,
    ) -> None:
        self._batch.commit()
        try:
            downloads = await raw.download_media(self._project, revision, media, kinds)
            refusal = await self._check_downloads(known, downloads)
        except raw.DownloadError as error:
            cause, downloads = error.cause, None
            # A slate under a closed path is no opt-out of the stored video.
            is_own = versions.is_same_media(known, revision, error.kind)
            is_postponed = isinstance(cause, PostponedError) and cause.reason in HOST_CLOSED_REASONS
            if is_postponed or (isinstance(cause, OptOutError) and is_own):
                self._records.fail(case.page, cause, error.kind)
                return
            refusal = Rejection(cause.reason, error.detail)
        if self._ledger.articles.require(known.key).phase == "opted_out":  # During the download.
            return
        if downloads is not None:
            if refusal is None:
                revision = self._store_downloads(known, revision, downloads)
            raw.delete_incoming(self._project, known.key)
        subject = versions.digest_media_urls(revision)
        if refusal:
            self._records.refuse_revision(case.page, known, refusal, subject, is_updated=is_updated)
            return
        self._close(case, known, revision, is_updated=is_updated)
        if known.state == "failed":  # If extraction fails again, the attempts go on from here.
            self._records.retry_later(case.page, "article", subject)

    async def _check_downloads(
        self, known: Article, downloads: dict[MediaKind, Download]
    ) -> Rejection | None:
        changed = {
            kind: download
            for kind, download in downloads.items()
            if download.digest != _get_raw_digest(known, kind)
        }
        video = changed.get("video")
        if video and (refusal := self._check_removed(known, video.digest)):
            return refusal
        if (cover := changed.get("cover")) and known.raw_cover and known.state in USABLE:
            stored = self._project.stored(raw.get_raw_path(self._project, cover.digest))
            if self._ledger.articles.is_cover_used(stored, other_than=known.key):
                return Rejection("shared_cover", "another article has the new cover")
        is_reverted = video and self._ledger.revisions.has_video(known.key, video.digest)
        protected = None if is_reverted else known
        return await raw.run_cancellable(candidates.check_media, self._project, changed, protected)

    def _store_downloads(
        self, known: Article, revision: Article, downloads: dict[MediaKind, Download]
    ) -> Article:
        video = downloads.get("video")
        is_dropped = known.raw_video == known.video and not raw.is_missing(
            self._project, known.video
        )
        if video and is_dropped and known.state != "failed" and video.digest == known.video_digest:
            # `refresh.drop_raw_video` gave this very file up.
            revision = replace(revision, video_version=downloads.pop("video").version)
        revision = raw.store_downloads(self._project, revision, downloads, self._batch)
        is_new_video = revision.raw_video != known.raw_video
        return replace(revision, duration_s=None) if is_new_video else revision

    def _close(self, case: Case, known: Article, revision: Article, *, is_updated: bool) -> None:
        revision = replace(revision, revision_reason=None, revision_detail=None)
        is_changed = any(
            getattr(known, name) != getattr(revision, name) for name in _CONTENT_FIELDS
        )
        if is_changed or known.state in ("found", "failed"):
            self._save(known, revision)
            is_updated = True
        elif revision != known:
            names = ("video_url", "cover_url", "video_version", "cover_version")
            fields: dict[str, Any] = {name: getattr(revision, name) for name in names}
            self._ledger.articles.update(
                known.key, revision_reason=None, revision_detail=None, **fields
            )
        self._records.finish(case.page.url, "article", case.story.validators)
        if known.state in USABLE:
            self._records.crop.add_old(is_good=True)
        self._records.count("updated" if is_updated else "unchanged")

    def _save(self, known: Article, revision: Article) -> Article:
        self._ledger.revisions.add(known)
        # An article that lacks a file goes on waiting for it.
        event = Event.STORE_REVISION if revision.raw_video else Event.REQUEST_MEDIA
        cleared = replace(revision, reason=None, detail=None, original_key=None)
        self._ledger.articles.overwrite(event, cleared)
        return self._ledger.articles.require(known.key)


def _get_raw_digest(article: Article, kind: MediaKind) -> str | None:
    """A crawled file, like the resampled video that may stand in for it, is named by this."""
    stored = getattr(article, f"raw_{kind}")
    return stored and PurePosixPath(stored).stem
