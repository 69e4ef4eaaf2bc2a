import csv
import signal
import sqlite3
import subprocess
import sys
from collections import Counter
from contextlib import closing

import pytest
import requests
from bs4 import BeautifulSoup
from hypothesis import given
from hypothesis import strategies as st

from pipeline.errors import UserError
from pipeline.review.rating import study as studies
from pipeline.review.rating.study import RANDOM, REFERENCE
from pipeline.stages.rate import Plan, score, serve
from pipeline.stages.remove import remove
from tests.pipeline.review.newsroom import HOSTILE, add_cover, add_run, key_of, publish, what_is
from tests.support.command import newsreel
from tests.support.states import set_state


class Rater:
    """Someone at a browser that runs no scripts."""

    def __init__(self, url, name):
        self.root = url.rstrip("/")
        self.session = requests.Session()
        self.session.trust_env = False  # No proxy.
        self.send(url, name=name)

    def send(self, url=None, **form):
        self.response = self.session.post(url or self.url, form)
        self.response.raise_for_status()
        self.url, self.page = self.response.url, BeautifulSoup(self.response.text, "lxml")

    def rate(self, *scores):
        self.send(**{f"total-{place}": score for place, score in enumerate(scores)})

    def rate_batch(self):
        """The titles that it had."""
        titles = []
        while self.page.select("#scores"):
            titles.append(self.title)
            self.rate(1, 1, 1)
        return titles

    def take_batch(self):
        self.send(self.root + self.page.form["action"])

    def pictures(self):
        addresses = (self.root + picture["src"] for picture in self.page.select("img"))
        return [what_is(self.session.get(address).content) for address in addresses]

    @property
    def title(self):
        return self.page.h1.text


@pytest.fixture
def articles(project, monkeypatch):
    """Six test articles, which make three batches."""
    monkeypatch.setattr(studies, "BATCH_ARTICLES", 2)
    publish(project, range(6), split="test")
    return [key_of(number) for number in range(6)]


def test_the_plan_follows_the_paper(project, start_rating):
    publish(project, range(70), split="test", cover_digest=add_cover(project, 0))
    for name in ("old", "a", "b"):
        add_run(project, name, {key_of(number): ("", 1) for number in range(70)})

    items = start_rating(articles=65).study.items

    assert Counter(item.batch for item in items) == {0: 30, 1: 30, 2: 5}
    shown = [({each.system for each in item.candidates}, item.batch) for item in items]
    assert all(len(systems) == 3 for systems, _ in shown)
    assert set().union(*(systems for systems, _ in shown)) == {REFERENCE, RANDOM, "a", "b"}
    assert {batch for systems, batch in shown if REFERENCE not in systems} <= {1, 2}
    assert not all(REFERENCE in systems for systems, _ in shown)


def test_a_score_goes_to_the_system_whose_picture_it_was(project, articles, start_rating):
    add_run(project, "secret-model", dict.fromkeys(articles, ("", 3)))
    serving = start_rating()
    rater = Rater(serving.url, "Ada")
    for item in serving.study.items[:2]:
        assert not any(word in rater.response.text for word in ("secret", "reference", "random"))
        pictures = rater.pictures()
        assert Counter(pictures) == Counter(
            "cover" if each.frame is None else each.frame for each in item.candidates
        )
        rater.rate(*(4 if picture == "cover" else picture for picture in pictures))

    scores = score(project, Plan()).scores
    assert scores[REFERENCE]["total"].values == [4, 4]
    assert scores["secret-model"]["total"].values == [3, 3]


def test_the_order_differs_among_raters(articles, start_rating):
    study = start_rating().study
    assert len({tuple(study.order(rater, 0)) for rater in range(200)}) == 6


