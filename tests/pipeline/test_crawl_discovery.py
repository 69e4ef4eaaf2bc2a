"""One site with every way of listing an article, crawled once."""

import gzip
import json
from datetime import date
from types import SimpleNamespace

import pytest

from pipeline.ledger import article_key
from pipeline.stages.crawl import crawl
from tests.support.crawling import Data, sample_media
from tests.support.site import (
    ABSTRACT,
    PARAGRAPHS,
    LocalSite,
    Reply,
    article_html,
    links_html,
    redirect,
    sitemap_xml,
)

CZECH = "Příliš žluťoučký kůň"
FORMS = ("plain", "gzipped", "text", "as-html", "rss", "atom", "linked", "page-40", "hinted")


def calendar(request):
    """Each month links to the next, without end."""
    return links_html(f"/calendar?month={int(request.path.partition('=')[2]) + 1}")


def add_listings(site):
    url = {form: site.publish(f"/{form}", **sample_media(), listed=False) for form in FORMS}
    site.publish("/hinted", cover=sample_media()["cover"], listed=False)
    site["/robots.txt"] = f"Sitemap: {site.url}/index.xml\nSitemap: {site.url}/sitemap.xml"
    parts = ("index.xml", "parent.xml", "a.xml", "b.xml.gz", "c.txt", "map?page=1", "v.xml", "gone")
    site["/index.xml"] = sitemap_xml(dict.fromkeys(f"{site.url}/{p}" for p in parts), "sitemap")
    site["/parent.xml"] = redirect("/index.xml")
    site["/a.xml"] = sitemap_xml({url["plain"]: None, url["hinted"]: None})
    site["/b.xml.gz"] = gzip.compress(sitemap_xml({url["gzipped"]: "2024-05-01"}).encode())
    site["/c.txt"] = f"{url['text']}\n"
    site["/map"] = sitemap_xml({url["as-html"]: None})
    site["/v.xml"] = f"""<urlset xmlns:v="urn:video"><url><loc>{url["hinted"]}</loc>
        <v:video><v:content_loc>{url["hinted"]}.mp4</v:content_loc></v:video></url></urlset>"""
    site["/news.rss"] = f"<rss><channel><item><link>{url['rss']}</link></item></channel></rss>"
    site["/news.atom"] = '<feed><entry><link href="/atom"/></entry></feed>'
    feeds = (f'<link type="application/{k}+xml" href="/news.{k}">' for k in ("rss", "atom"))
    site["/"] = links_html("/section", "/calendar?month=1", "/print.pdf", head="".join(feeds))
    site["/section"] = links_html("/linked", "/archive/1", "mailto:desk@news.example")
    for number in range(1, 41):  # Deeper than crawl.max_link_depth, but never barren for so long.
        links = [f"/archive/{number + 1}"]
        if number % 10 == 0:
            links.append(site.publish(f"/page-{number}", **sample_media(), listed=False))
        site[f"/archive/{number}"] = links_html(*links)
    site["/calendar"] = calendar


def add_aliases(site):
    canonical = f'<link rel="canonical" href="{site.url}/story">'
    site.publish("/story", **sample_media(), head=canonical, listed=False)
    site.publish("/story/amp", **sample_media(), head=canonical, paragraphs=PARAGRAPHS[:2])
    site["/old-slug"] = redirect("/story", 301)
    site.publish("/twin", **sample_media())
    site["/twin/"] = site.pages["/twin"]
    site.publish("/to-front", **sample_media(), head='<link rel="canonical" href="/">')
    site.publish("/to-nowhere", **sample_media(), head='<link rel="canonical" href="/lost">')
    site.listed |= dict.fromkeys(("/old-slug", "/story?utm_source=x#top", "/story?p=1", "/twin/"))


