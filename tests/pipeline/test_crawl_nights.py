"""Later crawls of a site that changes."""

from dataclasses import replace
from datetime import UTC, datetime, timedelta

import pytest

from pipeline.stages.crawl.records import Records
from tests.support.crawling import Data, sample_media
from tests.support.site import PARAGRAPHS, LocalSite, Reply, links_html, redirect, sitemap_xml
from tests.support.states import set_all_states

MEDIA = (".mp4", ".jpg")
PATHS = ("/a", "/b", "/c", "/d")
PACKED = ("packed", None)
NOT_RESERVED = '<meta name="tdm-reservation" content="0">'
CORRECTED = (*PARAGRAPHS, "This article was corrected on Tuesday to give the right date.")


@pytest.fixture
def site():
    with LocalSite() as site:
        for path in PATHS:
            site.publish(path, **sample_media(), lastmod="2024-05-01")
        yield site


@pytest.fixture
def data(site, tmp_path):
    """After a first night, with everything packed."""
    data = Data(tmp_path)
    data.crawl(site)
    with data.open() as project:
        set_all_states(project, "fetched", "packed")
    return data


def get_stored_revisions(data):
    return {
        path: replace(article, revision_reason=None, revision_detail=None)
        for path, article in data.articles().items()
    }


def opted_out_keys(data, moment):
    keys = [article.key for article in data.articles().values()]
    with data.open() as project:
        start_times = {key: project.ledger.opt_outs.get_start_time(key) for key in keys}
    return [key for key, start_s in start_times.items() if start_s and start_s < moment.timestamp()]


def test_an_unchanged_site_gives_no_download_and_no_change(site, data):
    before = data.articles()
    summary = data.crawl(site)
    assert {r.status for r in site.requests if r.path in (*PATHS, "/sitemap.xml")} == {304}
    assert not site.paths(*MEDIA)
    assert data.articles() == before
    assert (summary.collapsed, summary.sites[0].problem) == ([], None)


def test_an_etag_that_cannot_be_sent_back_is_left_out(site, data):
    site.pages["/a"].headers["ETag"] = '"\x01"'
    for _ in range(2):
        assert data.crawl(site).sites[0].reasons == {}


def test_a_new_signature_is_no_change(site, data):
    site.publish("/a", **sample_media(), video_url="/a.mp4?Expires=2&token=x")
    data.crawl(site)
    assert not site.paths(*MEDIA)
    assert data.fates()["/a"] == PACKED


def test_the_same_bytes_under_a_new_address_are_no_change(site, data):
    site.publish("/a", **sample_media(), video_url="/b.mp4")
    data.crawl(site)
    assert data.fates()["/a"] == PACKED
    assert data.articles()["/a"].video_url.endswith("/b.mp4")


def test_only_what_is_new_or_has_a_later_lastmod_is_fetched(site, data):
    before = data.articles()["/b"]
    site.publish(
        "/b", **sample_media(), lastmod="2024-05-02", paragraphs=CORRECTED, published="2025-01-01"
    )
    site.publish("/e", **sample_media())
    summary = data.crawl(site, settings=["crawl.recheck_articles=0"])
    assert sorted(site.paths(*PATHS, "/e", *MEDIA)) == ["/b", "/e", "/e.jpg", "/e.mp4"]
    after = data.articles()["/b"]
    assert (after.state, after.body) == ("fetched", "\n\n".join(CORRECTED))
    assert (after.key, after.raw_video, after.published) == (
        before.key,
        before.raw_video,
        before.published,
    )
    assert (summary.counts["new"], summary.counts["updated"]) == (1, 1)


def test_a_replaced_video_takes_over_only_once_it_is_whole(site, data):
    other = sample_media()["video"] + b"\0\0\0\x08free"
    site.publish("/a", **sample_media(), video_url="/second.mp4")
    site["/second.mp4"] = Reply(status=500)
    data.crawl(site)
    assert data.fates()["/a"] == PACKED
    site["/second.mp4"] = other
    data.crawl(site)
    assert data.read(data.articles()["/a"].raw_video) == other
    assert site.paths(*MEDIA) == ["/second.mp4"]


