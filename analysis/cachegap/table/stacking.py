"""The readers' frames end to end, with one type for each column."""

from collections.abc import Sequence
from typing import Any, Final

import numpy as np
import pandas as pd
from pandas.api.types import union_categoricals

from cachegap.schema import (
    AGENTS,
    FLAGS,
    INPUT,
    LAST_YEAR,
    MAX_SECONDS,
    MAX_TOKENS,
    NUMBER_LABELS,
    TEXT_DEFAULTS,
    TEXT_LABELS,
    TEXTS,
    TOKENS,
)
from cachegap.table.identity import logged_ids
from cachegap.table.pseudonyms import renamed

# The values of `reading`, which says how recently a row was read from its source.
STORED, EXPORTED, FRESH = range(3)
TIME: Final = "datetime64[us, UTC]"
FIRST_TIME = pd.Timestamp(0, tz="UTC")
LAST_TIME = pd.Timestamp(year=LAST_YEAR, month=1, day=1, tz="UTC")
COUNTS = (*TOKENS, "sums")


def stacked(frames: Sequence[pd.DataFrame]) -> pd.DataFrame:
    """The table's columns, and some that are needed only until it is assembled.

    Those are `file`, `format`, `record`, `reading`, `input` (all input tokens) and
    the two of `logged_ids`.
    """
    frames = frames or [pd.DataFrame({"time": []})]
    rows = pd.concat(
        [_numbers(frame, place) for place, frame in enumerate(frames)],
        ignore_index=True,
    )
    for name in ("format", *TEXTS):
        if name not in TEXT_LABELS or any(name in frame for frame in frames):
            rows[name] = _texts(frames, name)
    return rows


def possible(rows: pd.DataFrame) -> pd.DataFrame:
    """The rows that can be requests. An impossible detail counts as not logged."""
    limits: dict[str, tuple[Any, Any]] = {
        "end": (FIRST_TIME, LAST_TIME),
        "latency": (0, MAX_SECONDS),
        "prefix_tokens": (0, MAX_TOKENS),
    }
    details = {
        name: rows[name].where(rows[name].between(least, most))
        for name, (least, most) in limits.items()
        if name in rows
    }
    is_possible = rows["time"].between(FIRST_TIME, LAST_TIME)
    for name in COUNTS:
        is_possible &= rows[name].between(0, MAX_TOKENS)
    return rows.assign(**details)[is_possible]


def _numbers(frame: pd.DataFrame, place: int) -> pd.DataFrame:
    """Every column of one frame that is not text."""
    frame = frame.reset_index(drop=True)

    def column(name: str, dtype: type) -> np.ndarray:
        if name not in frame:
            return np.zeros(len(frame), dtype)
        return frame[name].to_numpy(dtype, na_value=0)

    columns: dict[str, object] = {"end": pd.Series(pd.NaT, frame.index, TIME)}
    for name in frame.columns.intersection(["time", "end"]):
        times = pd.to_datetime(frame[name], utc=True, format="ISO8601", cache=False)
        columns[name] = times.astype(TIME)
    for name in frame.columns.intersection(list(NUMBER_LABELS)):
        columns[name] = frame[name].to_numpy(float, na_value=np.nan)
    columns |= {name: column(name, np.int64) for name in COUNTS}
    columns |= {name: column(name, bool) for name in FLAGS}
    rows = pd.DataFrame(columns, copy=False)
    rows["input"] = sum(rows[name] for name in INPUT if name in frame)
    rows["file"] = frame.get("file", -1 - place)
    rows["record"] = column("record", np.uint64)

    formats = _text(frame, "format")
    is_vouched = formats.isin(AGENTS) | formats.isna()
    rows["request"], rows["has_id"] = logged_ids(frame, is_vouched)
    is_hashed = "request" in frame and frame["request"].dtype == np.uint64
    rows["is_hashed"] = rows["has_id"] & is_hashed
    rows["is_logged"] = ~is_vouched & ~rows["is_hashed"]
    reading = np.where(formats == "archive", STORED, EXPORTED if is_hashed else FRESH)
    rows["reading"] = frame.get("reading", reading.astype(np.int8))
    # An export's own cells say nothing of the row that the request first came from.
    rows["record"] = rows["record"].mask(rows["reading"] == EXPORTED, 0)
    if "stale" not in frame:  # hashes without this flag come from format 1
        rows["stale"] = rows["is_hashed"]
    return rows


def _texts(frames: Sequence[pd.DataFrame], name: str) -> pd.Categorical:
    """One column of all the frames. A missing or empty text becomes the default."""
    column = union_categoricals([_text(frame, name) for frame in frames])
    default = "table" if name == "format" else TEXT_DEFAULTS.get(name)
    if default and column.isna().any():
        return column.set_categories(column.categories.union([default])).fillna(default)
    return column


def _text(frame: pd.DataFrame, name: str) -> pd.Categorical:
    if name not in frame:
        missing = np.full(len(frame), -1, np.int8)
        return pd.Categorical.from_codes(missing, pd.Index([], dtype="str"))
    texts = frame[name].astype("category")
    names = texts.cat.categories.astype("str")
    return renamed(texts, names.where(names != ""))
