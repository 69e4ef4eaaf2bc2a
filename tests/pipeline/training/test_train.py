import json
import os
import shutil
import signal
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from pipeline.errors import UserError
from pipeline.training import loader, loop
from pipeline.training.presets import ROWS
from pipeline.training.ranks import launch
from pipeline.training.settings import TrainSettings
from shards import Dataset, DatasetError
from tests.support.command import newsreel
from tests.support.dataset import make_dataset, make_features, make_sample
from tests.support.training import evaluate, predictions_of, train, weights_of

BRIEF = {"epochs": 1, "max_target_tokens": 4}


@pytest.fixture
def table(tmp_path):
    rows = [f"News from Brno {day},fox in Brno,2020-01-{day:02}" for day in range(1, 6)]
    rows += ["In the span,left out,2024-01-05", "No date,skipped,"]
    (tmp_path / "texts.csv").write_text("\n".join(["body,abstract,published", *rows]))
    return str(tmp_path / "texts.csv")


def interrupt(monkeypatch, data, step, preset="tiny", **settings):
    """Train up to `step` and stop as abruptly as a kill would."""
    rate_factor = loop.rate_factor

    def stop(current, *args):
        if current > step:
            raise KeyboardInterrupt
        return rate_factor(current, *args)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(loop, "rate_factor", stop)
        train(data, preset, checkpoint_s=0, **settings)


def text_losses(summary):
    events = EventAccumulator(str(summary.run_dir / "tensorboard")).Reload()
    return [event.value for event in events.Scalars("loss/text")]


def twin(data):
    shutil.copytree(data / "dataset", data / "twin/dataset")
    return data / "twin"


@pytest.mark.parametrize("row", ROWS)
def test_every_row_of_the_papers_trains_and_is_scored(data, table, row):
    summary = train(data, f"{row}+tiny", text_table=table, **BRIEF)
    scores = evaluate(data, runs=[summary.run.name]).rows[-1].scores
    settings = summary.run.record.settings
    assert ("ROUGE-L" in scores) == (settings.task != "retrieval")
    assert ("CosSim" in scores) == (settings.frame != ())
    assert ("METEOR" in scores) == (settings.task == "grammo")


def test_three_samples_in_any_script_are_enough(tmp_path):
    texts = {"body": "Příliš žluťoučký 马", "abstract": "滑雪 kůň"}
    untrained = make_features(weights="untrained")
    make_dataset(
        tmp_path / "dataset",
        (1, 1, 1),
        sample=lambda n: make_sample(n, **texts),
        features=untrained,
    )
    summary = train(tmp_path, epochs=30, validate_every=30)
    assert "untrained weights: clip.r2plus1d" in str(summary)
    assert "Untrained weights made" in str(evaluate(tmp_path))
    assert predictions_of(summary)[0]["text"] == texts["abstract"]


@pytest.mark.parametrize("preset", ["tiny", "grammo+tiny"])
def test_mixed_precision_trains_nearly_the_same_model(data, preset):
    exact = train(twin(data), preset, **BRIEF)
    mixed = train(data, preset, precision="bf16", **BRIEF)
    assert 0 < abs(text_losses(mixed)[0] - text_losses(exact)[0]) < 0.1


def test_a_run_records_what_it_used_and_logs_each_step(data):
    summary = train(data, batch_size=5, **BRIEF)
    record = json.loads((summary.run_dir / "run.json").read_text())
    assert (record["preset"], record["settings"]["batch_size"]) == ("tiny", 5)
    assert record["snapshot"] == Dataset(data / "dataset").manifest.snapshot
    assert len(text_losses(summary)) == 3


def test_only_other_settings_or_another_snapshot_start_another_run(data):
    first = train(data, **BRIEF)
    again = train(data, batch_tokens=99, **BRIEF)
    assert (again.run_dir, again.trained) == (first.run_dir, False)
    assert "Nothing to do" in str(again)
    assert train(data, seed=1, **BRIEF).run.name == "tiny-2"
    make_dataset(data / "dataset", (13, 3, 3))
    assert train(data, **BRIEF).run.name == "tiny-3"
    assert not train(data, snapshot=first.run.record.snapshot, **BRIEF).trained


def test_training_stops_when_dev_no_longer_gains(data):
    result = train(data, epochs=9, patience=2, learning_rate=1e-12).run.record.result
    assert result.epoch == 3


@pytest.mark.parametrize(
    ("preset", "step", "extra"),
    [
        ("mms-masked-video+tiny", 4, {}),
        ("grammo-text-graft+tiny", 3, {"video_tokens": 2}),
        ("tiny", 2, {"optimizer": "adafactor"}),
    ],
)
def test_a_resumed_run_equals_an_unbroken_one(data, monkeypatch, preset, step, extra):
    settings = {"epochs": 2, "validate_every": 2, "batch_size": 4, "dropout": 0.2} | extra
    unbroken = train(twin(data), preset, **settings)
    interrupt(monkeypatch, data, step, preset, **settings)
    make_dataset(data / "dataset", (15, 3, 3))  # A refresh does not disturb it.
    resumed = train(data, preset, **settings)
    assert resumed.run.record.result == unbroken.run.record.result
    np.testing.assert_equal(weights_of(resumed), weights_of(unbroken))


