"""A study's SQLite file: its plan, its raters and every rating, each committed as it is given."""

import sqlite3
import unicodedata
from collections import Counter
from collections.abc import Iterable
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

from pipeline.errors import UserError
from pipeline.review.rating.study import CONTROL_BATCH, Study
from shards.atomic import commit, draft_in

FORMAT = 1
BUSY_TIMEOUT_S = 30

_SCHEMA = f"""
CREATE TABLE study (plan TEXT NOT NULL);
CREATE TABLE raters (id INTEGER PRIMARY KEY, name TEXT NOT NULL, folded TEXT NOT NULL UNIQUE);
CREATE TABLE assignments (rater INTEGER NOT NULL, batch INTEGER NOT NULL, UNIQUE (rater, batch));
CREATE TABLE ratings (
    rater INTEGER, item INTEGER, candidate INTEGER, scale TEXT,
    score INTEGER NOT NULL, rated TEXT NOT NULL,
    PRIMARY KEY (rater, item, candidate, scale)
);
PRAGMA user_version = {FORMAT};
"""


class Subject(NamedTuple):
    """What one score is given for."""

    item: int
    candidate: int
    scale: str


class Rating(NamedTuple):
    rater: str
    subject: Subject
    score: int
    rated: str  # ISO 8601.


def create_study(path: Path, study: Study) -> None:
    with draft_in(path.parent) as draft:
        with closing(sqlite3.connect(draft)) as db, db:
            db.executescript(_SCHEMA)
            db.execute("INSERT INTO study VALUES (?)", (study.model_dump_json(),))
        commit(draft, path)


def fold(name: str) -> str:
    """Names that fold alike are one rater."""
    return unicodedata.normalize("NFKC", " ".join(name.split())).casefold()


class Ratings:
    """For one thread."""

    def __init__(self, path: Path) -> None:
        self._db = sqlite3.connect(f"{path.as_uri()}?mode=rw", timeout=BUSY_TIMEOUT_S, uri=True)
        try:
            version = self._db.execute("PRAGMA user_version").fetchone()[0]
        except sqlite3.DatabaseError:
            version = 0
        if version != FORMAT:
            self.close()
            raise UserError(
                f"{path} has format {version}, and this newsreel reads up to {FORMAT}. "
                "Upgrade newsreel."
                if version > FORMAT
                else f"{path} is not a rating study. Restore it, or name another with --study."
            )

    def close(self) -> None:
        self._db.close()

    def study(self) -> Study:
        return Study.model_validate_json(self._db.execute("SELECT plan FROM study").fetchone()[0])

    def enrol(self, name: str) -> int:
        """The number of the rater with this name. A new one is given the control batch."""
        with self._db:
            self._db.execute("INSERT OR IGNORE INTO raters VALUES (NULL, ?, ?)", (name, fold(name)))
            query = "SELECT id FROM raters WHERE folded = ?"
            (rater,) = self._db.execute(query, (fold(name),)).fetchone()
            self._assign(rater, CONTROL_BATCH)
        return rater

    def name_of(self, rater: int) -> str | None:
        row = self._db.execute("SELECT name FROM raters WHERE id = ?", (rater,)).fetchone()
        return row[0] if row else None

    def batches_of(self, rater: int) -> list[int]:
        query = "SELECT batch FROM assignments WHERE rater = ? ORDER BY rowid"
        return [batch for (batch,) in self._db.execute(query, (rater,))]

    def assign_least_taken(self, rater: int, batches: Iterable[int]) -> int:
        with self._db:
            self._db.execute("BEGIN IMMEDIATE")  # Two raters who ask at once get two batches.
            taken = Counter(batch for (batch,) in self._db.execute("SELECT batch FROM assignments"))
            batch = min(batches, key=lambda batch: (taken[batch], batch))
            self._assign(rater, batch)
        return batch

    def rate(self, rater: int, scores: dict[Subject, int]) -> None:
        now = datetime.now(UTC).isoformat(timespec="seconds")
        with self._db:
            self._db.executemany(
                "INSERT INTO ratings VALUES (?, ?, ?, ?, ?, ?) "
                "ON CONFLICT (rater, item, candidate, scale) DO UPDATE "
                "SET score = excluded.score, rated = excluded.rated WHERE score != excluded.score",
                [(rater, *subject, score, now) for subject, score in scores.items()],
            )

    def scores_of(self, rater: int) -> dict[Subject, int]:
        query = "SELECT item, candidate, scale, score FROM ratings WHERE rater = ?"
        return {Subject(*subject): score for *subject, score in self._db.execute(query, (rater,))}

    def all(self) -> list[Rating]:
        query = """
        SELECT name, item, candidate, scale, score, rated FROM ratings JOIN raters ON id = rater
        ORDER BY rater, item, candidate, scale
        """
        rows = self._db.execute(query)
        return [Rating(name, Subject(*what), score, rated) for name, *what, score, rated in rows]

    def _assign(self, rater: int, batch: int) -> None:
        self._db.execute("INSERT OR IGNORE INTO assignments VALUES (?, ?)", (rater, batch))
