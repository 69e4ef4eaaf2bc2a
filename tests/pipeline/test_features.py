"""From a table to shards, with real videos and networks."""

import hashlib
import io
import json
import os
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest

from benchmarks.plain_recipe import video_rows
from extractors.backends import cosines
from extractors.network import load_network
from extractors.weights import find_extractor
from pipeline.config import ExtractSettings
from pipeline.featurizer import Featurizer, extract_features
from tests.support.command import items, newsreel
from tests.support.corpus import (
    QUICK,
    article_row,
    prose,
    published,
    shots_video,
    stamps,
    write_table,
)
from tests.support.media import make_video


def array(sample, name):
    return np.load(io.BytesIO(sample[f"{name}.npy"]))


@pytest.fixture(scope="module")
def originals(tmp_path_factory):
    folder = tmp_path_factory.mktemp("originals")
    rows = [
        article_row(folder, 0, seconds=4, cover_second=2, size="240x320"),
        article_row(folder, 1, size="1280x720"),
        article_row(folder, 2, cover_second=0),
        article_row(folder, 3, id="short body", body=prose(30, 3)),
        article_row(folder, 4, id="undated", published=""),
        article_row(folder, 5, id="no cover", cover="absent.jpg"),
        article_row(folder, 6, id="html", video="articles.jsonl"),
        article_row(
            folder, 7, id="31 frames", video=make_video(folder / "31.mp4", seconds=1.24).name
        ),
        article_row(
            folder, 8, id="long", video=make_video(folder / "301.mp4", seconds=301, rate=1).name
        ),
    ]
    write_table(folder, rows)
    return folder


@pytest.fixture(scope="module")
def built(originals, tmp_path_factory):
    data = tmp_path_factory.mktemp("built")
    newsreel("import", originals / "articles.jsonl", "--data", data, *QUICK)
    result = newsreel("features", "--data", data)
    assert "seconds of video per second" in result.stdout
    return data


@pytest.fixture
def data(built, tmp_path):
    return shutil.copytree(built, tmp_path / "moved")


def test_each_article_is_packed_or_has_its_reason(built):
    assert {name: (item["state"], item["reason"]) for name, item in items(built).items()} == {
        **dict.fromkeys("012", ("packed", None)),
        "short body": ("rejected", "body_too_short"),
        "undated": ("rejected", "date_missing"),
        "no cover": ("failed", "cover_file_missing"),
        "html": ("failed", "video_corrupt"),
        "31 frames": ("rejected", "video_too_short"),
        "long": ("rejected", "video_too_long"),
    }


def test_a_sample_has_the_documented_members(built):
    sample = published(built)["0"]
    arrays = {name: array(sample, name[:-4]) for name in sample if name.endswith(".npy")}
    assert {name: (each.shape, each.dtype.name) for name, each in arrays.items()} == {
        "clip.s3d.npy": ((3, 1024), "float16"),
        "frame.efficientnet_b4.npy": ((4, 1792), "float16"),
        "cover.efficientnet_b4.npy": ((1792,), "float16"),
        "labels.npy": ((4,), "float32"),
    }
    fields = json.loads(sample["json"])
    assert (fields["duration_s"], fields["language"], fields["published"]) == (
        4,
        "en",
        "2024-05-01",
    )


def test_a_cover_cut_from_a_second_has_its_highest_label_there(built):
    samples = published(built)
    assert [json.loads(samples[name]["json"])["best_frame"] for name in "012"] == [2, 1, 0]
    assert [samples[name]["split"] for name in "012"] == ["train", "dev", "test"]


@pytest.mark.parametrize("member", ["clip.s3d", "frame.efficientnet_b4"])
def test_rows_match_the_reference_and_other_rows_do_not(built, member):
    name = member.partition(".")[2]
    network = load_network(find_extractor(name, "untrained"))
    reference = np.stack(
        list(video_rows(name, network, items(built)["0"]["video"], (370, 0, 540, 720)))
    )
    rows = array(published(built)["0"], member)
    assert cosines(rows, reference).min() >= 0.995
    assert cosines(rows, np.roll(reference, 1, axis=0)).max() < 0.97


def test_a_conforming_video_is_used_where_it_lies(built, originals):
    assert items(built)["1"]["video"] == str(originals / "1.mp4")


def test_untrained_weights_never_pass_for_real_ones(built):
    manifest = json.loads((built / "dataset/manifest.json").read_text())
    assert manifest["features"]["clip.s3d"] == {
        "dim": 1024,
        "weights": "untrained",
        "precision": "fp32",
    }
    assert "untrained weights" in newsreel("status", "--data", built).stdout


