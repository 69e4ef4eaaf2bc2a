"""Read-only questions about the articles, for `status` and the report."""

import sqlite3
from collections.abc import Iterator

from pipeline.ledger.transitions import State

_ITEM = (
    *("key", "source_id", "url", "state", "reason", "detail", "video", "cover"),
    *("original_key", "revision_reason", "revision_detail"),
)
_PAGE_ROWS = 1000


class Overview:
    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db

    def items(self, state: State) -> Iterator[dict[str, str | None]]:
        """Articles without their texts. It reads in pages, so a slow caller holds up no writer."""
        query = f"SELECT {', '.join(_ITEM)} FROM articles WHERE state = ? AND key > ? ORDER BY key"
        after = ""
        while rows := self._db.execute(f"{query} LIMIT {_PAGE_ROWS}", (state, after)).fetchall():
            yield from (dict(zip(_ITEM, row, strict=True)) for row in rows)
            after = rows[-1][0]

    def barren_pages(self) -> list[tuple[str, str, int, str]]:
        """Visited pages that gave no article: their site, outcome, number and one address."""
        query = """
        SELECT site, outcome, count(*), max(url) FROM pages
        WHERE outcome NOT NULL AND key IS NULL GROUP BY 1, 2
        """
        return [tuple(row) for row in self._db.execute(query)]

    def count_refused_revisions(self) -> dict[str, int]:
        """By reason, the articles whose latest candidate revision did not replace them."""
        query = """
        SELECT revision_reason, count(*) FROM articles INDEXED BY articles_by_revision_reason
        WHERE revision_reason NOT NULL GROUP BY 1 ORDER BY 2 DESC
        """
        return dict(map(tuple, self._db.execute(query)))

    def some_keys(self, state: State, reason: str | None, site: str | None, most: int) -> list[str]:
        query = "SELECT key FROM articles WHERE state = ? AND reason IS ? AND site IS ? LIMIT ?"
        return [key for (key,) in self._db.execute(query, (state, reason, site, most))]
