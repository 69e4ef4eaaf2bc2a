"""Renders the pages. Every value is escaped, as crawled text and raters' names are untrusted."""

from base64 import b64encode
from functools import cache
from importlib.resources import files
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from pipeline.review.redaction import redact_message, redact_page_url


def render(template: str, **values: Any) -> str:
    return _environment().get_template(template).render(values)


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader(__package__),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "number": _number,
        "percent": lambda share: f"{100 * share:.3g}%",
        "clock": _clock,
        "redact_message": redact_message,
        "redact_page_url": redact_page_url,
        "inline": lambda jpeg: f"data:image/jpeg;base64,{b64encode(jpeg).decode()}",
    }
    # Escaping does not disarm a `javascript:` link.
    environment.tests["web_address"] = lambda url: str(url).startswith(("http://", "https://"))
    environment.globals["static_text"] = _static_text
    return environment


def _number(number: float, digits: int = 0) -> str:
    return f"{number:,.{digits}f}"


def _clock(seconds: float) -> str:
    minutes, second = divmod(round(seconds), 60)
    hour, minute = divmod(minutes, 60)
    return f"{hour}:{minute:02}:{second:02}" if hour else f"{minute}:{second:02}"


def _static_text(name: str) -> str:
    return files(__package__).joinpath("static", name).read_text(encoding="utf-8")
