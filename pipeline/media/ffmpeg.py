"""Runs ffmpeg and ffprobe as children that read local files only and are killed when they hang."""

import errno
import fcntl
import os
import re
import selectors
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections import deque
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import ExitStack, closing, suppress
from contextvars import ContextVar
from functools import cache, partial
from pathlib import Path
from typing import IO, Any

import ffmpeg

from pipeline.errors import ArticleError, UserError

# ffmpeg guesses a format from the content, and would follow a playlist or a concat script.
CONTAINERS = "mov,matroska,mpegts,mpeg,avi,flv,ogg,asf,mxf,aac,mp3,ac3,eac3"
STALL_S = 30.0
PIPE_BYTES = 1 << 20
MAX_LOG_LINE_BYTES = 4096
# An error's detail has this many lines from the start of the log (the cause) and from its end.
ERROR_EXCERPT_LINES = 3

LogHandler = Callable[[str], None]  # Called with each line of a successful child's log.

_LOG_LEVEL = re.compile(r"(?:\[[^]]*\] )*?\[(panic|fatal|error|warning|info|verbose)\] ")
_LOG_PREFIX = re.compile(r"\[[^]]* @ \w+\] |\[(?:panic|fatal|error)\] |file:.*?: ")

# Whoever starts a worker thread sets this; once the event is set, the thread's child is killed.
stop_signal: ContextVar[threading.Event | None] = ContextVar("stop_signal", default=None)


def find_program(name: str) -> str:
    # `make setup` may link a conda-forge build beside Python, which need not be on PATH.
    search = os.pathsep.join([*os.get_exec_path(), str(Path(sys.executable).parent)])
    if path := shutil.which(name, path=search):
        return path
    raise UserError(
        f"{name} is not installed. Run `make setup`, or install ffmpeg with apt, brew or conda."
    )


@cache
def get_libavfilter_major(program: str) -> int:
    """Identifies the release of ffmpeg `program`, even of a snapshot with no release number."""
    match = re.search(rb"libavfilter +(\d+)", read_output([program, "-version"]))
    if match is None:
        raise UserError(f"`{program} -version` lists no libavfilter. Reinstall ffmpeg.")
    return int(match[1])


def file_url(path: Path) -> str:
    return f"file:{path.absolute()}"


def local_input(path: Path, **options: Any) -> Any:
    """An ffmpeg-python input for one local media file, whatever its name or content."""
    return ffmpeg.input(
        file_url(path), protocol_whitelist="file", format_whitelist=CONTAINERS, **options
    )


def ffmpeg_command(
    output: Any, *options: str, strict: bool = True, verbose: bool = False
) -> list[str]:
    """Unless it is `strict`, a damaged file converts to a shorter one with exit status 0."""
    on_damage = ["-xerror"] if strict else ["-max_error_rate", "1"]
    log_options = ["-hide_banner", "-nostats", "-v", "repeat+level+verbose" if verbose else "error"]
    program = find_program("ffmpeg")
    return [program, "-nostdin", "-y", *log_options, *on_damage, *options, *output.get_args()]


def run_ffmpeg(output: Any, *, strict: bool = True, log_handler: LogHandler | None = None) -> int:
    """Run an ffmpeg-python output to its end, and return the number of frames encoded."""
    verbose = log_handler is not None
    command = ffmpeg_command(output, "-progress", "pipe:1", strict=strict, verbose=verbose)
    last_position, moved_at = b"", time.monotonic()
    frames = 0
    with closing(stream(lambda _: command, log_handler=log_handler)) as reports:
        for _, report in reports:
            # Newer releases go on reporting while their decoder thread hangs.
            position = b"".join(re.findall(rb"(?m)^(?:frame|total_size)=\d+\n", report)[-2:])
            if position != last_position:
                last_position, moved_at = position, time.monotonic()
            _check_stall(moved_at)
            if counts := re.findall(rb"(?m)^frame=(\d+)\n", report):
                frames = int(counts[-1])
    return frames


def read_output(command: Sequence[str], log_handler: LogHandler | None = None) -> bytes:
    return b"".join(chunk for _, chunk in stream(lambda _: command, log_handler=log_handler))


