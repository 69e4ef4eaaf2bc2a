"""Runs one function over many articles, a bounded number at a time."""

import logging
import threading
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from itertools import islice

from pipeline.errors import ArticleError
from pipeline.media.ffmpeg import stop_signal

log = logging.getLogger(__name__)

# What our code raises on a file that it did not foresee. Such a file must not stop every night.
FAULTS_OF_ONE_INPUT = (ArithmeticError, AttributeError, LookupError, TypeError, ValueError)
WORTH_A_SECOND_TRY = ("decoder_crashed", "resampled_video_damaged")


def attempt[Job, Result](work: Callable[[Job], Result], job: Job) -> Result | ArticleError:
    """The result, or why this article gave none. Errors of the machine are the whole run's."""
    for _ in range(2):
        try:
            return work(job)
        except ArticleError as error:
            failure = error
        except FAULTS_OF_ONE_INPUT as error:
            log.exception("A fault in newsreel; the run goes on without this article")
            return ArticleError("unexpected_error", repr(error))
        if failure.reason not in WORTH_A_SECOND_TRY or (
            (stop := stop_signal.get()) and stop.is_set()
        ):
            break
    return failure


def run_in_threads[Job, Result](
    work: Callable[[Job], Result], jobs: Iterable[Job], workers: int
) -> Generator[tuple[Job, Result | ArticleError]]:
    """Yield outcomes as they come. `jobs` is read lazily, in the caller's thread.

    Threads are enough, because the time goes into ffmpeg children and native code. Closing the
    generator kills those children.
    """
    stop = threading.Event()
    pool = ThreadPoolExecutor(workers, initializer=stop_signal.set, initargs=(stop,))
    running: dict[Future[Result | ArticleError], Job] = {}
    waiting = iter(jobs)
    try:
        while True:
            # One to spare, so that a worker need not wait while the caller records an outcome.
            for job in islice(waiting, workers + 1 - len(running)):
                running[pool.submit(attempt, work, job)] = job
            if not running:
                return
            for future in wait(running, return_when=FIRST_COMPLETED).done:
                yield running.pop(future), future.result()
    finally:
        stop.set()
        pool.shutdown(wait=False, cancel_futures=True)
