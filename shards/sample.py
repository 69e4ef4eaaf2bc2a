"""One article as it stands in a shard, and its bytes as adjacent tar members."""

from __future__ import annotations

import tarfile
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from pydantic import BaseModel, Field

if TYPE_CHECKING:
    from numpy.typing import NDArray

_NAME, _SIZE, _TYPE = slice(100), slice(124, 135), slice(156, 157)  # Of a tar header.


class Metadata(BaseModel, frozen=True):
    """The `json` member. Only a headline dataset leaves abstract, body or best_frame null."""

    key: str = Field(pattern=r"^[\w-]+$")  # WebDataset ends a key at its first dot.
    source_id: str
    url: str | None = None
    site: str | None = None
    language: str | None = None
    published: str
    title: str
    abstract: str | None = None
    body: str | None = None
    duration_s: float
    best_frame: int | None = None
    transcript: str | None = Field(default=None, exclude_if=lambda text: text is None)


@dataclass(frozen=True, slots=True)
class Sample:
    metadata: Metadata
    cover: bytes | None  # JPEG.
    arrays: dict[str, NDArray[Any]]  # "clip.<name>", "frame.<name>", "cover.<name>", "labels".

    def to_tar(self) -> bytes:
        """Equal samples give equal bytes: members are sorted and carry no time or owner."""
        from shards import npy

        members = {"json": self.metadata.model_dump_json().encode()}
        if self.cover is not None:
            members["cover.jpg"] = self.cover
        members |= {f"{name}.npy": npy.encode(self.arrays[name]) for name in sorted(self.arrays)}

        blocks = []
        for name, content in members.items():
            header = tarfile.TarInfo(f"{self.metadata.key}.{name}")
            header.size = len(content)
            blocks += [header.tobuf(), content, bytes(-len(content) % tarfile.BLOCKSIZE)]
        return b"".join(blocks)

    @classmethod
    def from_tar(cls, blocks: bytes) -> Sample:
        """The reverse of `to_tar`. Raises ValueError."""
        from shards import npy

        members = {name.partition(".")[2]: content for name, content in _members(blocks)}
        metadata = Metadata.model_validate_json(bytes(members.pop("json", b"")))
        cover = members.pop("cover.jpg", None)
        arrays = {name.removesuffix(".npy"): npy.decode(each) for name, each in members.items()}
        return cls(metadata, None if cover is None else bytes(cover), arrays)


def _members(blocks: bytes) -> Iterator[tuple[str, memoryview]]:
    """Reads only what `to_tar` writes, in a tenth of the time that `tarfile` takes."""
    view, position, long_name = memoryview(blocks), 0, None
    while header := blocks[position : position + tarfile.BLOCKSIZE]:
        size = abs(int(header[_SIZE], 8))
        position += tarfile.BLOCKSIZE
        content = view[position : position + size]
        position += size + -size % tarfile.BLOCKSIZE
        if header[_TYPE] == tarfile.XHDTYPE:  # The next member's name, as "<length> path=<name>\n".
            long_name = bytes(content).partition(b"=")[2][:-1]
        else:
            yield (long_name or header[_NAME].rstrip(b"\0")).decode(), content
            long_name = None
