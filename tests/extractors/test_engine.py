import random
import threading
from concurrent.futures import CancelledError, ThreadPoolExecutor

import numpy as np
import pytest

from extractors.engine import Engine


class Doubling:
    def __init__(self, batch_size, gate=None):
        self.batch_size = batch_size
        self.sizes = []
        self.gate = gate
        self.entered = threading.Event()

    def __call__(self, inputs):
        self.entered.set()
        if self.gate:
            self.gate.wait()
        self.sizes.append(len(inputs))
        return 2 * np.stack(inputs)


def test_short_videos_fill_a_batch_together():
    model = Doubling(6)
    engine = Engine([{"net": model}], linger_s=600)
    with ThreadPoolExecutor(3) as pool:
        videos = pool.map(lambda n: [engine.submit("net", np.array(n)) for _ in range(2)], range(3))
        assert [[row.result() for row in rows] for rows in videos] == [[0, 0], [2, 2], [4, 4]]
    engine.close()
    assert model.sizes == [6]


@pytest.mark.parametrize("seed", range(5))
def test_every_input_gets_its_own_row_whatever_the_schedule(seed):
    chance = random.Random(seed)
    sizes = {name: chance.randint(1, 7) for name in "abc"}
    workers = [{name: Doubling(size) for name, size in sizes.items()} for _ in range(seed + 1)]
    engine = Engine(workers, linger_s=seed / 1000)
    names = chance.choices("abc", k=300)
    with ThreadPoolExecutor(4) as pool:
        rows = list(pool.map(engine.submit, names, map(np.array, range(300))))
    assert [row.result() for row in rows] == list(range(0, 600, 2))
    engine.close()


def test_a_full_queue_holds_the_decoder_back_until_the_engine_closes():
    model = Doubling(1, gate := threading.Event())
    engine = Engine([{"net": model}])
    running = engine.submit("net", np.array(1))
    model.entered.wait()
    queued = [engine.submit("net", np.array(1)) for _ in range(2)]
    with ThreadPoolExecutor(2) as pool:
        held_back = pool.submit(engine.submit, "net", np.array(1))
        pool.submit(engine.close)
        with pytest.raises(CancelledError):
            held_back.result()
        gate.set()
    assert running.result() == 2
    assert all(row.cancelled() for row in queued)


def test_a_fault_reaches_the_caller_and_the_worker_goes_on():
    engine = Engine([{"net": Doubling(1)}])
    with pytest.raises(TypeError):
        engine.submit("net", np.array(None)).result()
    assert engine.submit("net", np.array(4)).result() == 8
    engine.close()
