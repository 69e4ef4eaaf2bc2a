"""The table of articles: what each one says, where its files are, and how far it has come."""

import hashlib
import sqlite3
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields, replace
from operator import attrgetter
from typing import Any, Literal

from crawlers.moments import unix_time
from pipeline.ledger.transitions import Event, Phase, State, TransitionError, get_phase
from shards import SplitName

_PAGE_ROWS = 256


def article_key(identity: str) -> str:
    """The key of an article with this canonical address or imported id."""
    return hashlib.sha256(identity.encode()).hexdigest()[:20]


@dataclass(frozen=True, slots=True, kw_only=True)
class Article:
    """Paths are relative to DATA, or absolute for files that are used where they lie."""

    key: str
    state: State
    reason: str | None = None
    detail: str | None = None  # For people. No code reads it.
    original_key: str | None = None  # Of the article that this one is a copy of.
    # Why the latest candidate revision did not replace this one.
    revision_reason: str | None = None
    revision_detail: str | None = None

    # From the site or the table.
    origin: Literal["crawl", "import", "release"]  # No rule drops an article of a release.
    source_id: str
    url: str | None = None
    site: str | None = None
    site_language: str | None = None
    published: str | None = None  # ISO 8601, as first seen.
    title: str | None = None
    abstract: str | None = None
    body: str | None = None
    transcript: str | None = None
    split: SplitName | None = None  # An import's own.
    video_url: str | None = None
    cover_url: str | None = None
    video_version: str | None = None  # The ETag or date that the server gave with the download.
    cover_version: str | None = None
    raw_video: str | None = None
    raw_cover: str | None = None
    raw_stamp: str | None = None  # Differs when a file was replaced under the same name.

    # From the stages.
    duration_s: float | None = None  # The best known: claimed, then probed, then decoded.
    language: str | None = None
    video_digest: str | None = None
    cover_digest: str | None = None
    video: str | None = None
    cover: str | None = None
    shard: str | None = None
    ever_packed: bool = False
    attempts: int = 0  # Extractions that failed for a cause that may pass.

    @property
    def phase(self) -> Phase:
        return get_phase(self.state, self.reason)


_COLUMNS = tuple(field.name for field in fields(Article))
_SELECT = f"SELECT {', '.join(_COLUMNS)} FROM articles"
# Media addresses are left out: signed ones change with every visit.
_CONTENT = (
    *("url", "site_language", "published", "title", "abstract", "body", "transcript", "split"),
    *("raw_video", "raw_cover", "raw_stamp"),
)
_HOLDS = f"SELECT 1 FROM articles WHERE key = ? AND {' IS ? AND '.join(_CONTENT)} IS ?"
_NAMES = ", ".join((*_COLUMNS, "published_s"))
_MARKS = ", ".join("?" * (len(_COLUMNS) + 1))
_INSERT = f"INSERT INTO articles ({_NAMES}) VALUES ({_MARKS}) ON CONFLICT (key) DO NOTHING"
_UPDATE = f"UPDATE articles SET ({_NAMES}) = ({_MARKS}) WHERE key = ?"
_columns_of, _content_of = attrgetter(*_COLUMNS), attrgetter(*_CONTENT)
_DERIVED = {"raw_video": ("video_digest", "video"), "raw_cover": ("cover_digest", "cover")}


