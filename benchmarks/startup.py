"""Start-up.

Commands that have little or nothing to do, so that their time is that of their imports. The floor
is Python importing Typer; for `status`, it also makes the same query and prints the rows. The
commands with nothing to do run on a finished dataset. Bytecode is cached, as after `pip install`,
and the fastest of two runs counts.
"""

from collections.abc import Iterator
from pathlib import Path

from benchmarks.bench import Bench
from benchmarks.extracted import SETTINGS, add_extracted
from benchmarks.measuring import time_newsreel, time_python
from benchmarks.table import Floor, Row
from pipeline import PACKAGES
from pipeline.ledger import Article, article_key
from pipeline.project import LEDGER, open_project

SIZES = (4_100, 41_000)
SAMPLES = 10
REPEAT = 2
IDLE_COMMANDS = ("filter", "extract", "pack", "features", "snapshots list")
QUERIES = {
    "status": "SELECT state, reason, site, count(*) FROM articles GROUP BY 1, 2, 3",
    "status --items --json": (
        "SELECT key, source_id, url, state, reason, detail, video, cover FROM articles"
    ),
}
ONE_MODEL = "import typer, pydantic; pydantic.create_model('Settings', delay_s=float)"
PRINT_ROWS = """
import json, sqlite3, sys, typer
rows = sqlite3.connect(sys.argv[1]).execute(sys.argv[2])
names = [column[0] for column in rows.description]
sys.stdout.writelines(json.dumps(dict(zip(names, row))) + "\\n" for row in rows)
"""


def rows(bench: Bench) -> Iterator[Row]:
    time_python("-m", "compileall", "-q", *(Path(__file__).parents[1] / name for name in PACKAGES))
    typer = Floor("importing Typer", time_python("-c", "import typer", repeat=REPEAT))
    yield Row("`--help`", 1, "page", time_newsreel("--help", repeat=REPEAT), typer)

    pydantic = time_python("-c", ONE_MODEL, repeat=REPEAT)
    note = f"Typer and one pydantic model take {pydantic.seconds:.2f} s"
    for size in SIZES:
        data = fill_ledger(bench.folder / str(size), size)
        for command, query in QUERIES.items():
            cost = time_newsreel(*command.split(), "--data", data, repeat=REPEAT)
            plain = time_python("-c", PRINT_ROWS, data / LEDGER, query, repeat=REPEAT)
            floor = Floor("Typer and the query", plain)
            yield Row(f"`{command}`", size, "articles", cost, floor, note)
            note = ""

    data = bench.folder / "finished"
    with open_project(data, overrides=SETTINGS, mode="create") as project:
        add_extracted(project, range(SAMPLES))
    time_newsreel("pack", "--data", data)
    for command in IDLE_COMMANDS:
        cost = time_newsreel(*command.split(), "--data", data, repeat=REPEAT)
        yield Row(f"`{command}`, idle", SAMPLES, "samples", cost, typer)


def fill_ledger(data: Path, size: int) -> Path:
    """Packed articles with bodies of MLASK's mean length."""
    with open_project(data, mode="create") as project, project.ledger.transaction():
        for url in (f"https://news.example/{number}" for number in range(size)):
            key = article_key(url)
            files = {"video": f"videos/{key[:2]}/{key}.mp4", "cover": f"covers/{key[:2]}/{key}.jpg"}
            texts = {"source_id": url, "url": url, "body": "příští " * 277}
            project.ledger.articles.add(
                Article(key=key, state="packed", origin="crawl", **files, **texts)
            )
    return data
