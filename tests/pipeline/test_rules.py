import unicodedata
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import langid.langid
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pipeline import language
from pipeline.config import FilterSettings
from pipeline.identifier import identify_language
from pipeline.ledger import Article
from pipeline.rules import REASONS, Rejection, check_article, count_words
from tests.support.corpus import prose

CZECH = "Vláda ve středu schválila rozpočet na příští rok a poslala ho k projednání do sněmovny."
SLOVAK = "Vláda v stredu schválila rozpočet na budúci rok a poslala ho na rokovanie do parlamentu."
ARTICLE = Article(
    key="k",
    state="fetched",
    origin="import",
    source_id="1",
    published="2024-05-01",
    title=prose(5, 0),
    abstract=prose(20, 0),
    body=prose(80, 0),
    raw_video="v",
    raw_cover="c",
    site_language="en-GB",
)


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({"body": prose(49, 0)}, Rejection("body_too_short", "49 words, minimum 50")),
        ({"body": prose(50, 0)}, None),
        ({"body": prose(2000, 0)}, None),
        ({"body": prose(2001, 0)}, Rejection("body_too_long", "2001 words, maximum 2000")),
        ({"abstract": None}, Rejection("abstract_too_short", "0 words, minimum 10")),
        ({"abstract": prose(9, 0)}, Rejection("abstract_too_short", "9 words, minimum 10")),
        ({"abstract": prose(10, 0)}, None),
        ({"abstract": prose(80, 0)}, None),
        ({"abstract": prose(81, 0)}, Rejection("abstract_too_long", "81 words, maximum 80")),
        ({"title": "Floods –"}, Rejection("title_too_short", "1 word, minimum 2")),
        ({"title": "Nehoda\xa0D1"}, None),
        ({"duration_s": 300}, None),
        ({"duration_s": 300.04}, Rejection("video_too_long", "300.04 s, maximum 300")),
        ({"abstract": CZECH}, Rejection("wrong_language", "abstract is cs, not en")),
        ({"body": "12345 " * 60}, Rejection("wrong_language", "body is no language, not en")),
        ({"abstract": CZECH, "site_language": None}, None),
        ({"published": None}, Rejection("date_missing", "no publication date")),
        ({"raw_cover": None}, Rejection("cover_missing", "no cover picture is named")),
    ],
)
def test_the_papers_rules_on_both_sides_of_each_limit(changes, expected):
    assert check_article(replace(ARTICLE, **changes), FilterSettings()) == expected
    assert expected is None or expected.reason in REASONS


@pytest.mark.parametrize(("lead_hours", "expected"), [(14, None), (25, "date_in_future")])
def test_a_date_may_be_ahead_of_utc_by_a_time_zone_but_not_by_over_a_day(lead_hours, expected):
    local_time = (datetime.now(UTC) + timedelta(hours=lead_hours)).replace(tzinfo=None)
    rejection = check_article(replace(ARTICLE, published=local_time.isoformat()), FilterSettings())
    assert (rejection and rejection.reason) == expected


def test_a_headline_dataset_needs_only_video_title_and_date():
    bare = replace(ARTICLE, abstract=None, body=None, raw_cover=None)
    assert check_article(bare, FilterSettings(profile="headline")) is None


@pytest.mark.parametrize(
    "translation",
    [
        "市议会周一投票决定重建这座自春季洪水以来一直关闭的旧桥。",
        "市議会は月曜日、春の洪水以来閉鎖されている古い橋を再建することを可決した。",
        "สภาเมืองลงมติเมื่อวันจันทร์ให้สร้างสะพานเก่าที่ปิดมาตั้งแต่น้ำท่วมฤดูใบไม้ผลิขึ้นใหม่",
    ],
)
def test_scripts_without_spaces_count_about_as_english_does(translation):
    english = (
        "The city council voted on Monday to rebuild the old bridge, "
        "closed since the spring floods."
    )
    assert count_words(translation) == pytest.approx(count_words(english), rel=0.2)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (CZECH, "cs"),
        (SLOVAK, "sk"),
        (CZECH.upper(), "cs"),
        (unicodedata.normalize("NFD", CZECH), "cs"),
        ("", None),
    ],
)
def test_languages_are_told_apart(text, expected):
    assert identify_language(text) == expected


@given(
    st.lists(st.sampled_from(f"{CZECH} {SLOVAK} {prose(20, 1)}".lower().split()), min_size=1).map(
        " ".join
    )
    | st.text(st.characters(categories=["Ll", "Lo"]), min_size=1)
)
def test_the_verdict_is_langids_own(text):
    text = unicodedata.normalize("NFC", text)
    assert identify_language(text) == language.primary_language(langid.langid.classify(text)[0])
    assert set(langid.langid.identifier.nb_classes) == language.LANGUAGES
