"""Titles, abstracts and covers on both sides of a split, and dates in the future."""

import time
from datetime import UTC, datetime

import pytest

from pipeline.project import open_project
from pipeline.stages.filter import decide_again
from pipeline.stages.outcomes import Outcomes
from pipeline.stages.pack import future_dates, pack
from pipeline.stages.pack.leaks import MAX_USE_COUNT
from tests.support.corpus import published
from tests.support.extracted import add_extracted
from tests.support.states import set_state


@pytest.fixture
def project(tmp_path):
    with open_project(tmp_path, mode="create") as project:
        yield project


def pack_days(project, days):
    """The split of each published day."""
    for day in days:
        add_extracted(project, day)
    pack(project)
    return {int(day): sample["split"] for day, sample in published(project.root).items()}


def get_reason(project, article):
    return project.ledger.articles.require(article.key).reason


@pytest.mark.parametrize("field", ["title", "abstract", "cover_digest"])
def test_a_target_of_train_is_withheld_until_its_article_is_in_train_too(project, field):
    value = getattr(add_extracted(project, 0), field)
    value = value if field == "cover_digest" else f"{value.upper()}!"
    later = add_extracted(project, 9, **{field: value})
    assert pack_days(project, range(1, 4)) == {0: "train", 1: "train", 2: "dev", 3: "test"}
    assert get_reason(project, later) == f"shared_{field.removesuffix('_digest')}"
    assert pack(project).shards_written == 0
    assert 9 not in pack_days(project, [10, 11])  # The last sample of train is day 3.
    assert pack_days(project, [12])[9] == "train"


def test_a_boundary_that_moves_between_two_articles_withholds_the_later(project):
    first = add_extracted(project, 100)
    add_extracted(project, 101, title=first.title)
    splits = pack_days(project, range(32))
    assert (splits[100], splits[101]) == ("test", "test")
    splits = pack_days(project, [102])
    assert (splits[100], splits.get(101), splits[102]) == ("dev", None, "test")


def test_a_title_that_has_left_train_stays_out_of_test(project):
    title = add_extracted(project, 0).title
    pack_days(project, range(1, 4))
    add_extracted(project, 0, title="A corrected title")
    add_extracted(project, 9, title=title)
    assert 9 not in pack_days(project, [])


@pytest.mark.parametrize(
    ("use_count", "is_kept"), [(MAX_USE_COUNT, False), (MAX_USE_COUNT + 1, True)]
)
def test_a_series_title_is_exempt(project, use_count, is_kept):
    for day in range(use_count):
        add_extracted(project, day, title="The evening news")
    assert (use_count - 1 in pack_days(project, [])) == is_kept


def test_an_imports_own_splits_are_exempt(project):
    for day, split in enumerate(("train", "test")):
        add_extracted(project, day, title="One title", split=split)
    assert pack_days(project, []) == {0: "train", 1: "test"}


def test_an_article_is_judged_again_once_its_date_has_come(project, monkeypatch):
    article = add_extracted(project, 0, published="2172-01-01")
    set_state(project, article.key, "rejected", "date_in_future")
    decide_again(project, Outcomes())
    assert get_reason(project, article) == "date_in_future"
    monkeypatch.setattr(time, "time", datetime(2172, 1, 1, tzinfo=UTC).timestamp)
    decide_again(project, Outcomes())
    assert project.ledger.articles.require(article.key).state == "fetched"


@pytest.mark.parametrize("future_count", [1, 2, 3])
def test_boundaries_that_future_dates_pushed_ahead_come_back(project, monkeypatch, future_count):
    future = [add_extracted(project, 50_000 + index) for index in range(future_count)]
    with monkeypatch.context() as format_1:
        format_1.setattr(future_dates, "repair_future_dates", lambda ledger: None)
        before = pack_days(project, range(4))
    assert before[50_000] == ("test", "dev", "train")[future_count - 1]
    after = pack_days(project, range(4, 8))
    assert after == dict.fromkeys(range(6), "train") | {6: "dev", 7: "test"}
    assert {get_reason(project, article) for article in future} == {"date_in_future"}
    assert pack(project).manifest.split_generation == 0

    set_state(project, future[0].key, "extracted")  # As when its date has come.
    assert pack_days(project, []).get(50_000) == (None if before[50_000] == "train" else "test")
