"""The floor for `benchmarks.crawl`: brings a video or a stream to disk, and takes its SHA-256."""

import hashlib
import os
import subprocess
import sys
from pathlib import Path
from urllib.request import urlopen


def download(url: str, target: Path) -> str:
    digest = hashlib.sha256()
    with urlopen(url) as response, target.open("wb") as file:
        while chunk := response.read(1_000_000):
            digest.update(chunk)
            file.write(chunk)
        file.flush()
        os.fsync(file.fileno())
    return digest.hexdigest()


def join(url: str, target: Path) -> str:
    command = ["ffmpeg", "-v", "error", "-nostdin", "-i", url, "-c", "copy", str(target)]
    subprocess.run(command, check=True)
    with target.open("rb") as file:
        os.fsync(file.fileno())
        return hashlib.file_digest(file, "sha256").hexdigest()


if __name__ == "__main__":
    url, target = sys.argv[1:]
    print((join if url.endswith(".m3u8") else download)(url, Path(target)))
