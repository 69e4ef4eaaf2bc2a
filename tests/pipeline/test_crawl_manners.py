"""Robots, opt-outs, pace and guards. Every server here is the test's own, on loopback."""

import gzip
import itertools
import json
import socket
import ssl
import subprocess
import time
import tracemalloc
from types import SimpleNamespace

import psutil
import pytest

from crawlers.errors import CrawlError
from tests.support.crawling import Data, sample_media
from tests.support.site import LocalSite, Reply, in_turn, links_html, redirect, sitemap_xml

COOKIE = "consent=c00k1e-s3cret"
RESERVATIONS = [
    {"location": "/tdm/free/", "tdm-reservation": 0},
    {"location": "/tdm/", "tdm-reservation": 1},
    {"location": "/tdm/late/", "tdm-reservation": 0},
]


def endless(chunk, pause_s=0.0):
    def chunks():
        while True:
            yield chunk
            time.sleep(pause_s)

    return lambda _: Reply(chunks())


def meta(name, content):
    return f'<meta name="{name}" content="{content}">'


def add_opt_outs(site, cdn):
    media = sample_media()
    site["/robots.txt"] = "\ufeffUser-agent: *\nDisallow: /closed\nContent-Signal: /ai/ ai-train=no"
    site["/.well-known/tdmrep.json"] = json.dumps(RESERVATIONS)
    cdn["/robots.txt"] = "User-agent: newsreel\nDisallow: /closed"
    for path in ("/closed/a", "/ai/a", "/tdm/a", "/tdm/free/a", "/tdm/late/a"):
        site.publish(path, **media)
    elsewhere = {"video_url": "/tdm/free/a.mp4", "cover_url": "/tdm/free/a.jpg"}
    site.publish("/tdm/overruled", **elsewhere, head=meta("tdm-reservation", 0))
    site.publish("/tdm-header", **media, headers={"TDM-Reservation": "1"})
    site.publish("/noai-meta", **media, head=meta("ROBOTS", "index, NoAI"))
    site.publish("/noai-header", **media, headers={"X-Robots-Tag": ["noindex", "noai"]})
    site.publish("/noai-other", **media, headers={"X-Robots-Tag": "otherbot: noai"})
    for kind, tag in (("video", "noai"), ("cover", "noimageai")):
        reply = Reply(media[kind], headers={"X-Robots-Tag": tag})
        site.publish(f"/noai-{kind}", **media | {kind: reply})
    site.publish("/cdn-closed", **media | {"video": redirect(f"{cdn.url}/closed.mp4")})
    cdn["/open.mp4"] = media["video"]
    site.publish("/cdn-open", **media | {"video": redirect(f"{cdn.url}/open.mp4")})


def add_copies(site):
    """Only the AMP copies show the video."""
    paid = '{"@type": "NewsArticle", "isAccessibleForFree": false}'
    heads = {
        "/noai-source": meta("robots", "noai"),
        "/paid-source": f'<script type="application/ld+json">{paid}</script>',
        "/open-source": "",
        "/login-source": "",
    }
    for path, head in heads.items():
        site.publish(path, head=head, listed=False)
        site.publish(f"{path}/amp", **sample_media(), head=f'<link rel="canonical" href="{path}">')
    site["/login-source"] = redirect("/login")


def add_traps(site, private, secret):
    media, port = sample_media(), private.name.partition(":")[2]
    site.publish("/private-ip", **media, video_url=f"{private.url}/a.mp4")
    site.publish("/private-name", **media, video_url=f"http://intranet.test:{port}/a.mp4")
    site.publish("/private-number", **media, video_url=f"http://2130706434:{port}/a.mp4")
    site.publish("/private-mapped", **media, video_url=f"http://[::ffff:127.0.0.2]:{port}/a.mp4")
    site.publish("/file", cover=media["cover"], video_url=secret.as_uri())
    videos = {
        "private-hop": redirect(f"{private.url}/a.mp4"),
        "private-segment": f"#EXTM3U\n#EXTINF:1,\n{private.url}/a.ts\n#EXT-X-ENDLIST",
        "file-hop": redirect(secret.as_uri()),
        "bad-hop": redirect("http://[broken/"),
        "loop": redirect("/loop.mp4"),
        "huge": bytes(1_000_001),
        "endless": endless(bytes(65536)),
        "trickle": endless(b"\0", 0.05),
        "silent": endless(b"\0", 5),
    }
    for name, video in videos.items():
        site.publish(f"/{name}", video=video, cover=media["cover"])
    site.publish("/huge-cover", **media | {"cover": bytes(1_000_001)})
    bomb = gzip.compress(bytes(20_000_000))
    pages = {
        "/page-loop": redirect("/page-loop"),
        "/page-trickle": endless(b" ", 0.05),
        "/page-bomb": Reply(bomb, headers={"Content-Encoding": "gzip"}),
        "/page-away": redirect(private.url),
        "/page-login": redirect("/login?next=x"),
    }
    site.pages |= pages
    site.listed |= dict.fromkeys(pages)
    site["/"] = links_html(private.url, f"ftp://{private.name}/")


