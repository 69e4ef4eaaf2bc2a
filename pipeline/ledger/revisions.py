"""The revisions of crawled articles that a later revision has replaced."""

import sqlite3

from pipeline.ledger.articles import Article


class Revisions:
    SCHEMA = """
    CREATE TABLE revisions (
        key TEXT NOT NULL, replaced_s INTEGER NOT NULL DEFAULT (strftime('%s', 'now')),
        video_digest TEXT, title TEXT, abstract TEXT, body TEXT
    );
    CREATE INDEX revisions_by_key ON revisions (key);
    """

    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db

    def add(self, article: Article) -> None:
        """Keep a revision before it is replaced. An equal one is kept once."""
        fields = (article.key, article.video_digest, article.title, article.abstract, article.body)
        self._db.execute(
            "INSERT INTO revisions (key, video_digest, title, abstract, body) SELECT ?, ?, ?, ?, ? "
            "EXCEPT SELECT key, video_digest, title, abstract, body FROM revisions WHERE key = ?",
            (*fields, article.key),
        )

    def has_text(self, article: Article) -> bool:
        query = "SELECT 1 FROM revisions WHERE key = ? AND (title, abstract, body) IS (?, ?, ?)"
        fields = (article.key, article.title, article.abstract, article.body)
        return self._db.execute(query, fields).fetchone() is not None

    def has_video(self, key: str, video_digest: str) -> bool:
        query = "SELECT 1 FROM revisions WHERE key = ? AND video_digest = ?"
        return self._db.execute(query, (key, video_digest)).fetchone() is not None

    def list_earlier(self, key: str) -> list[sqlite3.Row]:
        """Each row has `video_digest`, `title`, `abstract` and `body`."""
        return self._db.execute("SELECT * FROM revisions WHERE key = ?", (key,)).fetchall()
