"""Flagged and failed nights, `refresh.on_failure`, and what `status` says of them."""

import json
import shlex

import pytest

from pipeline.ledger import Event
from pipeline.project import LEDGER, open_project
from pipeline.stages import disk_usage
from pipeline.stages.night_checks import Baseline
from pipeline.stages.nights import Night
from pipeline.stages.pack import pack
from pipeline.stages.remove import remove
from tests.support.archive import Archive, create_media, create_story, publish_story
from tests.support.extracted import add_extracted
from tests.support.in_process import run_command
from tests.support.site import LocalSite, Reply


@pytest.fixture
def site():
    with LocalSite() as site:
        yield site


@pytest.fixture
def archive(tmp_path, site):
    publish_story(site, 1)
    archive = Archive(tmp_path / "data", site)
    assert archive.run_night().exit_code == 0
    return archive


def run_refresh(archive, *settings, step="all", exit_code=0):
    settings = [*archive.settings, *settings]
    args = ("refresh", "--json", "--step", step)
    return run_command(archive.root, *args, settings=settings, exit_code=exit_code)


def get_status(data):
    return json.loads(run_command(data, "status", "--json").stdout)


def create_hook(path):
    return f"refresh.on_failure=cat > {shlex.quote(str(path))}; exit 9"


def test_a_lost_dataset_is_flagged_reported_and_shown(archive, site, tmp_path, caplog):
    hook = create_hook(summary_path := tmp_path / "summary.json")
    run_refresh(archive, hook)
    assert not summary_path.exists()

    site["/robots.txt"] = "User-agent: *\nDisallow: /news"
    result = run_refresh(archive, hook, "crawl.contact=a@b.c", exit_code=3)
    problem = "The snapshot lost 1 of its 1 samples: 1 rejected (robots_disallowed)."
    night = json.loads(result.stdout)
    assert (night["problem"], night["lost"]) == (problem, {"rejected": {"robots_disallowed": 1}})
    assert f"warning: {problem}" in result.stderr
    assert night == json.loads(summary_path.read_text()) == get_status(archive.root)["last_night"]
    assert "on_failure exited with status 9" in caplog.text
    assert f"was flagged: 0 new, 0 extracted, 0 erased.\n  {problem}" in (
        run_command(archive.root, "status").stdout
    )
    assert archive.read_published() == {}
    with open_project(archive.root, mode="read") as project:
        assert (project.config.crawl.contact, project.config.refresh.on_failure) == ("a@b.c", None)

    archive.pass_days(30)
    for command in ("features", "status"):
        assert "due for erasure: 1." in run_command(archive.root, command).stdout
    assert get_status(archive.root)["overdue_opt_outs"] == 1
    assert json.loads(run_refresh(archive, step="crawl").stdout)["erased"] == 1
    assert get_status(archive.root)["overdue_opt_outs"] == 0


@pytest.mark.parametrize(
    ("rejected_count", "removed_count", "is_flagged"), [(2, 0, False), (3, 0, True), (1, 5, False)]
)
def test_over_a_fifth_must_be_lost(tmp_path, rejected_count, removed_count, is_flagged):
    with open_project(tmp_path, mode="create") as project:
        keys = [add_extracted(project, day).key for day in range(10)]
        pack(project)
        baseline, night = Baseline(project.dataset_dir), Night()
        for key in keys[:rejected_count]:
            project.ledger.articles.apply(Event.REJECT, key, "body_too_short")
        remove(project, keys[10 - removed_count :])
        for day in range(10, 13):  # New samples do not hide a loss.
            add_extracted(project, day)
        problem = baseline.check_loss(project.ledger, pack(project).manifest, night)
    assert (problem is not None) == is_flagged
    assert night.lost == {"rejected": {"body_too_short": rejected_count}}


def test_corrupt_videos_flag_one_night_which_still_publishes(archive, site):
    for number in range(2, 7):
        video = (
            create_media(1)["video"].replace(b"avc1", b"xxx%d" % number).replace(b"avcC", b"free")
        )
        media = create_media(1) | {"video": video}
        site.publish(f"/news/{number}", **create_story(number) | media)
    publish_story(site, 1, title="A corrected title of the story")
    night = archive.run_night()
    [(reason, count)] = night.dropped["failed"].items()
    assert (night.exit_code, night.error, count) == (3, None, 5)
    assert night.problem.startswith(f"5 of 5 new videos failed: 5 with {reason}.")
    assert archive.read_fields("/news/1")["title"] == "A corrected title of the story"
    assert archive.run_night().exit_code == 0  # Its retries are not new.


