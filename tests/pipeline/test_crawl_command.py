"""`crawl` and `inspect` as a user meets them: mistakes, empty sites, kills and a full disk."""

import errno
import json
import shutil
import signal
import subprocess
import sys
import threading
from datetime import date

import pytest

from crawlers.errors import CrawlError
from crawlers.sites import NAMED_SITES, Site
from pipeline.config import Config
from pipeline.stages.crawl import choose_sites, crawl, forget_sites
from pipeline.stages.inspect import inspect_page
from tests.support.command import newsreel
from tests.support.crawling import Data, sample_media
from tests.support.site import (
    ABSTRACT,
    LocalSite,
    Reply,
    article_html,
    in_turn,
    links_html,
    redirect,
    sitemap_xml,
)

GAZETTE = {"gazette": Site(url="https://www.gazette.example", language="cs")}
QUICK = ("--set", "crawl.delay_s=0", "--set", "crawl.min_free_mb=0", "--set", "filter.language=any")
WALL = "<html><title>Before you continue</title><form><button>Accept</button></form></html>"


@pytest.fixture
def site():
    with LocalSite() as site:
        site.publish("/a", **sample_media())
        yield site


@pytest.mark.parametrize(
    ("wanted", "expected"),
    [
        ([], GAZETTE),
        (["gazette"], GAZETTE),
        (["https://www.gazette.example/"], GAZETTE),
        (["novinky.cz"], {"novinky.cz": NAMED_SITES["novinky.cz"]}),
        (["https://WWW.Other.example"], {"other.example": Site(url="https://www.other.example/")}),
    ],
)
def test_a_site_is_named_by_its_address_or_its_entry(wanted, expected):
    assert choose_sites(wanted, GAZETTE) == expected


@pytest.mark.parametrize(
    ("wanted", "message"),
    [
        ([], "crawl --site https://"),
        (["news.example"], "Did you mean https://news.example"),
        (["novinky"], "Did you mean novinky.cz"),
        (["file:///tmp/page.html"], "neither an http"),
        (["https://me:secret@news.example"], "no login"),
        (["https://news.example/a", "https://news.example/b"], "are one site"),
    ],
)
def test_a_mistaken_site_is_explained(wanted, message):
    with pytest.raises(CrawlError, match=message):
        choose_sites(wanted, {})


def test_an_http_address_does_not_put_the_cookie_of_an_https_entry_in_the_clear():
    entry = Site(url="https://gazette.example", cookie="consent=1")
    chosen = choose_sites(["http://gazette.example/video"], {"gazette": entry})
    assert chosen["gazette"].url == "https://gazette.example/video"


def test_dates_in_the_wrong_order_are_refused(site, tmp_path):
    with pytest.raises(CrawlError, match=r"--since .* is after --until"):
        Data(tmp_path).crawl(site, since=date(2024, 2, 1), until=date(2024, 1, 1))


def test_sites_are_remembered_until_they_are_forgotten(site, tmp_path):
    data = Data(tmp_path)
    data.crawl(site)
    with data.open() as project:
        crawl(project, [f"{site.url}/sitemap.xml"])
        assert project.ledger.recall("sites") == {site.name: {"url": f"{site.url}/"}}
    assert [summary.name for summary in data.crawl().sites] == [site.name]
    with data.open() as project:
        forget_sites(project, [site.url])
        with pytest.raises(CrawlError, match="Remembered: none"):
            forget_sites(project, [site.name])
    with data.open() as project, pytest.raises(CrawlError, match="no site to crawl"):
        crawl(project)
    assert set(data.articles()) == {"/a"}


