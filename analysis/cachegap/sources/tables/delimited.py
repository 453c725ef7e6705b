"""CSV, TSV and plain text."""

import csv
import io
import re
from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path

import pyarrow as pa
import pyarrow.csv

from cachegap.errors import InputError, Unclear
from cachegap.schema import ReadOptions
from cachegap.sources.tables import grid
from cachegap.sources.tables.grid import HEAD_ROWS, IsKnown, is_blank_or_comment
from cachegap.sources.tables.sheet import MAX_COLUMNS, Sheet, quoted

MAX_LINE = 16 << 20
SPACES = " "  # as a separator, it stands for any run of them


def read(path: Path, data: bytes, options: ReadOptions, is_known: IsKnown) -> Sheet:
    """`data` is the file's text, as UTF-8."""
    separator = _separator(path, data, options, is_known)
    if separator == SPACES:
        lines = [_words(line, is_known) for line in data.decode().splitlines()]
        if len(lines) == 1:  # a list of gaps, all on one line
            lines = [[word.strip(",")] for word in lines[0]]
        data, separator = "\n".join(map("\t".join, lines)).encode(), "\t"
    rows = _first_rows(data, separator)
    headers, _, height, title = grid.find_head(rows, is_known)
    body = [row for row in rows[height:] if not is_blank_or_comment(row)]
    if body and not any(grid.filled(row[len(headers) :]) for row in body):
        headers += [""] * (len(body[0]) - len(headers))  # each row ends in a separator

    def data_rows() -> Iterator[tuple[int, list[str]]]:
        return islice(_rows(data, separator), height, None)

    def place(row: int) -> str:
        lines = (line for line, cells in data_rows() if len(cells) == len(headers))
        return f"line {next(islice(lines, row, None), '?')}"

    head = islice(_rows(data, separator), height)
    lines_above = max((line for line, _ in head), default=0)
    try:
        arrays = _columns(data, separator, lines_above, len(headers) if body else 0)
    except pa.ArrowInvalid:
        for line, cells in data_rows():
            if len(cells) != len(headers) and not is_blank_or_comment(cells):
                raise InputError(
                    f"{path}, line {line}: {quoted(separator.join(cells))} has "
                    f"{len(cells)} fields, not {len(headers)}. Put a value that holds "
                    f"{separator!r} in double quotes."
                ) from None
        raise
    if arrays and data.count(b'"') % 2 and "\n" in arrays[-1][-1].as_py():
        raise InputError(f"{path}: a double quote is never closed, and swallows rows.")
    arrays = arrays or [pa.array([], pa.string())] * len(headers)
    sheet = Sheet(path, options, headers, arrays, place, separator, title)
    if any(re.fullmatch(r"[\d., ]+", line) for line in title.split("\n")):
        raise InputError(f"{path} has numbers above its header. Delete them, or it.")
    return grid.tidied(sheet)


def _rows(data: bytes, separator: str) -> Iterator[tuple[int, list[str]]]:
    """Each row that is not an empty line, with the line on which it ends."""
    csv.field_size_limit(MAX_LINE)
    text = io.TextIOWrapper(io.BytesIO(data), "utf-8", newline="")
    reader = csv.reader(text, delimiter=separator)
    return ((reader.line_num, row) for row in reader if row)


def _first_rows(data: bytes, separator: str) -> list[list[str]]:
    rows = islice(_rows(data, separator), HEAD_ROWS)
    return [row[: MAX_COLUMNS + 1] for _, row in rows]


def _columns(data: bytes, separator: str, above: int, width: int) -> list[pa.Array]:
    """The cells below the first `above` lines, as text."""

    def on_other_width(row: pa.csv.InvalidRow) -> str:
        return "skip" if is_blank_or_comment(row.text.split(separator)) else "error"

    if not width:
        return []
    names = list(map(str, range(width)))
    table = pa.csv.read_csv(
        pa.py_buffer(data),
        pa.csv.ReadOptions(
            use_threads=False, block_size=MAX_LINE, skip_rows=above, column_names=names
        ),
        pa.csv.ParseOptions(
            delimiter=separator,
            newlines_in_values=True,
            invalid_row_handler=on_other_width,
        ),
        pa.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
    )
    return [column.combine_chunks() for column in table.columns]


def _words(line: str, is_known: IsKnown) -> list[str]:
    """A comment stays whole, unless it is the header, as NumPy writes one."""
    words = line.lstrip("#").split()
    is_header = all(map(is_known, words)) and not grid.is_note(line)
    return [line] if is_blank_or_comment([line]) and not is_header else words


def _separator(path: Path, data: bytes, options: ReadOptions, is_known: IsKnown) -> str:
    """The one that reveals the most known headers or, with none, that parts values."""
    start = data[: 1 << 16]
    present = [mark for mark in "\t;|," if mark.encode() in start] or [","]
    rows = {mark: _first_rows(data, mark) for mark in present}
    heads = {mark: grid.find_head(rows[mark], is_known) for mark in present}
    best = max(
        present, key=lambda mark: (heads[mark].recognised, len(heads[mark].headers))
    )
    if heads[best].recognised:
        # Under a lone header, a comma can only be a part of a number.
        return best if len(heads[best].headers) > 1 else "\t"
    lines = start.decode(errors="replace").splitlines()[:HEAD_ROWS]
    if (
        grid.find_head([_words(line, is_known) for line in lines], is_known).recognised
        > 1
    ):
        return SPACES
    for mark in "\t;|":
        parted = (row for row in rows.get(mark, ()) if len(row) > 1)
        if any(map(grid.is_value, chain(*parted))):
            return mark
    lines = [line.strip() for line in lines if not is_blank_or_comment([line])]
    with_digits = [line for line in lines if re.search(r"\d", line)]
    return _comma_or_space(path, with_digits, options)


def _comma_or_space(path: Path, lines: list[str], options: ReadOptions) -> str:
    """For lines of values without a known header. A tab means one column."""
    if len(lines) == 1 and re.fullmatch(r"([\d.]+,? +){2,}[\d.]*", lines[0]):
        return SPACES
    if lines and all(re.fullmatch(r"-?[\d.]+(,\d+)?[ a-z]*", line) for line in lines):
        if options.decimal == "," or not all("," in line for line in lines):
            return "\t"
        if not options.column:
            question = (
                f"{path}: {quoted(lines[0])} may be one number or two columns: pass "
                "--decimal , for one number, or --column 2 for a session and a gap."
            )
            raise Unclear([question], ["--decimal", ","])
    if any("," in line for line in lines) and options.decimal != ",":
        return ","
    is_spaced = any(re.fullmatch(r"\S+(\s+[-\d.,]+)+", line[:1000]) for line in lines)
    return SPACES if is_spaced else "\t"