def test_running_any_stage_again_changes_no_file_even_in_a_moved_folder(data):
    before = stamps(data)
    for stage in ("filter", "extract", "pack", "features", "verify"):
        newsreel(stage, "--data", data)
    assert stamps(data) == before


def test_a_changed_rule_decides_again_and_changing_back_computes_nothing(data):
    newsreel(
        "features",
        "--data",
        data,
        "--set",
        "filter.max_video_s=3",
        "--set",
        "filter.min_body_words=30",
    )
    assert published(data).keys() == {"1", "2", "short body"}
    computed = stamps(data / "features")
    newsreel("features", "--data", data, "--set", "filter.max_video_s=300")
    assert published(data).keys() == {"0", "1", "2", "short body"}
    assert stamps(data / "features") == computed


@pytest.mark.slow
def test_overwritten_source_does_not_mix_two_videos_in_a_sample(tmp_path):
    row = article_row(tmp_path, 0, size="1280x720")
    data = tmp_path / "data"
    newsreel("import", write_table(tmp_path, [row]), "--data", data, *QUICK)
    newsreel("features", "--data", data, "--set", "extract.clip=[]")
    shots_video(tmp_path / row["video"], 1, seconds=3, size="1280x720")
    result = newsreel("features", "--data", data, "--set", "extract.clip=s3d")
    assert "0.mp4 has changed" in result.stderr
    sample = published(data)["0"]
    assert [len(array(sample, name)) for name in ("clip.s3d", "frame.efficientnet_b4")] == [2, 3]


def test_resampled_copy_that_replaced_its_source_keeps_its_digest(tmp_path):
    settings = ExtractSettings(clip=["s3d"], frame=[], weights={"s3d": "untrained"})
    with Featurizer(settings, "cpu") as featurizer:
        digest, video = featurizer.prepare(make_video(tmp_path / "in.mp4"))
        assert featurizer.prepare(video.path, digest) == (digest, video)


@pytest.mark.slow
def test_a_new_extractor_computes_only_itself(originals, tmp_path):
    newsreel("import", originals / "articles.jsonl", "--data", tmp_path, *QUICK)
    newsreel("features", "--data", tmp_path, "--set", "extract.clip=[]")
    before = stamps(tmp_path / "features") | stamps(tmp_path / "videos")
    newsreel("features", "--data", tmp_path, "--set", "extract.clip=s3d")
    new = (stamps(tmp_path / "features") | stamps(tmp_path / "videos")).items() - before.items()
    assert {path.parents[1].name.partition("-")[0] for path, _ in new} == {"s3d"}
    assert sum(path.suffix == ".npz" for path, _ in new) == 3
    assert all("clip.s3d.npy" in sample for sample in published(tmp_path).values())


def test_damaged_shards_features_and_resampled_videos_are_made_again(data):
    expected = published(data)
    for path in data.glob("videos/*/*.mp4"):
        path.write_bytes(path.read_bytes()[:1000])
    for path in (*data.glob("dataset/shards/*.tar"), *data.glob("features/s3d*/*/*.npz")):
        content = bytearray(path.read_bytes())
        content[1000] ^= 1
        path.write_bytes(content)
    assert "3 of 3 shards are damaged" in newsreel("verify", "--data", data, check=False).stderr
    newsreel("features", "--data", data)
    newsreel("verify", "--data", data)
    assert published(data) == expected


@pytest.mark.slow
def test_removal_reaches_every_snapshot_and_spares_the_users_files(data, originals):
    newsreel("features", "--data", data, "--set", "filter.min_body_words=30")
    before, untouched = items(data), stamps(originals)
    newsreel("remove", before["0"]["key"], before["1"]["key"], "--data", data)
    newsreel("import", originals / "articles.jsonl", "--data", data)
    newsreel("features", "--data", data)
    assert published(data).keys() == {"2", "short body"}
    assert (items(data)["0"]["state"], stamps(originals)) == ("removed", untouched)
    digest = hashlib.sha256((originals / "0.mp4").read_bytes()).hexdigest()
    assert not list(data.rglob(f"{digest}*"))
    assert not [path for path in stamps(data) if prose(80, 0).encode() in path.read_bytes()]


