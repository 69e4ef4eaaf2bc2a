"""Joins the stored segments of an HLS stream into one mp4, without encoding."""

import shutil
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

import ffmpeg

from pipeline.errors import ArticleError
from pipeline.media.damage import DecoderLog
from pipeline.media.ffmpeg import file_url, local_input, run_ffmpeg
from pipeline.media.probe import probe
from pipeline.media.transport_stream import check_segments, is_transport_stream
from shards.atomic import draft_in

# Playlists round their durations, older ones to whole seconds.
SHORTFALL_S = 0.5
SHORTFALL_SHARE = 0.1


def join_segments(
    video: Sequence[Path], audio: Sequence[Path], duration_s: float, target: Path
) -> None:
    """Raises ArticleError if a segment is missing or damaged, or the result is too short.

    `duration_s` is the sum of the playlist's segment durations.
    """
    playlists = [segments for segments in (video, audio) if segments]
    transport_streams = [segments for segments in playlists if is_transport_stream(segments[0])]
    for segments in transport_streams:
        check_segments(segments)

    log = DecoderLog()
    with ExitStack() as stack:
        picture = stack.enter_context(draft_in(target.parent))
        _concatenate(video, picture)
        sound = picture
        if audio:
            sound = stack.enter_context(draft_in(target.parent))
            _concatenate(audio, sound)
        # Both optional, so that the probe below names what is missing.
        streams = [local_input(picture)["V:0?"], local_input(sound)["a:0?"]]
        options = {"c": "copy", "f": "mp4", "fflags": "+bitexact", "map_metadata": -1}
        # Not strict: -xerror rejects a continuity counter that restarts, or a timestamp that
        # repeats, at a segment boundary.
        output = ffmpeg.output(*streams, file_url(target), **options)
        run_ffmpeg(output, strict=False, log_handler=log.parse_line)
    if log.has_partial_file or (log.has_corrupt_packet and not transport_streams):
        raise ArticleError("video_corrupt", "a segment ends inside a packet")

    # With a segment's frames missing from the middle, the stream still starts and ends on time.
    joined = probe(target)
    held_s = joined.duration_s - joined.frame_gaps_s[1]
    if held_s < duration_s - max(SHORTFALL_S, SHORTFALL_SHARE * duration_s):
        raise ArticleError("video_truncated", f"the segments hold {held_s:.1f} of {duration_s:g} s")


def _concatenate(parts: Sequence[Path], target: Path) -> None:
    with target.open("wb") as whole:
        for part in parts:
            with part.open("rb") as file:
                shutil.copyfileobj(file, whole)
