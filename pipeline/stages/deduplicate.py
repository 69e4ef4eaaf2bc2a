"""Rejects the later of two near-duplicates, and keeps the verdicts up to date.

An article that has been in the dataset, or was removed, stays in the index after it has left.
Otherwise a copy could carry into test what was in train.
"""

import hashlib
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import asdict, replace
from functools import lru_cache

from pipeline import rules
from pipeline.duplicates import texts, video_lookup, videos
from pipeline.duplicates.fingerprints import Content, hash_video_digest
from pipeline.duplicates.footage import Footage, read_footage
from pipeline.ledger import Article, Event
from pipeline.ledger.transitions import COPY_OF_REMOVED
from pipeline.ledger.twins import REASONS, WITHHELD_REASONS, Signature, original_of
from pipeline.progress import progress
from pipeline.project import Project
from pipeline.read_ahead import read_ahead
from pipeline.rules import Rejection
from pipeline.stages.contents import create_content, read_text
from pipeline.stages.erased_content import load_fingerprints
from pipeline.stages.outcomes import Outcomes
from pipeline.stages.recipes import Recipes
from pipeline.stages.removed_copies import bar_extracted_copies
from pipeline.store import GLIMPSES, DamagedFileError, Store

DUPLICATE_VIDEO, DUPLICATE_TEXT = REASONS
_RULES_APPLIED = "duplicates_filter"
_CACHED_ARTICLES = 64


def deduplicate(project: Project) -> Outcomes:
    """Bring every verdict up to date. The work follows what has changed since the last call."""
    ledger = project.ledger
    _follow_settings(project)
    bar_extracted_copies(project)
    judge = _Judge(project)
    if not project.config.filter.drop_duplicates:
        return judge.outcomes
    with progress("Finding duplicates", "articles", ledger.twins.count_changed()) as advance:
        while True:
            if changed := ledger.twins.changed():
                with ledger.transaction():
                    judge.update_index(changed)
                advance(len(changed))
            elif doubted := ledger.twins.doubted():
                # An article with a damaged file leaves the index before any more are judged.
                with ledger.transaction(), suppress(DamagedFileError):
                    for signature in doubted:
                        judge.decide(signature)
            else:
                return judge.outcomes


def _follow_settings(project: Project) -> None:
    """`filter` passes over duplicates, so new rules are applied to them here."""
    ledger, settings = project.ledger, project.config.filter
    if ledger.recall(_RULES_APPLIED) == settings.model_dump(mode="json"):
        return
    with ledger.transaction():
        for article in map(ledger.articles.require, ledger.twins.duplicates()):
            if article.state == "rejected" and (broken := rules.check_article(article, settings)):
                ledger.articles.apply(Event.REJECT, article.key, broken.reason, broken.detail)
            elif not settings.drop_duplicates:
                _bring_back(project, article)
        ledger.remember(_RULES_APPLIED, settings.model_dump(mode="json"))


def _bring_back(project: Project, article: Article) -> None:
    # An article of a release gets back the note that the rules gave it.
    note = article.origin == "release" and rules.check_article(article, project.config.filter)
    if article.state == "rejected":
        project.ledger.articles.apply(Event.PACK_AGAIN, article.key)
    fields = asdict(note) if note else dict.fromkeys(("reason", "detail", "original_key"))
    project.ledger.articles.update(article.key, **fields)


def _takes_part(article: Article) -> bool:
    is_withheld = article.state == "rejected" and article.reason in WITHHELD_REASONS
    return article.state in ("extracted", "packed") or is_withheld or bool(original_of(article))


def _bars_copies(article: Article) -> bool:
    return article.ever_packed or article.state == "removed" or article.reason == COPY_OF_REMOVED


def _may_match(a: Signature, b: Signature) -> bool:
    return (
        a.video_digest == b.video_digest
        or texts.may_match(a.text_sketch, b.text_sketch)
        or bool(video_lookup.likely_offsets(a.video_sketch, b.video_sketch))
    )


