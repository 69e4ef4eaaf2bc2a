"""docs/benchmarks.md: a section for each part, which a run of that part replaces."""

import re
from pathlib import Path

PARTS = (
    *("startup", "pages", "crawl", "importing", "video", "features", "speech"),
    *("dataset", "nights", "training", "report"),
)
PAGE = Path(__file__).parents[1] / "docs/benchmarks.md"
INTRODUCTION = """# Benchmarks

`make bench` writes this page, and `make bench ARGS=crawl` one part of it. Only ratios within one
row count. A command is timed as a whole process, and its memory includes its children's. Growth is
the time against that for a tenth of the input, so 10x is linear. A ratio in bold misses its aim:
twice the speed of a peer (five times for int8), or at most 1.5 times a floor.
[performance.md](performance.md) says why.
"""


def write_part(page: Path, name: str, section: str) -> None:
    """`section` starts with its heading, and has a line that starts with "Part `name`"."""
    written = re.split(r"\n(?=## )", page.read_text())[1:] if page.exists() else []
    sections = {re.search(r"(?m)^Part `(\w+)`", text)[1]: text for text in written}
    sections[name] = section
    page.write_text("\n".join([INTRODUCTION, *(sections[p] for p in PARTS if p in sections)]))
