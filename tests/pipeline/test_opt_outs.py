"""An opt-out unpublishes at once, returns in one night, and erases only once it is confirmed."""

import shutil

import pytest

from pipeline.stages.crawl.opt_outs import MIN_RESPONSES_FOR_SCOPE
from pipeline.stages.snapshots import set_pinned
from shards import Dataset
from tests.support.archive import Archive, create_media, create_story, publish_story
from tests.support.crawling import Data, sample_media
from tests.support.site import LocalSite, Reply, links_html, redirect

NUMBERS = (1, 2, 3)
FIRST = "/news/1"
NOAI = {"X-Robots-Tag": "noai"}
ROBOTS = "User-agent: *\nDisallow: "


def send_header_on_pages(site):
    for number in NUMBERS:
        publish_story(site, number, headers=NOAI)


def send_header_on_videos(site):
    for number in NUMBERS:
        site[f"/news/{number}.mp4"] = Reply(create_media(number)["video"], headers=NOAI)


def close_site(site):
    site["/robots.txt"] = f"{ROBOTS}/"


def close_media(site):
    site["/robots.txt"] = f"{ROBOTS}/*.mp4"


def reserve_site(site):
    site["/.well-known/tdmrep.json"] = '[{"location": "/", "tdm-reservation": 1}]'


OPT_OUTS = [send_header_on_pages, send_header_on_videos, close_site, close_media, reserve_site]


@pytest.fixture(scope="module")
def first_night(tmp_path_factory):
    with LocalSite() as site:
        for number in NUMBERS:
            publish_story(site, number)
        archive = Archive(tmp_path_factory.mktemp("first-night"), site)
        archive.run_night()
        with archive.open() as project:
            set_pinned(project, "1", True)
        yield archive, dict(site.pages)


@pytest.fixture
def archive(first_night, tmp_path):
    original, pages = first_night
    original.site.pages, original.site.down = dict(pages), False
    root = shutil.copytree(original.root, tmp_path / "data")
    return Archive(root, original.site, "crawl.recheck_articles=1", "crawl.recheck_media_days=0")


@pytest.fixture
def site(archive):
    return archive.site


def count_pinned_samples(archive):
    [name] = (path.stem for path in archive.root.glob("dataset/snapshots/00001-*.json"))
    return sum(shard.samples for shard in Dataset(archive.root / "dataset", name).manifest.shards)


@pytest.mark.parametrize("opt_out", OPT_OUTS)
def test_all_leave_in_one_night_and_return_in_one_even_after_the_grace(archive, site, opt_out):
    samples, files, pages = archive.read_samples(), archive.list_raw_files(), dict(site.pages)
    opt_out(site)
    assert (archive.run_night().exit_code, archive.read_samples()) == (3, {})
    site.pages = pages
    archive.pass_days(8)
    archive.run_night()
    assert (archive.read_samples(), archive.list_raw_files()) == (samples, files)
    assert count_pinned_samples(archive) == len(NUMBERS)


@pytest.mark.slow
@pytest.mark.parametrize("opt_out", OPT_OUTS)
def test_erasure_needs_a_sighting_after_the_grace_period(archive, site, opt_out):
    samples, files, pages = archive.read_samples(), archive.list_raw_files(), dict(site.pages)
    opt_out(site)
    archive.crawl(site)
    archive.pass_days(6.9)
    archive.run_night()
    archive.pass_days(0.2)
    site.down = True
    archive.crawl(site)
    archive.run_deletion()
    assert (archive.list_raw_files(), count_pinned_samples(archive)) == (files, len(NUMBERS))

    site.down = False
    assert archive.run_night().erased == len(NUMBERS)
    assert (archive.list_raw_files(), count_pinned_samples(archive)) == (set(), 0)
    assert not archive.find_files_with(create_story(1)["paragraphs"][0])

    site.pages = pages
    archive.run_night()
    assert archive.read_samples() == samples


def test_first_sighting_confirms_nothing_even_with_no_grace(archive, site):
    close_site(site)
    assert archive.run_night("refresh.opt_out_grace_days=0").erased == 0


@pytest.mark.parametrize("opt_out", [close_site, close_media])
def test_articles_whose_files_are_gone_return_when_robots_txt_opens(archive, site, opt_out):
    samples = archive.read_samples()
    opt_out(site)
    archive.run_night()
    del site.pages["/robots.txt"], site.pages["/news/1.mp4"], site.pages["/news/2"]
    archive.run_night()
    assert archive.read_samples() == samples


def test_page_without_its_video_returns_when_its_header_is_gone(archive, site):
    publish_story(site, 1, video_url=None, headers=NOAI)
    archive.run_night("crawl.recheck_articles=3")
    assert FIRST not in archive.read_samples()
    publish_story(site, 1, video_url=None)
    archive.run_night()
    assert FIRST in archive.read_samples()


@pytest.mark.parametrize(
    "reply", [Reply(status=404), Reply(status=500), links_html(), redirect("/news/2")]
)
def test_response_that_is_not_the_article_neither_lifts_nor_confirms(archive, site, reply):
    publish_story(site, 1, headers=NOAI)
    archive.crawl(site, settings=["crawl.recheck_articles=3"])
    site[FIRST] = reply
    archive.pass_days(8)
    assert archive.run_night().erased == 0
    assert FIRST not in archive.read_samples()


