"""Runs the benchmarks, and writes their tables to docs/benchmarks.md.

A part is a module of this package. Its docstring is a title and the method, and its
`rows(bench)` yields the measurements. Parts that are not named keep their tables.
"""

import argparse
import importlib
import sys
import tempfile
from pathlib import Path

import cpuinfo

from benchmarks.bench import Bench
from benchmarks.page import PAGE, PARTS, write_part
from benchmarks.table import markdown
from extractors.hardware import usable_cores
from tests.support.shared import SHARED


def run_part(name: str, options: argparse.Namespace) -> str:
    module = importlib.import_module(f"benchmarks.{name}")
    title, _, method = module.__doc__.strip().partition("\n\n")
    machine = f"{usable_cores()} cores of {cpuinfo.get_cpu_info()['brand_raw']}"
    lines = [f"## {title.rstrip('.')}", "", f"{method}\n\nPart `{name}`, on {machine}.", ""]
    print(*lines, sep="\n", flush=True)
    with tempfile.TemporaryDirectory() as folder:
        bench = Bench(Path(folder), options.footage, options.pages, options.device)
        for line in markdown(module.rows(bench)):
            print(line, flush=True)
            lines.append(line)
    return "\n".join(lines) + "\n"


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(PARTS)}; all by default")
    parser.add_argument("--footage", type=Path, default=SHARED / "media/ordinary")
    parser.add_argument("--pages", type=Path, default=SHARED / "pages")
    parser.add_argument("--device", choices=("cpu", "cuda"), default="cpu")
    parser.add_argument("--out", type=Path, default=PAGE)
    options = parser.parse_args()
    if unknown := set(options.parts) - set(PARTS):
        sys.exit(f"No such part: {', '.join(sorted(unknown))}. There are {', '.join(PARTS)}.")
    for name in options.parts or PARTS:
        write_part(options.out, name, run_part(name, options))


if __name__ == "__main__":
    main()
