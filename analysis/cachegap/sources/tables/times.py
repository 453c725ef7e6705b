"""Cells as moments. Arrow reads ISO 8601, and dateutil any other spelling."""

import re
from contextlib import suppress
from dataclasses import replace
from datetime import date, datetime, timedelta, timezone
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from dateutil import parser

from cachegap.schema import LAST_YEAR
from cachegap.sources.tables.cells import floats, is_numeric, plain, stated_unit
from cachegap.sources.tables.sheet import Column

NO_TIME = np.datetime64("NaT", "us")
# The years 2001 to 2103, in which a time since 1970 shows its own unit by its size.
EPOCH_SECONDS = (1e9, 4.2e9)
FIRST_REAL_TIME = np.datetime64("2001")  # earlier ones run from a file's own start
_SPREADSHEET_EPOCH = 25569  # 1970-01-01, as spreadsheets count days
_NUMBER = r"^[-+]?\d*([.,]\d+)?([eE][-+]?\d+)?$|^\d{1,3}([,. ]\d{3}){3,}$"
_DIGITS_OF_A_DATE = r"^20\d{12}$"  # 20260131140509
_SECONDS_AND_NANOSECONDS = r"^(\d{10}) (\d{1,9})$"  # JavaScript's OpenTelemetry
_CLOCK = (
    r"^(?P<date>.*?)(?:^|[ T:,@]+)(?P<hour>\d\d?):(?P<minute>[0-5]\d)"
    r"(?::(?P<second>[0-5]\d(?:[.,]\d+)?))?(?P<zone>(?:[^\d:].*)?)$"
)
# Other names need their offset beside them: "CST" and "IST" are three zones each.
_ZONE_HOURS = {
    **{"PST": -8, "PDT": -7, "MST": -7, "MDT": -6, "EST": -5, "EDT": -4},
    **{"CET": 1, "CEST": 2, "EET": 2, "EEST": 3, "JST": 9, "AEST": 10, "AEDT": 11},
}
_NUMERIC_DATE = re.compile(r"(\d\d?)([-/.])(\d\d?)\2(\d\d|\d{4})\b")


class Moments(NamedTuple):
    """Times as they are written. `is_local` marks those that name no zone."""

    values: np.ndarray
    is_local: np.ndarray


def holds_times(column: Column) -> bool:
    """Whether a column without a telling name has times, and not gaps."""
    first = column.holding(column.cells.drop_null()[:100])
    is_time = first.matches(r"^[1-4]\d{9}(\d{3}){0,3}([.,]|$)|\d[-/.]\d\d?[-/.]\d\d")
    is_time |= first.matches(rf"[A-Za-z]{{3}}\b.*\d:\d\d.*|{_DIGITS_OF_A_DATE}")
    return 2 * (is_time & ~first.matches("days?")).sum() > len(first.cells)


def as_written(column: Column) -> Moments:
    cells, everywhere = column.cells, np.ones(len(column.cells), bool)
    if is_numeric(cells):
        cells = column.text if column.cells.type == pa.int64() else cells
    else:
        for zone in ("UTC", None):
            with suppress(pa.ArrowInvalid, pa.ArrowNotImplementedError):
                if not pa.types.is_timestamp(cells.type):
                    cells = column.text.cast(pa.timestamp("ns", zone))
                values = np.asarray(cells).astype(NO_TIME.dtype)
                return Moments(values, everywhere & (cells.type.tz is None))
    is_number = column.matches(f"{_NUMBER}|{_SECONDS_AND_NANOSECONDS}")
    is_number &= ~column.matches(_DIGITS_OF_A_DATE)
    values, is_local = np.full(len(cells), NO_TIME), ~everywhere
    for rows, read in ((is_number, _numbers), (column.filled & ~is_number, _texts)):
        if rows.any():
            sheet = column.sheet.only(rows)
            some = replace(column, sheet=sheet, cells=cells.filter(rows))
            values[rows], is_local[rows] = read(some)
    return Moments(values, is_local)


def are_days(column: Column, moments: Moments) -> bool:
    """Whether they are dates. Workbooks and Parquet save a date as its midnight."""
    values = moments.values[column.filled]
    if not len(values) or (values != values.astype("M8[D]")).any():
        return False
    if values.min() < FIRST_REAL_TIME:
        return False
    is_dated = "date" in column.key or not column.matches(r":|^\d{9}").any()
    return is_dated or values.min() < values.max()


def read(column: Column) -> np.ndarray:
    """In UTC. NaT where a cell is empty."""
    return in_utc(column, as_written(column))


def in_utc(column: Column, moments: Moments) -> np.ndarray:
    values, is_local = moments
    is_far = (values < np.datetime64("1970")) | (values > np.datetime64(str(LAST_YEAR)))
    column.refuse(is_far, f"is not between 1970 and {LAST_YEAR}.")
    zone, is_local = column.sheet.options.timezone, is_local & column.filled
    if "utc" in column.key or not is_local.any():
        return values
    if zone is None:
        column.warn(is_local, "no time zone, so read as UTC (see --timezone).")
        return values
    local = pd.DatetimeIndex(np.where(is_local, values, NO_TIME))
    earlier, later = (
        local.tz_localize(zone, np.full(len(local), is_summer), "NaT")
        .tz_convert(None)
        .to_numpy()
        for is_summer in (True, False)
    )
    is_skipped = is_local & np.isnat(earlier)
    column.refuse(is_skipped, f"never happened in {zone}. Check --timezone.")
    column.warn(earlier < later, f"this hour came twice in {zone}; read as the first.")
    return np.where(is_local, earlier, values)


