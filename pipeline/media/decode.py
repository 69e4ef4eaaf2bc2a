"""Decodes a stored video once, as a stream, into everything that the networks read."""

from collections.abc import Generator, Sequence
from contextlib import closing
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

import ffmpeg
import numpy as np
from numpy.typing import NDArray
from PIL import Image

from pipeline.errors import ArticleError
from pipeline.media.colours import get_decoder_options, has_valid_matrix, retag_frames
from pipeline.media.damage import DecoderLog, check_stored_damage, get_max_damaged_frames
from pipeline.media.ffmpeg import ffmpeg_command, local_input, read_output, stream
from pipeline.media.mp4 import has_bt709_colr_box
from pipeline.media.probe import probe
from pipeline.media.resample import FPS, HEIGHT, MAX_LEAD_S, WIDTH, StoredVideo

AUDIO_RATE_HZ = 16_000

Pixels = NDArray[np.uint8]


@dataclass(frozen=True, slots=True)
class Clips:
    """Consecutive runs of whole frames, resized, then cropped about the centre."""

    frames: int
    resized: tuple[int, int]  # Width and height.
    cropped: tuple[int, int]
    by_factor: bool = False  # Columns are as far apart as rows, wherever the last one falls.

    def shape(self, _: StoredVideo) -> tuple[int, ...]:
        return self.frames, self.cropped[1], self.cropped[0], 3

    def count(self, video: StoredVideo) -> int:
        return video.frames // self.frames

    def filter(self, frames: Any, _: StoredVideo) -> Any:
        # The clip networks were trained without antialiasing. fast_bilinear is ffmpeg's one
        # two-tap filter, and only with 16-bit output does it sample at pixel centres.
        flags = "fast_bilinear+accurate_rnd+full_chroma_int"
        left, top = (round((r - c) / 2) for r, c in zip(self.resized, self.cropped, strict=True))
        width, height = self.resized
        if self.by_factor:  # Widened to where the factor gives whole pixels, and cropped back.
            factor = Fraction(height, HEIGHT)
            padded = WIDTH + -WIDTH % (2 * factor.denominator)
            frames, width = frames.filter("pad", padded, HEIGHT), int(padded * factor)
        return (
            frames.filter("scale", width, height, flags=flags)
            .filter("format", "yuv444p16le")
            .filter("crop", *self.cropped, left, top)
            .filter("scale", flags="neighbor+accurate_rnd+full_chroma_int")
        )


