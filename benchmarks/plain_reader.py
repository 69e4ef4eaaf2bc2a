"""The baseline for reading a page: trafilatura with metadata. As a script, it prints a file's."""

import sys
from pathlib import Path
from typing import Any

import trafilatura


def read(html: bytes | str, url: str) -> Any:
    return trafilatura.bare_extraction(html, url=url, with_metadata=True, include_comments=False)


if __name__ == "__main__":
    found = read(Path(sys.argv[1]).read_bytes(), sys.argv[2])
    print(found.title, found.description, found.text, found.date, found.image, sep="\n")
