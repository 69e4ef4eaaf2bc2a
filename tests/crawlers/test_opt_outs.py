import json
import re
from datetime import UTC, datetime, timedelta
from email.utils import format_datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st
from lxml import html
from protego import Protego
from scrapy.http import Response

from crawlers.fetching import Policy
from crawlers.fetching.optouts import find_opt_out
from crawlers.fetching.pace import retry_after_s
from crawlers.fetching.robots import AGENT, MAX_ROBOTS_BYTES

URL = "https://news.example/free/a"
ROBOTS_LINES = (
    *(f"User-agent: {name}" for name in ("*", "NewsReel", "other")),
    *("Disallow: /", "Allow: /free", "Disallow: /*a$", "Disallow:", "Crawl-delay: 1"),
    *("Sitemap: /a.xml", "# Disallow: /", ""),
)


def reason(error):
    return error.reason if error else None


def tdmrep(*rules):
    return json.dumps([{"location": path, "tdm-reservation": n} for path, n in rules]).encode()


@pytest.mark.parametrize(
    ("robots_txt", "expected"),
    [
        ("\ufeffUser-agent: *\nDisallow: /", "robots_disallowed"),
        ("User-agent: *\nDisallow: /\nAllow: /free/", None),
        ("User-agent: *\nDisallow: /\n\nUser-agent: Newsreel\nAllow: /", None),
        ("User-agent: *\nDisallow: /\n\nUser-agent: News\nAllow: /", "robots_disallowed"),
        ("User-agent: a\nUser-agent: newsreel/0.1\nDisallow: /free", "robots_disallowed"),
        ("User-agent: newsreel\nSitemap: /\nUser-agent: a\nDisallow: /", "robots_disallowed"),
        ("User-agent: *\nRequest-rate: 1/5\nUser-agent: a\nDisallow: /", None),
        ("User-agent: *\nAllow: /a\nUser-agent: *\nDisallow: /", "robots_disallowed"),
        ("User-agent: *\nDisallow: /\nUser-agent: newsreel", None),
        ("Disallow: /\nUser-agent: *\nDisallow:", None),
        ("User-agent: *\nContent-Signal: ai-train=no\nUser-agent: newsreel", "content_signal"),
        ("User-agent: *\nContent-Signal: search=yes, ai-train=no\nAllow: /", "content_signal"),
        ("User-agent: *\nAllow: /\ncontent-signal: AI-Train = No", "content_signal"),
        ("Content-Signal: ai-train=no\nUser-agent: *\nAllow: /", "content_signal"),
        ("User-agent: *\nContent-Usage: train-ai=n", "content_signal"),
        ("User-agent: *\nContent-Signal: search=no, ai-input=no", None),
        ("# Content-Signal: ai-train=no\nUser-agent: *\nAllow: /", None),
        ("User-agent: *\nAllow: /\nUser-agent: other\nContent-Signal: ai-train=no", None),
        ("User-agent: *\nContent-Signal: ai-train=no\nContent-Signal: /free/ ai-train=yes", None),
    ],
)
def test_robots_txt_and_its_signals(robots_txt, expected):
    assert reason(Policy(robots_txt.encode()).refusal(URL)) == expected


def test_the_line_that_the_size_limit_cuts_is_left_out():
    head, cut = b"User-agent: *\nDisallow: /closed\n", b"\nDisallow: /"
    policy = Policy(head.ljust(MAX_ROBOTS_BYTES - len(cut), b"#") + cut + b"private")
    assert policy.refusal("https://news.example/closed") and not policy.refusal(URL)


@given(st.lists(st.sampled_from(ROBOTS_LINES)))
def test_well_formed_groups_are_chosen_as_protego_chooses_them(lines):
    text = "\n".join(lines)
    assert (Policy(text.encode()).refusal(URL) is None) == Protego.parse(text).can_fetch(URL, AGENT)


def test_only_the_rules_count_as_a_change_of_policy():
    rules = b"User-agent: *\nDisallow: /a"
    assert Policy(rules).digest == Policy(b"# Made at noon\nSitemap: /new.xml\n" + rules).digest
    assert Policy(rules).digest != Policy(rules + b"b").digest


@pytest.mark.parametrize(
    ("file", "header", "meta", "is_reserved"),
    [
        (tdmrep(("/", 1), ("/free/", 0)), None, None, True),
        (tdmrep(("/free/", 0), ("/", 1)), None, None, False),
        (tdmrep(("/", 2)), None, None, False),
        (tdmrep(("/", 1)), "0", None, False),
        (tdmrep(("/", 1)), "maybe", "", True),
        (tdmrep(("/", 0)), "1", None, True),
        (tdmrep(("/other", 1))[:-1] + b",]", None, None, False),
        (tdmrep(("/other", 0), ("/", 1))[:-2] + b",", None, None, True),
        (b'<p>Say "tdm-reservation": 1', None, None, False),
        (b"<html>", "1", "0", False),
        (b"[1, null]", "0", "1", True),
    ],
)
def test_later_layers_of_tdmrep_override_earlier_ones(file, header, meta, is_reserved):
    response = Response(URL, headers={"tdm-reservation": header} if header else {})
    tag = "" if meta is None else f'<meta name="tdm-reservation" content="{meta}">'
    found = find_opt_out(response, Policy(b"", file), html.document_fromstring(f"{tag}<p>"))
    assert reason(found) == ("tdm_reservation" if is_reserved else None)


@given(st.text("ab/*", max_size=6), st.sampled_from(["", "$"]), st.text("ab/", max_size=8))
def test_tdmrep_patterns_match_like_their_regular_expressions(pattern, end, path):
    found = Policy(b"", tdmrep((f"/{pattern}{end}", 1))).reservation(f"https://news.example/{path}")
    assert bool(found) == bool(re.match(pattern.replace("*", ".*") + end, path))


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        (["NoAI"], "noai"),
        (["noindex", "nofollow,noimageai"], "noai"),
        (["newsreel: noai"], "noai"),
        (["max-snippet: 20, noai"], "noai"),
        (["unavailable_after: 25 Jun 2030 15:00:00 PST, noai"], "noai"),
        (["otherbot: noindex", "noai"], "noai"),
        (["otherbot: noindex, noai"], None),
        (["noindex, noairplanes"], None),
    ],
)
def test_noai_counts_when_it_is_meant_for_this_crawler(values, expected):
    response = Response(URL, headers={"X-Robots-Tag": values})
    assert reason(find_opt_out(response, Policy())) == expected


def test_retry_after_is_seconds_or_a_date():
    tomorrow = format_datetime(datetime.now(UTC) + timedelta(days=1), usegmt=True)
    assert retry_after_s(tomorrow) == pytest.approx(86_400, abs=600)
    past = "Wed, 01 May 2024 12:00:00 GMT"
    assert [retry_after_s(text) for text in ("120", past, "soon", "-1")] == [120, 0, None, None]