def _numbers(column: Column) -> Moments:
    """Times since 1970 or, with --unit, since any other start."""
    nowhere = np.zeros(len(column.cells), bool)
    if not is_numeric(column.cells) and column.matches(_SECONDS_AND_NANOSECONDS).all():
        pairs = floats(pc.split_pattern(column.text, " ").flatten()).reshape(-1, 2)
        return Moments(np.round(pairs @ [1e6, 1e-3]).astype(NO_TIME.dtype), nowhere)
    numbers, (first, last) = floats(plain(column)), EPOCH_SECONDS
    ticks = np.array([1, 1e3, 1e6, 1e9])  # in a second
    fits = [(first * tick < numbers) & (numbers < last * tick) for tick in ticks]
    microseconds = np.select(fits, list(1e6 / ticks), np.nan)
    is_odd = np.isnan(microseconds)
    if not is_odd.all() and column.sheet.options.unit is None:
        column.refuse(is_odd, "is not a time since 1970, as the others are.")
    elif is_odd.any():
        is_serial = (numbers > _SPREADSHEET_EPOCH) & (numbers < 3 * _SPREADSHEET_EPOCH)
        likely = "d" if is_serial.all() else "s"
        if column.sheet.options.unit is None:
            question = (
                "is no time since 1970. For times from another start, pass --unit (d "
                "for a spreadsheet's dates). For gaps, pass "
                f"--column gap={column.argument}."
            )
            column.ask(is_odd, question, "--unit", likely)
        unit = stated_unit(column, column.sheet.options.unit or likely) or 1
        if unit == 86400 and is_serial.all():  # local, and good to a millisecond
            milliseconds = np.round((numbers - _SPREADSHEET_EPOCH) * 86400e3)
            return Moments((1000 * milliseconds).astype(NO_TIME.dtype), ~nowhere)
        microseconds[:] = 1e6 * unit
    column.refuse(~(np.abs(numbers) < 1e17 / microseconds), "is not a time.")
    return Moments(np.round(numbers * microseconds).astype(NO_TIME.dtype), nowhere)


def _texts(column: Column) -> Moments:
    """dateutil is slow, so it reads each hour once, and the minutes are added after."""
    text = column.text
    if not pc.all(pc.string_is_ascii(text)).as_py():
        text = pc.utf8_normalize(text, "NFKC")
    clock = pc.extract_regex(pc.utf8_trim(text, "[]"), _CLOCK)
    day, hour, minute, second, zone = clock.flatten()
    on_the_hour = pc.binary_join_element_wise(day, " ", hour, ":00", zone, "")
    hours = pc.coalesce(on_the_hour, text).dictionary_encode()
    stamps = hours.dictionary.to_pylist()
    day_first = _is_day_first(column, stamps, np.asarray(hours.indices))
    parsed = [_parse(stamp, day_first) for stamp in stamps]
    is_local = np.array([bool(moment and not moment.tzinfo) for moment in parsed])
    values = np.asarray(pa.array(parsed, pa.timestamp("us")).take(hours.indices))
    problem = "is not a date and time, such as 2026-01-31 14:05:09+01:00."
    column.refuse(np.isnat(values), problem)
    second = pc.replace_substring(second, ",", ".")
    seconds = np.nan_to_num(60 * floats(minute)) + np.nan_to_num(floats(second))
    past_the_hour = np.round(1e6 * seconds).astype("m8[us]")
    return Moments(values + past_the_hour, is_local[hours.indices])


def _is_day_first(column: Column, stamps: list[str], stamp: np.ndarray) -> bool:
    """The order of dates such as 01/02/2026. `stamp` places each row in `stamps`."""
    dates = [_NUMERIC_DATE.match(text) for text in stamps]
    numbers = [(int(d[1]), int(d[3]), int(d[4])) if d else (0, 0, 0) for d in dates]
    first, second, year = np.array(numbers)[stamp].T
    has_dots = any(match and match[2] == "." for match in dates)
    day_first = column.sheet.options.day_first
    if day_first is None:
        day_first = has_dots or bool((first > 12).any())
        may_be_year = (first >= 20) & (first <= date.today().year % 100) & (year <= 31)
        if may_be_year.all() and not has_dots:
            question = (
                "may have the year or the day first. Write years with four digits or, "
                "if it is the day, pass --day-first."
            )
            column.ask(may_be_year, question)
        elif not day_first and not (second > 12).any():
            question = "may have the day or month first: --day-first or --month-first?"
            column.ask(first != second, question, "--month-first")
    month = second if day_first else first
    column.refuse(month > 12, "has day and month swapped (see --day-first).")
    return day_first


def _parse(stamp: str, day_first: bool) -> datetime | None:
    # To dateutil, "GMT+1" is an hour behind. To people and to JavaScript, it is ahead.
    stamp = re.sub(r"(GMT|UTC)(?=[-+])|\(.*\)$|(?<=[-+]\d{4}) [A-Z]+$", "", stamp[:100])
    is_day_first = day_first and _NUMERIC_DATE.match(stamp) is not None
    with suppress(ValueError, OverflowError, KeyError):
        moment = parser.parse(
            stamp, default=datetime.min, dayfirst=is_day_first, tzinfos=_zone
        )
        return moment if moment.year >= 1970 else None
    return None


def _zone(name: str | None, offset: int | None) -> timezone | None:
    if offset is None and name:  # dateutil gives UTC and GMT their offset of 0
        return timezone(timedelta(hours=_ZONE_HOURS[name]))
    return None if offset is None else timezone(timedelta(seconds=offset))
