"""Where compiled kernels, parsed annotation and downloads are kept."""

import os
from pathlib import Path

import platformdirs


def get_cache_directory(*parts: str) -> Path:
    """Return a directory under `METHYLENS_CACHE` or the user's cache. It may not exist yet."""
    root = os.environ.get("METHYLENS_CACHE") or platformdirs.user_cache_dir("methylens")
    return Path(root, *parts)
