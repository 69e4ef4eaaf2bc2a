"""Does the reading and arithmetic for the next articles while the caller records this one."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import cache

from threadpoolctl import ThreadpoolController

THREADS = 2  # More only wait for each other's Python.
DEPTH = 16

_native_pools = cache(ThreadpoolController)  # It searches every loaded library.


def read_ahead[Job, Result](
    work: Callable[[Job], Result], jobs: Iterable[Job]
) -> Iterator[tuple[Job, Callable[[], Result]]]:
    """Yield each job in order, with a call that returns its result or raises its error.

    `jobs` is read in the caller's thread, so it may use the ledger; `work` may not.
    """
    started: deque[tuple[Job, Callable[[], Result]]] = deque()
    # The matrices are small, and BLAS's own threads would spin on the cores between two of them.
    with _native_pools().limit(limits=1, user_api="blas"), ThreadPoolExecutor(THREADS) as pool:
        for job in jobs:
            started.append((job, pool.submit(work, job).result))
            if len(started) > DEPTH:
                yield started.popleft()
        yield from started
