"""A reduced precision is compared with float32 on real inputs before its rows are used."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from extractors.backends import cosines
from extractors.backends.precision import (
    MAX_OVERFLOW_COUNT,
    MIN_COMPARED_ROWS,
    PRECISIONS,
    CheckedNetwork,
)
from extractors.network import FromPixels, load_network
from extractors.placement import start_engine
from extractors.weights import find_extractor
from pipeline.media.decode import decode
from pipeline.networks import network_inputs, view_of
from pipeline.store import Store
from tests.support.shared import SHARED, needs_shared


class RotatingModel:
    """Returns unit vectors whose cosine to the float32 ones is given by each input."""

    batch_size = 1

    def __init__(self, precision, calls):
        self.precision, self.calls = precision, calls

    def __call__(self, inputs):
        self.calls.append(self.precision)
        values = np.float32([each.get(self.precision, 1) for each in inputs])
        return np.stack([values, np.sqrt(1 - values**2)], axis=1)


def create_network(precision):
    calls = []
    return CheckedNetwork("net", precision, lambda each: [RotatingModel(each, calls)]), calls


@pytest.mark.parametrize(
    ("requested", "cosine_by_precision", "expected"),
    [
        ("fp16", {"fp16": 0.9981}, "fp16"),
        ("fp16", {"fp16": 0.9979}, "fp32"),
        ("fp16", {"fp16": np.nan}, "fp32"),
        ("bf16", {"bf16": 0.9981}, "bf16"),
        ("bf16", {"bf16": 0.99}, "fp16"),
        ("bf16", {"bf16": 0.99, "fp16": 0.9}, "fp32"),
        ("int8", {"int8": 0.9981}, "int8"),
        ("int8", {"int8": 0.996}, "fp32"),
    ],
)
def test_precision_rises_until_the_cosine_is_high_enough(
    caplog, requested, cosine_by_precision, expected
):
    network, _ = create_network(requested)
    rows = network.workers[0]([{}, cosine_by_precision])
    assert rows[:, 0].tolist() == pytest.approx([1, cosine_by_precision.get(expected, 1)])
    assert (network.precision, network.lowest_used) == (expected, expected)
    assert (f"net runs in {expected}" in caplog.text) == (expected != requested)


def test_float32_runs_only_until_enough_rows_are_compared():
    network, calls = create_network("fp16")
    for _ in range(MIN_COMPARED_ROWS + 3):
        network.workers[0]([{}])
    assert calls == ["fp16", "fp32"] * MIN_COMPARED_ROWS + ["fp16"] * 3


def test_one_easy_first_input_does_not_verify_the_precision():
    network, _ = create_network("fp16")
    rows = [network.workers[0]([each]) for each in ({}, {"fp16": 0.9})]
    assert (rows[1][0, 0], network.precision, network.lowest_used) == (1, "fp32", "fp16")


def test_batch_that_overflows_later_runs_in_float32():
    network, _ = create_network("fp16")
    network.workers[0]([{}] * MIN_COMPARED_ROWS)
    precisions = []
    for _ in range(MAX_OVERFLOW_COUNT):
        assert network.workers[0]([{"fp16": np.nan}]).tolist() == [[1, 0]]
        precisions.append(network.precision)
    assert precisions == ["fp16"] * (MAX_OVERFLOW_COUNT - 1) + ["fp32"]


@given(
    st.sampled_from(PRECISIONS),
    st.lists(
        st.dictionaries(st.sampled_from(PRECISIONS[:-1]), st.floats(0.99, 1)),
        min_size=1,
        max_size=MIN_COMPARED_ROWS,
    ),
)
def test_no_compared_row_is_returned_under_the_limit(precision, inputs):
    network, _ = create_network(precision)
    assert min(network.workers[0]([each])[0, 0] for each in inputs) >= np.float32(0.99799)


@pytest.mark.slow
@needs_shared
@pytest.mark.parametrize(
    ("name", "weights", "input_count"),
    [
        ("efficientnet_b4", "public", 8),
        ("vit_b32", "public", 8),
        ("s3d", "untrained", 2),
        ("r2plus1d", "untrained", 1),
    ],
)
def test_default_network_passes_in_fp16_on_real_frames(tmp_path, name, weights, input_count):
    extractor = find_extractor(name, weights)
    spec = extractor.spec
    video = Store(tmp_path).add_video("0" * 64, SHARED / "media/ordinary/tabletop_720p50.mp4")
    views = decode(video, [view_of(spec)])
    inputs = [pixels for each in views for _, pixels in network_inputs([spec], *each)]
    inputs = inputs[-input_count:]
    engine, [network] = start_engine({extractor: "fp16"}, 0)
    rows = np.stack([row.result() for row in [engine.submit(name, each) for each in inputs]])
    engine.close()
    expected = FromPixels(load_network(extractor), spec)(torch.tensor(np.stack(inputs))).numpy()
    assert network.precision == "fp16"
    assert cosines(rows, expected).min() >= 0.998
    assert (rows == rows.astype(np.float16)).all()
