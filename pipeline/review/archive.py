"""The articles that may be shown to people, with their covers and videos."""

from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from pipeline.ledger import Article, Ledger
from pipeline.media.resample import StoredVideo

# A snapshot holds such an article until the next `pack`, and a rating study for good.
_WITHDRAWN = ("rejected", "failed", "removed")


class MediaStore(Protocol):
    """What is needed of `pipeline.store.Store`, which this layer may not import."""

    def stored_video(self, digest: str, source: Path | None) -> StoredVideo | None: ...

    def cover_path(self, digest: str) -> Path: ...


@dataclass(frozen=True, slots=True)
class Exhibit:
    """An article, and those of its files that are still on disk."""

    article: Article
    cover: Path | None
    video: StoredVideo | None


@dataclass(frozen=True, slots=True)
class Archive:
    root: Path
    ledger: Ledger
    store: MediaStore

    def article(self, key: str) -> Article | None:
        """None if it has left the dataset."""
        article = self.ledger.articles.get(key)
        return article if article and article.state not in _WITHDRAWN else None

    def exhibit(self, key: str) -> Exhibit | None:
        if (article := self.article(key)) is None:
            return None
        cover = self.store.cover_path(article.cover_digest) if article.cover_digest else None
        source = self.root / article.video if article.video else None
        digest = article.video_digest
        video = self.store.stored_video(digest, source) if digest else None
        return Exhibit(article, cover if cover and cover.is_file() else None, video)
