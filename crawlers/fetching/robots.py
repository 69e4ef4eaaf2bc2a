"""What a robots.txt says to this crawler: its rules, its delay and its content signals."""

import re
from collections.abc import Iterable, Iterator

from protego import Protego

from crawlers.errors import OptOutError

AGENT = "newsreel"
MAX_ROBOTS_BYTES = 512 * 1024  # RFC 9309, section 2.5.

# Content-Signal's wording, and that of the IETF's Content-Usage draft.
TRAINING_SIGNAL = re.compile(r"\b(?:ai-train|train-ai)\s*=\s*(y|n)(?:es|o)?\b", re.IGNORECASE)

# As lenient about spelling as Protego, which reads the rules.
_AGENT_LINE = re.compile(r"user[- ]?agent[\s:]*(?:\**([\w-]+)|(\*))?", re.IGNORECASE)
_RULE_LINE = re.compile(
    r"allow|di[as]|crawl[- ]delay|request[- ]rate|visit[- ]time|noindex|content-(?:signal|usage)",
    re.IGNORECASE,
)
_SIGNAL_LINE = re.compile(r"content-(?:signal|usage)\s*:\s*(/\S*)?", re.IGNORECASE)
_SITEMAP_LINE = re.compile(r"site-?maps?[\s:]+(\S.*)", re.IGNORECASE)


class Robots:
    def __init__(self, content: bytes) -> None:
        lines = _lines(content)
        groups = _groups(lines)
        rules = groups.get(AGENT, groups.get("*", []))
        # A group of our own that is silent on training does not lift what all are told.
        signals = [*_signals(rules)] or [*_signals(groups.get("*", []))]
        self._rules, self._signals = _matcher(rules), _matcher(signals)
        self.terms = (*rules, *signals)
        self.sitemaps = [named[1] for named in map(_SITEMAP_LINE.match, lines) if named]
        self.crawl_delay_s = self._rules.crawl_delay(AGENT) or 0

    def refusal(self, url: str) -> OptOutError | None:
        if not self._rules.can_fetch(url, AGENT):
            return OptOutError("robots_disallowed", "disallowed by robots.txt", url, is_policy=True)
        if not self._signals.can_fetch(url, AGENT):
            return OptOutError("content_signal", "ai-train=no in robots.txt", url, is_policy=True)
        return None


def _lines(content: bytes) -> list[str]:
    lines = content[:MAX_ROBOTS_BYTES].decode("utf-8-sig", errors="replace").splitlines()
    if len(content) > MAX_ROBOTS_BYTES:
        lines.pop()  # Cut short, `Disallow: /private` would close the whole site.
    return [line.partition("#")[0].strip() for line in lines]


def _groups(lines: Iterable[str]) -> dict[str, list[str]]:
    """The rules for this crawler and for `*`, where the file has such a group.

    Protego's own choice would take `News` for our name and miss `newsreel/1.0`, and it copies
    every rule for every name, which takes minutes on a long list of both.
    """
    groups: dict[str, list[str]] = {}
    addressees: set[str] | None = None
    has_rules = False
    for line in lines:
        if agent := _AGENT_LINE.match(line):
            if addressees is None or has_rules:
                addressees, has_rules = set(), False
            if (name := (agent[1] or agent[2] or "").lower()) in (AGENT, "*"):
                addressees.add(name)
                groups.setdefault(name, [])
        elif addressees is None and _SIGNAL_LINE.match(line):  # It precedes every group.
            groups.setdefault("*", []).append(line)
        elif _RULE_LINE.match(line):
            has_rules = True
            for name in addressees or ():
                groups[name].append(line)
    return groups


def _signals(rules: Iterable[str]) -> Iterator[str]:
    """Respelled as Allow and Disallow, so that Protego matches their paths."""
    for line in rules:
        if (field := _SIGNAL_LINE.match(line)) and (signal := TRAINING_SIGNAL.search(line)):
            yield f"{'Allow' if signal[1] in 'yY' else 'Disallow'}: {field[1] or '/'}"


def _matcher(rules: Iterable[str]) -> Protego:
    return Protego.parse("\n".join(["User-agent: *", *rules]))
