"""One SQLite file that holds the state of every article, and the reason for each rejection."""

from pipeline.ledger.articles import Article, article_key
from pipeline.ledger.database import Ledger
from pipeline.ledger.transitions import STATES, USABLE, Event, State

__all__ = ["STATES", "USABLE", "Article", "Event", "Ledger", "State", "article_key"]