def fake_dns(monkeypatch, names):
    """No other name resolves, so nothing can leave the machine."""
    real = socket.getaddrinfo

    def getaddrinfo(host, port, family=0, type=0, proto=0, flags=0):
        return real(names.get(host, host), port, family, type, proto, socket.AI_NUMERICHOST)

    monkeypatch.setattr(socket, "getaddrinfo", getaddrinfo)


@pytest.fixture(scope="module")
def crawled(tmp_path_factory):
    secret = tmp_path_factory.mktemp("outside") / "secret.mp4"
    secret.write_bytes(b"not for the dataset")
    limits = [f"crawl.max_{kind}_mb=1" for kind in ("video", "cover", "page")]
    timing = ["crawl.idle_timeout_s=2", "crawl.page_timeout_s=3", "crawl.concurrency=8"]
    timing.append("filter.language=any")  # Loading its model would use up these short limits.
    data = Data(tmp_path_factory.mktemp("data"), *limits, *timing, "crawl.contact=me@lab.example")
    with (
        LocalSite() as site,
        LocalSite() as cdn,
        LocalSite("127.0.0.2") as private,
        pytest.MonkeyPatch.context() as monkeypatch,
    ):
        fake_dns(monkeypatch, {"intranet.test": "127.0.0.2"})
        add_opt_outs(site, cdn)
        add_copies(site)
        add_traps(site, private, secret)
        entry = [f"sites.gazette.url={site.url}", f"sites.gazette.cookie={COOKIE}"]
        summary = data.crawl(site, settings=entry)
    fates = data.fates()
    return SimpleNamespace(
        site=site, cdn=cdn, private=private, data=data, fates=fates, summary=summary
    )


@pytest.mark.parametrize(
    ("path", "reason"),
    [
        ("/tdm/a", "tdm_reservation"),
        ("/tdm/late/a", "tdm_reservation"),
        ("/tdm-header", "tdm_reservation"),
        ("/noai-meta", "noai"),
        ("/noai-header", "noai"),
    ],
)
def test_an_opted_out_page_leaves_its_reason_and_nothing_else(crawled, path, reason):
    article = crawled.data.articles()[path]
    assert (article.state, article.reason, article.body) == ("rejected", reason, None)
    assert not crawled.site.paths(f"{path}.mp4", f"{path}.jpg")


@pytest.mark.parametrize("path", ["/tdm/free/a", "/tdm/overruled", "/noai-other", "/cdn-open"])
def test_what_is_not_reserved_is_fetched(crawled, path):
    assert crawled.fates[path] == ("fetched", None)


@pytest.mark.parametrize(
    ("path", "reason"),
    [("/noai-video", "noai"), ("/noai-cover", "noai"), ("/cdn-closed", "robots_disallowed")],
)
def test_media_has_its_own_opt_outs(crawled, path, reason):
    assert crawled.fates[path] == ("rejected", reason)


@pytest.mark.parametrize(
    ("path", "fate"),
    [
        ("/noai-source/amp", ("rejected", "noai")),
        ("/paid-source/amp", ("rejected", "paywalled")),
        ("/login-source/amp", None),
        ("/open-source/amp", ("fetched", None)),
    ],
)
def test_a_copy_is_bound_by_the_terms_of_its_canonical_page(crawled, path, fate):
    assert crawled.fates.get(path) == fate


def test_what_robots_txt_closes_is_never_requested(crawled):
    assert not crawled.site.paths("/closed/a", "/ai/a") + crawled.cdn.paths("/closed.mp4")
    reasons = crawled.summary.sites[0].reasons
    assert (reasons["robots_disallowed"], reasons["content_signal"]) == (2, 1)


