"""The precision in the manifest, and the fp16 features that release 0.1.0 stored."""

import json
import shutil

import numpy as np
import pytest
import torch

from extractors.specs import find_spec
from pipeline.project import open_project
from pipeline.stages.features import features
from pipeline.stages.recipes import Recipes
from tests.support.command import newsreel
from tests.support.corpus import article_row, published, stamps, write_table

pytestmark = pytest.mark.slow

B4 = "frame.efficientnet_b4"
VIT = "frame.vit_b32"


def import_articles(directory, count, *settings):
    table = write_table(directory, [article_row(directory, index) for index in range(count)])
    options = [f"--set={each}" for each in ("extract.clip=[]", *settings)]
    newsreel("import", table, "--data", directory / "data", *options)
    return directory / "data"


def read_precisions(data):
    manifest = json.loads((data / "dataset/manifest.json").read_text())
    return {member: feature["precision"] for member, feature in manifest["features"].items()}


def run_features(data, *settings):
    with open_project(data, overrides=settings) as project:
        features(project, "cpu")


@pytest.fixture(scope="module")
def fp16_data(tmp_path_factory):
    """Made with the public weights of both default frame networks."""
    data = import_articles(tmp_path_factory.mktemp("fp16"), 2, "extract.precision=fp16")
    assert "runs in" not in newsreel("features", "--data", data).stderr
    return data


def test_manifest_keeps_the_lowest_precision_when_the_extractors_change(fp16_data, tmp_path):
    data = shutil.copytree(fp16_data, tmp_path / "data")
    assert read_precisions(data) == {B4: "fp16", VIT: "fp16"}
    run_features(data, "extract.precision=fp32", "extract.frame=vit_b32")
    assert read_precisions(data) == {VIT: "fp16"}


def test_manifest_records_the_precision_that_the_network_fell_back_to(tmp_path):
    state = find_spec("efficientnet_b4").build(None).state_dict()
    state |= {
        "classifier.1.weight": torch.zeros(1000, 1792),
        "classifier.1.bias": torch.zeros(1000),
    }
    state["features.0.0.weight"] *= 1e7
    torch.save(state, weights := tmp_path / "overflowing.pth")
    settings = ("extract.frame=efficientnet_b4", f"extract.weights.efficientnet_b4={weights}")
    data = import_articles(tmp_path, 1, "extract.precision=fp16", *settings)
    result = newsreel("features", "--data", data)
    assert "efficientnet_b4 runs in fp32, not fp16" in result.stderr
    assert read_precisions(data) == {B4: "fp32"}


@pytest.mark.parametrize("ledger_precision", ["fp16", "fp32"])
def test_wrong_fp16_features_of_the_first_release_are_computed_again(
    fp16_data, tmp_path, caplog, ledger_precision
):
    data = shutil.copytree(fp16_data, tmp_path / "data")
    expected = published(data)
    for directory in data.glob("features/*/precisions"):
        shutil.rmtree(directory)
    for path in data.glob("features/efficientnet_b4-*/*/*.npz"):
        np.savez(path, array=np.load(path)["array"] + 1)
    with open_project(data) as project:
        recipes = Recipes.recall(project.ledger).model_dump_json()
        project.ledger.remember("recipes", json.loads(recipes.replace("fp16", ledger_precision)))
    [vit_directory] = data.glob("features/vit_b32-*")
    vit_arrays = stamps(vit_directory)
    shutil.rmtree(data / "dataset/shards")  # So that the altered arrays would be packed.

    run_features(data)
    assert "efficientnet_b4 features are computed again" in caplog.text
    assert published(data) == expected
    assert stamps(vit_directory).items() >= vit_arrays.items()
    assert read_precisions(data) == {B4: "fp16", VIT: "fp16"}

    files = stamps(data / "features")
    run_features(data)
    assert stamps(data / "features") == files
