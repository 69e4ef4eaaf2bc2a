import pytest

from tests.support.dataset import make_dataset


@pytest.fixture
def data(tmp_path):
    """A DATA folder with nothing but a dataset: 12 samples in train, 3 in dev, 3 in test."""
    make_dataset(tmp_path / "dataset", per_shard=4)
    return tmp_path


@pytest.fixture(autouse=True)
def _one_thread():
    # Tiny models only lose time to threads, most of all on a busy machine.
    import torch

    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(threads)