@pytest.mark.parametrize(
    ("path", "reason"),
    [
        *((f"/private-{how}", "private_address") for how in ("ip", "name", "mapped", "hop")),
        ("/private-segment", "private_address"),
        ("/file-hop", "http_302"),
        ("/bad-hop", "bad_address"),
        ("/loop", "redirect_loop"),
        *((path, "too_large") for path in ("/huge", "/endless", "/huge-cover")),
        *((path, "timeout") for path in ("/trickle", "/silent")),
    ],
)
def test_hostile_media_ends_by_itself_with_a_reason(crawled, path, reason):
    assert crawled.fates[path] == ("failed", reason)


def test_hostile_pages_end_by_themselves_with_a_reason(crawled):
    with crawled.data.open() as project:
        outcomes = {outcome for _, outcome, _ in project.ledger.pages.tally()}
    assert outcomes >= {"redirect_loop", "timeout", "too_large", "redirect_off_site", "login_wall"}
    assert not crawled.site.paths("/login")


def test_no_private_host_or_local_file_is_reached(crawled):
    assert crawled.private.requests == []
    assert crawled.fates["/private-number"][0] == "failed"
    stored = (path for path in crawled.data.root.rglob("*") if path.is_file())
    assert not any(b"not for the dataset" in path.read_bytes() for path in stored)


def test_the_cookie_goes_to_its_site_alone_and_is_never_stored(crawled):
    assert {request.headers["Cookie"] for request in crawled.site.requests} == {COOKIE}
    assert {request.headers["Cookie"] for request in crawled.cdn.requests} == {None}
    assert b"s3cret" not in crawled.data.read("ledger.sqlite")
    assert "s3cret" not in repr(crawled.summary)


def test_the_crawler_names_itself(crawled):
    (agent,) = {r.headers["User-Agent"] for r in crawled.site.requests + crawled.cdn.requests}
    assert agent.startswith("newsreel/") and "me@lab.example" in agent


@pytest.fixture
def site():
    with LocalSite() as site:
        site.publish("/a", **sample_media())
        site.publish("/b", **sample_media())
        yield site


def test_a_private_host_is_reached_once_the_user_names_it(site, tmp_path):
    data = Data(tmp_path)
    with LocalSite("127.0.0.2") as cdn:
        cdn["/a.mp4"] = sample_media()["video"]
        site["/a.mp4"] = redirect(f"{cdn.url}/a.mp4")
        data.crawl(site)
        assert data.fates()["/a"] == ("failed", "private_address")
        data.crawl(site, settings=["crawl.private_hosts=['127.0.0.2']"])
    assert data.fates()["/a"] == ("fetched", None)
    assert cdn.requests[-1].headers["Referer"] == f"{site.url}/"


@pytest.mark.parametrize(("ours", "theirs"), [(0.1, 0.01), (0, 0.1)])
def test_the_longer_delay_is_a_floor_between_all_requests(site, tmp_path, ours, theirs):
    site["/robots.txt"] = f"User-agent: *\nCrawl-delay: {theirs}"
    Data(tmp_path, f"crawl.delay_s={ours}").crawl(site)
    assert len(site.paths(".mp4")) == 2
    assert min(b.time - a.time for a, b in itertools.pairwise(site.requests)) >= 0.1


def test_retry_after_pauses_the_whole_host(site, tmp_path):
    data = Data(tmp_path, "crawl.delay_s=0.01")
    site["/a"] = in_turn(Reply(status=429, headers={"Retry-After": "1"}), site.pages["/a"])
    data.crawl(site)
    (pause_s,) = (b.time - a.time for a, b in itertools.pairwise(site.requests) if a.status == 429)
    assert pause_s >= 1
    assert data.fates()["/a"] == ("fetched", None)


def test_a_very_long_wait_is_left_to_the_next_run(site, tmp_path):
    data = Data(tmp_path, "crawl.concurrency=1")
    site["/b"] = in_turn(Reply(status=503, headers={"Retry-After": "86400"}), site.pages["/b"])
    assert data.crawl(site).sites[0].reasons == {"rate_limited": 1}
    assert site.paths()[-1] == "/b"
    data.crawl(site)
    assert data.fates()["/b"] == ("fetched", None)


def test_a_cdn_that_asks_for_a_long_wait_uses_up_no_attempts(site, tmp_path):
    data = Data(tmp_path, "crawl.max_attempts=1")
    with LocalSite() as cdn:
        later = Reply(status=429, headers={"Retry-After": "86400"})
        cdn["/a.mp4"] = in_turn(later, later, sample_media()["video"])
        site["/a.mp4"] = redirect(f"{cdn.url}/a.mp4")
        for state in ("found", "found", "fetched"):
            data.crawl(site)
            assert data.fates()["/a"] == (state, None)


