"""What tells one request from another: a 64-bit hash of its id, or of its content.

Archives store these hashes, so their values are part of the archive format.
"""

from collections.abc import Iterable

import numpy as np
import pandas as pd
import pyarrow as pa

from cachegap.arrays import microseconds, repeated
from cachegap.schema import INPUT, LONG_ID, TEXT_DEFAULTS, TOKENS
from cachegap.table.hashing import fingerprint, hash_texts, mix

# Not the output or the end, which change while a reply streams.
CONTENT = ("time", "contributor", "tool", "session", "chain", "model", *INPUT)
SMALLEST_HASH = np.uint64(1 << 32)  # an unsigned id below this is someone's counter
# The upper half of a total's identity says what it is the total of: its period, model
# and group. The lower half is a hash of its counts.
SUBJECT_BITS = np.uint64(0xFFFFFFFF00000000)


def logged_ids(
    frame: pd.DataFrame, is_vouched: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each id as a hash (0 for none), and whether it is enough to know a request by.

    A number never is, and a short id only if an agent's reader vouches for it.
    """
    if "request" not in frame:
        return np.zeros(len(frame), np.uint64), np.zeros(len(frame), bool)
    if frame["request"].dtype == np.uint64:
        hashes = frame["request"].to_numpy()
        return hashes, hashes >= SMALLEST_HASH
    ids = frame["request"].astype("str").fillna("")
    may_be_counter = (ids == "") | ids.str.isdecimal()
    is_enough = (ids.str.len() >= LONG_ID) | (is_vouched & ~may_be_counter)
    return hash_texts(pa.array(ids)), is_enough.to_numpy()


def identified(rows: pd.DataFrame) -> pd.DataFrame:
    """Stacked rows, with an identity in `request` for those whose id is not enough."""
    is_total = rows["is_logged"] & (rows["sums"] > 0) & (rows["request"] != 0)
    by_content = ~rows["has_id"] & ~is_total
    rows = rows.assign(weak_id=rows["weak_id"] | by_content)
    for name, chosen, identify in (
        ("request", by_content, _by_content),
        ("request", is_total, _by_subject),
        ("record", rows["record"] != 0, _by_record),
    ):
        if chosen.any():
            rows.loc[chosen, name] = identify(rows[chosen])
    return rows


def _by_content(rows: pd.DataFrame) -> np.ndarray:
    """With the row's short id, or else its number among equal rows."""
    content, ids = row_hashes(rows, CONTENT), rows["request"].to_numpy()
    return joined(content, np.where(ids != 0, ids, _twin_numbers(rows, content)))


def _by_subject(totals: pd.DataFrame) -> np.ndarray:
    ids = totals["request"].to_numpy()
    subject = joined(ids, _twin_numbers(totals, ids))
    counts = row_hashes(totals, (*TOKENS, "sums"))
    return (subject & SUBJECT_BITS) | (counts & ~SUBJECT_BITS)


def _by_record(rows: pd.DataFrame) -> np.ndarray:
    records = rows["record"].to_numpy()
    return records + mix(_twin_numbers(rows, records))


def _twin_numbers(rows: pd.DataFrame, hashes: np.ndarray) -> np.ndarray:
    """Numbers from 0 the rows of a file that have one hash, whatever their order."""
    twins = rows[["file", "end", "output"]].assign(hash=hashes).iloc[repeated(hashes)]
    twins = twins.sort_index().sort_values(["end", "output"], na_position="first")
    numbers = twins.groupby(["file", "hash"]).cumcount()
    return numbers.reindex(rows.index, fill_value=0).to_numpy(np.uint64)


def joined(content: np.ndarray, ids: np.ndarray) -> np.ndarray:
    """One identity from a hash of a row's content and an id that is not enough."""
    return mix(content + mix(ids)) | SMALLEST_HASH


def row_hashes(rows: pd.DataFrame, names: Iterable[str]) -> np.ndarray:
    """Equal for rows that are equal in these columns. A default counts as absent."""
    columns = ((name, _as_numbers(rows[name])) for name in names if name in rows)
    return fingerprint(columns, len(rows))


def _as_numbers(column: pd.Series) -> np.ndarray:
    if isinstance(column.dtype, pd.DatetimeTZDtype):
        return microseconds(column)
    if not isinstance(column.dtype, pd.CategoricalDtype):
        return column.fillna(0).to_numpy()
    texts = column.cat.categories
    texts = texts.where(texts != TEXT_DEFAULTS.get(str(column.name)), "")
    hashes = np.append(hash_texts(pa.array(texts)), np.uint64(0))  # for the code -1
    return hashes[column.cat.codes]
