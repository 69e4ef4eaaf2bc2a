"""The record that each run of `refresh` leaves in DATA/nights: a JSON summary and a log."""

import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path

from pydantic import BaseModel, Field, ValidationError

from pipeline import PACKAGES
from shards.atomic import sweep_drafts, write_atomically

log = logging.getLogger(__name__)

EXIT_FAILED = 1
EXIT_FLAGGED = 3

type Counts = dict[str, dict[str, int]]  # Articles by state, then by reason.


class SiteNight(BaseModel):
    new: int
    updated: int
    collapsed: bool
    problem: str | None
    counts: dict[str, int] = {}  # Pages, by how their visit ended.
    reasons: dict[str, int] = {}
    first_failures: int = 0
    unfinished: bool = False  # The crawl reached `refresh.max_crawl_hours`.


class Night(BaseModel):
    """The summary. Its defaults describe a run that was killed."""

    started: datetime = Field(default_factory=lambda: datetime.now(UTC))
    elapsed_s: float = 0
    exit_code: int = EXIT_FAILED
    error: str | None = "The run did not finish."
    problem: str | None = None  # Why the night is flagged, one cause per line.
    sites: dict[str, SiteNight] = {}
    extracted: int = 0
    video_s: float = 0
    dropped: Counts = {}  # By `filter` and `extract`, in this night.
    lost: Counts = {}  # Samples that left the snapshot, except those that the user removed.
    erased: int = 0
    snapshot: str | None = None
    samples: dict[str, int] = {}

    def __str__(self) -> str:
        outcome = {0: "succeeded", EXIT_FLAGGED: "was flagged"}.get(self.exit_code, "failed")
        new_count = sum(site.new for site in self.sites.values())
        heading = (
            f"The last night, {self.started:%Y-%m-%d %H:%M} UTC, {outcome}: {new_count:,} new, "
            f"{self.extracted:,} extracted, {self.erased:,} erased."
        )
        details = "\n".join(filter(None, (self.error, self.problem))).splitlines()
        return "\n  ".join([heading, *details, *self.list_site_warnings()])

    def list_site_warnings(self) -> list[str]:
        """What went wrong at each site without flagging the night."""
        sites = self.sites.items()
        return [
            *(
                f"{name}: {site.problem}"
                for name, site in sites
                if site.problem and not site.collapsed
            ),
            *(
                f"{name}: The crawl reached refresh.max_crawl_hours. The next night continues it."
                for name, site in sites
                if site.unfinished
            ),
        ]

    def encode_json(self) -> bytes:
        return f"{self.model_dump_json(indent=1)}\n".encode()

    def set_error(self, message: str) -> None:
        # A path in the message may hold lone surrogates, which JSON cannot encode.
        self.error = message.encode(errors="backslashreplace").decode()
        self.exit_code = EXIT_FAILED


def read_last_night(directory: Path) -> Night | None:
    if (path := max(directory.glob("[0-9]*Z.json"), default=None)) is None:
        return None
    try:
        return Night.model_validate_json(path.read_bytes())
    except ValidationError:
        log.warning("warning: %s is not a valid summary of a night.", path)
        return None


@contextmanager
def record_night(directory: Path, night: Night) -> Iterator[None]:
    """The summary is written at the start too, so a killed run leaves one that says so."""
    sweep_drafts(directory)
    started = time.monotonic()
    path = directory / f"{night.started:%Y%m%dT%H%M%S%f}Z.json"
    write_atomically(path, night.encode_json())
    with _copy_log_to(path.with_suffix(".log")):
        try:
            yield
        except Exception as error:
            night.set_error(str(error))
            log.debug("The run failed", exc_info=True)
            raise
        finally:
            night.elapsed_s = round(time.monotonic() - started, 1)
            write_atomically(path, night.encode_json())


def log_summary(summary: object) -> None:
    """To the night's log only, since the terminal gets it on standard output."""
    log.debug("%s", summary)


@contextmanager
def _copy_log_to(path: Path) -> Iterator[None]:
    handler = logging.FileHandler(path, encoding="utf-8")
    handler.setFormatter(logging.Formatter("%(asctime)s %(levelname)s %(message)s"))
    log.setLevel(logging.DEBUG)
    loggers = [logging.getLogger(package) for package in PACKAGES]
    for logger in loggers:
        logger.addHandler(handler)
    try:
        yield
    finally:
        for logger in loggers:
            logger.removeHandler(handler)
        handler.close()