def test_an_article_that_moves_keeps_its_key(site, data):
    key = data.articles()["/a"].key
    site["/renamed"] = site.pages["/a"]
    site["/a"] = Reply(status=301, headers={"Location": "/renamed"})
    site.listed["/renamed"] = site.listed.pop("/a")
    for _ in range(2):
        data.crawl(site)
    assert data.articles()["/renamed"].key == key
    assert len(data.articles()) == len(PATHS)


def test_a_change_is_seen_through_a_listed_alias(site, data):
    data.settings.append("crawl.recheck_articles=0")
    site["/old-a"], site["/old-b"] = redirect("/a"), redirect("/b")
    site.listed = dict.fromkeys(("/old-a", "/old-b"), "2024-05-02")
    site.publish("/a", **sample_media(), listed=False, paragraphs=CORRECTED)
    site.pages["/b"].headers["X-Robots-Tag"] = "noai"
    data.crawl(site)
    assert data.articles()["/a"].body == "\n\n".join(CORRECTED)
    assert data.fates()["/b"] == ("rejected", "noai")


def test_the_video_that_a_sitemap_gives_for_an_alias_goes_with_the_article(site, data):
    site.publish("/e", cover=sample_media()["cover"], listed=False)
    site["/old-e"] = redirect("/e")
    site["/sitemap.xml"] = f"""<urlset xmlns:v="urn:video"><url><loc>{site.url}/old-e</loc>
        <v:video><v:content_loc>{site.url}/a.mp4</v:content_loc></v:video></url></urlset>"""
    data.crawl(site)
    site.publish("/e", cover=sample_media()["cover"], listed=False, paragraphs=CORRECTED)
    data.crawl(site)
    assert data.articles()["/e"].body == "\n\n".join(CORRECTED)


def test_the_newest_recent_pages_without_a_video_are_read_again(site, data):
    ages_h = {"/late": 1, "/absent": 2, "/third": 3, "/old": 100}
    for path, age_h in ages_h.items():
        site.publish(path, lastmod=(datetime.now(UTC) - timedelta(hours=age_h)).isoformat())
    del site.pages["/absent"]
    site.publish("/e", **sample_media())  # After a collapse, every new page is read again.
    data.crawl(site)
    for path in ages_h:
        site.publish(path, **sample_media(), listed=False)
    for expected in ({"/late", "/absent"}, {"/third"}):
        summary = data.crawl(site, settings=["crawl.recheck_recent=2", "crawl.recheck_articles=0"])
        assert set(site.paths(*ages_h)) == expected
        assert summary.counts["new"] == len(expected)


def test_rechecks_go_round_the_archive_a_few_at_a_time(site, data):
    nights = []
    for _ in range(4):
        data.crawl(site, settings=["crawl.recheck_articles=2"])
        nights.append(set(site.paths(*PATHS)))
    assert [len(night) for night in nights] == [2] * 4
    assert nights[0] | nights[1] == set(PATHS)
    assert nights[:2] == nights[2:]


def test_old_sitemaps_are_fetched_in_turns_unless_their_date_moves(site, tmp_path):
    data = Data(tmp_path, "crawl.recheck_sitemaps=1")
    dates = {f"{site.url}{path}.xml": "2024-05-01" for path in PATHS}
    site["/sitemap.xml"] = lambda _: sitemap_xml(dates, "sitemap")
    for path in PATHS:
        site[f"{path}.xml"] = sitemap_xml({site.url + path: None})
    data.crawl(site)
    dates[f"{site.url}/d.xml"] = "2024-05-02"
    for expected in (["/d.xml", "/a.xml"], ["/b.xml"]):
        data.crawl(site)
        assert site.paths(*(f"{path}.xml" for path in PATHS)) == expected


def test_sections_are_read_again_where_only_links_lead_to_articles(tmp_path):
    data = Data(tmp_path)
    with LocalSite() as site:
        del site.pages["/sitemap.xml"]
        site["/"], site["/news"] = links_html("/news"), links_html("/news/world")
        for night in ("/first", "/second"):
            site["/news/world"] = links_html(site.publish(night, **sample_media()))
            data.crawl(site)
    assert set(data.articles()) == {"/first", "/second"}