def test_a_host_that_answers_every_page_with_an_error_is_left(site, tmp_path):
    site.fallback = Reply(status=502)
    site["/robots.txt"] = site["/.well-known/tdmrep.json"] = ""
    site.listed |= dict.fromkeys(f"/broken-{number}" for number in range(40))
    assert "host_down" in Data(tmp_path, "crawl.concurrency=1").crawl(site).sites[0].reasons
    assert sum(request.status == 502 for request in site.requests) == 30


@pytest.mark.parametrize(
    "robots",
    [Reply(status=403), redirect("/robots.txt"), "#" * 600_000],
    ids=["denied", "loop", "huge"],
)
def test_a_robots_txt_that_is_unavailable_allows_all(site, tmp_path, robots):
    site["/robots.txt"] = robots
    assert Data(tmp_path).crawl(site).counts["new"] == 2


def test_a_self_signed_certificate_is_refused(tmp_path):
    key, certificate = tmp_path / "key.pem", tmp_path / "certificate.pem"
    request = ["openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj", "/CN=127.0.0.1"]
    subprocess.run([*request, "-keyout", key, "-out", certificate], check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)
    with LocalSite(tls=context) as site, pytest.raises(CrawlError, match="certificate verify"):
        Data(tmp_path / "data").crawl(site)
    assert site.requests == []


def test_a_proxy_from_the_environment_is_used_but_no_page_may_name_its_address(
    tmp_path, monkeypatch
):
    fake_dns(monkeypatch, {})
    with LocalSite() as proxy:
        proxy.publish("/b", **sample_media(), video_url=f"{proxy.url}/b.mp4", cover_url="/b.jpg")
        monkeypatch.setenv("http_proxy", proxy.url)
        monkeypatch.setenv("no_proxy", "")
        proxy.publish("/a", **sample_media(), video_url="/a.mp4", cover_url="/a.jpg")
        proxy["/sitemap.xml"] = sitemap_xml(
            {"http://news.test/a": None, "http://news.test/b": None}
        )
        proxy.pages = {f"http://news.test{path}": page for path, page in proxy.pages.items()}
        proxy.pages["http://news.test/"] = Reply(
            links_html(), headers={"Content-Type": "text/html"}
        )
        summary = Data(tmp_path).crawl(SimpleNamespace(url="http://news.test", requests=[]))
    assert summary.counts["new"] == 1
    assert summary.sites[0].reasons == {"private_address": 1}


def test_the_robots_txt_of_a_subdomain_applies_with_no_page_due(tmp_path, monkeypatch):
    fake_dns(monkeypatch, dict.fromkeys(("news.test", "video.news.test"), "127.0.0.1"))
    data = Data(tmp_path, "crawl.recheck_articles=0", "crawl.private_hosts=['video.news.test']")
    with LocalSite() as site:
        site.url = site.url.replace("127.0.0.1", "news.test")
        below = site.publish("/a", **sample_media()).replace("//", "//video.")
        site["/sitemap.xml"] = sitemap_xml({below: None})
        data.crawl(site)
        site["/robots.txt"] = "User-agent: *\nDisallow: /a"
        data.crawl(site)
    assert data.fates() == {"/a": ("rejected", "robots_disallowed")}


def test_a_crawl_listens_on_no_port(site, tmp_path):
    def ports():
        return {c.laddr.port for c in psutil.Process().net_connections() if c.status == "LISTEN"}

    before, during = ports(), []
    site["/"] = lambda _: during.append(ports()) or links_html()
    Data(tmp_path).crawl(site)
    assert during == [before]


def test_neither_a_long_video_nor_a_bomb_passes_through_memory(site, tmp_path):
    data = Data(tmp_path, "filter.language=any")
    site["/a.mp4"] = Reply(itertools.repeat(bytes(1_000_000), 100))
    site["/b"] = Reply(gzip.compress(bytes(10_000_000)) * 20, headers={"Content-Encoding": "gzip"})
    tracemalloc.start()
    try:
        data.crawl(site)
        _, peak_bytes = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert (tmp_path / data.articles()["/a"].raw_video).stat().st_size == 100_000_000
    assert peak_bytes < 50_000_000
