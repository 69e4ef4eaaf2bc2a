"""Random nights of faults, corrections, opt-outs, removals and kills, on a loopback site.

For a long run: LIFE_CYCLE_EXAMPLES=80 pytest -m slow -s tests/pipeline/test_life_cycle_machine.py
"""

import json
import multiprocessing
import os
import signal
import sqlite3
import sys
import tempfile
from collections import Counter
from contextlib import ExitStack, closing, suppress
from itertools import count
from pathlib import Path
from types import SimpleNamespace

import pytest
from hypothesis import HealthCheck, Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

from crawlers.errors import CrawlError
from pipeline.errors import UserError
from shards import Dataset, verify
from tests.support.archive import Archive, create_media, create_story
from tests.support.corpus import prose
from tests.support.site import LocalSite, Reply, links_html, redirect

NUMBERS = st.integers(1, 8)
NOAI = {"X-Robots-Tag": "noai"}
OPT_OUT_KINDS = ("page header", "video header", "robots.txt")
SITE_FAULTS = ("down", "noai", "closed", "closed media", "other language")
PAGE_FAULTS = (
    *("404", "410", "500", "soft 404", "maintenance", "redirect", "canonical", "teaser"),
    *("paywall", "no video", "slate", "video 404", "video corrupt"),
)
PAYWALL = '{"@type": "NewsArticle", "isAccessibleForFree": false}'
SETTINGS = ("crawl.recheck_media_days=0", "crawl.max_wait_s=0")
# A kill comes before one of these, which covers every step that changes a file or the ledger.
KILL_EVENTS = {"os.rename", "os.remove", "os.mkdir", "socket.connect", "subprocess.Popen"}

STEP_COUNTS = Counter()


def run_until_killed(root, url, event_count, removed_url):
    events = count()

    def kill_at_event(event, _):
        if event in KILL_EVENTS and next(events) == event_count:
            os.kill(os.getpid(), signal.SIGKILL)

    archive = Archive(root, SimpleNamespace(url=url, requests=[]), *SETTINGS)
    sys.addaudithook(kill_at_event)
    with suppress(CrawlError, UserError):
        archive.remove(removed_url) if removed_url else archive.run_night()


