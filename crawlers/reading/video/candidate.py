"""A video that a page mentions, and the grounds for calling it the article's own."""

import re
from dataclasses import dataclass, field
from enum import IntEnum

from crawlers.reading.embedded_json import scalar
from crawlers.reading.video.addresses import height_in

_NUMBER = r"(\d{1,9}(?:\.\d+)?)"
_ISO_DURATION = re.compile(
    rf"P(?:0+Y)?(?:0+M(?=.*T))?(?:0+D)?T?(?:{_NUMBER}H)?(?:{_NUMBER}M)?(?:{_NUMBER}S)?"
)
_CLOCK_DURATION = re.compile(rf"(?:(?:{_NUMBER}:)?{_NUMBER}:)?{_NUMBER}")


class Claim(IntEnum):
    """The strongest comes first."""

    DECLARED = 0  # The page's metadata names it as the article's.
    PLACED = 1  # Its player stands in the article.
    RECORDED = 2  # The page's state ties it to the article.
    LISTED = 3  # The metadata describes it, without saying whose it is.
    ELSEWHERE = 4  # It is seen to be another story's.
    NONE = 5
    BARRED = 6  # Live, whatever else is claimed for it.


@dataclass(frozen=True, slots=True)
class Video:
    url: str
    duration_s: float | None = None
    poster: str | None = None


@dataclass(frozen=True, slots=True)
class Rendition:
    address: str  # As the page writes it.
    label: str = ""  # What the page says about its size.
    media_type: str = ""

    @property
    def height_px(self) -> int | None:
        path = self.address.partition("?")[0]
        if path.endswith(".m3u8"):
            return height_in(path.rpartition("/")[2])  # A master playlist has every size.
        return height_in(self.label) or height_in("/".join(path.split("/")[-2:]))


@dataclass(slots=True)
class Candidate:
    claim: Claim
    renditions: list[Rendition] = field(default_factory=list)
    duration_s: float | None = None
    poster: str | None = None

    @property
    def files(self) -> set[str]:
        """The addresses less their schemes and signatures, which vary within a page."""
        return {item.address.partition("?")[0].partition("//")[2] for item in self.renditions}


def is_true(flag: object) -> bool:
    return flag in (True, "true", "True", "1", "!0")


def read_duration_s(value: object) -> float | None:
    """From `PT1M30S`, `1:30` or `90`."""
    text = scalar(value).strip().upper()
    found = _ISO_DURATION.fullmatch(text) or _CLOCK_DURATION.fullmatch(text)
    if not found:
        return None
    hours, minutes, seconds = (float(part or 0) for part in found.groups())
    return 3600 * hours + 60 * minutes + seconds or None
