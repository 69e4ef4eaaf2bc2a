"""The fingerprints that an erasure leaves, and the opt-outs that `restore` presumes."""

from dataclasses import replace

import pytest

from pipeline.ledger import Event
from pipeline.ledger.backups import list_backups
from pipeline.project import LEDGER, open_project
from pipeline.stages.deletion import run_deletion
from pipeline.stages.erased_content import has_erased_text
from pipeline.stages.pack import pack
from pipeline.stages.remove import remove
from pipeline.stages.restore import restore_ledger
from pipeline.store import GLIMPSES, Store
from tests.support.archive import Archive, publish_story
from tests.support.corpus import prose
from tests.support.extracted import add_extracted
from tests.support.site import LocalSite, Reply

NOAI = {"X-Robots-Tag": "noai"}


def erase_as_opt_out(project, article):
    project.ledger.articles.apply(Event.OPT_OUT, article.key, "noai")
    project.ledger.erasure.begin([article.key])
    run_deletion(project)


def restore_backup(root, backup):
    list_backups(root / "backups")[0].write_bytes(backup)
    (root / LEDGER).unlink()
    restore_ledger(root)


@pytest.mark.parametrize("action", ["none", "restore", "remove"])
def test_edited_copies_of_an_erased_article_are_rejected(tmp_path, action):
    with open_project(tmp_path, mode="create") as project:
        original = add_extracted(project, 10, origin="crawl", url="https://news.example/10")
        glimpses = Store(tmp_path).array(GLIMPSES, original.video_digest).copy()
        pack(project)
    with open_project(tmp_path) as project:
        erase_as_opt_out(project, original)
        backup = list_backups(tmp_path / "backups")[0].read_bytes()
    if action == "restore":
        restore_backup(tmp_path, backup)
    with open_project(tmp_path) as project:
        if action == "remove":
            remove(project, [original.key])
        text_copy = add_extracted(project, 11, body=f"{original.body} Updated on Monday morning.")
        video_copy, other = add_extracted(project, 12), add_extracted(project, 13)
        Store(tmp_path).add_array(GLIMPSES, video_copy.video_digest, glimpses[2:] // 10 * 9)
        pack(project)
        articles = project.ledger.articles
        reasons = [articles.require(each.key).reason for each in (text_copy, video_copy, other)]
    expected = ["duplicate_text", "duplicate_video"]
    assert reasons == [*(["copy_of_removed"] * 2 if action == "remove" else expected), None]


@pytest.mark.parametrize("body", [prose(80, 1), None], ids=["body", "headline"])
def test_erased_text_is_recognised_until_the_article_returns(tmp_path, body):
    with open_project(tmp_path, mode="create") as project:
        article = add_extracted(project, 1, body=body)
        assert has_erased_text(project, article) is None
        erase_as_opt_out(project, article)
        extended = replace(article, body=body and f"{body} {prose(200, 2)}")
        other = replace(article, title="Page not found", body=body and prose(80, 3))
        assert has_erased_text(project, extended) is True
        assert has_erased_text(project, other) is False
        for event in (Event.LIFT_OPT_OUT, Event.ACCEPT, Event.EXTRACT):
            project.ledger.articles.apply(event, article.key)
        assert has_erased_text(project, article) is None


def test_an_opt_out_after_the_backup_is_presumed_until_a_visit(tmp_path):
    with LocalSite() as site:
        archive = Archive(tmp_path, site)
        for number in (1, 2, 3):
            publish_story(site, number)
        archive.run_night()
        backup = list_backups(tmp_path / "backups")[0].read_bytes()
        for number in (1, 2):
            publish_story(site, number, headers=NOAI)
        archive.run_night()
        restore_backup(tmp_path, backup)
        site["/news/1"] = site["/news/2"] = Reply(status=500)
        archive.run_night()
        assert set(archive.read_samples()) == {"/news/3"}

        archive.pass_days(30)
        publish_story(site, 1, headers=NOAI)
        publish_story(site, 2)
        assert [archive.run_night().erased for _ in range(2)] == [0, 0]
        assert set(archive.read_samples()) == {"/news/2", "/news/3"}
        archive.pass_days(8)
        assert archive.run_night().erased == 1
