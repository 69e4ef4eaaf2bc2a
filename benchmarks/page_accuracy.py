"""Scores the page reader beside trafilatura and newspaper4k.

The folder holds `cases.jsonl` and the pages; `score.py` lies in it or beside it.
"""

import argparse
import re
import runpy
import zlib
from dataclasses import asdict
from pathlib import Path
from statistics import fmean
from typing import Any

import newspaper
from w3lib.encoding import html_to_unicode

from benchmarks import plain_reader
from benchmarks.saved_pages import CASES, read_cases
from crawlers import read_article

Record = dict[str, Any]

_NAMES = re.compile(r"""(\s(?:class|id|itemprop|data-testid|data-component)=["'])([^"']*)""")


def read_with_newsreel(html: str, url: str) -> Record:
    return asdict(read_article(html.encode(), url, "utf-8"))


def read_with_trafilatura(html: str, url: str) -> Record:
    if (found := plain_reader.read(html, url)) is None:
        return {}
    texts = {"title": found.title, "abstract": found.description, "body": found.text}
    return texts | {"published": found.date, "cover_url": found.image}


def read_with_newspaper(html: str, url: str) -> Record:
    def parse(**options: str) -> Any:
        found = newspaper.Article(url, fetch_images=False, **options)
        return found.download(input_html=html, ignore_read_more=True).parse()

    try:
        found = parse()
    except ImportError, LookupError:  # It wants a package or data for several languages.
        found = parse(language="en")
    return {
        "title": found.title,
        "abstract": found.meta_description,
        "body": found.text,
        "published": found.publish_date and found.publish_date.isoformat(),
        "cover_url": found.top_image,
        "video_url": next(iter(found.movies), None),
    }


READERS = {
    "newsreel": read_with_newsreel,
    "trafilatura": read_with_trafilatura,
    "newspaper4k": read_with_newspaper,
}


def scramble_names(html: str) -> str:
    """The page as a site would serve it whose classes and ids no rule knows."""

    def scramble(found: re.Match[str]) -> str:
        return found[1] + " ".join(f"n{zlib.crc32(name.encode())}" for name in found[2].split())

    return _NAMES.sub(scramble, html)


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.page_accuracy", description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--scramble", action="store_true", help="scramble classes and ids first")
    options = parser.parse_args()
    folder = options.folder.resolve()
    scorers = [path for path in (folder / "score.py", folder.parent / "score.py") if path.is_file()]
    if not scorers or not (folder / CASES).is_file():
        parser.error(f"{folder} needs {CASES} in it, and score.py in it or beside it")
    score, cases = runpy.run_path(str(scorers[0]))["score"], read_cases(folder)

    print("| Reader", *score([], []), sep=" | ", end=" |\n")
    for reader, read in READERS.items():
        predictions = []
        for case in cases:
            data, url, encoding = case.served
            html = html_to_unicode(encoding and f"text/html; charset={encoding}", data)[1]
            html = scramble_names(html) if options.scramble else html
            predictions.append({"id": case.labels["id"], **read(html, url)})
        scores = score([case.labels for case in cases], predictions).values()
        cells = (
            f"{fmean(pages.values()):.3f} of {len(pages)}" if pages else "-" for pages in scores
        )
        print(f"| {reader}", *cells, sep=" | ", end=" |\n")


if __name__ == "__main__":
    main()