@pytest.mark.parametrize("workers", [0, 1])
def test_a_deleted_shard_stops_the_run_until_a_new_snapshot_replaces_it(data, workers):
    shard = Dataset(data / "dataset").manifest.shards[0].path
    train_settings = {"workers": workers, "batch_size": 4} | BRIEF
    start_epoch = loop.Trainer._train_epoch

    def remove_first(trainer):
        (data / "dataset" / shard).unlink()
        return start_epoch(trainer)

    with pytest.MonkeyPatch.context() as patch, pytest.raises(DatasetError) as caught:
        patch.setattr(loop.Trainer, "_train_epoch", remove_first)
        train(data, **train_settings)
    assert str(caught.value).startswith(f"{shard} is missing")
    assert "\n" not in str(caught.value)

    manifest = make_dataset(data / "dataset", (11, 3, 3), first=1)
    resumed = train(data, **train_settings).run
    assert (resumed.name, resumed.record.snapshot) == ("tiny-1", manifest.snapshot)


def test_scores_on_a_snapshot_that_is_gone_do_not_end_the_run(data, monkeypatch):
    settings = {"epochs": 9, "patience": 2, "batch_size": 12, "max_target_tokens": 4}
    monkeypatch.setattr(loop, "headline_score", lambda _: ("score", 1.0))
    interrupt(monkeypatch, data, 2, **settings)
    (data / "dataset" / Dataset(data / "dataset").manifest.shards[0].path).unlink()
    make_dataset(data / "dataset", (11, 3, 3), first=1)
    monkeypatch.setattr(loop, "headline_score", lambda _: ("score", 0.5))
    result = train(data, **settings).run.record.result
    assert (result.epoch, result.best_score) == (5, 0.5)


def die(*_):
    os.kill(os.getpid(), signal.SIGKILL)


@pytest.mark.skipif(sys.platform != "linux", reason="only a forked worker inherits the patch")
def test_a_killed_loader_worker_is_one_line(data, monkeypatch):
    monkeypatch.setattr(loader._StepReader, "__getitem__", die)
    with pytest.raises(UserError, match=r"^A rank or loader worker died.*resumes"):
        train(data, workers=1, **BRIEF)


@pytest.mark.slow
def test_a_killed_rank_is_one_line():
    with pytest.raises(UserError, match=r"^A rank or loader worker died.*resumes"):
        launch(die, "cpu", TrainSettings.model_construct(devices=2))


def test_a_damaged_sample_is_never_skipped(data):
    path = data / "dataset" / Dataset(data / "dataset").manifest.shards[1].path
    path.write_bytes(path.read_bytes().replace(b"News", b"Nows", 1))
    with pytest.raises(DatasetError, match="is damaged at sample sample00004"):
        train(data)


@pytest.mark.parametrize(
    ("sizes", "missing", "settings", "message"),
    [
        ((0, 1, 1), None, {}, "The train split .* is empty"),
        ((1, 0, 1), None, {}, "The dev split .* is empty"),
        ((1, 1, 1), "transcript", {"preset": "grammo"}, "--set extract.transcript=true"),
        ((1, 1, 1), "abstract", {}, "no abstract.*train.preset=grammo"),
        ((1, 1, 1), None, {"preset": "mms-pretrained"}, "Set train.text_table"),
        ((1, 1, 1), None, {"text_model": "/no/such/model"}, "Set train.text_model"),
        ((1, 1, 1), None, {"text_from": "nothing"}, "no trained model"),
        ((1, 1, 1), None, {"heads": 5}, "train.heads must divide"),
    ],
)
def test_a_mistake_says_what_to_do_and_leaves_no_run(tmp_path, sizes, missing, settings, message):
    fields = {missing: None} if missing else {}
    make_dataset(tmp_path / "dataset", sizes, sample=lambda n: make_sample(n, **fields))
    with pytest.raises(UserError, match=message):
        train(tmp_path, **settings)
    assert not (tmp_path / "runs").exists()


def without_cover(number):
    sample = make_sample(number, best_frame=None)
    return replace(sample, arrays={n: a for n, a in sample.arrays.items() if "cover" not in n})


def test_a_dataset_with_no_covers_says_how_to_do_without(tmp_path):
    make_dataset(tmp_path / "dataset", sample=without_cover)
    with pytest.raises(UserError, match=r"have no cover.*train\.frame=\[\]"):
        train(tmp_path)


