"""Finds missing and damaged MPEG-TS segments from their packet headers (ISO/IEC 13818-1).

ffmpeg cannot: it reports a continuity counter that restarts in a new segment as a lost packet.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from pipeline.errors import ArticleError

PACKET_BYTES = 188
SYNC_BYTE = 0x47
CLOCK_HZ = 90_000
# Separately encoded segments may be padded to whole audio frames, which delays the next one.
MAX_BOUNDARY_DELAY_S = 0.1


@dataclass(frozen=True, slots=True)
class _Track:
    """The packets of one audio or video PID in one segment."""

    segment_number: int  # From 1.
    first_counter: int
    last_counter: int
    timestamps: list[int]  # The DTS of each PES packet, or its PTS if it has none.


def is_transport_stream(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(1) == bytes([SYNC_BYTE])


def check_segments(segments: Sequence[Path]) -> None:
    """Raises ArticleError if packets are missing within one of `segments` or between two."""
    tracks_by_pid: dict[int, list[_Track]] = defaultdict(list)
    for number, path in enumerate(segments, start=1):
        for pid, track in _parse_tracks(_read_packets(path, number), number).items():
            tracks_by_pid[pid].append(track)
    for tracks in tracks_by_pid.values():
        _check_boundaries(tracks)


def _read_packets(path: Path, number: int) -> NDArray[np.uint8]:
    """Segment `number` as an array of shape (packet count, PACKET_BYTES)."""
    data = np.fromfile(path, np.uint8)
    whole, remainder = np.split(data, [data.size - data.size % PACKET_BYTES])
    if remainder.size and remainder[0] == SYNC_BYTE:  # Any other remainder is padding.
        raise ArticleError("video_corrupt", f"segment {number} ends inside a transport packet")
    return whole.reshape(-1, PACKET_BYTES)


def _parse_tracks(packets: NDArray[np.uint8], number: int) -> dict[int, _Track]:
    """By PID, the audio and video tracks of segment `number`."""
    # A packet with no sync byte or with transport_error_indicator set counts as lost.
    is_valid = (packets[:, 0] == SYNC_BYTE) & (packets[:, 1] & 0x80 == 0)
    packets = packets[is_valid & (packets[:, 3] & 0x10 != 0)]  # Only a payload is counted.
    pids = (packets[:, 1].astype(int) & 0x1F) << 8 | packets[:, 2]
    timestamps_by_pid: dict[int, list[int]] = defaultdict(list)
    for index in np.flatnonzero(packets[:, 1] & 0x40):  # payload_unit_start_indicator
        if (timestamp := _parse_timestamp(packets[index].tobytes())) is not None:
            timestamps_by_pid[int(pids[index])].append(timestamp)
    if not timestamps_by_pid:
        raise ArticleError("video_corrupt", f"segment {number} has no audio or video packets")

    tracks = {}
    for pid, timestamps in timestamps_by_pid.items():
        headers = packets[pids == pid, :6].astype(int)
        counters = headers[:, 3] & 0x0F
        has_adaptation_field = (headers[:, 3] & 0x20 != 0) & (headers[:, 4] > 0)
        declares_discontinuity = has_adaptation_field & (headers[:, 5] & 0x80 != 0)
        if np.any((np.diff(counters) % 16 != 1) & ~declares_discontinuity[1:]):
            raise ArticleError("video_corrupt", f"segment {number} lacks packets of PID {pid}")
        tracks[pid] = _Track(number, int(counters[0]), int(counters[-1]), timestamps)
    return tracks


def _parse_timestamp(packet: bytes) -> int | None:
    """The DTS, else the PTS, of the audio or video PES packet that starts in `packet`."""
    header = packet[5 + packet[4] if packet[3] & 0x20 else 4 :]
    if len(header) < 14 or header[:3] != b"\0\0\1" or not header[7] & 0x80:
        return None
    is_id3_tag = header[9 + header[8] :].startswith(b"ID3")
    if not (0xC0 <= header[3] <= 0xEF or (header[3] == 0xBD and not is_id3_tag)):  # 0xBD: AC-3.
        return None
    bits = int.from_bytes(header[14:19] if header[7] & 0x40 else header[9:14])
    return (bits >> 33 & 0x7) << 30 | (bits >> 17 & 0x7FFF) << 15 | bits >> 1 & 0x7FFF


def _check_boundaries(tracks: Sequence[_Track]) -> None:
    """With continuous counters nothing is lost. Otherwise only the timestamps can tell."""
    if all((b.first_counter - a.last_counter) % 16 == 1 for a, b in pairwise(tracks)):
        return
    steps_s = [_get_step_s(a, b) for track in tracks for a, b in pairwise(track.timestamps)]
    if not steps_s:
        return
    max_step_s = max(steps_s) + MAX_BOUNDARY_DELAY_S
    for earlier, later in pairwise(tracks):
        if (step_s := _get_step_s(earlier.timestamps[-1], later.timestamps[0])) > max_step_s:
            raise ArticleError(
                "video_corrupt",
                f"the timestamps jump by {step_s:.2f} s after segment {earlier.segment_number}",
            )


def _get_step_s(earlier: int, later: int) -> float:
    """The signed difference of two 33-bit timestamps, which may wrap around."""
    return ((later - earlier + 2**32) % 2**33 - 2**32) / CLOCK_HZ
