"""Decides from ffmpeg's log whether a video is slightly damaged, and usable, or corrupt.

A frame is damaged if it is missing, does not decode, or decodes with concealed errors. A video is
corrupt if it is truncated or has more damaged frames than `get_max_damaged_frames` allows.
"""

import re
from dataclasses import dataclass
from pathlib import Path

from pipeline.errors import ArticleError
from pipeline.media.probe import BROADCAST_CONTAINERS, Probe

MAX_DAMAGED_FRACTION = 0.02
MIN_DAMAGED_FRAME_LIMIT = 3  # One lost packet can damage two frames, however short the video is.

_TS_PACKET_SIZES = (188, 192, 204)  # Plain, M2TS, and with error correction.
_CONCEALING_CODECS = ("h264", "mpeg1video", "mpeg2video", "mpeg4")

_SUMMARY = re.compile(r"Input stream #0:\d+ \(video\): .* (\d+) frames decoded")
_CORRUPT_PACKET = re.compile(r"corrupt input packet in stream (\d+)")
_CONCEALMENT = re.compile(r"concealing \d+ DC")
_DECODE_ERROR = re.compile(
    r"Error while decoding stream|Decoding error:|Error submitting packet to decoder"
)


@dataclass(slots=True)
class DecoderLog:
    """Counts from the verbose log of an ffmpeg process that decodes one video stream."""

    stream_index: int | None = None  # None if the process reads no other stream.
    decoded_frame_count: int = 0
    concealed_frame_count: int = 0
    flagged_frame_count: int = 0
    decode_error_count: int = 0
    corrupt_video_packet_count: int = 0
    has_corrupt_packet: bool = False  # In any stream.
    has_partial_file: bool = False

    def parse_line(self, line: str) -> None:
        if match := _SUMMARY.search(line):
            self.decoded_frame_count = int(match[1])
        elif match := _CORRUPT_PACKET.search(line):
            self.has_corrupt_packet = True
            self.corrupt_video_packet_count += self.stream_index in (None, int(match[1]))
        elif _CONCEALMENT.search(line):
            self.concealed_frame_count += 1
        elif "corrupt decoded frame" in line:
            self.flagged_frame_count += 1
        elif _DECODE_ERROR.search(line):
            self.decode_error_count += 1
        elif line.endswith(": partial file"):
            self.has_partial_file = True

    @property
    def corrupt_frame_count(self) -> int:
        """Frames that decoded with errors."""
        # Frame threading loses some of the flags, and only some decoders log their concealment.
        return max(self.concealed_frame_count, self.flagged_frame_count)

    @property
    def has_video_errors(self) -> bool:
        return any(
            (self.corrupt_frame_count, self.decode_error_count, self.corrupt_video_packet_count)
        )


def get_max_damaged_frames(frame_count: int) -> int:
    return max(MIN_DAMAGED_FRAME_LIMIT, int(MAX_DAMAGED_FRACTION * frame_count))


def check_stored_damage(log: DecoderLog, frame_count: int) -> None:
    """Raises ArticleError if the stored mp4 of `frame_count` frames that `log` is of is corrupt."""
    _check_complete_packets(log)
    if log.decoded_frame_count > frame_count + get_max_damaged_frames(frame_count):
        raise ArticleError(
            "video_corrupt", f"{log.decoded_frame_count} frames decode, expected {frame_count}"
        )
    missing_count = max(0, frame_count - log.decoded_frame_count)
    _check_damaged_count(missing_count + log.corrupt_frame_count, frame_count)


def check_source_damage(log: DecoderLog, path: Path, source: Probe) -> None:
    """Raises ArticleError if `path`, of which `source` is the probe, is corrupt by its `log`."""
    if source.container != "mpegts":
        _check_complete_packets(log)
    # Without errors, fewer frames than packets is no damage: VP8 has invisible reference frames.
    if not log.has_video_errors:
        return
    if source.container == "mpegts":
        file_size = path.stat().st_size
        if all(file_size % packet_size for packet_size in _TS_PACKET_SIZES):
            raise ArticleError("video_corrupt", "the file ends inside a transport packet")

    undecoded_count = max(0, source.frames - source.leading_frame_count - log.decoded_frame_count)
    if source.codec == "h264" and source.field_order not in ("progressive", None):
        # Each field of a frame may be a packet of its own.
        undecoded_count = min(undecoded_count, log.decode_error_count)
    corrupt_count = log.corrupt_frame_count
    if source.codec not in _CONCEALING_CODECS:  # HEVC decodes incomplete packets without an error.
        corrupt_count = max(corrupt_count, log.corrupt_video_packet_count)
    lost_count = _count_lost_frames(source)
    _check_damaged_count(lost_count + undecoded_count + corrupt_count, source.frames + lost_count)


def _count_lost_frames(source: Probe) -> int:
    """Broadcast containers have no index, so only a gap in the timestamps shows a lost frame."""
    if source.container not in BROADCAST_CONTAINERS or not source.median_frame_gap_s:
        return 0
    return max(0, round(source.duration_s / source.median_frame_gap_s) - source.frames)


def _check_complete_packets(log: DecoderLog) -> None:
    """Outside MPEG-TS, a demuxer flags a packet as corrupt when the file ends inside it."""
    if log.has_corrupt_packet or log.has_partial_file:
        raise ArticleError("video_corrupt", "the file ends inside a packet")


def _check_damaged_count(damaged_count: int, frame_count: int) -> None:
    if damaged_count > (limit := get_max_damaged_frames(frame_count)):
        raise ArticleError(
            "video_corrupt",
            f"{min(damaged_count, frame_count)} of {frame_count} frames are damaged or missing, "
            f"maximum {limit}",
        )
