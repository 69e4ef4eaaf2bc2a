"""Runs one-off work in a child process, which takes the gigabytes that it needs away with it.

multiprocessing would import the caller's main script again, and a library cannot ask that of it.
"""

import errno
import pickle
import subprocess
import sys
from collections.abc import Callable

from extractors.errors import ExtractorError


def in_child[**P](work: Callable[P, None], *args: P.args, **kwargs: P.kwargs) -> None:
    """What libraries print there is dropped; a failure raises ExtractorError with its last line."""
    call = pickle.dumps(sys.path) + pickle.dumps((work, args, kwargs))
    command = [sys.executable, "-P", "-m", __name__]
    child = subprocess.run(command, input=call, capture_output=True, check=False)
    if child.returncode == errno.ENOSPC:
        raise OSError(errno.ENOSPC, "No space left for compiled models")
    if child.returncode:
        complaint = child.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        killed = f"{work.__name__} was killed by signal {-child.returncode}."
        raise ExtractorError(killed if child.returncode < 0 else complaint)


if __name__ == "__main__":
    sys.path[:] = pickle.load(sys.stdin.buffer)
    function, positional, named = pickle.load(sys.stdin.buffer)
    try:
        function(*positional, **named)
    except ExtractorError as error:
        sys.exit(str(error))
    except OSError as error:
        sys.exit(error.errno if error.errno == errno.ENOSPC else str(error))
