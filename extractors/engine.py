"""Fills batches from many videos at once, and runs them on a pool of workers."""

import threading
import time
from collections import deque
from collections.abc import Mapping, Sequence
from concurrent.futures import CancelledError, Future
from dataclasses import dataclass, field

from extractors.backends import Model, Pixels, Rows


@dataclass(frozen=True, slots=True)
class _Request:
    pixels: Pixels
    row: Future[Rows] = field(default_factory=Future)
    since: float = field(default_factory=time.monotonic)


class Engine:
    """Each worker is a thread with its own `Model` of every network.

    A worker takes the oldest full batch. If there is none, it takes the oldest partial one once
    that has waited `linger_s`. Queues are bounded, so a fast decoder waits and memory stays flat.
    """

    def __init__(self, workers: Sequence[Mapping[str, Model]], linger_s: float = 0) -> None:
        self.busy_s = dict.fromkeys(workers[0], 0.0)  # By network, as a mean over the workers.
        self._linger_s = linger_s
        self._queues = {name: deque[_Request]() for name in workers[0]}
        self._capacity = {
            name: model.batch_size * (len(workers) + 1) for name, model in workers[0].items()
        }
        lock = threading.Lock()
        self._has_work, self._has_room = threading.Condition(lock), threading.Condition(lock)
        self._closed = False
        self._threads = [
            threading.Thread(target=self._work, args=(w,), daemon=True) for w in workers
        ]
        for thread in self._threads:
            thread.start()

    def submit(self, name: str, pixels: Pixels) -> Future[Rows]:
        """The future feature row of one clip or picture."""
        queue = self._queues[name]
        with self._has_room:
            self._has_room.wait_for(lambda: self._closed or len(queue) < self._capacity[name])
            if self._closed:
                raise CancelledError
            queue.append(request := _Request(pixels))
            self._has_work.notify()
        return request.row

    def close(self) -> None:
        """Finish the running batches and cancel the rest."""
        with self._has_work:
            self._closed = True
            for queue in self._queues.values():
                while queue:
                    queue.pop().row.cancel()
            self._has_work.notify_all()
            self._has_room.notify_all()
        for thread in self._threads:
            thread.join()

    def _work(self, models: Mapping[str, Model]) -> None:
        while taken := self._take(models):
            name, batch = taken
            started = time.monotonic()
            try:
                rows = models[name]([request.pixels for request in batch])
            except Exception as error:  # Handed to whoever waits for the rows.
                for request in batch:
                    request.row.set_exception(error)
                continue
            with self._has_work:
                self.busy_s[name] += (time.monotonic() - started) / len(self._threads)
            for request, row in zip(batch, rows, strict=True):
                request.row.set_result(row)

    def _take(self, models: Mapping[str, Model]) -> tuple[str, list[_Request]] | None:
        with self._has_work:
            while not self._closed:
                due = [
                    (len(queue) < models[name].batch_size, queue[0].since, name)
                    for name, queue in self._queues.items()
                    if queue
                ]
                wait_s = None
                if due:
                    partial, since, name = min(due)
                    wait_s = since + self._linger_s - time.monotonic() if partial else 0
                    if wait_s <= 0:
                        queue = self._queues[name]
                        size = min(len(queue), models[name].batch_size)
                        self._has_room.notify_all()
                        self._has_work.notify()  # Another queue may be due as well.
                        return name, [queue.popleft() for _ in range(size)]
                self._has_work.wait(wait_s)
        return None