class Articles:
    # The long texts come last, so that reading the other columns skips their overflow pages.
    SCHEMA = """
    CREATE TABLE articles (
        key TEXT PRIMARY KEY, state TEXT NOT NULL, reason TEXT, detail TEXT,
        origin TEXT NOT NULL, source_id TEXT NOT NULL, url TEXT, site TEXT, site_language TEXT,
        published TEXT, published_s INTEGER, split TEXT,
        video_url TEXT, cover_url TEXT, raw_video TEXT, raw_cover TEXT, raw_stamp TEXT,
        duration_s REAL, language TEXT, video_digest TEXT, cover_digest TEXT,
        video TEXT, cover TEXT, shard TEXT,
        ever_packed INTEGER NOT NULL DEFAULT 0, attempts INTEGER NOT NULL DEFAULT 0,
        original_key TEXT, revision_reason TEXT, revision_detail TEXT,
        video_version TEXT, cover_version TEXT,
        title TEXT, abstract TEXT, body TEXT, transcript TEXT
    );
    CREATE INDEX articles_by_state ON articles (state, key);
    CREATE INDEX articles_by_reason ON articles (state, reason, site);
    CREATE INDEX articles_by_url ON articles (url);
    CREATE INDEX articles_by_revision_reason ON articles (revision_reason)
    WHERE revision_reason NOT NULL;
    """

    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db

    def get(self, key: str) -> Article | None:
        row = self._db.execute(f"{_SELECT} WHERE key = ?", (key,)).fetchone()
        return _article(row) if row else None

    def require(self, key: str) -> Article:
        """For a key that came from the ledger, which never forgets an article."""
        if article := self.get(key):
            return article
        raise KeyError(key)

    def add(self, article: Article) -> bool:
        """Enter the article if its key is free, and say whether it was."""
        return bool(self._db.execute(_INSERT, _values(article)).rowcount)

    def holds(self, article: Article) -> bool:
        """Whether the article is here already, with the same texts and files."""
        return bool(self._db.execute(_HOLDS, (article.key, *_content_of(article))).fetchone())

    def offer(self, article: Article) -> Literal["new", "changed", "unchanged"]:
        """Take in an article from a table. A changed one starts its way again."""
        if self.add(article):
            return "new"
        known = self.require(article.key)
        if known.published and known.ever_packed:
            # Its date fixes its split. Until it has had one, a table may still correct it.
            article = replace(article, published=known.published)
        is_final = known.phase not in Event.STORE_REVISION.sources
        if is_final or _content_of(known) == _content_of(article):
            return "unchanged"
        self.overwrite(Event.STORE_REVISION, article)
        return "changed"

    def overwrite(self, event: Event, article: Article) -> None:
        """Apply `event`, and replace the article's fields. What its files gave is kept."""
        known = self.require(article.key)
        _check_transition(event, known)
        article = replace(
            article, state=event.state, shard=known.shard, ever_packed=known.ever_packed
        )
        for raw, derived in _DERIVED.items():
            is_same_file = getattr(known, raw) == getattr(article, raw)
            is_same_file &= known.raw_stamp == article.raw_stamp
            kept: dict[str, Any] = {n: getattr(known, n) if is_same_file else None for n in derived}
            article = replace(article, **kept)
        if article.video_digest:  # Measured by decoding.
            article = replace(article, duration_s=known.duration_s)
        self._db.execute(_UPDATE, (*_values(article), article.key))

    def update(self, key: str, **changes: Any) -> None:
        """For fields other than `state`, which only an event changes."""
        settings = ", ".join(f"{name} = :{name}" for name in changes)
        self._db.execute(f"UPDATE articles SET {settings} WHERE key = :key", changes | {"key": key})

    def apply(
        self,
        event: Event,
        key: str,
        reason: str | None = None,
        detail: str | None = None,
        original_key: str | None = None,
    ) -> None:
        """Raises TransitionError if the article's phase does not allow the event."""
        statement = (
            "UPDATE articles SET (state, reason, detail, original_key) = (?, ?, ?, ?) "
            f"WHERE key = ? AND {event.guard_sql}"
        )
        values = (event.state, reason, detail, original_key, key)
        if not self._db.execute(statement, values).rowcount:
            _check_transition(event, self.require(key))

    def extract_all_again(self) -> None:
        statement = f"{Event.EXTRACT_AGAIN.update_sql} AND state IN ('extracted', 'packed')"
        self._db.execute(statement)

    def retry(self, reasons: Sequence[str], max_attempts: int | None = None) -> None:
        """Send articles that failed for these reasons through `filter` and `extract` again."""
        event = Event.FILTER_AGAIN
        self._db.executemany(
            f"UPDATE articles SET state = '{event.state}', reason = NULL, detail = NULL "
            f"WHERE {event.guard_sql} AND state = 'failed' AND reason = ? AND raw_video NOT NULL "
            "AND attempts < coalesce(?, attempts + 1)",
            [(reason, max_attempts) for reason in reasons],
        )

    def in_state(self, *states: State) -> Iterator[Article]:
        """Streams in pages, so the caller may write to the ledger meanwhile."""
        for state in states:
            after = ""
            while rows := self._db.execute(
                f"{_SELECT} WHERE state = ? AND key > ? ORDER BY key LIMIT {_PAGE_ROWS}",
                (state, after),
            ).fetchall():
                yield from map(_article, rows)
                after = rows[-1]["key"]

    def is_cover_used(self, raw_cover_prefix: str, *, other_than: str) -> bool:
        query = "SELECT 1 FROM articles WHERE raw_cover BETWEEN ?1 AND ?1 || '~' AND key != ?2"
        return self._db.execute(query, (raw_cover_prefix, other_than)).fetchone() is not None

    def count(self, *states: State) -> int:
        query = "SELECT count(*) FROM articles WHERE state = ?"
        return sum(self._db.execute(query, (state,)).fetchone()[0] for state in states)

    def tally(self) -> list[tuple[State, str | None, str | None, int]]:
        """The number of articles by state, reason and site."""
        query = "SELECT state, reason, site, count(*) FROM articles GROUP BY 1, 2, 3"
        return [tuple(row) for row in self._db.execute(query)]


def _check_transition(event: Event, article: Article) -> None:
    if article.phase not in event.sources:
        raise TransitionError(f"{event.name} is not allowed for {article.key}: {article.phase}")


def _article(row: sqlite3.Row) -> Article:
    # `**row` would search the row's names once for each column.
    return Article(**dict(zip(_COLUMNS, row, strict=True)))


def _values(article: Article) -> tuple[object, ...]:
    return *_columns_of(article), unix_time(article.published)
