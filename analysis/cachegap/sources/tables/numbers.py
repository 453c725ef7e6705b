"""Cells as numbers, token counts, durations and flags. An empty cell is NaN, zero or false."""

import re
import unicodedata
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cachegap.errors import InputError
from cachegap.schema import MAX_SECONDS, MAX_TOKENS
from cachegap.sources.tables.headers import SECONDS_IN, unit_of
from cachegap.sources.tables.sheet import Cells, Column, matches
from cachegap.table.columns import narrowed

_NUMBER = r"(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?"
_PART = re.compile(rf"({_NUMBER}) ?([^\W\d]+)[ ,]*")
_CLOCK = re.compile(r"(?:(\d+) days?,? )?(\d+):([0-5]\d)(?::([0-5]\d))?(\.\d+)?")


def has(cells: Cells, pattern: str) -> np.ndarray:
    return matches(pc.match_substring_regex(cells, pattern))


def is_filled(column: Column) -> np.ndarray:
    return ~np.asarray(column.cells.is_null(nan_is_null=True), bool)


def is_numeric(cells: Cells) -> bool:
    kind = cells.type
    return (
        pa.types.is_integer(kind)
        or pa.types.is_floating(kind)
        or pa.types.is_decimal(kind)
    )


def as_text(column: Column) -> Cells:
    if pa.types.is_nested(column.cells.type):
        raise column.error("holds lists or records, not single values.")
    return column.cells.cast(pa.large_string())


def joined(parts: list[Cells], between: str = " ") -> Cells:
    """Each row's cells as one text, which is empty if the first is."""
    texts = [part.cast(pa.large_string()) for part in parts]
    whole = pc.binary_join_element_wise(
        *texts, pa.scalar(between, pa.large_string()), null_handling="replace"
    )
    return pc.if_else(texts[0].is_valid(), pc.utf8_trim(whole, between), texts[0])


def sample(column: Column) -> Cells:
    """The first cells that are filled, as text."""
    return as_text(column.holding(column.cells.drop_null()[:1000]))


def _floats(cells: Cells) -> np.ndarray:
    return np.asarray(cells.cast(pa.float64(), safe=False), np.float64)


def _grouped(mark: str) -> str:
    """A number whose thousands are set off by `mark`."""
    return rf"^[-+]?[1-9]\d{{0,2}}([{mark}]\d{{3}})+([^\deE{mark}]|$)"


def _decimal_mark(column: Column, cells: Cells, whole: bool) -> str:
    if column.options.decimal:
        return column.options.decimal
    votes, unclear = {".": 0, ",": 0}, {}
    for mark, other in ((".", ","), (",", ".")):
        unclear[mark] = marked = matches(pc.match_substring(cells, mark))
        if marked.any():
            unclear[mark] = has(cells, _grouped(mark))
            votes[mark] += int((marked & ~unclear[mark] & ~has(cells, ", ")).sum())
            votes[other] += int(
                has(cells.filter(unclear[mark]), rf"[{mark}]\d{{3}}[{mark}]").sum()
            )
    if votes["."] or votes[","]:
        return "," if votes[","] > votes["."] else "."
    # Only the likes of 1.234 and 1,234 are left. Semicolons go with the decimal comma.
    usual, unusual = (",", ".") if column.sheet.separator == ";" else (".", ",")
    doubtful = unclear[usual if whole else unusual]
    column.refuse(
        doubtful,
        "may have a decimal mark or a thousands mark. Pass --decimal . or --decimal ,",
    )
    return usual


def plain(column: Column, whole: bool = False) -> Cells:
    """The cells with a decimal point and nothing between thousands."""
    if is_numeric(column.cells):
        return column.cells
    cells = as_text(column)
    if not pc.all(pc.string_is_ascii(cells), min_count=0).as_py():
        cells = pc.replace_substring(pc.utf8_normalize(cells, "NFKC"), "−", "-")
    mark = _decimal_mark(column, cells, whole)
    thousands = "," if mark == "." else "."
    for between in (thousands, " '’"):
        if (grouped := has(cells, _grouped(between))).any():
            cells = pc.if_else(
                grouped,
                pc.replace_substring_regex(cells, rf"[{between}](\d{{3}})", r"\1"),
                cells,
            )
    if mark == ",":
        column.refuse(
            has(cells, r"\d\.\d"),
            "has a decimal point, where a comma is expected. See --decimal.",
        )
        cells = pc.replace_substring(cells, ",", ".")
    return cells


def parsed(cells: Cells) -> np.ndarray:
    """NaN where the text is not a number."""
    with suppress(pa.ArrowInvalid):
        return _floats(cells)
    return _floats(
        pc.if_else(
            has(cells, rf"(?i)^[-+]?{_NUMBER}$"), cells, pa.scalar(None, cells.type)
        )
    )


