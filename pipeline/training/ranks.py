"""Runs a function on each device of this machine, and what the ranks have to do together."""

import logging
import os
import re
import sys
import tempfile
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from multiprocessing.connection import Connection, Pipe
from pathlib import Path
from typing import Any, Literal

import torch
import torch.distributed as dist
from lightning.fabric import Fabric
from lightning.fabric.plugins.environments.lightning import LightningEnvironment
from lightning.fabric.strategies.ddp import DDPStrategy
from torch import nn
from torch.multiprocessing.spawn import ProcessExitedException, ProcessRaisedException

from extractors.hardware import count_gpus
from pipeline.errors import UserError
from pipeline.training.settings import TrainSettings
from shards import DatasetError

# PyTorch has no types for these: a dead loader worker, and a dead rank as the others see it.
_LOST_PROCESS = re.compile(r"DataLoader worker \(pid|Connection (?:closed|reset) by peer")


class _LocalRanks(DDPStrategy):
    """Ranks that meet in a file and talk over loopback; the default listens on every address."""

    def __init__(self, meeting: Path) -> None:
        super().__init__(start_method="spawn")
        self._meeting = meeting

    def setup_environment(self) -> None:
        _silence_lightning()
        for library in ("GLOO", "NCCL"):
            os.environ[f"{library}_SOCKET_IFNAME"] = "lo0" if sys.platform == "darwin" else "lo"
        backend = "nccl" if self.root_device.type == "cuda" else "gloo"
        dist.init_process_group(
            backend, self._meeting.as_uri(), world_size=self.num_processes, rank=self.local_rank
        )
        super().setup_environment()


def choose_devices(device: str, settings: TrainSettings) -> tuple[str, int]:
    """The accelerator, and how many ranks run on it."""
    gpus = count_gpus(device)
    if gpus and (settings.devices or 0) > gpus:
        raise UserError(f"train.devices is {settings.devices}, but PyTorch finds {gpus} GPUs.")
    return ("cuda", settings.devices or gpus) if gpus else ("cpu", settings.devices or 1)


def launch[T](function: Callable[[Fabric], T], device: str, settings: TrainSettings) -> T:
    """Call `function` on every rank and return the first one's result."""
    accelerator, ranks = choose_devices(device, settings)
    _silence_lightning()
    make_fabric = partial(
        Fabric,
        accelerator=accelerator,
        devices=ranks,
        precision=_precision(accelerator, settings),
        plugins=LightningEnvironment(),  # Under Slurm too, the ranks are ours to start.
    )
    try:
        if ranks == 1:
            return make_fabric().launch(function)
        with tempfile.TemporaryDirectory() as folder:
            return _spawn(make_fabric(strategy=_LocalRanks(Path(folder, "ranks"))), function)
    except (RuntimeError, ProcessRaisedException, ProcessExitedException) as error:
        if "out of memory" in str(error):
            raise UserError(
                "The device ran out of memory. Lower train.batch_tokens; the run then resumes."
            ) from error
        if isinstance(error, ProcessExitedException) or _LOST_PROCESS.search(str(error)):
            raise UserError(
                "A rank or loader worker died, perhaps for lack of memory. "
                "Run the same command again; training resumes from its last checkpoint."
            ) from error
        raise


def _silence_lightning() -> None:
    for package in ("lightning.fabric", "lightning.pytorch"):  # Fabric logs through both.
        logging.getLogger(package).setLevel(logging.WARNING)


def _precision(accelerator: str, settings: TrainSettings) -> Literal["bf16-mixed", "32-true"]:
    # Never fp16: T5's activations overflow it.
    native = accelerator == "cuda" and torch.cuda.is_bf16_supported(including_emulation=False)
    mixed = settings.precision == "bf16" or (settings.precision == "auto" and native)
    return "bf16-mixed" if mixed else "32-true"


def _spawn[T](fabric: Fabric, function: Callable[[Fabric], T]) -> T:
    # Fabric reads a result only after the ranks have ended, so one larger than a pipe would hang.
    receiver, sender = Pipe(duplex=False)
    with receiver, ThreadPoolExecutor(1) as pool, sender:
        received = pool.submit(receiver.recv)
        fabric.launch(partial(_send_result, function, sender))
    if isinstance(result := received.result(), Exception):
        raise result
    return result


def _send_result(function: Callable[[Fabric], object], sender: Connection, fabric: Fabric) -> None:
    try:
        result = function(fabric)
    except (UserError, DatasetError, OSError) as error:
        result = error  # Raised in a rank, it would arrive as a traceback.
    if fabric.is_global_zero:
        sender.send(result)
    dist.destroy_process_group()


def gather[T](fabric: Fabric, value: T) -> list[T]:
    """The value of each rank."""
    if fabric.world_size == 1:
        return [value]
    values: list[Any] = [None] * fabric.world_size
    dist.all_gather_object(values, value)
    return values


def on_first_rank(fabric: Fabric, action: Callable[[], None]) -> None:
    """Do something that may fail once, and fail on every rank or on none."""
    failure = None
    if fabric.is_global_zero:
        try:
            action()
        except (UserError, OSError) as error:
            failure = error
    if failure := gather(fabric, failure)[0]:
        raise failure


def sum_gradients(fabric: Fabric, model: nn.Module) -> None:
    """One exchange a step, in place of DDP, which hangs unless all ranks make equal passes."""
    if fabric.world_size == 1:
        return
    exchanges = []
    for parameter in filter(lambda parameter: parameter.requires_grad, model.parameters()):
        if parameter.grad is None:
            parameter.grad = torch.zeros_like(parameter)
        exchanges.append(dist.all_reduce(parameter.grad, async_op=True))
    for exchange in exchanges:
        exchange.wait()
