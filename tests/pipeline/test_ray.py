import os
import shlex
import signal
import subprocess
import sys
from contextlib import contextmanager, suppress
from importlib.util import find_spec
from ipaddress import ip_address
from unittest.mock import patch
from uuid import uuid4

import psutil
import pytest

from pipeline.config import ExtractSettings
from pipeline.errors import UserError
from pipeline.media.ffmpeg import find_program
from shards import Dataset
from tests.support.command import items, newsreel
from tests.support.seaweed import HOST, free_ports
from tests.support.small_table import TINY, arrays_of, make_rows, write_table
from tests.support.waiting import wait_until

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not find_spec("ray"), reason="needs the ray extra, which needs Python 3.14"),
]

ON_RAY = ("--device", "cpu", "--set", "runner=ray")
TOKEN = uuid4().hex


@pytest.fixture(autouse=True)
def _own_ray(monkeypatch):
    monkeypatch.delenv("RAY_ADDRESS", raising=False)
    monkeypatch.setenv("RAY_USAGE_STATS_ENABLED", "0")
    monkeypatch.setenv("RAY_AUTH_MODE", "token")
    monkeypatch.setenv("RAY_AUTH_TOKEN", TOKEN)


@pytest.fixture(scope="module")
def rows(tmp_path_factory):
    return make_rows(tmp_path_factory.mktemp("media"), 5)


@pytest.fixture
def cluster():
    from ray.cluster_utils import Cluster

    from pipeline.cluster.session import on_loopback_only

    with on_loopback_only():
        nodes = Cluster(shutdown_at_exit=False)
        try:
            nodes.add_node(include_dashboard=False)
            yield nodes
        finally:
            nodes.shutdown()


def imported(data, rows):
    newsreel("import", write_table(data.with_suffix(".csv"), rows), "--data", data, *TINY)
    return data


def path_with_ffmpeg(folder, prelude):
    """A PATH whose ffmpeg first runs a line of shell."""
    script = folder / "bin/ffmpeg"
    script.parent.mkdir()
    script.write_text(f'#!/bin/sh\n{prelude}\nexec {shlex.quote(find_program("ffmpeg"))} "$@"\n')
    script.chmod(0o755)
    return f"{script.parent}{os.pathsep}{os.environ['PATH']}"


def stall(flag):
    """Shell that raises the flag, then reports no progress for as long as its reader lives."""
    return f"touch {shlex.quote(str(flag))}; while echo; do sleep 0.1; done; exit 1"


@contextmanager
def running(*args, **options):
    command = [sys.executable, "-m", "pipeline", *map(str, args)]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, start_new_session=True, **pipes, **options) as process:
        try:
            yield process
        finally:
            process.kill()


def test_a_cluster_that_loses_a_node_gives_the_arrays_of_a_local_run(tmp_path, rows, cluster):
    local, data = imported(tmp_path / "local", rows), imported(tmp_path / "data", rows)
    newsreel("features", "--data", local, "--device", "cpu")
    at_work = tmp_path / "at-work"
    with patch.dict(os.environ, PATH=path_with_ffmpeg(tmp_path, stall(at_work))):
        doomed = cluster.add_node()

    address = f"ray.address={cluster.address}"
    with running("features", "--data", data, *ON_RAY, "--set", address) as run:
        wait_until(at_work.exists, run)
        cluster.remove_node(doomed, allow_graceful=False)
        output, log = run.communicate(timeout=120)

    assert run.returncode == 0, log
    assert "Nodes: 2, actors: 2" in log
    assert "Lost an actor" in log
    assert "5 extracted" in output
    assert "seconds of video per second" in output
    assert arrays_of(data / "dataset") == arrays_of(local / "dataset")
    assert Dataset(data / "dataset").manifest == Dataset(local / "dataset").manifest


def test_an_unfit_node_stops_the_run_before_any_work(tmp_path, rows, cluster):
    if find_program("ffmpeg").startswith(sys.prefix):
        pytest.skip("ffmpeg lies beside Python, where every node finds it")
    data = imported(tmp_path / "data", rows[:1])
    with patch.dict(os.environ, PATH=str(tmp_path)):
        cluster.add_node()
    environment = os.environ | {"RAY_ADDRESS": cluster.address}
    result = newsreel("features", "--data", data, *ON_RAY, check=False, env=environment)
    assert result.returncode == 1
    assert "cannot be used. ffmpeg is not installed" in result.stderr
    assert items(data)["bridge"]["state"] == "accepted"


