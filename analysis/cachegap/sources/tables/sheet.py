"""Named columns, whatever the file's format, and how to find them among rows of text."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cachegap import formatting
from cachegap.errors import InputError
from cachegap.schema import ReadOptions
from cachegap.sources import Refusal
from cachegap.sources.tables.headers import SECONDS_IN, is_usage, normalised

MAX_COLUMNS = 1000
HEAD_ROWS = 50  # how far down a header is looked for
Cells: TypeAlias = pa.ChunkedArray
IsKnown = Callable[[str], bool]

_UNITS = "|".join(sorted(SECONDS_IN, key=len, reverse=True))
_VALUE = re.compile(
    rf"(?i)[-+−($]?\.?\d(?:[\d\s.,:/+'()Z-]|{_UNITS}|[TE]|[AP]M|UTC|GMT)*+|P[\dT][\dTDHMS.]+"
    r"|(\w+,? )?(\d\d?[ -][a-z]{3,9}|[a-z]{3,9} \d\d?),?[ -]\d{4}.*|\w{3} \w{3} +\d\d?"
    r" \d\d:.*"
)
_COMMENT = r"^(```|//|#$|#.*\s)"  # not #12, which may name a session, or #N/A
_TOTAL = re.compile(r"(?i)(grand )?((?P<sum>totals?|sum|summe)|average|mean|median):?")


@dataclass
class Sheet:
    """`cells(i)` has text, trimmed and null where empty, or the file's own types."""

    path: Path
    headers: list[str]  # all empty if the file has none
    cells: Callable[[int], Cells]
    place: Callable[[int], str] = lambda row: (
        f"row {row + 1}"
    )  # where a row is in the file
    options: ReadOptions = field(default_factory=ReadOptions)
    separator: str = ""
    title: Sequence[str] = ()  # the cells above the header
    footer: dict[int, str] = field(default_factory=dict)  # a last row of sums
    sections: np.ndarray | None = (
        None  # how often the header was repeated above each row
    )
    is_joined: bool = False  # whether each section is a file
    keeps_ids: bool = False  # a DataFrame's, which `combine` takes on trust
    synthetic: bool = False
    skipped_lines: int = 0
    warnings: list[str] = field(default_factory=list)

    def columns(self) -> list["Column"]:
        return [
            Column(self, index, header) for index, header in enumerate(self.headers)
        ]

    def warn(self, message: str) -> None:
        self.warnings.append(f"{self.path}: {message}")


@dataclass(frozen=True, eq=False)
class Column:
    sheet: Sheet
    index: int
    header: str
    held: Cells | None = None

    @property
    def cells(self) -> Cells:
        """Fetched anew unless they are held, so that a large file's columns are not all in memory."""
        return self.sheet.cells(self.index) if self.held is None else self.held

    @property
    def name(self) -> str:
        return quoted(self.header) if self.header else str(self.index + 1)

    @property
    def options(self) -> ReadOptions:
        return self.sheet.options

    def holding(self, cells: Cells | None = None) -> "Column":
        return replace(self, held=self.cells if cells is None else cells)

    def place(self, row: int) -> str:
        return self.sheet.place(row)

    def error(self, problem: str) -> InputError:
        return InputError(f"{self.sheet.path}: column {self.name} {problem}")

    def refuse(self, rows: np.ndarray, problem: str) -> None:
        """Raise for the first of the marked rows, if there is one."""
        if rows.any():
            row = int(rows.argmax())
            cell = self.cells[row].cast(pa.string()).as_py()
            raise InputError(
                f"{self.sheet.path}, {self.sheet.place(row)}: {quoted(cell or '')} in"
                f" column {self.name} {problem}"
            )

    def warn(self, rows: np.ndarray, problem: str) -> None:
        if rows.any():
            many, first = (
                formatting.count(rows.sum(), "row"),
                self.sheet.place(int(rows.argmax())),
            )
            self.sheet.warn(f"column {self.name}, {many} from {first}: {problem}")


@contextmanager
def never_passed_over(headers: Sequence[str]) -> Iterator[None]:
    """An error in a table of usage ends the command, although the file was only found in a folder."""
    try:
        yield
    except InputError as error:
        raise Refusal(str(error)) if is_usage(headers) else error from None


def quoted(text: str) -> str:
    return repr(text if len(text) <= 80 else text[:80] + "…")


def named(columns: Sequence[Column]) -> str:
    return formatting.listing([column.name for column in columns[:20]])


def is_value(cell: str) -> bool:
    """Whether a cell looks like a number, a duration or a time, and so not like a header."""
    return len(cell) < 100 and _VALUE.fullmatch(cell.strip()) is not None


def filled(row: Sequence[str]) -> list[str]:
    return [cell.strip() for cell in row if cell.strip()]


