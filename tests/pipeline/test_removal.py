"""Removal by content, and the log that restores removals."""

import shutil
import sqlite3
import tarfile
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from pipeline.duplicates.fingerprints import STOCK_TEXT_STORY_COUNT, STOCK_VIDEO_STORY_COUNT
from pipeline.ledger import Article, article_key
from pipeline.project import LEDGER, open_project
from pipeline.stages.deduplicate import deduplicate
from pipeline.stages.pack import pack
from pipeline.stages.removal_log import REMOVAL_LOG, read_log
from pipeline.stages.remove import remove, replay_removals
from pipeline.stages.removed_copies import find_removed_original
from pipeline.store import GLIMPSES, Store
from tests.support.corpus import article_row, prose, published, stamps, write_table
from tests.support.extracted import add_extracted
from tests.support.media import ffmpeg
from tests.support.small_table import import_path
from tests.support.states import set_state

RELEASED = Path(__file__).parent / "released"


@pytest.fixture(params=["true", "false"])
def project(tmp_path, request):
    overrides = [f"filter.drop_duplicates={request.param}"]
    with open_project(tmp_path / "data", overrides=overrides, mode="create") as project:
        yield project


@pytest.fixture
def default_project(tmp_path):
    with open_project(tmp_path / "data", mode="create") as project:
        yield project


def get_article(project, article):
    return project.ledger.articles.require(article.key)


def get_glimpses(project, article):
    return Store(project.root).array(GLIMPSES, article.video_digest)


def add_with_glimpses(project, day, glimpses):
    article = add_extracted(project, day)
    Store(project.root).add_array(GLIMPSES, article.video_digest, glimpses)
    return article


