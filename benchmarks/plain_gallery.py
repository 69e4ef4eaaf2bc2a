"""Reads the index and decodes a gallery's pictures: `DATASET VIDEO CARDS SECOND...`."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path


def decode(video: str, *options: str, frames: int) -> bytes:
    command = ["ffmpeg", "-v", "error", "-nostdin", "-threads", "1", *options, "-i", video]
    output = ["-frames:v", str(frames), "-fps_mode", "passthrough", "-s", "480x270", "-f", "mjpeg"]
    return subprocess.run([*command, *output, "-"], check=True, stdout=subprocess.PIPE).stdout


if __name__ == "__main__":
    import pyarrow.parquet as pq

    dataset, video, cards, *seconds = sys.argv[1:]
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        jobs = [pool.submit(decode, video, "-ss", second, frames=1) for second in seconds]
        for _ in range(int(cards)):
            jobs.append(pool.submit(decode, video, "-skip_frame", "nokey", frames=6))
        rows = sum(len(pq.ParquetFile(part).read()) for part in Path(dataset).rglob("*.parquet"))
    print(rows, sum(len(job.result()) for job in jobs))
