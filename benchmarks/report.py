"""The report and the rating page.

All articles share one video of 86 s, of the slowest kind to seek in: it has no cuts, so its key
frames are 10 s apart. The floor of `report` reads the index and has plain ffmpeg decode the same
pictures. The rating page is timed on the last article of a rater who has taken every batch. Its
floors are a static file from the same server, with one SQLite commit for a score.
"""

import re
import sqlite3
import threading
from collections.abc import Iterator
from contextlib import closing
from functools import partial
from http.client import HTTPConnection
from itertools import cycle
from pathlib import Path

from benchmarks.bench import Bench
from benchmarks.evaluated_data import generate
from benchmarks.measuring import time_call, time_newsreel, time_python
from benchmarks.plain_gallery import decode
from benchmarks.table import Floor, Row
from pipeline.project import open_project
from pipeline.review.outputs import read_system
from pipeline.review.rating.study import Study
from pipeline.stages.rate import Plan, serve
from pipeline.training.runs import list_runs
from shards import SPLITS, Dataset

RATED = {4_100: 300, 41_000: 3_000}  # The articles of a study, by those of the dataset.
REPEAT = 20


def rows(bench: Bench) -> Iterator[Row]:
    for count in RATED:
        generate(bench.folder / str(count), count)
        yield reporting(bench.folder / str(count), count)
    for count, rated in RATED.items():
        yield from rating(bench.folder / str(count), rated)


def reporting(data: Path, count: int) -> Row:
    ours = time_newsreel("report", "--data", data, repeat=2)
    keys = re.findall(r'id="sample-(\w+)"', (data / "report.html").read_text())
    dataset, outputs = Dataset(data / "dataset"), read_system(*list_runs(data / "runs")).outputs
    best = {entry.key: entry.best_frame for split in SPLITS for entry in dataset.entries(split)}
    seconds = [best[key] for key in keys] + [outputs[key].frame for key in keys if key in outputs]
    arguments = (data / "dataset", data / "video.mp4", len(keys), *seconds)
    floor = time_python("-m", "benchmarks.plain_gallery", *arguments, repeat=2)
    note = f"{len(keys)} cards, {(data / 'report.html').stat().st_size / 1e6:.1f} MB"
    return Row("`report`", count, "articles", ours, Floor("ffmpeg and the index", floor), note)


def rating(data: Path, rated: int) -> Iterator[Row]:
    plan = Plan(split="train", articles=rated)
    with open_project(data, mode="read") as project, serve(project, plan, "127.0.0.1", 0) as on:
        threading.Thread(target=on.server.serve_forever).start()
        try:
            yield from _replies(data, on.study, on.server.port)
        finally:
            on.server.shutdown()


def _replies(data: Path, study: Study, port: int) -> Iterator[Row]:
    def ask(path: str, form: str | None = None) -> None:
        with closing(HTTPConnection("127.0.0.1", port)) as connection:
            headers = {"Content-Type": "application/x-www-form-urlencoded"}
            connection.request("GET" if form is None else "POST", path, form, headers)
            reply = connection.getresponse()
            assert reply.status < 400, reply.read()
            reply.read()

    ask("/", "name=Ada")
    for _ in study.batches:
        ask("/raters/1/batches", "")
    last = len(study.items) - 1
    item, scores = f"/raters/1/items/{last}", cycle(range(5))
    frames = [study.items[last].candidates[each].frame for each in study.order(1, last)]
    place = next(place for place, frame in enumerate(frames) if frame is not None)
    static = partial(ask, "/static/rating.js")

    with closing(sqlite3.connect(data / "floor.sqlite", isolation_level=None)) as db:
        db.execute("CREATE TABLE scores (score)")
        jobs = {
            "an article": (partial(ask, item), "a static file", static, REPEAT),
            "a score": (
                lambda: ask(f"{item}?stay", f"total-0={next(scores)}"),
                "a static file and a commit",
                lambda: (static(), db.execute("INSERT INTO scores VALUES (1)")),
                REPEAT,
            ),
            "a frame": (
                partial(ask, f"{item}/pictures/{place}"),
                "ffmpeg",
                partial(decode, str(data / "video.mp4"), "-ss", str(frames[place]), frames=1),
                3,
            ),
        }
        for job, (ours, name, floor, repeat) in jobs.items():
            cost, least = time_call(ours, repeat=repeat), time_call(floor, repeat=repeat)
            yield Row(f"`rate`: {job}", len(study.items), "articles", cost, Floor(name, least))
