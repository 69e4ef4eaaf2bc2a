"""The page state and the playlist format of novinky.cz and seznamzpravy.cz."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any
from urllib.parse import unquote, urljoin, urlsplit

from pydantic import AliasPath, BaseModel, Field, ValidationError

from crawlers.renditions import rendition_rank

_STATE = re.compile(r"\$IMA\.Cache\s*=\s*(?=\{)")
_DOCUMENT_ID = re.compile(r"(?<!\d)(\d+)/?$")


@dataclass(frozen=True, slots=True)
class SdnVideo:
    address: str  # Not a file: `playlist_url` gives the playlist that names the files.
    duration_s: float | None


@dataclass(frozen=True, slots=True)
class Playlist:
    redirect: str | None  # Another playlist, to be read in place of this one.
    media_url: str | None
    duration_s: float | None


class _Media(BaseModel):
    sdn: str = Field(validation_alias=AliasPath("video", "sdn"), min_length=1)
    duration_s: float | None = Field(
        None, validation_alias=AliasPath("video", "videoInfo", "durationS")
    )


class _Rendition(BaseModel):
    url: str
    resolution: tuple[int, int] = (0, 0)
    duration_ms: float | None = Field(None, alias="duration")


class _Answer(BaseModel):
    location: str | None = Field(None, alias="Location")
    mp4: dict[str, _Rendition] | None = Field(None, validation_alias=AliasPath("data", "mp4"))
    hls: str | None = Field(None, validation_alias=AliasPath("pls", "hls", "url"))
    hls_fmp4: str | None = Field(None, validation_alias=AliasPath("pls", "hls_fmp4", "url"))


def own_video(html: str, url: str) -> SdnVideo | None:
    """The video that leads the article or else the first in its text; never a teaser's."""
    for media in _own_media(_document(html, url)):
        try:
            video = _Media.model_validate(media)
        except ValidationError:
            continue  # A picture.
        if "Live" not in (media.get("_cls"), media.get("itemType")):
            return SdnVideo(video.sdn, video.duration_s or None)
    return None


def is_sdn_address(url: str) -> bool:
    """Whether the address names a video on Seznam's network and still lacks a format."""
    path, _, query = unquote(url).partition("?")
    return "/vmd/" in path and "&fl=" in f"&{query}" and query.endswith("|")


def playlist_url(sdn_address: str) -> str:
    return f"{sdn_address}spl2,3,VOD"


def read_playlist(content: bytes, url: str) -> Playlist:
    """Read the answer from `url`. Raises ValueError if it leads to no video."""
    try:
        answer = _Answer.model_validate_json(content)
    except ValidationError as error:
        raise ValueError(f"not a Seznam playlist: {error.errors()[0]['msg']}") from error
    if answer.location:
        return Playlist(urljoin(url, answer.location), None, None)
    if answer.mp4:
        best = min(answer.mp4.values(), key=lambda mp4: rendition_rank(min(mp4.resolution)))
        duration_s = best.duration_ms / 1000 if best.duration_ms else None
        return Playlist(None, urljoin(url, best.url), duration_s)
    if hls := answer.hls or answer.hls_fmp4:
        return Playlist(None, urljoin(url, hls), None)
    raise ValueError("the Seznam playlist names neither an mp4 file nor an HLS stream")


def _document(html: str, url: str) -> Any:
    """The article's own record among the requests that the page has cached."""
    state, document_id = _STATE.search(html), _DOCUMENT_ID.search(urlsplit(url).path)
    if not state or not document_id:
        return None
    try:
        cache, _ = json.JSONDecoder().raw_decode(html, state.end())
    except (ValueError, RecursionError):
        return None
    for request, answer in cache.items():
        match answer:
            case {"value": {"body": document}} if f"/documents/{document_id[1]}?" in f"{request}?":
                return document
    return None


def _own_media(document: Any) -> Iterator[Any]:
    match document:
        case {"caption": media}:
            yield media
    match document:
        case {"content": [*blocks]}:
            for block in blocks:
                match block:
                    case {"component": "molecule.figure.Figure", "properties": {"media": media}}:
                        yield media
