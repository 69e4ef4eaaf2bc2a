"""Where public weights come from, and how a download is checked."""

import hashlib
import logging
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

log = logging.getLogger(__name__)

TIMEOUT_S = 60


class DownloadError(OSError):
    """A checkpoint could not be fetched, or is not the published one."""


def cache_dir() -> Path:
    default = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "newsreel"
    return Path(os.environ.get("NEWSREEL_CACHE") or default)


@contextmanager
def appearing_whole(folder: Path) -> Iterator[Path]:
    """Yield an empty folder that becomes `folder` if the block finishes."""
    folder.parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(prefix=".", dir=folder.parent) as scratch:
        draft = Path(scratch) / "draft"
        draft.mkdir()
        yield draft
        for path in draft.iterdir():
            with path.open("rb") as file:
                os.fsync(file.fileno())
        try:
            draft.rename(folder)
        except OSError:
            if not folder.is_dir():  # Otherwise another process made the same thing first.
                raise


def sha256_of(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


@dataclass(frozen=True, slots=True)
class WebCheckpoint:
    url: str
    digest: str  # The start of its SHA-256, or "git:" and its blob id: what its owner publishes.

    def __str__(self) -> str:
        return self.url

    def cached(self) -> Path | None:
        return self._path() if self._path().is_file() else None

    def download(self) -> Path:
        from urllib.request import urlopen

        log.info("Downloading %s", self.url)
        path = self._path()
        with appearing_whole(path.parent) as folder:
            draft = folder / path.name
            with urlopen(self.url, timeout=TIMEOUT_S) as reply, draft.open("wb") as file:
                shutil.copyfileobj(reply, file)
            if not self._digest_of(draft).startswith(self.digest):
                raise DownloadError("the download does not match its published hash")
        return path

    def accepts(self, sha256: str) -> bool:
        return self.digest.startswith("git:") or sha256.startswith(self.digest)

    def _path(self) -> Path:
        return (
            cache_dir() / "weights" / self.digest.removeprefix("git:") / self.url.rpartition("/")[2]
        )

    def _digest_of(self, path: Path) -> str:
        if not self.digest.startswith("git:"):
            return sha256_of(path)
        content = path.read_bytes()
        return "git:" + hashlib.sha1(b"blob %d\0" % len(content) + content).hexdigest()


@dataclass(frozen=True, slots=True)
class HubCheckpoint:
    repository: str
    # Both are unknown for a timm model that the user names.
    sha256: str = ""
    revision: str = "main"

    def __str__(self) -> str:
        return f"https://huggingface.co/{self.repository}/resolve/{self.revision}/model.safetensors"

    def cached(self) -> Path | None:
        from huggingface_hub import try_to_load_from_cache

        path = try_to_load_from_cache(self.repository, "model.safetensors", revision=self.revision)
        return Path(path) if isinstance(path, str) else None

    def download(self) -> Path:
        from huggingface_hub import hf_hub_download

        log.info("Downloading %s", self)
        return Path(hf_hub_download(self.repository, "model.safetensors", revision=self.revision))

    def accepts(self, sha256: str) -> bool:
        return sha256.startswith(self.sha256)