def test_header_outlasts_a_robots_txt_that_closed_and_opened(archive, site):
    publish_story(site, 1, headers=NOAI)
    archive.crawl(site, settings=["crawl.recheck_articles=3"])
    close_site(site)
    archive.crawl(site)
    del site.pages["/robots.txt"], site.pages[FIRST]
    archive.run_night()
    assert archive.read_samples().keys() == {"/news/2", "/news/3"}


@pytest.mark.parametrize("target", ["/", "/gone"])
def test_opt_out_of_another_page_is_not_the_article_s(archive, site, target):
    site[target] = Reply(links_html(), headers=NOAI)
    site["/news/1"] = redirect(target)
    site["/news/2"] = links_html(head=f'<link rel="canonical" href="{target}">')
    archive.run_night("crawl.recheck_articles=3")
    assert len(archive.read_samples()) == len(NUMBERS)


def test_header_on_a_soft_404_unpublishes_only_while_it_lasts(archive, site):
    samples = archive.read_samples()
    archive.settings.append("crawl.recheck_articles=3")
    site[FIRST] = Reply(links_html(), headers=NOAI)
    archive.crawl(site)
    archive.pass_days(8)
    assert (archive.run_night().erased, FIRST in archive.read_samples()) == (0, False)
    site[FIRST] = links_html()
    archive.run_night()
    assert archive.read_samples() == samples


def test_other_story_does_not_take_the_key_of_an_erased_article(archive, site):
    samples = archive.read_samples()
    archive.settings += ["crawl.recheck_articles=3", "refresh.opt_out_grace_days=0"]
    publish_story(site, 1, headers=NOAI)
    assert [archive.run_night().erased for _ in range(2)] == [0, 1]
    publish_story(site, 1, **create_story(7))
    archive.run_night()
    assert FIRST not in archive.read_samples()
    publish_story(site, 1)
    archive.run_night()
    assert archive.read_samples() == samples


def test_own_header_holds_whatever_the_canonical_url(archive, site):
    publish_story(site, 1, headers=NOAI, head='<link rel="canonical" href="/news/2">')
    archive.crawl(site, settings=["crawl.recheck_articles=3"])
    assert list_opted_out(archive) == {FIRST}


def test_header_on_a_video_is_seen_after_its_page_is_gone(archive, site):
    del site.pages[FIRST]
    site[f"{FIRST}.mp4"] = Reply(b"video", headers=NOAI)
    archive.crawl(site, settings=["crawl.recheck_articles=3"])
    assert list_opted_out(archive) == {FIRST}


def test_former_url_is_asked_again_when_a_redirect_has_ended(archive, site):
    archive.settings.append("crawl.recheck_articles=3")
    site["/mirror"], site[FIRST] = site.pages[FIRST], redirect("/mirror")
    archive.crawl(site)
    assert "/mirror" in archive.articles()
    del site.pages["/mirror"]
    publish_story(site, 1)
    archive.crawl(site)
    assert archive.articles().keys() == {f"/news/{number}" for number in NUMBERS}


ARCHIVE_SIZE = 6 * MIN_RESPONSES_FOR_SCOPE


@pytest.fixture
def large_site(tmp_path):
    data = Data(tmp_path, "crawl.recheck_articles=10")
    with LocalSite() as site:
        site["/shared.mp4"], site["/shared.jpg"] = sample_media().values()
        for number in range(ARCHIVE_SIZE):
            path = f"/{'sport' if number % 2 else 'world'}/{number}"
            site.publish(path, video_url="/shared.mp4", cover_url="/shared.jpg")
        data.crawl(site)
        yield site, data


def list_opted_out(data):
    return {path for path, (_, reason) in data.fates().items() if reason == "noai"}


def test_site_wide_header_applies_and_lifts_without_a_request_for_every_page(large_site):
    site, data = large_site
    site.pages["/world/0"].headers["tdm-reservation"] = "1"
    data.crawl(site, settings=[f"crawl.recheck_articles={ARCHIVE_SIZE}"])
    for path in site.listed:
        site.pages[path].headers |= NOAI
    del site.pages["/sport/119"]
    data.crawl(site)
    assert len(list_opted_out(data)) == ARCHIVE_SIZE
    assert len(site.paths(*site.listed)) < ARCHIVE_SIZE / 2
    for page in map(site.pages.get, site.listed):
        if page:
            del page.headers["X-Robots-Tag"]
    data.crawl(site)
    assert {path for path, (state, _) in data.fates().items() if state != "fetched"} == {"/world/0"}


def test_header_on_one_section_spares_the_others(large_site):
    site, data = large_site
    section = {path for path in site.listed if path.startswith("/sport/")}
    for path in section:
        site.pages[path].headers |= NOAI
    data.crawl(site)
    assert list_opted_out(data) == section


@pytest.mark.slow
def test_header_on_the_older_articles_never_lets_one_of_them_back(large_site):
    site, data = large_site
    opted_out = set(list(site.listed)[: ARCHIVE_SIZE * 2 // 3])
    for path in opted_out:
        site.pages[path].headers |= NOAI
    data.settings.append("crawl.concurrency=1")
    for _ in range(3):
        data.crawl(site)
        assert list_opted_out(data) >= opted_out
    assert list_opted_out(data) == opted_out