def test_a_rater_resumes_by_name_on_a_new_server(articles, start_rating):
    first = Rater(start_rating().url, "Šárka")
    first.rate(1, 2, 3)
    first.session.post(f"{first.url}?stay", {"total-1": 0})

    again = Rater(start_rating().url, " šárka ")

    assert again.title == first.title
    checked = again.page.select("[checked]")
    assert [(each["name"], each["value"]) for each in checked] == [("total-1", "0")]


def test_all_rate_the_control_batch_and_then_share_the_rest(articles, start_rating):
    url = start_rating().url
    ada, bo = Rater(url, "Ada"), Rater(url, "Bo")
    control = ada.rate_batch()
    assert bo.rate_batch() == control
    ada.take_batch()
    bo.take_batch()
    assert len({*control, *ada.rate_batch(), *bo.rate_batch()}) == 6


def test_a_study_outlives_a_refresh_and_skips_what_is_gone(project, articles, start_rating):
    study = start_rating().study
    publish(project, range(6, 9), split="test")
    remove(project, [study.items[0].key])
    project.ledger.articles.update(study.items[1].key, cover_digest=add_cover(project, 4))

    serving = start_rating()
    rater = Rater(serving.url, "Ada")

    assert serving.study == study
    assert rater.title.startswith("End of the batch")
    assert rater.session.get(f"{rater.url}/items/0/pictures/0").status_code == 404
    assert b"Story" not in (project.root / "ratings/covers.sqlite").read_bytes()


def test_headlines_are_rated_with_their_video(project, articles, start_rating):
    add_run(project, "grammo-1", dict.fromkeys(articles, (HOSTILE, None)), target="title")
    rater = Rater(start_rating(kind="headlines").url, "Ada")
    headlines = [each.text for each in rater.page.select("h3")]
    assert sorted(headlines) == [HOSTILE, rater.title]
    part = rater.session.get(rater.root + rater.page.video["src"], headers={"Range": "bytes=4-7"})
    assert (part.status_code, part.content) == (206, b"ftyp")

    place = headlines.index(HOSTILE)
    rater.send(**{f"readability-{place}": 5, f"informativeness-{place}": 2})

    printed = str(score(project, Plan(kind="headlines"))).splitlines()
    assert printed[1].split() == ["grammo-1", "5.00", "±", "0.00", "2.00", "±", "0.00", "1"]


def test_results_need_their_secret_and_can_leave_raters_out(project, articles, start_rating):
    serving = start_rating()
    for name, scores in (("Ada", (4, 1)), ("Bo", (4, 1)), ("Cy", (1, 4))):
        rater = Rater(serving.url, name)
        for each in scores:
            rater.rate(each, each, each)

    def kappa(**query):
        page = rater.session.get(serving.results_url, params=query).text
        return BeautifulSoup(page, "lxml").select_one("#kappa").text

    assert (kappa(), kappa(without="Cy")) == ("-0.33", "1.00")
    table = rater.session.get(f"{serving.results_url}/ratings.csv?without=Cy").content
    raters = Counter(row["rater"] for row in csv.DictReader(table.decode("utf-8-sig").splitlines()))
    assert raters == {"Ada": 6, "Bo": 6}
    for path in ("results/guess", "results/č/ratings.csv"):
        assert rater.session.get(serving.url + path).status_code == 404
    assert score(project, Plan(), ["cy"]).mean_kappa == 1
    with pytest.raises(UserError, match="Those who have: Ada, Bo, Cy"):
        score(project, Plan(), ["Di"])


def test_names_and_titles_stay_text_in_the_csv(project, start_rating, tmp_path):
    publish(project, [0], split="test", title=HOSTILE)
    Rater(start_rating().url, "@SUM(A1),x").rate(0, 0, 0)
    score(project, Plan(), csv=tmp_path / "out.csv")
    row = next(csv.DictReader((tmp_path / "out.csv").read_text("utf-8-sig").splitlines()))
    assert (row["rater"], row["title"]) == ("'@SUM(A1),x", f"'{HOSTILE}")


