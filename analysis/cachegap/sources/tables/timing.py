"""When each call began and ended, from whichever columns tell."""

import numpy as np
import pyarrow.compute as pc

from cachegap.errors import InputError
from cachegap.sources.tables import times
from cachegap.sources.tables.cells import durations
from cachegap.sources.tables.fields import Fields
from cachegap.sources.tables.sheet import Column, Rows

SECOND = np.timedelta64(1_000_000, "us")


def read(fields: Fields) -> tuple[Rows, bool]:
    """`time`, with `end` and `latency` if known, and whether the times are dates."""
    main, *others = fields.times()
    dated = _with_date(fields, main)
    written = times.as_written(dated)
    is_daily = times.are_days(dated, written)
    start = written.values if is_daily else times.in_utc(dated, written)
    start = start - _served(fields, main)
    for column in others:
        if (is_missing := np.isnat(start) & column.filled).any():
            needed = column.holding(pc.if_else(is_missing, column.cells, None))
            moments = times.read(_with_date(fields, needed)) - _served(fields, column)
            start = np.where(is_missing, moments, start)
    if not (fields["end"] or fields["latency"] or fields["served"]):
        return {"time": start}, is_daily
    try:
        return {"time": start} | _endings(fields, start), is_daily
    except InputError as error:
        raise InputError(f"{error} If it means something else, --ignore it.") from None


def _endings(fields: Fields, start: np.ndarray) -> Rows:
    latency = np.full(len(start), np.nan)
    for column in (*fields["latency"], *fields["served"]):
        latency = np.where(np.isnan(latency), durations(column), latency)
    end = start + _span(latency)
    if ends := fields.first("end"):
        end = np.where(ends.filled, times.read(_with_date(fields, ends)), end)
    if not fields.is_flat:  # a log's `end` is that of the call, and not of a period
        latency = np.where(np.isnan(latency), (end - start) / SECOND, latency)
    return {"end": end, "latency": latency}


def _with_date(fields: Fields, column: Column) -> Column:
    """Times of day, joined to the `date` column."""
    if not fields["date"] or not column.matches(r"^\d\d?:\d\d").any():
        return column
    day = pc.replace_substring_regex(fields.text("date"), r"[ T]00:00:00.*", "")
    return column.holding(pc.binary_join_element_wise(day, column.text, " "))


def _served(fields: Fields, column: Column) -> np.ndarray:
    """How long after a call's start this column's time is."""
    is_logged_after = column in fields["logged"] and column not in fields["time"]
    if is_logged_after and (served := fields.first("served")):
        return _span(np.nan_to_num(durations(served)))
    return _span(0.0)


def _span(seconds: np.ndarray | float) -> np.ndarray:
    return np.round(np.multiply(seconds, 1e6)).astype(SECOND.dtype)
