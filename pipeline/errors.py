"""The two ways in which work goes wrong: for the whole run, or for one article."""


class UserError(Exception):
    """Something that the user has to put right. The message says what, and how."""


class ArticleError(Exception):
    """One article cannot be used. It is recorded with its reason and the run goes on."""

    def __init__(self, reason: str, detail: str) -> None:
        super().__init__(reason, detail)
        self.reason = reason  # Stable: the ledger stores it and `status` counts by it.
        self.detail = detail

    def __str__(self) -> str:
        return f"{self.reason}: {self.detail}"
