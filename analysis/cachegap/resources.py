"""Where the notebooks, prose and bundled data are."""

from pathlib import Path

import pandas as pd

_PACKAGE = Path(__file__).resolve().parent
# A wheel carries them inside the package; a checkout keeps them at its top.
ROOT = _PACKAGE / "_source" if (_PACKAGE / "_source").is_dir() else _PACKAGE.parents[1]


def published(name: str) -> pd.DataFrame:
    """One of the tables in `data/`."""
    return pd.read_csv(ROOT / "data" / f"{name}.csv")
