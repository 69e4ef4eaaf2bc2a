"""DATA directories that two commits of format 1 crawled. Never make `crawled.tar.xz` anew.

Each holds two nights of `publish_story`: 1 and 2 are packed, 3 was removed, 4 has the video of 1,
5 opted out on the second night, 6 answered 410, and the video of 7 answered 404.
"""

import re
import sqlite3
import tarfile
from contextlib import closing
from pathlib import Path

import pytest

from pipeline.ledger import Ledger, migrations
from pipeline.project import LEDGER, open_project
from pipeline.stages.snapshots import kept_for
from pipeline.stages.verify import verify_dataset
from tests.support.archive import Archive, create_story, publish_story
from tests.support.corpus import published, stamps
from tests.support.site import LocalSite

ARCHIVE = Path(__file__).parent / "released/crawled.tar.xz"


@pytest.fixture(params=["5e30de5", "021e954"])
def archive(request, tmp_path):
    with tarfile.open(ARCHIVE) as files:
        files.extractall(tmp_path, filter="data")
    root = tmp_path / request.param
    with LocalSite() as site:
        with closing(sqlite3.connect(root / LEDGER)) as db:
            db.execute("PRAGMA secure_delete = ON")  # As those commits did.
            db.executescript((root / "ledger.sql").read_text().replace("SITE_NAME", site.name))
        (root / "ledger.sql").unlink()
        yield Archive(root, site)


def dump_ledger(path):
    with closing(sqlite3.connect(path)) as db:
        return [*db.execute("PRAGMA user_version").fetchone(), *db.iterdump()]


def describe_schema(path):
    """A table by its columns, in any order, and all else by its statement."""
    with closing(sqlite3.connect(path)) as db:
        return {
            name: {row[1:] for row in db.execute(f"PRAGMA table_info({name})")}
            if kind == "table"
            else re.sub(r"\s", "", sql or "")
            for kind, name, sql in db.execute(
                "SELECT type, name, sql FROM sqlite_master"
            ).fetchall()
        }


def list_published_numbers(archive):
    return sorted(int(url.rpartition("/")[2]) for url in published(archive.root))


def test_migrated_schema_equals_a_new_one(archive, tmp_path):
    archive.articles()
    Ledger(tmp_path / "new.sqlite").close()
    assert describe_schema(archive.root / LEDGER) == describe_schema(tmp_path / "new.sqlite")


def test_reader_sees_the_migrated_articles_and_changes_no_file(archive):
    before = stamps(archive.root)
    with open_project(archive.root, mode="read") as project:
        by_reason = {each.reason: each for each in project.ledger.articles.in_state("rejected")}
        original = project.ledger.articles.require(by_reason["duplicate_video"].original_key)
    verify_dataset(archive.root)
    assert (original.url, stamps(archive.root)) == (f"{archive.site.url}/news/1", before)


def test_writer_backs_up_and_pins_every_snapshot(archive):
    before = dump_ledger(archive.root / LEDGER)
    with archive.open() as project:
        holds = kept_for(project)
    assert dump_ledger(archive.root / "backups/ledger-format-1.sqlite") == before
    assert ["pinned" in reasons for reasons in holds.values()] == [True] * 3


def test_failed_migration_leaves_the_ledger_as_it_was(archive, monkeypatch):
    before = dump_ledger(archive.root / LEDGER)
    monkeypatch.setattr(migrations, "_FORMAT_2", f"{migrations._FORMAT_2} SELECT * FROM absent;")
    with pytest.raises(sqlite3.OperationalError):
        archive.articles()
    assert dump_ledger(archive.root / LEDGER) == before


@pytest.mark.slow
def test_next_night_lifts_and_retries_and_keeps_the_removal(archive):
    stored = {path: article for path, article in archive.articles().items() if article.raw_video}
    for number in (1, 2, 3, 4, 5, 6, 7):
        article = stored.get(f"/news/{number}")
        files = {"video": archive.read(article.raw_video)} if article else {}
        publish_story(archive.site, number, lastmod="2020-01-01", **files)
    archive.run_night()
    assert list_published_numbers(archive) == [1, 2, 5, 6, 7]
    verify_dataset(archive.root)


def test_removal_reaches_the_backup_from_before_the_migration(archive):
    archive.remove(f"{archive.site.url}/news/2")
    assert list_published_numbers(archive) == [1]
    assert not archive.find_files_with(create_story(2)["paragraphs"][0])
