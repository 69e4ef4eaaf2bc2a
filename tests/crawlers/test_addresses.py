from ipaddress import ip_address

import pytest
from hypothesis import given
from hypothesis import strategies as st

from crawlers.addresses import Scope, page_address, unsigned
from crawlers.fetching.network import is_public
from crawlers.sites import Site

BASE = "https://news.example/world/"
PATHS = st.text("ab09/._-~,%?&=# é", max_size=20)


@pytest.mark.parametrize(
    ("reference", "expected"),
    [
        ("story#comments", "https://news.example/world/story"),
        (" ../a?utm_source=x&id=7&fbclid=y\n", "https://news.example/a?id=7"),
        ("HTTPS://me:pw@News.Example:443", "https://news.example/"),
        ("//cdn.example:8080/kůň", "https://cdn.example:8080/k%C5%AF%C5%88"),
        ("http://[2001:db8::1]/a", "http://[2001:db8::1]/a"),
        ("javascript:void(0)", None),
        ("file:///tmp/a", None),
        ("data:text/html,a", None),
        ("http://[broken/", None),
        ("http://news.example:port/", None),
        ("/" + "a" * 8000, None),
    ],
    ids=lambda value: str(value)[:30],
)
def test_an_address_has_one_spelling(reference, expected):
    assert page_address(reference, BASE) == expected


@given(PATHS)
def test_the_quick_way_agrees_with_the_full_one(path):
    url = f"https://news.example/{path}".strip()
    assert page_address(url) == page_address(f" {url}")


@given(st.text(max_size=30) | PATHS)
def test_any_text_gives_a_web_address_or_none(reference):
    address = page_address(reference, BASE)
    assert address is None or (address.startswith("http") and "\n" not in address)


@pytest.mark.parametrize(
    ("one", "other", "same"),
    [
        ("/v.mp4?Expires=1&Signature=a&Key-Pair-Id=k", "/v.mp4?Expires=2&Signature=b", True),
        ("/~SEC1~expire-1~a/v/1?fl=x", "/~SEC1~expire-2~b/v/1?fl=x", True),
        ("/play?id=1&token=a", "/play?id=2&token=a", False),
        ("/cover.jpg?v=1", "/cover.jpg?v=2", False),
    ],
)
def test_a_signature_is_no_part_of_a_media_address(one, other, same):
    assert (unsigned(one) == unsigned(other)) is same


@pytest.mark.parametrize(
    ("url", "inside"),
    [
        ("http://news.example/a", True),
        ("https://video.news.example/a", True),
        ("https://fakenews.example/a", False),
        ("https://news.example.other.example/a", False),
        ("https://news.example:8443/a", False),
    ],
)
def test_a_site_is_its_host_and_those_below_it(url, inside):
    assert Scope(Site(url="https://www.news.example")).contains(url) is inside


@pytest.mark.parametrize(
    "address",
    [
        "10.0.0.1",
        "100.64.0.1",
        "169.254.0.1",
        "0.0.0.0",
        "224.0.0.1",
        "::1",
        "fd00::1",
        "64:ff9b::a00:1",
        "2002:a00:1::",
    ],
)
def test_private_addresses_are_recognised_in_every_form(address):
    assert not is_public(ip_address(address))


@pytest.mark.parametrize("address", ["11.0.0.1", "::ffff:11.0.0.1", "2a00::1"])
def test_public_addresses_pass(address):
    assert is_public(ip_address(address))
