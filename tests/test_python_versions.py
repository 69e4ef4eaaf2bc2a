"""What a GPU image imports must stay valid Python 3.12, which ruff checks for the listed files."""

import tomllib
from pathlib import Path

import grimp

from pipeline import PACKAGES

ROOT = Path(__file__).parents[1]
GPU_IMAGE_MODULES = (
    "extractors",
    "pipeline.config",
    "pipeline.featurizer",
    "pipeline.media",
    "pipeline.training",
)


def compute_import_closure(root_modules):
    """Includes parent packages, whose `__init__.py` runs on import, and function-level imports."""
    graph = grimp.build_graph(*PACKAGES, cache_dir=None)
    for module in graph.modules - set(PACKAGES):
        graph.add_import(importer=module, imported=module.rpartition(".")[0])
    modules = set(root_modules).union(*map(graph.find_descendants, root_modules))
    return modules.union(*map(graph.find_upstream_modules, modules))


def get_source_path(module):
    path = Path(*module.split("."))
    return path / "__init__.py" if (ROOT / path).is_dir() else path.with_suffix(".py")


def test_ruff_targets_python_3_12_for_every_gpu_image_import():
    ruff_settings = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["ruff"]
    target_versions = ruff_settings["per-file-target-version"]
    patterns = [pattern for pattern, version in target_versions.items() if version == "py312"]
    paths = set(map(get_source_path, compute_import_closure(GPU_IMAGE_MODULES)))

    assert Path("shards/reader.py") in paths
    assert sorted(str(path) for path in paths if not any(map(path.full_match, patterns))) == []