def add_rule_breakers(site):
    media = sample_media()
    site.publish("/short", **media, paragraphs=PARAGRAPHS[:1])
    site.publish("/undated", **media, published=None)
    site.publish("/coverless", video=media["video"])
    site.publish("/text-only", cover=media["cover"])
    free = '{"@type": "NewsArticle", "isAccessibleForFree": false}'
    site.publish("/paid", **media, head=f'<script type="application/ld+json">{free}</script>')
    odd = dict.fromkeys(("headline", "description", "image"), "/\ud800 \0 a.jpg")
    odd |= {"@type": "NewsArticle", "datePublished": "0001-01-01T00:00+14:00"}
    script = f'<script type="application/ld+json">{json.dumps(odd)}</script>'
    site["/odd"] = f'{script}<article><video controls src="/twin.mp4"></video></article>'
    site.listed["/odd"] = "9999-12-31"
    site["/binary"], site["/blank"] = bytes(range(256)), b""
    site.listed |= dict.fromkeys(("/binary", "/blank"))
    site.publish("/cp1250", **media)
    html = article_html(CZECH, video_url="/cp1250.mp4", cover_url="/cp1250.jpg")
    kind = {"Content-Type": "text/html; charset=windows-1250"}
    site["/cp1250"] = Reply(html.encode("windows-1250"), headers=kind)


@pytest.fixture(scope="module")
def crawled(tmp_path_factory):
    data = Data(tmp_path_factory.mktemp("data"))
    with LocalSite() as site:
        for add in (add_listings, add_aliases, add_rule_breakers):
            add(site)
        summary = data.crawl(site)
    return SimpleNamespace(site=site, data=data, articles=data.articles(), summary=summary)


@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_listing_leads_to_its_article(crawled, form):
    article = crawled.articles[f"/{form}"]
    assert article.state == "fetched"
    assert crawled.data.read(article.raw_video) == sample_media()["video"]
    assert crawled.data.read(article.raw_cover) == sample_media()["cover"]


def test_an_article_is_stored_under_its_canonical_address(crawled):
    url, article = f"{crawled.site.url}/story", crawled.articles["/story"]
    assert (article.key, article.source_id, article.url) == (article_key(url), url, url)
    assert (article.origin, article.site, article.site_language) == (
        "crawl",
        crawled.site.name,
        "en",
    )
    assert (article.abstract, article.body) == (ABSTRACT, "\n\n".join(PARAGRAPHS))


def test_one_article_under_many_addresses_is_one_article(crawled):
    assert [path for path in crawled.articles if "story" in path or "slug" in path] == ["/story"]
    assert len([path for path in crawled.articles if "twin" in path]) == 1
    assert crawled.site.paths("story.mp4", "amp.mp4") == ["/story.mp4"]
    assert not any("utm_source" in request.path for request in crawled.site.requests)


@pytest.mark.parametrize("path", ["/to-front", "/to-nowhere"])
def test_a_mistaken_canonical_address_is_ignored(crawled, path):
    assert crawled.articles[path].state == "fetched"


@pytest.mark.parametrize(
    ("path", "reason"),
    [
        ("/short", "body_too_short"),
        ("/undated", "date_missing"),
        ("/coverless", "cover_missing"),
        ("/paid", "paywalled"),
    ],
)
def test_rules_run_before_any_media_is_requested(crawled, path, reason):
    article = crawled.articles[path]
    assert (article.state, article.reason) == ("rejected", reason)
    assert article.title and article.video_url
    assert not crawled.site.paths(f"{path}.mp4", f"{path}.jpg")


def test_a_page_without_video_is_counted_but_is_no_article(crawled):
    assert "/text-only" not in crawled.articles
    with crawled.data.open() as project:
        tally = {outcome: count for _, outcome, count in project.ledger.pages.tally()}
    plain = ("/", "/section", "/text-only", "/binary", "/blank")
    assert tally["article"] == len(crawled.articles)
    assert tally["no_video"] == len(plain) + 40 + 15  # The archive and the calendar.


