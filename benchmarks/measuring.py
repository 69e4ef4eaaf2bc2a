"""Times a call or a whole process."""

import math
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

import psutil


@dataclass(frozen=True, slots=True)
class Cost:
    seconds: float
    peak_mb: float | None = None
    output: str = ""


def time_call(work: Callable[[], object], *, repeat: int = 1) -> Cost:
    """The fastest of `repeat` calls in this process."""
    best_s = math.inf
    for _ in range(repeat):
        started = time.perf_counter()
        work()
        best_s = min(best_s, time.perf_counter() - started)
    return Cost(best_s)


def time_python(*arguments: object, repeat: int = 1) -> Cost:
    """The fastest of `repeat` runs of `python arguments`, with its peak memory and its output."""
    command = [sys.executable, *map(str, arguments)]
    return min((_run(command) for _ in range(repeat)), key=lambda cost: cost.seconds)


def time_newsreel(*arguments: object, repeat: int = 1) -> Cost:
    return time_python("-m", "pipeline", *arguments, repeat=repeat)


def scaled(process: Cost, factor: float) -> Cost:
    """For `factor` times the work, of a process that printed its seconds of work less start-up."""
    return Cost(process.seconds + (factor - 1) * float(process.output))


def _run(command: list[str]) -> Cost:
    ended, sizes = threading.Event(), [0]

    def sample_memory(process: psutil.Process) -> None:
        pause_s = 0.02
        while not ended.wait(pause_s):
            pause_s = min(pause_s * 1.2, 0.25)  # Sampling takes time from what is measured.
            with suppress(psutil.NoSuchProcess):
                # Until a child has started its own program, it reports its parent's memory.
                children = process.children(recursive=True)
                family = [process, *(child for child in children if child.cmdline() != command)]
                sizes.append(sum(member.memory_info().rss for member in family))

    with tempfile.TemporaryFile("w+") as output:
        started = time.perf_counter()
        process = subprocess.Popen(command, stdout=output)
        threading.Thread(target=sample_memory, args=[psutil.Process(process.pid)]).start()
        try:
            status = process.wait()
        finally:
            ended.set()
        seconds = time.perf_counter() - started
        if status:
            sys.exit(f"{subprocess.list2cmdline(command)} failed")
        output.seek(0)
        return Cost(seconds, max(sizes) / 1e6, output.read())
