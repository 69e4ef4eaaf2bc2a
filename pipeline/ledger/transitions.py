"""An article's life cycle: every state, and every event that changes one.

The ledger changes a state only through this table, and refuses a transition that it does not list.
"""

from enum import Enum, unique
from typing import Literal, get_args

type State = Literal[
    "found",  # Its text passes the rules; a crawl has yet to download its media.
    "fetched",  # Awaits `filter`.
    "accepted",  # Awaits `extract`.
    "extracted",  # Awaits `pack`.
    "packed",
    "rejected",  # By a rule, as a duplicate, or in one of the two phases below.
    "failed",  # A download or a file is broken.
    "removed",  # By the user. Final.
]
# The state, except that two kinds of rejection have transitions of their own.
type Phase = State | Literal["opted_out", "barred"]

STATES: tuple[State, ...] = get_args(State.__value__)
PRESUMED_OPT_OUT = "presumed_opt_out"  # After a restore, which cannot know the signal.
OPT_OUT_REASONS = (
    "robots_disallowed",
    "content_signal",
    "tdm_reservation",
    "noai",
    PRESUMED_OPT_OUT,
)
COPY_OF_REMOVED = "copy_of_removed"

USABLE: tuple[State, ...] = ("fetched", "accepted", "extracted", "packed")
_OPEN: tuple[Phase, ...] = ("found", *USABLE, "rejected", "failed")


@unique
class Event(Enum):
    """Each value is the resulting state, then the phases in which the event can occur."""

    # The way into the dataset.
    REQUEST_MEDIA = "found", _OPEN
    STORE_REVISION = "fetched", _OPEN
    ACCEPT = "accepted", ("fetched",)
    EXTRACT = "extracted", ("accepted",)
    PACK = "packed", ("extracted", "packed")

    # Work that is done again. None of these deletes a file.
    FILTER_AGAIN = "fetched", ("accepted", "extracted", "packed", "rejected", "failed")
    EXTRACT_AGAIN = "accepted", ("extracted", "packed", "rejected")
    PACK_AGAIN = "extracted", ("packed", "rejected")

    # Reversible ways out of the dataset.
    REJECT = "rejected", _OPEN
    FAIL = "failed", ("found", "fetched", "accepted", "rejected", "failed")
    OPT_OUT = "rejected", (*_OPEN, "opted_out")
    LIFT_OPT_OUT = "fetched", ("opted_out",)
    LIFT_OPT_OUT_WITHOUT_MEDIA = "found", ("opted_out",)

    # Final ways out. Only these, and a confirmed opt-out, lead to an erasure.
    BAR_COPY = "rejected", (*_OPEN, "opted_out", "barred")
    REMOVE = "removed", (*_OPEN, "opted_out", "barred", "removed")

    def __init__(self, state: State, sources: tuple[Phase, ...]) -> None:
        self.state = state
        self.sources = sources

    @property
    def guard_sql(self) -> str:
        """The condition that an article's phase allows the event."""
        return f"{PHASE_SQL} IN ({', '.join(map(repr, self.sources))})"

    @property
    def update_sql(self) -> str:
        """Applies the event wherever it is allowed, keeping reasons. Append `AND` to narrow it."""
        return f"UPDATE articles SET state = '{self.state}' WHERE {self.guard_sql}"


class TransitionError(Exception):
    """The code applied an event in a phase that does not allow it."""


def get_phase(state: State, reason: str | None) -> Phase:
    if state == "rejected" and reason == COPY_OF_REMOVED:
        return "barred"
    return "opted_out" if state == "rejected" and reason in OPT_OUT_REASONS else state


PHASE_SQL = f"""CASE WHEN state != 'rejected' THEN state
    WHEN reason = '{COPY_OF_REMOVED}' THEN 'barred'
    WHEN reason IN {OPT_OUT_REASONS} THEN 'opted_out' ELSE state END"""