def add_copies(project, original, glimpses, days):
    """By text, edited text, video file and edited footage."""
    edited_body = f"It is said that {original.body.replace(' river ', ' stream ', 1)}"
    copies = [
        add_extracted(project, days[0], body=original.body),
        add_extracted(project, days[1], body=edited_body),
        add_extracted(project, days[2], video_digest=original.video_digest),
        add_with_glimpses(project, days[3], glimpses[2:] // 10 * 9),
    ]
    store = Store(project.root)
    store.add_array(GLIMPSES, original.video_digest, glimpses)
    return copies


def list_files_containing(project, text):
    return [path for path in stamps(project.root) if text.encode() in path.read_bytes()]


def assert_erased(project, copies, original):
    for copy in copies:
        stored = get_article(project, copy)
        assert (stored.phase, stored.original_key) == ("barred", original.key)
        assert list_files_containing(project, copy.body) == []
        assert not Store(project.root).has_array(GLIMPSES, copy.video_digest)


@pytest.mark.parametrize("days", [(1, 2, 3, 4), (11, 12, 13, 14)])
def test_remove_erases_and_lists_the_earlier_or_later_copies(project, days):
    original = add_extracted(project, 10)
    copies = add_copies(project, original, get_glimpses(project, original), days)
    add_extracted(project, 20)
    pack(project)
    summary = remove(project, ["10"])
    assert summary.copies == {copy.key: copy.source_id for copy in copies}
    assert str(summary).startswith("Articles removed: 1\nCopies erased: 4\n")
    assert_erased(project, copies, original)
    assert set(published(project.root)) == {"20"}


@pytest.mark.parametrize("days", [(1, 2, 3, 4), (11, 12, 13, 14)])
def test_a_copy_that_is_extracted_after_the_removal_is_erased_unpublished(project, days):
    original = add_extracted(project, 10)
    glimpses = get_glimpses(project, original)
    add_extracted(project, 20)
    remove(project, [original.key])
    copies = add_copies(project, original, glimpses, days)
    pack(project)
    assert_erased(project, copies, original)
    assert set(published(project.root)) == {"20"}


@pytest.mark.parametrize(
    "state", [("found",), ("fetched",), ("failed", "http_404"), ("rejected", "noai")]
)
def test_a_copy_is_erased_in_any_state(default_project, state):
    project = default_project
    original, copy = add_extracted(project, 1), add_extracted(project, 2)
    pack(project)
    copy = add_extracted(project, 2, body=original.body)
    set_state(project, copy.key, *state)
    deduplicate(project)  # The index keeps the signature of the former text.
    remove(project, [original.key])
    assert_erased(project, [copy], original)


def test_an_article_removed_before_features_bars_its_text_file_and_footage(
    default_project, tmp_path
):
    project = default_project
    row = article_row(tmp_path, 1, seconds=4, size="160x90")
    same_file = shutil.copy(tmp_path / "1.mp4", tmp_path / "same.mp4")
    stored_copy = row | {"id": "stored", "body": prose(80, 2), "video": same_file.name}
    import_path(project, write_table(tmp_path, [row, stored_copy]))
    assert list(remove(project, ["1"]).copies.values()) == ["stored"]

    rows = [
        row | {"id": "text", "video": "other.mp4"},
        row | {"id": "file", "body": prose(80, 3), "video": same_file.name},
    ]
    for _ in range(2):
        assert import_path(project, write_table(tmp_path, rows)).outcomes == {"removed": 2}
    assert project.ledger.articles.count("rejected") == 3
    assert [list_files_containing(project, each["body"]) for each in rows] == [[], []]

    scaling = "fps=25,framestep=5,scale=32:18:flags=area"
    ffmpeg("-i", same_file, "-vf", "scale=128:72", "-crf", 30, tmp_path / "encoded.mp4")
    output = ("-vf", scaling, "-f", "rawvideo", "-pix_fmt", "rgb24", "-")
    pixels = np.frombuffer(ffmpeg("-i", tmp_path / "encoded.mp4", *output), np.uint8)
    encoded = add_with_glimpses(project, 5, pixels.reshape(-1, 18, 32, 3))
    pack(project)
    assert get_article(project, encoded).phase == "barred"


def test_the_earlier_revisions_of_a_removed_article_are_barred(default_project):
    project = default_project
    first = add_extracted(project, 1)
    project.ledger.revisions.add(first)
    add_extracted(project, 1, body=prose(80, "rewritten"), video_digest="a" * 64)
    remove(project, [first.key])
    unrelated = add_extracted(project, 2)
    assert find_removed_original(project, unrelated, unrelated.video_digest) is None
    assert find_removed_original(project, replace(unrelated, body=first.body)) == first.key
    assert find_removed_original(project, unrelated, first.video_digest) == first.key


@pytest.mark.parametrize("is_stock", [False, True])
@pytest.mark.parametrize(
    ("field", "threshold"),
    [("video_digest", STOCK_VIDEO_STORY_COUNT), ("body", STOCK_TEXT_STORY_COUNT)],
)
def test_a_slate_or_boilerplate_of_many_stories_makes_no_copies(
    default_project, field, threshold, is_stock
):
    project = default_project
    original = add_extracted(project, 0)
    shared = {field: getattr(original, field)}
    days = range(1, threshold + is_stock)
    others = {add_extracted(project, day, **shared).key for day in days}
    names = ("title", "abstract", "body", "video_digest")
    copy = add_extracted(project, 9, **{name: getattr(original, name) for name in names})
    summary = remove(project, [original.key])
    assert set(summary.kept) == (others if is_stock else set())
    assert set(summary.copies) == {copy.key} | (set() if is_stock else others)
    late = add_extracted(project, 10, **shared)
    assert (find_removed_original(project, late, late.video_digest) is None) == is_stock


def test_a_still_slate_a_shared_intro_and_partial_boilerplate_make_no_copies(default_project):
    project = default_project
    boilerplate = prose(100, "boilerplate")
    original = add_extracted(project, 0, body=f"{prose(50, 0)} {boilerplate}")
    add_extracted(project, 1, body=f"{prose(50, 1)} {boilerplate}")
    intro, own = (
        get_glimpses(project, original)[:6],
        get_glimpses(project, add_extracted(project, 2)),
    )
    add_with_glimpses(project, 2, np.concatenate([intro, own[6:]]))
    slate = add_with_glimpses(project, 3, own[[0] * 15])
    add_extracted(project, 4, video_digest=slate.video_digest)
    summary = remove(project, [original.key, slate.key])
    assert (summary.copies, list(summary.kept.values())) == ({}, ["4"])


def test_an_article_of_the_release_is_never_barred(default_project):
    project = default_project
    original = add_extracted(project, 0)
    add_extracted(project, 1, body=original.body, origin="release", split="train")
    assert list(remove(project, [original.key]).kept.values()) == ["1"]
    add_extracted(project, 2, body=original.body, origin="release", split="train")
    pack(project)
    assert set(published(project.root)) == {"1", "2"}


def test_the_log_restores_removals_that_a_ledger_has_never_seen(tmp_path):
    with open_project(tmp_path, mode="create") as project:
        known = add_extracted(project, 1, body=f"{prose(80, 1)} and Mayor Novakova agreed")
        replay_removals(project)
    old_ledger = (tmp_path / LEDGER).read_bytes()
    with open_project(tmp_path) as project:
        unseen = add_extracted(project, 2, origin="crawl", url="https://news.example/2")
        remove(project, [known.key])
        with (tmp_path / REMOVAL_LOG).open("ab") as file:
            file.write(b'{"name":"torn')
        remove(project, [unseen.url])
        with (tmp_path / REMOVAL_LOG).open("ab") as file:
            file.write(b'{"name":"torn')
    assert b"Novakova" not in (tmp_path / REMOVAL_LOG).read_bytes()
    (tmp_path / LEDGER).write_bytes(old_ledger)
    with open_project(tmp_path) as project:
        assert (replay_removals(project), replay_removals(project)) == (2, 0)
        assert [get_article(project, each).state for each in (known, unseen)] == ["removed"] * 2
        assert list_files_containing(project, known.body) == []
        assert find_removed_original(project, replace(unseen, url=None)) == unseen.key
        assert find_removed_original(project, replace(unseen, body=None)) == unseen.key


def test_a_removal_of_format_1_bars_copies_and_is_logged(tmp_path):
    key = article_key("1")
    with tarfile.open(RELEASED / "files.tar.xz") as files:
        files.extractall(tmp_path, filter="data")
    with closing(sqlite3.connect(tmp_path / LEDGER)) as db:
        db.executescript((RELEASED / "ledger.sql").read_text())
        # Day 2 was removed before it had a signature. Day 1 has one, and day 4 copies its text.
        db.executescript(f"""
        UPDATE articles SET state = 'removed', title = NULL, abstract = NULL, body = NULL
        WHERE key = '{key}';
        UPDATE articles SET reason = 'copy_of_removed' WHERE source_id = '4';
        """)
    with open_project(tmp_path) as project:
        video_digest = project.ledger.twins.get(key).video_digest
        article = Article(key="new", state="found", origin="crawl", source_id="new")
        assert find_removed_original(project, replace(article, body=prose(80, 1))) == key
        assert find_removed_original(project, article, video_digest) == key
        assert find_removed_original(project, replace(article, body=prose(80, 3))) is None
        add_extracted(project, -1, body=prose(80, 1))
        pack(project)
        assert set(published(tmp_path)) == set("0356")
        assert project.ledger.articles.require(article_key("4")).body is None
        assert {removal.key for removal in read_log(tmp_path)} == {key, article_key("2")}
