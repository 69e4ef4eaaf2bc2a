import sqlite3
from contextlib import closing, suppress
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pipeline.cli.failures import explain
from pipeline.config import load_config
from pipeline.config.remembered import merge_used_settings
from pipeline.errors import UserError
from pipeline.project import LEDGER, open_project


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("filter.langauge=cs", "Unknown setting filter.langauge. Did you mean filter.language?"),
        ("fliter.language=cs", "Unknown setting fliter.language. Did you mean filter.language?"),
        ("crawl.max_video_s=5", "Did you mean filter.max_video_s?"),
        ("filter.max_video_s=long", "filter.max_video_s: Input should be a valid number"),
        ("filter.language=klingon", "'klingon' is not a language that langid knows"),
        ("filter.min_body_words=3000", "min_body_words (3000) is above max_body_words (2000)"),
        ('extract.clip=["r2plus1"]', "Did you mean r2plus1d?"),
        ('extract.clip=["vit_b32"]', "there is no extractor 'vit_b32' here"),
        ("extract.weights.s3=untrained", "Did you mean s3d?"),
        ("split.dev_from=2024-01-01", "set both dev_from and test_from"),
        ("sites.gazette.language=cs", "sites.gazette.url must be set"),
        ("crawl.private_hosts=a", 'crawl.private_hosts must be a list, such as ["a", "b"]'),
        ("split.dev_from=1.1.2024", "split.dev_from must be a date, such as 2024-01-31"),
        ("filter.max_video_s=1\nmin_title_words=3", "should be a valid number"),
        ("refresh.opt_out_grace_days=inf", "less than or equal to 36500"),
        pytest.param("extract.clip=" + "[" * 5000, "nested too deeply", id="deep"),
        ("filter.language", "--set takes key=value"),
    ],
)
def test_a_mistake_is_named_with_its_fix(override, message):
    with pytest.raises(UserError) as caught:
        load_config(overrides=[override])
    assert message in str(caught.value)


@given(
    st.sampled_from(
        ["filter", "filter.max_video_s", "extract.weights.s3d", "split.dev_from", "a."]
    ),
    st.lists(st.sampled_from([*"[]{}=,.'\"~/\n\0 a1", "inf", "true", "9" * 5000]), max_size=6),
)
def test_any_override_is_refused_in_words_or_can_be_remembered(key, pieces):
    config = load_config()
    with suppress(UserError):
        config = load_config(overrides=[f"{key}={''.join(pieces)}"])
    assert load_config(remembered=merge_used_settings({}, config, "refresh")) == config


def test_a_mistake_does_not_show_a_cookie():
    with pytest.raises(UserError) as caught:
        load_config(overrides=['sites=[{cookie="secret"}]'])
    assert "secret" not in str(caught.value)


@pytest.mark.parametrize(
    "spelling", ['["s3d", "i3d"]', "[s3d,i3d]", "s3d, i3d", '["s3d", "i3d", "s3d"]']
)
def test_a_list_survives_the_shell(spelling):
    assert load_config(overrides=[f"extract.clip={spelling}"]).extract.clip == ("s3d", "i3d")


def test_a_name_may_hold_dots():
    overrides = [
        "extract.weights.timm:resnet18.a1_in1k=untrained",
        "sites.a.example.url=http://a.example",
    ]
    config = load_config(overrides=overrides)
    assert (config.extract.weights, list(config.sites)) == (
        {"timm:resnet18.a1_in1k": "untrained"},
        ["a.example"],
    )


def test_the_file_wins_over_memory_and_set_over_the_file(tmp_path):
    first = [
        "filter.language=pt-BR",
        "filter.max_video_s=10",
        "filter.min_title_words=3",
        "crawl.delay_s=0",
    ]
    with open_project(tmp_path, overrides=first, mode="create"):
        pass
    file = tmp_path / "newsreel.toml"
    file.write_bytes(b"\xef\xbb\xbf[filter]\r\nmax_video_s = 20\r\nmin_title_words = 4\r\n")
    with open_project(tmp_path, file, ["filter.min_title_words=5"], mode="read") as project:
        rules = project.config.filter
        assert (rules.language, rules.max_video_s, rules.min_title_words) == ("pt", 20, 5)
        assert project.config.crawl.delay_s == 1
    with open_project(tmp_path) as project:
        assert project.config.filter.max_video_s == 10


def test_a_path_to_weights_in_the_file_starts_at_the_file(tmp_path):
    (tmp_path / "newsreel.toml").write_text('[extract.weights]\ns3d = "s3d.pth"\ni3d = "untrained"')
    weights = load_config(tmp_path / "newsreel.toml").extract.weights
    assert weights == {"s3d": str(tmp_path / "s3d.pth"), "i3d": "untrained"}


def test_a_second_writer_is_turned_away_but_a_reader_is_not(tmp_path):
    with open_project(tmp_path, mode="create"):
        with pytest.raises(UserError, match="Another run is in progress"), open_project(tmp_path):
            pass
        with open_project(tmp_path, mode="read") as project:
            assert project.ledger.articles.tally() == []


@pytest.mark.parametrize(
    ("statement", "message"),
    [
        ("PRAGMA user_version = 99", r"format 99.*Upgrade"),
        ("CREATE TABLE accounts (name)", "another program's file"),
    ],
)
def test_a_newer_or_foreign_ledger_is_refused_and_left_alone(tmp_path, statement, message):
    with closing(sqlite3.connect(tmp_path / LEDGER)) as db:
        db.execute(statement)
    before = (tmp_path / LEDGER).read_bytes()
    with pytest.raises(UserError, match=message), open_project(tmp_path):
        pass
    assert (tmp_path / LEDGER).read_bytes() == before


def test_a_damaged_ledger_is_named(tmp_path):
    (tmp_path / LEDGER).write_text("Something else altogether")
    with pytest.raises(sqlite3.Error) as caught, open_project(tmp_path):
        pass
    assert "ledger.sqlite is damaged" in explain(caught.value)


def test_a_reader_leaves_an_unfinished_ledger_to_its_writer(tmp_path):
    (tmp_path / LEDGER).touch()
    with pytest.raises(UserError, match="no articles yet"), open_project(tmp_path, mode="read"):
        pass
    with open_project(tmp_path, mode="create") as project:
        assert project.ledger.articles.tally() == []


@pytest.mark.parametrize(
    ("data", "message"), [("s3://bucket/news", "local folder"), (__file__, "is not a folder")]
)
def test_data_must_be_a_local_folder(tmp_path, monkeypatch, data, message):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(UserError, match=message), open_project(Path(data), mode="create"):
        pass


def test_an_empty_value_brings_the_default_back():
    remembered = {"filter": {"language": "cs"}, "extract": {"weights": {"s3d": "/typo.pth"}}}
    config = load_config(None, ["filter.language=", "extract.weights.s3d="], remembered)
    assert (config.filter.language, config.extract.weights) == (None, {})
