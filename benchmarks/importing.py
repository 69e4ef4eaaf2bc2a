"""Importing.

`newsreel import` of a table with texts of MLASK's mean lengths and a file for each video and cover,
into an empty DATA and then again. The larger table is the size of the release. The floor is a
process that reads the table, stats each media file and makes one `executemany` into a table with
one index. It checks nothing. The fastest of two runs counts.
"""

import csv
import json
import random
import shutil
from collections.abc import Iterator
from datetime import date, timedelta
from pathlib import Path

from benchmarks.bench import Bench
from benchmarks.measuring import Cost, time_newsreel, time_python
from benchmarks.table import Floor, Row

SIZES = (4_100, 41_000)
TABLES = {"CSV": "articles.csv", "JSON Lines": "articles.jsonl", "MLASK layout": "."}
WORDS = ("vláda", "schválila", "rozpočet,", "na", "příští", "rok.", '"řekl"', "ministr", "dnes")


def rows(bench: Bench) -> Iterator[Row]:
    for size in SIZES:
        corpus = write_corpus(bench.folder / str(size), size)
        for kind, name in TABLES.items():
            runs = zip(*(_time(corpus / name, bench.folder / "run") for _ in range(2)), strict=True)
            plain, first, again = (min(costs, key=lambda cost: cost.seconds) for costs in runs)
            assert f"{size:,} new" in first.output
            assert f"{size:,} unchanged" in again.output
            floor = Floor("read, stat, executemany", plain)
            yield Row(f"`import`, {kind}", size, "rows", first, floor)
            yield Row(f"`import` again, {kind}", size, "rows", again, floor)


def _time(table: Path, scratch: Path) -> tuple[Cost, Cost, Cost]:
    scratch.mkdir()
    plain = time_python("-m", "benchmarks.plain_import", table, scratch / "plain.sqlite")
    first, again = (time_newsreel("import", table, "--data", scratch / "data") for _ in range(2))
    shutil.rmtree(scratch)
    return plain, first, again


def write_corpus(folder: Path, size: int) -> Path:
    """The same articles in each of TABLES, and empty media files where the release has them."""
    choose = random.Random(0).choices
    articles = [
        {
            "id": str(number),
            "published": str(date(2016, 9, 1) + timedelta(number // 20)),
            "title": " ".join(choose(WORDS, k=11)),
            "body": " ".join(choose(WORDS, k=277)),
            "abstract": " ".join(choose(WORDS, k=33)),
            "video": f"video_mp4/{number // 200}/{number:05}.mp4",
            "cover": f"image_jpeg/{number // 200}/{number:05}.jpeg",
        }
        for number in range(size)
    ]
    for name in (article[kind] for article in articles for kind in ("video", "cover")):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).touch()
    (folder / "text_data").mkdir()
    with (
        (folder / TABLES["CSV"]).open("w", newline="", encoding="utf-8") as table,
        (folder / TABLES["JSON Lines"]).open("w", encoding="utf-8") as lines,
        (folder / "text_data/train_mms.tsv").open("w", encoding="utf-8") as release,
    ):
        csv.writer(table).writerows([articles[0], *(article.values() for article in articles)])
        for article in articles:
            print(json.dumps(article, ensure_ascii=False), file=lines)
            print(*list(article.values())[:5], sep="\t", file=release)
    return folder
