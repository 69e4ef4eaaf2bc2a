"""Runs the user's `refresh.on_failure` command after a flagged or failed night."""

import logging
import os
import signal
import subprocess
from contextlib import suppress
from pathlib import Path

from pipeline.config.schema import RefreshSettings
from pipeline.stages.nights import Night

log = logging.getLogger(__name__)

_STDERR_FD = 2


def run_failure_hook(settings: RefreshSettings, data: Path, night: Night) -> None:
    """The summary may quote a page, so it goes to standard input only. A failure is a warning."""
    if not (settings.on_failure and night.exit_code):
        return
    variables = {"NEWSREEL_DATA": str(data.absolute()), "NEWSREEL_EXIT_CODE": str(night.exit_code)}
    try:
        with subprocess.Popen(
            settings.on_failure,
            shell=True,
            stdin=subprocess.PIPE,
            stdout=_STDERR_FD,  # Standard output may be JSON.
            env=os.environ | variables,
            process_group=0,
        ) as process:
            try:
                process.communicate(night.encode_json(), timeout=settings.on_failure_timeout_s)
            except BaseException:
                with suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)
                raise
    except subprocess.TimeoutExpired as error:
        log.warning("warning: refresh.on_failure was killed after %g s.", error.timeout)
    except (OSError, ValueError) as error:
        log.warning("warning: refresh.on_failure could not be started: %s.", error)
    else:
        if process.returncode:
            log.warning("warning: refresh.on_failure exited with status %d.", process.returncode)
