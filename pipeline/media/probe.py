"""What a video file holds, measured from its packets and not from what its container claims."""

import json
from dataclasses import dataclass
from fractions import Fraction
from functools import lru_cache
from itertools import pairwise
from pathlib import Path
from statistics import median
from typing import Any

from pipeline.errors import ArticleError
from pipeline.media.ffmpeg import CONTAINERS, file_url, find_program, read_output
from pipeline.media.mp4 import has_truncated_mdat_box

MAX_PIXELS = 8192 * 8192
BROADCAST_CONTAINERS = ("mpegts", "mpeg")
MAX_BROADCAST_GAP_S = 10  # ffmpeg closes a longer jump of their clocks.
HDR_TRANSFERS = ("smpte2084", "arib-std-b67")

Fields = dict[str, Any]


@dataclass(frozen=True, slots=True, kw_only=True)
class Probe:
    """The largest video stream of a file."""

    container: str
    stream: int
    video_streams: int
    codec: str
    pixel_format: str
    width: int  # As stored.
    height: int
    pixel_aspect: Fraction
    rotation: int  # Degrees.
    field_order: str | None
    color_matrix: str | None
    color_transfer: str | None
    lead_s: float  # From the start of the file to the first frame.
    duration_s: float
    frames: int
    leading_frame_count: int  # Of `frames`, those before the first key frame.
    frame_gaps_s: tuple[float, float]  # The shortest and the longest.
    median_frame_gap_s: float
    audio_stream: int | None
    audio_codec: str | None

    @property
    def display_aspect(self) -> Fraction:
        aspect = self.pixel_aspect * self.width / self.height
        return 1 / aspect if self.rotation % 180 == 90 else aspect

    @property
    def is_hdr(self) -> bool:
        return self.color_transfer in HDR_TRANSFERS


def probe(path: Path) -> Probe:
    """Raises ArticleError for a file that is missing, not a video or cut short."""
    if not path.is_file():
        raise ArticleError("video_file_missing", f"there is no file {path}")
    status = path.stat()
    return _probe(path, (status.st_ino, status.st_size, status.st_mtime_ns))


@lru_cache(maxsize=1024)  # The filter measures a video shortly before it is resampled.
def _probe(path: Path, _version: tuple[int, ...]) -> Probe:
    report, complaints = _run_ffprobe(
        path,
        *("-show_format", "-show_streams"),
        *("-show_entries", "packet=stream_index,pts_time,dts_time,duration_time,flags"),
    )
    container = report["format"]["format_name"].partition(",")[0]
    packets = _packets_by_stream(report)
    streams = [stream for stream in report["streams"] if stream["index"] in packets]
    _refuse_truncated(report["format"], packets, complaints)

    videos = [s for s in streams if s.get("width") and not s["disposition"]["attached_pic"]]
    videos = [stream for stream in videos if stream["codec_type"] == "video"]
    if not videos:
        raise ArticleError("no_video_stream", "the file holds no video")
    video = max(videos, key=lambda stream: stream["width"] * stream["height"])
    if video["width"] * video["height"] > MAX_PIXELS:
        raise ArticleError(
            "video_too_large", f"{video['width']}x{video['height']}, maximum 8192x8192"
        )
    audio: Fields = next((s for s in streams if s.get("channels") and "codec_name" in s), {})

    if _may_have_hdr_frames(video):
        video = video | _probe_frame_colours(path, video["index"])

    shown = packets[video["index"]]
    # A cut between two packets is an ordinary end of file to the demuxer. An edit list also
    # leaves fewer packets than the index has, so the count alone does not show truncation.
    indexed_count = int(video.get("nb_frames", 0))
    if container == "mov" and len(shown) < indexed_count and has_truncated_mdat_box(path):
        raise ArticleError(
            "video_truncated", f"the file ends after {len(shown)} of {indexed_count} frames"
        )
    runs = _unbroken_runs(shown) if container in BROADCAST_CONTAINERS else [shown]
    gaps = [later[0] - earlier[0] for earlier, later in pairwise(sorted(shown))] or [0]
    return Probe(
        container=container,
        stream=video["index"],
        video_streams=len(videos),
        codec=video.get("codec_name", "unknown"),
        pixel_format=video.get("pix_fmt", "unknown"),
        width=video["width"],
        height=video["height"],
        pixel_aspect=Fraction(video.get("sample_aspect_ratio", "1:1").replace(":", "/"))
        or Fraction(1),
        rotation=sum(round(data.get("rotation", 0)) for data in video.get("side_data_list", ())),
        field_order=video.get("field_order"),
        color_matrix=video.get("color_space"),
        color_transfer=video.get("color_transfer"),
        lead_s=max(0, min(runs[0])[0] - float(report["format"].get("start_time", 0))),
        duration_s=round(sum(max(run)[1] - min(run)[0] for run in runs), 3),
        frames=len(shown),
        leading_frame_count=_count_leading_frames(report, video["index"]),
        frame_gaps_s=(min(gaps), max(gaps)),
        median_frame_gap_s=median(gaps),
        audio_stream=audio.get("index"),
        audio_codec=audio.get("codec_name"),
    )


