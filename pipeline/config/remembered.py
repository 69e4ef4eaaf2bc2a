"""Which settings DATA remembers, and which commands may change them."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from pipeline.config.loading import Layer, load_config
from pipeline.config.schema import Config, RefreshSettings

log = logging.getLogger(__name__)

type Command = Literal["crawl", "import", "filter", "extract", "pack", "features", "refresh"]

GRACE_KEY = "refresh.opt_out_grace_days"


def _list_keys(*sections: str) -> frozenset[str]:
    defaults = Config().model_dump(include=set(sections))
    return frozenset(f"{section}.{name}" for section, names in defaults.items() for name in names)


_BUILD_KEYS = _list_keys("filter", "extract", "split", "pack", "storage")
REMEMBERED_KEYS = _BUILD_KEYS | {"crawl.contact", GRACE_KEY}


@dataclass(frozen=True, slots=True)
class Usage:
    keys: frozenset[str] = frozenset()  # Besides GRACE_KEY, which every writer uses.
    remembers_overrides: bool = False  # Of any remembered key, for the commands that follow it.


_USAGES: dict[Command | None, Usage] = {
    "crawl": Usage(_list_keys("filter") | {"crawl.contact"}, remembers_overrides=True),
    "import": Usage(frozenset({"filter.profile"}), remembers_overrides=True),
    "filter": Usage(_list_keys("filter")),
    "extract": Usage(_list_keys("extract") | {"filter.profile", "filter.max_video_s"}),
    "pack": Usage(_list_keys("filter", "split", "pack", "storage")),
    "features": Usage(_BUILD_KEYS),
    "refresh": Usage(REMEMBERED_KEYS, remembers_overrides=True),
    None: Usage(),
}


def load_writer_config(
    file: Path | None,
    overrides: Sequence[str],
    remembered: Layer,
    command: Command | None,
    *,
    has_articles: bool,
) -> Config:
    """Like `load_config`, but `file` sets only the remembered keys that `command` uses.

    Once DATA has articles, only an override that is remembered shortens the grace period.
    """
    usage = _USAGES[command]
    config = load_config(file, overrides, remembered)  # Also validates the keys that are ignored.
    requested_days = config.refresh.opt_out_grace_days
    config = load_config(file, overrides, remembered, REMEMBERED_KEYS - usage.keys | {GRACE_KEY})
    if not has_articles:
        min_days = 0.0
    elif usage.remembers_overrides:
        min_days = config.refresh.opt_out_grace_days
    else:
        min_days = get_grace_days(remembered)
    if requested_days < min_days:
        log.warning(
            "warning: %s stays at %g. To shorten it, run `newsreel refresh --set %s=%g` once.",
            *(GRACE_KEY, min_days, GRACE_KEY, requested_days),
        )
    return replace_grace_days(config, max(requested_days, min_days))


def get_grace_days(remembered: Layer) -> float:
    return RefreshSettings.model_validate(remembered.get("refresh", {})).opt_out_grace_days


def replace_grace_days(config: Config, days: float) -> Config:
    refresh = config.refresh.model_copy(update={"opt_out_grace_days": float(days)})
    return config.model_copy(update={"refresh": refresh})


def merge_used_settings(remembered: Layer, config: Config, command: Command) -> dict[str, Any]:
    """What DATA remembers after `command` has succeeded with `config`.

    Defaults are included, so that a release with other defaults builds the same dataset.
    """
    usage = _USAGES[command]
    values = config.model_dump(mode="json")
    merged = {section: dict(settings) for section, settings in remembered.items()}
    for key in sorted(REMEMBERED_KEYS if usage.remembers_overrides else usage.keys | {GRACE_KEY}):
        section, name = key.split(".")
        merged.setdefault(section, {})[name] = values[section][name]
    return merged
