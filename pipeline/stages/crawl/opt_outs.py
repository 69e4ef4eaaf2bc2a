"""Unpublishes the articles of one site that opt out, and brings them back when that is lifted."""

import logging
import time
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from itertools import takewhile

from crawlers.addresses import unsigned
from crawlers.errors import OptOutError
from crawlers.fetching import Policy
from crawlers.media import MediaCheck
from pipeline.ledger import Article, Event
from pipeline.ledger.opt_outs import URL_FIELDS, Signal, Source, Subject
from pipeline.project import Project
from pipeline.stages.crawl.rechecks import Rechecks

log = logging.getLogger(__name__)

# So many responses, with none to the contrary, speak for every article under their common URL
# prefix. Asking each page of a large archive would take longer than a night.
MIN_RESPONSES_FOR_SCOPE = 20

type Scope = tuple[Subject, str]  # With a URL prefix.


def _get_scopes(signals: Sequence[Signal]) -> list[Scope]:
    return [(signal.subject, signal.url) for signal in signals if signal.source == "inferred"]


def _find_common_directory(urls: Iterable[str]) -> str:
    """With its final slash. Empty if the URLs have different origins."""
    columns = zip(*(url.split("/")[:-1] for url in urls), strict=False)
    segments = [column[0] for column in takewhile(lambda each: len(set(each)) == 1, columns)]
    return "/".join([*segments, ""]) if len(segments) > 2 else ""


