"""Brings any video to 25 fps and 1280x720: upright, unstretched, progressive, in BT.709."""

from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import ffmpeg

from pipeline.errors import ArticleError
from pipeline.media.colours import get_decoder_options, scale_to_bt709
from pipeline.media.damage import DecoderLog, check_source_damage
from pipeline.media.ffmpeg import file_url, local_input, run_ffmpeg
from pipeline.media.probe import Probe
from shards.atomic import draft_in

FPS = 25
WIDTH, HEIGHT = 1280, 720
MAX_LEAD_S = 0.1  # The first frame of a conforming file is earlier than this.

_CONTAINER = {"format": "mp4", "map_metadata": -1, "map_chapters": -1}
_AAC = {"acodec": "aac", "aac_coder": "fast"}
_ENCODING = {
    **_CONTAINER,
    "r": FPS,
    "vcodec": "libx264",
    # A third of the default preset's time at about the same SSIM, for larger files.
    "preset": "superfast",
    "crf": 23,
    "threads": 4,  # Fixed, because x264's output depends on it.
}


class Box(NamedTuple):
    """Where the picture lies in the frame; the rest is padding."""

    x: int
    y: int
    width: int
    height: int


WHOLE_FRAME = Box(0, 0, WIDTH, HEIGHT)


@dataclass(frozen=True, slots=True)
class StoredVideo:
    """A video at 25 fps and 1280x720."""

    path: Path
    frames: int
    picture: Box

    @property
    def duration_s(self) -> float:
        return self.frames / FPS


def resampled_duration_s(source: Probe) -> float:
    """To the whole frame, so that a length rule decides the same before and after resampling."""
    return round(source.duration_s * FPS) / FPS


def conforms(source: Probe) -> bool:
    """Whether the file can be used as it is."""
    return (
        (source.container, source.codec, source.pixel_format) == ("mov", "h264", "yuv420p")
        and (source.width, source.height, source.pixel_aspect) == (WIDTH, HEIGHT, Fraction(1))
        and (source.rotation, source.video_streams) == (0, 1)
        and source.field_order in ("progressive", None)
        and not source.is_hdr
        and source.lead_s < MAX_LEAD_S
        and all(abs(gap - 1 / FPS) < 0.002 for gap in source.frame_gaps_s)
        and abs(source.duration_s * FPS - source.frames) < 1.5
    )


def fit(source: Probe) -> Box:
    """The largest centred box of the picture's shape, on even pixels as 4:2:0 needs."""
    aspect = source.display_aspect
    width = min(WIDTH, max(2, 2 * round(HEIGHT * aspect / 2)))
    height = min(HEIGHT, max(2, 2 * round(WIDTH / aspect / 2)))
    return Box((WIDTH - width) // 4 * 2, (HEIGHT - height) // 4 * 2, width, height)


def resample(path: Path, source: Probe, target: Path) -> StoredVideo:
    """Encode `path`, of which `source` is the probe, as `target`. ffmpeg applies the rotation.

    Raises ArticleError if `path` is truncated or has too many damaged frames.
    """
    offset = f"{-source.lead_s:.6f}"
    streams = local_input(path, itsoffset=offset, threads=4, **get_decoder_options(source))
    with TemporaryDirectory(prefix="newsreel-") as scratch:
        video = _filter_video(streams[str(source.stream)], source, Path(scratch))
        if source.audio_stream is None:
            frames = _run_encoder(video.output(file_url(target), **_ENCODING), path, source)
        else:
            sound = streams[str(source.audio_stream)]
            frames = _encode_with_sound(video, sound, path, source, target)
    return StoredVideo(target, frames, fit(source))


def _run_encoder(output: Any, path: Path, source: Probe, *, strict: bool = False) -> int:
    """Run `output`, apply the damage rule to its input `path`, and return the frames encoded."""
    log = DecoderLog(source.stream)
    frame_count = run_ffmpeg(output, strict=strict, log_handler=log.parse_line)
    check_source_damage(log, path, source)
    return frame_count


def _encode_with_sound(video: Any, sound: Any, path: Path, source: Probe, target: Path) -> int:
    """One pass if neither stream has an error; else two, so that audio errors become silence."""
    coding = {"acodec": "copy"} if source.audio_codec == "aac" else _AAC
    output = ffmpeg.output(video, sound, file_url(target), **_ENCODING, **coding)
    try:
        return _run_encoder(output, path, source, strict=True)
    except ArticleError as error:
        if error.reason != "video_corrupt":
            raise
    with draft_in(target.parent) as silent:
        # The sound's packets are read all the same, since the file may be cut short among them.
        unheard = sound.output("-", format="null", acodec="copy")
        picture = video.output(file_url(silent), **_ENCODING)
        frames = _run_encoder(ffmpeg.merge_outputs(picture, unheard), path, source)
        parts = (local_input(silent), sound.filter("aresample", **{"async": 1}))
        joined = ffmpeg.output(*parts, file_url(target), vcodec="copy", ac=2, **_AAC, **_CONTAINER)
        run_ffmpeg(joined, strict=False)
    return frames


def _filter_video(video: Any, source: Probe, scratch: Path) -> Any:
    if source.field_order != "progressive":
        # Where the stream does not say, its frames may.
        video = video.filter("yadif", deint="all" if source.field_order else "interlaced")
    x, y, width, height = fit(source)
    # Scale whichever has fewer frames: the source or the result.
    if source.frames > source.duration_s * FPS:
        video = scale_to_bt709(video.filter("fps", FPS), source, (width, height), scratch)
    else:
        video = scale_to_bt709(video, source, (width, height), scratch).filter("fps", FPS)
    return video.filter("pad", WIDTH, HEIGHT, x, y).filter("setsar", 1)
