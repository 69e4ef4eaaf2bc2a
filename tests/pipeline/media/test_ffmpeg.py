"""Supervision of children, with stand-ins that misbehave as real decoders do."""

import errno
import sys

import ffmpeg as graph
import psutil
import pytest

from pipeline.errors import ArticleError
from pipeline.media import ffmpeg
from pipeline.runner import attempt, run_in_threads


def python(code):
    return [sys.executable, "-c", f"import os, signal, sys, time; {code}"]


def test_a_child_that_hangs_and_ignores_sigterm_is_killed(monkeypatch):
    monkeypatch.setattr(ffmpeg, "STALL_S", 0.3)
    before = set(psutil.Process().children())
    with pytest.raises(ArticleError, match="decoder_hung"):
        ffmpeg.read_output(python("signal.signal(15, signal.SIG_IGN); time.sleep(600)"))
    assert set(psutil.Process().children()) <= before


def test_reports_without_progress_are_a_hang(monkeypatch):
    monkeypatch.setattr(ffmpeg, "STALL_S", 0.3)
    stuck = python("[(print('frame=7', flush=True), time.sleep(0.02)) for _ in range(9999)]")
    monkeypatch.setattr(ffmpeg, "ffmpeg_command", lambda *_, **__: stuck)
    with pytest.raises(ArticleError, match="decoder_hung"):
        ffmpeg.run_ffmpeg(None)


def test_a_megabyte_of_messages_blocks_nothing():
    assert ffmpeg.read_output(python("sys.stderr.write('x' * 2**20); print('done')")) == b"done\n"


@pytest.mark.skipif(sys.platform != "linux", reason="needs /dev/full")
def test_a_full_disk_stops_the_run_and_blames_no_article():
    output = graph.input("testsrc2=d=1", format="lavfi").output("/dev/full", format="matroska")
    with pytest.raises(OSError, match="No space") as caught:
        attempt(ffmpeg.run_ffmpeg, output)
    assert caught.value.errno == errno.ENOSPC


def test_a_killed_decoder_gets_a_second_try(tmp_path):
    mark = str(tmp_path / "died")
    once = python(
        f"os.path.exists({mark!r}) or (open({mark!r}, 'w'), os.kill(os.getpid(), 9)); print(1)"
    )
    assert attempt(ffmpeg.read_output, once) == b"1\n"
    assert (
        attempt(ffmpeg.read_output, python("os.kill(os.getpid(), 9)")).reason == "decoder_crashed"
    )


def test_leaving_the_runner_kills_its_children():
    before = set(psutil.Process().children())
    outcomes = run_in_threads(
        ffmpeg.read_output, [python("time.sleep(600)"), python("time.sleep(0.3)")], 2
    )
    next(outcomes)
    [sleeper] = set(psutil.Process().children()) - before
    outcomes.close()
    assert not psutil.wait_procs([sleeper], timeout=20)[1]


def test_an_unforeseen_fault_fails_one_article_and_keeps_its_traceback(caplog):
    outcomes = dict(run_in_threads(lambda number: 6 // number, [0, 2], 1))
    assert (outcomes[0].reason, outcomes[2]) == ("unexpected_error", 3)
    assert "6 // number" in caplog.text


def test_an_error_names_the_first_and_the_last_lines_of_a_long_log():
    lines = "['[info] Input #0', '[h264 @ 0x1f] [error] Invalid color space', *range(5000)]"
    with pytest.raises(ArticleError) as caught:
        ffmpeg.read_output(python(f"print(*{lines}, sep='\\n', file=sys.stderr); sys.exit(1)"))
    assert caught.value.detail == "Invalid color space; 0; 1; 4997; 4998; 4999"
