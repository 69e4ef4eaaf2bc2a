"""The history of `newsreel refresh`, from the record that each run leaves."""

import logging
from datetime import datetime
from pathlib import Path

from pydantic import BaseModel, ValidationError

SHOWN = 60

log = logging.getLogger(__name__)


class SiteNight(BaseModel, frozen=True):
    new: int
    updated: int
    collapsed: bool
    problem: str | None


class Night(BaseModel, frozen=True):
    started: datetime
    elapsed_s: float
    exit_code: int
    error: str | None
    problem: str | None = None  # Why the night was flagged.
    sites: dict[str, SiteNight]
    extracted: int
    video_s: float
    erased: int
    snapshot: str | None
    samples: dict[str, int]


def latest_nights(folder: Path) -> list[Night]:
    """Newest first."""
    nights = []
    for path in sorted(folder.glob("*.json"), reverse=True)[:SHOWN]:
        try:
            nights.append(Night.model_validate_json(path.read_bytes()))
        except ValidationError:
            log.warning("%s is damaged, so the report leaves that night out.", path)
    return nights
