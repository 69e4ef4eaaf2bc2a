"""A changed page is a candidate revision: a site's passing fault replaces and deletes nothing."""

import shutil
from dataclasses import replace

import pytest

from pipeline.ledger import Article
from pipeline.stages.crawl.candidates import is_same_story
from pipeline.stages.features import features
from tests.support.archive import (
    Archive,
    create_media,
    create_story,
    publish_story,
    replace_network,
)
from tests.support.corpus import prose
from tests.support.crawling import Data
from tests.support.site import LocalSite, Reply, links_html, redirect

NUMBERS = (1, 2, 3)
FIRST = "/news/1"
PARAGRAPHS = create_story(1)["paragraphs"]
PAYWALL = """<script type="application/ld+json">
    {"@type": "NewsArticle", "isAccessibleForFree": false}</script>"""


@pytest.fixture(scope="module")
def first_night(tmp_path_factory):
    with LocalSite() as site:
        for number in NUMBERS:
            publish_story(site, number)
        archive = Archive(tmp_path_factory.mktemp("first-night"), site)
        archive.run_night()
        yield archive, dict(site.pages), dict(site.listed)


@pytest.fixture
def archive(first_night, tmp_path):
    original, pages, listed = first_night
    original.site.pages, original.site.listed = dict(pages), dict(listed)
    return Archive(shutil.copytree(original.root, tmp_path / "data"), original.site)


@pytest.fixture
def site(archive):
    return archive.site


def serve_slate(site, number=1, **changes):
    site["/expired.mp4"] = create_media(99)["video"]
    publish_story(site, number, video_url="/expired.mp4", **changes)


def serve_soft_404(site, number=1):
    site["/promo.mp4"], site["/logo.jpg"] = create_media(98).values()
    page = {"video_url": "/promo.mp4", "cover_url": "/logo.jpg", "abstract": prose(20, "site")}
    site.publish(f"/news/{number}", title="Page not found", paragraphs=["Sorry."], **page)


def serve_redirect(site):
    site.publish("/elsewhere", **create_story(4) | create_media(4), listed=False)
    site[FIRST] = redirect("/elsewhere")


def serve_new_video(site, content):
    site["/second.mp4"] = content
    publish_story(site, 1, video_url="/second.mp4")


FAULTS = {
    "soft 404": (serve_soft_404, "different_story"),
    "other story": (lambda site: publish_story(site, 1, **create_story(7)), "different_story"),
    "redirect to a stored story": (
        lambda site: site.__setitem__(FIRST, redirect("/news/2")),
        "different_story",
    ),
    "short teaser": (
        lambda site: publish_story(site, 1, paragraphs=PARAGRAPHS[:1]),
        "body_too_short",
    ),
    "long teaser": (
        lambda site: publish_story(site, 1, paragraphs=PARAGRAPHS[:2]),
        "body_shortened",
    ),
    "paywall": (lambda site: publish_story(site, 1, head=PAYWALL), "paywalled"),
    "other language": (
        lambda site: (
            site.__setitem__("/", links_html(language="de")) or publish_story(site, 1, head=" ")
        ),
        "wrong_language",
    ),
    "no video": (lambda site: publish_story(site, 1, video_url=None), "video_missing"),
    "slate": (serve_slate, "different_video"),
    "preview": (
        lambda site: serve_new_video(site, create_media(1, seconds=2)["video"]),
        "video_shortened",
    ),
    "broken video": (
        lambda site: serve_new_video(site, b"\x1aE\xdf\xa3" + bytes(4000)),
        "video_corrupt",
    ),
    "missing video": (lambda site: serve_new_video(site, Reply(status=404)), "http_404"),
    "another article's cover": (
        lambda site: publish_story(site, 1, cover_url="/news/2.jpg"),
        "shared_cover",
    ),
    "opted-out slate": (
        lambda site: serve_new_video(site, Reply(b"x", headers={"X-Robots-Tag": "noai"})),
        "noai",
    ),
}


@pytest.mark.parametrize(("serve_fault", "reason"), FAULTS.values(), ids=FAULTS)
def test_refused_candidate_changes_nothing_but_its_reason(archive, site, serve_fault, reason):
    samples, files, pages = archive.read_samples(), archive.list_raw_files(), dict(site.pages)
    serve_fault(site)
    archive.run_night("refresh.opt_out_grace_days=0")
    assert archive.articles()[FIRST].revision_reason == reason
    assert (archive.read_samples(), archive.list_raw_files()) == (samples, files)
    site.pages = pages
    archive.run_night()
    assert archive.articles()[FIRST].revision_reason is None
    assert archive.read_samples() == samples


def test_redirect_to_a_new_story_adds_that_story_under_its_own_date(archive, site):
    samples = archive.read_samples()
    serve_redirect(site)
    archive.run_night()
    assert archive.read_samples().items() > samples.items()
    assert archive.read_fields("/elsewhere")["published"] == create_story(4)["published"]


