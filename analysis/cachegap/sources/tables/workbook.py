"""Excel workbooks."""

import re
import zipfile
from datetime import timedelta
from pathlib import Path

import pyarrow as pa
from python_calamine import CalamineError, CalamineWorkbook

from cachegap import formatting
from cachegap.errors import InputError
from cachegap.schema import ReadOptions
from cachegap.sources import Refusal
from cachegap.sources.tables.headers import is_usage
from cachegap.sources.tables.sheet import (
    HEAD_ROWS,
    IsKnown,
    Sheet,
    find_header,
    from_text,
    quoted,
    split_head,
    title_of,
)

MAX_CELLS = 30_000_000


def _inspect(path: Path, max_bytes: int) -> int:
    """Refuse what is too large, and count the error cells, which Calamine gives as empty.

    Calamine fills the whole rectangle up to the farthest cell, however few cells there are.
    """
    errors = 0
    with zipfile.ZipFile(path) as package:
        if sum(member.file_size for member in package.infolist()) > max_bytes:
            raise InputError(
                f"{path} unpacks to more than {max_bytes >> 20:,} MB. Save it as CSV."
            )
        for member in package.infolist():
            xml = package.read(member)
            letters = set(re.findall(rb""" r=["']([A-Za-z]{1,7})\d""", xml))
            width = max(
                (sum((c & 31) * 26**i for i, c in enumerate(s[::-1])) for s in letters),
                default=0,
            )
            height = max(
                map(int, set(re.findall(rb""" r=["'][A-Za-z]*(\d{1,12})""", xml))),
                default=0,
            )
            if width * height > MAX_CELLS:
                raise InputError(
                    f"{path} has a sheet of more than {MAX_CELLS:,} cells. Save it as"
                    " CSV."
                )
            errors += xml.count(b' t="e"')
    return errors


def _text(cell: object, decimal: str) -> str:
    if isinstance(cell, timedelta):
        return f"{cell.total_seconds():f} s".replace(".", decimal)
    if isinstance(cell, float):
        return str(int(cell)) if cell.is_integer() else repr(cell).replace(".", decimal)
    return str(cell)


def read_workbook(
    path: Path, max_bytes: int, options: ReadOptions, is_known: IsKnown
) -> Sheet:
    """The sheet with the most known headers, and of those the longest."""
    try:
        errors = _inspect(path, max_bytes)
        with path.open("rb") as file, CalamineWorkbook.from_filelike(file) as book:
            grids = {
                name: [
                    [_text(cell, options.decimal or ".") for cell in row]
                    for row in book.get_sheet_by_name(
                        name, load_merged_cells=False
                    ).to_python(skip_empty_area=False)
                ]
                for name in book.sheet_names
            }
    except (
        CalamineError,
        zipfile.BadZipFile,
        NotImplementedError,
        RuntimeError,
    ) as error:
        raise InputError(f"{path} is not a readable workbook ({error}).") from None
    known = {
        name: find_header(rows[:HEAD_ROWS], is_known)[1] for name, rows in grids.items()
    }
    name = max(grids, key=lambda name: (known[name], len(grids[name])))
    headers, above = split_head(grids[name][:HEAD_ROWS], is_known)
    body = grids[name][above:]
    columns = [
        pa.chunked_array([[row[i] for row in body]], pa.string())
        for i in range(len(headers))
    ]
    sheet = from_text(
        path,
        headers,
        columns,
        lambda row: f"sheet {quoted(name)}, row {above + row + 1}",
    )
    sheet.title = title_of(grids[name][:HEAD_ROWS], is_known)
    if errors:
        sheet.warn(
            f"{formatting.count(errors, 'cell')} with an error such as #N/A, read as"
            " empty."
        )
    if others := [
        quoted(other)
        for other in grids
        if other != name and grids[other] and known[other] == known[name]
    ]:
        cure = f"Save {formatting.listing(others)} as separate files."
        if is_usage(headers):
            raise Refusal(
                f"{path} has tokens on more sheets than {quoted(name)}. {cure}"
            )
        sheet.warn(f"read only sheet {quoted(name)}. {cure}")
    return sheet
