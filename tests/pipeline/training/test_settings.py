import subprocess
import sys
from pathlib import Path

import pytest

from pipeline.config import load_config
from pipeline.errors import UserError
from pipeline.training.features import choose_features, mismatch
from pipeline.training.presets import PRESETS
from pipeline.training.settings import TrainSettings
from tests.support.dataset import make_features


def test_a_setting_wins_over_the_size_and_the_size_over_the_row():
    settings = load_config(None, ["train.epochs=7", "train.preset=tiny+grammo"]).train
    assert (settings.task, settings.text_model, settings.epochs) == ("grammo", "tiny", 7)


def test_the_manual_has_every_preset():
    manual = (Path(__file__).parents[3] / "docs/training.md").read_text()
    assert [name for name in PRESETS if f"`{name}`" not in manual] == []


def test_a_size_does_not_undo_an_ablation():
    assert TrainSettings(preset="grammo-no-transformer+tiny").video_layers == 0


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        (["train.preset=gramo"], "no preset 'gramo'; the nearest is grammo"),
        (["train.preset=mms+grammo"], "one row"),
        (["train.fusion=concat"], "belong to GraMMo"),
        (["train.preset=grammo", "train.clip=[]"], "needs a clip feature"),
        (["train.epoch=3"], "Did you mean train.epochs"),
    ],
)
def test_mistakes_are_explained(overrides, message):
    with pytest.raises(UserError, match=message):
        load_config(None, overrides)


def test_the_baselines_and_a_finished_run_need_no_torch():
    code = (
        "import sys, pipeline.stages.evaluate, pipeline.stages.train; print('torch' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "False\n"


@pytest.mark.parametrize(
    ("preset", "extractors"),
    [
        ("mlask", "r2plus1d s3d efficientnet_b4 vit_b32"),
        ("mms-no-s3d", "r2plus1d efficientnet_b4 vit_b32"),
        ("mms-no-effnet", "r2plus1d s3d vit_b32"),
        ("mlask-text-only", ""),
        ("grammo", "i3d"),
    ],
)
def test_a_preset_reads_its_own_features(preset, extractors):
    chosen = choose_features(make_features(), TrainSettings(preset=preset))
    assert [name.split(".")[1] for name in chosen] == extractors.split()


@pytest.mark.parametrize(
    ("preset", "message"),
    [
        ("grammo", """newsreel features --set 'extract.clip=["s3d", "i3d"]'"""),
        ("mms-no-ig65m", "'r2plus1d' names none of"),
        ("mms-no-s3d", "leaves no clip feature"),
    ],
)
def test_a_missing_feature_says_what_to_do(preset, message):
    available = make_features({"clip.s3d": 8, "frame.vit_b32": 8})
    with pytest.raises(UserError) as caught:
        choose_features(available, TrainSettings(preset=preset))
    assert message in str(caught.value)


@pytest.mark.parametrize(
    ("offered", "fits"),
    [
        (make_features(precision="fp16"), True),
        (make_features(precision="int8"), False),
        (make_features(weights="untrained"), False),
        (make_features({"clip.s3d": 8}), False),
    ],
)
def test_only_the_float_precision_of_features_may_change(offered, fits):
    assert (mismatch(make_features(), offered) is None) == fits