def _checked(column: Column, values: np.ndarray, what: str) -> np.ndarray:
    column.refuse(~np.isfinite(values) & is_filled(column), f"is not {what}.")
    column.refuse(values < 0, "is negative.")
    return values


def amounts(column: Column, whole: bool = False) -> np.ndarray:
    return _checked(column, parsed(plain(column, whole)), "a number")


def counts(column: Column) -> np.ndarray:
    if pa.types.is_integer(column.cells.type):
        values = column.cells.fill_null(0).to_numpy()
        column.refuse(values < 0, "is negative.")
    else:
        is_digits = (
            not is_numeric(column.cells)
            and pc.all(pc.ascii_is_decimal(as_text(column))).as_py()
        )
        values = np.nan_to_num(
            _floats(as_text(column)) if is_digits else amounts(column, whole=True)
        )
        column.refuse(values != np.floor(values), "is not a whole number of tokens.")
    column.refuse(values > np.int64(MAX_TOKENS), "is too large for a count of tokens.")
    return narrowed(values)


def stated_unit(column: Column, spelled: str | None) -> float | None:
    """The seconds in the header's unit, else in the one that is `spelled`."""
    in_header = unit_of(column.header)
    if spelled is None:
        return in_header
    if (
        given := SECONDS_IN.get(unicodedata.normalize("NFKC", spelled).lower())
    ) is None:
        raise InputError(
            f"--unit {spelled} is not a unit of time. Use ns, us, ms, s, min, h or d."
        )
    if in_header not in (None, given):
        column.sheet.warn(
            f"column {column.name} names its unit, so --unit was not used."
        )
    return in_header or given


def seconds_in(text: str, unit: float | None = None) -> float:
    """The seconds in "4m 16s", "00:04:16" or "PT4M16S"; NaN for anything else."""
    sign, text = -1 if text.startswith("-") else 1, text.lower().removeprefix("-")
    if len(text) > 100:
        return np.nan
    if clock := _CLOCK.fullmatch(text):
        days, first, second, third, fraction = (
            float(part or 0) for part in clock.groups()
        )
        if clock[4]:
            return sign * (86400 * days + 3600 * first + 60 * second + third + fraction)
        return sign * (
            86400 * days
            + (60 * first + second + fraction) * (60 if unit == 3600 else 1)
        )
    if iso := re.fullmatch(r"p(\d+d)?(?:t(.+))?", text):
        text = "".join(iso.groups(""))
    parts = _PART.findall(text)
    if not parts or _PART.sub("", text):
        return np.nan
    return sign * sum(
        float(number) * SECONDS_IN.get(name, np.nan) for number, name in parts
    )


def durations(column: Column, given_unit: str | None = None) -> np.ndarray:
    """In seconds. A value's own unit comes before the header's, and that before the given one."""
    if pa.types.is_duration(column.cells.type):
        values = (
            _floats(column.cells.cast(pa.int64())) * SECONDS_IN[column.cells.type.unit]
        )
        return _checked(column, values, "a duration")
    unit = stated_unit(column, given_unit)
    cells = plain(column)
    values = parsed(cells)
    with np.errstate(over="ignore"):
        # Dividing keeps 300000 ms at exactly 300 s, on the right side of a lifetime.
        values = values / round(1 / unit) if unit and unit < 1 else values * (unit or 1)
    spelled = np.isnan(values) & is_filled(column)
    if spelled.any():
        if unit is None:
            column.refuse(
                has(cells, r"^\d+:\d\d$"),
                "may be minutes or hours. Pass --unit min or --unit h.",
            )
        texts = cells.filter(spelled).combine_chunks().dictionary_encode()
        seconds = np.array(
            [seconds_in(text, unit) for text in texts.dictionary.to_pylist()]
        )
        values[spelled] = seconds[texts.indices.to_numpy()]
    _checked(column, values, "a duration, such as 256, 4m 16s or 00:04:16")
    column.refuse(
        values > MAX_SECONDS,
        "is more than a century. If it is not in seconds, pass --unit.",
    )
    return values


def flags(column: Column) -> np.ndarray:
    if pa.types.is_boolean(column.cells.type):
        return matches(column.cells)
    cells = pc.utf8_lower(as_text(column))
    true = matches(
        pc.is_in(
            cells, pa.array(["true", "t", "yes", "y", "x", "1", "1.0", "wahr", "vrai"])
        )
    )
    false = matches(
        pc.is_in(
            cells, pa.array(["false", "f", "no", "n", "0", "0.0", "falsch", "faux"])
        )
    )
    column.refuse(is_filled(column) & ~true & ~false, "is neither true nor false.")
    return true