@pytest.mark.parametrize(
    ("options", "environment", "message"),
    [
        (["--device", "cuda"], {"CUDA_VISIBLE_DEVICES": ""}, "use --device cpu"),
        ([], {"PATH": "/absent"}, "ffmpeg is not installed"),
        (["--set", "crawl.min_free_mb=1e12"], {}, "The disk is full"),
        (["--set", "extract.weights.s3d=absent.pth"], {}, "No weights for s3d"),
        (["--set", "extract.clips=[]"], {}, "Did you mean extract.clip?"),
    ],
)
def test_trouble_with_the_run_is_one_message_and_blames_no_article(
    tmp_path, options, environment, message
):
    if "PATH" in environment and shutil.which("ffmpeg", path=Path(sys.executable).parent):
        pytest.skip("ffmpeg lies beside Python")
    newsreel(
        "import", write_table(tmp_path, [article_row(tmp_path, 0)]), "--data", tmp_path, *QUICK
    )
    result = newsreel(
        "features", "--data", tmp_path, *options, check=False, env=os.environ | environment
    )
    assert result.returncode == 1
    assert message in result.stderr
    assert len(result.stderr.splitlines()) == 1
    assert items(tmp_path)["0"]["state"] in ("fetched", "accepted")


@pytest.mark.slow
def test_a_run_in_which_everything_fails_says_so_and_can_be_retried(tmp_path):
    table = write_table(tmp_path, [article_row(tmp_path, number) for number in range(2)])
    newsreel("import", table, "--data", tmp_path / "data", *QUICK)
    videos = [path.rename(path.with_suffix(".away")) for path in tmp_path.glob("*.mp4")]
    result = newsreel("features", "--data", tmp_path / "data", check=False)
    assert (result.returncode, "failed with video_file_missing" in result.stderr) == (1, True)
    for path in videos:
        path.rename(path.with_suffix(".mp4"))
    newsreel("features", "--retry", "--data", tmp_path / "data")
    assert len(published(tmp_path / "data")) == 2


@pytest.mark.parametrize(
    ("frames", "clips", "rows"), [(32, 1, 2), (50, 1, 2), (51, 1, 3), (64, 2, 3)]
)
def test_the_library_call_gives_a_row_per_whole_clip_and_begun_second(
    tmp_path, frames, clips, rows
):
    names = {"clip": ["s3d"], "frame": ["efficientnet_b4"]}
    video = make_video(tmp_path / "in.mp4", seconds=frames / 25)
    arrays = extract_features(video, weights={n: "untrained" for [n] in names.values()}, **names)
    assert [len(each) for each in arrays.values()] == [clips, rows]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("member", "weights"),
    [
        ("clip.r2plus1d", "untrained"),
        ("clip.s3d_howto100m", "untrained"),
        ("clip.i3d", "untrained"),
        ("frame.efficientnet_b5", "untrained"),
        ("frame.efficientnet_b4", "public"),
        ("frame.vit_b32", "public"),
    ],
)
def test_every_extractor_matches_its_reference(member, weights, tmp_path):
    kind, name = member.split(".")
    settings = ExtractSettings(**{"clip": [], "frame": [], kind: [name]}, weights={name: weights})
    with Featurizer(settings, "cpu") as featurizer:
        ours, other = (
            featurizer.video(make_video(tmp_path / f"{source}.mp4", size="640x360", source=source))
            for source in ("mandelbrot", "smptebars")
        )
        network = load_network(find_extractor(name, weights))
        reference = np.stack(list(video_rows(name, network, ours.video.path)))
    assert cosines(ours.arrays[member], reference).min() >= 0.995
    assert cosines(other.arrays[member], reference).max() < 0.95


@pytest.mark.slow
def test_int8_is_kept_only_where_it_passes_and_its_calibration_is_stored(tmp_path):
    video = make_video(tmp_path / "pattern.mp4", seconds=6, size="640x360")
    table = write_table(tmp_path, [article_row(tmp_path, 0, video=video.name)])
    data = tmp_path / "data"
    newsreel(
        "import", table, "--data", data, *QUICK, "--set", "extract.weights.efficientnet_b4=public"
    )
    result = newsreel("features", "--data", data, "--set", "extract.precision=int8")
    assert "efficientnet_b4 stays in float32: in int8 its cosine fell to" in result.stdout
    features = json.loads((data / "dataset/manifest.json").read_text())["features"]
    assert [each["precision"] for each in features.values()] == ["int8", "fp32"]

    first_night, calibration = published(data), stamps(data / "calibration")
    for folder in ("features", "dataset"):
        shutil.rmtree(data / folder)
    newsreel("features", "--data", data)
    assert (published(data), stamps(data / "calibration")) == (first_night, calibration)
