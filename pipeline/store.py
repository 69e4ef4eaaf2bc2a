"""What the stages derive, in files named by the content and the recipe that they came from."""

import hashlib
import io
import json
import shutil
import struct
import zlib
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from extractors.backends.precision import PRECISIONS, Precision
from pipeline.media.pictures import to_cover
from pipeline.media.probe import probe
from pipeline.media.resample import WHOLE_FRAME, Box, StoredVideo, conforms, resample
from shards import npy
from shards.atomic import commit, draft_in, sweep_drafts

GLIMPSES = "glimpses"

_ZIP_HEADER = struct.Struct("<14xI8xHH")
_ZIP_DIRECTORY = b"PK\1\2"


class DamagedFileError(Exception):
    """A derived file is gone or fails its checksum. It has been deleted, to be made again."""


def transcript_recipe(model: str, language: str | None) -> str:
    return f"transcript-{hashlib.sha256(f'{model} {language}'.encode()).hexdigest()[:12]}"


class Store:
    def __init__(self, root: Path) -> None:
        self.root = root

    def stored_video(self, digest: str, source: Path | None) -> StoredVideo | None:
        """The video made earlier from content with this digest, which now lies at `source`."""
        video = self.read_video_record(digest, source)
        return video if video and video.path.is_file() else None

    def read_video_record(self, digest: str, source: Path | None) -> StoredVideo | None:
        """As `stored_video`, whether or not its file is within reach."""
        try:
            record = json.loads(self._path("videos", digest, ".json").read_bytes())
        except (FileNotFoundError, ValueError):
            return None
        path = source if record["in_place"] else self.video_path(digest)
        return StoredVideo(path, record["frames"], Box(*record["picture"])) if path else None

    def add_video(self, digest: str, source: Path) -> StoredVideo:
        """Resample `source`, unless it conforms: then it is used where it lies."""
        found = probe(source)
        if in_place := conforms(found):
            video = StoredVideo(source, found.frames, WHOLE_FRAME)
        else:
            target = self.video_path(digest)
            with draft_in(self._drafts) as draft:
                encoded = resample(source, found, draft)
                commit(draft, target)
            video = StoredVideo(target, encoded.frames, encoded.picture)
        record = {"in_place": in_place, "frames": video.frames, "picture": video.picture}
        self._write(self._path("videos", digest, ".json"), json.dumps(record).encode())
        return video

    def video_path(self, digest: str) -> Path:
        return self._path("videos", digest, ".mp4")

    def add_cover(self, source: Path) -> str:
        """Store the picture as a JPEG, and return the digest of that."""
        jpeg = to_cover(source)
        digest = _cover_digest(jpeg)
        self._write(self.cover_path(digest), jpeg)
        return digest

    def cover_path(self, digest: str) -> Path:
        return self._path("covers", digest, ".jpg")

    def has_cover(self, digest: str) -> bool:
        path = self.cover_path(digest)
        return path.is_file() and _cover_digest(path.read_bytes()) == digest

    def cover(self, digest: str) -> bytes:
        path = self.cover_path(digest)
        with suppress(FileNotFoundError):
            if _cover_digest(jpeg := path.read_bytes()) == digest:
                return jpeg
        raise _discard(path)

    def has_array(self, recipe: str, digest: str) -> bool:
        return self._array_path(recipe, digest).is_file()

    def add_array(self, recipe: str, digest: str, array: NDArray[Any]) -> None:
        buffer = io.BytesIO()
        np.savez(buffer, array=array)  # A zip, for its checksum.
        self._write(self._array_path(recipe, digest), buffer.getvalue())

    def array(self, recipe: str, digest: str) -> NDArray[Any]:
        path = self._array_path(recipe, digest)
        try:
            return npy.decode(_only_member(path.read_bytes()))
        except (FileNotFoundError, ValueError, struct.error) as error:
            raise _discard(path) from error

    def record_precision(self, recipe: str, precision: Precision) -> None:
        """Call it before `add_array`, so that no array is stored without its precision."""
        if not (path := self._get_precision_path(recipe, precision)).exists():
            self._write(path, b"")

    def read_lowest_precision(self, recipe: str) -> Precision | None:
        """Of the recipe's arrays. None if it has none, or only those of release 0.1.0."""
        used = (each for each in PRECISIONS if self._get_precision_path(recipe, each).exists())
        return next(used, None)

    def has_arrays(self, recipe: str) -> bool:
        return any(self.root.glob(f"features/{recipe}/*/*.npz"))

    def delete_arrays(self, recipe: str) -> None:
        shutil.rmtree(self.root / "features" / recipe)

    def erase(self, digest: str) -> None:
        """Delete everything derived from a video or a cover."""
        for folder in ("videos", "covers", "features/*"):
            for path in self.root.glob(f"{folder}/{digest[:2]}/{digest}.*"):
                path.unlink()

    def sweep(self) -> None:
        """Delete what a killed run left half-written."""
        sweep_drafts(self._drafts)

    @property
    def _drafts(self) -> Path:
        return self.root / "drafts"

    def _path(self, folder: str, digest: str, suffix: str) -> Path:
        return self.root / f"{folder}/{digest[:2]}/{digest}{suffix}"

    def _array_path(self, recipe: str, digest: str) -> Path:
        return self._path(f"features/{recipe}", digest, ".npz")

    def _get_precision_path(self, recipe: str, precision: Precision) -> Path:
        # An empty file per precision, so that Ray's nodes need no lock to record theirs.
        return self.root / "features" / recipe / "precisions" / precision

    def _write(self, path: Path, content: bytes) -> None:
        with draft_in(self._drafts) as draft:
            draft.write_bytes(content)
            commit(draft, path)


def _cover_digest(jpeg: bytes) -> str:
    return hashlib.sha256(jpeg).hexdigest()


def _only_member(archive: bytes) -> memoryview:
    """Of a zip that `np.savez` wrote. `zipfile` would cost more than reading the file does."""
    checksum, name_bytes, extra_bytes = _ZIP_HEADER.unpack_from(archive)
    start, end = _ZIP_HEADER.size + name_bytes + extra_bytes, archive.rindex(_ZIP_DIRECTORY)
    if zlib.crc32(member := memoryview(archive)[start:end]) != checksum:
        raise ValueError("wrong checksum")
    return member


def _discard(path: Path) -> DamagedFileError:
    path.unlink(missing_ok=True)
    return DamagedFileError(f"{path} is missing or damaged")
