"""Reads the tensors of a checkpoint file, in any of torch's formats, without running its code."""

import io
import pickle
import zipfile
from pathlib import Path
from types import ModuleType
from typing import Any

import torch
from safetensors.torch import load_file

# torch.load resolves the storage classes itself, before it asks the unpickler.
_ALLOWED_GLOBALS = {
    ("collections", "OrderedDict"),
    ("torch._utils", "_rebuild_parameter"),
    ("torch._utils", "_rebuild_tensor"),  # Before torch 0.4.
    ("torch._utils", "_rebuild_tensor_v2"),
}


class _TensorUnpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if (module, name) not in _ALLOWED_GLOBALS:
            raise pickle.UnpicklingError(f"it refers to {module}.{name}; only tensors are allowed")
        return super().find_class(module, name)


_TENSOR_PICKLE = ModuleType("tensor_pickle")
vars(_TENSOR_PICKLE).update(
    Unpickler=_TensorUnpickler,
    load=lambda file, **options: _TensorUnpickler(file, **options).load(),
)


def read_state_dict(path: Path) -> dict[str, torch.Tensor]:
    if path.suffix == ".safetensors":
        return load_file(path)
    if zipfile.is_zipfile(path):
        return torch.load(path, map_location="cpu", weights_only=True)
    # torch refuses `weights_only` for the format before 1.6. Given a real file and not a buffer,
    # it would also try a still older format, by extracting it as a tar.
    content = io.BytesIO(path.read_bytes())
    return torch.load(content, map_location="cpu", pickle_module=_TENSOR_PICKLE, weights_only=False)
