"""What tells one request from another: a 64-bit hash of its id, or of its content.

Archives store these hashes, so their values are part of the archive format and must never change.
"""

from collections.abc import Iterable

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from cachegap.arrays import firsts, microseconds, repeated
from cachegap.schema import (
    COLUMNS,
    INPUT,
    LABELS,
    NUMBER_LABELS,
    TEXT_DEFAULTS,
    TEXT_LABELS,
)
from cachegap.table.columns import least_in_runs, text_codes, whole_numbers
from cachegap.table.hashing import fingerprint, hash_texts, mix

# Not the output or the end: they change while a reply streams.
_CONTENT = ("time", "contributor", "tool", "session", "chain", "model", *INPUT)
_SHORTEST_RANDOM_ID = 16
_SMALLEST_HASH = 1 << 32  # an unsigned id below this is someone's counter


def _as_numbers(frame: pd.DataFrame, name: str) -> np.ndarray:
    if name in ("time", "end"):
        return microseconds(frame[name])
    if name == "request":
        return frame[name].to_numpy()
    if name in NUMBER_LABELS:
        return frame[name].to_numpy(np.float64, na_value=0)
    if name not in (*TEXT_DEFAULTS, *TEXT_LABELS):
        return whole_numbers(frame[name])
    codes, texts = text_codes(frame[name])
    return hash_texts(
        pc.if_else(pc.equal(texts, TEXT_DEFAULTS.get(name, "")), "", texts).fill_null(
            ""
        )
    )[codes]


def row_hashes(
    frame: pd.DataFrame, names: Iterable[str] = (*COLUMNS, *LABELS)
) -> np.ndarray:
    """Equal for rows that are equal in these columns."""
    return fingerprint(
        ((name, _as_numbers(frame, name)) for name in names if name in frame),
        len(frame),
    )


def _within_file(frame: pd.DataFrame, hashes: np.ndarray) -> np.ndarray:
    """Equal only within one `file`, so that files read together get the ids that they would get alone."""
    return (
        hashes + mix(frame["file"].to_numpy(np.uint64)) if "file" in frame else hashes
    )


def _reused(frame: pd.DataFrame, ids: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Marks the rows that are later than the first with their id, and do not have its input tokens.

    `matching` parts reused ids in general. This comes first for tables, since archives hold the ids it gives.
    """
    is_reused = np.zeros(len(frame), bool)
    rows = rows[repeated(ids[rows])]
    if len(rows):
        time, inputs = (
            microseconds(frame["time"].iloc[rows]),
            row_hashes(frame.iloc[rows], INPUT),
        )
        first = least_in_runs(ids[rows], time, inputs)
        is_reused[rows] = (time != time[first]) & (
            (inputs != inputs[first]) | (inputs == 0)
        )
    return is_reused


def identified(frame: pd.DataFrame, trusted: bool = True) -> pd.DataFrame:
    """The frame with each row's identity in `request`, and `weak_id` where that may not be unique.

    An id that is unique everywhere is the whole identity. One that may be a counter is joined with
    the row's content: a number always, and, unless the source is `trusted`, any id that does not look
    random or is used again for another request. A row with no id is its content, and its number among
    the rows with that content.
    """
    ids = np.zeros(len(frame), np.uint64)
    unique, weak = np.zeros(len(frame), bool), np.ones(len(frame), bool)
    if is_hashed := "request" in frame and frame["request"].dtype == np.uint64:
        ids = frame["request"].to_numpy()
        unique, weak = ids >= _SMALLEST_HASH, ids < _SMALLEST_HASH
    elif "request" in frame:
        texts = pa.array(frame["request"].astype("str")).fill_null("")
        ids, length = hash_texts(texts), np.asarray(pc.binary_length(texts))
        if trusted:
            unique = (ids != 0) & ~np.asarray(pc.ascii_is_decimal(texts))
            # An agent's reader vouches for its ids. A local server may count from 0 to 999.
            by_api = (
                frame["tool"].eq(TEXT_DEFAULTS["tool"]).to_numpy(bool)
                if "tool" in frame
                else False
            )
            weak = (length < _SHORTEST_RANDOM_ID) & by_api
        else:
            unique = (length >= 12) & np.asarray(
                pc.match_substring_regex(texts, "[0-9][A-Za-z]")
            )
            is_reused = _reused(frame, _within_file(frame, ids), np.flatnonzero(unique))
            unique, weak = unique & ~is_reused, is_reused
        weak |= ~unique & (length < _SHORTEST_RANDOM_ID)
    if "weak_id" in frame:
        weak |= whole_numbers(frame["weak_id"]) > 0
    # Format 1 had hashes without this flag, and a spreadsheet keeps the flag but rounds the hashes.
    stale = (
        (whole_numbers(frame["stale"]) > 0) | (not is_hashed)
        if "stale" in frame
        else unique & is_hashed
    )
    ids = ids if unique.all() else _with_content(frame, ids, unique)
    return frame.assign(request=ids, weak_id=weak, stale=stale)


def _with_content(
    frame: pd.DataFrame, ids: np.ndarray, unique: np.ndarray
) -> np.ndarray:
    local = np.flatnonzero(~unique)
    rows = frame[
        [name for name in (*_CONTENT, "output", "end", "file") if name in frame]
    ]
    rows = rows.iloc[local] if unique.any() else rows
    content = row_hashes(rows, _CONTENT)
    number = ids[local]
    local_content = _within_file(rows, content)
    twins = repeated(local_content)
    twins = twins[number[twins] == 0]
    rest = [
        _as_numbers(rows, name)[twins]
        for name in ("end", "output")
        if name in rows and len(twins)
    ]
    twins = twins[np.lexsort([*rest, local_content[twins]])]
    place = np.arange(len(twins))
    number[twins] = place - np.maximum.accumulate(
        np.where(firsts(local_content[twins]), place, 0)
    )
    ids = ids.copy()
    ids[local] = joined(content, number)
    return ids


def joined(content: np.ndarray, ids: np.ndarray) -> np.ndarray:
    """One identity from a hash of a row's content and an id that is not enough alone."""
    return mix(content + mix(ids)) | np.uint64(_SMALLEST_HASH)
