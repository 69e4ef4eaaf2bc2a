"""Stops work before the disk is full."""

import errno
import shutil
from pathlib import Path

from crawlers.settings import MB, CrawlSettings


def require_space(folder: Path, settings: CrawlSettings, needed_bytes: int = 0) -> None:
    """Raises OSError with ENOSPC while there is still room to record what is finished."""
    free_mb = (shutil.disk_usage(folder).free - needed_bytes) / MB
    if free_mb < settings.min_free_mb:
        raise OSError(errno.ENOSPC, f"less than crawl.min_free_mb ({settings.min_free_mb:g}) left")
