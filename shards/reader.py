"""Reads a snapshot: its manifest, its index, and any sample by its place in a shard."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from fnmatch import fnmatch
from io import BufferedIOBase
from pathlib import Path
from zlib import crc32

from shards import s3
from shards.errors import DatasetError
from shards.index import Entry, read_entries, read_keys
from shards.manifest import Manifest, Shard, SplitName, index_path
from shards.sample import Sample

MANIFEST = "manifest.json"
REPAIR = "`newsreel verify` finds all damage, and says which of it `newsreel pack` repairs."


def snapshot_path(snapshot: str) -> str:
    return f"snapshots/{snapshot}.json"


class Folder:
    """The files of a dataset, in a folder or under `s3://bucket/prefix`.

    It keeps no file or connection open, so loader workers can share it.
    """

    def __init__(self, root: Path | str) -> None:
        self.root = str(root).rstrip("/") if s3.is_address(str(root)) else Path(root)

    def index_part(self, path: str) -> list[Entry]:
        with self._parsing(path):
            return read_entries(self._bytes(path))

    def index_keys(self, shard_path: str) -> list[str]:
        with self._parsing(path := index_path(shard_path)):
            return read_keys(self._bytes(path), shard_path)

    def index_of(self, shard: Shard) -> list[Entry]:
        entries = self.index_part(shard.index_path)
        if len(entries) != shard.samples or any(entry.shard != shard.path for entry in entries):
            raise DatasetError(f"{shard.index_path} does not describe its shard. {REPAIR}")
        return entries

    def list_snapshot_names(self) -> list[str]:
        """Oldest first, whether or not their manifests are readable."""
        if isinstance(self.root, Path):
            names = [path.name for path in self.root.glob("snapshots/*")]
        else:
            names = list(s3.list_folder(f"{self.root}/snapshots"))
        return sorted(Path(name).stem for name in names if fnmatch(name, "[0-9]*-*.json"))

    def read(self, entry: Entry) -> Sample:
        """One sample, checked against its checksum."""
        return _decode(entry, self._bytes(entry.shard, entry.offset, entry.size))

    def open(self, path: str) -> BufferedIOBase:
        with self._expecting(path):
            if isinstance(self.root, Path):
                return (self.root / path).open("rb")
            return s3.open_object(f"{self.root}/{path}")

    def _bytes(self, path: str, offset: int = 0, size: int | None = None) -> bytes:
        if isinstance(self.root, Path):
            with self.open(path) as file:
                file.seek(offset)
                return file.read(size)
        span = () if size is None else (offset, offset + size)
        with self._expecting(path):
            return s3.read_range(f"{self.root}/{path}", *span)

    @contextmanager
    def _expecting(self, path: str) -> Iterator[None]:
        try:
            yield
        except (FileNotFoundError, NotADirectoryError) as error:
            raise DatasetError(f"{path} is missing from {self.root}. {REPAIR}") from error

    @contextmanager
    def _parsing(self, path: str) -> Iterator[None]:
        try:
            yield
        except ValueError as error:
            raise DatasetError(f"{path} is damaged. {REPAIR}") from error


class Dataset(Folder):
    """The current or a named snapshot."""

    def __init__(self, root: Path | str, snapshot: str | None = None) -> None:
        super().__init__(root)
        path = snapshot_path(snapshot) if snapshot else MANIFEST
        try:
            content = self._bytes(path)
        except DatasetError:
            raise DatasetError(
                f"{self.root} has no snapshot {snapshot}."
                if snapshot
                else f"There is no dataset in {self.root}. `newsreel features` builds it."
            ) from None
        self.manifest = Manifest.parse(content, f"{self.root}/{path}")

    def entries(self, split: SplitName) -> list[Entry]:
        """The index rows of a split, shard by shard."""
        return [entry for shard in self._shards(split) for entry in self.index_of(shard)]

    def samples(self, split: SplitName) -> Iterator[Sample]:
        """In the order of `entries`, with one shard open at a time."""
        for shard in self._shards(split):
            entries = self.index_of(shard)
            with self._expecting(shard.path), self.open(shard.path) as file:
                for entry in entries:
                    yield _decode(entry, file.read(entry.size))

    def _shards(self, split: SplitName) -> tuple[Shard, ...]:
        if split not in self.manifest.splits:
            raise DatasetError(
                f"There is no split {split!r}, only {', '.join(self.manifest.splits)}."
            )
        return self.manifest.splits[split].shards


def _decode(entry: Entry, blocks: bytes) -> Sample:
    if crc32(blocks) == entry.crc32:
        with suppress(ValueError):
            return Sample.from_tar(blocks)
    raise DatasetError(f"{entry.shard} is damaged at sample {entry.key}. {REPAIR}")