def test_text_that_cannot_be_stored_does_not_stop_the_crawl(crawled):
    assert crawled.articles["/odd"].state == "rejected"


def test_the_charset_of_the_header_is_honoured(crawled):
    assert crawled.articles["/cp1250"].title == CZECH


def test_endless_calendars_and_self_listing_indexes_end(crawled):
    assert len(crawled.site.paths("/calendar")) == 15
    assert len(crawled.site.paths("/index.xml")) == 2  # Once more through the redirect.
    assert not crawled.site.paths(".pdf")


def test_a_branching_trap_is_left_for_good(tmp_path):
    data = Data(tmp_path, "crawl.max_barren_pages=30", "crawl.recheck_sections=0")
    with LocalSite() as site:
        site.publish("/story", **sample_media())
        site["/"] = links_html("/maze?x")
        site["/maze"] = lambda request: links_html(*(request.path + turn for turn in "abcde"))
        data.crawl(site)
        assert 30 <= len(site.paths("/maze")) < 40
        data.crawl(site)
        assert not site.paths("/maze")


def test_dates_select_articles_and_the_first_day_holds_until_another_is_given(tmp_path):
    data = Data(tmp_path)
    with LocalSite() as site:
        for day in ("01", "02", "03", "04"):
            site.publish(f"/{day}", **sample_media(), published=f"2024-05-{day}T23:59:59Z")
        site.publish("/old", **sample_media(), published="2020-01-01", lastmod="2020-01-01")
        data.crawl(site, since=date(2024, 5, 2), until=date(2024, 5, 3))
        assert set(data.articles()) == {"/02", "/03"}
        assert not site.paths("/old", "01.mp4", "04.mp4")
        data.crawl(site)
        assert set(data.articles()) == {"/02", "/03", "/04"}
        data.crawl(site, since=date(2000, 1, 1))
    assert set(data.articles()) == {"/01", "/02", "/03", "/04", "/old"}


def test_a_limit_takes_exactly_that_many_usable_articles_from_the_newest(tmp_path):
    data = Data(tmp_path, "crawl.concurrency=2")
    with LocalSite() as site:
        for day in range(10, 30):
            site.publish(f"/{day}", **sample_media(), lastmod=f"2024-05-{day}")
        site["/29.mp4"] = Reply(status=404)
        for total in (3, 6):
            assert data.crawl(site, limit=3).counts["new"] == 3
            fetched = [path for path, fate in data.fates().items() if fate[0] == "fetched"]
            assert len(fetched) == total
    assert min(fetched) >= "/22"


def test_an_entry_restricts_addresses_and_a_changed_entry_is_applied_to_old_pages(tmp_path):
    data = Data(tmp_path)
    with LocalSite() as site:
        for path in ("/news/a", "/sport/b", "/news/shop/c"):
            site.publish(path, **sample_media())
        entry = [f"sites.gazette.url={site.url}", "sites.gazette.exclude=['shop']"]
        data.crawl(site, settings=[*entry, "sites.gazette.include=['/news/']"])
        assert set(data.articles()) == {"/news/a"}
        data.crawl(site, settings=["sites.gazette.include=[]"])
        assert {path: a.site for path, a in data.articles().items()} == {
            "/news/a": "gazette",
            "/sport/b": "gazette",
        }
        assert site.paths(".mp4", "/c") == ["/sport/b.mp4"]


@pytest.mark.parametrize("path", ["/sitemap.xml", "/feed", "/a"])
def test_a_crawl_may_start_from_a_listing_or_an_article(tmp_path, path):
    with LocalSite() as site, Data(tmp_path).open() as project:
        url = site.publish("/a", **sample_media())
        feed = f"<rss><item><link>{url}</link></item></rss>"
        site["/feed"] = Reply(feed, headers={"Content-Type": "application/rss+xml"})
        assert crawl(project, [site.url + path]).counts["new"] == 1
        assert site.paths()[2] == path  # After robots.txt and tdmrep.json.