@pytest.mark.parametrize(("failure_count", "expected_exit_code"), [(1, 0), (2, 3)])
def test_most_downloads_must_fail(tmp_path, site, failure_count, expected_exit_code):
    archive = Archive(tmp_path, site)
    publish_story(site, 1)
    for number in range(2, 2 + failure_count):
        publish_story(site, number, video=Reply(status=404))
    args = ("refresh", "--json", "--step", "crawl", "--site", site.url)
    result = run_command(tmp_path, *args, settings=archive.settings, exit_code=expected_exit_code)
    counts = json.loads(result.stdout)["sites"][site.name]
    assert (counts["first_failures"], counts["reasons"]["http_404"]) == (failure_count,) * 2


def test_an_opt_out_leaves_although_extraction_cannot_start(archive, site, tmp_path):
    publish_story(site, 1, headers={"X-Robots-Tag": "noai"})
    hook = create_hook(summary_path := tmp_path / "summary.json")
    run_refresh(archive, hook, f"extract.weights.vit_b32={tmp_path}/missing.pth", exit_code=1)
    assert archive.read_published() == {}
    assert "missing.pth" in json.loads(summary_path.read_text())["error"]
    assert "missing.pth" in run_command(archive.root, "status").stdout
    assert run_command(archive.root, "refresh", "--step", "features").exit_code == 0


def test_the_crawl_stops_at_the_time_limit(archive, site):
    publish_story(site, 2)
    result = run_refresh(archive, "crawl.delay_s=100", "refresh.max_crawl_hours=0.00005")
    assert json.loads(result.stdout)["sites"][site.name]["unfinished"]
    assert "reached refresh.max_crawl_hours" in result.stderr


def test_the_hook_runs_for_a_night_without_a_record(tmp_path):
    data, summary_path = tmp_path / "data", tmp_path / "summary.json"

    def get_reported_error(*settings):
        run_command(data, "refresh", settings=[*settings, create_hook(summary_path)], exit_code=1)
        return json.loads(summary_path.read_text())["error"]

    with open_project(data, mode="create"):
        assert "Another run is in progress" in get_reported_error()
    assert "Unknown setting refresh.typo" in get_reported_error("refresh.typo=1")
    (data / LEDGER).unlink()
    assert "newsreel restore" in get_reported_error()


def test_a_hook_that_hangs_is_killed(tmp_path, caplog):
    settings = ["refresh.on_failure=sleep 600; true", "refresh.on_failure_timeout_s=0.05"]
    assert "no site" in run_command(tmp_path, "refresh", settings=settings, exit_code=1).stderr
    assert "refresh.on_failure was killed after 0.05 s" in caplog.text


def test_a_forgotten_site_and_a_refused_revision_are_shown(archive, site):
    publish_story(site, 1, paragraphs=["Subscribe to read on."])
    archive.run_night()
    status = get_status(archive.root)
    [reason] = status["refused_revisions"]
    assert f"stored revision: 1 {reason}." in run_command(archive.root, "status").stdout
    assert f"revision refused: {reason}" in run_command(archive.root, "status", "--items").stdout
    assert status["unmonitored_sites"] == {}

    warning = "Its 1 articles stay published, and its opt-outs will no longer be seen"
    assert warning in run_command(archive.root, "crawl", "--forget", site.name).stderr
    assert warning in run_command(archive.root, "status").stdout
    assert get_status(archive.root)["unmonitored_sites"] == {site.name: 1}


def test_status_reads_an_old_summary_and_measures_each_kind(tmp_path):
    with open_project(tmp_path, mode="create") as project:
        add_extracted(project, 1)
        pack(project)
    (tmp_path / "nights").mkdir()
    site = {"new": 2, "updated": 0, "collapsed": False, "problem": None}
    night = {"started": "2026-01-02T03:04:05Z", "exit_code": 0, "error": None, "sites": {"a": site}}
    (tmp_path / "nights/20260102T030405000000Z.json").write_text(json.dumps(night))
    text = run_command(tmp_path, "status").stdout
    assert "The last night, 2026-01-02 03:04 UTC, succeeded: 2 new" in text
    assert "Disk use in MB: ledger " in text
    sizes = {kind: usage["bytes"] for kind, usage in get_status(tmp_path)["disk"].items()}
    assert sizes == {"ledger": (tmp_path / LEDGER).stat().st_size} | {
        kind: sum(path.stat().st_size for path in (tmp_path / kind).rglob("*") if path.is_file())
        for kind in ("backups", "covers", "features", "dataset", "nights")
    }


def test_a_large_directory_is_sampled(tmp_path, monkeypatch):
    monkeypatch.setattr(disk_usage, "SAMPLED_FILE_COUNT", 4)
    for bucket in range(16):
        (directory := tmp_path / f"raw/{bucket:02x}").mkdir(parents=True)
        for name in "ab":
            (directory / name).write_bytes(bytes(10))
    assert disk_usage.measure_disk_usage(tmp_path) == {"raw": (320, 32, True)}
