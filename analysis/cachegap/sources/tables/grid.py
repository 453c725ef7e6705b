"""Rows of text as people leave them: with a title, units, comments and totals."""

import re
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cachegap.errors import InputError
from cachegap.sources.tables.cells import SECONDS_IN
from cachegap.sources.tables.sheet import MAX_COLUMNS, Sheet, mask, normalised

HEAD_ROWS = 50  # how far down a header is looked for
IsKnown = Callable[[str], bool]  # whether a header is one that we read
Row = Sequence[str]

_UNITS = "|".join(sorted(SECONDS_IN, key=len, reverse=True))
_VALUE = re.compile(
    rf"[-+−($\[]?\.?\d(?:[\d\s.,:/+'()Z-]|{_UNITS}|[TE]|[AP]M|UTC|GMT)*+"  # a number
    r"|P[\dT][\dTDHMS.]+"  # a duration
    r"|.*\b(jan|feb|ma[ry]|apr|ju[nl]|aug|sep|oct|nov|dec).*\d:\d\d.*",  # a time
    re.IGNORECASE,
)
_COMMENT = r"^(```|//|#$|#.*\s)"  # not #12, which may name a session, or #N/A
_FOOTER = re.compile(r"(?i)(grand )?((?P<sum>totals?|sum|summe)|average|mean|median):?")


class Head(NamedTuple):
    """What stands above the data."""

    headers: list[str]  # empty texts if there is no header
    recognised: int  # how many of them we read
    height: int  # in rows
    title: str


def is_value(cell: str) -> bool:
    """Whether a cell looks like a number, a duration or a time, and so is no header."""
    return len(cell) < 100 and _VALUE.fullmatch(cell.strip()) is not None


def filled(row: Row) -> list[str]:
    return [cell.strip() for cell in row if cell.strip()]


def is_blank_or_comment(row: Row) -> bool:
    first = next(filter(None, map(str.strip, row)), "#")
    return re.match(_COMMENT, first) is not None


def is_note(line: str) -> bool:
    """Whether this is a comment such as "# unit: ms", whose words are no header."""
    return re.match(r"(#|//).*[:=]", line) is not None


def find_head(rows: Sequence[Row], is_known: IsKnown) -> Head:
    """The header is the row with the most known names, above the first row of data."""
    top, recognised = 0, 0
    for number, row in enumerate(rows):
        cells = filled(row)
        if any(map(is_value, cells)):
            if recognised:
                break
        elif cells and not is_note(cells[0]) and not (recognised and _is_units(cells)):
            names = sum(map(is_known, cells))
            if names >= max(recognised, 1):
                top, recognised = number, names
    if not recognised:
        return _unknown_head(rows)
    headers, height = [cell.strip() for cell in rows[top]], top + 1
    if height < len(rows) and _is_units(filled(rows[height])):
        for index, unit in enumerate(rows[height][: len(headers)]):
            headers[index] = f"{headers[index]} {normalised(unit)}".strip()
        height += 1
    return Head(headers, recognised, height, _title(rows[:top]))


def _unknown_head(rows: Sequence[Row]) -> Head:
    """With no known name, the header is the row above the values, if it is as wide."""
    used = [number for number, row in enumerate(rows) if not is_blank_or_comment(row)]
    valued = (number for number in used if any(map(is_value, rows[number])))
    first = next(valued, len(rows))
    above = [number for number in used if number < first]
    width = len(rows[first]) if first < len(rows) else 0
    if above and width in (0, len(rows[above[-1]])):
        headers = [cell.strip() for cell in rows[above[-1]]]
        return Head(headers, 0, first, _title(rows[: above[-1]]))
    return Head([""] * width, 0, first, _title(rows[:first]))


def _title(rows: Sequence[Row]) -> str:
    return "\n".join(" ".join(filled(row))[:1000] for row in rows)


def _is_units(cells: Row) -> bool:
    """Whether each cell is a unit, or a dash in place of one."""
    units = {*SECONDS_IN, "tokens", "utc", ""}
    return bool(cells) and units.issuperset(map(normalised, cells))


def trimmed(cells: pa.Array) -> pa.Array:
    """Text without space or quotes around it, and null where nothing is left."""
    if cells.type not in (pa.string(), pa.large_string()):
        return cells
    cells = pc.utf8_trim(cells.cast(pa.string()), ' "\t\r\n\0\xa0\u202f\u3000\ufeff')
    is_empty = pc.equal(cells, "")
    return pc.if_else(is_empty, None, cells) if is_empty.true_count else cells


def tidied(sheet: Sheet) -> Sheet:
    """A sheet of text without its blank rows, comments, repeated headers and totals."""
    if len(sheet.headers) > MAX_COLUMNS:
        raise InputError(f"{sheet.path} has more than {MAX_COLUMNS:,} columns.")
    columns = [
        (header, cells)
        for header, cells in zip(sheet.headers, map(trimmed, sheet.arrays), strict=True)
        if header or cells.null_count < len(cells)
    ]
    sheet.headers = [header for header, _ in columns]
    sheet.arrays = [cells for _, cells in columns]
    if not len(sheet):
        return sheet
    values = sum(np.asarray(cells.is_valid(), np.int16) for cells in sheet.arrays)
    is_comment = (values == 1) & mask(
        pc.match_substring_regex(sheet.arrays[0], _COMMENT)
    )
    is_header = mask(pc.equal(sheet.arrays[-1], sheet.headers[-1]))
    for header, cells in columns[:-1] if is_header.any() else ():
        is_header &= mask(pc.equal(cells.fill_null(""), header))
    is_data = (values > 0) & ~is_comment & ~is_header
    if is_data.sum() > 1 and len(columns) > 1:
        last = int(np.flatnonzero(is_data)[-1])
        if label := _FOOTER.fullmatch(sheet.arrays[0][last].as_py() or ""):
            sheet.warn(f"{sheet.place(last)} is a row of totals, and was left out.")
            is_data[last] = False
            if label["sum"]:
                sheet.footer = {name: cells[last].as_py() for name, cells in columns}
    return sheet.only(is_data)
