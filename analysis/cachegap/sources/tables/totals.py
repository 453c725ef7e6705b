"""Rows that add up a day's or an hour's requests, as vendors' exports have them."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cachegap.sources.tables.cells import counts, holds_numbers
from cachegap.sources.tables.fields import TIME_ROLES, Fields
from cachegap.sources.tables.sheet import Column, Rows

DAY, HOUR, MINUTE = (np.timedelta64(minutes, "m") for minutes in (1440, 60, 1))


def columns(fields: Fields, rows: Rows, is_daily: bool) -> Rows:
    """What marks the rows as totals, and tells them apart. Nothing for requests."""
    if fields["sums"]:
        return {"sums": counts(fields["sums"][0])}
    if not (fields.format.is_totals or is_daily or fields["requests"]):
        return {}
    start = rows["time"]
    since_1970 = (start - np.datetime64(0, "us"))[~np.isnat(start)]
    steps = [step for step in (DAY, HOUR, MINUTE) if not (since_1970 % step).any()]
    counted = fields.first("requests")
    sums = counts(counted).clip(1) if counted else np.ones(len(start), np.int64)
    is_bucketed = counted and (HOUR in steps or (steps and sums.max() > 1))
    if not (fields.format.is_totals or is_daily or is_bucketed):
        return {}
    fields.sheet.warn(
        "its rows are totals. They give a bill, without long-context rates, and no gaps"
        + ("." if counted else "; each row counts as one request.")
    )
    end = rows["end"] if fields["end"] else start + max(steps, default=MINUTE)
    groups = _groups(fields)
    grouping = "+".join(column.key for column in groups)
    cells = [pa.array(start).cast(pa.string()), *(column.text for column in groups)]
    return {
        "sums": sums,
        # Noon is on the same day nearly everywhere.
        "time": start + np.where(end - start >= DAY, 12, 0) * HOUR,
        "end": end,
        "latency": np.full(len(start), np.nan),
        "request": pc.binary_join_element_wise(*cells, "/", null_handling="skip"),
        "chain": pa.repeat(f"by {grouping}", len(start)),
    }


def _groups(fields: Fields) -> list[Column]:
    """The columns of names by which the totals are split."""
    times = [column for role in (*TIME_ROLES, "date", "end") for column in fields[role]]
    groups = [
        column
        for column in fields.sheet.columns
        if column.header and column.filled.any() and column not in times
        if not holds_numbers(column) or column.key.endswith("_id")
    ]
    return sorted(groups, key=lambda column: column.key)
