"""The device-independent part of the CUDA path, run on the CPU, and the choice of back end."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image
from torch import nn

from benchmarks.plain_recipe import resize_picture
from extractors import gpu_check, placement
from extractors.backends import compiled, cosines, eager
from extractors.backends.eager import DeviceNetwork, EagerModel
from extractors.network import FromPixels, load_network
from extractors.pictures import fit_picture
from extractors.specs import UNCHANGED, ClipSpec, find_spec
from extractors.weights import Extractor, find_extractor
from pipeline import PACKAGES


def build_small(_):
    factored = nn.Sequential(nn.Conv3d(3, 8, 1), nn.BatchNorm3d(8), nn.ReLU(), nn.Conv3d(8, 8, 3))
    return nn.Sequential(factored, nn.BatchNorm3d(8), nn.AdaptiveAvgPool3d(1), nn.Flatten())


SPEC = ClipSpec(
    name="small",
    build=build_small,
    dim=8,
    frames=4,
    resize=(8, 8),
    mean_and_std=UNCHANGED,
    checkpoint=None,
    cpu_batch=8,
)
SMALL = Extractor(SPEC, "untrained", None)
CLIPS = list(np.random.default_rng(0).integers(0, 256, (7, *SPEC.input_shape), np.uint8))


@pytest.fixture
def module():
    return FromPixels(load_network(SMALL), SPEC)


def run_module(module):
    return module(torch.tensor(np.stack(CLIPS))).numpy()


def test_folding_norms_and_padding_the_batch_change_nothing(module):
    network = DeviceNetwork(module, SPEC, "cpu", "fp32")
    assert not any(isinstance(each, nn.BatchNorm3d) for each in network.module.modules())
    np.testing.assert_allclose(EagerModel(network)(CLIPS), run_module(module), atol=1e-4)


def test_the_batch_is_halved_until_it_fits_in_memory(module):
    network = DeviceNetwork(module, SPEC, "cpu", "fp32")

    def fit_two(_, inputs):
        if len(inputs[0]) > 2:
            raise torch.OutOfMemoryError

    network.module.register_forward_pre_hook(fit_two)
    np.testing.assert_allclose(EagerModel(network)(CLIPS), run_module(module), atol=1e-4)
    assert 1 <= EagerModel(network).batch_size <= 2


def test_variance_beyond_the_fp16_range_keeps_its_channel():
    convolution, norm = nn.Conv3d(3, 8, 1), nn.BatchNorm3d(8)
    nn.init.constant_(convolution.weight, 300)
    norm.running_var.fill_(1e6)
    # The ReLU keeps the norm from being folded.
    layers = nn.Sequential(convolution, nn.ReLU(), norm, nn.AdaptiveAvgPool3d(1), nn.Flatten())
    module = FromPixels(layers, SPEC).eval().requires_grad_(False)
    rows = EagerModel(DeviceNetwork(module, SPEC, "cpu", "fp16"))(CLIPS)
    np.testing.assert_allclose(rows, run_module(module), rtol=2e-3)


def test_gpu_check_measures_the_engine_against_the_reference(monkeypatch):
    result = gpu_check.measure_extractor(SMALL, "fp16", 0, 8)
    assert (result.precision, result.lowest_cosine > 0.998) == ("fp16", True)
    # A fault in every precision passes the engine's own check, and must not pass this one.
    monkeypatch.setattr(eager, "fuse_conv_bn_eval", lambda convolution, _: convolution)
    assert gpu_check.measure_extractor(SMALL, "fp16", 0, 8).lowest_cosine < 0.998


def test_source_uses_no_torchscript():
    root = Path(__file__).parents[2]
    sources = [path for package in PACKAGES for path in (root / package).rglob("*.py")]
    assert sources
    assert [path for path in sources if "torch.jit" in path.read_text()] == []


@pytest.mark.slow
def test_the_gpu_check_needs_few_packages_and_says_when_there_is_no_gpu():
    absent = dict.fromkeys(("openvino", "pydantic", "scrapy", "ffmpeg", "pipeline", "shards"))
    code = (
        f"import sys, runpy; sys.modules.update({absent}); "
        "runpy.run_module('extractors.gpu_check', run_name='__main__')"
    )
    environment = os.environ | {"CUDA_VISIBLE_DEVICES": ""}
    result = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, env=environment
    )
    assert result.stderr.startswith("error: The device is cuda, but torch sees no GPU")


@pytest.mark.slow
def test_on_other_processors_the_back_ends_race_once(monkeypatch):
    monkeypatch.setattr("platform.machine", lambda: "aarch64")
    extractor = find_extractor("efficientnet_b4", "untrained")
    [path] = compiled.converted([extractor])
    placement.faster_model(extractor, path)
    record = path.with_name("race-aarch64.json")
    assert json.loads(record.read_text()).keys() == {"openvino", "torch"}
    for torch_s, winner in ((0.5, None), (2, path)):
        record.write_text(json.dumps({"openvino": 1, "torch": torch_s}))
        assert placement.faster_model(extractor, path) == winner
    record.unlink()


def test_openvino_and_nncf_cannot_reach_their_telemetry(tmp_path):
    code = """
import sys
reaching_out = ("socket.connect", "socket.getaddrinfo")
sys.addaudithook(lambda event, _: event in reaching_out and sys.exit(event))
import extractors.backends.int8, nncf.telemetry, openvino.tools.ovc.convert_impl as converter
print(type(nncf.telemetry.telemetry).__name__, converter.tm.__name__)
"""
    environment = {"HOME": str(tmp_path), "PATH": os.environ["PATH"]}
    output = subprocess.check_output([sys.executable, "-c", code], env=environment, text=True)
    assert output.split()[-2:] == ["MagicMock", "openvino.tools.ovc.telemetry_stub"]
    assert not (tmp_path / "intel").exists()


@pytest.mark.parametrize("name", ["efficientnet_b4", "efficientnet_b5", "vit_b32"])
@pytest.mark.parametrize("size", [(1280, 720), (404, 720), (1280, 532), (101, 67)])
def test_a_picture_is_resized_as_the_reference_does_it(name, size):
    noise = np.random.default_rng(0).integers(0, 256, (size[1], size[0], 3), np.uint8)
    picture = Image.fromarray(noise)
    reference = resize_picture(name, picture).permute(1, 2, 0).numpy() * 255
    assert np.abs(fit_picture(picture, find_spec(name)) - reference).mean() < 0.5


def test_a_zero_vector_has_a_cosine_of_zero():
    assert cosines(np.zeros((1, 3)), np.ones(3)).tolist() == [0]