@pytest.mark.parametrize(
    ("pages", "message"),
    [
        ({"/robots.txt": "User-agent: *\nDisallow: /"}, "robots.txt blocks"),
        ({"/robots.txt": "Content-Signal: search=yes, ai-train=no"}, "opted out"),
        ({"/robots.txt": Reply(status=500)}, "robots_unreachable.*try again later"),
        ({"/.well-known/tdmrep.json": Reply(status=500)}, "tdmrep_unreachable"),
        (
            {"/sitemap.xml": sitemap_xml({"https://other.example/a": None})},
            "1 page of another site, https://other.example.*--site",
        ),
        ({"/robots.txt": "User-agent: *\nCrawl-delay: 86400"}, "crawl.max_wait_s"),
        ({"/a": redirect("/consent?return=/a")}, "consent wall.*cookie"),
        ({"/": WALL, "/a": WALL}, "consent wall.*cookie"),
        ({"/": Reply(status=403), "/sitemap.xml": Reply(status=403)}, "turns this crawler away"),
        ({"/a": "<p>Only text</p>"}, "no video on 2 pages.*newsreel inspect"),
        ({"/sitemap.xml": Reply(status=404)}, "No sitemap, feed or link"),
    ],
)
def test_a_first_crawl_that_finds_nothing_says_why(site, tmp_path, pages, message):
    data = Data(tmp_path)
    site.pages |= pages
    with pytest.raises(CrawlError, match=message):
        data.crawl(site)
    with data.open() as project:
        assert project.config.sites == {}


def test_downloads_that_all_fail_for_one_cause_are_an_error_and_can_be_retried(site, tmp_path):
    data = Data(tmp_path, "crawl.max_attempts=1")
    site["/a.mp4"] = Reply(status=403)
    with pytest.raises(CrawlError, match=r"http_403.*turns this crawler away.*--retry"):
        data.crawl(site)
    site["/a.mp4"] = sample_media()["video"]
    data.crawl()
    assert data.fates() == {"/a": ("failed", "http_403")}
    data.crawl(retry=True)
    assert data.fates() == {"/a": ("fetched", None)}


def test_failures_beside_a_rejection_get_advice_but_are_no_error(site, tmp_path):
    site["/a.mp4"] = Reply(status=403)
    site.publish("/undated", **sample_media(), published=None)
    assert "http_403" in Data(tmp_path).crawl(site).sites[0].problem


def test_one_page_in_an_unknown_language_stops_nothing(site, tmp_path):
    site["/"] = links_html(language=None)
    site.publish("/odd", **sample_media(), language="gsw", lastmod="2030-01-01")
    assert Data(tmp_path).crawl(site).sites[0].reasons == {"wrong_language": 1}


@pytest.mark.parametrize("declared", [None, "x-default"])
def test_a_site_without_a_language_needs_the_setting(site, tmp_path, declared):
    data = Data(tmp_path)
    site["/"] = links_html(language=declared)
    site.publish("/a", **sample_media(), language=declared)
    with pytest.raises(CrawlError, match=r"filter\.language"):
        data.crawl(site)
    assert data.crawl(site, settings=["filter.language=en"]).counts["new"] == 1


def test_the_language_is_that_of_the_site_not_of_the_page(site, tmp_path):
    data = Data(tmp_path)
    site["/"] = links_html(language="pt-BR")
    data.crawl(site)
    article = data.articles()["/a"]
    assert (article.site_language, article.reason) == ("pt", "wrong_language")


def test_a_site_in_trouble_does_not_stop_another(site, tmp_path):
    with LocalSite() as gone:
        pass
    broken, sound = Data(tmp_path).crawl(gone, site).sites
    assert "connection_failed" in broken.problem
    assert (sound.counts["new"], sound.problem) == (1, None)


def test_the_crawl_stops_before_the_disk_is_full_and_goes_on_later(site, tmp_path, monkeypatch):
    data = Data(tmp_path, "crawl.min_free_mb=100")
    usage = shutil.disk_usage(tmp_path)
    with monkeypatch.context() as patch:
        patch.setattr(shutil, "disk_usage", lambda _: usage._replace(free=100_010_000))
        with pytest.raises(OSError, match="min_free_mb") as raised:
            data.crawl(site)
    assert raised.value.errno == errno.ENOSPC
    assert data.fates() == {"/a": ("found", None)}
    data.crawl(site, settings=["crawl.min_free_mb=0"])
    assert data.fates() == {"/a": ("fetched", None)}


