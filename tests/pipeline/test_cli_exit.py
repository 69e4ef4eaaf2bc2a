"""What a command leaves on standard error and on disk when its process exits."""

import os
import stat
import subprocess
import sys

import pytest

from pipeline.cli.traceback_log import write_traceback_log
from pipeline.config import ExtractSettings
from pipeline.featurizer import Featurizer
from shards import Sample
from tests.support.command import assert_no_traceback, find_traceback_logs, newsreel
from tests.support.dataset import make_dataset, make_sample
from tests.support.media import make_video

FAILING_PROGRAM = """
import sys
from pipeline.cli import app, main

@app.command(context_settings={"allow_extra_args": True, "ignore_unknown_options": True})
def fail():
    local_variable = sys.argv[-1]
    raise RuntimeError("outer message") from KeyError("inner message")

main()
"""
SECRET = "s3cr3t-value"
NETWORK = "timm:test_resnet"


@pytest.fixture
def failed_run(tmp_path):
    command = [sys.executable, "-c", FAILING_PROGRAM, "fail", "--data", tmp_path / "absent", SECRET]
    environment = os.environ | {"TMPDIR": str(tmp_path)}
    return subprocess.run(command, capture_output=True, text=True, env=environment)


def test_unexpected_exception_prints_one_line_that_names_its_log(failed_run, tmp_path):
    [log_path] = tmp_path.iterdir()
    expected = f"error: Unexpected RuntimeError in newsreel. Traceback: {log_path}\n"
    assert (failed_run.returncode, failed_run.stderr) == (1, expected)
    assert stat.S_IMODE(log_path.stat().st_mode) == 0o600


def test_log_has_the_exception_chain_without_locals_or_arguments(failed_run):
    [log_path] = find_traceback_logs(failed_run.stderr)
    text = log_path.read_text()
    assert "in fail" in text
    assert "KeyError: 'inner message'" in text
    assert text.endswith("RuntimeError: outer message\n")
    assert SECRET not in text


def test_command_helper_reports_a_logged_traceback(failed_run):
    with pytest.raises(AssertionError, match="RuntimeError: outer message"):
        assert_no_traceback(failed_run.stderr)


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        ("http://user:p@ss@proxy.example:3128/", "http://[redacted]@proxy.example:3128/"),
        ("'https://cdn.example/a.mp4?sig=1&b=2' 403", "'https://cdn.example/a.mp4?[redacted]' 403"),
        ("{'Cookie': 'id=1; consent=2'}", "{'Cookie':[redacted]"),
        ("[('Authorization', 'Bearer 1')]", "[('Authorization',[redacted]"),
        ("sites.news.cookie=id=1", "sites.news.cookie=[redacted]"),
        (f"invalid key {SECRET}", "invalid key [redacted]"),
        ("https://news.example/cookies/1 is true", "https://news.example/cookies/1 is true"),
        ("undecodable \udcff", r"undecodable \udcff"),
    ],
)
def test_log_redacts_secrets_in_exception_messages(monkeypatch, tmp_path, message, expected):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", SECRET)
    monkeypatch.setenv("TOKENIZERS_PARALLELISM", "true")
    assert write_traceback_log(ValueError(message)).read_text() == f"ValueError: {expected}\n"


@pytest.mark.slow
def test_commands_that_import_torch_report_no_nanobind_leak(tmp_path):
    video = make_video(tmp_path / "video.mp4")
    settings = ExtractSettings(clip=(), frame=(NETWORK,), weights={NETWORK: "untrained"})
    with Featurizer(settings, "cpu") as featurizer:
        features, (frames,) = featurizer.features, featurizer.video(video).arrays.values()
    arrays = {f"frame.{NETWORK}": frames, f"cover.{NETWORK}": frames[0]}
    make_dataset(
        tmp_path / "data/dataset",
        (4, 1, 1),
        sample=lambda index: Sample(make_sample(index).metadata, None, arrays),
        features=features,
    )
    (tmp_path / "newsreel.toml").write_text(
        f'extract = {{clip = [], frame = ["{NETWORK}"], weights."{NETWORK}" = "untrained"}}\n'
        'train = {preset = "tiny", clip = [], labels = "max", epochs = 1}\n'
    )
    for args in (["train"], ["evaluate"], ["predict", video, "--text", "News."], ["doctor"]):
        assert "nanobind" not in newsreel(*args, "--device", "cpu", cwd=tmp_path).stderr, args
