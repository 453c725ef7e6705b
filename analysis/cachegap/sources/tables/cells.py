"""Cells as numbers, token counts, durations and flags."""

import re
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cachegap.errors import InputError
from cachegap.schema import MAX_SECONDS, MAX_TOKENS
from cachegap.sources.tables.sheet import Column, mask, normalised

SECONDS_IN = {
    spelling: seconds
    for spellings, seconds in (
        ("ns nanos nanosecond nanoseconds", 1e-9),
        ("us μs micros microsecond microseconds", 1e-6),
        ("ms msec msecs millis millisecond milliseconds", 1e-3),
        ("s sec secs second seconds", 1.0),
        ("m min mins minute minutes", 60.0),
        ("h hr hrs hour hours", 3600.0),
        ("d day days", 86400.0),
        ("week weeks", 604800.0),
    )
    for spelling in spellings.split()
}
_NUMBER = r"(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?"
_AMOUNT_AND_UNIT = re.compile(rf"({_NUMBER}) ?([^\W\d]+)[ ,]*")
_CLOCK = re.compile(r"(?:(\d+) days?,? )?(\d+):([0-5]\d)(?::([0-5]\d))?(\.\d+)?")
_TRUE = r"(?i)^(true|t|yes|y|x|1|1\.0|wahr|vrai)$"
_FALSE = r"(?i)^(false|f|no|n|0|0\.0|falsch|faux)$"


def is_numeric(cells: pa.Array) -> bool:
    kinds = (pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal)
    return any(is_kind(cells.type) for is_kind in kinds)


def holds_numbers(column: Column) -> bool:
    """Whether most of the filled cells are numbers, and not text or flags."""
    if is_numeric(column.cells):
        return True
    first = column.holding(column.cells.drop_null()[:1000])
    return 2 * first.matches(r"^\W?\d[^:]{0,20}$").sum() >= len(first.cells)


def floats(cells: pa.Array) -> np.ndarray:
    """NaN where a cell is empty, or is not a plain number."""
    with suppress(pa.ArrowInvalid):
        return np.asarray(cells.cast(pa.float64(), safe=False))
    is_number = pc.match_substring_regex(cells, rf"(?i)^[-+]?{_NUMBER}$")
    return np.asarray(pc.if_else(is_number, cells, None).cast(pa.float64()))


def _thousands(marks: str) -> str:
    """The pattern of a number whose thousands are set off by one of `marks`."""
    return rf"^[-+]?[1-9]\d{{0,2}}([{marks}]\d{{3}})+([^\deE{marks}]|$)"


def _decimal_mark(column: Column, whole: bool) -> str:
    """By the option, or by any value that can be read in only one way."""
    if column.sheet.options.decimal:
        return column.sheet.options.decimal
    for mark, other in (",.", ".,"):
        is_decimal = column.matches(rf"\d[{mark}]\d")
        is_decimal &= ~column.matches(_thousands(mark))
        if is_decimal.any() or column.matches(rf"[{other}]\d{{3}}[{other}]").any():
            return mark
    # Only the likes of 1.234 and 1,234 are left. Semicolons go with the decimal comma.
    usual, unusual = ",." if column.sheet.separator == ";" else ".,"
    doubtful = column.matches(_thousands(usual if whole else unusual))
    likely = unusual if whole else usual
    question = (
        "may have a decimal mark or a thousands mark: pass --decimal . or --decimal ,"
    )
    column.ask(doubtful, question, "--decimal", likely)
    return likely if doubtful.any() else usual


def plain(column: Column, whole: bool = False) -> pa.Array:
    """The cells with a decimal point, and nothing between thousands."""
    if is_numeric(column.cells):
        return column.cells
    if pc.all(pc.ascii_is_decimal(column.text), min_count=0).as_py():
        return column.text
    cells = pc.replace_substring(pc.utf8_normalize(column.text, "NFKC"), "−", "-")
    mark = _decimal_mark(column.holding(cells), whole)
    for between in ("," if mark == "." else ".", " '’"):
        is_grouped = pc.match_substring_regex(cells, _thousands(between))
        joined = pc.replace_substring_regex(cells, rf"[{between}](\d{{3}})", r"\1")
        cells = pc.if_else(is_grouped, joined, cells)
    if mark == ",":
        has_point = column.holding(cells).matches(r"\d\.\d")
        column.refuse(has_point, "has a decimal point among commas. See --decimal.")
        cells = pc.replace_substring(cells, ",", ".")
    return cells


