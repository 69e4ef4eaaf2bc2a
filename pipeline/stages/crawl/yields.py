"""Notices when a site stops giving articles, as after a redesign."""

from collections import Counter

COLLAPSED_SHARE = 0.25  # Of the usual yield.
MAX_CHANCE = 0.03  # That a healthy site gives no article at all from as many pages.
MIN_LOST = 3


class Yield:
    """Counts the pages that were read. One that could not be fetched says nothing."""

    def __init__(self) -> None:
        self._new: Counter[tuple[bool, bool]] = Counter()
        self._old: Counter[bool] = Counter()

    def add_new(self, *, is_listed: bool, is_good: bool) -> None:
        self._new[is_listed, is_good] += 1

    def add_old(self, *, is_good: bool) -> None:
        """A page that held a usable article was read again."""
        self._old[is_good] += 1

    def of_new_pages(self, *, has_listings: bool) -> tuple[int, int]:
        """Pages and articles. Beside listings, links lead mostly to tags and menus."""
        articles = self._new[True, True] + self._new[False, True]
        return articles + self._new[has_listings, False], articles

    def collapse(
        self, pages: int, articles: int, past_pages: int, past_articles: int
    ) -> str | None:
        """What is amiss, if anything is."""
        advice = "Its pages may have changed: try `newsreel inspect URL` on one that has a video."
        usual = past_articles / (past_pages + 1)
        if (1 - usual) ** pages < MAX_CHANCE and articles < COLLAPSED_SHARE * usual * pages:
            found = f"{articles} of {pages:,} new pages gave an article, against {usual:.0%} before"
            return f"The yield has collapsed: {found}. {advice}"
        kept, lost = self._old[True], self._old[False]
        if lost >= MIN_LOST and kept < COLLAPSED_SHARE * (kept + lost):
            found = f"{lost} of {kept + lost} earlier articles can no longer be read"
            return f"The yield has collapsed: {found}. {advice}"
        return None
