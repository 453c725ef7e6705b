"""Where the read cache and the price list's answers are kept."""

import os
from pathlib import Path

import platformdirs


def path(name: str) -> Path | None:
    """A place in the user's cache folder. None if there is none, or it is off."""
    if os.environ.get("CACHEGAP_NO_CACHE", "") not in ("", "0"):
        return None
    try:
        return platformdirs.user_cache_path("cachegap", appauthor=False) / name
    except RuntimeError:  # a user without a home
        return None
