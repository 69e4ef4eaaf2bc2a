"""Pages and listings that are too costly are refused; those just within the limits are read."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from types import SimpleNamespace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from lxml import etree

from crawlers import listings, read_article
from crawlers.errors import FetchError
from crawlers.listings import read_listing
from crawlers.reading import Page, cpu_limit, parsing

URL = "https://news.example/town/bridge"
STORY = "<h1>Town opens its bridge</h1><p>It took two years."
ENTRY = f"<url><loc>{URL}</loc></url>"


def make_tag(attribute_count, template=" a{}=1"):
    return f"<div{''.join(map(template.format, range(attribute_count)))}>"


def assert_refused(html, message, encoding=None):
    with pytest.raises(FetchError, match=f"^page_too_complex: .*{message}"):
        read_article(html, URL, encoding)


@pytest.fixture
def short_cpu_limit(monkeypatch):
    monkeypatch.setattr(cpu_limit, "MAX_CPU_S", 0.05)


@pytest.mark.parametrize(
    "template", [" a{}", "/a{}", " a{}='>'", ' a{}\n=\f"<b>"', ' a{}=b"c', ' "{}', " é{}\0=1"]
)
def test_attribute_limit_is_inclusive_in_every_syntax(template):
    assert read_article((make_tag(1000, template) + STORY).encode(), URL).body
    assert_refused((make_tag(1001, template) + STORY).encode(), "over 1,000 attributes")


@pytest.mark.parametrize(
    ("attribute_count", "tag_count"), [(100_000, 1), (400_000, 1), (3000, 300)]
)
def test_quadratic_attributes_are_refused(attribute_count, tag_count):
    assert_refused(make_tag(attribute_count).encode() * tag_count, "over 1,000 attributes")


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-be", "iso-2022-jp", "utf-7", "shift_jis"])
def test_attributes_are_counted_in_any_encoding(encoding):
    assert_refused(make_tag(2000).encode(encoding), "attributes", encoding)


@pytest.mark.parametrize(
    "prefix",
    ['<!-- <a b=" -->', "<script>a<b+'</script>", '<i title="<!--">', "<!-->", "<i a='<script>'>"],
)
def test_a_tag_is_not_hidden_by_preceding_markup(prefix):
    assert_refused(f"{prefix}{make_tag(2000)}\"'--></script>".encode(), "attributes")


@pytest.mark.parametrize(
    "wrapper", ["<!--{}-->", "<script>{}</script>", '<i title="{}"></i>', "<textarea>{}</textarea>"]
)
def test_text_that_looks_like_an_oversized_tag_is_no_tag(wrapper):
    html = wrapper.format(make_tag(5000)) + STORY
    assert read_article(html.encode(), URL).body == "It took two years."


@settings(max_examples=100)
@given(st.lists(st.text(" \t\n\r\f\v\0/='\"<>`a&", max_size=5), min_size=2, max_size=2))
def test_attribute_refusal_agrees_with_the_tree(fragments):
    before, between = fragments
    html = f"<a{before}{''.join(f'{between}n{index}' for index in range(1100))}>\"'>".encode()
    root = etree.fromstring(html, etree.HTMLParser(encoding="utf-8"))
    if root is not None and max(len(element.attrib) for element in root.iter("*")) > 1000:
        assert_refused(html, "attributes")
    else:
        assert Page(html, URL).tree.tag == "html"


@pytest.mark.parametrize("prefix", ["", "</x>" * 200, f"<!--{'x' * 600_000}-->"], ids=len)
def test_unclosed_tags_give_the_body_or_a_refusal(prefix):
    assert read_article(f"{prefix}{'<div>' * 2040}{STORY}".encode(), URL).body
    assert_refused(f"{prefix}{'<div>' * 3000}{STORY}".encode(), "over 2,048 levels")


def test_too_many_elements_are_refused():
    assert_refused(b"<br>" * (parsing.MAX_ELEMENTS + 1), "over 250,000 elements")


COSTLY_PAGES = {
    "unmatched end tags": lambda: "<div>" * 2000 + "</x>" * 2_000_000,
    "attributes at the limit": lambda: make_tag(1000) * 1000,
    "braces in a script": lambda: f"<script>'a.mp4'{'{}' * 2_000_000}</script>",
    "markup in JSON-LD": lambda: (
        '<script type=application/ld+json>{"@type":"Article","articleBody":"%s"}</script>'
        % ("a</p>" * 1_000_000)
    ),
    "repeated title": lambda: STORY + " Town opens its bridge." * 300_000,
}


@pytest.mark.parametrize("kind", COSTLY_PAGES)
def test_cpu_limit_ends_the_parser_and_the_reader(kind, short_cpu_limit):
    assert_refused(COSTLY_PAGES[kind]().encode(), "s of CPU time")
    assert read_article(STORY.encode(), URL).body == "It took two years."


def test_cpu_limit_ends_the_parser_in_another_thread(short_cpu_limit):
    html = COSTLY_PAGES["unmatched end tags"]().encode()
    with ThreadPoolExecutor(1) as pool:
        pool.submit(assert_refused, html, "s of CPU time").result()


def test_many_dates_in_microdata_are_read():
    html = STORY + "<meta itemprop=datePublished content=2024-03-05>" * 10_000
    assert read_article(html.encode(), URL).published == "2024-03-05"


COSTLY_LISTINGS = {
    "bad_listing: no root element": lambda: (
        f"<!DOCTYPE a [<!ATTLIST url{make_tag(150_000, ' a{} ID #IMPLIED')[4:]}]><urlset>{ENTRY}"
    ),
    "too_large: over 20,000 tags": lambda: (
        f"<urlset xmlns='a'><url><b>{'<a/>' * 900_000}</b></url>"
    ),
    "listing_too_complex: .* CPU time": lambda: (
        f"<urlset><b xmlns='{'a' * 1_000_000}'>" + f"<url>{'<a/>' * 1000}</url>" * 1000
    ),
}


@pytest.mark.parametrize("message", COSTLY_LISTINGS)
def test_costly_listings_are_refused(message, short_cpu_limit):
    with pytest.raises(FetchError, match=message):
        read_listing(COSTLY_LISTINGS[message]().encode(), URL, 10**7)


@pytest.mark.parametrize(("entry_cost_s", "is_read"), [(50e-6, True), (200e-6, False)])
def test_a_long_listing_gets_cpu_time_for_its_size(monkeypatch, entry_cost_s, is_read):
    """On a simulated clock, entries of 98 bytes cost either half or twice 1 s a MB."""
    entries, parse_entry = [], listings._xml_entry
    monkeypatch.setattr(listings, "_xml_entry", lambda *a: entries.append(1) or parse_entry(*a))
    clock = SimpleNamespace(thread_time=lambda: len(entries) * entry_cost_s)
    monkeypatch.setattr(cpu_limit, "time", clock)
    entry = f"<url><loc>{URL}</loc><lastmod>2024-03-05T10:00:00+01:00</lastmod></url>"
    with nullcontext() if is_read else pytest.raises(FetchError, match="listing_too_complex"):
        assert (
            len(read_listing(f"<urlset>{entry * 50_000}</urlset>".encode(), URL, 10**7)) == 50_000
        )
