import json
import os

import pytest

from pipeline.demo import footage
from pipeline.errors import UserError
from pipeline.media.probe import probe
from pipeline.project import open_project
from tests.support.command import newsreel
from tests.support.corpus import QUICK, published, stamps
from tests.support.media import make_video


@pytest.mark.slow
def test_the_demo_runs_the_whole_job_and_a_second_time_does_nothing(tmp_path):
    # A proxy that nobody serves makes the clip weights unreachable on any machine.
    offline = os.environ | {"https_proxy": "http://127.0.0.1:1", "no_proxy": "huggingface.co,hf.co"}
    options = ["--set", "extract.clip=s3d", "--set", "extract.frame=efficientnet_b4", *QUICK[-2:]]
    options += ["--set", "train.preset=tiny"]
    result = newsreel("demo", *options, cwd=tmp_path, env=offline)
    assert "s3d did not download, so the demo uses untrained ones" in result.stderr
    data = tmp_path / "demo-data"
    samples = [json.loads(sample["json"]) for sample in published(data).values()]
    assert [sample["best_frame"] // footage.SHOT_S for sample in samples] == [
        0,
        0,
        1,
        1,
        2,
        2,
        0,
        0,
    ]
    assert (
        len(json.loads(newsreel("status", "--json", "--data", data).stdout)["reasons"]["rejected"])
        == 8
    )
    assert (data / "report.html").exists()

    before = stamps(data / "dataset"), list(data.glob("runs/*"))
    newsreel("demo", *options, cwd=tmp_path, env=offline)
    assert (stamps(data / "dataset"), list(data.glob("runs/*"))) == before


def test_the_demo_stays_out_of_a_real_dataset(tmp_path):
    with open_project(tmp_path, mode="create"):
        pass
    assert "holds a real dataset" in newsreel("demo", "--data", tmp_path, check=False).stderr


def test_the_users_footage_is_cut_into_excerpts(tmp_path):
    (tmp_path / "notes.txt").write_text("No video")
    with pytest.raises(UserError, match="holds no video"):
        next(footage.excerpts(tmp_path))
    long, short = (make_video(tmp_path / f"{n}.mp4", seconds=s) for n, s in (("a", 10), ("b", 4)))
    assert list(footage.excerpts(tmp_path)) == [(long, 0), (short, 0), (long, 6)]
    footage.cut_excerpt(long, 6, tmp_path / "excerpt.mp4")
    assert probe(tmp_path / "excerpt.mp4").duration_s == 4


@pytest.mark.slow
def test_doctor_names_what_is_missing_and_checks_the_rest(tmp_path):
    options = [*QUICK, "--set", "train.preset=tiny", "--data", tmp_path]
    assert "ok   ffmpeg" in newsreel("doctor", *options).stdout
    result = newsreel("doctor", *options, "--set", "extract.clip=s3d_howto100m", check=False)
    failures = [line.split()[1] for line in result.stdout.splitlines() if line.startswith("FAIL")]
    assert (result.returncode, failures) == (1, ["s3d_howto100m"])


@pytest.mark.slow
def test_doctor_fails_a_checkpoint_that_does_not_load(tmp_path):
    (checkpoint := tmp_path / "s3d.pth").write_bytes(b"junk")
    options = [*QUICK, "--set", "train.preset=tiny", "--set", f"extract.weights.s3d={checkpoint}"]
    result = newsreel("doctor", *options, "--data", tmp_path, check=False)
    assert f"FAIL s3d               {checkpoint} is not a checkpoint" in result.stdout
    assert "ok   efficientnet_b4   runs on cpu in fp32" in result.stdout