def _run_ffprobe(path: Path, *options: str) -> tuple[Fields, list[str]]:
    command = [
        *(find_program("ffprobe"), "-v", "error", "-of", "json=compact=1"),
        *("-protocol_whitelist", "file", "-format_whitelist", CONTAINERS),
        *options,
        file_url(path),
    ]
    error_lines: list[str] = []
    output = read_output(command, error_lines.append)
    return json.loads(output.decode(errors="replace")), error_lines


def _may_have_hdr_frames(video: Fields) -> bool:
    """Whether to run ffprobe again for a frame's tags. False for ordinary 8-bit video.

    ffprobe 9.0 reports the container's colour tags for a stream, even if its frames contradict
    them. HDR has at least 10 bits per sample, or else is HEVC, AV1 or BT.2020.
    """
    return (
        int(video.get("bits_per_raw_sample", 8)) > 8
        or video.get("pix_fmt", "").endswith(("le", "be"))
        or video.get("codec_name") in ("hevc", "av1")
        or video.get("color_primaries") == "bt2020"
        or video.get("color_transfer") in HDR_TRANSFERS
    )


def _probe_frame_colours(path: Path, stream_index: int) -> Fields:
    """The colour tags that the first frame specifies; empty if it does not decode."""
    report, _ = _run_ffprobe(
        path,
        *("-select_streams", str(stream_index), "-read_intervals", "%+#1"),
        *("-skip_loop_filter", "all", "-show_entries", "frame=color_space,color_transfer"),
    )
    frame: Fields = next(iter(report.get("frames", ())), {})
    return {key: frame[key] for key in ("color_space", "color_transfer") if key in frame}


def _count_leading_frames(report: Fields, stream_index: int) -> int:
    """A recording that starts inside a GOP has packets that depend on an absent key frame."""
    flags = (p["flags"] for p in report["packets"] if p["stream_index"] == stream_index)
    visible_flags = (each for each in flags if "K" in each or "D" not in each)
    return next((index for index, each in enumerate(visible_flags) if "K" in each), 0)


Span = tuple[float, float]  # When a packet starts and ends.


def _packets_by_stream(report: Fields) -> dict[int, list[Span]]:
    """In file order, less those that an edit list hides."""
    spans: dict[int, list[Span]] = {}
    for packet in report.get("packets", ()):
        time = packet.get("pts_time", packet.get("dts_time"))
        if time is not None and "D" not in packet["flags"]:
            span = (float(time), float(time) + float(packet.get("duration_time", 0)))
            spans.setdefault(packet["stream_index"], []).append(span)
    return spans


def _unbroken_runs(packets: list[Span]) -> list[list[Span]]:
    runs = [packets[:1]]
    for earlier, later in pairwise(packets):
        if not -1 < later[0] - earlier[0] < MAX_BROADCAST_GAP_S:
            runs.append([])
        runs[-1].append(later)
    return runs


def _refuse_truncated(
    container: Fields, packets: dict[int, list[Span]], complaints: list[str]
) -> None:
    # A whole file may claim too much as well, but then its demuxer has nothing to complain of.
    claimed_s = float(container.get("duration", 0))
    held_s = max((end for spans in packets.values() for _, end in spans), default=0)
    if complaints and held_s < claimed_s - 0.5:
        raise ArticleError(
            "video_truncated", f"the file ends after {held_s:.1f} of {claimed_s:.1f} s"
        )
