"""What the views of the rating pages work with."""

from collections.abc import Mapping
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path

from flask import current_app, g, url_for

from pipeline.ledger import Ledger
from pipeline.review.archive import Archive, MediaStore
from pipeline.review.outputs import System
from pipeline.review.rating.storage import Ratings
from pipeline.review.rating.study import Study
from pipeline.review.templating import render


@dataclass(frozen=True, slots=True, kw_only=True)
class Venue:
    """A study and the places of its files. SQLite connections cannot be shared among threads."""

    study: Study
    systems: Mapping[str, System]
    ratings_path: Path
    ledger_path: Path
    store: MediaStore
    results_token: str


def venue() -> Venue:
    return current_app.config["VENUE"]


def open_files() -> tuple[Ratings, Archive]:
    """They stay open until the request ends."""
    place, files = venue(), g.setdefault("files", ExitStack())
    ratings = files.enter_context(closing(Ratings(place.ratings_path)))
    ledger = files.enter_context(closing(Ledger(place.ledger_path)))
    return ratings, Archive(place.ledger_path.parent, ledger, place.store)


def close_files(_: BaseException | None) -> None:
    g.pop("files", ExitStack()).close()


def page(template: str, **values: object) -> str:
    return render(f"rating/{template}.html", url_for=url_for, kind=venue().study.kind, **values)
