"""Lays the file and `--set` over what DATA remembers, and words the mistakes in them."""

import difflib
import reprlib
import tomllib
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial, reduce
from pathlib import Path
from typing import Any, get_args, get_origin

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from pipeline.config.schema import Config, RefreshSettings, pin_weights
from pipeline.errors import UserError

type Layer = Mapping[str, Any]

# In place of pydantic's words, which are Python's and not TOML's.
_EXPECTED = {
    "tuple_type": 'a list, such as ["a", "b"]',
    "string_type": "a text in quotes, such as '\"2024\"' in a shell",
    "model_type": "a section with keys of its own",
    "dict_type": "a section with keys of its own",
    "date_from_datetime_parsing": "a date, such as 2024-01-31",
    "date_from_datetime_inexact": "a date, such as 2024-01-31",
}


def load_config(
    file: Path | None = None,
    overrides: Sequence[str] = (),
    remembered: Layer | None = None,
    ignored_file_keys: Collection[str] = (),
) -> Config:
    """Later layers win: the defaults, `remembered`, the file, then each `key=value`."""
    try:
        file_layer = _drop_keys(_read_file(file), ignored_file_keys) if file else {}
        layers = [file_layer, *map(_parse_override, overrides)]
        return Config.model_validate(reduce(_merge, layers, remembered or {}))
    except ValidationError as error:
        raise UserError(" ".join(map(_explain, error.errors()))) from None
    except (RecursionError, OverflowError) as error:
        raise UserError("A setting is nested too deeply, or holds too large a number.") from error


def load_failure_hook(file: Path | None, overrides: Sequence[str]) -> RefreshSettings:
    """Only `refresh.on_failure` and its timeout. An invalid layer or value is skipped.

    The night may have failed for a mistake in another setting, and that must be reported too.
    """
    readers = [partial(_read_file, file)] if file else []
    readers += [partial(_parse_override, override) for override in overrides]
    settings: Layer = {}
    for read_layer in readers:
        for name in ("on_failure", "on_failure_timeout_s"):
            with suppress(UserError, ValidationError, RecursionError, OverflowError):
                section = read_layer().get("refresh")
                if isinstance(section, dict) and name in section:
                    merged = _merge(settings, {name: section[name]})
                    RefreshSettings.model_validate(merged)
                    settings = merged
    return RefreshSettings.model_validate(settings)


def _drop_keys(layer: Layer, keys: Collection[str]) -> Layer:
    """Each of `keys` has the form `section.name`."""
    return {
        section: {name: value for name, value in values.items() if f"{section}.{name}" not in keys}
        if isinstance(values, dict)
        else values
        for section, values in layer.items()
    }


def _read_file(file: Path) -> Layer:
    try:
        layer = tomllib.loads(file.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise UserError(f"Cannot read the configuration {file}: {error.strerror}.") from error
    except UnicodeDecodeError as error:
        raise UserError(f"{file} is not UTF-8, as TOML requires. Save it as UTF-8.") from error
    except ValueError as error:
        raise UserError(f"{file} is not valid TOML: {error}.") from error
    match layer:
        case {"extract": {"weights": dict(weights)}}:  # Their paths start at the file's folder.
            weights |= {name: pin_weights(str(each), file.parent) for name, each in weights.items()}
    return layer


def _parse_override(override: str) -> Layer:
    key, equals, text = (part.strip() for part in override.partition("="))
    if not key or not equals:
        raise UserError(f"--set takes key=value, such as filter.language=cs, not {override!r}.")
    try:
        (value,) = tomllib.loads(f"value = {text}").values()
    except ValueError:
        value = text
    return reduce(lambda inner, name: {name: inner}, reversed(_split_key(key)), value)


def _split_key(key: str) -> list[str]:
    """Names that the user chooses may hold dots: sites.novinky.cz.language has three parts."""
    match key.split("."):
        case ["sites", *name, field] if name:
            return ["sites", ".".join(name).strip('"'), field]
        case ["extract", "weights", *name] if name:
            return ["extract", "weights", ".".join(name).strip('"')]
        case parts:
            return parts


def _merge(lower: Layer, upper: Layer) -> Layer:
    """An empty value unsets its key, since TOML has no null."""
    merged = dict(lower)
    for key, value in upper.items():
        below = lower.get(key)
        if isinstance(value, dict):
            merged[key] = _merge(below if isinstance(below, dict) else {}, value)
        elif value == "":
            merged.pop(key, None)
        else:
            merged[key] = value
    return merged


def _explain(error: ErrorDetails) -> str:
    key = ".".join(str(part) for part in error["loc"] if part != "[key]")
    match error["type"]:
        case "extra_forbidden":
            value = error["input"]
            while isinstance(value, dict) and value:  # Name the whole key, not its first part.
                name, value = next(iter(value.items()))
                key += f".{name}"
            return f"Unknown setting {key}. Did you mean {_nearest_key(key, error['loc'])}?"
        case "missing":
            return f"{key} must be set."
        case "value_error":
            return f"{key}: {str(error['ctx']['error']).rstrip('.')}."
        case kind:
            rule = f" must be {_EXPECTED[kind]}" if kind in _EXPECTED else f": {error['msg']}"
            is_secret = "cookie" in f"{key} {error['input']}"
            return key + rule + ("." if is_secret else f", not {reprlib.repr(error['input'])}.")


def _nearest_key(key: str, location: tuple[int | str, ...]) -> str:
    name = str(location[1]) if len(location) > 2 else "NAME"
    known = list(_keys(Config, name))
    misplaced = [other for other in known if other.endswith(f".{key.rpartition('.')[2]}")]
    return difflib.get_close_matches(key.lower(), misplaced or known, n=1, cutoff=0)[0]


def _keys(model: type[BaseModel], name: str) -> Iterator[str]:
    """Every dotted key, with `name` standing for the names that users choose."""
    for key, field in model.model_fields.items():
        kind = field.annotation
        if get_origin(kind) is dict:
            key, kind = f"{key}.{name}", get_args(kind)[1]
        if isinstance(kind, type) and issubclass(kind, BaseModel):
            yield from (f"{key}.{inner}" for inner in _keys(kind, name))
        else:
            yield key
