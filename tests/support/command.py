"""Runs the real command in a process of its own."""

import json
import re
import subprocess
import sys
from pathlib import Path


def find_traceback_logs(stderr):
    return [Path(path) for path in re.findall(r"(?m)Traceback: (.+\.log)$", stderr)]


def assert_no_traceback(stderr):
    """Fails on a printed traceback and on one that was written to a log."""
    logs = [path.read_text() for path in find_traceback_logs(stderr)]
    assert "Traceback" not in stderr, "\n".join([stderr, *logs])


def newsreel(*args, check=True, **options):
    command = [sys.executable, "-m", "pipeline", *map(str, args)]
    result = subprocess.run(command, capture_output=True, text=True, check=False, **options)
    assert_no_traceback(result.stderr)
    if check:
        assert result.returncode == 0, result.stderr
    return result


def items(data):
    """What `status` says of each article, by source id."""
    lines = newsreel("status", "--items", "--json", "--data", data).stdout.splitlines()
    return {item["source_id"]: item for item in map(json.loads, lines)}
