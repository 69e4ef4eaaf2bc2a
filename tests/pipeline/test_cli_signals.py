"""What a signal leaves of a command: its status, its children and its temporary files."""

import os
import signal
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import psutil
import pytest

from pipeline.cli.temporary_root import delete_stale_roots
from tests.support.command import newsreel
from tests.support.waiting import wait_until

# ffmpeg runs in a thread that nothing cancels, so only a forwarded signal ends it.
ENCODING_PROGRAM = """
import subprocess, tempfile, threading
from pipeline.cli import app, main
from pipeline.media.ffmpeg import find_program

@app.command()
def encode():
    directory = tempfile.mkdtemp(prefix="newsreel-")
    options = "-nostdin -v quiet -re -f lavfi -i nullsrc=s=16x16 -t 60 -f null -".split()
    child = subprocess.Popen([find_program("ffmpeg"), *options], stdout=subprocess.DEVNULL)
    threading.Thread(target=child.wait).start()
    print(child.pid, directory, flush=True)
    threading.Event().wait(60)

main()
"""


@contextmanager
def start_encoding(temporary_directory, *wrapper):
    """Yields the command's process, its ffmpeg and its temporary directory."""
    command = [*wrapper, sys.executable, "-c", ENCODING_PROGRAM, "encode"]
    environment = os.environ | {"TMPDIR": str(temporary_directory)}
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=environment) as process:
        pid, directory = process.stdout.readline().split()
        ffmpeg = psutil.Process(int(pid))
        try:
            yield process, ffmpeg, Path(directory)
        finally:
            process.kill()
            if ffmpeg.is_running():
                ffmpeg.kill()


@pytest.mark.parametrize("signal_number", [signal.SIGTERM, signal.SIGHUP])
def test_termination_signal_ends_ffmpeg_and_leaves_no_directory(tmp_path, signal_number):
    wrapper = ("env", "--default-signal=HUP")  # The test run itself may be under nohup.
    with start_encoding(tmp_path, *wrapper) as (process, ffmpeg, _):
        process.send_signal(signal_number)
        assert process.wait(30) == 130
        assert not ffmpeg.is_running()
    assert list(tmp_path.iterdir()) == []


def test_sighup_stays_ignored_under_nohup(tmp_path):
    with start_encoding(tmp_path, "nohup") as (process, ffmpeg, _):
        process.send_signal(signal.SIGHUP)
        with pytest.raises(subprocess.TimeoutExpired):
            process.wait(0.3)
        assert ffmpeg.is_running()


def test_later_command_deletes_the_directory_of_a_killed_command_only(tmp_path):
    others = {tmp_path / "newsreel-error-1.log", tmp_path / "newsreel-of-a-library-call"}
    for path in others:
        path.touch()
    with start_encoding(tmp_path) as (_, _, live_directory):
        with start_encoding(tmp_path) as (killed, _, stale_directory):
            killed.kill()
            wait_until(lambda: killed.poll() is not None)
        assert stale_directory.is_dir()
        newsreel("--help", env=os.environ | {"TMPDIR": str(tmp_path)})
        assert live_directory.is_dir()
        assert set(tmp_path.iterdir()) == {live_directory.parent, *others}


def test_another_hosts_directory_is_deleted_only_when_old_and_links_are_not_followed(tmp_path):
    recent, old, link = (tmp_path / f"newsreel-run-otherhost-{name}" for name in "abc")
    target = tmp_path / "target"
    for directory in (recent, old, target):
        directory.mkdir()
    link.symlink_to(target)
    for path in (old, link):
        os.utime(path, (0, 0), follow_symlinks=False)
    delete_stale_roots(tmp_path)
    assert set(tmp_path.rglob("*")) == {recent, link, target}