class OptOutTracker:
    def __init__(self, project: Project, site: str, rechecks: Rechecks) -> None:
        self.unpublished_count = 0
        self._ledger = project.ledger
        self._table = project.ledger.opt_outs
        self._grace_s = project.config.refresh.grace_s
        self._site = site
        self._rechecks = rechecks
        self._started_s = time.time()
        # This run's responses for stored articles: new opt-outs by key, and URLs without one.
        self._new_opt_outs: dict[Subject, dict[str, str]] = defaultdict(dict)
        self._clean_urls: dict[Subject, set[str]] = defaultdict(set)
        # This run's evidence on the scopes that were inferred.
        self._lifted_scopes: set[Scope] = set()
        self._standing_scopes: set[Scope] = set()

    def record(
        self, key: str, subject: Subject, error: OptOutError, *, is_other_page: bool = False
    ) -> None:
        """The article's page, video or cover was found opted out.

        With `is_other_page`, its URL showed something else. That unpublishes, but confirms nothing.
        """
        article = self._ledger.articles.require(key)
        response: Source = "other_page" if is_other_page else "response"
        source: Source = "policy" if error.is_policy else response
        if not self._add_signal(Signal(key, subject, source, error.url), error):
            self._standing_scopes.update(_get_scopes(self._table.list_signals(key)))
            if source != "other_page":
                self._confirm(article)
        elif article.raw_video:
            self._new_opt_outs[subject][key] = getattr(article, URL_FIELDS[subject]) or error.url
            if len(self._new_opt_outs[subject]) >= MIN_RESPONSES_FOR_SCOPE:
                self._infer_scope(subject, error)
            self._rechecks.widen(to_media=subject != "page")

    def record_clean_page(self, url: str) -> None:
        self._clean_urls["page"].add(url)

    def lift_after_visit(
        self, article: Article, checks: Mapping[str, MediaCheck], *, is_other_page: bool = False
    ) -> Article:
        """The article's URL had no opt-out, nor had the media in `checks`.

        With `is_other_page`, it did not show the story, whose own header or tag therefore stands.
        """
        urls = {subject: getattr(article, field) for subject, field in URL_FIELDS.items()}
        checks = {**checks, urls["page"]: MediaCheck(is_served=True)}
        for subject, url in urls.items():
            if url in checks and checks[url].is_served:
                self._clean_urls[subject].add(url)
        if article.phase != "opted_out":
            return article

        def is_lifted(signal: Signal) -> bool:
            if is_other_page and (signal.subject, signal.source) == ("page", "response"):
                return False
            check = checks.get(url := urls[signal.subject])
            # A file that is gone says nothing of its header, but its host's policy was read.
            is_own_policy = signal.source == "policy" and unsigned(signal.url) == unsigned(
                url or ""
            )
            return check is not None and (check.is_served or is_own_policy)

        signals = self._table.list_signals(article.key)
        self._lift_signals(article, [signal for signal in signals if is_lifted(signal)])
        return self._ledger.articles.require(article.key)

    def lift_all_signals(self, key: str) -> None:
        """For an article with no stored media, once none of its URLs has objected."""
        if signals := self._table.list_signals(key):
            self._lift_signals(self._ledger.articles.require(key), signals)

    def apply_page_policy(self, key: str, error: OptOutError) -> None:
        self._add_signal(Signal(key, "page", "policy", error.url), error)

    def apply_policy(self, origin: str, policy: Policy) -> None:
        """Apply a changed policy to the stored media, and lift what it no longer closes."""
        for subject in ("video", "cover"):
            for key, url, _ in self._table.find_stored_urls(self._site, subject, f"{origin}/"):
                # Not `reservation`: the file's own header may overrule it, so a recheck decides.
                if error := policy.refusal(url):
                    self._add_signal(Signal(key, subject, "policy", url), error)
        for signal in self._table.find_signals(self._site, "policy", f"{origin}/"):
            if not (policy.refusal(signal.url) or policy.reservation(signal.url)):
                self._delete_signal(signal)

    def lift_scopes(self) -> None:
        """Call it once the rechecks are done. A scope goes if its own evidence has gone."""
        while self._lifted_scopes:
            if (scope := self._lifted_scopes.pop()) not in self._standing_scopes:
                self._lift_scope(scope)

    def _add_signal(self, signal: Signal, error: OptOutError) -> bool:
        """Whether it unpublished the article."""
        if self._ledger.articles.require(signal.key).phase not in Event.OPT_OUT.sources:
            return False
        self._ledger.articles.apply(Event.OPT_OUT, signal.key, error.reason, error.detail)
        is_new = self._table.add_signal(signal)
        self.unpublished_count += is_new
        return is_new

    def _delete_signal(self, signal: Signal) -> None:
        if not self._table.delete_signal(signal):
            return
        article = self._ledger.articles.require(signal.key)
        if article.phase == "opted_out":  # And not removed since.
            event = Event.LIFT_OPT_OUT if article.raw_video else Event.LIFT_OPT_OUT_WITHOUT_MEDIA
            self._ledger.articles.apply(event, signal.key)
            self._ledger.erasure.cancel(signal.key)

    def _confirm(self, article: Article) -> None:
        """A sighting in a later run, after the grace period, makes the erasure due."""
        since_s = self._table.get_start_time(article.key)
        is_overdue = since_s and since_s < min(self._started_s, time.time() - self._grace_s)
        if is_overdue and (article.title or article.raw_video):
            self._ledger.erasure.begin([article.key])

    def _infer_scope(self, subject: Subject, error: OptOutError) -> None:
        urls_by_key = self._new_opt_outs.pop(subject)
        prefix = _find_common_directory(urls_by_key.values())
        if not prefix and subject != "page":
            return  # Several hosts of media have nothing in common, unlike those of one site.
        if any(url.startswith(prefix) for url in self._clean_urls[subject]):
            return
        log.info("%s: %s applies to every %s under %s", self._site, error.reason, subject, prefix)
        inferred = OptOutError(error.reason, error.signal, f"{prefix}*")
        for key, _, is_opted_out in self._table.find_stored_urls(self._site, subject, prefix):
            if key in urls_by_key or not is_opted_out:
                self._add_signal(Signal(key, subject, "inferred", prefix), inferred)
        self._standing_scopes.add((subject, prefix))

    def _lift_signals(self, article: Article, signals: Sequence[Signal]) -> None:
        """What was lifted for one article may have been lifted for all."""
        for signal in signals:
            self._delete_signal(signal)
        if signals:
            self._rechecks.queue_opt_outs(article.reason)
        # An article that was only inferred may never have opted out, so it is no evidence.
        if any(signal.source != "inferred" for signal in signals):
            self._lifted_scopes.update(_get_scopes(signals))

    def _lift_scope(self, scope: Scope) -> None:
        """An article whose own response was seen to opt out still needs its own visit."""
        for signal in self._table.find_signals(self._site, "inferred", scope[1]):
            if (signal.subject, signal.url) == scope:
                self._delete_signal(signal)
                if self._ledger.articles.require(signal.key).state == "fetched":
                    self._rechecks.cancel(signal.key)
