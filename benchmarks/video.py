"""Filtering and resampling.

The footage is the start of eight real videos (`ARGS=--footage=DIR`). Plain ffmpeg fits and pads it
with its default x264 settings; SSIM is against the source, fitted the same way. Where a time is
"scaled", the peer ran on the smaller input only. The plain filter asks ffprobe for the duration
that each file claims, and langid for the language of each body and abstract.
"""

import re
import subprocess
from collections.abc import Iterator
from pathlib import Path

from benchmarks.bench import Bench
from benchmarks.footage import cut_videos, make_reel, make_table
from benchmarks.measuring import Cost, scaled, time_call, time_newsreel, time_python
from benchmarks.plain_recipe import FIT
from benchmarks.table import Floor, Peer, Row
from pipeline.media.probe import probe
from pipeline.media.resample import resample
from tests.support.media import ffmpeg

PLAIN_FILTER = """
import json, subprocess, sys, time, langid
langid.classify("The model loads at the first call.")
started = time.perf_counter()
for row in map(json.loads, open(sys.argv[1])):
    words = [len(row[part].split()) for part in ("title", "abstract", "body")]
    languages = [langid.classify(row[part]) for part in ("abstract", "body")]
    ask = "ffprobe -v error -of csv=p=0 -show_entries format=duration".split()
    duration_s = float(subprocess.check_output([*ask, row["video"]]))
print(time.perf_counter() - started)
"""


def rows(bench: Bench) -> Iterator[Row]:
    yield from _filtering(bench)
    hd = make_reel(bench.footage, bench.folder / "hd.mp4", shot_s=4)
    yield from _resampling(hd, "s of 1080p30", 30)
    uhd = make_reel(bench.footage, bench.folder / "uhd.mp4", "3840:2160", shot_s=1)
    yield from _resampling(uhd, "s of 4K", 4)


def _filtering(bench: Bench) -> Iterator[Row]:
    reel = make_reel(bench.footage, bench.folder / "small.mp4", "640:360", shot_s=2)
    videos = cut_videos(reel, bench.folder / "short", [2] * 8)
    tables = {n: make_table(videos, bench.folder / f"table-{n}", n) for n in (100, 1000)}
    plain = time_python("-c", PLAIN_FILTER, tables[100])
    peers = (Peer("A plain script", plain), Peer("A plain script, scaled", scaled(plain, 10)))
    for (count, table), peer in zip(tables.items(), peers, strict=True):
        options = ("--data", table.with_name("data"), "--set", "filter.language=en")
        time_newsreel("import", table, *options)
        yield Row("`filter`", count, "videos of 2 s", time_newsreel("filter", *options), peer)


def _resampling(reel: Path, unit: str, length_s: int) -> Iterator[Row]:
    short, long = cut_videos(reel, reel.with_suffix(""), [length_s, 10 * length_s])
    ours_file, plain_file = short.with_name("ours.mp4"), short.with_name("plain.mp4")

    def ours(source: Path) -> Cost:
        return time_call(lambda: resample(source, probe(source), ours_file))

    cost = ours(short)
    plain = time_call(lambda: ffmpeg("-i", short, "-vf", FIT, plain_file))
    note = f"{_quality(ours_file, short)}; plain: {_quality(plain_file, short)}"
    yield Row("Resample", length_s, unit, cost, Peer("Plain ffmpeg", plain), note)

    decoding = time_call(lambda: ffmpeg("-i", short, "-vf", FIT, "-f", "null", "-"))
    yield Row("Resample", length_s, unit, cost, Floor("Decoding and scaling alone", decoding))
    peer = Peer("Plain ffmpeg, scaled", Cost(10 * plain.seconds))
    yield Row("Resample", 10 * length_s, unit, ours(long), peer)


def _quality(video: Path, source: Path) -> str:
    comparison = ("-lavfi", f"[1]{FIT}[source];[0][source]ssim", "-f", "null", "-")
    command = ["ffmpeg", "-nostdin", "-i", video, "-i", source, *comparison]
    report = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    return f"SSIM {re.findall(r'All:(0....)', report)[-1]}, {video.stat().st_size / 1e6:.1f} MB"
