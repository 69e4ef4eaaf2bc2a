import csv
import json
import os
import shutil
import unicodedata

import pytest

from pipeline.errors import UserError
from pipeline.project import open_project
from pipeline.stages.import_table import TableOptions
from pipeline.stages.remove import remove
from tests.support.command import newsreel
from tests.support.small_table import import_path
from tests.support.states import set_state


def row(number, topic="bridge", **changes):
    return {
        "id": number,
        "title": f"The {topic} opens, part {number}",
        "abstract": f"In short, {topic} {number}.",
        "body": f'"At last," said the mayor of {topic} {number}.\nAll cheered.',
        "published": f"2024-01-{number:02}",
        "video": f"media/{number}.mp4",
        "cover": f"media/{number}.jpg",
    } | changes


def write_table(path, rows):
    (path.parent / "media").mkdir(parents=True, exist_ok=True)
    for name in ("1.mp4", "1.jpg", "2.mp4", "2.jpg"):
        if not (file := path.parent / "media" / name).exists():
            file.write_text(name)
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, rows[0])
        writer.writeheader()
        writer.writerows(rows)
    return path


def fetched(project):
    return sorted(project.ledger.articles.in_state("fetched"), key=lambda a: (a.source_id, a.title))


@pytest.fixture
def project(tmp_path):
    with open_project(tmp_path / "data", mode="create") as project:
        yield project


@pytest.fixture
def table(tmp_path):
    return tmp_path / "corpus" / "articles.csv"


def test_a_row_becomes_an_article_whose_media_stay_where_they_lie(project, table):
    extras = {"split": "Validation", "url": "https://news.example/1", "transcript": "Hello"}
    summary = import_path(project, write_table(table, [row(1, **extras)]))
    (article,) = fetched(project)
    assert str(summary) == "Imported 1 article: 1 new, 0 changed, 0 unchanged."
    assert (article.origin, article.source_id, article.published) == ("import", "1", "2024-01-01")
    assert (article.title, article.body) == (row(1)["title"], row(1)["body"])
    assert (article.split, article.url, article.transcript) == ("dev", extras["url"], "Hello")
    assert project.locate(article.raw_video) == table.parent / "media" / "1.mp4"
    assert not project.raw_dir.exists()


def test_the_same_rows_in_another_format_change_nothing(project, table):
    import_path(project, write_table(table, [row(1), row(2)]))
    for article in fetched(project):
        set_state(project, article.key, "packed")
    resaved = table.with_name("other.jsonl")
    rows = [row(1, id=1.0, published="45292"), row(2, video="media\\2.mp4", split="NA")]
    resaved.write_text("\n".join(map(json.dumps, rows)).replace("All ", "All\\u00a0"))
    assert import_path(project, resaved).outcomes == {"unchanged": 2}
    assert project.ledger.articles.count("packed") == 2


def test_columns_may_go_by_other_names(project, table):
    names = ("Article ID", "Headline", "Summary", "Text", "Date", "videoPath", "Image")
    import_path(project, write_table(table, [row(1)]))
    renamed = write_table(table, [dict(zip(names, row(1).values(), strict=True))])
    assert import_path(project, renamed).outcomes == {"unchanged": 1}


def test_an_edited_and_moved_table_keeps_its_keys(project, table, tmp_path):
    import_path(project, write_table(table, [row(1), row(2)]))
    keys = [article.key for article in fetched(project)]
    moved = shutil.move(table.parent, tmp_path / "elsewhere") / table.name
    summary = import_path(project, write_table(moved, [row(1, title="Corrected title"), row(2)]))
    assert summary.outcomes == {"changed": 2}
    assert [article.key for article in fetched(project)] == keys
    assert fetched(project)[0].title == "Corrected title"


def test_two_tables_that_number_from_one_both_keep_their_articles(project, table):
    other = write_table(table.with_name("other.csv"), [row(1, "school"), row(2, "school")])
    import_path(project, write_table(table, [row(1), row(2)]))
    assert "already had 2 ids; both are kept" in str(import_path(project, other))
    for path in (table, other):
        assert import_path(project, path).outcomes == {"unchanged": 2}
    assert len(fetched(project)) == 4


