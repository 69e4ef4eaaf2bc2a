import json
import shutil
from base64 import b64decode
from datetime import date

import numpy as np
import pytest
from bs4 import BeautifulSoup
from hypothesis import given
from hypothesis import strategies as st

from pipeline.errors import UserError
from pipeline.media.resample import Box, StoredVideo
from pipeline.review.pictures import skim
from pipeline.review.report import statistics
from pipeline.review.report.charts import HISTOGRAM_BINS, histogram, timeline
from pipeline.stages.recipes import Recipes
from pipeline.stages.report import report
from shards import Feature
from tests.pipeline.review import newsroom
from tests.pipeline.review.newsroom import HOSTILE, add_article, add_run, key_of, publish
from tests.support.command import newsreel
from tests.support.states import set_state


def page_of(project, samples=0):
    return BeautifulSoup(report(project, samples=samples).read_bytes(), "lxml")


def text(element):
    return " ".join(element.get_text().split())


def rows(page, selector):
    return [
        [text(cell) for cell in row.select("th, td:not(.gauge, .instance)")]
        for row in page.select(f"{selector} tbody tr")
    ]


def shown(element, selector):
    jpegs = (b64decode(picture["src"].partition(",")[2]) for picture in element.select(selector))
    return list(map(newsroom.what_is, jpegs))


def test_the_funnel_accounts_for_every_page_and_article(project):
    visits = [("article", key_of(n)) for n in range(4)] + [("no_video", None)] * 3
    project.ledger._db.executemany(
        "INSERT INTO pages (site, url, outcome, key) VALUES ('gazette', ?, ?, ?)",
        [(f"https://gazette.example/{n}", *visit) for n, visit in enumerate(visits)],
    )
    publish(project, [0, 1])
    add_article(project, 2, state="rejected", reason="body_too_short", detail="3 words")
    add_article(project, 3, state="fetched")
    add_article(project, 4, state="failed", reason="video_corrupt", site=None, url=None)

    page = page_of(project)

    assert rows(page, ".funnel") == [
        ["Pages seen", "7", "7", "·"],
        ["no_video no article", "−3", "−3", "·"],
        ["Articles", "5", "4", "1"],
        ["video_corrupt failed", "−1", "·", "−1"],
        ["body_too_short rejected", "−1", "−1", "·"],
        ["Kept", "3", "3", "·"],
        ["awaiting newsreel filter", "−1", "−1", "·"],
        ["Samples packed", "2", "2", "·"],
    ]
    assert "body_too_short 3 words · Story number 2" in text(page.select_one(".examples"))


def test_a_note_on_a_release_is_not_a_loss(project):
    publish(project, [0, 1])
    set_state(project, key_of(0), "packed", "body_too_long")
    page = page_of(project)
    assert rows(page, ".funnel") == [["Articles", "2"], ["Samples packed", "2"]]
    assert "kept: 1 body_too_long." in text(page.select_one("#funnel"))


def test_statistics_stand_beside_those_of_mlask(project):
    publish(project, range(9))
    page = page_of(project)
    assert rows(page, "#lengths")[-2:] == [
        ["Body", "here", "54.00 ± 2.58", "52", "54", "56"],
        ["MLASK", "276.96 ± 191.74", "154", "231", "343"],
    ]
    assert rows(page, "#corpora")[0] == ["This dataset", "9", "54", "12", "4 s", "en"]
    assert "random sample" not in text(page)


def test_sampled_lengths_are_labelled_as_such(project, monkeypatch):
    monkeypatch.setattr(statistics, "COUNTED_ARTICLES", 2)
    publish(project, range(3))
    assert "random sample of 2 articles" in text(page_of(project))


def test_a_card_shows_the_best_frame_and_the_models_choice(project):
    publish(project, [2])
    add_run(project, "mlask-1", {key_of(2): ("What the model wrote", 1)})

    card = page_of(project, samples=1).select_one(".card")

    assert shown(card, ".covers img") == ["cover", 2, 1]
    assert shown(card, ".strip .best") == [2]
    assert shown(card, ".strip img") == sorted(shown(card, ".strip img"))
    assert card.polyline["points"].split()[:4] == ["0.5,1.0", "1.5,1.0", "2.5,0.0", "3.5,1.0"]
    assert "Summary by mlask-1: What the model wrote" in text(card)


def test_a_cover_that_matches_no_frame_is_flagged(project):
    add_article(project, 1, cover_digest=newsroom.add_cover(project, like=newsroom.SECONDS))
    publish(project, [0])
    page = page_of(project, samples=1)
    assert "1 of 2 covers (50%)" in text(page.select_one("#unmatched"))
    assert [card["id"] for card in page.select(".card:has(.warn)")] == [f"sample-{key_of(1)}"]


def test_a_run_without_outputs_says_what_makes_them(project):
    publish(project, [0])
    add_run(project, "mlask-1")
    assert "mlask-1 has no outputs to show yet: newsreel evaluate" in text(page_of(project))


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda path: path.unlink(), "The video is no longer on disk."),
        (lambda path: path.write_bytes(b"junk"), "The video no longer decodes."),
    ],
)
def test_a_lost_video_is_explained_in_place_of_its_strip(project, spoil, message):
    publish(project, [0])
    spoil(next(project.root.glob("videos/*/*.mp4")))
    shutil.rmtree(project.root / "covers")
    card = page_of(project, samples=1).select_one(".card")
    assert text(card.select_one(".no-strip")) == message
    assert card.polyline


