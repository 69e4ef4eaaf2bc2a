"""Bounds the CPU time that one document may take, whichever loop or pattern it slows down.

A timer signal interrupts Python code and regular expressions. Python handles signals in the main
thread only, so in other threads the limit applies only where `check_cpu_limit` is called.
"""

import gc
import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from crawlers.errors import FetchError

MAX_CPU_S = 1.5
CHECK_INTERVAL_S = 0.05


class _LimitExceeded(BaseException):
    """Not an Exception, which a library might catch."""


class _ThreadState(threading.local):
    deadline: float | None = None  # On the clock of `time.thread_time`.
    abort_error: type[BaseException] | None = None


_state = _ThreadState()


class CpuLimit:
    """The CPU time left for the document at `url`, shared by all calls that read it."""

    def __init__(self, url: str, reason: str) -> None:
        self._url = url
        self._reason = reason
        self._remaining_s = MAX_CPU_S

    def call[T](self, function: Callable[[], T]) -> T:
        """Raises FetchError at any point of `function`, which must have no side effect."""
        if _state.deadline is not None:
            return function()
        deadline = time.thread_time() + self._remaining_s
        with _run_timer(), _pause_garbage_collector():
            # Not a context manager: the signal could raise at the start of its `__exit__`.
            try:
                _state.deadline = deadline
                return function()
            except _LimitExceeded:
                pass
            finally:
                deadline, _state.deadline = _state.deadline or deadline, None
                self._remaining_s = deadline - time.thread_time()
        raise FetchError(self._reason, f"over {MAX_CPU_S:g} s of CPU time: {self._url}")


def check_cpu_limit(*_: object) -> None:
    if _state.deadline is None:
        return
    if _state.abort_error:
        raise _state.abort_error
    if time.thread_time() > _state.deadline:
        raise _LimitExceeded


def extend_cpu_limit(extra_s: float) -> None:
    """Grant time for progress through a long document, up to MAX_CPU_S from now."""
    if _state.deadline is not None:
        _state.deadline = min(_state.deadline + extra_s, time.thread_time() + MAX_CPU_S)


@contextmanager
def suspend_cpu_limit() -> Iterator[None]:
    """For work that must not be interrupted and is not the document's, such as an import."""
    deadline, _state.deadline = _state.deadline, None
    started_at = time.thread_time()
    try:
        yield
    finally:
        if deadline is not None:
            _state.deadline = deadline + time.thread_time() - started_at


def set_abort_error(error: type[BaseException] | None) -> None:
    """Make this thread's limited calls raise `error` at their next check, until it is unset."""
    _state.abort_error = error


@contextmanager
def _pause_garbage_collector() -> Iterator[None]:
    """A collection costs by the whole process's heap, which is not the document's doing."""
    if not gc.isenabled():
        yield
        return
    gc.disable()
    try:
        yield
    finally:
        gc.enable()


@contextmanager
def _run_timer() -> Iterator[None]:
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    previous_handler = signal.signal(signal.SIGVTALRM, check_cpu_limit)
    previous_timer = signal.setitimer(signal.ITIMER_VIRTUAL, CHECK_INTERVAL_S, CHECK_INTERVAL_S)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, *previous_timer)
        # The default action would kill the process on a signal that is still pending.
        if callable(previous_handler):
            signal.signal(signal.SIGVTALRM, previous_handler)
