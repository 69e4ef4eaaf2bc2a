"""What ends a crawl or one of its visits early: the time limit, a costly page and a signal."""

import signal
import socket
import threading
import time
from asyncio import BaseEventLoop
from functools import partial

import pytest

from crawlers.fetching.client import user_agent
from crawlers.fetching.event_loop import run_until_signal
from crawlers.reading.cpu_limit import CpuLimit
from crawlers.settings import CrawlSettings
from crawlers.spider import SiteSpider, crawl_sites
from tests.support.crawling import Data, sample_media
from tests.support.site import LocalSite, Reply, in_turn


def stall_after(content, callback, release):
    yield content
    callback()
    release.wait(60)


def test_time_limit_cancels_a_delay_and_a_download_and_uses_no_attempt(tmp_path, monkeypatch):
    data = Data(tmp_path, "crawl.max_attempts=1", "crawl.idle_timeout_s=1000")
    media, reports, clock_offset_s = sample_media(), {}, 0
    crawl_site = SiteSpider.crawl

    async def record_report(spider, deadline):
        report = reports[spider._site.url.rstrip("/")] = await crawl_site(spider, deadline)
        return report

    def stream_endlessly():
        """Moves the event loop's clock past the limit once the quick site has ended."""
        nonlocal clock_offset_s
        yield media["video"][:100]
        while True:
            clock_offset_s = 90 if reports else 0
            time.sleep(0.02)
            yield b"\0"

    with LocalSite() as quick, LocalSite("127.0.0.2") as slow, LocalSite("127.0.0.3") as endless:
        quick.publish("/quick", **media)
        slow.publish("/slow", **media)
        slow["/robots.txt"] = in_turn("User-agent: *\nCrawl-delay: 120", "")
        video = in_turn(Reply(stream_endlessly()), media["video"])
        endless.publish("/endless", **media | {"video": video})
        with monkeypatch.context() as patch:
            patch.setattr(SiteSpider, "crawl", record_report)
            patch.setattr(BaseEventLoop, "time", lambda _: time.monotonic() + clock_offset_s)
            patch.setattr(
                "pipeline.stages.crawl.crawl_sites",
                lambda jobs, settings, **_: crawl_sites(jobs, settings, time_limit_s=90),
            )
            data.crawl(quick, slow, endless)
        is_unfinished = [reports[site.url].is_unfinished for site in (quick, slow, endless)]
        assert is_unfinished == [False, True, True]
        assert data.fates() == {"/quick": ("fetched", None), "/endless": ("found", None)}
        data.crawl(slow, endless)
    assert data.fates() == dict.fromkeys(["/quick", "/slow", "/endless"], ("fetched", None))


def test_a_costly_page_is_recorded_and_the_crawl_goes_on(tmp_path):
    data = Data(tmp_path)
    with LocalSite() as site:
        attributes = " ".join(f"a{index}" for index in range(100_000))
        site.publish("/costly", **sample_media(), head=f"<meta {attributes}>")
        site.publish("/plain", **sample_media())
        summary = data.crawl(site)
    assert "page_too_complex" in repr(summary)
    assert data.fates() == {"/plain": ("fetched", None)}


def test_ctrl_c_in_a_stalled_response_keeps_finished_visits(tmp_path):
    data, release = Data(tmp_path, "crawl.concurrency=1"), threading.Event()
    interrupt = partial(signal.pthread_kill, threading.main_thread().ident, signal.SIGINT)
    with LocalSite() as site:
        paths = [f"/story-{index}" for index in range(3)]
        for path in paths:
            site.publish(path)

        def respond(request):
            if len(site.paths(*paths)) < len(paths):
                return "<p>No video."
            return Reply(stall_after(b"<p>", interrupt, release))

        site.pages |= dict.fromkeys(paths, respond)
        site.publish("/video", **sample_media())
        with pytest.raises(KeyboardInterrupt):
            data.crawl(site)
        release.set()
        interrupted_path = site.paths(*paths)[-1]
        site.pages |= dict.fromkeys(paths, "<p>No video.")
        data.crawl(site, settings=["crawl.recheck_recent=0", "crawl.recheck_sections=0"])
    assert site.paths(*paths) == [interrupted_path]


def test_ctrl_c_aborts_the_page_that_is_being_read():
    def read_forever():
        signal.raise_signal(signal.SIGINT)
        while True:
            pass

    async def visit_page():
        try:
            CpuLimit("page", "page_too_complex").call(read_forever)
        except BaseException as error:
            error_names.append(type(error).__name__)
            raise

    error_names = []
    with pytest.raises(KeyboardInterrupt):
        run_until_signal(visit_page())
    assert error_names == ["CancelledError"]
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler


def test_ctrl_c_does_not_wait_for_a_dns_lookup(tmp_path, monkeypatch):
    release, lookups = threading.Event(), []

    def stall_lookup(*_, **__):
        lookups.append("started")
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        release.wait(60)
        lookups.append("ended")
        raise socket.gaierror

    monkeypatch.setattr(socket, "getaddrinfo", stall_lookup)
    with pytest.raises(KeyboardInterrupt):
        Data(tmp_path, 'sites.a.url="http://news.invalid"').crawl()
    assert lookups == ["started"]
    release.set()


def test_a_contact_with_an_accent_is_percent_encoded():
    agent = user_agent(CrawlSettings(contact="Jiří <j@lab.example>"))
    assert agent.endswith("; +Ji%C5%99%C3%AD <j@lab.example>)")


@pytest.mark.parametrize("contact", ["", "me@lab.example\r\nCookie: 1"])
def test_a_contact_that_is_no_line_of_text_is_refused(contact):
    with pytest.raises(ValueError, match="must be one line of printable text"):
        CrawlSettings(contact=contact)
