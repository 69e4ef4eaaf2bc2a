"""The table of states and transitions, as the ledger applies it."""

from contextlib import closing
from pathlib import Path

import pytest

from pipeline.ledger import STATES, Article, Event, Ledger
from pipeline.ledger.transitions import COPY_OF_REMOVED, TransitionError

PHASES = {state: (state, None) for state in STATES} | {
    "opted_out": ("rejected", "noai"),
    "barred": ("rejected", COPY_OF_REMOVED),
}


@pytest.mark.parametrize("phase", PHASES)
def test_ledger_allows_exactly_the_listed_events(phase):
    state, reason = PHASES[phase]
    with closing(Ledger(Path(":memory:"))) as ledger:
        for event in Event:
            fields = {"key": event.name, "origin": "crawl", "source_id": event.name}
            ledger.articles.add(Article(state=state, reason=reason, **fields))
            assert ledger.articles.require(event.name).phase == phase
            if phase in event.sources:
                ledger.articles.apply(event, event.name)
            else:
                with pytest.raises(TransitionError, match=f"{event.name} is not allowed"):
                    ledger.articles.apply(event, event.name)
            expected = event.state if phase in event.sources else state
            assert ledger.articles.require(event.name).state == expected


@pytest.mark.parametrize(
    ("phase", "expected"),
    [
        ("removed", {"REMOVE"}),
        ("barred", {"BAR_COPY", "REMOVE"}),
        (
            "opted_out",
            {"OPT_OUT", "LIFT_OPT_OUT", "LIFT_OPT_OUT_WITHOUT_MEDIA", "BAR_COPY", "REMOVE"},
        ),
    ],
)
def test_no_other_event_brings_an_article_back(phase, expected):
    assert {event.name for event in Event if phase in event.sources} == expected


def test_manual_lists_every_event():
    page = (Path(__file__).parents[2] / "docs/life-cycle.md").read_text()
    assert [event.name for event in Event if f"`{event.name}`" not in page] == []
