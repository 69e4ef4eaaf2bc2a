"""Benchmark inputs: one reel of real video, cuts of it, and tables of such cuts."""

import struct
from collections.abc import Sequence
from itertools import cycle, islice
from pathlib import Path

from tests.support.corpus import prose, write_table
from tests.support.media import cut_frame, ffmpeg

SHOT_S = 10
_ENCODING = ("-preset", "veryfast", "-pix_fmt", "yuv420p", "-colorspace", "bt709")


def make_reel(
    footage: Path, reel: Path, size: str = "1920:1080", rate: int = 30, shot_s: int = SHOT_S
) -> Path:
    """The start of each video in `footage`; a test pattern if there is none."""
    sources = [("-i", path) for path in sorted(footage.glob("*.*"))]
    fill = f"scale={size}:force_original_aspect_ratio=increase,crop={size},setsar=1,fps={rate}"
    shots = []
    for number, source in enumerate(sources or [("-f", "lavfi", "-i", "testsrc2=s=1920x1080")]):
        shots.append(reel.with_stem(f"{reel.stem}-{number}"))
        ffmpeg(*source, "-t", shot_s, "-an", "-vf", fill, *_ENCODING, "-g", rate, shots[-1])
    reel.with_suffix(".txt").write_text("".join(f"file {shot.name}\n" for shot in shots))
    ffmpeg("-f", "concat", "-i", reel.with_suffix(".txt"), "-c", "copy", reel)
    return reel


def cut_videos(reel: Path, folder: Path, lengths_s: Sequence[int]) -> list[Path]:
    """Consecutive cuts of the reel, which starts again when it ends."""
    folder.mkdir()
    looped, videos, start_s = folder / "looped.mp4", [], 0
    ffmpeg("-stream_loop", -1, "-i", reel, "-t", sum(lengths_s) + 2, "-c", "copy", looped)
    for number, length_s in enumerate(lengths_s):
        videos.append(folder / f"cut-{number}.mp4")
        # A copy ends on a whole group of frames, a little late.
        ffmpeg("-ss", start_s, "-i", looped, "-t", length_s - 0.15, "-c", "copy", videos[-1])
        start_s += length_s
    return videos


def make_table(videos: Sequence[Path], folder: Path, articles: int | None = None) -> Path:
    """Articles that take the videos in turn. Every file has its own bytes, so none is skipped."""
    folder.mkdir()
    media = [(video, cut_frame(video, 1, video.with_suffix(".jpg"))) for video in videos]
    rows = []
    for number, files in enumerate(islice(cycle(media), articles or len(videos))):
        words = {"title": 8, "abstract": 30, "body": 280}
        row = {part: prose(count, number) for part, count in words.items()}
        for column, file in zip(("video", "cover"), files, strict=True):
            copy = folder / f"{number}{file.suffix}"
            copy.write_bytes(file.read_bytes() + struct.pack(">I4sI", 12, b"free", number))
            row[column] = str(copy)
        rows.append({"id": str(number), "published": "2024-05-01"} | row)
    return write_table(folder, rows)
