"""Records what a stage made of each article, and counts it for the summary."""

import logging
from collections import Counter
from dataclasses import dataclass, field

from pipeline.errors import ArticleError, UserError
from pipeline.ledger import Article, Event, Ledger, State

log = logging.getLogger(__name__)

# The file is sound, but not what the dataset is for. Any other fault is a failure.
UNSUITABLE = ("no_video_stream", "video_too_short", "video_too_long", "video_too_large")
# These may be gone by the next night.
PASSING = (
    "decoder_hung",
    "decoder_crashed",
    "actor_lost",
    "video_file_missing",
    "cover_file_missing",
)

SYSTEMATIC_FROM = 5  # So many failures of one kind, with no success, are not the articles' fault.


class AllFailedError(UserError):
    """Every article of a stage failed for one reason."""

    def __init__(self, message: str, outcomes: Outcomes) -> None:
        super().__init__(message)
        self.outcomes = outcomes


@dataclass(slots=True)
class Outcomes:
    passed: int = 0
    dropped: Counter[tuple[State, str]] = field(default_factory=Counter)
    example: str = ""

    def drop(self, ledger: Ledger, article: Article, error: ArticleError) -> None:
        event = Event.REJECT if error.reason in UNSUITABLE else Event.FAIL
        self.record(ledger, article, event, error.reason, error.detail)
        if event is Event.FAIL:
            ledger.articles.update(article.key, attempts=article.attempts + 1)
            log.warning("%s failed: %s", article.source_id, error)
            self.example = error.detail

    def record(
        self,
        ledger: Ledger,
        article: Article,
        event: Event,
        reason: str,
        detail: str,
        original_key: str | None = None,
    ) -> None:
        ledger.articles.apply(event, article.key, reason, detail, original_key)
        self.dropped[event.state, reason] += 1

    def raise_if_all_failed(self, ledger: Ledger) -> None:
        if self.passed or len(self.dropped) != 1:
            return
        [((state, reason), count)] = self.dropped.items()
        is_first_run = not ledger.articles.count("accepted", "extracted", "packed")
        if state == "failed" and (count >= SYSTEMATIC_FROM or is_first_run):
            raise AllFailedError(
                f"Every article ({count:,}) failed with {reason}, such as: {self.example}. "
                "Put that right, then run `newsreel features --retry`.",
                self,
            )

    def describe(self, verb: str) -> str:
        drops = (
            f"{count:,} {state} ({reason})" for (state, reason), count in self.dropped.most_common()
        )
        return ", ".join([f"{self.passed:,} {verb}", *drops])