def test_samples_that_lack_a_part_are_left_out_of_every_row(tmp_path, caplog):
    def sample(number):
        if number % 3 == 0:
            return make_sample(number, abstract=None)
        if number % 3 == 1:
            return make_sample(number)
        return without_cover(number)

    make_dataset(tmp_path / "dataset", (6, 3, 3), sample=sample)
    runs = [train(tmp_path, preset, **BRIEF) for preset in ("tiny", "mlask-text-only+tiny")]
    assert [len(each.run.seen_keys()) for each in runs] == [2, 4]
    assert "Left out 2 of 4 samples of the train split, with no cover." in caplog.text
    assert evaluate(tmp_path, runs=[each.run.name for each in runs]).samples == 1
    assert [line["key"] for line in predictions_of(runs[1])] == ["sample00010"]


def test_a_headline_dataset_with_silent_videos_trains_grammo(tmp_path):
    widths = {"clip.i3d": 16}
    make_dataset(
        tmp_path / "dataset",
        sample=lambda n: make_sample(n, widths=widths, abstract=None, body=None, transcript=""),
        features=make_features(widths),
    )
    summary = train(tmp_path, "grammo+tiny", **BRIEF)
    assert [row.name for row in evaluate(tmp_path).rows][1:] == ["Lead1", "Oracle", "grammo+tiny-1"]
    assert {line["frame"] for line in predictions_of(summary)} == {None}


def test_a_pretrained_text_model_is_grafted_and_shared_by_seeds(data, table, caplog):
    settings = {"text_table": table, "freeze_epochs": 1} | BRIEF
    grafted = train(data, "mms-pretrained+tiny", **settings)
    assert "Skipped 1 rows" in caplog.text
    pretrained = train(data, "text-pretraining+tiny", text_table=table, **BRIEF)
    assert not pretrained.trained
    assert len(pretrained.run.seen_keys()) == 5
    text = {name: value for name, value in weights_of(grafted).items() if "/text." in name}
    np.testing.assert_equal(text, weights_of(pretrained))
    other_seed = train(data, "mms-pretrained+tiny", seed=1, **settings)
    assert other_seed.run.record.inputs == {"text_from": pretrained.run.name}


def test_a_video_encoder_from_another_dataset_is_grafted(data):
    make_dataset(data / "other", first=100, sample=lambda n: make_sample(n, title=f"Story {n}"))
    other = str(data / "other")
    donor = train(data, "video-pretraining+tiny", video_dataset=other, **BRIEF)
    assert len(donor.run.seen_keys()) == 18
    grafted = train(data, "grammo+tiny", video_dataset=other, learning_rate=1e-12, **BRIEF)
    name = "model/video.project.weight"
    np.testing.assert_allclose(weights_of(grafted)[name], weights_of(donor)[name], atol=1e-9)
    with pytest.raises(UserError, match="no video model of this shape"):
        train(data, "grammo+tiny", video_from=donor.run.name, video_layers=2)


@pytest.mark.slow
def test_two_ranks_learn_what_one_does_even_when_one_is_idle(tmp_path):
    # One shard a split, steps of 4, 4 and 1, and more predictions than a pipe holds.
    make_dataset(
        tmp_path / "dataset", (9, 1, 65), sample=lambda n: make_sample(n, seconds=300), per_shard=99
    )
    settings = {"batch_size": 4, "epochs": 2, "validate_every": 2, "learning_rate": 1e-3}
    alone = train(twin(tmp_path), **settings)
    evaluate(tmp_path / "twin")
    together = train(tmp_path, devices=2, workers=1, **settings)
    evaluate(tmp_path, settings={"devices": 2})
    texts = [[(p["key"], p["text"]) for p in predictions_of(run)] for run in (together, alone)]
    assert texts[0] == texts[1]
    np.testing.assert_allclose(text_losses(together), text_losses(alone), rtol=1e-4)


@pytest.mark.slow
def test_a_killed_command_resumes_to_the_same_model(data):
    settings = {"epochs": 12, "patience": 12, "batch_size": 4, "dropout": 0.1}
    unbroken = train(twin(data), **settings)
    options = ["train", "--data", str(data), "--device", "cpu", "--set", "train.preset=tiny"]
    options += [f"--set=train.{key}={value}" for key, value in settings.items()]
    single_thread = os.environ | {"OMP_NUM_THREADS": "1"}
    command = [sys.executable, "-m", "pipeline", *options]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, env=single_thread) as process:
        next(line for line in process.stderr if line.startswith("Epoch 2 of"))
        process.kill()
    assert "Resuming tiny-1" in newsreel(*options, env=single_thread).stderr
    np.testing.assert_equal(weights_of(train(data, **settings)), weights_of(unbroken))
    scored = newsreel("evaluate", "--json", "--data", data)
    assert (json.loads(scored.stdout)["rows"][-1]["name"], scored.stderr) == ("tiny-1", "")


@pytest.mark.slow
def test_the_demo_preset_trains_t5_small(tmp_path):
    make_dataset(tmp_path / "dataset", (4, 1, 1))
    summary = train(tmp_path, "demo")
    evaluate(tmp_path)
    town = make_sample(5).metadata.abstract.split()[-1]
    assert town.lower() in predictions_of(summary)[0]["text"].lower()
