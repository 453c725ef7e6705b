"""When each call began and ended, from whichever columns tell."""

from typing import NamedTuple

import numpy as np
import pyarrow.compute as pc

from cachegap.sources.tables import times
from cachegap.sources.tables.cells import durations
from cachegap.sources.tables.fields import Fields
from cachegap.sources.tables.sheet import Column, Rows

SECOND = np.timedelta64(1_000_000, "us")


class Timing(NamedTuple):
    rows: Rows  # `time` and, if they are known, `end` and `latency`
    is_daily: bool  # whether the times are only dates


def read(fields: Fields) -> Timing:
    main, *others = (_with_date(fields, column) for column in fields.times())
    written = times.as_written(main)
    is_daily = times.are_days(main, written)
    start = written.values if is_daily else times.in_utc(main, written)
    start = start - _served(fields, fields.times()[0])
    for column, logged in zip(others, fields.times()[1:], strict=True):
        if (is_missing := np.isnat(start) & column.filled).any():
            moments = times.read(column, is_missing) - _served(fields, logged)
            start = np.where(is_missing, moments, start)
    if not (fields["end"] or fields["latency"] or fields["served"]):
        return Timing({"time": start}, is_daily)
    latency = np.full(len(start), np.nan)
    for column in (*fields["latency"], *fields["served"]):
        latency = np.where(np.isnan(latency), durations(column), latency)
    end = start + _span(latency)
    for column in fields["end"][:1]:
        end = np.where(column.filled, times.read(_with_date(fields, column)), end)
    if not fields.is_flat:  # a log's `end` is that of the call, and not of a period
        latency = np.where(np.isnan(latency), (end - start) / SECOND, latency)
    return Timing({"time": start, "end": end, "latency": latency}, is_daily)


def _with_date(fields: Fields, column: Column) -> Column:
    """Times of day, joined to the `date` column."""
    if not fields["date"] or not column.matches(r"^\d\d?:\d\d").any():
        return column
    day = pc.replace_substring_regex(fields["date"][0].text, r"[ T]00:00:00.*", "")
    return column.holding(pc.binary_join_element_wise(day, column.text, " "))


def _served(fields: Fields, column: Column) -> np.ndarray:
    """How long after a call's start this column's time is."""
    if (
        column in fields["time"]
        or column not in fields["logged"]
        or not fields["served"]
    ):
        return _span(0.0)
    return _span(np.nan_to_num(durations(fields["served"][0])))


def _span(seconds: np.ndarray | float) -> np.ndarray:
    return np.round(np.multiply(seconds, 1e6)).astype(SECOND.dtype)
