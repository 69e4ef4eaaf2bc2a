"""Both pages in headless Chromium."""

import shutil

import pytest

from pipeline.stages.rate import Plan, score
from pipeline.stages.report import report
from tests.pipeline.review.newsroom import HOSTILE, add_run, key_of, publish

pytestmark = pytest.mark.slow

DESKTOP, PHONE = {"width": 1280, "height": 800}, {"width": 360, "height": 740}
LONG_WORD = "W" * 300


@pytest.fixture(scope="module")
def browser():
    playwright = pytest.importorskip("playwright.sync_api")
    if (chromium := shutil.which("chromium")) is None:
        pytest.skip("chromium is not on PATH; `make test-slow` installs it")
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=chromium)


@pytest.fixture
def page(browser):
    """A tab that fails the test if a script throws or a dialog opens."""
    with browser.new_context(viewport=DESKTOP) as context:
        page, troubles = context.new_page(), []
        page.on("pageerror", lambda error: troubles.append(error))
        page.on("dialog", lambda dialog: (troubles.append(dialog.message), dialog.dismiss()))
        yield page
    assert not troubles


@pytest.fixture
def hostile(project):
    publish(project, range(2), split="test", title=HOSTILE, abstract=LONG_WORD)
    outputs = dict.fromkeys(map(key_of, range(2)), (HOSTILE + LONG_WORD, 1))
    add_run(project, "mlask-1", outputs, target="title")


def assert_whole(page):
    """Every picture has loaded, and nothing sticks out at either width."""
    page.wait_for_load_state()
    assert page.evaluate("[...document.images].every(picture => picture.naturalWidth > 0)")
    for size in (PHONE, DESKTOP):
        page.set_viewport_size(size)
        assert page.evaluate("document.documentElement.scrollWidth") == size["width"]


def start(page, url, name="Ada"):
    page.goto(url)
    page.fill("input[name=name]", name)
    with page.expect_navigation():
        page.keyboard.press("Enter")


def test_the_report_needs_nothing_but_itself(project, hostile, page):
    address, requested = report(project).as_uri(), []
    page.on("request", lambda request: requested.append(request.url))
    page.goto(address)
    assert_whole(page)
    assert requested == [address]
    assert page.locator(".card h3").all_inner_texts() == [HOSTILE] * 2
    assert page.title() == "data · newsreel report"


def test_covers_are_rated_by_keyboard_and_each_score_is_stored_at_once(
    project, hostile, start_rating, page
):
    serving = start_rating()
    start(page, serving.url, "<b>Ada")
    assert_whole(page)
    assert page.inner_text("h1") == HOSTILE

    with page.expect_response(lambda response: response.status == 204):
        page.keyboard.press("4")
    assert score(project, Plan()).raters == {"<b>Ada": 1}

    page.reload()
    for key in ("9", "2", "Backspace", "1", "0"):
        page.keyboard.press(key)
    with page.expect_navigation():
        page.keyboard.press("Enter")
    assert "2 of 2" in page.inner_text(".masthead")
    with page.expect_navigation():
        page.click("text=Back >> nth=0")
    assert [each.input_value() for each in page.locator("input:checked").all()] == ["4", "1", "0"]

    page.goto(serving.results_url)
    assert_whole(page)
    with page.expect_navigation():
        page.check("input[name=without]")
        page.click("text=Recount")
    assert "0 of 1 raters counted" in page.inner_text("main")


def test_a_score_that_was_not_stored_is_said_so(hostile, start_rating, page):
    start(page, start_rating().url)
    page.context.set_offline(True)
    page.keyboard.type("123\n")
    assert page.wait_for_selector("#state").inner_text().startswith("Not saved")
    assert page.locator("input:checked").count() == 3


def test_headlines_are_rated_beside_a_video_that_plays(project, hostile, start_rating, page):
    start(page, start_rating(kind="headlines").url)
    assert_whole(page)
    page.evaluate("document.querySelector('video').play()")
    assert page.evaluate("document.querySelector('video').videoWidth") == 1280
    with page.expect_navigation():
        page.keyboard.type("5252\n")
    scores = score(project, Plan(kind="headlines")).scores["mlask-1"]
    assert (scores["readability"].values, scores["informativeness"].values) == ([5], [2])
