"""Writes the traceback of an unexpected exception to a file that is safe to attach to a report."""

import os
import re
import traceback
from pathlib import Path
from tempfile import NamedTemporaryFile

from pipeline.cli.temporary_root import get_original_directory

REDACTED = "[redacted]"
MIN_SECRET_LENGTH = 8  # Shorter values, such as "1" or "true", are flags.

_SECRET_VARIABLE = re.compile(r"TOKEN|SECRET|PASSWORD|KEY(_ID)?$", re.IGNORECASE)
# In each pattern, the secret follows group 1.
_SECRET_PATTERNS = (
    re.compile(r"(://)[^\s/]+(?=@)"),  # The user and password of a URL.
    re.compile(r"(://[^\s?]+\?)[^\s'\"]+"),  # The query of a URL, which may hold a signature.
    re.compile(r"((?:cookie|authorization)(?:['\"]\s*[:=,]|\s*[:=])).+", re.IGNORECASE),
)


def write_traceback_log(error: Exception) -> Path:
    """Return a new file of mode 0600 in TMPDIR, since DATA may be absent or read-only."""
    text = _redact_secrets("".join(traceback.format_exception(error)))
    with NamedTemporaryFile(
        prefix="newsreel-error-", suffix=".log", dir=get_original_directory(), delete=False
    ) as file:
        file.write(text.encode(errors="backslashreplace"))
    return Path(file.name)


def _redact_secrets(text: str) -> str:
    """A traceback has no local variables, but an exception's message may quote any value."""
    for name, value in os.environ.items():
        if _SECRET_VARIABLE.search(name) and len(value) >= MIN_SECRET_LENGTH:
            text = text.replace(value, REDACTED)
    for pattern in _SECRET_PATTERNS:
        text = pattern.sub(rf"\1{REDACTED}", text)
    return text
