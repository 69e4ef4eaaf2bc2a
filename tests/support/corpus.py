"""Tables of distinct articles with real videos, and settings under which they extract quickly."""

import io
import json
import random
import tarfile

import numpy as np
from PIL import Image

from tests.support.media import cut_frame, ffmpeg

QUICK_SETTINGS = [
    'extract.clip=["s3d"]',
    'extract.frame=["efficientnet_b4"]',
    "extract.weights.s3d=untrained",
    "extract.weights.efficientnet_b4=untrained",
]
QUICK = [word for setting in QUICK_SETTINGS for word in ("--set", setting)]
WORDS = (  # noqa: SIM905
    "the council said that new plans for river bridge would be ready by spring and people in town "
    "have waited many years while work on roads schools trains was stopped after heavy rain"
).split()


def prose(words, seed):
    return " ".join(random.Random(f"{seed} {words}").choices(WORDS, k=words)).capitalize() + "."


def shots_video(path, seed, *, seconds=2, size="320x180", rate=25):
    """Another picture of soft colours every second, and other pictures for every seed."""
    stills = np.random.default_rng(seed).integers(0, 256, (seconds, 3, 5, 3), np.uint8)
    raw = path.with_suffix(".rgb")
    raw.write_bytes(stills.tobytes())
    ffmpeg(
        *("-f", "rawvideo", "-pix_fmt", "rgb24", "-s", "5x3", "-r", 1, "-i", raw),
        *("-vf", f"scale={size},setsar=1,fps={rate}", "-t", seconds),
        *("-preset", "ultrafast", "-pix_fmt", "yuv420p", "-movflags", "faststart", path),
    )
    raw.unlink()
    return path


def article_row(folder, number, *, cover_second=1, seconds=2, size="320x180", **changes):
    video = shots_video(folder / f"{number}.mp4", number, seconds=seconds, size=size)
    return {
        "id": str(number),
        "title": prose(5, number),
        "abstract": prose(20, number),
        "body": prose(80, number),
        "published": f"2024-05-{number + 1:02}",
        "video": video.name,
        "cover": cut_frame(video, cover_second, folder / f"{number}.jpg").name,
    } | changes


def write_table(folder, rows):
    table = folder / "articles.jsonl"
    table.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return table


def jpeg(seed):
    buffer = io.BytesIO()
    Image.new("RGB", (16, 9), tuple(random.Random(seed).randbytes(3))).save(buffer, "JPEG")
    return buffer.getvalue()


def published(data):
    """Each sample's split and members by source id, read with nothing but json and tarfile."""
    manifest = json.loads((data / "dataset/manifest.json").read_text())
    samples = {}
    for split, listing in manifest["splits"].items():
        for shard in listing["shards"]:
            with tarfile.open(data / "dataset" / shard["path"]) as tar:
                for member in tar:
                    key, _, name = member.name.partition(".")
                    samples.setdefault(key, {"split": split})[name] = tar.extractfile(member).read()
    return {json.loads(sample["json"])["source_id"]: sample for sample in samples.values()}


def stamps(folder):
    """Changes if any file under the folder is written, added or deleted."""
    return {path: path.stat().st_mtime_ns for path in folder.rglob("*") if path.is_file()}
