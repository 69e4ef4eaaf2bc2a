"""Waits for what another process does."""

import time

PATIENCE_S = 120


def wait_until(condition, process=None):
    """Fails at once if `process` ends first."""
    deadline = time.monotonic() + PATIENCE_S
    while not condition():
        assert process is None or process.poll() is None, process.communicate()
        assert time.monotonic() < deadline, f"{condition} never came true"
        time.sleep(0.1)