def is_comment(row: Sequence[str]) -> bool:
    """Or blank."""
    cells = filled(row)
    return not cells or re.match(_COMMENT, cells[0]) is not None


def is_note(row: Sequence[str]) -> bool:
    """A comment such as "# unit: ms", which is no header although its words are known."""
    return re.match(r"(#|//).*[:=]", "".join(row[:1])) is not None


def title_of(rows: Sequence[Sequence[str]], is_known: IsKnown) -> list[str]:
    top, known = find_header(rows, is_known)
    end = top if known or not any(split_head(rows, is_known)[0]) else top - 1
    return [cell for row in rows[:end] for cell in filled(row)]


def find_header(rows: Sequence[Sequence[str]], is_known: IsKnown) -> tuple[int, int]:
    """The row with the most known names, and how many. With none known, the first row of values, and 0."""
    best, most = 0, 0
    for number, row in enumerate(rows):
        cells = filled(row)
        values = sum(map(is_value, cells))
        known = 0 if is_note(cells) else sum(map(is_known, cells))
        if values and (
            values == len(cells) or (most and len(cells) >= len(filled(rows[best])) > 1)
        ):
            if (
                most
                or values > 1
                or len(cells) == max(len(filled(later)) for later in rows[number:])
            ):
                break
        elif not values and known >= max(most, 1) and not (most and _is_units(cells)):
            best, most = number, known
    if most:
        return best, most
    data = (
        n
        for n, row in enumerate(rows)
        if not is_comment(row) and any(map(is_value, row))
    )
    return next(data, len(rows)), 0


def _is_units(row: Sequence[str]) -> bool:
    names = [name for cell in row if (name := normalised(cell))]
    is_dashes = len(filled(row)) > 1 and not names
    return is_dashes or (
        bool(names) and all(name in (*SECONDS_IN, "tokens", "utc") for name in names)
    )


def split_head(
    rows: Sequence[Sequence[str]], is_known: IsKnown
) -> tuple[list[str], int]:
    """The headers, and the number of rows above the data."""
    top, known = find_header(rows, is_known)
    if known:
        headers, below = (
            [cell.strip() for cell in rows[top]],
            [*rows[top + 1 : top + 2], []][0],
        )
        if _is_units(below):
            units = [*below, *[""] * len(headers)]
            return [
                f"{header} {normalised(unit)}".strip()
                for header, unit in zip(headers, units, strict=False)
            ], top + 2
        return headers, top + 1
    width = len(rows[top]) if top < len(rows) else 0
    above = [row for row in rows[:top] if not is_comment(row)]
    if above and (len(above[-1]) == width or not width):
        return [cell.strip() for cell in above[-1]], top
    return [""] * width, top


def trimmed(cells: Cells) -> Cells:
    """Text without space or quotes around it, and null where nothing is left. Other types as they are."""
    if cells.type not in (pa.string(), pa.large_string()):
        return cells
    cells = pc.utf8_trim(cells, ' "\t\r\n\0\xa0\u202f\u3000\ufeff')
    return pc.if_else(pc.equal(cells, ""), pa.scalar(None, cells.type), cells)


def from_text(
    path: Path, headers: list[str], columns: list[Cells], place: Callable[[int], str]
) -> Sheet:
    """A sheet without the blank rows, comments, repeated headers and totals that people leave in."""
    if len(headers) > MAX_COLUMNS:
        raise InputError(f"{path} has more than {MAX_COLUMNS:,} columns.")
    count = len(columns[0]) if columns else 0
    values, echoes = np.zeros(count, np.int16), np.zeros(count, np.int16)
    for index, header in enumerate(headers):
        columns[index] = cells = trimmed(columns[index])
        values += np.asarray(cells.is_valid())
        echoes += matches(pc.equal(cells, header))
    keep = values > echoes
    if count:
        keep &= ~(
            (values == 1) & matches(pc.match_substring_regex(columns[0], _COMMENT))
        )
    rows = np.flatnonzero(keep)
    used = [
        index
        for index, header in enumerate(headers)
        if header or columns[index].null_count < count
    ]
    sheet = Sheet(
        path,
        [headers[index] for index in used],
        lambda i: (
            columns[used[i]] if len(rows) == count else columns[used[i]].take(rows)
        ),
        lambda row: place(int(rows[row])),
    )
    last = (
        [columns[index][rows[-1]].as_py() or "" for index in used]
        if len(rows) > 1
        else []
    )
    if len(last) > 1 and (label := _TOTAL.fullmatch(last[0])):
        sheet.warn(f"{sheet.place(-1)} is a row of totals, and was left out.")
        sheet.footer, rows = dict(enumerate(last)) if label["sum"] else {}, rows[:-1]
    sheet.sections = np.cumsum((values == echoes) & (echoes > 0), dtype=np.int32)[rows]
    return sheet


def matches(result: Cells) -> np.ndarray:
    return np.asarray(result.fill_null(False), bool)
