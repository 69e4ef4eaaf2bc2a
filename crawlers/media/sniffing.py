"""Tells from its bytes whether a download is what was asked for, whatever its name and type."""

import re
import struct
from pathlib import Path

from crawlers.errors import FetchError, TransientError, UnsupportedError

HEAD_BYTES = 512
MAX_BOXES = 100_000  # A fragmented mp4 has two for each fragment.

_TEXT = re.compile(rb"(?:\xef\xbb\xbf)?\s*(?:<[!?a-zA-Z]|\{\s*\")")
# Time scale and duration follow the version, the flags and two dates; version 1 has longer fields.
_MOVIE_HEADER = re.compile(
    rb"....ftyp.{,256}moov....mvhd(?:\x00.{11}(.{8})|\x01.{19}(.{12}))", re.DOTALL
)
_SUFFIXES = {
    ".mp4": rb"....(?:ftyp(?!avi[fs])|moov|mdat|free|wide)",
    ".webm": rb"\x1a\x45\xdf\xa3",
    ".ts": rb"G.{187}G",
    ".jpg": rb"\xff\xd8",
    ".png": rb"\x89PNG",
    ".gif": rb"GIF8",
    ".webp": rb"RIFF....WEBP",
    ".avif": rb"....ftypavi[fs]",
}


def head_of(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(HEAD_BYTES)


def suffix_of(path: Path) -> str:
    head = head_of(path)
    known = (suffix for suffix, mark in _SUFFIXES.items() if re.match(mark, head, re.DOTALL))
    return next(known, ".bin")


def claimed_duration_s(head: bytes) -> float | None:
    """From the beginning of an mp4 that has its index in front, as those made for the web do."""
    match = _MOVIE_HEADER.match(head)
    if match is None:
        return None
    scale, ticks = struct.unpack(">II", match[1]) if match[1] else struct.unpack(">IQ", match[2])
    is_unknown = ticks in (2**32 - 1, 2**64 - 1)
    return round(ticks / scale, 3) if scale and not is_unknown else None


def require_media(path: Path, reason: str, url: str) -> None:
    """Refuse the error page that a server sends with status 200."""
    head = head_of(path)
    if b"<MPD" in head:
        raise UnsupportedError("dash_stream", f"MPEG-DASH is not supported: {url}")
    if _TEXT.match(head):
        raise FetchError(reason, f"the server sent a text or a web page: {url}")


def require_whole_mp4(path: Path, url: str) -> None:
    """A response that names no length ends in the same way whether it is whole or cut."""
    size, position = path.stat().st_size, 0
    with path.open("rb") as file:
        for _ in range(MAX_BOXES):
            if position + 16 > size:
                break
            file.seek(position)
            length, kind, long_length = struct.unpack(">I4sQ", file.read(16))
            length = long_length if length == 1 else length
            if length < 8 or not kind.isalnum():
                return  # A box that runs to the end, or padding after the last.
            position += length
    if position > size:
        path.unlink()
        raise TransientError("video_truncated", f"{size} of at least {position} bytes: {url}")
