"""The rebuilt networks against the key lists and golden values of their references."""

import json
from zlib import crc32

import numpy as np
import pytest
import torch

from extractors.network import load_network
from extractors.weights import find_extractor
from tests.support.shared import SHARED, needs_shared

pytestmark = needs_shared

PRIME = 2147483647


def formula(key, shape, gain):
    a = (crc32(key.encode()) + 1000003 * np.arange(np.prod(shape), dtype=np.int64)) % PRIME
    u = (2 * (a * a % PRIME * a % PRIME) / PRIME - 1).reshape(shape)
    if key == "input":
        value = u
    elif len(shape) > 1:
        value = u * np.sqrt(6 / np.prod(shape[1:]))
    elif key.endswith("running_var"):
        value = 0.04 + 0.02 * u
    else:
        value = gain * (1 + 0.25 * u) if key.endswith("weight") else 0.1 * u
    return torch.from_numpy(value).float()


@pytest.mark.parametrize(
    ("name", "reference"),
    [
        ("r2plus1d", "r2plus1d_34_ig65m"),
        ("s3d_howto100m", "s3d_howto100m"),
        ("i3d", "i3d_inception_rgb"),
    ],
)
def test_a_checkpoint_with_the_published_keys_gives_the_golden_values(name, reference, tmp_path):
    keys, golden = (
        json.loads((SHARED / f"models/{reference}_{part}.json").read_text())
        for part in ("keys", "golden")
    )
    state = {key: formula(key, shape, golden["gain"]) for key, shape in keys.items()}
    if name == "s3d_howto100m":
        state["text_module.fc1.weight"] = torch.zeros(1)
    torch.save(state, tmp_path / "weights.pth")
    network = load_network(find_extractor(name, str(tmp_path / "weights.pth")))
    for case in golden["cases"]:
        clips, expected = formula("input", case["input_shape"], None), case["outputs"]
        if "feature" in expected:
            rows, wanted = network(clips), expected["feature"]
        else:  # Too small for I3D's last pool.
            rows, wanted = network.trunk(clips).mean((2, 3, 4)), expected["mixed_5c_mean"]
        np.testing.assert_allclose(rows[0], wanted, atol=1e-4, rtol=0)
