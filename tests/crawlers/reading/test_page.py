import gzip
import json
from datetime import datetime

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from lxml import etree

from crawlers import Article, Site, read_article
from crawlers.reading import Page
from tests.support.shared import SHARED, needs_shared

URL = "https://news.example/town/bridge"
CZECH = "Příliš žluťoučký kůň"
quick = settings(max_examples=100, deadline=None, derandomize=True, database=None)


@pytest.mark.parametrize(
    ("html", "encoding"),
    [
        (f"<h1>{CZECH}</h1>".encode(), None),
        (f"<meta charset=utf-8><h1>{CZECH}</h1>".encode("cp1250"), "windows-1250"),
        (f"<meta charset=windows-1250><h1>{CZECH}</h1>".encode("cp1250"), None),
        (f"<h1>{CZECH}</h1>".encode("utf-16"), "windows-1250"),
        (f"<?xml version='1.0' encoding='iso-8859-2'?><h1>{CZECH}</h1>".encode("latin2"), None),
        (f"<h1>{CZECH}</h1>".encode("utf-8-sig"), "windows-1250"),
        (f"<h1>{CZECH}</h1>".encode(), "no-such-encoding"),
    ],
)
def test_the_mark_then_the_header_then_the_page_give_the_encoding(html, encoding):
    assert read_article(html, URL, encoding).title == CZECH


def test_language_and_canonical_address():
    html = b"<html lang=pt-BR><base href=/a/><link rel='Canonical' href=b><h1>Ponte nova</h1>"
    page = Page(html, URL)
    assert (page.language, page.canonical_url) == ("pt-BR", "https://news.example/a/b")
    bare = Page(b"<link rel=canonical href='javascript:go()'>", URL)
    assert (bare.language, bare.canonical_url) == (None, None)


def test_reading_leaves_the_tree_as_it_was():
    page = Page(b"<nav><a href=/>Home</a></nav><h1>A b c</h1><video src=a.mp4></video><p>D.", URL)
    before = etree.tostring(page.tree)
    assert page.article().body == "D."
    assert etree.tostring(page.tree) == before


SELECTED = b"""
<h1>Not this title</h1><meta property=og:image content=no.jpg><video src=no.mp4></video>
<b class=t>Bridge opens</b><meta name=a content="At last."><i class=d>5. 3. 2024</i>
<aside><div class=b>One.<p class=b>Two.</p></div><p class=b>At last.</p>
<span class=c><img src=c.jpg></span><div class=v><video loop muted src=v.mp4></video></div></aside>
"""


def test_selectors_override_every_field():
    site = Site(
        url=URL,
        title_selector=".t",
        abstract_selector="meta[name=a]",
        body_selector=".b",
        published_selector=".d",
        cover_selector=".c",
        video_selector=".v",
    )
    assert read_article(SELECTED, URL, site=site) == Article(
        title="Bridge opens",
        abstract="At last.",
        body="One.\n\nTwo.",
        published="2024-03-05",
        cover_url="https://news.example/town/c.jpg",
        video_url="https://news.example/town/v.mp4",
    )


def test_a_selector_with_no_match_leaves_the_field_to_the_rules_except_for_the_video():
    site = Site(url=URL, title_selector=".gone", video_selector=".gone")
    article = read_article(SELECTED, URL, site=site)
    assert (article.title, article.video_url) == ("Not this title", None)


GARBAGE = {
    "empty": b"",
    "binary": bytes(range(256)) * 20,
    "deep page": b"<div>" * 2000 + b"text",
    "deep lists": b"<blockquote><ul><li>text" * 600,
    "deep state": b"<script>" + b'{"a":[' * 5000 + b'"a.mp4"</script>',
    "deep code": b"<script>" + b"ads:{" * 5000 + b'file:"a.mp4"</script>',
    "circular state": b'<script id=__NUXT_DATA__>[{"self":0,"ads":1},"a.mp4"]</script>',
    "template attributes": b"<div {{x}}id=1234 \x01id=1234><video {a}=a.mp3></video></div>",
    "a blank last line": b"<b><p>One.</p><p>Two.</p>&shy;</b>",
}


@pytest.mark.parametrize("kind", GARBAGE)
def test_garbage_has_no_video_and_no_date(kind):
    article = read_article(GARBAGE[kind], URL)
    assert (article.video_url, article.published) == (None, None)


def test_state_that_doubles_at_every_level_is_not_spelled_out():
    table = [{"title": 1, "url": 2, "id": 3, "duration": 3}, "Town opens its bridge", "/a.mp4"]
    table += [[entry, entry] for entry in range(4, 100)]
    html = f"<h1>{table[1]}</h1><script id=__NUXT_DATA__ type=json>{json.dumps(table)}</script>"
    assert read_article(html.encode(), URL).video_url == "https://news.example/a.mp4"


def test_control_characters_do_not_reach_the_text():
    assert read_article("<h1>Red\x1b[31m \x9b31m\x7f".encode(), URL).title == "Red[31m 31m"


def check_contract(article):
    for url in filter(None, (article.cover_url, article.video_url)):
        assert url.lower().startswith(("http://", "https://"))
    assert article.published is None or datetime.fromisoformat(article.published).year >= 1900
    assert "" not in (article.title, article.abstract, article.body)
    assert not {article.title, article.abstract} & set((article.body or "").split("\n\n"))


MARKUP = (
    "<h1>|</h1>|<p>|<p class=lead>|<article>|</article>|<aside>|<a href=/>|<br>|<td>|<time>|<head>"
    "|<video src=|<img src=|a.mp4>|file:///a.mp4>|//[>|<script>|</script>|{\"|'|2024-03-05"
    "|One two three four five.|<meta name=description content="
    "|<div {a}id=|<b>|<li>|<main>|<figure>|<noscript>|&shy;|}"
)
PIECES = st.sampled_from(MARKUP.split("|"))


@quick
@given(st.lists(PIECES | st.text(max_size=5), max_size=25).map("".join))
def test_any_markup_keeps_the_contract(markup):
    check_contract(read_article(markup.encode(), URL))


PROPERTIES = (
    "@id @type url name headline image video contentUrl duration datePublished publisher "
    "publication encoding thumbnailUrl articleBody description isLive id"
)
KEYS = st.sampled_from(PROPERTIES.split())
VALUES = st.recursive(
    st.sampled_from([None, True, 7, 1e99, "", "a.mp4", "VideoObject", "2024-03-05", "\ud800"]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner, max_size=4),
    max_leaves=8,
)


@quick
@given(st.sampled_from(["NewsArticle", "VideoObject"]), st.dictionaries(KEYS, VALUES, max_size=6))
def test_any_metadata_keeps_the_contract(kind, properties):
    text = json.dumps({**properties, "@type": kind})
    markup = f"<script type=application/ld+json>{text}</script><script>{text}</script>"
    check_contract(read_article(markup.encode(), URL))


@needs_shared
@pytest.mark.parametrize("name", ["cs-novinky-1", "cs-seznamzpravy-1", "cs-seznamzpravy-2"])
def test_saved_pages_of_the_named_sites(name):
    folder = SHARED / "pages" / "dev"
    cases = map(json.loads, (folder / "cases.jsonl").read_bytes().splitlines())
    case = next(case for case in cases if case["id"] == name)
    article = read_article(gzip.decompress((folder / case["file"]).read_bytes()), case["url"])
    assert article.title.split() == case["title"].split()
    assert article.abstract.split() == case["abstract"].split()
    assert article.body.split()[:20] == case["body"].split()[:20]
    assert "yknivoN" not in article.body
    assert article.published[:10] == case["published"][:10]
    assert article.video_url is None
