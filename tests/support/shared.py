"""Real pages, media and golden values that lie beside the checkout, where there are any."""

from pathlib import Path

import pytest

SHARED = Path(__file__).resolve().parents[3] / "shared"

needs_shared = pytest.mark.skipif(
    not SHARED.is_dir(), reason="no shared folder beside the checkout"
)
