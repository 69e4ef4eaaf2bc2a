"""Runs `extract_article` in Ray actors. Importing this package imports Ray."""

import sys
from importlib.util import find_spec

from pipeline.errors import UserError

if find_spec("ray") is None:
    if sys.version_info >= (3, 15):
        raise UserError(
            "runner=ray needs Python 3.14, because Ray has no build for 3.15 or later. Install "
            "newsreel with its ray extra on Python 3.14, or set runner=local."
        )
    raise UserError(
        "runner=ray needs the ray extra. Install it with `pip install 'newsreel[ray]'`."
    )