def _checked(column: Column, values: np.ndarray, what: str) -> np.ndarray:
    column.refuse(~np.isfinite(values) & column.filled, f"is not {what}.")
    column.refuse(values < 0, "is negative.")
    return values


def amounts(column: Column, whole: bool = False) -> np.ndarray:
    """NaN where empty."""
    return _checked(column, floats(plain(column, whole)), "a number")


def counts(column: Column) -> np.ndarray:
    """Zero where empty."""
    if pa.types.is_signed_integer(column.cells.type):
        values = np.asarray(column.cells.fill_null(0))
        column.refuse(values < 0, "is negative.")
    else:
        values = np.where(column.filled, amounts(column, whole=True), 0)
        column.refuse(values != np.floor(values), "is not a whole number of tokens.")
    column.refuse(values > np.int64(MAX_TOKENS), "is too large for a count of tokens.")
    return values.astype(np.int64, copy=False)


def flags(column: Column) -> np.ndarray:
    """False where empty."""
    if pa.types.is_boolean(column.cells.type):
        return mask(column.cells)
    is_true = column.matches(_TRUE)
    is_other = column.filled & ~is_true & ~column.matches(_FALSE)
    column.refuse(is_other, "is neither true nor false.")
    return is_true


def unit_of(header: str) -> float | None:
    """The seconds in a header's unit, as in `gap_ms` or `hours_since_last`."""
    words = normalised(header).split("_")
    is_plural = words[0].endswith("s")  # `min_gap` and `day_gap` name no unit
    return SECONDS_IN.get(words[-1]) or (
        SECONDS_IN.get(words[0]) if is_plural else None
    )


def stated_unit(column: Column, given: str | None) -> float | None:
    """The seconds in the header's unit, or else in the given one."""
    in_header = unit_of(column.header)
    if given is None:
        return in_header
    seconds = SECONDS_IN.get(normalised(given))
    if seconds is None:
        raise InputError(f"--unit {given} is not one of ns, us, ms, s, min, h and d.")
    if in_header not in (None, seconds):
        column.sheet.warn(
            f"column {column.name} names its unit, so --unit is not used."
        )
    return in_header or seconds


def seconds_in(text: str, unit: float | None = None) -> float:
    """The seconds in "4m 16s", "00:04:16" or "PT4M16S". NaN for anything else."""
    if len(text) > 100:
        return np.nan
    if text.startswith("-"):
        return -seconds_in(text[1:], unit)
    text = text.lower()
    if clock := _CLOCK.fullmatch(text):
        days, first, second, third, fraction = map(float, clock.groups("0"))
        if clock[4] or unit == SECONDS_IN["h"]:
            return 86400 * days + 3600 * first + 60 * second + third + fraction
        return 86400 * days + 60 * first + second + fraction
    if iso := re.fullmatch(r"p(\d+d)?(?:t(.+))?", text):
        text = "".join(iso.groups(""))
    parts = _AMOUNT_AND_UNIT.findall(text)
    if not parts or _AMOUNT_AND_UNIT.sub("", text):
        return np.nan
    return sum(float(amount) * SECONDS_IN.get(name, np.nan) for amount, name in parts)


def durations(column: Column, given_unit: str | None = None) -> np.ndarray:
    """In seconds. A value's own unit comes first, then the header's, then the given."""
    if pa.types.is_duration(column.cells.type):
        ticks = floats(column.cells.cast(pa.int64()))
        return _checked(
            column, ticks * SECONDS_IN[column.cells.type.unit], "a duration"
        )
    unit = stated_unit(column, given_unit)
    cells = plain(column)
    numbers = floats(cells)
    with np.errstate(over="ignore"):
        # Dividing keeps 300000 ms at exactly 300 s, on the right side of a lifetime.
        values = (
            numbers / round(1 / unit) if unit and unit < 1 else numbers * (unit or 1)
        )
    is_spelled = np.isnan(values) & column.filled
    if is_spelled.any():
        if unit is None:
            question = "may be minutes or hours: pass --unit min or --unit h."
            column.ask(column.matches(r"^\d+:\d\d$"), question, "--unit", "min")
        texts = cells.filter(is_spelled).dictionary_encode()
        seconds = [seconds_in(text, unit) for text in texts.dictionary.to_pylist()]
        values[is_spelled] = np.array(seconds)[texts.indices]
    _checked(column, values, "a duration, such as 256, 4m 16s or 00:04:16")
    column.refuse(values > MAX_SECONDS, "is more than a century. See --unit.")
    return values
