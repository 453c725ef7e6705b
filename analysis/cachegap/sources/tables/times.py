"""Cells as moments in UTC."""

from contextlib import suppress
from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from cachegap.errors import InputError
from cachegap.schema import LAST_YEAR
from cachegap.sources.tables.numbers import as_text, has, is_filled, is_numeric, parsed, plain, stated_unit
from cachegap.sources.tables.sheet import Cells, Column

_EPOCH_UNITS = (1.0, 1e-3, 1e-6, 1e-9)
_PLAUSIBLE = (1e9, 4.2e9)  # seconds since 1970: the years 2001 to 2103
_SPREADSHEET_EPOCH = 25569  # 1970-01-01, as spreadsheets count days
_TOO_FAR = f"is not between 1970 and {LAST_YEAR}."
_DAY_AND_MONTH = r"^(?P<first>\d\d?)(?P<mark>[./-])(?P<second>\d\d?)[./-](?P<year>\d{4}|\d\d)(?:,? +|T|$)"
_MONTH = "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_DATE = rf"(\d{{4}}[-/.]\d\d?[-/.]\d\d?|([a-z]+,? )?(\d\d?[ -]{_MONTH}|{_MONTH} \d\d?),?[ -]\d{{4}})"
_ZONE = r"(z|utc|gmt|[-+]\d\d(:?\d\d)?)"
_CLOCK = r"[ t,]+\d\d?:\d\d(:\d\d([.,]\d+)?)?( ?[ap]m)? ?"
_UNIX_DATE = rf"[a-z]{{3}} {_MONTH} +\d\d?{_CLOCK}(utc |gmt )?\d{{4}}"  # as `date` prints it
_DIGITS_ONLY = r"^(20\d\d)(\d\d)(\d\d)(\d\d)(\d\d)(\d\d)$"  # 20260131140509 is no epoch of this century
_PLAIN_NUMBER = r"^[-+]?[\d.,]*\d([eE][-+]?\d+)?$"


def _epoch_unit(values: np.ndarray) -> float | None:
    """The unit in which all the values are times of this century."""
    values = values[~np.isnan(values)]
    fits = (u for u in _EPOCH_UNITS if _PLAUSIBLE[0] < values.min() * u and values.max() * u < _PLAUSIBLE[1])
    return next(fits, None) if len(values) else None


def holds_times(column: Column) -> bool:
    """Whether a column with no telling name has times, and not gaps."""
    cells = column.cells.drop_null()[:1000]
    if pa.types.is_timestamp(cells.type):
        return True
    if is_numeric(cells):
        return _epoch_unit(parsed(cells)) is not None
    cells = as_text(column).drop_null()[:1000]
    is_date = has(cells, f"(?i)^{_DATE}|^{_UNIX_DATE}|{_DAY_AND_MONTH}")
    values = parsed(pc.replace_substring(cells, ",", "."))
    return bool(2 * is_date.sum() > len(cells)) or _epoch_unit(values) is not None


def times(column: Column) -> pd.DatetimeIndex:
    """NaT for an empty cell."""
    cells = column.cells
    if pa.types.is_timestamp(cells.type):
        moments = _moments(cells)
        zoned = np.full(len(cells), cells.type.tz is not None)
    elif not column.options.unit and has(as_text(replace(column, cells=cells[:1000])), _DIGITS_ONLY).any():
        spaced = pc.replace_substring_regex(as_text(column), _DIGITS_ONLY, r"\1-\2-\3 \4:\5:\6")
        moments, zoned = _from_text(replace(column, cells=spaced))
    elif (
        is_numeric(cells)
        or 2 * has(as_text(column)[:1000], _PLAIN_NUMBER).sum() > is_filled(column)[:1000].sum()
    ):
        moments, zoned = _from_numbers(column)
    else:
        moments, zoned = _from_text(column)
    too_far = (moments < np.datetime64("1970-01-01")) | (moments > np.datetime64(str(LAST_YEAR)))
    column.refuse(too_far, _TOO_FAR)
    local = ~zoned & ~np.isnat(moments)
    if local.any():
        moments = np.where(
            local, _to_utc(column, np.where(local, moments, np.datetime64("NaT", "us"))), moments
        )
    return pd.DatetimeIndex(moments.view(np.int64), dtype="datetime64[us, UTC]", copy=False)


def _moments(cells: Cells) -> np.ndarray:
    rounding = pc.CastOptions(pa.timestamp("us", cells.type.tz), allow_time_truncate=True)
    return cells.cast(options=rounding).to_numpy()