@pytest.mark.parametrize(
    ("path", "content", "reason"),
    [
        ("/robots.txt", "User-agent: *\nDisallow: /a", "robots_disallowed"),
        ("/robots.txt", "User-agent: *\nContent-Signal: /a ai-train=no", "content_signal"),
        (
            "/.well-known/tdmrep.json",
            '[{"location": "/a", "tdm-reservation": 1}]',
            "tdm_reservation",
        ),
    ],
)
def test_an_opt_out_in_a_policy_file_applies_and_lifts_without_a_recheck(
    site, data, path, content, reason
):
    data.settings.append("crawl.recheck_articles=0")
    site[path] = content
    assert data.crawl(site).sites[0].opted_out == 1
    assert data.fates() == dict.fromkeys(PATHS, PACKED) | {"/a": ("rejected", reason)}
    del site.pages[path]
    data.crawl(site)
    assert data.fates()["/a"] == ("fetched", None)
    assert not site.paths(*MEDIA)


def test_an_opt_out_is_dated_from_its_first_night_and_survives_an_outage(site, data):
    start, key = datetime.now(UTC), data.articles()["/a"].key
    site.pages["/a"].headers["X-Robots-Tag"] = "noai"  # The ETag stays the same.
    data.crawl(site)
    first_night = datetime.now(UTC)
    data.crawl(site)
    site.down = True
    data.crawl(site)
    assert data.fates()["/a"] == ("rejected", "noai")
    assert (opted_out_keys(data, start), opted_out_keys(data, first_night)) == ([], [key])


def test_an_erased_article_is_fetched_anew_when_its_opt_out_is_lifted(site, data):
    site.publish("/a", **sample_media(), head='<meta name="robots" content="noai">')
    data.crawl(site)
    data.change("/a", title=None, abstract=None, body=None, raw_video=None, raw_cover=None)
    site.publish("/a", **sample_media())
    data.crawl(site)
    article = data.articles()["/a"]
    assert (article.state, article.title) == ("fetched", "Report on a")
    assert sorted(site.paths(*MEDIA)) == ["/a.jpg", "/a.mp4"]
    assert opted_out_keys(data, datetime.now(UTC) + timedelta(days=1)) == []


def test_an_opt_out_on_media_is_dated_once_and_its_lifting_calls_off_the_erasure(site, data):
    site.publish("/e", **sample_media())
    site["/robots.txt"] = "User-agent: *\nDisallow: /e.mp4"
    data.crawl(site)
    first_night, key = datetime.now(UTC), data.articles()["/e"].key
    data.change("/e", title=None, body=None)
    data.crawl(site)
    assert not site.paths(*MEDIA)
    assert data.articles()["/e"].body is None
    assert opted_out_keys(data, first_night) == [key]
    with data.open() as project:
        project.ledger.erasure.begin([key])
    del site.pages["/robots.txt"]
    data.crawl(site)
    assert data.fates()["/e"] == ("fetched", None)
    with data.open() as project:
        assert project.ledger.erasure.pending() == set()


def test_one_opt_out_among_the_rechecks_brings_the_others_forward(site, data):
    for path in PATHS:
        site.pages[path].headers["X-Robots-Tag"] = "noai"
    assert data.crawl(site, settings=["crawl.recheck_articles=1"]).sites[0].opted_out == len(PATHS)


def test_a_header_on_stored_media_is_seen_when_it_is_due_and_holds_until_it_is_lifted(site, data):
    video = sample_media()["video"]
    closed = Reply(video, headers={"X-Robots-Tag": "noai"})
    site.publish("/a", **sample_media(), video_url="/a.mp4?token=new")
    site["/a.mp4"], site["/a.mp4?token=new"] = Reply(status=403), closed
    site["/b.mp4"] = Reply(status=404)
    data.crawl(site, settings=["crawl.recheck_media_days=0"])
    assert {r.headers["Range"] for r in site.requests if r.path.endswith(MEDIA)} == {"bytes=0-0"}
    data.crawl(site)
    assert data.fates() == dict.fromkeys(PATHS, PACKED) | {"/a": ("rejected", "noai")}
    closed.headers.clear()
    data.crawl(site)
    assert data.fates()["/a"] == ("fetched", None)
    assert data.read(data.articles()["/a"].raw_video) == video


