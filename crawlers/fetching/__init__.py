"""The one way to the network. Pages, listings and media all pass the same guards and manners."""

from crawlers.fetching.client import Client, Validators, run_client
from crawlers.fetching.policy import Policy
from crawlers.fetching.transfer import Transfer, header

__all__ = ["Client", "Policy", "Transfer", "Validators", "header", "run_client"]
