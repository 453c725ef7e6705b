"""Where the notebooks, prose and bundled data are."""

import hashlib
from functools import cache
from importlib.metadata import version
from pathlib import Path

import pandas as pd

_PACKAGE = Path(__file__).resolve().parent
# A wheel carries them inside the package; a checkout keeps them at its top.
ROOT = _PACKAGE / "_source" if (_PACKAGE / "_source").is_dir() else _PACKAGE.parents[1]


def published(name: str) -> pd.DataFrame:
    """One of the tables in `data/`."""
    return pd.read_csv(ROOT / "data" / f"{name}.csv")


@cache
def digest() -> bytes:
    """A hash of the code, the notebooks, the summaries and the list prices."""
    total = hashlib.sha256(version("genai-prices").encode())
    for folder, pattern in (
        (_PACKAGE, "**/*.py"),
        (ROOT / "notebooks", "*.md"),
        (ROOT / "data", "**/*.csv"),
    ):
        for path in sorted(folder.glob(pattern), key=Path.as_posix):
            parts = path.relative_to(folder).parts
            hidden = any(part.startswith(".") for part in parts)
            if path.is_file() and not hidden:
                total.update(path.read_bytes().replace(b"\r\n", b"\n"))
    return total.digest()