def test_a_video_that_kills_its_actors_fails_alone(tmp_path, rows):
    data = imported(tmp_path / "data", rows[:2])
    path = path_with_ffmpeg(tmp_path, 'case "$*" in *harvest.mp4*) kill -9 $PPID; exit 1;; esac')
    attempts = ("--set", "ray.max_attempts=2")
    result = newsreel(
        "features", "--data", data, *ON_RAY, *attempts, env=os.environ | {"PATH": path}
    )
    assert result.stderr.count("Lost an actor") == 2
    assert {name: (item["state"], item["reason"]) for name, item in items(data).items()} == {
        "bridge": ("packed", None),
        "harvest": ("failed", "actor_lost"),
    }


def test_a_local_ray_stays_on_loopback_and_ends_with_ctrl_c(tmp_path, rows):
    data, at_work = imported(tmp_path / "data", rows[1:2]), tmp_path / "at-work"
    environment = os.environ | {"PATH": path_with_ffmpeg(tmp_path, stall(at_work))}
    with running("features", "--data", data, *ON_RAY, env=environment) as run:
        wait_until(at_work.exists, run)
        family = [driver := psutil.Process(run.pid), *driver.children(recursive=True)]
        hosts, commands = set(), []
        for process in family:
            with suppress(psutil.NoSuchProcess):
                commands += process.cmdline()
                hosts |= {each.laddr.ip for each in process.net_connections("tcp")}
        os.killpg(run.pid, signal.SIGINT)
        _, log = run.communicate(timeout=120)

    assert {str(ip_address(host.removeprefix("::ffff:"))) for host in hosts} == {HOST}
    assert not any(word.endswith("dashboard.py") for word in commands)
    assert run.returncode == 130
    assert "Traceback" not in log
    wait_until(lambda: not any(map(is_alive, family)))
    assert items(data)["harvest"]["state"] == "accepted"


def is_alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


def test_a_cluster_that_does_not_answer_is_named():
    from pipeline.cluster.session import ray_session

    address = f"{HOST}:{free_ports(1)[0]}"
    with pytest.raises(UserError, match=f"Cannot join .* at {address}"), ray_session(address):
        pass


@pytest.mark.parametrize("name", ["node.Node.start_api_server", "ray_constants.ENABLE_RAY_CLUSTER"])
def test_a_ray_that_cannot_be_kept_on_loopback_is_refused(monkeypatch, name):
    from pipeline.cluster.session import on_loopback_only

    monkeypatch.delattr(f"ray._private.{name}")
    with pytest.raises(UserError, match=f"has no ray._private.{name}"), on_loopback_only():
        pass


@pytest.mark.parametrize(
    ("marker", "message"), [("absent", "Mount DATA"), (".", "differs from the driver's")]
)
def test_a_node_needs_the_drivers_data_and_weights(tmp_path, marker, message):
    from pipeline.cluster.actor import Assignment, ExtractActor

    assignment = Assignment(
        root=tmp_path,
        marker=tmp_path / marker,
        settings=ExtractSettings(clip=["s3d"], frame=[], weights={"s3d": "untrained"}),
        recipes={"clip.s3d": "s3d-of-other-weights"},
    )
    with pytest.raises(UserError, match=message):
        ExtractActor().start(assignment, "cpu")


@pytest.mark.parametrize(
    ("device", "gpus", "expected"),
    [
        ("auto", 2, [("big", 8, 1), ("big", 8, 1)]),
        ("auto", 0, [("big", 16, 0), ("small", 4, 0)]),
        ("cpu", 2, [("big", 16, 0), ("small", 4, 0)]),
        ("cuda", 0, []),
    ],
)
def test_there_is_an_actor_for_each_gpu_or_else_each_node(device, gpus, expected):
    from pipeline.cluster.seats import plan_seats

    resources = {"head": {}, "big": {"CPU": 16.0, "GPU": gpus}, "small": {"CPU": 4.0}}
    nodes = [
        {"NodeID": name, "NodeManagerHostname": name, "Alive": name != "dead", "Resources": offer}
        for name, offer in (resources | {"dead": {"CPU": 8.0, "GPU": 1.0}}).items()
    ]
    assert [(seat.host, seat.cores, seat.gpus) for seat in plan_seats(nodes, device)] == expected