def test_a_headline_dataset_has_frames_but_no_covers(project):
    publish(project, [0], abstract=None, body=None, cover_digest=None)
    page = page_of(project, samples=1)
    assert [row[0] for row in rows(page, "#lengths")] == ["Title", "MLASK"]
    assert len(page.select(".strip img")) == 6
    assert not page.select(".covers, .curve, #unmatched")


def test_untrained_weights_are_named(project):
    untrained = {"frame.vit_b32": Feature(dim=5, weights="untrained", precision="fp32")}
    recipes = Recipes.recall(project.ledger).model_copy(update={"features": untrained})
    project.ledger.remember("recipes", recipes.model_dump(mode="json"))
    publish(project, [0])
    page = text(page_of(project))
    assert "From untrained weights, so not real features: frame.vit_b32." in page
    assert "these similarities mean little" in page


def test_an_article_that_left_is_not_shown_from_the_snapshot(project):
    publish(project, [0])
    set_state(project, key_of(0), "removed")
    assert "Story number 0" not in text(page_of(project, samples=1))


def test_duplicates_are_shown_beside_what_they_repeat(project):
    add_article(project, 0)
    add_article(project, 1, state="rejected", reason="duplicate_video", original_key=key_of(0))
    assert rows(page_of(project), "#duplicates") == [
        ["Story number 1 2024-01-02", "Story number 0 2024-01-01", "video"]
    ]


def test_nights_are_listed_newest_first_without_the_damaged(project):
    night = {"elapsed_s": 75, "extracted": 3, "video_s": 12, "erased": 0, "snapshot": None}
    site = {"new": 3, "updated": 1, "collapsed": False, "problem": None}
    (folder := project.root / "nights").mkdir()
    (folder / "2024-01-03.json").write_text("{")
    for day, code in (("2024-01-01", 0), ("2024-01-02", 3)):
        own = {"started": f"{day}T03:00:00+00:00", "exit_code": code, "error": None}
        own |= {"sites": {"gazette": site | {"collapsed": bool(code)}}, "samples": {"train": 9}}
        (folder / f"{day}.json").write_text(json.dumps(night | own))
    counts = ["1:15", "3", "1", "3", "0:12", "0", "9", "–"]
    assert rows(page_of(project), "#nights") == [
        ["2024-01-02 03:00", *counts, "exit 3 gazette: its yield collapsed"],
        ["2024-01-01 03:00", *counts, "ok"],
    ]


def test_crawled_text_stays_text(project):
    hostile = {"title": HOSTILE, "site": HOSTILE, "url": "javascript:alert(1)"}
    add_article(project, 1, state="rejected", reason="duplicate_text", detail=HOSTILE, **hostile)
    publish(project, [0], abstract=HOSTILE, **hostile)
    add_run(project, "mlask-1", {key_of(0): (HOSTILE, None)})
    page = page_of(project, samples=1)
    assert text(page.select_one(".card h3")) == HOSTILE
    assert not page.select("script, [onerror], img:not([src^='data:']), a:not([href^='#'])")


def test_the_command_reports_on_data_with_no_dataset(project, tmp_path):
    out = tmp_path / "new" / "page.html"
    assert newsreel("report", "--data", project.root, "--out", out).stdout == f"{out}\n"
    assert "No dataset yet" in out.read_text()


def test_a_folder_cannot_be_the_report(project):
    with pytest.raises(UserError, match="is a folder"):
        report(project, project.root)


@pytest.mark.parametrize(("seconds", "key_frames_s", "error_s"), [(12, 10, 1), (60, 5, 5)])
def test_a_strip_shows_the_middle_of_each_part(tmp_path, seconds, key_frames_s, error_s):
    options = ("-g", 25 * key_frames_s, "-bf", 3)
    path = newsroom.grey_video(tmp_path / "v.mp4", seconds=seconds, step=4, options=options)
    frames = skim(StoredVideo(path, 25 * seconds, Box(0, 0, 64, 48)), 6, 24)
    times = [np.mean(frame) / 4 for frame in frames]
    assert times == pytest.approx((np.arange(6) + 0.5) * seconds / 6, abs=error_s + 0.5)


@given(st.lists(st.floats(0, 1e6), min_size=1), st.lists(st.integers(0, 99), min_size=1))
def test_a_histogram_loses_no_value(train, test):
    columns = histogram("", {"train": train, "test": test}).columns
    assert len(columns) <= HISTOGRAM_BINS
    assert sum(column.counts["train"] for column in columns) == len(train)
    assert sum(column.total for column in columns) == len(train) + len(test)


@given(st.lists(st.dates(date(1990, 1, 1), date(2030, 1, 1)), min_size=1))
def test_a_timeline_counts_each_date_in_its_period(dates):
    published = list(map(date.isoformat, dates))
    for column in timeline({"train": published}).columns:
        assert column.total == sum(day.startswith(column.label) for day in published)