class _Judge:
    """Keeps the index and the verdicts in step with the articles, within one call."""

    def __init__(self, project: Project) -> None:
        self.outcomes = Outcomes()
        self._project = project
        self._articles = project.ledger.articles
        self._twins = project.ledger.twins
        self._store = Store(project.root)
        self._recipes = Recipes.recall(project.ledger)
        self._footage = lru_cache(_CACHED_ARTICLES)(self._read_footage)
        self._story = lru_cache(_CACHED_ARTICLES)(self._read_story)

    def update_index(self, keys: Sequence[str]) -> None:
        entering = []
        for article in map(self._articles.require, keys):
            if _takes_part(article):
                entering.append(article)
            elif not _bars_copies(article):
                self._twins.forget(article.key)
            self._twins.acknowledge(article.key)
        for article, signed_video in read_ahead(self._sign_video, entering):
            try:
                self._enter(article, *signed_video())
            except DamagedFileError:
                self._extract_again(article.key)

    def decide(self, signature: Signature) -> None:
        """Raises DamagedFileError."""
        article = self._articles.require(signature.key)
        if _takes_part(article):
            self._record(article, self._verdict(signature))
        self._twins.settle(signature)

    def _verdict(self, signature: Signature) -> Rejection | None:
        for earlier in self._twins.neighbours(signature, "earlier"):
            if verdict := self._compare(signature, earlier):
                return replace(verdict, original_key=earlier.key)
        return None

    def _record(self, article: Article, verdict: Rejection | None) -> None:
        if verdict and (article.origin == "release" or article.state == "rejected"):
            self._articles.update(article.key, **asdict(verdict))
        elif verdict:
            ledger = self._project.ledger
            self.outcomes.record(ledger, article, Event.REJECT, **asdict(verdict))
        elif article.reason in REASONS:
            # The original may have been corrected or erased since, so the verdict must stand.
            original = original_of(article)
            if not (original and _bars_copies(self._articles.require(original))):
                _bring_back(self._project, article)

    def _sign_video(self, article: Article) -> tuple[bytes, set[int]]:
        assert article.video_digest is not None
        return video_lookup.sign(self._read_footage(article.video_digest))

    def _enter(self, article: Article, video_sketch: bytes, video_hashes: set[int]) -> None:
        assert article.video_digest is not None
        text = self._text(article)
        text_sketch, text_hashes = texts.sign(texts.read_story(text))
        signature = Signature(
            rank_s=self._twins.rank_s(article.key),
            key=article.key,
            video_digest=article.video_digest,
            text_digest=hashlib.sha256(text.encode()).hexdigest()[:16],
            video_sketch=video_sketch,
            text_sketch=text_sketch,
        )
        same_file = hash_video_digest(article.video_digest)
        self._twins.forget(article.key)
        self._twins.add(signature, {same_file, *video_hashes, *text_hashes})
        # It may be the original of a later article, or push an original out of one's reach.
        affected = [
            later
            for later in self._twins.neighbours(signature, "later")
            if self._twins.is_duplicate(later.key) or _may_match(later, signature)
        ]
        self._twins.doubt([signature, *affected])

    def _compare(self, later: Signature, earlier: Signature) -> Rejection | None:
        if later.video_digest == earlier.video_digest:
            return Rejection(DUPLICATE_VIDEO, f"{earlier.key} has the same video file")
        if share := self._video_share(later, earlier):
            detail = f"{earlier.key} shares {share:.0%} of the shorter video"
            return Rejection(DUPLICATE_VIDEO, detail)
        if share := self._text_share(later, earlier):
            detail = f"{earlier.key} shares {share:.0%} of the shorter text"
            return Rejection(DUPLICATE_TEXT, detail)
        return self._compare_with_erased(later, earlier)

    def _compare_with_erased(self, later: Signature, earlier: Signature) -> Rejection | None:
        fingerprints = load_fingerprints(self._project.ledger, earlier.key)
        if not (fingerprints and _may_match(later, earlier)):
            return None
        if (content := self._read(self._read_content, later)) is None:
            return None
        matches = [match for each in fingerprints if (match := each.compare(content))]
        if any(match.has_video for match in matches):
            return Rejection(DUPLICATE_VIDEO, f"{earlier.key} had this video before its erasure")
        if matches:
            return Rejection(DUPLICATE_TEXT, f"{earlier.key} had this text before its erasure")
        return None

    def _video_share(self, later: Signature, earlier: Signature) -> float | None:
        if not (offsets := video_lookup.likely_offsets(later.video_sketch, earlier.video_sketch)):
            return None
        pair = self._both(lambda each: self._footage(each.video_digest), later, earlier)
        return pair and videos.duplicate_share(*pair, offsets)

    def _text_share(self, later: Signature, earlier: Signature) -> float | None:
        if not texts.may_match(later.text_sketch, earlier.text_sketch):
            return None
        if later.text_digest == earlier.text_digest:
            return 1
        pair = self._both(lambda each: self._story(each.key), later, earlier)
        return pair and texts.duplicate_share(*pair)

    def _both[Part](
        self, read: Callable[[Signature], Part], later: Signature, earlier: Signature
    ) -> tuple[Part, Part] | None:
        first, second = self._read(read, later), self._read(read, earlier)
        return None if first is None or second is None else (first, second)

    def _read[Part](self, read: Callable[[Signature], Part], signature: Signature) -> Part | None:
        """None if it has left, and its files with it. Raises DamagedFileError for any other."""
        try:
            return read(signature)
        except DamagedFileError:
            if not _takes_part(self._articles.require(signature.key)):
                return None
            self._extract_again(signature.key)
            raise

    def _read_content(self, signature: Signature) -> Content:
        article = self._articles.require(signature.key)
        content = create_content(article, signature.video_digest)
        footage = self._footage(signature.video_digest)
        return replace(content, text=self._text(article), footage=footage)

    def _extract_again(self, key: str) -> None:
        self._articles.apply(Event.EXTRACT_AGAIN, key)
        self._twins.forget(key)

    def _read_footage(self, video_digest: str) -> Footage:
        return read_footage(self._store.array(GLIMPSES, video_digest))

    def _read_story(self, key: str) -> texts.Story:
        return texts.read_story(self._text(self._articles.require(key)))

    def _text(self, article: Article) -> str:
        return read_text(article, self._store, self._recipes)
