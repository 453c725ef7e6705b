"""Packed batches of requests as one DataFrame."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from cachegap.schema import LABELS
from cachegap.sources.logs.reading import FIELDS, TYPE_CODES, Batch

SPARSE = ("contributor", *LABELS)  # left out unless logged


def to_frame(batches: Sequence[Batch]) -> pd.DataFrame:
    columns: dict[str, Any] = {
        "request": pd.array([key for batch in batches for key in batch.ids], "str")
    }
    logged = set[str]().union(*(batch.arrays for batch in batches))
    for name, kind in (
        (column.name, column.type) for column in FIELDS if column.name != "request"
    ):
        if name in SPARSE and name not in logged:
            continue
        if kind in (int, bool) and name not in logged:
            columns[name] = np.zeros(len(columns["request"]), kind)
        elif kind in (int, bool):
            columns[name] = joined(batches, name, TYPE_CODES[kind], 0).astype(
                kind, copy=False
            )
        else:
            columns[name] = (
                joined(batches, name, "d", np.nan)
                if kind in TYPE_CODES
                else texts(batches, name)
            )
    for name in ("time", "end"):
        microseconds = np.round(columns[name] * 1e6).astype("datetime64[us]")
        columns[name] = pd.DatetimeIndex(microseconds, tz="UTC")
    columns["secondhand"] = columns.pop("telemetry") | columns.pop("tokenless")
    return pd.DataFrame(columns, copy=False)


def joined(
    batches: Sequence[Batch], name: str, code: str, missing: float
) -> np.ndarray:
    filler = np.array(missing, code).tobytes()
    parts = [batch.arrays.get(name) or filler * len(batch.ids) for batch in batches]
    return np.frombuffer(bytearray().join(parts), code)


def texts(batches: Sequence[Batch], name: str) -> pd.Categorical:
    lists = [batch.texts.get(name, [None]) for batch in batches]
    known: dict[str | None, int] = {None: -1}
    codes = np.array(
        [known.setdefault(text, len(known) - 1) for each in lists for text in each]
    )
    starts = np.repeat(
        np.cumsum([0, *map(len, lists[:-1])]), [len(batch.ids) for batch in batches]
    )
    categories = pd.Index(list(known)[1:], dtype="str")
    return pd.Categorical.from_codes(
        codes[starts + joined(batches, name, "h", 0)], categories
    )
