"""Features.

`newsreel features` goes from 1080p30 files to shards with the four default networks. The plain
recipe is the MLASK paper's, written plainly: default x264, one decode per extractor, float32,
eager, batch 1. Where it is "scaled", it ran on another input and its time is scaled by the seconds
of video. A network whose published weights do not download runs untrained, which takes the same
time. The int8 rows are an upper bound, because the untrained weights were shaped to survive it.
Compiled models and the int8 calibration come from an earlier run. The cosines are the lowest
of about six evenly spaced rows against the reference, for `r2plus1d`, `s3d`, `efficientnet_b4` and
`vit_b32`. The rows with `vit_b32` alone use files that need no resampling, and show the fixed cost
of a video.
"""

from collections.abc import Iterator

from benchmarks.bench import Bench
from benchmarks.contest import Contest
from benchmarks.footage import cut_videos, make_reel, make_table
from benchmarks.measuring import scaled, time_python
from benchmarks.table import Peer, Row
from extractors.weights import UNTRAINED
from pipeline.media.probe import probe

DEFAULT_NETWORKS = ("r2plus1d", "s3d", "efficientnet_b4", "vit_b32")
AIMS = {"auto": 2, "int8": 5}
ONE_FILE = """
import sys
from pipeline.featurizer import extract_features
extract_features(sys.argv[1], device=sys.argv[2], weights=dict(a.split("=") for a in sys.argv[3:]))
"""


def rows(bench: Bench) -> Iterator[Row]:
    yield from _default_networks(bench)
    yield from _many_short_videos(bench)
    if bench.device == "cuda":
        yield _conforming_videos(bench)


def _default_networks(bench: Bench) -> Iterator[Row]:
    contest = Contest(bench.folder, bench.device, DEFAULT_NETWORKS)
    reel = make_reel(bench.footage, bench.folder / "reel.mp4")
    cuts = cut_videos(reel, bench.folder / "cuts", [5] * 12 + [30, 300])
    contest.ours(make_table(cuts[:1], bench.folder / "compiling"))
    jobs = {"auto": "`features`"}
    if bench.device == "cpu":
        contest.ours(make_table(cuts[:6], bench.folder / "calibrating"), "int8")
        jobs["int8"] = "`features`, int8"

    table = make_table(cuts[:12], bench.folder / "short")
    plain = contest.plain(table)
    workloads = [(table, 12, "videos of 5 s", plain)]
    for video, length_s in zip(cuts[12:], (30, 300), strict=True):
        table = make_table([video], bench.folder / str(length_s))
        workloads.append((table, length_s, "s of video", scaled(plain, length_s / 60)))
    for precision, job in jobs.items():
        for table, size, unit, cost in workloads:
            peer = Peer("Plain recipe" + ", scaled" * (cost is not plain), cost, AIMS[precision])
            ours = contest.ours(table, precision)
            lowest = contest.lowest_cosines(table, precision).values()
            yield Row(job, size, unit, ours, peer, ", ".join(f"{each:.4f}" for each in lowest))

    weights = [f"{name}={source}" for name, source in contest.weights.items()]
    ours = time_python("-c", ONE_FILE, cuts[0], bench.device, *weights)
    untrained = [name for name, source in contest.weights.items() if source == UNTRAINED]
    note = f"Untrained in this table: {', '.join(untrained) or 'none'}"
    peer = Peer("Plain recipe, scaled", scaled(plain, 5 / 60))
    yield Row("`extract_features`", 5, "s of video", ours, peer, note)


def _many_short_videos(bench: Bench) -> Iterator[Row]:
    contest = Contest(bench.folder, bench.device, ["vit_b32"])
    reel = make_reel(bench.footage, bench.folder / "small.mp4", "1280:720", 25, shot_s=2)
    videos = sorted(reel.parent.glob(f"{reel.stem}-*.mp4"))  # Its shots. A cut may skip a frame.
    plain = contest.plain(make_table(videos, bench.folder / "16", 16), "--conforming")
    for count in (100, 1000):
        ours = contest.ours(make_table(videos, bench.folder / str(count), count))
        peer = Peer("Plain recipe, scaled", scaled(plain, count / 16))
        yield Row("`features`, `vit_b32` alone", count, "videos of 2 s", ours, peer)


def _conforming_videos(bench: Bench) -> Row:
    """With nothing to resample, the GPU sets the pace."""
    contest = Contest(bench.folder, bench.device, DEFAULT_NETWORKS)
    reel = make_reel(bench.footage, bench.folder / "conforming.mp4", "1280:720", 25)
    plain = contest.plain(make_table([reel], bench.folder / "one"), "--conforming")
    ours = contest.ours(make_table([reel], bench.folder / "conforming", 100))
    peer = Peer("Plain recipe, scaled", scaled(plain, 100))
    note = f"{100 * probe(reel).duration_s / ours.seconds:.0f} times real time"
    return Row("`features`", 100, "conforming videos", ours, peer, note)
