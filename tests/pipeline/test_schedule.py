"""What `schedule` prints is run as its scheduler would run it: no environment, another folder."""

import json
import os
import re
import shlex
import subprocess
import sys

import pytest

from pipeline.errors import UserError
from pipeline.stages.schedule_environment import refuse_secrets
from tests.support.command import newsreel
from tests.support.crawling import sample_media
from tests.support.site import LocalSite

AWKWARD = r"50% a $b 'c' \\d"


def stand_in(folder, name, script):
    """A program that is not on every machine, first on the PATH of the returned environment."""
    (folder / name).write_text(f"#!/bin/sh\ncd {shlex.quote(str(folder))}\n{script}\n")
    (folder / name).chmod(0o755)
    return os.environ | {"PATH": f"{folder}:{os.environ['PATH']}"}


def read_jobs(directory):
    """The arguments of each call of the sbatch stand-in."""
    return [path.read_text().splitlines() for path in sorted(directory.glob("job?"))]


def run_wrapped(job, environment):
    [command] = [word.removeprefix("--wrap=") for word in job if word.startswith("--wrap=")]
    subprocess.run(["/bin/sh", "-c", command], env=environment, cwd="/", check=True)


def write_slurm_script(directory, *options):
    """Returns its path, and an environment with stand-ins for Slurm's commands."""
    stand_in(directory, "scancel", 'echo "$@" >>cancelled')
    environment = stand_in(
        directory,
        "sbatch",
        'printf "%s\\n" "$@" >"job$(ls | grep -c job)"; printf %s "$NEWSREEL_SCRIPT" >script_path\n'
        'echo "42;x"',
    ) | {"CUDA_VISIBLE_DEVICES": "3"}
    path = directory / f"{AWKWARD}.sh"
    path.write_text(newsreel("schedule", "--slurm", *options, env=environment).stdout)
    return path, environment


def test_slurm_night_starts_on_time_reads_the_edited_script_and_follows_the_last_night(tmp_path):
    with LocalSite() as site:
        site.publish("/story", **sample_media())
        options = ("--data", tmp_path / AWKWARD, "--site", site.url, "--set", "crawl.delay_s=0")
        script, environment = write_slurm_script(tmp_path, *options)
        subprocess.run(["sh", script.name, "start"], env=environment, cwd=tmp_path, check=True)
        [first] = read_jobs(tmp_path)
        script.write_text(script.read_text().replace('all_options=""', 'all_options="-A lab"'))
        exported = {"NEWSREEL_SCRIPT": (tmp_path / "script_path").read_text()}
        run_wrapped(first, environment | exported)
        _, second, crawl, features = read_jobs(tmp_path)
        run_wrapped(crawl, {})
    assert "--begin=04:00" in first and "--begin=04:00" in second
    assert all({"-A", "lab"} < set(job) for job in (second, crawl, features))
    assert "--dependency=singleton" in crawl
    assert {"--gpus=1", "--dependency=afterany:42,singleton"} < set(features)
    assert any(word.startswith("--job-name=") for word in set(crawl) & set(features) - set(first))
    assert "CUDA_VISIBLE_DEVICES" not in features[-1]
    assert json.loads(newsreel("status", "--json", *options[:2]).stdout)["states"] == {"fetched": 1}


def test_slurm_script_stops_its_submitter_and_refuses_to_run_as_a_spooled_copy(tmp_path):
    script, environment = write_slurm_script(tmp_path, "--data", tmp_path)
    for action in ("start", "stop"):
        subprocess.run(["sh", script, action], env=environment, check=True)
    spooled = script.rename(tmp_path / "slurm_script")
    result = subprocess.run(["sh", spooled, "start"], env=environment, capture_output=True)
    [submitter] = read_jobs(tmp_path)
    before_start, on_stop = (tmp_path / "cancelled").read_text().splitlines()
    assert before_start == on_stop
    assert on_stop.split()[-1].replace("--name", "--job-name") in submitter
    assert (result.returncode, result.stderr) == (2, b"Run this file with sh, not with sbatch.\n")


def test_proxy_device_and_library_variables_are_carried(tmp_path):
    variables = {
        "https_proxy": "http://proxy.example:3128",
        "HTTP_PROXY": "proxy.example:3128",
        "no_proxy": "localhost,.lab.example",
        "CUDA_VISIBLE_DEVICES": "",
        "LD_LIBRARY_PATH": "/opt/a/lib:/opt/b/lib",
        "TMPDIR": str(tmp_path),
        "HF_ENDPOINT": "https://models.example",
        "AWS_CA_BUNDLE": "/etc/lab.pem",
        "AWS_REQUEST_CHECKSUM_CALCULATION": "when_supported",
    }
    line = newsreel("schedule", "--cron", "--data", tmp_path, env=os.environ | variables).stdout
    assert {f"{name}={value}" for name, value in variables.items()} < set(shlex.split(line))
    assert "newsreel-run-" not in line


