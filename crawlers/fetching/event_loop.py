"""Runs a crawl's event loop so that a signal ends it promptly, and never within a write."""

import asyncio
import signal
import socket
import threading
from collections.abc import Callable, Coroutine
from concurrent.futures import Future
from types import FrameType
from typing import Any

from crawlers.reading.cpu_limit import set_abort_error

STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


def run_until_signal[T](coroutine: Coroutine[Any, Any, T]) -> T:
    """As `asyncio.run`, but the Python handlers of STOP_SIGNALS are deferred.

    The first such signal cancels `coroutine` and aborts any page or listing that is being read.
    Once the loop is closed, its handler runs, and KeyboardInterrupt is raised if that returns.
    """
    received: list[int] = []
    handlers: dict[int, Callable[[int, FrameType | None], Any]] = {}
    runner = asyncio.Runner(loop_factory=_EventLoop)
    loop = runner.get_loop()
    task = loop.create_task(coroutine)

    def cancel_task(signal_number: int, _: FrameType | None) -> None:
        received.append(signal_number)
        if len(received) == 1 and not task.done():
            set_abort_error(asyncio.CancelledError)
            loop.call_soon_threadsafe(task.cancel)

    try:
        with runner:
            if threading.current_thread() is threading.main_thread():
                for number in STOP_SIGNALS:
                    if callable(handler := signal.getsignal(number)):
                        handlers[number] = handler
                        signal.signal(number, cancel_task)
            return loop.run_until_complete(task)
    finally:
        set_abort_error(None)
        for signal_number, handler in handlers.items():
            signal.signal(signal_number, handler)
        if received:
            handlers[received[0]](received[0], None)
            raise KeyboardInterrupt


class _EventLoop(asyncio.SelectorEventLoop):
    async def getaddrinfo(self, host: Any, port: Any, **options: Any) -> Any:
        """In a daemon thread: the default executor would delay the exit until DNS times out."""
        result = Future[Any]()
        result.set_running_or_notify_cancel()

        def resolve_host() -> None:
            try:
                result.set_result(socket.getaddrinfo(host, port, **options))
            except Exception as error:
                result.set_exception(error)

        threading.Thread(target=resolve_host, daemon=True).start()
        return await asyncio.wrap_future(result)