@pytest.mark.slow
@pytest.mark.parametrize("rule", ["filter.min_body_words=500", "filter.max_video_s=1"])
@pytest.mark.parametrize(
    "serve_fault", [serve_slate, lambda site: publish_story(site, 1, **create_story(7))]
)
def test_article_that_a_mistaken_rule_rejects_is_protected(archive, site, rule, serve_fault):
    samples = archive.read_samples()
    archive.run_night(rule)
    serve_fault(site)
    archive.run_night("filter.min_body_words=50", "filter.max_video_s=300")
    assert archive.read_samples() == samples


def test_stored_error_page_gives_way_to_the_story_and_its_video(archive, site):
    samples = archive.read_samples()
    junk = {"title": "Page not found", "body": "Sorry.", "video_url": f"{site.url}/promo.mp4"}
    junk |= {"raw_video": archive.articles()["/news/2"].raw_video, "video_digest": None}
    archive.change(FIRST, state="rejected", reason="body_too_short", **junk)
    publish_story(site, 1, head=" ")
    archive.run_night()
    assert archive.read_samples() == samples


def test_soft_404_with_the_same_abstract_is_another_story():
    stored, candidate = (
        Article(key="", state="found", origin="crawl", source_id="", title=title, abstract="Site.")
        for title in ("Council votes to rebuild the bridge", "Page not found")
    )
    assert not is_same_story(stored, candidate)
    assert is_same_story(stored, replace(stored, title="Council votes to rebuild old bridge"))


def test_corrected_text_is_taken_although_the_video_is_a_slate(archive, site):
    samples = archive.read_samples()
    serve_slate(site, title="A corrected headline")
    archive.run_night()
    assert archive.read_fields(FIRST)["title"] == "A corrected headline"
    assert archive.read_samples()[FIRST] | {"json": None} == samples[FIRST] | {"json": None}


def test_revision_returns_after_a_night_with_surplus_text(archive, site):
    samples = archive.read_samples()
    publish_story(site, 1, paragraphs=[*PARAGRAPHS, prose(200, "surplus")])
    archive.run_night()
    assert archive.read_samples() != samples
    publish_story(site, 1)
    archive.run_night()
    assert archive.read_samples() == samples


@pytest.mark.slow
@pytest.mark.parametrize("video_url", ["/news/1.mp4", "/second.mp4"])
def test_new_encoding_replaces_the_video_and_the_old_file_has_a_grace_period(
    archive, site, video_url
):
    old_file = archive.root / archive.articles()[FIRST].raw_video
    publish_story(site, 1, video_url=video_url)
    site[video_url] = content = create_media(1, size="640x360")["video"]
    archive.run_night("crawl.recheck_media_days=0")
    article = archive.articles()[FIRST]
    assert (article.state, archive.read(article.raw_video)) == ("packed", content)
    for days, is_kept in ((6.9, True), (0.2, False)):
        archive.pass_days(days)
        archive.run_deletion()
        assert old_file.exists() == is_kept


def test_refused_video_is_downloaded_a_bounded_number_of_times(archive, site):
    serve_slate(site)
    nights = []
    for night in range(7):
        archive.crawl(site, settings=["crawl.max_attempts=4"])
        nights += [night] * len(site.paths("expired.mp4"))
    assert nights == [0, 1, 2, 4]


def test_soft_404_on_every_page_is_flagged_after_a_night_of_410(archive, site):
    for number in NUMBERS:
        site[f"/news/{number}"] = Reply(status=410)
    archive.run_night()
    for number in NUMBERS:
        site[f"/news/{number}"] = links_html()
    assert archive.run_night().exit_code == 3


NEW = "/news/4"
FAULTS_OF_A_NEW_PAGE = {
    "410": lambda site: site.__setitem__(NEW, Reply(status=410)),
    "404": lambda site: site.__setitem__(NEW, Reply(status=404)),
    "redirect": lambda site: site.__setitem__(NEW, redirect(FIRST)),
    "canonical": lambda site: publish_story(
        site, 4, head=f'<link rel="canonical" href="{FIRST}">', lastmod="2020-01-01"
    ),
    "soft 404": lambda site: serve_soft_404(site, 4),
    "other language": lambda site: site.__setitem__("/", links_html(language="de")),
    "video 404": lambda site: site.__setitem__(f"{NEW}.mp4", Reply(status=404)),
    "video is a page": lambda site: site.__setitem__(f"{NEW}.mp4", "<html>Maintenance</html>"),
    "corrupt video": lambda site: site.__setitem__(f"{NEW}.mp4", b"\x1aE\xdf\xa3" + bytes(4000)),
    "corrupt cover": lambda site: site.__setitem__(f"{NEW}.jpg", b"\xff\xd8\xff" + bytes(400)),
}


