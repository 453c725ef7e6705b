"""Excel workbooks."""

import re
import zipfile
from datetime import timedelta
from pathlib import Path

import pyarrow as pa
from python_calamine import CalamineError, CalamineWorkbook

from cachegap import formatting
from cachegap.errors import InputError, NoData
from cachegap.schema import ReadOptions
from cachegap.sources import unpacking
from cachegap.sources.tables import grid
from cachegap.sources.tables.sheet import Sheet, quoted

MAX_CELLS = 30_000_000


def read(path: Path, options: ReadOptions, is_known: grid.IsKnown) -> Sheet:
    """The sheet with the most known headers."""
    try:
        error_cells = _inspect(path)
        with path.open("rb") as file, CalamineWorkbook.from_filelike(file) as book:
            grids = {name: _rows(book, name, options) for name in book.sheet_names}
    except (CalamineError, zipfile.BadZipFile, RuntimeError) as error:
        raise InputError(f"{path} is not a readable workbook ({error}).") from None
    heads = {
        name: grid.find_head(rows[: grid.HEAD_ROWS], is_known)
        for name, rows in grids.items()
        if rows
    }
    if not heads:
        raise NoData(f"{path} is an empty workbook.")
    name = max(heads, key=lambda name: (heads[name].recognised, len(grids[name])))
    headers, recognised, height, title = heads[name]
    alike = [
        quoted(other)
        for other, head in heads.items()
        if head.recognised == recognised > 0
    ]
    if len(alike) > 1:
        raise InputError(
            f"{path} has data on more sheets than one. "
            f"Save {formatting.listing(alike)} as separate files."
        )

    def place(row: int) -> str:
        return f"sheet {quoted(name)}, row {height + row + 1}"

    body = grids[name][height:]
    arrays = [
        pa.array([row[i] for row in body], pa.string()) for i in range(len(headers))
    ]
    sheet = Sheet(path, options, headers, arrays, place, title=title)
    if error_cells:
        many = formatting.count(error_cells, "cell")
        sheet.warn(f"{many} with an error such as #N/A, read as empty.")
    return grid.tidied(sheet)


def _inspect(path: Path) -> int:
    """Refuse what is too large, and count error cells, which Calamine leaves empty."""
    error_cells, most = 0, unpacking.most_unpacked(path.stat().st_size)
    with zipfile.ZipFile(path) as package:
        if sum(member.file_size for member in package.infolist()) > most:
            raise InputError(
                f"{path} unpacks to over {most >> 20:,} MB. Save it as CSV."
            )
        for xml in map(package.read, package.infolist()):
            # Calamine fills the whole rectangle up to the farthest cell.
            # Matches are slow, so only those that could pass the limit are made.
            columns = set(re.findall(rb""" r=["']([A-Za-z]{2,7})\d""", xml))
            most_rows = MAX_CELLS // max(map(_column_number, columns), default=26)
            far_row = rb""" r=["'][A-Za-z]*+(\d{%d,12})""" % len(str(most_rows))
            if any(int(row) > most_rows for row in re.findall(far_row, xml)):
                raise InputError(
                    f"{path} has over {MAX_CELLS:,} cells. Save it as CSV."
                )
            error_cells += xml.count(b' t="e"')
    return error_cells


def _column_number(letters: bytes) -> int:
    """A is 1, and AA is 27."""
    return sum((letter & 31) * 26**i for i, letter in enumerate(reversed(letters)))


def _rows(book: CalamineWorkbook, name: str, options: ReadOptions) -> list[list[str]]:
    sheet = book.get_sheet_by_name(name, load_merged_cells=False)
    rows = sheet.to_python(skip_empty_area=False)
    decimal = options.decimal or "."
    return [[_text(cell, decimal) for cell in row] for row in rows]


def _text(cell: object, decimal: str) -> str:
    if isinstance(cell, timedelta):
        return f"{cell.total_seconds():f} s".replace(".", decimal)
    if isinstance(cell, float):
        return str(int(cell)) if cell.is_integer() else repr(cell).replace(".", decimal)
    return str(cell)
