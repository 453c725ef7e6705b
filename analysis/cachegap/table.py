"""The request table: one set of column types, each request once, ordered chain by chain."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from cachegap.schema import TEXT_DEFAULTS, TEXT_LABELS, TOKENS


@dataclass(frozen=True, eq=False)
class Data:
    """Everything that was read.

    `requests` has the text columns as categories, `request` as a 64-bit hash, `time` and `end`
    (NaT if not logged) as `datetime64[us, UTC]`, tokens as int64 (all zero if not logged), the flags
    `reset` and `output_partial`, and whichever labels the input had. `session_no` numbers the
    sessions from 0 in order of their start, and `chain_no` the chains; rows are sorted by both, then
    by `time`. `totals` has the same columns, for logs that give tokens only per session, and `sums`,
    the number of requests that a row adds up. `bare_gaps` holds gap files: `session_no`, `gap` (s).
    """

    requests: pd.DataFrame
    totals: pd.DataFrame
    bare_gaps: pd.DataFrame = field(
        default_factory=lambda: pd.DataFrame({"session_no": np.zeros(0, np.int32), "gap": np.zeros(0)})
    )
    skipped_lines: int = 0
    warnings: tuple[str, ...] = ()
    synthetic: bool = False


def assemble(frames: Sequence[pd.DataFrame]) -> tuple[pd.DataFrame, pd.DataFrame]:
    """`requests` and `totals` from frames with a `time` column and any of the others."""
    rows = pd.concat(frames, ignore_index=True)
    for name, default in TEXT_DEFAULTS.items():
        rows[name] = pd.Series(rows.get(name, default), index=rows.index).fillna(default).astype("category")
    for name in TEXT_LABELS:
        if name in rows:
            rows[name] = rows[name].astype("category")
    for name in (*TOKENS, "sums"):
        rows[name] = pd.Series(rows.get(name, 0), index=rows.index).fillna(0).astype(np.int64)
    for name in ("reset", "output_partial"):
        rows[name] = pd.Series(rows.get(name, False), index=rows.index).fillna(False).astype(bool)
    for name in ("time", "end"):
        rows[name] = pd.to_datetime(pd.Series(rows.get(name), index=rows.index), utc=True).dt.as_unit("us")
    rows["request"] = pd.util.hash_array(np.asarray(rows.get("request", rows.index)))
    rows = rows.sort_values(["time", "end", "request"]).drop_duplicates("request", keep="last")
    totals = rows[rows["sums"] > 0].reset_index(drop=True)
    rows = rows[rows["sums"] == 0].drop(columns="sums")
    session = ["contributor", "tool", "session"]
    rows["session_no"] = rows.groupby(session, sort=False).ngroup().astype(np.int32)
    rows = rows.sort_values("session_no", kind="stable")
    rows["chain_no"] = rows.groupby(["session_no", "chain"], sort=False).ngroup().astype(np.int32)
    return rows.sort_values("chain_no", kind="stable", ignore_index=True), totals
