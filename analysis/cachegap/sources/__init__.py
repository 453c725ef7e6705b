"""Files and folders in, one request table out. `loading` has the steps."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

from cachegap.schema import ReadOptions

if TYPE_CHECKING:
    from pandas import DataFrame

    from cachegap.table import Data


def load(
    *paths: str | Path | DataFrame,
    options: ReadOptions = ReadOptions(),  # noqa: B008 (it is frozen)
    progress: bool = False,
    preload: Iterable[str] = (),
) -> Data:
    """Read any mix of homes, folders, logs, tables, archives, gap files and DataFrames.

    With no paths, read the user's own agent logs. `progress` shows a bar on standard
    error during a long read. The modules named in `preload` are imported while other
    processes read the logs.
    """
    from cachegap.sources import loading  # so that `import cachegap` stays quick

    return loading.load(paths, options, progress, preload)