def test_a_deleted_video_that_leads_to_a_closed_page_has_not_opted_out(site, data):
    site["/robots.txt"], site["/a.mp4"] = "User-agent: *\nDisallow: /error", redirect("/error")
    data.crawl(site, settings=["crawl.recheck_media_days=0"])
    assert data.fates()["/a"] == PACKED


def test_a_cover_that_was_never_taken_cannot_opt_out(site, data):
    data.settings.append("filter.profile=headline")
    site["/robots.txt"] = "User-agent: *\nDisallow: /e.jpg"
    site.publish("/e", **sample_media())
    for _ in range(2):
        data.crawl(site)
        assert data.fates()["/e"] == ("fetched", None)


def test_old_pages_that_all_fail_do_not_hold_up_a_new_one(site, data, monkeypatch):
    monkeypatch.setattr("crawlers.fetching.pace.MAX_FAILURES_IN_A_ROW", 3)
    for path in PATHS:
        site[path] = Reply(status=500)
    site.publish("/e", **sample_media())
    assert data.crawl(site, settings=["crawl.concurrency=1"]).counts["new"] == 1


def test_a_corrected_address_gets_attempts_of_its_own(site, data):
    site.publish("/e", **sample_media() | {"video": Reply(status=404)})
    data.crawl(site)
    site.publish("/e", **sample_media(), video_url="/corrected.mp4")
    for reply in (Reply(status=500), sample_media()["video"]):
        site["/corrected.mp4"] = reply
        data.crawl(site)
    assert data.fates()["/e"] == ("fetched", None)


def test_the_robots_txt_of_a_cdn_applies_to_stored_media(site, data):
    with LocalSite() as cdn:
        cdn["/e.mp4"] = sample_media()["video"]
        site.publish("/e", **sample_media(), video_url=f"{cdn.url}/e.mp4")
        data.crawl(site)
        cdn["/robots.txt"] = "User-agent: *\nContent-Signal: ai-train=no"
        data.crawl(site)
    assert data.fates()["/e"] == ("rejected", "content_signal")
    assert cdn.paths(".mp4") == ["/e.mp4"]


def test_a_retry_covers_a_new_cover_beside_a_video_that_is_there(site, data):
    data.settings.append("crawl.recheck_articles=0")
    data.change("/b", state="rejected", reason="body_too_short")
    for path in ("/a", "/b"):
        site.publish(path, **sample_media(), lastmod="2024-05-02", cover_url="/second.jpg")
    data.crawl(site)
    assert (data.fates()["/a"], data.fates()["/b"]) == (PACKED, ("rejected", "body_too_short"))
    site["/second.jpg"] = cover = sample_media("smptebars")["cover"]
    data.crawl(site, retry=True)
    assert [data.read(data.articles()[path].raw_cover) for path in ("/a", "/b")] == [cover] * 2
    assert not site.paths(".mp4")


def test_a_live_stream_is_taken_once_it_is_a_recording(site, data):
    site.publish("/e", **sample_media() | {"video": "#EXTM3U\n#EXTINF:1,\na.ts"})
    data.crawl(site)
    assert data.fates()["/e"] == ("rejected", "live_stream")
    site["/e.mp4"] = sample_media()["video"]
    assert data.crawl(site).counts["new"] == 1


def test_a_page_that_overrules_tdmrep_json_outlasts_a_change_of_policy(site, data):
    data.settings.append("crawl.recheck_articles=0")
    site.publish("/a", **sample_media(), lastmod="2024-05-02", head=NOT_RESERVED)
    data.crawl(site)
    site["/.well-known/tdmrep.json"] = '[{"location": "/", "tdm-reservation": 1}]'
    data.crawl(site)
    assert data.fates() == dict.fromkeys(PATHS, ("rejected", "tdm_reservation")) | {"/a": PACKED}


def test_a_site_that_is_down_loses_nothing_however_long(site, data):
    site.publish("/e", **sample_media())
    site.down = True
    for _ in range(5):
        summary = data.crawl(site)
    assert set(site.paths()) == {"/robots.txt"}
    assert "robots_unreachable" in summary.sites[0].problem
    assert "robots_unreachable" in summary.outage
    assert not summary.collapsed
    site.down = False
    assert data.crawl(site).outage is None
    assert data.fates() == dict.fromkeys(PATHS, PACKED) | {"/e": ("fetched", None)}