def stream(
    command_for: Callable[[list[str]], Sequence[str]],
    outputs: int = 1,
    log_handler: LogHandler | None = None,
) -> Generator[tuple[int, bytes], None, None]:
    """Yield (output number, bytes) from a child, given the `pipe:` addresses to write to.

    The first is its standard output. A child that fails or falls silent raises ArticleError;
    the log of a successful one is passed to `log_handler`.
    """
    with ExitStack() as stack:
        # Messages go to a file: a pipe that nobody reads would block the child.
        messages = stack.enter_context(tempfile.TemporaryFile())
        selector = stack.enter_context(selectors.DefaultSelector())
        with ExitStack() as child_ends:
            ends = []
            for number in range(outputs):
                ours, theirs = _pipe()
                stack.callback(os.close, ours)
                child_ends.callback(os.close, theirs)
                selector.register(ours, selectors.EVENT_READ, number)
                ends.append(theirs)
            child = subprocess.Popen(
                command_for([f"pipe:{fd}" for fd in (1, *ends[1:])]),
                stdin=subprocess.DEVNULL,
                stdout=ends[0],
                stderr=messages,
                pass_fds=ends[1:],
            )
        stack.callback(child.wait)
        stack.callback(child.kill)

        heard_at = time.monotonic()
        while selector.get_map() or child.poll() is None:
            if (stop := stop_signal.get()) and stop.is_set():
                raise CancelledError
            for pipe, _ in selector.select(timeout=0.25 if selector.get_map() else 0.002):
                if chunk := os.read(pipe.fd, PIPE_BYTES):
                    yield pipe.data, chunk
                else:
                    selector.unregister(pipe.fd)
                heard_at = time.monotonic()  # After the yield: a slow consumer is no hang.
            _check_stall(heard_at)
        _check_exit(child.returncode, messages)
        if log_handler is not None:
            for line in _read_log_lines(messages):
                log_handler(line)


def _pipe() -> tuple[int, int]:
    ours, theirs = os.pipe()
    # Fewer, larger reads, where the system has the option and grants it.
    with suppress(AttributeError, PermissionError):
        fcntl.fcntl(ours, fcntl.F_SETPIPE_SZ, PIPE_BYTES)
    return ours, theirs


def _check_stall(since: float) -> None:
    if time.monotonic() - since > STALL_S:
        raise ArticleError("decoder_hung", f"ffmpeg made no progress for {STALL_S:g} s")


def _read_log_lines(messages: IO[bytes]) -> Iterator[str]:
    messages.seek(0)
    for line in iter(partial(messages.readline, MAX_LOG_LINE_BYTES), b""):
        yield line.decode(errors="replace").rstrip()


def _read_error_excerpt(messages: IO[bytes]) -> list[str]:
    """The first and the last distinct lines that were logged at level `error` or above.

    Raises OSError if any such line reports a full disk.
    """
    first_lines: list[str] = []
    last_lines: deque[str] = deque(maxlen=ERROR_EXCERPT_LINES)
    is_error = True  # Only a verbose log has level tags; an untagged line continues the last one.
    for line in _read_log_lines(messages):
        if match := _LOG_LEVEL.match(line):
            is_error = match[1] in ("panic", "fatal", "error")
        text = _LOG_PREFIX.sub("", line)
        if is_error and text and text not in first_lines and text not in last_lines:
            (first_lines if len(first_lines) < ERROR_EXCERPT_LINES else last_lines).append(text)
        if is_error:
            _check_disk_space(text)
    return [*first_lines, *last_lines]


def _check_disk_space(error_line: str) -> None:
    # Some releases exit with 0 after failing to write the end of a file.
    for code in (errno.ENOSPC, errno.EDQUOT):
        if os.strerror(code) in error_line:
            raise OSError(code, os.strerror(code))


def _check_exit(status: int, messages: IO[bytes]) -> None:
    error_lines = _read_error_excerpt(messages)
    if status == -signal.SIGXFSZ:
        raise OSError(errno.EFBIG, os.strerror(errno.EFBIG))
    if status < 0 or status == 255:  # ffmpeg exits with 255 on a signal that it catches.
        raise ArticleError("decoder_crashed", f"ffmpeg was ended by a signal (status {status})")
    if status:
        detail = "; ".join(error_lines) or f"ffmpeg exited with {status}"
        raise ArticleError("video_corrupt", detail)
