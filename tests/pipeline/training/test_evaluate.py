import errno
import json
import shutil
from pathlib import Path

import pytest

from pipeline.errors import UserError
from tests.support.dataset import make_dataset, make_features, make_sample
from tests.support.training import evaluate, predictions_of, run_command, train


def test_the_baselines_need_no_model(tmp_path):
    body = "One a. Two b. Three c. Four d. Five e."
    texts = {"body": body, "abstract": "Two b. Three c. Five e."}
    make_dataset(tmp_path / "dataset", sample=lambda n: make_sample(n, **texts))
    results = json.loads(run_command("evaluate", "--baselines", "--json", "--data", tmp_path))
    rows = {row["name"]: row["scores"] for row in results["rows"]}
    assert list(rows) == ["RandomT", "Lead3", "Oracle", "RandomV"]
    assert rows["Oracle"]["ROUGE-L"]["mean"] == 100
    assert rows["Lead3"]["ROUGE-2"]["mean"] == 100 * 5 / 8
    assert list(rows["RandomV"]) == ["CosSim", "R@5", "R@10", "KC", "PC"]


def test_a_dataset_may_be_named_from_the_home_folder(data, monkeypatch):
    monkeypatch.setenv("HOME", str(data))
    options = ("--data", data / "other", "--set", "train.dataset=~/dataset")
    assert "3 samples" in run_command("evaluate", "--baselines", *options)


def test_the_commands_work_on_a_copied_dataset(data):
    assert "Trained tiny-1" in run_command("train", "--data", data, "--set", "train.preset=tiny")
    table = run_command("evaluate", "--data", data, "--split", "dev")
    for expected in ("tiny-1", "Oracle", "Text model: tiny", "Extractors: r2plus1d, s3d;"):
        assert expected in table
    assert "ROUGE mode: uncapped" in table
    assert "ROUGE mode" not in run_command("evaluate", "--data", data, "--rouge", "reference")


def test_seeds_are_averaged_and_each_writes_its_predictions(data):
    seeds = [train(data, seed=seed) for seed in (0, 1)]
    text_only = train(data, "mlask-text-only+tiny")
    *_, both, single = evaluate(data, runs=["tiny-2", "tiny-1", text_only.run.name]).rows
    assert (both.runs, single.runs) == (("tiny-1", "tiny-2"), (text_only.run.name,))
    score = both.scores["PC"]
    assert score.seeds[0] != score.seeds[1]
    assert score.low <= score.mean == sum(score.seeds) / 2 <= score.high
    for summary in seeds:
        lines = predictions_of(summary)
        assert [line["key"] for line in lines] == ["sample00015", "sample00016", "sample00017"]
        assert all(isinstance(line["frame"], int) for line in lines)


def test_the_run_s_snapshot_is_scored_until_it_is_gone(data, caplog):
    used = train(data, epochs=1).run.record.snapshot
    newer = make_dataset(data / "dataset", (12, 3, 5)).snapshot
    assert evaluate(data).snapshot == used
    (data / f"dataset/snapshots/{used}.json").unlink()
    assert evaluate(data).snapshot == newer
    assert f"Snapshot {used} is gone" in caplog.text


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"split_generation": 1}, "pack --resplit"),
        ({"features": make_features(precision="int8")}, "clip.r2plus1d is 12 wide in int8"),
        ({"sizes": (2, 2, 12)}, "trained on 8 samples of the test split"),
        ({"sizes": (12, 3, 0)}, "The test split .* is empty"),
    ],
)
def test_a_snapshot_that_would_mislead_is_refused(data, change, message):
    train(data, epochs=1)
    snapshot = make_dataset(data / "dataset", **change).snapshot
    with pytest.raises(UserError, match=message):
        evaluate(data, settings={"snapshot": snapshot})


def test_a_missing_or_damaged_run_is_explained(data):
    with pytest.raises(UserError, match="`newsreel train` makes one"):
        evaluate(data)
    run = train(data, epochs=1).run
    with pytest.raises(UserError, match="no run tiny-9, only tiny-1"):
        evaluate(data, runs=["tiny-9"])
    run.best.write_bytes(run.best.read_bytes()[:-100])
    with pytest.raises(UserError, match="missing or damaged"):
        evaluate(data)


def test_a_data_folder_can_move(data, tmp_path_factory):
    train(data, epochs=1)
    before = evaluate(data)
    assert evaluate(shutil.move(data, tmp_path_factory.mktemp("moved") / "data")) == before


def test_a_read_only_data_still_gives_the_table(data, caplog, monkeypatch):
    run = train(data, epochs=1).run
    open_path = Path.open

    def open_read_only(path, mode="r", *args, **options):  # File modes do not bind root.
        if path.is_relative_to(data) and mode not in ("r", "rb"):
            raise OSError(errno.EROFS, "Read-only file system", str(path))
        return open_path(path, mode, *args, **options)

    monkeypatch.setattr(Path, "open", open_read_only)
    assert run.name in run_command("evaluate", "--data", data)
    assert "could not be saved" in caplog.text
    assert "Read-only file system" in caplog.text
