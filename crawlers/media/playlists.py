"""Reads HLS playlists into what has to be fetched. Makes no request."""

import math
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any
from urllib.parse import urljoin

import m3u8

from crawlers.errors import FetchError, UnsupportedError
from crawlers.renditions import rendition_rank
from crawlers.settings import MB

MAX_SEGMENTS = 5000
MAX_LINES = 10 * MAX_SEGMENTS
MAX_LINE_LENGTH = 20_000
MAX_MERGED_BYTES = 16 * MB  # A range that breaks off is fetched again from its start.

_AUDIO_CODECS = ("mp4a", "ac-3", "ec-3", "ac-4", "opus", "flac", "alac")

type Attributes = dict[str, Any]


@dataclass(frozen=True, slots=True)
class Segment:
    url: str
    part: range | None = None
    key_url: str | None = None
    iv: bytes = b""


@dataclass(frozen=True, slots=True)
class Track:
    segments: tuple[Segment, ...]  # The initialisation section comes first, if there is one.
    duration_s: float


@dataclass(frozen=True, slots=True)
class Rendition:
    video_url: str
    audio_url: str | None


def is_playlist(head: bytes) -> bool:
    return head.lstrip(b"\xef\xbb\xbf \t\r\n").startswith(b"#EXTM3U")


def read_playlist(content: bytes, url: str) -> Rendition | Track:
    """A master playlist gives its best rendition; `url` is the address after redirects."""
    with _refusing_malformed(url):
        if not is_playlist(content):
            raise ValueError("it does not begin with #EXTM3U")
        text = content.decode("utf-8-sig", errors="replace")
        _require_modest(text)
        # The plain data: m3u8's objects look each other up in quadratic time.
        playlist = m3u8.parse(text)
        return _choose(playlist, url) if playlist["is_variant"] else _track(playlist, text, url)


def _require_modest(text: str) -> None:
    lines = text.splitlines()
    if len(lines) > MAX_LINES or max(map(len, lines)) > MAX_LINE_LENGTH:
        raise ValueError(f"over {MAX_LINES:,} lines, or {MAX_LINE_LENGTH:,} characters in one")
    if text.count("#EXT-X-KEY") > MAX_SEGMENTS:  # m3u8 compares each with all before it.
        raise ValueError(f"over {MAX_SEGMENTS} keys")


@contextmanager
def _refusing_malformed(url: str) -> Iterator[None]:
    try:
        yield
    # The parser lets out whatever a missing or mistyped attribute happens to raise.
    except (ValueError, LookupError, TypeError, AttributeError, OverflowError) as error:
        raise FetchError("bad_playlist", f"{error}: {url}") from error


def _choose(master: Attributes, url: str) -> Rendition:
    variants = [variant for variant in master["playlists"] if _has_picture(variant["stream_info"])]
    if not variants:
        raise UnsupportedError("no_video_stream", f"every rendition is sound only: {url}")
    best = min(variants, key=lambda variant: _rank(variant["stream_info"]))
    group = ("AUDIO", best["stream_info"].get("audio"))
    sounds = [one for one in master["media"] if (one.get("type"), one.get("group_id")) == group]
    sound: Attributes = min(sounds, key=lambda one: one.get("default") != "YES", default={})
    # A sound with no address of its own is inside the video's segments.
    return Rendition(
        urljoin(url, best["uri"]), urljoin(url, sound["uri"]) if sound.get("uri") else None
    )


def _has_picture(stream: Attributes) -> bool:
    codecs = stream.get("codecs", "").lower().split(",")
    is_sound_only = all(codec.strip().startswith(_AUDIO_CODECS) for codec in codecs)
    return "resolution" in stream or not is_sound_only


def _rank(stream: Attributes) -> tuple[bool, int, int]:
    sides_px = map(int, stream.get("resolution", "0").strip('"').lower().split("x"))
    too_small, distance_px = rendition_rank(min(sides_px))
    bandwidth = stream.get("bandwidth", 0)
    return too_small, distance_px, -bandwidth if too_small else bandwidth


def _track(playlist: Attributes, text: str, url: str) -> Track:
    if not playlist["is_endlist"] and playlist["playlist_type"] != "vod":
        raise UnsupportedError("live_stream", f"the playlist has no end: {url}")
    entries = playlist["segments"]
    if not 0 < len(entries) <= MAX_SEGMENTS:
        raise ValueError(f"{len(entries)} segments, allowed 1 to {MAX_SEGMENTS}")
    if not all(entry.get("uri") and 0 <= entry["duration"] < math.inf for entry in entries):
        raise ValueError("a segment lacks its address or its duration")
    heads = {_head(entry, url) for entry in entries}
    if len(heads) > 1 or any(entry["discontinuity"] for entry in entries[1:]):
        raise UnsupportedError("hls_discontinuity", f"several streams are spliced in {url}")

    segments: list[Segment] = []
    if head := heads.pop():
        # A key covers the initialisation section only if it comes first; m3u8 forgets the order.
        key = entries[0].get("key") if "#EXT-X-KEY" in text.partition("#EXT-X-MAP")[0] else None
        segments.append(Segment(*head, *_encryption(key, 0, url)))
    position = 0
    for number, entry in enumerate(entries, playlist["media_sequence"]):
        part = _byte_range(entry.get("byterange"), position)
        position = part.stop if part else 0
        segment = Segment(
            urljoin(url, entry["uri"]), part, *_encryption(entry.get("key"), number, url)
        )
        if segments and (merged := _merged(segments[-1], segment)):
            segments[-1] = merged
        else:
            segments.append(segment)
    return Track(tuple(segments), round(sum(entry["duration"] for entry in entries), 3))


def _merged(first: Segment, second: Segment) -> Segment | None:
    """Neighbouring ranges of one file cost its host one request, and the crawl one delay."""
    if not (first.part and second.part) or first.key_url or second.key_url:
        return None
    whole = range(first.part.start, second.part.stop)
    is_next = (first.url, first.part.stop) == (second.url, second.part.start)
    return replace(first, part=whole) if is_next and len(whole) <= MAX_MERGED_BYTES else None


def _head(entry: Attributes, url: str) -> tuple[str, range | None] | None:
    if section := entry.get("init_section"):
        return urljoin(url, section["uri"]), _byte_range(section.get("byterange"), 0)
    return None


def _byte_range(text: str | None, position: int) -> range | None:
    """`length@start`; without a start, it goes on where the last one ended."""
    if not text:
        return None
    length, _, start = text.partition("@")
    part = range(int(start or position), int(start or position) + int(length))
    if not 0 <= part.start < part.stop <= sys.maxsize:
        raise ValueError(f"no file has the byte range {text}")
    return part


def _encryption(key: Attributes | None, sequence_number: int, url: str) -> tuple[str | None, bytes]:
    if key is None or key["method"] == "NONE":
        return None, b""
    method, key_format = key["method"], key.get("keyformat", "identity")
    if (method, key_format) != ("AES-128", "identity"):
        raise UnsupportedError("drm", f"protected by {method} with a key of {key_format}: {url}")
    iv = int(key["iv"], 16) if "iv" in key else sequence_number
    return urljoin(url, key["uri"]), iv.to_bytes(16)