class LifeCycle(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.resources = ExitStack()
        self.directory = Path(self.resources.enter_context(tempfile.TemporaryDirectory()))
        self.site = self.resources.enter_context(LocalSite())
        self.archive = Archive(self.directory / "data", self.site, *SETTINGS)
        self.corrections = {}  # By story number.
        self.opt_outs = {}  # The kind, by story number.
        self.seen_opt_outs = set()  # Those that a completed night was shown.
        self.removed = set()
        self.copied = set()
        self.trained = set()

    # The site.

    def serve(self, site_fault=None, page_faults=()):
        site, page_faults = self.site, dict(page_faults)
        site.down, site.listed = site_fault == "down", {}
        site["/"] = links_html(language="de" if site_fault == "other language" else "en")
        closed = [f"/news/{n}$" for n, kind in self.opt_outs.items() if kind == "robots.txt"]
        closed += {"closed": ["/"], "closed media": ["/*.mp4"]}.get(site_fault, [])
        site["/robots.txt"] = "User-agent: *\n" + "".join(f"Disallow: {each}\n" for each in closed)
        site["/promo.mp4"], site["/logo.jpg"] = create_media(98).values()
        for number in self.corrections:
            is_noai = site_fault == "noai" or self.opt_outs.get(number) == "page header"
            self.serve_story(number, page_faults.get(number), NOAI if is_noai else {})
        for number in self.copied:
            copy = create_story(number) | create_media(number) | {"title": prose(6, -number)}
            site.publish(f"/copies/{number}", **copy)

    def serve_story(self, number, fault, headers):
        site, path = self.site, f"/news/{number}"
        parts = create_story(number) | create_media(number) | {"headers": dict(headers)}
        parts["title"] += " Corrected." * self.corrections[number]
        other_path = f"/news/{number % 8 + 1}"
        # A slate that is the first video of an article cannot be told from its footage.
        if fault == "slate" and path in self.archive.read_published():
            parts["video_url"] = "/promo.mp4"
        parts |= {
            "soft 404": {
                "title": "Page not found",
                "paragraphs": ["Sorry."],
                "abstract": prose(20, "site"),
                "video_url": "/promo.mp4",
                "cover_url": "/logo.jpg",
            },
            "canonical": {"head": f'<link rel="canonical" href="{other_path}">'},
            "teaser": {"paragraphs": parts["paragraphs"][:2]},
            "paywall": {"head": f'<script type="application/ld+json">{PAYWALL}</script>'},
            "no video": {"video_url": None},
            "video corrupt": {"video": b"\x1aE\xdf\xa3" + bytes(4000)},
        }.get(fault, {})
        if self.opt_outs.get(number) == "video header":
            parts["video"] = Reply(parts["video"], headers=NOAI)
        site.publish(path, lastmod=f"2024-12-{self.corrections[number] % 28 + 1:02}", **parts)
        if fault in ("404", "410", "500"):
            site[path] = Reply(status=int(fault))
        elif fault in ("maintenance", "redirect"):
            site[path] = links_html() if fault == "maintenance" else redirect(other_path)
        elif fault == "video 404":
            site[f"{path}.mp4"] = Reply(status=404)

    @initialize(numbers=st.sets(NUMBERS, min_size=3, max_size=5))
    def run_first_night(self, numbers):
        self.corrections = dict.fromkeys(sorted(numbers), 0)
        self.run_night(None, {})

    @rule(number=NUMBERS)
    def publish_or_correct(self, number):
        self.corrections[number] = self.corrections.get(number, -1) + 1

    @rule(number=NUMBERS, kind=st.sampled_from(OPT_OUT_KINDS))
    def opt_out_or_lift(self, number, kind):
        self.seen_opt_outs.discard(number)
        if self.opt_outs.pop(number, None) is None:
            self.opt_outs[number] = kind

    @precondition(lambda self: self.removed - self.copied)
    @rule()
    def publish_copy_of_removed(self):
        self.copied.add(min(self.removed - self.copied))

    @rule(days=st.sampled_from([1, 8]))
    def pass_days(self, days):
        self.archive.pass_days(days)

    # The user.

    @rule(
        site_fault=st.none() | st.sampled_from(SITE_FAULTS),
        page_faults=st.dictionaries(NUMBERS, st.sampled_from(PAGE_FAULTS), max_size=5),
    )
    def run_night(self, site_fault, page_faults):
        STEP_COUNTS["nights"] += 1
        self.serve(site_fault, page_faults)
        before = self.archive.read_published()
        try:
            self.archive.run_night()
        except CrawlError, UserError:
            assert site_fault == "down"
        self.check_nothing_is_lost(before)
        self.seen_opt_outs |= {
            number
            for number, kind in self.opt_outs.items()
            if site_fault != "down"
            and (kind == "robots.txt" or (site_fault is None and number not in page_faults))
        }
        assert not {f"/news/{n}" for n in self.seen_opt_outs} & self.archive.read_published().keys()

    def check_nothing_is_lost(self, before):
        after = self.archive.read_published()
        for path, old in before.items():
            if path not in after:
                assert self.archive.articles()[path].phase == "opted_out"
                continue
            old_fields, new_fields = (json.loads(each["json"]) for each in (old, after[path]))
            assert new_fields["body"].startswith(old_fields["body"])
            assert new_fields["published"] == old_fields["published"]
            assert all(after[path][name] == old[name] for name in old.keys() - {"json", "split"})

    @rule(
        page_faults=st.dictionaries(NUMBERS, st.sampled_from(PAGE_FAULTS), max_size=3),
        event_count=st.integers(0, 45),
    )
    def run_killed_night(self, page_faults, event_count):
        self.serve(None, page_faults)
        self.run_child(event_count)

    @precondition(lambda self: len(self.removed) < 2)
    @rule(number=NUMBERS, event_count=st.none() | st.integers(0, 25))
    def remove(self, number, event_count):
        article = self.archive.articles().get(f"/news/{number}")
        if article is None or article.body is None or article.state in ("rejected", "failed"):
            return
        if event_count is not None:  # The user repeats a command that was killed.
            self.run_child(event_count, article.url)
        self.archive.remove(article.url)
        self.removed.add(number)

    def run_child(self, event_count, removed_url=None):
        context = multiprocessing.get_context("forkserver")
        context.set_forkserver_preload([__name__])
        arguments = (self.archive.root, self.site.url, event_count, removed_url)
        child = context.Process(target=run_until_killed, args=arguments)
        child.start()
        child.join()
        assert child.exitcode in (0, -signal.SIGKILL)
        STEP_COUNTS["kills" if child.exitcode else "runs that outlasted their kill"] += 1

    # What must hold.

    @invariant()
    def check_published_dataset(self):
        STEP_COUNTS["steps"] += 1
        if not (published := self.archive.read_published()):
            return
        assert not any(problem for _, problem in verify(Dataset(self.archive.root / "dataset")))
        for number in self.removed:
            assert not {f"/news/{number}", f"/copies/{number}"} & published.keys()
        splits = {path: sample["split"] for path, sample in published.items()}
        assert all(splits.get(path, "train") == "train" for path in self.trained)
        self.trained |= {path for path, split in splits.items() if split == "train"}

    def teardown(self):
        with self.resources:
            if self.corrections and sys.exception() is None:
                self.check_recovery()

    def check_recovery(self):
        for _ in range(2):  # A file that fails in extraction is downloaded again a night later.
            with closing(sqlite3.connect(self.archive.root / "ledger.sqlite")) as db, db:
                db.execute("UPDATE pages SET retry_run = 0 WHERE retry_run NOT NULL")
            self.run_night(None, {})
        self.check_published_dataset()
        for number in self.removed:
            assert not self.archive.find_files_with(create_story(number)["paragraphs"][0])
            assert not self.archive.find_files_with(create_media(number)["video"])

        self.copied.clear()
        self.serve()
        reference = Archive(self.directory / "reference", self.site)
        with suppress(CrawlError):  # Every story may have opted out.
            reference.run_night()
        removed = {f"/news/{number}" for number in self.removed}
        expected = {path: s for path, s in reference.read_samples().items() if path not in removed}
        assert self.archive.read_samples().keys() == expected.keys()
        assert self.archive.read_samples() == expected


@pytest.mark.slow
def test_healthy_site_ends_as_a_run_without_faults():
    options = settings(
        max_examples=int(os.environ.get("LIFE_CYCLE_EXAMPLES", "5")),
        stateful_step_count=30,
        phases=[Phase.generate],  # Shrinking would take hours.
        suppress_health_check=list(HealthCheck),
    )
    run_state_machine_as_test(LifeCycle, settings=options)
    print(STEP_COUNTS)
