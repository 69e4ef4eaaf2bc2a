"""Checks the installation, and fetches ahead what a machine with no network will need."""

import shutil
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Literal

import numpy as np

from extractors.checkpoints import cache_dir
from extractors.errors import ExtractorError
from extractors.hardware import count_compatible_gpus, count_gpus, usable_cores
from extractors.specs import find_spec
from pipeline.config import Config, ExtractSettings
from pipeline.errors import ArticleError, UserError
from pipeline.media.ffmpeg import find_program, read_output
from pipeline.networks import Networks


@dataclass(frozen=True, slots=True)
class Finding:
    verdict: Literal["ok", "FAIL"]
    subject: str
    text: str

    def __str__(self) -> str:
        return f"{self.verdict:<5}{self.subject:<18}{self.text}"


def examine(data: Path, config: Config, device: str = "auto") -> Iterator[Finding]:
    settings = config.extract
    checks: dict[str, Callable[[], str]] = {
        "ffmpeg": _ffmpeg,
        "device": partial(_device, device),
        "back ends": lambda: ", ".join(
            f"{name} {version(name)}" for name in ("torch", "openvino", "nncf")
        ),
        "disk": partial(_disk, data, config),
        "cache": lambda: str(cache_dir()),
    }
    for name in (*settings.clip, *settings.frame):
        checks[name] = partial(_check_network, name, settings, device, data)
    if settings.transcript:
        checks["speech model"] = partial(_check_speech_model, settings.transcript_model, device)
    checks["text model"] = partial(_text_model, config)
    for subject, check in checks.items():
        try:
            yield Finding("ok", subject, check())
        # torch and OpenVINO raise RuntimeError for a kernel that does not run.
        except (UserError, ArticleError, ExtractorError, OSError, RuntimeError) as error:
            yield Finding("FAIL", subject, str(error))


def _ffmpeg() -> str:
    find_program("ffprobe")
    path = find_program("ffmpeg")
    release = read_output([path, "-version"]).decode().split()[2]
    if b" libx264 " not in read_output([path, "-v", "error", "-encoders"]):
        raise UserError(
            f"{path} lacks libx264, which resampling needs. Install Debian's or conda-forge's."
        )
    return f"{release} at {path}"


def _device(device: str) -> str:
    if device == "auto":
        count_compatible_gpus()  # Other commands only warn of a GPU that torch cannot use.
    if not (gpus := count_gpus(device)):
        return f"cpu, {usable_cores()} cores"
    import torch

    return f"cuda, {gpus} x {torch.cuda.get_device_name()}, {usable_cores()} cores"


def _disk(data: Path, config: Config) -> str:
    nearest = next(
        folder for folder in (data.absolute(), *data.absolute().parents) if folder.exists()
    )
    free_mb = shutil.disk_usage(nearest).free / 1e6
    text = f"{free_mb / 1000:,.1f} GB free for {data}"
    if free_mb < config.crawl.min_free_mb:
        raise UserError(f"Only {text}. Free some space, or name another folder with --data.")
    return text


def _check_network(name: str, settings: ExtractSettings, device: str, data: Path) -> str:
    """Load the network as `features` would, which also compiles it, and run one input."""
    from extractors.untrained import generate_pixels

    alone = settings.model_copy(update={"clip": (), "frame": (), find_spec(name).kind: (name,)})
    with closing(Networks(alone, device, data / "calibration")) as networks:
        [extractor] = networks.extractors
        [pixels] = generate_pixels(extractor.spec, 1)
        if not np.isfinite(networks.submit(extractor.spec, pixels).result()).all():
            raise ExtractorError(f"{extractor.file} gives features that are not finite.")
        precision = networks.get_lowest_precision(extractor.spec)
    source = extractor.file or "untrained, so its features are not real ones"
    return f"runs on {'cuda' if networks.gpus else 'cpu'} in {precision}; {source}"


def _check_speech_model(name: str, device: str) -> str:
    from extractors.speech import Transcriber, fetch
    from extractors.voice import SAMPLE_RATE

    transcriber = Transcriber(name, "cuda" if count_gpus(device) else "cpu")
    transcriber.transcribe(np.zeros(SAMPLE_RATE, np.float32))
    return str(fetch(name))


def _text_model(config: Config) -> str:
    from pipeline.training.models.text import new_text_model

    new_text_model(config.train, [""])
    return config.train.text_model