@dataclass(frozen=True, slots=True)
class Seconds:
    """Frames 0, 25, 50 and so on, at full size and without the padding."""

    def shape(self, video: StoredVideo) -> tuple[int, ...]:
        return video.picture.height, video.picture.width, 3

    def count(self, video: StoredVideo) -> int:
        return -(-video.frames // FPS)

    def filter(self, frames: Any, video: StoredVideo) -> Any:
        return _unpad(frames.filter("select", f"not(mod(n,{FPS}))"), video)


@dataclass(frozen=True, slots=True)
class Glimpses:
    """Five tiny pictures a second, by which copies of a video are recognised."""

    STEP = 5

    def shape(self, _: StoredVideo) -> tuple[int, ...]:
        return 18, 32, 3

    def count(self, video: StoredVideo) -> int:
        return -(-video.frames // self.STEP)

    def filter(self, frames: Any, video: StoredVideo) -> Any:
        chosen = _unpad(frames.filter("select", f"not(mod(n,{self.STEP}))"), video)
        return chosen.filter("scale", 32, 18, flags="area+full_chroma_int")


View = Clips | Seconds | Glimpses


def open_frames(video: StoredVideo, **input_options: Any) -> Any:
    """The ffmpeg-python stream of `video`, tagged with the matrix that `resample` would assume.

    Every reader must start here: ffmpeg converts untagged frames to RGB as BT.601 at any size.
    """
    matrix: str | None = "bt709"
    # The output of `resample` has the box, and a file used in place is in the probe's cache.
    if not has_bt709_colr_box(video.path):
        source = probe(video.path)
        input_options |= get_decoder_options(source)
        if has_valid_matrix(source):
            matrix = None
    return retag_frames(local_input(video.path, **input_options)["V:0"], matrix)


def decode(video: StoredVideo, views: Sequence[View]) -> Generator[tuple[View, Pixels], None, None]:
    """Yield each view's RGB arrays in order. Memory holds one unfinished array per view.

    Raises ArticleError after the last array if the file is truncated or has too many damaged
    frames.
    """
    frames = _fill_missing_frames(open_frames(video, threads=2), video)

    def command_for(pipes: list[str]) -> list[str]:
        copies = frames.filter_multi_output("split", len(views))
        outputs = [
            # Renumbered, so that no release of ffmpeg drops or repeats a frame to keep a rate.
            view.filter(copies[number], video)
            .filter("settb", f"1/{FPS}")
            .filter("setpts", "N")
            .output(pipe, format="rawvideo", pix_fmt="rgb24", r=FPS, threads=1)
            for number, (view, pipe) in enumerate(zip(views, pipes, strict=True))
        ]
        output = ffmpeg.merge_outputs(*outputs)
        return ffmpeg_command(output, "-filter_complex_threads", "1", strict=False, verbose=True)

    assemblers = [_Assembler(view.shape(video)) for view in views]
    log = DecoderLog()
    with closing(stream(command_for, len(views), log.parse_line)) as chunks:
        for number, chunk in chunks:
            for pixels in assemblers[number].feed(chunk):
                yield views[number], pixels
    check_stored_damage(log, video.frames)
    for view, assembler in zip(views, assemblers, strict=True):
        if assembler.finished != view.count(video):
            raise ArticleError("video_corrupt", f"it does not decode to its {video.frames} frames")


def read_frame(video: StoredVideo, second: int) -> Image.Image:
    """Frame row `second`, without the padding. Raises ArticleError if there is no such frame."""
    pixels = _read_first_frame(open_frames(video, ss=second, threads=1), video)
    if not pixels:  # No frame from `second` on decodes, so `decode` repeats an earlier one.
        frames = _fill_missing_frames(open_frames(video, threads=2), video)
        pixels = _read_first_frame(frames.filter("trim", start_frame=second * FPS), video)
    if not pixels:
        raise ArticleError("video_corrupt", f"no frame decodes at {second} s")
    return Image.frombytes("RGB", (video.picture.width, video.picture.height), pixels)


def read_audio(video: StoredVideo) -> NDArray[np.float32]:
    """Mono at 16 kHz; empty if the video has no sound."""
    stream_index = probe(video.path).audio_stream
    if stream_index is None:
        return np.zeros(0, np.float32)
    output = local_input(video.path)[str(stream_index)].output(
        "pipe:1", format="f32le", ac=1, ar=AUDIO_RATE_HZ, t=video.duration_s
    )
    return np.frombuffer(read_output(ffmpeg_command(output, strict=False)), np.float32)


def _read_first_frame(frames: Any, video: StoredVideo) -> bytes:
    output = _unpad(frames, video).output("pipe:1", format="rawvideo", pix_fmt="rgb24", vframes=1)
    return read_output(ffmpeg_command(output, strict=False))


def _fill_missing_frames(frames: Any, video: StoredVideo) -> Any:
    """Repeat a neighbour of each frame that does not decode, so that frame n stays at n / FPS."""
    return (
        # A first frame later than MAX_LEAD_S follows missing frames, and keeps its timestamp.
        frames.filter("setpts", f"PTS-if(lt(STARTT,{MAX_LEAD_S}),STARTPTS,0)")
        .filter("fps", FPS, start_time=0)
        .filter("tpad", stop=get_max_damaged_frames(video.frames), stop_mode="clone")
        # Unlike trim, select reads the input to its end, which the decoded frame count needs.
        .filter("select", f"lt(n,{video.frames})")
    )


def _unpad(frames: Any, video: StoredVideo) -> Any:
    box = video.picture
    return frames.filter("crop", box.width, box.height, box.x, box.y)


class _Assembler:
    """Cuts a stream of bytes into arrays of one shape."""

    def __init__(self, shape: tuple[int, ...]) -> None:
        self.finished = 0
        self._array = np.empty(shape, np.uint8)
        self._filled = 0

    def feed(self, chunk: bytes) -> Generator[Pixels, None, None]:
        rest = np.frombuffer(chunk, np.uint8)
        while rest.size:
            part, rest = np.split(rest, [self._array.size - self._filled])
            self._array.reshape(-1)[self._filled : self._filled + part.size] = part
            self._filled += part.size
            if self._filled == self._array.size:
                yield self._array
                self._array, self._filled = np.empty_like(self._array), 0
                self.finished += 1
