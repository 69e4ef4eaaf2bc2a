"""Media files that may lie on S3, and the mark that says whose a prefix is."""

from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from pipeline.errors import ArticleError
from shards.s3 import reaching, read_range

OWNER_FILE = "newsreel-owner"


@dataclass(frozen=True, slots=True)
class Source:
    """A media file: at `path`, or else at its `address` on S3, if it has one."""

    path: Path
    address: str | None = None

    def __str__(self) -> str:
        return str(self.address if self.is_remote else self.path)

    @property
    def is_remote(self) -> bool:
        return self.address is not None and not self.path.is_file()

    def fetch(self, scratch: Path, kind: str) -> Path:
        """The local file, or a copy in `scratch`. `kind` is `video` or `cover`."""
        if self.address is None or not self.is_remote:
            return self.path
        copy = scratch / f"{kind}{PurePosixPath(self.address).suffix}"
        if not download(self.address, copy):
            raise ArticleError(f"{kind}_file_missing", f"there is no file {self.address}")
        return copy


def download(address: str, target: Path) -> bool:
    """Whether there is such an object."""
    target.parent.mkdir(parents=True, exist_ok=True)
    try:
        with reaching(address) as s3:
            s3.get_file(address, str(target))
    except FileNotFoundError:
        return False
    return True


def owner_of(prefix: str) -> str | None:
    try:
        return read_range(f"{prefix}/{OWNER_FILE}").decode(errors="replace")
    except FileNotFoundError:
        return None


def mark_owner(prefix: str, owner: str) -> None:
    with reaching(prefix) as s3:
        s3.pipe_file(f"{prefix}/{OWNER_FILE}", owner.encode())
