"""Reads the boxes of an mp4, which costs a few seeks and no ffprobe process."""

import os
import struct
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import BinaryIO

MAX_SIBLING_BOXES = 64

# ISO/IEC 14496-12: each box on the path, and the size of its fields before its children.
_COLR_PATH = (
    *((b"moov", 0), (b"trak", 0), (b"mdia", 0), (b"minf", 0), (b"stbl", 0)),
    *((b"stsd", 8), (b"avc1", 78), (b"colr", 0)),
)
_BT709_NCLX = struct.pack(">4s3H", b"nclx", 1, 1, 1)  # Primaries, transfer and matrix.


def has_bt709_colr_box(path: Path) -> bool:
    """Whether the container tags its H.264 track as BT.709. False for an unreadable file."""
    try:
        with path.open("rb") as file:
            for offset, _ in _find_boxes(file, _COLR_PATH, 0, file.seek(0, os.SEEK_END)):
                file.seek(offset)
                return file.read(len(_BT709_NCLX)) == _BT709_NCLX
    except OSError:
        return False
    return False


def has_truncated_mdat_box(path: Path) -> bool:
    """Whether the file ends before the declared end of its media data."""
    with path.open("rb") as file:
        file_size = file.seek(0, os.SEEK_END)
        return any(end > file_size for _, end in _find_boxes(file, [(b"mdat", 0)], 0, file_size))


def _find_boxes(
    file: BinaryIO, box_path: Sequence[tuple[bytes, int]], offset: int, end: int
) -> Iterator[tuple[int, int]]:
    """Yield the payload offset and declared end of each box at `box_path`, up to offset `end`."""
    expected_type, field_bytes = box_path[0]
    for _ in range(MAX_SIBLING_BOXES):
        if offset + 16 > end:
            return
        file.seek(offset)
        size, box_type, large_size = struct.unpack(">I4sQ", file.read(16))
        size, header_bytes = (large_size, 16) if size == 1 else (size, 8)
        if size < header_bytes:
            return
        if box_type == expected_type:
            start = offset + header_bytes + field_bytes
            if len(box_path) == 1:
                yield start, offset + size
            else:
                yield from _find_boxes(file, box_path[1:], start, min(end, offset + size))
        offset += size