def test_other_origins_and_bad_scores_store_nothing(project, articles, start_rating):
    rater = Rater(start_rating().url, "Ada")
    good = {"total-0": 1}
    for headers, form, status in [
        ({"Origin": "https://other.example"}, good, 403),
        ({"Origin": "null"}, good, 403),
        ({"Origin": f"{rater.root}0"}, good, 403),
        ({"Sec-Fetch-Site": "same-site"}, good, 403),
        ({"Host": "other.example", "Origin": "http://other.example"}, good, 403),
        ({}, {"total-0": 5}, 400),
        ({}, good | {"total-3": 1}, 400),
    ]:
        assert rater.session.post(rater.url, form, headers=headers).status_code == status
    unassigned = rater.url.replace("items/0", "items/5")
    assert rater.session.post(unassigned, good).status_code == 404
    assert rater.session.post(rater.root, {"name": " "}).status_code == 400
    assert not score(project, Plan()).raters
    assert rater.session.post(rater.url, good, headers={"Origin": rater.root}).ok


def test_no_request_is_a_server_error(articles, start_rating):
    client = start_rating().server.app.test_client()
    client.post("/", data={"name": "Ada"})
    part = st.sampled_from(["0", "1", "2", "-1", "9" * 20, "9" * 5000, "٣", "%00"])
    routes = ["", "/batches", "/items/{}", "/items/{}/video", "/items/{}/pictures/9{}", "?after={}"]
    form = st.dictionaries(st.sampled_from(["name", "total-0", "total-9"]), st.text() | part)

    @given(st.sampled_from(routes), st.tuples(st.just("1") | part, part, part), st.none() | form)
    def answer(route, parts, data):
        path = f"/raters/{{}}{route}".format(*parts)
        assert client.open(path, method="POST" if data else "GET", data=data).status_code < 500

    answer()


def test_back_leads_past_an_article_that_left(project, articles, start_rating):
    serving = start_rating()
    rater = Rater(serving.url, "Ada")
    rater.rate_batch()
    set_state(project, serving.study.items[1].key, "removed")
    rater.take_batch()
    assert rater.url.endswith("/items/2")
    assert rater.page.select("a[href$='/items/0']")


@pytest.mark.parametrize(
    ("plan", "message"),
    [
        (Plan(runs=["other"]), "There is no run other. The runs: mlask-1"),
        (Plan(runs=["mlask-1"]), "`newsreel evaluate` makes them"),
        (Plan(split="dev"), "None of the 0 samples of the dev split"),
        (Plan(name="../up"), "cannot name a study"),
    ],
)
def test_a_mistake_says_what_to_do_and_leaves_no_study(project, plan, message):
    publish(project, [0], split="test")
    add_run(project, "mlask-1")
    with pytest.raises(UserError, match=message), serve(project, plan, "127.0.0.1", 0):
        pass
    assert not list(project.root.glob("ratings/*"))


def test_a_study_is_never_redrawn_or_misread(project, articles, start_rating):
    taken = start_rating().server.port
    with pytest.raises(UserError, match="Start another with --study"):
        start_rating(articles=2)
    with pytest.raises(UserError, match="Set --port"), serve(project, Plan(), "127.0.0.1", taken):
        pass
    with closing(sqlite3.connect(project.root / "ratings/covers.sqlite")) as db:
        db.execute("PRAGMA user_version = 2")
    with pytest.raises(UserError, match="Upgrade newsreel"):
        start_rating()


def test_the_command_listens_on_loopback_and_a_kill_loses_nothing(project, articles):
    command = [sys.executable, "-m", "pipeline", "rate", "--data", project.root, "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            url = next(line for line in server.stdout if "For raters" in line).split()[-1]
            Rater(url, "Ada").rate(3, 3, 3)
        finally:
            server.send_signal(signal.SIGKILL)
    assert url.startswith("http://127.0.0.1:")
    printed = newsreel("rate", "--results", "--data", project.root).stdout
    assert "(reference)     3.00 ± 0.00  2.00 ± 0.00  1" in printed
