"""Turns a story into an article for the ledger, and compares it with the revision that is there."""

import hashlib
from dataclasses import replace
from typing import Any

from crawlers.addresses import unsigned
from crawlers.store import Story
from pipeline.ledger import USABLE, Article
from pipeline.stages.crawl.raw import MEDIA_KINDS, UNVERSIONED, MediaKind

TEXT_FIELDS = ("source_id", "url", "site_language", "published", "title", "abstract", "body")


def new_version(
    key: str, site: str, story: Story, language: str | None, known: Article | None
) -> Article:
    """A date fixes a split, so an article keeps it once it has passed the rules."""
    read = story.article
    has_fixed_date = known and (known.ever_packed or known.state in USABLE)
    return Article(
        key=key,
        state="found",
        origin="crawl",
        source_id=story.url,
        url=story.url,
        site=site,
        site_language=language,
        published=(known.published if known and has_fixed_date else None) or read.published,
        title=read.title,
        abstract=read.abstract,
        body=None if read.paywalled else read.body,
        video_url=read.video_url,
        cover_url=read.cover_url,
        duration_s=read.video_duration_s,
    )


def with_media_urls(known: Article, story: Story) -> Article:
    """`known` with the media URLs that the story names, and the versions that a recheck saw."""
    fields: dict[str, Any] = {}
    for kind in MEDIA_KINDS:
        fields[f"{kind}_url"] = getattr(story.article, f"{kind}_url")
        check = story.media_checks.get(getattr(known, f"{kind}_url"))
        if check and check.version and getattr(known, f"{kind}_version") != UNVERSIONED:
            fields[f"{kind}_version"] = check.version
    return replace(known, **fields)


def bare(article: Article) -> Article:
    """Its address, and nothing of what it says."""
    kept = ("key", "state", "origin", "source_id", "url", "site")
    return Article(**{name: getattr(article, name) for name in kept})


def is_same(known: Article, article: Article) -> bool:
    """By what the site says, not by the files."""
    return all(getattr(known, name) == getattr(article, name) for name in TEXT_FIELDS) and all(
        is_same_media(known, article, kind) for kind in MEDIA_KINDS
    )


def is_same_media(known: Article, article: Article, kind: MediaKind) -> bool:
    """By the URL without its signature, and by the server's version where both are known."""
    old_url, new_url = (unsigned(getattr(each, f"{kind}_url") or "") for each in (known, article))
    old_version, new_version = (getattr(each, f"{kind}_version") for each in (known, article))
    return old_url == new_url and (old_version == new_version or not (old_version and new_version))


def digest_media_urls(article: Article) -> str:
    """The subject of a download's retries: other URLs get attempts of their own."""
    urls = [unsigned(url or "") for url in (article.video_url, article.cover_url)]
    return hashlib.sha256(repr(urls).encode()).hexdigest()[:20]


def content_digest(story: Story) -> str:
    """Equal for one article under two addresses, where neither names the other as canonical."""
    read = story.article
    video_path = unsigned(read.video_url or "").split("/", 3)[-1]
    content = (read.title, read.abstract, read.body, read.published, video_path)
    return hashlib.sha256(repr(content).encode()).hexdigest()[:20]
