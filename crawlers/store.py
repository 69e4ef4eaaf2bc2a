"""What a crawl asks of whoever keeps its state and decides which articles are wanted."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Literal, Protocol

from crawlers.errors import FetchError, OptOutError
from crawlers.fetching import Policy, Validators
from crawlers.listings import Entry
from crawlers.media import MediaCheck, MediaFetcher
from crawlers.reading import Article

type Outcome = Literal["no_video", "duplicate", "not_modified"]


@dataclass(frozen=True, slots=True, kw_only=True)
class Target:
    """A page that is due for a visit."""

    url: str
    validators: Validators
    is_linked: bool = False  # Nothing but a link led to it.
    is_known: bool = False  # It has been an article before.
    is_stored: bool = False  # Its story is wanted even if the page no longer has a video.
    video_url: str | None = None  # From a video sitemap, for a page whose player hides it.
    video_duration_s: float | None = None
    stored_media: tuple[str, ...] = ()  # Where its article's video and cover came from.
    is_media_due: bool = False  # Their headers are to be asked for again.


@dataclass(frozen=True, slots=True, kw_only=True)
class Story:
    """A page with a video of its own, or the page of a target that `is_stored`."""

    url: str  # Its canonical address.
    article: Article
    validators: Validators
    site_language: str | None  # Of the site's entry, or else of its home page.
    page_language: str | None
    opt_out: OptOutError | None
    overrules_tdmrep: bool = False
    media_checks: Mapping[str, MediaCheck] = field(default_factory=dict)  # By `stored_media`.


@dataclass(frozen=True, slots=True, kw_only=True)
class Reading:
    """The last reading of a sitemap or feed that lists pages only."""

    modified_s: int | None  # As its index dated it.
    validators: Validators
    digest: str
    is_recheck_due: bool = False


class Store(Protocol):
    """The state of one site. It holds the queue too, so that a killed crawl loses nothing."""

    def home(self, url: str) -> Target:
        """Note the page that the crawl starts from, which is visited in every run."""

    def add_listed(self, entries: Iterable[Entry]) -> None:
        """Queue the pages that are new, or that changed since their last visit."""

    def add_linked(self, source: Target, urls: Iterable[str]) -> None:
        """Queue the pages that are new."""

    def drop_links(self) -> None:
        """Forget the queued pages that only links led to."""

    def take(self, *, follow_links: bool) -> Target | None:
        """The next page to visit, each at most once in a run."""

    def is_satisfied(self) -> bool:
        """Whether this run wants no more articles."""

    def wants_listing(self, entry: Entry) -> bool:
        """Whether a sitemap with these dates could name a wanted article."""

    def last_reading(self, url: str) -> Reading | None: ...

    def record_reading(self, url: str, reading: Reading) -> None: ...

    def origins(self) -> list[str]:
        """Those that articles were taken from."""

    def review(self, origin: str, policy: Policy) -> None:
        """Apply an origin's rules to the articles that were taken from it earlier."""

    def has_article(self, url: str) -> bool: ...

    def record(self, target: Target, outcome: Outcome, validators: Validators) -> None:
        """Note a visit that gave no story."""

    def record_failure(self, target: Target, error: FetchError) -> None: ...

    async def take_in(self, target: Target, story: Story, media: MediaFetcher) -> bool:
        """Decide on a story, fetch its media if it is wanted, and say if it is a new find."""
