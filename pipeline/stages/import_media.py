"""Finds the videos and covers that a table names, and stamps them without opening them."""

import os
import stat
import unicodedata
from collections.abc import Iterable
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

from pipeline.ledger import Article
from pipeline.project import stored_path
from shards import s3

_ABSENT = "-"


class MediaFile(NamedTuple):
    stored: str | None = None  # The ledger's form of its real path, or an address on S3.
    stamp: str = _ABSENT  # Changes when the file appears or is replaced.


class MediaFinder:
    """Finds files by paths that are absolute or relative to `base`, or by `s3://` address."""

    def __init__(self, base: Path, data: Path) -> None:
        self._base, self._data = base, data
        # Resolving asks the file system about every part of a path, and files share few folders.
        self._folder = lru_cache(maxsize=1024)(self._resolve_folder)
        self._etags = lru_cache(maxsize=1024)(_etags)

    def find(self, named: str | None) -> MediaFile:
        """The file that a cell names, be it there or not. Raises ValueError for a web address."""
        if named is None:
            return MediaFile()
        if s3.is_address(named):
            folder, _, name = named.rpartition("/")
            if not s3.is_address(folder) or not name:
                raise ValueError(f"{named!r:.80} names no file. Write s3://bucket/key")
            return MediaFile(named, self._etags(folder).get(name, _ABSENT))
        if named.startswith(("http://", "https://", "gs://", "ftp://")):
            raise ValueError(f"{named!r:.80} is an address. Download the file and give its path")
        if named.startswith("file://"):
            named = unquote(named.removeprefix("file://"))
        if (as_written := self._look_up(named)).stamp != _ABSENT:
            return as_written
        others = map(self._look_up, _other_spellings(named))
        return next((file for file in others if file.stamp != _ABSENT), as_written)

    def _look_up(self, named: str) -> MediaFile:
        # Strings, because pathlib would take a third of an import's time.
        folder, slash, name = named.rpartition("/")
        real_folder, stored_folder = self._folder(folder + slash)
        stored = stored_folder + name
        try:
            status = os.lstat(real_folder + name)
            if stat.S_ISLNK(status.st_mode):
                target = _real(real_folder + name)
                stored = stored_path(self._data, target)
                status = target.stat()
        except OSError:
            return MediaFile(stored)
        return MediaFile(stored, f"{status.st_size}:{status.st_mtime_ns}")

    def _resolve_folder(self, named: str) -> tuple[str, str]:
        """What goes before a file's name on disk, and in the ledger."""
        file = _real(self._base / named) / "x"
        return str(file)[:-1], stored_path(self._data, file)[:-1]


def absent_files(article: Article) -> list[str]:
    """The files that the article names, and that were not there when it was stamped."""
    return [file.stored for file in _get_files(article) if file.stored and file.stamp == _ABSENT]


def keep_unreachable_files(known: Article, offered: Article) -> Article:
    """`offered`, with the known file for each that is absent now, as on an unmounted disk."""
    video, cover = (
        old if new.stored and new.stamp == _ABSENT and old.stamp != _ABSENT else new
        for old, new in zip(_get_files(known), _get_files(offered), strict=True)
    )
    raw_stamp = f"{video.stamp} {cover.stamp}"
    return replace(offered, raw_video=video.stored, raw_cover=cover.stored, raw_stamp=raw_stamp)


def has_same_video(known: Article, offered: Article) -> bool:
    """Whether both name one path, and no stamp shows that its file was replaced."""
    (old, _), (new, _) = _get_files(known), _get_files(offered)
    is_replaced = old.stamp != new.stamp and _ABSENT not in (old.stamp, new.stamp)
    return old.stored is not None and old.stored == new.stored and not is_replaced


def list_reusable_fields(known: Article, offered: Article) -> list[str]:
    """The fields of `known` that were derived from a file that has not changed."""
    derived = (("video_digest", "video", "duration_s"), ("cover_digest", "cover"))
    files = zip(derived, _get_files(known), _get_files(offered), strict=True)
    return [name for names, old, new in files if old == new for name in names]


def _get_files(article: Article) -> tuple[MediaFile, MediaFile]:
    video_stamp, _, cover_stamp = (article.raw_stamp or f"{_ABSENT} {_ABSENT}").partition(" ")
    return MediaFile(article.raw_video, video_stamp), MediaFile(article.raw_cover, cover_stamp)


def _etags(folder: str) -> dict[str, str]:
    """A listing takes a request for a thousand objects, where asking takes one for each."""
    return {name: each["ETag"].strip('"') for name, each in s3.list_folder(folder).items()}


def _other_spellings(named: str) -> Iterable[str]:
    """A table may be typed or come from Windows, and a Mac stores accents apart from letters."""
    plain = named.replace("\\", "/")
    if plain.startswith("~/"):
        plain = str(Path(plain).expanduser())
    forms = (plain, unicodedata.normalize("NFC", plain), unicodedata.normalize("NFD", plain))
    return (form for form in dict.fromkeys(forms) if form != named)


def _real(path: Path | str) -> Path:
    """With links followed. Unlike Path.resolve, it does not raise on a loop of them."""
    real = os.path.realpath(path)
    try:
        real.encode()
    except UnicodeEncodeError as error:
        raise ValueError(f"the name {real!a:.200} is not UTF-8. Rename it") from error
    return Path(real)
