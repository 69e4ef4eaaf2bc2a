"""Short videos for the demo: drawn landscapes, or excerpts of the user's own footage."""

import colorsys
import logging
import random
from collections.abc import Iterator
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory

import ffmpeg
from PIL import Image, ImageDraw, ImageOps

from pipeline.errors import ArticleError, UserError
from pipeline.media.ffmpeg import file_url, local_input, run_ffmpeg
from pipeline.media.probe import probe

log = logging.getLogger(__name__)

SHOTS = 3
SHOT_S = 2
VIDEO_S = SHOTS * SHOT_S
MIN_EXCERPT_S = 3
WIDTH, HEIGHT, PAN_PX = 640, 360, 240

_ENCODING = {"vcodec": "libx264", "preset": "ultrafast", "pix_fmt": "yuv420p", "format": "mp4"}


def draw_video(seed: int, target: Path) -> None:
    """Three shots, each a pan over a landscape of its own."""
    with TemporaryDirectory() as folder:
        shots = []
        for shot in range(SHOTS):
            still = Path(folder) / f"{shot}.png"
            _landscape(random.Random(f"{seed} {shot}")).save(still)
            frames = ffmpeg.input(file_url(still), framerate=30).filter("loop", SHOT_S * 30 - 1, 1)
            shots.append(frames.filter("crop", WIDTH, HEIGHT, f"{PAN_PX / SHOT_S}*t", 0))
        run_ffmpeg(ffmpeg.concat(*shots).output(file_url(target), r=30, **_ENCODING))


def draw_blank(seconds: int, target: Path) -> None:
    blank = ffmpeg.input(f"color=gray:s=64x36:r=1:d={seconds}", format="lavfi")
    run_ffmpeg(blank.output(file_url(target), **_ENCODING))


def excerpts(folder: Path) -> Iterator[tuple[Path, int]]:
    """Each video with a second to start from: all their openings, then what follows."""
    durations_s = {}
    for path in sorted(folder.glob("*")):
        try:
            durations_s[path] = probe(path).duration_s
        except ArticleError as error:
            log.info("Passing over %s (%s)", path.name, error.reason)
    if max(durations_s.values(), default=0) < MIN_EXCERPT_S:
        raise UserError(f"{folder} holds no video of {MIN_EXCERPT_S} seconds or more.")
    for start_s in count(0, VIDEO_S):
        lasting = [path for path, s in durations_s.items() if s >= start_s + MIN_EXCERPT_S]
        if not lasting:
            return
        yield from ((path, start_s) for path in lasting)


def cut_excerpt(source: Path, start_s: int, target: Path) -> None:
    video = local_input(source, ss=start_s, t=VIDEO_S)[str(probe(source).stream)]
    even = video.filter("scale", "trunc(iw/2)*2", "trunc(ih/2)*2")
    run_ffmpeg(even.output(file_url(target), **_ENCODING))


def cut_cover(video: Path, second: int, target: Path) -> None:
    frame = local_input(video, ss=second)["V:0"].filter("scale", "iw*sar", "ih")
    run_ffmpeg(frame.output(file_url(target), vframes=1, q=2, update=1))


def _landscape(chance: random.Random) -> Image.Image:
    def colour(hue: float, saturation: float, value: float) -> tuple[int, ...]:
        return tuple(round(255 * part) for part in colorsys.hsv_to_rgb(hue % 1, saturation, value))

    width, sky, land = WIDTH + PAN_PX, chance.random(), chance.random()
    gradient = Image.linear_gradient("L").resize((width, HEIGHT))
    picture = ImageOps.colorize(gradient, colour(sky, 0.6, 0.75), colour(sky + 0.12, 0.2, 1))
    draw = ImageDraw.Draw(picture)
    sun = (chance.uniform(PAN_PX, WIDTH), chance.uniform(40, 120))
    draw.circle(sun, chance.uniform(20, 50), colour(0.13, 0.3, 1))
    scenery = chance.choice(("hills", "town", "forest"))
    for depth in range(3):
        ground, shade = 230 + 50 * depth, colour(land + depth / 30, 0.5, 0.7 - 0.2 * depth)
        draw.rectangle((0, ground, width, HEIGHT), shade)
        for x in range(0, width, 130 if scenery == "hills" else 55):
            top = ground - chance.uniform(20, 120)
            if scenery == "town":
                draw.rectangle((x, top, x + 42, ground), shade)
                for y in range(round(top) + 8, ground - 10, 18):
                    draw.rectangle((x + 8, y, x + 16, y + 8), colour(0.14, 0.5, chance.random()))
            else:
                reach = 150 if scenery == "hills" else 24
                draw.polygon([(x - reach, ground), (x, top), (x + reach, ground)], shade)
    return picture