def test_a_removed_article_stays_out(project, table):
    import_path(project, write_table(table, [row(1)]))
    remove(project, ["1"])
    assert "Left out 1 row with removed content" in str(import_path(project, table))
    shutil.rmtree(table.parent / "media")
    moved = table.rename(table.parent.with_name(table.name))
    assert import_path(project, moved).outcomes == {"removed": 1}
    assert fetched(project) == []


def test_another_story_with_the_id_and_date_of_a_removed_article_is_new(project, table):
    import_path(project, write_table(table, [row(1)]))
    remove(project, ["1"])
    other = write_table(table.with_name("other.csv"), [row(1, "school", video="media/2.mp4")])
    assert import_path(project, other).outcomes == {"new": 1}
    assert import_path(project, other).outcomes == {"unchanged": 1}
    assert import_path(project, table).outcomes == {"removed": 1}
    assert [article.title for article in fetched(project)] == [row(1, "school")["title"]]


def test_remove_refuses_an_id_that_two_tables_use(project, table):
    import_path(project, write_table(table, [row(1)]))
    import_path(project, write_table(table, [row(1, "school", video="media/2.mp4")]))
    with pytest.raises(UserError, match="2 articles have the id '1', so nothing was removed"):
        remove(project, ["1"])
    assert len(fetched(project)) == 2


def test_media_that_are_out_of_reach_change_nothing(project, table):
    import_path(project, write_table(table, [row(1), row(2, video="media\\2.mp4")]))
    for article in fetched(project):
        project.ledger.articles.update(article.key, state="packed", video_digest=article.key)
    expected = list(project.ledger.articles.in_state("packed"))
    (table.parent / "media").rename(table.parent / "unmounted")
    summary = import_path(project, table)
    assert (summary.outcomes, len(summary.absent_files)) == ({"unchanged": 2}, 4)
    (table.parent / "unmounted").rename(table.parent / "media")
    assert import_path(project, table).outcomes == {"unchanged": 2}
    assert list(project.ledger.articles.in_state("packed")) == expected


def test_a_new_title_and_cover_keep_the_features_of_a_video_that_is_out_of_reach(project, table):
    import_path(project, write_table(table, [row(1)]))
    key = fetched(project)[0].key
    project.ledger.articles.update(key, video_digest="video", cover_digest="cover", duration_s=3)
    write_table(table, [row(1, title="Corrected title")])
    (table.parent / "media/1.jpg").write_text("a better picture")
    (table.parent / "media/1.mp4").unlink()
    assert import_path(project, table).outcomes == {"changed": 1}
    (article,) = fetched(project)
    assert (article.video_digest, article.duration_s, article.cover_digest) == ("video", 3, None)


def test_a_table_can_correct_the_future_date_of_an_article_that_was_packed(project, table):
    import_path(project, write_table(table, [row(1, published="2172-01-01")]))
    key = fetched(project)[0].key
    project.ledger.articles.update(key, state="rejected", reason="date_in_future", ever_packed=True)
    import_path(project, write_table(table, [row(1)]))
    assert fetched(project)[0].published == "2024-01-01"


def test_a_file_that_appears_or_is_replaced_is_noticed(project, table):
    summary = import_path(project, write_table(table, [row(1), row(2), row(3, cover="")]))
    assert summary.absent_files == [str(table.parent / "media" / "3.mp4")]
    (table.parent / "media" / "3.mp4").write_text("arrived")
    (table.parent / "media" / "1.jpg").write_text("a better picture")
    assert import_path(project, table).outcomes == {"changed": 2, "unchanged": 1}


@pytest.mark.parametrize(
    "named",
    [
        *("media/kůň 1.mp4", ".\\media\\kůň 1.mp4", "~/media/kůň 1.mp4"),
        "{folder}/media/k%C5%AF%C5%88%201.mp4",
    ],
)
def test_a_path_is_found_as_other_systems_spell_it(project, table, named, monkeypatch):
    monkeypatch.setenv("HOME", str(table.parent))
    write_table(table, [row(1, video=named.format(folder=table.parent.as_uri()))])
    (table.parent / "media" / unicodedata.normalize("NFD", "kůň 1.mp4")).write_text("from a Mac")
    import_path(project, table)
    assert project.locate(fetched(project)[0].raw_video).read_text() == "from a Mac"


