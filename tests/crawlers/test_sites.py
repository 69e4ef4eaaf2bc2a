import pytest
from pydantic import ValidationError

from crawlers.sites import NAMED_SITES, Site, site_for


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"url": "news.example"}, "'news.example' is not a web address"),
        ({"url": "ftp://news.example"}, "is not a web address"),
        ({"url": "http://[broken"}, "is not a web address"),
        ({"include": ["("]}, "is not a regular expression"),
        ({"exclude": ["*.pdf"]}, "is not a regular expression"),
        ({"body_selector": "//div"}, "'//div' is not a CSS selector"),
        ({"title_selector": "h1::text"}, "is not a CSS selector"),
        ({"video_selector": "og|video"}, "names a namespace"),
    ],
)
def test_a_mistake_in_an_entry_is_named(fields, message):
    with pytest.raises(ValidationError, match=message):
        Site(**{"url": "https://news.example", **fields})


@pytest.mark.parametrize("site", NAMED_SITES.values(), ids=NAMED_SITES)
def test_named_entries_are_valid(site):
    assert Site.model_validate(site.model_dump()) == site


@pytest.mark.parametrize(
    ("url", "expected"),
    [
        ("http://NEWS.example/a", "https://www.news.example"),
        ("https://m.news.example/a", "https://www.news.example"),
        ("https://sport.news.example/a", "https://sport.news.example"),
        ("https://fakenews.example/a", None),
        ("https://news.example.org/a", None),
        ("not an address", None),
    ],
)
def test_the_nearest_host_gives_the_entry(url, expected):
    sites = [Site(url="https://www.news.example"), Site(url="https://sport.news.example")]
    site = site_for(url, sites)
    assert (site and site.url) == expected
