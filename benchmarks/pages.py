"""Reading a page.

`read_article` and `newsreel inspect` go from bytes to fields, beside trafilatura with metadata and
without comments, which looks for no video. The saved pages are those of
[reading-pages.md](reading-pages.md). The made pages are large in one way each: the article's text,
the teasers after it, or a script's JSON state, whose last record names the article's video. Calls
are timed after a warm-up, on one core.
"""

from collections.abc import Iterator
from functools import partial

from benchmarks import large_pages, plain_reader
from benchmarks.bench import Bench
from benchmarks.large_pages import URL, VIDEO_URL
from benchmarks.measuring import time_call, time_newsreel, time_python
from benchmarks.saved_pages import CASES, Case, read_cases
from benchmarks.table import Peer, Row
from crawlers import read_article
from crawlers.settings import MB

PEER = "trafilatura"
MADE_PAGES = {
    "a long article": large_pages.long_article,
    "many teasers": large_pages.many_teasers,
    "a large state": large_pages.large_state,
}
SIZES_MB = (0.5, 5)


def rows(bench: Bench) -> Iterator[Row]:
    if (bench.pages / "dev" / CASES).is_file():
        yield saved_row(read_cases(bench.pages / "dev"))
    for kind in MADE_PAGES:
        yield from (made_row(kind, size_mb) for size_mb in SIZES_MB)
    yield from (command_row(bench, size_mb) for size_mb in (0.05, *SIZES_MB))


def saved_row(cases: list[Case]) -> Row:
    ours = time_call(lambda: [read_article(*case.served) for case in cases], repeat=2)
    theirs = time_call(lambda: [plain_reader.read(*case.served[:2]) for case in cases], repeat=2)
    note = f"{sum(len(case.html) for case in cases) / MB:.0f} MB"
    return Row("`read_article`", len(cases), "saved pages", ours, Peer(PEER, theirs), note)


def made_row(kind: str, size_mb: float) -> Row:
    html = MADE_PAGES[kind](int(size_mb * MB))
    if (video_url := read_article(html, URL).video_url) != VIDEO_URL:
        raise RuntimeError(f"The video of the page with {kind} was read as {video_url}.")
    ours = time_call(partial(read_article, html, URL), repeat=2)
    theirs = time_call(partial(plain_reader.read, html, URL), repeat=2 if size_mb < 1 else 1)
    return Row(f"`read_article`, {kind}", size_mb, "MB", ours, Peer(PEER, theirs))


def command_row(bench: Bench, size_mb: float) -> Row:
    path = bench.folder / "page.html"
    path.write_bytes(large_pages.long_article(int(size_mb * MB)))
    repeat = 3 if size_mb < 1 else 1
    ours = time_newsreel("inspect", path, "--url", URL, "--data", bench.folder, repeat=repeat)
    theirs = time_python("-m", "benchmarks.plain_reader", path, URL, repeat=repeat)
    return Row("`inspect FILE`", size_mb, "MB", ours, Peer(f"A {PEER} script", theirs))