def test_a_link_is_followed_to_its_file(project, table):
    write_table(table, [row(1, video="link.mp4")])
    (table.parent / "link.mp4").symlink_to("media/2.mp4")
    import_path(project, table)
    assert fetched(project)[0].raw_video == str(table.parent / "media" / "2.mp4")


def test_files_inside_data_are_named_so_that_it_can_move(project):
    table = write_table(project.root / "articles.csv", [row(1, cover="articles.csv")])
    import_path(project, table)
    (article,) = fetched(project)
    assert (article.raw_video, article.raw_cover) == ("media/1.mp4", "articles.csv")


def test_a_folder_whose_name_the_ledger_cannot_hold_is_named(project, table):
    write_table(table, [row(1), row(2, video="old/2.mp4")])
    (table.parent / "old").symlink_to(os.fsdecode(b"k\xf9\xf2"))
    (problem,) = import_path(project, table).problems
    assert "is not UTF-8. Rename it" in problem


def test_empty_cells_are_left_for_the_filter_to_judge(project, table):
    import_path(project, write_table(table, [row(1, published="", abstract="", body="", cover="")]))
    (article,) = fetched(project)
    assert {article.published, article.abstract, article.body, article.raw_cover} == {None}


@pytest.mark.parametrize(
    ("changes", "problem"),
    [
        ({"id": ""}, "the id is empty"),
        ({"id": 1}, "id '1' is already on line 2"),
        ({"published": "soon"}, "'soon' is not a date"),
        ({"published": "01/02/2024"}, "--date-order day-first"),
        ({"split": "holdout"}, "the split is 'holdout'"),
        ({"video": "https://news.example/2.mp4"}, "is an address"),
        (dict.fromkeys(row(2), "") | {"id": "Total"}, "nothing but the id"),
    ],
)
def test_a_bad_row_is_named_and_the_rest_are_imported(project, table, changes, problem):
    summary = import_path(project, write_table(table, [row(1, split=""), row(2) | changes, row(3)]))
    (reported,) = summary.problems
    assert reported.startswith(f"{table}, line 4: ")
    assert problem in reported
    assert [article.source_id for article in fetched(project)] == ["1", "3"]


@pytest.mark.parametrize(
    ("later", "order", "expected"),
    [
        ("13/02/2024", None, "2024-02-01"),
        ("02/13/2024", None, "2024-01-02"),
        ("03/04/2024", "month-first", "2024-01-02"),
    ],
)
def test_the_column_or_an_option_settles_a_date(project, table, later, order, expected):
    write_table(table, [row(1, published="01/02/2024"), row(2, published=later)])
    import_path(project, table, TableOptions(date_order=order))
    assert fetched(project)[0].published == expected


def test_the_headline_profile_needs_fewer_columns(project, table, tmp_path):
    write_table(table, [{name: row(1)[name] for name in ("id", "title", "published", "video")}])
    with pytest.raises(UserError, match=r"no column abstract, body, cover.*profile=headline"):
        import_path(project, table)
    overrides = ["filter.profile=headline"]
    with open_project(tmp_path / "headlines", overrides=overrides, mode="create") as headlines:
        assert import_path(headlines, table).outcomes == {"new": 1}


def test_the_command_reports_a_bad_row_and_succeeds(table, tmp_path):
    write_table(table, [row(1), row(2, id="")])
    result = newsreel("import", table, "--data", tmp_path / "data")
    assert "1 new" in result.stdout
    assert "line 4: the id is empty" in result.stderr


def test_data_may_start_at_home_and_be_listed_in_any_locale(table, tmp_path):
    write_table(table, [row(1, id="kůň")])
    environment = os.environ | {"HOME": str(tmp_path), "PYTHONIOENCODING": "ascii"}
    newsreel("import", table, "--data=~/news", env=environment, cwd=table.parent)
    listed = newsreel("status", "--items", "--data", tmp_path / "news", env=environment)
    assert listed.stdout.endswith("fetched  k\\u016f\\u0148\n")


def test_the_command_leaves_no_folder_if_nothing_can_be_imported(table, tmp_path):
    write_table(table, [row(1, published="01/02/2024")])
    result = newsreel("import", table, "--data", tmp_path / "data", check=False)
    assert result.returncode == 1
    assert "line 2: '01/02/2024' could be" in result.stderr
    assert not (tmp_path / "data").exists()
