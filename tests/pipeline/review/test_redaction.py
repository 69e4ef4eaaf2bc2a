import json

import pytest

from pipeline.review.redaction import redact_message, redact_page_url
from pipeline.stages.report import report
from tests.pipeline.review.newsroom import add_article, key_of, publish
from tests.support.states import set_state

SECRET = "s3cr3tT0ken0123456789"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (
            f"404 from https://cdn.example/a/v.mp4?x={SECRET}.",
            "404 from https://cdn.example/…/v.mp4.",
        ),
        (f"https://cdn.example/{SECRET}/v.m3u8: empty", "https://cdn.example/…/v.m3u8: empty"),
        (f"(https://cdn.example/{SECRET}.mp4)", "(https://cdn.example/…)"),
        (f"https://cdn.example/v.mp4;key={SECRET}", "https://cdn.example/…"),
        (f"https://user:{SECRET}@cdn.example:81/#{SECRET}", "https://cdn.example:81/"),
        (f"segment 3.ts?hdnts={SECRET} is cut", "segment 3.ts is cut"),
        (
            "https://news.example/robots.txt: why? 3 words",
            "https://news.example/robots.txt: why? 3 words",
        ),
    ],
)
def test_a_message_keeps_only_the_origin_and_file_name_of_a_url(text, expected):
    assert redact_message(text) == expected


@pytest.mark.parametrize(
    ("url", "expected"),
    [
        ("https://news.example/a/b?id=7", "https://news.example/a/b?id=7"),
        (f"https://news.example/b?id=7&token={SECRET}", "https://news.example/b?id=7"),
        (f"https://u:{SECRET}@news.example/b;jsessionid={SECRET}", "https://news.example/b"),
    ],
)
def test_a_page_url_stays_a_working_link(url, expected):
    assert redact_page_url(url) == expected


def test_no_token_reaches_the_report_or_the_card(project):
    video_url = f"https://cdn.example/{SECRET}/v.mp4?signature={SECRET}"
    page_url = f"https://gazette.example/story?token={SECRET}"
    publish(project, [0], url=page_url, video_url=video_url)
    add_article(project, 1, url=page_url, source_id=page_url, title=None)
    set_state(project, key_of(1), "failed", "http_403", f"{video_url} answered 403")
    site = {"new": 0, "updated": 0, "collapsed": False, "problem": f"No video at {video_url}"}
    night = {
        "started": "2024-01-01T04:00:00Z",
        "exit_code": 1,
        "error": f"Lost {video_url}",
        "problem": f"Flagged for {video_url}",
        "sites": {"gazette": site},
        "snapshot": None,
        "samples": {},
        **dict.fromkeys(("elapsed_s", "extracted", "video_s", "erased"), 0),
    }
    (project.root / "nights").mkdir()
    (project.root / "nights/2024-01-01.json").write_text(json.dumps(night))

    page = report(project, samples=1).read_text()

    for expected in ("{} answered 403", "No video at {}", "Lost {}", "Flagged for {}"):
        assert expected.format("https://cdn.example/…/v.mp4") in page
    assert SECRET not in page + (project.dataset_dir / "README.md").read_text()
