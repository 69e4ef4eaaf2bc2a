import pytest

from crawlers.errors import CrawlError
from pipeline.config import Config
from pipeline.stages.inspect import inspect_page
from tests.support.site import LocalSite

STORY = "<h1>Town opens its new bridge</h1><video src=a.mp4></video>"


def test_a_file_is_read_as_from_its_canonical_address(tmp_path):
    file = tmp_path / "page.html"
    file.write_text(f"<link rel=canonical href=https://news.example/town/bridge>{STORY}")
    assert inspect_page(str(file), Config()).video_url == "https://news.example/town/a.mp4"


def test_a_file_with_no_address_says_why_it_has_no_video(tmp_path, caplog):
    file = tmp_path / "page.html"
    file.write_text(STORY)
    assert inspect_page(str(file), Config()).video_url is None
    assert "relative addresses need --url" in caplog.text


def test_a_costly_page_is_one_message_from_a_file_and_from_a_server(tmp_path):
    file = tmp_path / "page.html"
    file.write_text("<div>" * 3000 + STORY)
    with LocalSite() as site:
        site["/page"] = file.read_text()
        for page in (str(file), f"{site.url}/page"):
            with pytest.raises(CrawlError, match="page_too_complex: over 2,048 levels"):
                inspect_page(page, Config(crawl={"delay_s": 0}))
