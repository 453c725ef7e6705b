"""Cells as moments in UTC."""

from contextlib import suppress

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from cachegap.schema import LAST_YEAR
from cachegap.sources import stamps
from cachegap.sources.tables.numbers import (
    as_text,
    has,
    is_filled,
    parsed,
    plain,
    sample,
    stated_unit,
)
from cachegap.sources.tables.sheet import Cells, Column

EPOCH_SECONDS = (
    1e9,
    4.2e9,
)  # the years 2001 to 2103, in which a number shows its own unit
_SPREADSHEET_EPOCH = 25569  # 1970-01-01, as spreadsheets count days
_TOO_FAR = f"is not between 1970 and {LAST_YEAR}."
_DIGITS_ONLY = r"^20\d{12}$"  # 20260131140509 is no epoch of this century
_PLAIN_NUMBER = r"^[-+]?[\d.,]*\d([eE][-+]?\d+)?$"


def _ticks(values: np.ndarray) -> int | None:
    """The unit, of s, ms, µs and ns, in which all the numbers are times since 1970 of this century."""
    values, (first, last) = values[~np.isnan(values)], EPOCH_SECONDS
    units = (1, 10**3, 10**6, 10**9) if len(values) else ()
    return next(
        (n for n in units if first * n < values.min() and values.max() < last * n), None
    )


def holds_times(column: Column) -> bool:
    """Whether a column with no telling name has times, and not gaps."""
    first = sample(column)
    values = parsed(pc.replace_substring(first, ",", "."))
    return (
        2 * stamps.Stamps(first.to_pylist()).has("year").sum() > len(first)
        or _ticks(values) is not None
    )


def holds_days(column: Column) -> bool:
    """Whether the column has dates without times of day."""
    found = stamps.Stamps(sample(column).to_pylist())
    return bool(found.has("year").any() and not found.has("hour").any())


def times(column: Column) -> pd.DatetimeIndex:
    """NaT for an empty cell."""
    first = sample(column)
    is_numbers = 2 * has(first, _PLAIN_NUMBER).sum() > len(first) and not holds_days(
        column
    )
    if pa.types.is_timestamp(column.cells.type):
        moments = _in_utc(column, column.cells)
    elif is_numbers and (column.options.unit or not has(first, _DIGITS_ONLY).any()):
        moments = _from_numbers(column)
    else:
        moments = _from_text(column)
    column.refuse(
        (moments < np.datetime64("1970")) | (moments > np.datetime64(str(LAST_YEAR))),
        _TOO_FAR,
    )
    return pd.DatetimeIndex(
        moments.view(np.int64), dtype="datetime64[us, UTC]", copy=False
    )


def _in_utc(column: Column, cells: Cells) -> np.ndarray:
    rounding = pc.CastOptions(
        pa.timestamp("us", cells.type.tz), allow_time_truncate=True
    )
    moments = cells.cast(options=rounding).to_numpy()
    return moments if cells.type.tz else stamps.from_local(column, moments)


def _from_numbers(column: Column) -> np.ndarray:
    values = parsed(plain(column))
    column.refuse(is_filled(column) & ~np.isfinite(values), "is not a time.")
    if ticks := _ticks(np.nanmedian(values, keepdims=True)):
        is_odd = (values < EPOCH_SECONDS[0] * ticks) | (
            values > EPOCH_SECONDS[1] * ticks
        )
        column.refuse(
            is_odd, "is not a time since 1970 in the same unit as the others."
        )
    elif column.options.unit is None:
        raise column.error(
            "has numbers too small or too large for times since 1970. If they are"
            " times from any other start, pass --unit (d for a spreadsheet's dates)."
            f" If they are gaps, pass --column gap={column.index + 1}."
        )
    micro = (
        1e6 / ticks if ticks else 1e6 * (stated_unit(column, column.options.unit) or 1)
    )
    column.refuse(np.abs(values) > 1e17 / micro, _TOO_FAR)
    # A spreadsheet's dates are in local time, and good to a millisecond.
    if micro == 86400e6 and np.nanmin(values) > _SPREADSHEET_EPOCH:
        return stamps.from_local(
            column,
            (np.round((values - _SPREADSHEET_EPOCH) * 86400e3) * 1e3).astype("M8[us]"),
        )
    return np.round(values * micro).astype("M8[us]")


def _from_text(column: Column) -> np.ndarray:
    cells = as_text(column)
    for zone in ("UTC", None):  # ISO 8601, with offsets or without
        with suppress(pa.ArrowInvalid):
            return _in_utc(column, cells.cast(pa.timestamp("ns", zone)))
    moments = stamps.read(column, cells.fill_null("").to_numpy())
    problem = (
        "is not a real date and time, such as 2026-01-31 14:05:09+01:00, or has day and"
        " month swapped."
    )
    column.refuse(np.isnat(moments) & is_filled(column), problem)
    return moments