@pytest.mark.slow
@pytest.mark.parametrize("serve_fault", FAULTS_OF_A_NEW_PAGE.values(), ids=FAULTS_OF_A_NEW_PAGE)
def test_new_article_is_published_the_night_after_a_fault(archive, site, serve_fault):
    archive.settings += ["crawl.recheck_articles=0", "crawl.recheck_recent=0"]
    publish_story(site, 4, lastmod="2020-01-01")
    pages = dict(site.pages)
    serve_fault(site)
    archive.run_night()
    assert NEW not in archive.read_samples()
    site.pages = pages
    archive.run_night()
    assert archive.read_fields(NEW)["published"] == create_story(4)["published"]


@pytest.mark.parametrize("has_video", [True, False])
def test_new_pages_that_all_show_one_error_page_are_asked_again(archive, site, has_video):
    numbers = range(4, 9)
    for number in numbers:
        serve_soft_404(site, number)
        site.listed[path := f"/news/{number}"] = "2020-01-01"
        site[path] = site.pages[path] if has_video else links_html()
    archive.crawl(site)
    for number in numbers:
        publish_story(site, number, lastmod="2020-01-01", **create_media(4))
    assert archive.crawl(site).counts["new"] == len(numbers)


def test_rejected_page_that_changes_with_every_visit_is_asked_twice(archive, site):
    request_count = 0
    for night in range(4):
        publish_story(site, 4, paragraphs=[f"Viewed {night} times."])
        archive.crawl(site, settings=["crawl.recheck_articles=0"])
        request_count += len(site.paths(NEW))
    assert request_count == 2


def test_two_sites_on_one_host_download_an_article_once(site, tmp_path):
    settings = [f"sites.{name}.url={site.url}{path}" for name, path in (("a", "/"), ("b", "/b"))]
    site["/b"] = links_html()
    data = Data(tmp_path / "two", *settings)
    site.requests.clear()
    data.crawl()
    assert set(data.fates().values()) == {("fetched", None)}
    assert len(site.paths(".mp4")) == len(NUMBERS)


def test_new_page_is_fetched_after_four_nights_of_errors(archive, site):
    site[NEW], site.listed[NEW] = Reply(status=500), None
    for _ in range(4):
        archive.crawl(site)
    publish_story(site, 4)
    assert archive.crawl(site).counts["new"] == 1


def flip_byte(path):
    content = bytearray(path.read_bytes())
    content[len(content) // 2] ^= 1
    path.write_bytes(content)


@pytest.mark.parametrize(
    ("column", "damage"),
    [
        ("raw_video", lambda path: path.unlink()),
        ("raw_video", lambda path: path.write_bytes(path.read_bytes()[:3000])),
        ("raw_video", flip_byte),
        ("raw_cover", lambda path: path.unlink()),
    ],
)
def test_damaged_raw_file_is_downloaded_again(archive, site, column, damage):
    archive.settings.append("crawl.recheck_articles=0")
    publish_story(site, 4)
    archive.crawl(site)
    damage(archive.root / getattr(archive.articles()[NEW], column))
    with replace_network(), archive.open() as project:
        features(project, "cpu")
    assert archive.fates()[NEW][0] == "failed"
    archive.run_night()
    article = archive.articles()[NEW]
    assert article.state == "packed"
    assert [archive.read(article.raw_video), archive.read(article.raw_cover)] == [
        *create_media(4).values()
    ]


@pytest.mark.parametrize("options", [{}, {"retry": True, "settings": ["crawl.recheck_articles=0"]}])
def test_missing_file_of_a_packed_article_is_downloaded_again(archive, site, options):
    files = archive.list_raw_files()
    (archive.root / archive.articles()[FIRST].raw_video).unlink()
    archive.crawl(site, **options)
    assert (archive.list_raw_files(), archive.fates()[FIRST]) == (files, ("packed", None))


def test_file_that_was_dropped_on_purpose_is_not_downloaded_again(archive, site):
    publish_story(site, 4, **create_media(4, size="640x360"))
    archive.run_night("refresh.drop_raw_video=true")
    assert not archive.find_files_with(create_media(4, size="640x360")["video"])
    archive.crawl(site, retry=True)
    assert not site.paths(".mp4")


def test_correction_keeps_its_features_while_the_video_is_out_of_reach(archive, site):
    samples = archive.read_samples()
    (archive.root / archive.articles()[FIRST].raw_video).unlink()
    publish_story(site, 1, title="A corrected headline", video=Reply(status=404))
    archive.run_night()
    assert archive.read_fields(FIRST)["title"] == "A corrected headline"
    assert archive.read_samples()[FIRST] | {"json": None} == samples[FIRST] | {"json": None}
