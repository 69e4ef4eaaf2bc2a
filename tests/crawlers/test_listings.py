import gzip
from contextlib import suppress
from html import escape

import pytest
from hypothesis import given
from hypothesis import strategies as st

from crawlers.errors import FetchError
from crawlers.listings import Entry, read_listing

URL = "https://news.example/a"
NOON_S = 1_714_564_800  # 2024-05-01T12:00:00Z
SITEMAP = f"""\ufeff
<?xml version="1.0" encoding="UTF-8"?>
<urlset xmlns="urn:s" xmlns:n="urn:n" xmlns:v="urn:v" xmlns:i="urn:i" xmlns:x="urn:x"><url>
  <i:image><i:loc>https://news.example/a.jpg</i:loc></i:image>
  <x:link rel="alternate" hreflang="de" href="https://news.example/de/a"/>
  <loc><![CDATA[ {URL} ]]></loc><lastmod>2024-05-01T14:00:00+02:00</lastmod>
  <n:news><n:publication_date>2024-05-01T12:00Z</n:publication_date></n:news>
  <v:video><v:content_loc>/a.mp4</v:content_loc><v:duration>90</v:duration></v:video>
</url></urlset>"""
RSS = f"""<rss><channel><image><url>https://news.example/logo.png</url></image>
<item><guid isPermaLink="false">7</guid><link>{URL}?utm_medium=rss</link>
<pubDate>Wed, 01 May 2024 12:00:00 GMT</pubDate>
<enclosure url="{URL}.mp4" type="video/mp4"/></item></channel></rss>"""
ATOM = """<feed xmlns="http://www.w3.org/2005/Atom"><entry><link rel="edit" href="/edit"/>
<link href="/a"/><updated>2024-05-01T12:00:00Z</updated></entry></feed>"""


def read(content, max_bytes=10_000):
    content = content.encode() if isinstance(content, str) else content
    return read_listing(content, "https://news.example/listing", max_bytes)


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        (SITEMAP, Entry(URL, False, NOON_S, NOON_S, f"{URL}.mp4", 90)),
        (RSS, Entry(URL, published_s=NOON_S, video_url=f"{URL}.mp4")),
        (ATOM, Entry(URL, modified_s=NOON_S)),
        (f"{URL}\r\n\r\nnot an address\r\n", Entry(URL)),
        (f"<urlset><url><loc>{URL}</loc><lastmod>soon</lastmod></url><url><lo", Entry(URL)),
        (
            "<sitemapindex><sitemap><loc>/a</loc><lastmod>2024-05-01</lastmod></sitemap></sitemapindex>",
            Entry(URL, is_listing=True, modified_s=NOON_S + 12 * 3600 - 1),
        ),
    ],
    ids=["sitemap", "rss", "atom", "text", "cut short", "index"],
)
def test_each_kind_of_listing_is_read_by_its_content(content, expected):
    assert read(content) == read(gzip.compress(content.encode())) == [expected]


@pytest.mark.parametrize("content", [b"", b"<html><p>Not found", b"{}", b"\x1f\x8bbroken"])
def test_anything_else_is_refused(content):
    with pytest.raises(FetchError, match="bad_listing"):
        read(content)


def test_a_tiny_file_cannot_inflate_past_the_limit():
    content = gzip.compress(b"<urlset/>".ljust(10_001))
    assert read(content, 10_001) == []
    with pytest.raises(FetchError, match="too_large"):
        read(content)


@pytest.mark.parametrize(
    ("content", "message"),
    [(b"<urlset>" + b"<a>text</a>" * 400_000, "no entry"), (b"http://a/" + b"\n" * 11, "entries")],
    ids=["one tree", "many lines"],
)
def test_a_listing_that_would_fill_the_memory_is_refused(content, message, monkeypatch):
    monkeypatch.setattr("crawlers.listings.MAX_ENTRIES", 10)
    with pytest.raises(FetchError, match=f"too_large.*{message}"):
        read(content)


def test_a_long_listing_is_read_whole_in_spite_of_a_mistake_in_it():
    urls = [f"{URL}?page={number}&part=1" for number in range(3000)]
    rows = "".join(f"<url><loc>{escape(url)}</loc></url>" for url in urls)
    entries = read(f"<urlset><url><title>R & D&nbsp;</title></url>{rows}</urlset>")
    assert [entry.url for entry in entries] == urls


def test_an_ampersand_that_is_not_escaped_stays_in_its_address():
    rows = f"<url><loc>{URL}?a=1&copy=2&#038;c=3</loc></url>"
    rows += f"<url><loc><![CDATA[{URL}?a&b]]></loc></url>"
    urls = [entry.url for entry in read(f"<urlset>{rows}</urlset>")]
    assert urls == [f"{URL}?a=1&copy=2&c=3", f"{URL}?a&b"]


def test_entities_are_left_unresolved(tmp_path):
    secret = tmp_path / "secret.txt"
    secret.write_text("secret")
    entity = f'<!DOCTYPE urlset [<!ENTITY x SYSTEM "{secret.as_uri()}">]>'
    (entry,) = read(f"{entity}<urlset><url><loc>{URL}&x;b</loc></url></urlset>")
    assert entry.url == f"{URL}&x;b"


@given(st.sampled_from([SITEMAP, RSS, ATOM]), st.integers(0, 500), st.binary(max_size=8))
def test_a_damaged_listing_gives_web_addresses_or_a_refusal(listing, position, damage):
    content = listing.encode()
    with suppress(FetchError):
        entries = read(content[:position] + damage + content[position + 1 :])
        assert all(entry.url.startswith("http") for entry in entries)
