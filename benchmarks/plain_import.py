"""The floor of `import`: read the table, stat each media file, and one executemany.

It checks nothing. Run it as `python -m benchmarks.plain_import TABLE|RELEASE DATABASE`.
"""

import csv
import json
import os
import sqlite3
import sys
from collections.abc import Iterator, Sequence
from contextlib import closing
from pathlib import Path


def read(path: Path) -> Iterator[Sequence[str]]:
    """Rows of seven cells, of which the first is the id and the last two are media."""
    if path.is_dir():
        with (path / "text_data/train_mms.tsv").open(encoding="utf-8") as file:
            for line in file:
                cells = line.rstrip("\n").split("\t")
                name = f"{int(cells[0]) // 200}/{cells[0]:0>5}"
                yield *cells, f"video_mp4/{name}.mp4", f"image_jpeg/{name}.jpeg"
        return
    with path.open(newline="", encoding="utf-8") as file:
        if path.suffix == ".csv":
            next(file)
            yield from csv.reader(file)
        else:
            yield from (list(json.loads(line).values()) for line in file)


def load(path: Path, database: Path) -> None:
    folder = path if path.is_dir() else path.parent
    rows = (
        (*row, *(os.stat(f"{folder}/{name}").st_mtime_ns for name in row[-2:]))  # noqa: PTH116
        for row in read(path)
    )
    with closing(sqlite3.connect(database)) as db, db:
        db.execute("CREATE TABLE articles (id PRIMARY KEY, a, b, c, d, e, f, g, h)")
        db.executemany("INSERT INTO articles VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)", rows)


if __name__ == "__main__":
    load(*map(Path, sys.argv[1:]))
