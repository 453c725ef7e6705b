"""Files and folders in, one request table out."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from cachegap.table import Data


def load(*paths: str | Path) -> Data:
    """Read Parquet request tables."""
    import pandas as pd

    from cachegap.table import Data, assemble

    return Data(*assemble([pd.read_parquet(path) for path in paths]))
