"""Standing opt-outs. An article is opted out for as long as it has a signal."""

import sqlite3
import time
from collections.abc import Iterator
from typing import Literal, NamedTuple

from pipeline.ledger.transitions import PHASE_SQL

type Subject = Literal["page", "video", "cover"]
type Source = Literal[
    "policy",  # robots.txt or tdmrep.json.
    "response",  # A header or a meta tag.
    "other_page",  # The same, while the article's URL showed another page, such as a soft 404.
    "inferred",  # From the responses of other articles under a URL prefix.
]

URL_FIELDS: dict[Subject, str] = {"page": "url", "video": "video_url", "cover": "cover_url"}
HAS_CONTENT = "(title NOT NULL OR raw_video NOT NULL)"


class Signal(NamedTuple):
    key: str
    subject: Subject
    source: Source
    url: str  # Where it was seen, or the prefix from which it was inferred.


class OptOuts:
    SCHEMA = """
    CREATE TABLE opt_outs (key TEXT PRIMARY KEY, since_s REAL NOT NULL);
    CREATE TABLE opt_out_signals (
        key TEXT, subject TEXT, source TEXT, url TEXT NOT NULL, PRIMARY KEY (key, subject, source)
    );
    CREATE INDEX opt_out_signals_by_url ON opt_out_signals (source, url);
    """

    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db

    def add_signal(self, signal: Signal) -> bool:
        """Whether the article had no opt-out before."""
        self._db.execute("REPLACE INTO opt_out_signals VALUES (?, ?, ?, ?)", signal)
        statement = "INSERT OR IGNORE INTO opt_outs VALUES (?, ?)"
        return self._db.execute(statement, (signal.key, time.time())).rowcount > 0

    def delete_signal(self, signal: Signal) -> bool:
        """Whether that was the article's last signal."""
        statement = "DELETE FROM opt_out_signals WHERE (key, subject, source) = (?, ?, ?)"
        self._db.execute(statement, signal[:3])
        if self.list_signals(signal.key):
            return False
        return self._db.execute("DELETE FROM opt_outs WHERE key = ?", (signal.key,)).rowcount > 0

    def list_signals(self, key: str) -> list[Signal]:
        rows = self._db.execute("SELECT * FROM opt_out_signals WHERE key = ?", (key,))
        return [Signal(*row) for row in rows]

    def find_signals(self, site: str, source: Source, url_prefix: str) -> list[Signal]:
        query = """
        SELECT signal.* FROM opt_out_signals AS signal CROSS JOIN articles USING (key)
        WHERE source = :source AND signal.url BETWEEN :prefix AND :prefix || char(0x10FFFF)
        AND site = :site
        """
        parameters = {"site": site, "source": source, "prefix": url_prefix}
        return [Signal(*row) for row in self._db.execute(query, parameters)]

    def find_stored_urls(
        self, site: str, subject: Subject, url_prefix: str
    ) -> Iterator[tuple[str, str, bool]]:
        """The key, the subject's URL and whether it is opted out, of each stored article."""
        column, file = URL_FIELDS[subject], "raw_cover" if subject == "cover" else "raw_video"
        query = f"""
        SELECT key, {column}, {PHASE_SQL} = 'opted_out' FROM articles
        WHERE site = :site AND origin = 'crawl' AND {file} NOT NULL
        AND substr({column}, 1, length(:prefix)) = :prefix
        """
        return map(tuple, self._db.execute(query, {"site": site, "prefix": url_prefix}).fetchall())

    def get_start_time(self, key: str) -> float | None:
        """The Unix time at which the article's standing opt-out was first seen."""
        row = self._db.execute("SELECT since_s FROM opt_outs WHERE key = ?", (key,)).fetchone()
        return row[0] if row else None

    def count_overdue(self, grace_s: float) -> int:
        """Articles whose grace period has ended, and which a crawl has yet to confirm or lift."""
        query = (
            "SELECT count(*) FROM opt_outs CROSS JOIN articles USING (key) "
            f"WHERE since_s < ? AND {HAS_CONTENT}"
        )
        return self._db.execute(query, (time.time() - grace_s,)).fetchone()[0]