def test_a_page_that_errors_or_changes_beyond_reading_removes_nothing(site, data):
    before = data.articles()
    site["/robots.txt"] = "User-agent: *\nDisallow: /maintenance"
    site["/a"], site["/b"], site["/c"] = Reply(status=500), Reply(status=404), "Enable JavaScript"
    site["/d"] = Reply(status=302, headers={"Location": "/maintenance"})
    data.crawl(site)
    assert get_stored_revisions(data) == before


def test_a_removed_article_is_never_fetched_again(site, data):
    data.change("/a", state="removed", title=None, body=None, raw_video=None, raw_cover=None)
    for day in ("02", "03"):
        site.publish("/a", **sample_media(), lastmod=f"2024-05-{day}", paragraphs=CORRECTED)
        data.crawl(site)
        assert not site.paths("/a", *MEDIA)
    assert data.fates()["/a"] == ("removed", None)


def test_an_article_sent_back_by_the_filter_gets_its_media_from_a_fresh_page(site, tmp_path):
    data = Data(tmp_path, "crawl.recheck_articles=0")
    site.publish("/a", **sample_media(), video_url="/a.mp4?token=old")
    data.crawl(site, settings=["filter.min_body_words=500"])
    data.change("/a", state="found", reason=None)
    site.publish("/a", **sample_media(), video_url="/a.mp4?token=new")
    data.crawl(site, settings=["filter.min_body_words=50"])
    assert data.fates()["/a"] == ("fetched", None)
    assert [r.path for r in site.requests if ".mp4" in r.path] == ["/a.mp4?token=new"]


def test_failures_are_retried_in_a_bounded_number_of_runs(site, tmp_path):
    data = Data(tmp_path, "crawl.max_attempts=3")
    site["/a.mp4"] = site["/b.mp4"] = site["/d"] = Reply(status=500)
    site["/c.mp4"] = Reply(status=404)
    tried, failing = [], {"/a.mp4", "/c.mp4", "/d"}
    for _ in range(5):
        data.crawl(site)
        tried.append(set(site.paths(".mp4", "/d")))
        site["/b.mp4"] = sample_media()["video"]
    assert tried[1:] == [failing | {"/b.mp4"}, failing, set(), set()]
    assert data.fates() == {
        "/a": ("failed", "http_500"),
        "/b": ("fetched", None),
        "/c": ("failed", "http_404"),
    }


def test_a_retry_is_written_before_its_failure_can_be_committed(site, data, monkeypatch):
    count = Records.count

    def stop_after_failure(records, ending, *details):
        count(records, ending, *details)
        if ending == "failed":
            records._batch.commit()
            raise InterruptedError

    site.publish("/e", **sample_media() | {"video": Reply(status=500)})
    with monkeypatch.context() as patch, pytest.raises(InterruptedError):
        patch.setattr(Records, "count", stop_after_failure)
        data.crawl(site)
    site["/e.mp4"] = sample_media()["video"]
    data.crawl(site)
    assert data.fates()["/e"] == ("fetched", None)


def test_a_page_that_loses_a_part_keeps_its_version_and_counts_as_unreadable(site, data):
    before = data.articles()
    site.publish("/a", video=sample_media()["video"])
    site.publish("/b", **sample_media(), paragraphs=())
    site["/c"] = site["/d"] = redirect("/b")
    assert data.crawl(site).collapsed == [site.name]
    assert get_stored_revisions(data) == before


def test_a_collapse_is_flagged_for_as_long_as_it_lasts_and_spares_other_sites(site, data):
    with LocalSite() as other:
        for night in range(2):
            for number in range(4):
                site.publish(f"/redesigned-{night}-{number}")
            other.publish(f"/other-{night}", **sample_media())
            summary = data.crawl(site, other)
            assert summary.collapsed == [site.name]
            assert "0 of 4 new pages" in str(summary)
            assert summary.counts["new"] == 1


def test_old_articles_that_can_no_longer_be_read_are_a_collapse(site, data):
    for path in PATHS:
        site.publish(path)
    assert data.crawl(site).collapsed == [site.name]
    assert set(data.fates().values()) == {PACKED}