@pytest.mark.parametrize("ending", [signal.SIGKILL, signal.SIGINT])
def test_a_crawl_ended_half_way_resumes_and_fetches_no_finished_file_again(site, tmp_path, ending):
    video = bytes(range(256)) * 4000
    half_sent, ended = threading.Event(), threading.Event()

    def stalling():
        yield video[: len(video) // 2]
        while not any(path.stat().st_size for path in tmp_path.glob("raw/*/*/video*.partial")):
            ended.wait(0.01)
        half_sent.set()
        ended.wait(60)

    whole = Reply(video, headers={"ETag": '"1"', "Content-Type": "video/mp4"})
    head = whole.headers | {"Content-Length": str(len(video))}
    site.publish("/b", **sample_media() | {"video": in_turn(Reply(stalling(), 200, head), whole)})
    site.publish("/c", **sample_media())
    arguments = ["crawl", "--data", str(tmp_path), *QUICK, "--set", "crawl.concurrency=1"]
    command = [sys.executable, "-m", "pipeline", *arguments, "--site", site.url]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            assert half_sent.wait(60)
            process.send_signal(ending)
            _, messages = process.communicate(timeout=15)
        finally:
            process.kill()
            ended.set()
    assert process.returncode != 0
    assert "Traceback" not in messages and "never" not in messages, messages

    data = Data(tmp_path)
    assert data.crawl().counts["new"] == 2
    assert data.read(data.articles()["/b"].raw_video) == video
    media = ["/a.jpg", "/a.mp4", "/b.jpg", "/b.mp4", "/b.mp4", "/c.jpg", "/c.mp4"]
    assert sorted(site.paths(".jpg", ".mp4")) == media
    assert [request.status for request in site.requests if request.path == "/b.mp4"] == [200, 206]


def test_the_command_prints_a_summary_and_inspect_agrees_with_it(site, tmp_path):
    result = newsreel("crawl", "--site", site.url, "--data", tmp_path, *QUICK)
    assert result.stdout == f"{site.name}: 2 pages: 1 new, 1 without video\n"
    shown = json.loads(newsreel("inspect", f"{site.url}/a", "--json", *QUICK).stdout)
    article = Data(tmp_path).articles()["/a"]
    fields = ("title", "abstract", "body", "published", "cover_url", "video_url")
    assert [shown[name] for name in fields] == [getattr(article, name) for name in fields]


def test_a_crawl_without_a_site_leaves_no_folder(tmp_path):
    result = newsreel("crawl", cwd=tmp_path, check=False)
    assert result.returncode == 1 and "--site" in result.stderr
    assert not any(tmp_path.iterdir())


def test_inspect_reads_a_file_without_a_request(site, tmp_path):
    file = tmp_path / "stránka 1.html"
    file.write_bytes(article_html("Žlutý kůň", video_url="/v.mp4", cover_url=None).encode("cp1250"))
    article = inspect_page(str(file), Config(), url=f"{site.url}/a", encoding="windows-1250")
    assert (article.title, article.abstract) == ("Žlutý kůň", ABSTRACT)
    assert (article.video_url, article.cover_url) == (f"{site.url}/v.mp4", None)
    assert site.requests == []


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "neither a file nor"),
        ({"encoding": "klingon"}, "not an encoding"),
        ({"url": "news"}, "--url takes"),
    ],
)
def test_inspect_explains_a_mistake(tmp_path, options, message):
    with pytest.raises(CrawlError, match=message):
        inspect_page(str(tmp_path / "absent.html"), Config(), **options)


def test_inspect_obeys_robots_txt(site):
    site["/robots.txt"] = "User-agent: *\nDisallow: /a"
    with pytest.raises(CrawlError, match="robots_disallowed"):
        inspect_page(f"{site.url}/a", Config(crawl={"delay_s": 0}))
    assert not site.paths("/a")


@pytest.mark.parametrize("is_dated", [True, False])
def test_night_after_a_limited_first_crawl_takes_only_newer_articles(tmp_path, is_dated):
    data = Data(tmp_path, "crawl.concurrency=1")
    with LocalSite() as site:

        def publish(day):
            published = f"2024-05-{day:02}T10:00:00+00:00"
            lastmod = published if is_dated else None
            site.publish(f"/{day}", **sample_media(), published=published, lastmod=lastmod)

        for day in (4, 3, 2, 1):
            publish(day)
        data.crawl(site, limit=2)
        publish(5)
        data.crawl(site, backfill=False)
        assert data.articles().keys() == {"/3", "/4", "/5"}
        data.crawl(site)
        assert len(data.articles()) == 5
