"""Drivers and cards that the installed torch cannot use. torch's answers are faked."""

import pytest
import torch

from extractors import hardware
from extractors.errors import ExtractorError
from pipeline.config import Config
from pipeline.stages.doctor import examine
from pipeline.training.ranks import choose_devices
from pipeline.training.settings import TrainSettings

OLD_DRIVER = {"driver_cuda": (12, 4)}
OLD_CARD = {"capability": (7, 0)}
PROBLEMS = [
    (OLD_DRIVER, r"supports CUDA 12\.4.*built for CUDA 13\.2.*driver to 580"),
    (OLD_CARD, r"GPU 0 \(Card\).*capability 7\.0.*7\.5 or later"),
]


@pytest.fixture
def fake_gpu(monkeypatch):
    def fake(driver_cuda=(13, 0), capability=(7, 5)):
        hardware._warn_once.cache_clear()
        monkeypatch.setattr(hardware, "read_driver_cuda_version", lambda: driver_cuda)
        monkeypatch.setattr(torch.version, "cuda", "13.2")
        answers = {
            "device_count": 1,
            "is_available": driver_cuda >= (13, 0),
            "get_device_name": "Card",
            "get_device_capability": capability,
            "get_arch_list": ["sm_100", "sm_75", "sm_90a", "compute_120"],
        }
        for name, answer in answers.items():
            monkeypatch.setattr(torch.cuda, name, lambda *_, answer=answer: answer)

    return fake


@pytest.mark.parametrize("capability", [(7, 5), (8, 9), (12, 1)])
def test_supported_card_is_counted(fake_gpu, capability):
    fake_gpu(capability=capability)
    assert hardware.count_gpus("auto") == 1


@pytest.mark.parametrize(("problem", "message"), PROBLEMS)
def test_device_cuda_names_what_is_too_old(fake_gpu, problem, message):
    fake_gpu(**problem)
    with pytest.raises(ExtractorError, match=message):
        hardware.count_gpus("cuda")


@pytest.mark.parametrize("problem", [OLD_DRIVER, OLD_CARD])
def test_training_on_auto_warns_and_takes_the_cpu(fake_gpu, caplog, problem):
    fake_gpu(**problem)
    assert choose_devices("auto", TrainSettings()) == ("cpu", 1)
    assert "too old" in caplog.text


@pytest.mark.parametrize("problem", [OLD_DRIVER, OLD_CARD])
def test_doctor_fails_the_device(fake_gpu, tmp_path, problem):
    fake_gpu(**problem)
    finding = next(each for each in examine(tmp_path, Config()) if each.subject == "device")
    assert (finding.verdict, "too old" in finding.text) == ("FAIL", True)
