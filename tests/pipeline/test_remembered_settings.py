"""Which commands change the settings that DATA remembers."""

import math

import pytest

from pipeline.errors import UserError
from pipeline.project import MEDIA_MOVED_TO, RULES_CHANGED, SETTINGS, open_project
from pipeline.stages.filter import filter_articles
from pipeline.stages.pack import pack
from tests.support.corpus import published
from tests.support.crawling import sample_media
from tests.support.extracted import add_extracted
from tests.support.in_process import run_command
from tests.support.site import LocalSite, Reply

STRAY_FILE = """
filter = {language = "cs"}
split = {dev_share = 0.3}
storage = {dataset = "s3://other/project"}
refresh = {opt_out_grace_days = 0}
"""
GRACE = "refresh.opt_out_grace_days"


@pytest.fixture
def data(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with open_project(tmp_path / "data", mode="create") as project:
        for day in range(3):
            add_extracted(project, day)
        pack(project)
        project.ledger.remember("sites", {"gazette": {"url": "https://gazette.example/"}})
    return tmp_path / "data"


def read_memory(data, name=SETTINGS):
    with open_project(data, mode="read") as project:
        return project.ledger.recall(name)


@pytest.mark.parametrize(
    "args",
    [
        ("snapshots", "pin", "1"),
        ("snapshots", "prune"),
        ("remove", "0"),
        ("crawl", "--forget", "gazette"),
        ("restore", "--force"),
    ],
    ids=" ".join,
)
def test_a_maintenance_command_neither_uses_a_stray_file_nor_remembers(data, tmp_path, args):
    expected = read_memory(data)
    (tmp_path / "newsreel.toml").write_text(STRAY_FILE)
    run_command(data, *args, settings=["extract.precision=fp32"])
    assert (read_memory(data), read_memory(data, RULES_CHANGED)) == (expected, None)


def test_a_failed_command_remembers_nothing(data, tmp_path):
    expected = read_memory(data)
    settings = ["extract.clip=s3d", f"extract.weights.s3d={tmp_path}/missing.pth"]
    assert "missing.pth" in run_command(data, "features", settings=settings, exit_code=1).stderr
    assert read_memory(data) == expected


def test_a_command_remembers_only_the_sections_that_it_uses(data):
    run_command(data, "pack", settings=["pack.history_shards=inf", "extract.precision=fp32"])
    with open_project(data, mode="read") as project:
        config = project.config
    assert (config.pack.history_shards, config.extract.precision) == (math.inf, "auto")


def test_import_remembers_an_override_but_no_unused_section_of_the_file(data, tmp_path):
    expected = read_memory(data)
    expected["extract"]["weights"] = {"s3d": "untrained"}
    (tmp_path / "newsreel.toml").write_text(STRAY_FILE)
    (tmp_path / "table.csv").write_text(
        "id,title,abstract,body,published,video,cover\n9,a,b,c,2024-01-01,v.mp4,c.jpg\n"
    )
    run_command(data, "import", "table.csv", settings=["extract.weights.s3d=untrained"])
    assert read_memory(data) == expected


def test_the_contact_is_sent_by_later_crawls_unless_its_crawl_failed(tmp_path):
    quick = ["crawl.delay_s=0", "crawl.min_free_mb=0"]
    with LocalSite() as site:
        site.publish("/news/1", **sample_media())
        run_command(tmp_path, "crawl", "--site", site.url, settings=[*quick, "crawl.contact=a@b.c"])
        pages, site.pages, site.fallback = site.pages, {}, Reply(status=403)
        run_command(tmp_path, "crawl", settings=[*quick, "crawl.contact=x@y.z"], exit_code=1)
        site.pages, site.fallback = pages, Reply(status=404)
        site.requests.clear()
        run_command(tmp_path, "refresh", "--step", "crawl", settings=quick)
    assert {"a@b.c" in request.headers["User-Agent"] for request in site.requests} == {True}


@pytest.mark.parametrize(
    ("command", "file_days", "override_days", "expected_days", "expected_remembered_days"),
    [
        (None, 0, None, 7, 7),
        (None, None, 0, 7, 7),
        (None, 30, None, 30, 7),
        ("features", None, 0, 7, 7),
        ("features", 30, None, 30, 30),
        ("refresh", 0, None, 7, 7),
        ("refresh", 30, None, 30, 30),
        ("refresh", 30, 2, 2, 2),
        ("crawl", None, 2, 2, 2),
    ],
)
def test_only_a_remembered_override_shortens_the_grace_period(
    data,
    tmp_path,
    caplog,
    command,
    file_days,
    override_days,
    expected_days,
    expected_remembered_days,
):
    file = tmp_path / "settings.toml"
    file.write_text("" if file_days is None else f"{GRACE} = {file_days}")
    overrides = [] if override_days is None else [f"{GRACE}={override_days}"]
    with open_project(data, file, overrides, command=command) as project:
        assert project.config.refresh.opt_out_grace_days == expected_days
    assert read_memory(data)["refresh"] == {"opt_out_grace_days": expected_remembered_days}
    assert (f"{GRACE} stays at 7" in caplog.text) == (expected_days == 7)


def test_the_file_sets_the_grace_period_of_a_new_dataset(tmp_path):
    (file := tmp_path / "settings.toml").write_text(f"{GRACE} = 1\nrefresh.on_failure = 'true'")
    with open_project(tmp_path, file, mode="create"):
        pass
    assert read_memory(tmp_path)["refresh"] == {"opt_out_grace_days": 1}


def test_the_rules_of_a_failed_run_are_undone(data):
    with (
        pytest.raises(UserError),
        open_project(data, None, ["filter.min_body_words=99"]) as project,
    ):
        filter_articles(project)
        assert project.ledger.articles.count("rejected") == 3
        raise UserError("A later stage failed.")
    assert not read_memory(data, RULES_CHANGED)
    with open_project(data) as project:
        assert project.ledger.recall(RULES_CHANGED)
        filter_articles(project)
        assert project.ledger.articles.count("rejected") == 0
    with open_project(data) as project:
        assert not project.ledger.recall(RULES_CHANGED)
    assert len(published(data)) == 3


def test_moved_media_are_not_forgotten_by_a_failed_run(data):
    prefix = "s3://bucket/media"
    with pytest.raises(UserError), open_project(data, None, [f"storage.media={prefix}"]) as project:
        project.ledger.remember(MEDIA_MOVED_TO, prefix)
        raise UserError("The upload failed half-way.")
    with open_project(data, command=None) as project:
        assert project.config.storage.media == prefix
