"""Opt-outs that `restore` presumes. Their `since_s` is infinite until a crawl sees a signal."""

import sqlite3

from pipeline.ledger.articles import Article
from pipeline.ledger.opt_outs import URL_FIELDS, OptOuts, Signal


class PresumedOptOuts:
    SCHEMA = """
    CREATE TRIGGER presumed_opt_out_is_seen AFTER INSERT ON opt_out_signals
    WHEN new.source IN ('policy', 'response')
    BEGIN
        UPDATE opt_outs SET since_s = strftime('%s', 'now') + 1
        WHERE key = new.key AND since_s = 9e999;
    END;
    """

    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db

    def add(self, article: Article) -> None:
        """The page, the video and the cover each get a signal, since any may have opted out."""
        for subject, field in URL_FIELDS.items():
            is_stored = subject == "page" or getattr(article, f"raw_{subject}")
            if is_stored and (url := getattr(article, field)):
                OptOuts(self._db).add_signal(Signal(article.key, subject, "response", url))
        self._db.execute("UPDATE opt_outs SET since_s = 9e999 WHERE key = ?", (article.key,))