@pytest.mark.parametrize("scheduler", ["--systemd", "--cron", "--slurm"])
def test_variables_with_secrets_are_left_out_and_named(tmp_path, scheduler):
    variables = {
        "https_proxy": "http://user:hunter2@proxy.example:3128",
        "http_proxy": "user:hunter2/x@proxy.example:3128",
        "AWS_ENDPOINT_URL": "https://key:hunter2@s3.example",
        "HF_ENDPOINT": "https://models.example/?token=hunter2",
        "RAY_ADDRESS": "ray://user:hunter2@head.example:10001",
        "AWS_SECRET_ACCESS_KEY": "hunter2",
    }
    result = newsreel("schedule", scheduler, "--data", tmp_path, env=os.environ | variables)
    assert "hunter2" not in result.stdout + result.stderr
    assert all(name in result.stderr for name in (*variables, "--env-file", "0600"))


def test_environment_file_is_read_by_the_night_and_must_be_private(tmp_path):
    proxy = "http://user:hun$ter2@proxy.example:3128"
    path = tmp_path / f"{AWKWARD}.env"
    path.write_text(f"https_proxy='{proxy}'\n")
    arguments = ("schedule", "--cron", "--data", tmp_path, "--env-file", path.name)
    options = {"cwd": tmp_path, "env": os.environ | {"https_proxy": proxy}}
    path.chmod(0o640)
    assert "has mode 0640" in newsreel(*arguments, check=False, **options).stderr
    path.chmod(0o600)
    result = newsreel(*arguments, **options)
    assert "ter2" not in result.stdout and "https_proxy" not in result.stderr
    words = shlex.split(result.stdout)[5:]
    command = [*words[: words.index(sys.executable)], "printenv", "https_proxy"]
    assert subprocess.check_output(command, env={}, cwd="/", text=True) == f"{proxy}\n"


@pytest.mark.parametrize(
    "override",
    [
        "sites.a.url=https://user:hunter2@a.example",
        'sites.a.feeds=["https://user:hunter2/x@a.example/rss"]',
        "sites.a.url=https://a.example/rss?api_key=hunter2",
        "storage.media=s3://key:hunter2@bucket/media",
        "ray.address=user:hunter2@head:6379",
        "refresh.on_failure=curl -u user:hunter2 https://a.example",
        "refresh.on_failure=notify --password hunter2",
    ],
)
def test_override_with_a_secret_is_refused_without_quoting_it(override):
    with pytest.raises(UserError, match=f"--set {override.partition('=')[0]} holds") as raised:
        refuse_secrets("--set", [override])
    assert "hunter2" not in str(raised.value)


def test_overrides_that_only_resemble_secrets_are_kept(tmp_path):
    contacts = ("me@lab.example", "mailto:me@lab.example", "https://lab.example:8443/@me")
    overrides = [f"crawl.contact={contact}" for contact in contacts]
    arguments = [word for override in overrides for word in ("--set", override)]
    line = newsreel("schedule", "--cron", "--data", tmp_path, *arguments).stdout
    assert set(overrides) < set(shlex.split(line))


def test_a_cron_line_keeps_its_paths_and_needs_nothing_of_the_shell(tmp_path):
    environment = os.environ | {"NEWSREEL_CACHE": "cache", "RAY_ADDRESS": "local"}
    options = ("--cron", "--at", "2:30", "--data", AWKWARD)
    result = newsreel("schedule", *options, cwd=tmp_path, env=environment)
    line = result.stdout
    assert "has no site yet" in result.stderr
    assert line.startswith("30 2 * * * /usr/bin/env PATH=/")
    assert not re.search(r"(?<!\\)%", line)
    assert f"--config {os.devnull}" in line
    words = {str(tmp_path / AWKWARD), f"NEWSREEL_CACHE={tmp_path}/cache", "RAY_ADDRESS=local"}
    for as_the_shell_gets_it in (line, re.sub(r"\\([%\\])", r"\1", line)):  # Crons differ.
        assert words < set(shlex.split(as_the_shell_gets_it))


def test_systemd_units_are_installed_with_their_specifiers_escaped(tmp_path):
    environment = stand_in(tmp_path, "systemctl", 'echo "$@" >>calls') | {
        "XDG_CONFIG_HOME": str(tmp_path)
    }
    newsreel("schedule", "--install", "--data", tmp_path / AWKWARD, env=environment)
    service, timer = sorted((tmp_path / "systemd/user").iterdir())
    assert rf'''"{tmp_path}/50%% a $$b 'c' \\\\d"''' in service.read_text()
    assert "04:00:00 UTC\nPersistent=true" in timer.read_text()
    assert f"--user enable --now {timer.name}" in (tmp_path / "calls").read_text()


def test_installing_a_cron_line_twice_keeps_the_users_other_lines(tmp_path):
    (tmp_path / "table").write_text("0 0 * * * backup\n")
    environment = stand_in(tmp_path, "crontab", '[ "$1" = -l ] && cat table || cat >table')
    for time in ("1:00", "2:00"):
        newsreel(
            "schedule", "--cron", "--install", "--at", time, "--data", tmp_path, env=environment
        )
    assert [line[:3] for line in (tmp_path / "table").read_text().splitlines()] == ["0 0", "0 2"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--data", "a\n* * * * * other"], "line break"),
        (["--set", 'sites.a={url="http://a.example", cookie="id=1"}'], "--config file"),
        (["--site", "http://user:password@a.example"], "--site holds a password"),
        (["--site", "news.example"], "Did you mean https://news.example?"),
    ],
)
def test_what_a_schedule_must_not_hold_is_refused(options, message):
    result = newsreel("schedule", "--cron", *options, check=False)
    assert (result.returncode, result.stdout, message in result.stderr) == (1, "", True)
