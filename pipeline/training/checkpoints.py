"""Weights and optimiser state as safetensors, with everything else as JSON in the header."""

import errno
import json
import os
from collections import defaultdict
from pathlib import Path
from typing import Any

from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import Tensor, nn
from torch.optim import Optimizer

from pipeline.errors import UserError
from shards.atomic import commit, draft_in


def save_checkpoint(
    path: Path, model: nn.Module, optimizer: Optimizer | None = None, progress: Any = None
) -> None:
    tensors: dict[str, Tensor] = {}
    # Tied weights are stored once. The ties are recorded because a model's configuration does
    # not settle them: mT5's says tied, and its published output layer is not.
    stored_as: dict[str, str] = {}
    first_name: dict[int, str] = {}
    for name, tensor in model.state_dict(keep_vars=True).items():
        stored_as[name] = first_name.setdefault(tensor.data_ptr(), f"model/{name}")
        tensors[stored_as[name]] = tensor.detach().contiguous()

    numbers: dict[str, float] = {}
    for index, state in (optimizer.state_dict()["state"] if optimizer else {}).items():
        for name, value in state.items():
            (tensors if isinstance(value, Tensor) else numbers)[f"optimizer/{index}/{name}"] = value

    header = {"stored_as": stored_as, "numbers": numbers, "progress": progress}
    with draft_in(path.parent) as draft:
        try:
            save_file(tensors, draft, {"newsreel": json.dumps(header)})
        except SafetensorError as error:
            if os.strerror(errno.ENOSPC) in str(error):
                raise OSError(errno.ENOSPC, str(error)) from error
            raise UserError(f"Cannot write {path}: {error}") from error
        draft.chmod(path.parent.stat().st_mode & 0o666)  # safetensors leaves it private.
        commit(draft, path)


class Checkpoint:
    def __init__(self, path: Path) -> None:
        try:
            self._file = safe_open(path, framework="pt")
            self._header = json.loads(self._file.metadata()["newsreel"])
        except (SafetensorError, FileNotFoundError, KeyError, TypeError) as error:
            raise UserError(
                f"{path} is missing or damaged. Delete {path.parent} and train again."
            ) from error

    @property
    def progress(self) -> Any:
        return self._header["progress"]

    def load_into(self, module: nn.Module, prefix: str = "") -> None:
        """Give `module` the weights under `prefix`, tied as they were."""
        stored_as = {
            name.removeprefix(prefix): stored
            for name, stored in self._header["stored_as"].items()
            if name.startswith(prefix)
        }
        buffers = dict(module.named_buffers(remove_duplicate=False))
        loaded: dict[str, Tensor] = {}
        for name, stored in stored_as.items():
            if stored not in loaded:
                tensor = self._read(stored)
                loaded[stored] = tensor if name in buffers else nn.Parameter(tensor)
        module.load_state_dict({name: loaded[at] for name, at in stored_as.items()}, assign=True)

    def restore(self, optimizer: Optimizer) -> None:
        names = filter(lambda name: name.startswith("optimizer/"), self._file.keys())
        values = {name: self._read(name) for name in names} | self._header["numbers"]
        state: dict[int, dict[str, Any]] = defaultdict(dict)
        for name, value in values.items():
            _, index, part = name.split("/")
            state[int(index)][part] = value
        optimizer.load_state_dict(optimizer.state_dict() | {"state": state})

    def _read(self, name: str) -> Tensor:
        # A copy is aligned like any new tensor, so sums round as they did before the save.
        return self._file.get_tensor(name).clone()