def _to_utc(column: Column, local: np.ndarray) -> np.ndarray:
    zone = column.options.timezone
    if zone is None:
        column.sheet.warn(
            f"column {column.sheet.name(column.index)} has no time zone: read as UTC (see --timezone)."
        )
        return local
    try:
        summer, winter = (
            pd.DatetimeIndex(local).tz_localize(zone, np.full(len(local), is_summer), "NaT").tz_convert(None)
            for is_summer in (True, False)
        )
    except (KeyError, ValueError, OSError):
        raise InputError(f"--timezone {zone} is not a time zone, such as Europe/Berlin .") from None
    column.refuse(summer.isna() & ~np.isnat(local), f"never happened in {zone}. Check --timezone.")
    column.warn(summer.notna() & (summer != winter), f"this hour came twice in {zone}; read as the first.")
    return summer.to_numpy()


def _from_numbers(column: Column) -> tuple[np.ndarray, np.ndarray]:
    cells = column.cells if is_numeric(column.cells) else plain(column)
    values = parsed(cells)
    column.refuse(is_filled(column) & ~np.isfinite(values), "is not a time.")
    empty = np.isnan(values)
    unit = _epoch_unit(values)
    if unit is None and not empty.all():
        if usual := _epoch_unit(np.nanmedian(values, keepdims=True)):
            is_odd = (values < _PLAUSIBLE[0] / usual) | (values > _PLAUSIBLE[1] / usual)
            column.refuse(is_odd, "is not a time since 1970 in the same unit as the others.")
        if column.options.unit is None:
            raise column.error(
                "has numbers too small or too large for times since 1970. If they are times from any other "
                "start, pass --unit (d for a spreadsheet's dates). If they are gaps, pass "
                f"--column gap={column.index + 1}."
            )
        unit = stated_unit(column)
    # A spreadsheet's dates are in local time, and good to a millisecond.
    is_serial = unit == 86400 and np.nanmin(values) > _SPREADSHEET_EPOCH
    micro = 1e6 * (unit or 1)
    column.refuse(np.abs(values) > 1e17 / micro, _TOO_FAR)
    values = (
        np.round((values - _SPREADSHEET_EPOCH) * 86400e3) * 1e3 if is_serial else np.round(values * micro)
    )
    return values.astype("datetime64[us]"), np.full(len(values), not is_serial)


def _year_first(column: Column, cells: Cells) -> Cells:
    """Dates such as 31/01/2026 respelled as 2026-01-31."""
    parts = pc.extract_regex(cells, _DAY_AND_MONTH)
    if parts.null_count == len(parts):
        return cells
    first, second = (parsed(pc.struct_field(parts, name)) for name in ("first", "second"))
    day_first = column.options.day_first
    if day_first is None:
        day_first = bool((first > 12).any() or has(pc.struct_field(parts, "mark"), r"\.").any())
        if not day_first and not (second > 12).any():
            is_unclear = np.abs(first - second) > 0
            column.refuse(
                is_unclear, "may have the day or the month first. Pass --day-first or --month-first."
            )
    is_wrong = (second if day_first else first) > 12
    column.refuse(is_wrong, f"is not a date with the {'day' if day_first else 'month'} first.")
    cells = pc.replace_substring_regex(cells, _DAY_AND_MONTH, r"\4-\3-\1 " if day_first else r"\4-\1-\3 ")
    return pc.replace_substring_regex(cells, r"^(\d\d-)", r"20\1")


def _from_text(column: Column) -> tuple[np.ndarray, np.ndarray]:
    cells = as_text(column)
    with suppress(pa.ArrowInvalid):
        return _moments(cells.cast(pa.timestamp("ns", "UTC"))), np.ones(len(cells), bool)
    if not pc.all(pc.string_is_ascii(cells), min_count=0).as_py():
        cells = pc.utf8_normalize(cells, "NFKC")
    cells = pc.utf8_trim_whitespace(_year_first(column, cells))
    # Zone names are refused: "CST" is three zones. dateutil would also read GMT+1 as an hour behind.
    cells = pc.replace_substring_regex(cells, r" ?(?:UTC|GMT)([-+]\d)", r"\1")
    is_time = has(cells, f"(?i)^{_DATE}({_CLOCK}{_ZONE}?)?$|^{_UNIX_DATE}$")
    column.refuse(is_filled(column) & ~is_time, "is not a date and time, such as 2026-01-31 14:05:09+01:00.")
    if is_time.any() and not has(cells, ":").any():
        raise column.error("has dates without times of day, which give no gaps.")
    texts = pd.Series(cells.to_pandas())
    moments = pd.to_datetime(texts, utc=True, format="ISO8601", errors="coerce").dt.as_unit("us")
    # The general parser is a hundred times slower.
    rest = moments.isna() & is_time
    moments[rest] = pd.to_datetime(texts[rest], utc=True, format="mixed", errors="coerce").dt.as_unit("us")
    column.refuse(is_time & moments.isna().to_numpy(), "is not a real date and time.")
    return moments.to_numpy("datetime64[us]"), has(cells, rf"(?i){_CLOCK}{_ZONE}( \d{{4}})?$")
