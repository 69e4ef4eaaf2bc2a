"""Small pictures of covers and videos."""

import io
from pathlib import Path

from PIL import Image, ImageOps

from pipeline.media.decode import open_frames
from pipeline.media.ffmpeg import ffmpeg_command, read_output
from pipeline.media.resample import StoredVideo

JPEG_QUALITY = 80
# Resampling leaves up to 10 s between key frames, too far apart for a shorter video than this.
KEY_FRAMES_SUFFICE_S = 20


def to_jpeg(picture: Image.Image, width_px: int) -> bytes:
    """The picture, shrunk to fit a 16:9 box of this width."""
    picture.thumbnail((width_px, width_px * 9 // 16))
    buffer = io.BytesIO()
    picture.convert("RGB").save(buffer, "JPEG", quality=JPEG_QUALITY)
    return buffer.getvalue()


def to_framed_jpeg(picture: Image.Image, width_px: int) -> bytes:
    """The picture in a 16:9 frame of this width, so that its size does not tell its origin."""
    return to_jpeg(ImageOps.pad(picture.convert("RGB"), (width_px, width_px * 9 // 16)), width_px)


def cover_jpeg(path: Path, width_px: int) -> bytes | None:
    """None if the file is gone or damaged."""
    try:
        with Image.open(path, formats=["JPEG"]) as cover:
            return to_jpeg(cover, width_px)
    except OSError:
        return None


def skim(video: StoredVideo, parts: int, height_px: int) -> list[Image.Image]:
    """A frame from about the middle of each of so many equal parts, with the least decoding."""
    box = video.picture
    size = (max(1, round(height_px * box.width / box.height)), height_px)
    skipped = "nokey" if video.duration_s > KEY_FRAMES_SUFFICE_S else "noref"
    frames = (
        open_frames(video, skip_frame=skipped, skip_loop_filter="all", threads=1)
        .filter("fps", parts / video.duration_s, start_time=0, eof_action="pass")
        .filter("tpad", stop=-1, stop_mode="clone")  # The last key frame may come early.
        .filter("crop", box.width, box.height, box.x, box.y)
        .filter("scale", *size, flags="area")
    )
    output = frames.output("pipe:1", format="rawvideo", pix_fmt="rgb24", vframes=parts)
    pixels = read_output(ffmpeg_command(output, strict=False))
    step = size[0] * size[1] * 3
    return [Image.frombytes("RGB", size, pixels[at:]) for at in range(0, len(pixels), step)]
