"""Groups a crawl's many small writes, since every commit waits for the disk."""

import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from pipeline.ledger import Ledger

BATCH_S = 1.0


class Batch:
    """An open transaction. A killed run loses it, and visits those few pages again."""

    def __init__(self, ledger: Ledger, stack: ExitStack) -> None:
        self._ledger = ledger
        self._stack = stack
        self.commit()

    def commit(self) -> None:
        self._stack.close()
        self._stack.enter_context(self._ledger.transaction())
        self._begun_at = time.monotonic()

    def commit_if_old(self) -> None:
        if time.monotonic() - self._begun_at > BATCH_S:
            self.commit()


@contextmanager
def batched_writes(ledger: Ledger) -> Iterator[Batch]:
    with ExitStack() as stack:
        batch = Batch(ledger, stack)
        try:
            yield batch
        except KeyboardInterrupt:  # The crawl raises it only between visits.
            batch.commit()
            raise
