"""CSV, TSV and plain text."""

import csv
import io
import re
from collections.abc import Callable, Iterator
from itertools import islice
from pathlib import Path

import pyarrow as pa
import pyarrow.csv

from cachegap.errors import InputError
from cachegap.schema import ReadOptions
from cachegap.sources.tables.sheet import (
    HEAD_ROWS,
    MAX_COLUMNS,
    IsKnown,
    Sheet,
    filled,
    find_header,
    from_text,
    is_comment,
    is_note,
    is_value,
    never_passed_over,
    quoted,
    split_head,
    title_of,
)

MAX_LINE = 16 << 20
_HEAD_LINES = 10_000  # empty ones included
_SEPARATORS = "\t;|,"


def _records(
    data: bytes, separator: str, most: int | None = None
) -> Iterator[tuple[int, list[str]]]:
    """Each row that is not an empty line, with the line on which it ends."""
    csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE))
    reader = csv.reader(
        io.TextIOWrapper(io.BytesIO(data), "utf-8", newline=""), delimiter=separator
    )
    return ((reader.line_num, row) for row in islice(reader, most) if row)


def _head(data: bytes, separator: str) -> list[list[str]]:
    rows = islice(_records(data, separator, _HEAD_LINES), HEAD_ROWS)
    return [
        [cell.strip().strip('"') for cell in row[: MAX_COLUMNS + 1]] for _, row in rows
    ]


def _words(line: str, is_known: IsKnown) -> list[str]:
    """None of a comment, unless it is the header, as NumPy writes one."""
    words = line.lstrip("#").split()
    return (
        []
        if is_note([line]) or (is_comment([line]) and not all(map(is_known, words)))
        else words
    )


def _separator(path: Path, data: bytes, options: ReadOptions, is_known: IsKnown) -> str:
    """The one that reveals the most known headers. " " stands for any run of spaces."""
    heads = {separator: _head(data, separator) for separator in _SEPARATORS}
    found = {
        separator: find_header(rows, is_known) for separator, rows in heads.items()
    }
    # On a tie, "gap,note" is two columns and not one with a long name.
    merit = {
        s: (known, len(heads[s][top])) for s, (top, known) in found.items() if known
    }
    if merit:
        return max(merit, key=merit.__getitem__)
    if (
        find_header([_words(row[0][:1000], is_known) for row in heads["\t"]], is_known)[
            1
        ]
        > 1
    ):
        return " "
    lines = [row[0] for row in heads["\t"] if not is_comment(row)]
    for separator in "\t;|":
        if any(len(row) > 1 and any(map(is_value, row)) for row in heads[separator]):
            return separator
    return _comma_or_space(
        path, [line[:1000].strip() for line in lines if re.search(r"\d", line)], options
    )


def _comma_or_space(path: Path, lines: list[str], options: ReadOptions) -> str:
    """For lines without a known header. A tab means one column."""
    if lines and all(re.fullmatch(r"-?[\d.]+(,\d+)?[ a-z]*", line) for line in lines):
        if options.decimal == "," or not all(
            re.fullmatch(r"-?[\d.]+,\d+", line) for line in lines
        ):
            return "\t"
        if not options.column:
            raise InputError(
                f"{path}: {quoted(lines[0])} may be one number or two columns. Pass"
                " --decimal , for one number, or --column 2 for a session and a gap."
            )
    if any("," in line for line in lines) and options.decimal != ",":
        return ","
    return (
        " " if any(re.fullmatch(r"\S+(\s+[-\d.,]+)+", line) for line in lines) else "\t"
    )


def read_delimited(
    path: Path,
    data: bytes,
    load: Callable[[], bytes],
    options: ReadOptions,
    is_known: IsKnown,
) -> Sheet:
    separator = _separator(path, data, options, is_known)
    if separator == " ":

        def with_tabs() -> bytes:
            return "\n".join(
                "\t".join(_words(line.decode(), is_known))
                for line in load().splitlines()
            ).encode()

        sheet = _parse(path, with_tabs(), with_tabs, "\t", is_known)
        lines = _head(data, "\t")
        top = find_header([_words(row[0][:1000], is_known) for row in lines], is_known)[
            0
        ]
        sheet.title = [row[0] for row in lines[:top]]
        return sheet
    head = _head(data, separator)
    with never_passed_over(split_head(head, is_known)[0]):
        sheet = _parse(path, data, load, separator, is_known)
    sheet.title = title_of(head, is_known)
    return sheet


def _parse(
    path: Path,
    data: bytes,
    load: Callable[[], bytes],
    separator: str,
    is_known: IsKnown,
) -> Sheet:
    head = _head(data, separator)
    headers, above = split_head(head, is_known)
    records = list(islice(_records(data, separator, _HEAD_LINES), above + 1))
    only_row = filled(head[-1]) if len(head) == above + 1 and not any(headers) else []
    if (
        len(only_row) > 2
        and all(map(is_value, only_row))
        and not re.search(rb"[\r\n]\S", data.strip())
    ):
        line, cells = records[-1]
        return from_text(
            path, [""], [pa.chunked_array([cells])], lambda _: f"line {line}"
        )
    # Rows may all end with a separator that the header lacks.
    body = [row for row in head[above:] if not is_comment(row)]
    if body and not any(filled(row[len(headers) :]) for row in body):
        headers += [""] * (len(body[0]) - len(headers))
    names = [str(index) for index in range(len(headers))]

    def place(row: int) -> str:
        rows = islice(_records(load(), separator), above, None)
        return (
            "line"
            f" {next(islice((n for n, cells in rows if len(cells) == len(names)), row, None), '?')}"
        )

    def on_ragged(row: pa.csv.InvalidRow) -> str:
        return "skip" if is_comment(row.text.split(separator)) else "error"

    lines_above = records[above - 1][0] if above else 0
    top = re.match(rb"(?:[^\r\n]*+(?:\r\n|\r|\n)){%d}" % lines_above, data)
    start = top.end() if top else len(data)
    if not names or start == len(data):
        return from_text(
            path, headers, [pa.chunked_array([], pa.string()) for _ in names], place
        )
    try:
        table = pa.csv.read_csv(
            pa.py_buffer(data)[start:],
            pa.csv.ReadOptions(
                column_names=names, block_size=MAX_LINE, use_threads=False
            ),
            pa.csv.ParseOptions(
                delimiter=separator,
                newlines_in_values=True,
                invalid_row_handler=on_ragged,
            ),
            pa.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
        )
    except pa.ArrowInvalid:
        for line, cells in islice(_records(data, separator), above, None):
            if len(cells) != len(names) and not is_comment(cells):
                raise InputError(
                    f"{path}, line {line}: {quoted(separator.join(cells))} has"
                    f" {len(cells)} fields, not {len(names)}. Put a value that holds"
                    f" {separator!r} in double quotes."
                ) from None
        raise
    # A quote that is never closed swallows the rows after it.
    if data.count(b'"') % 2 and "\n" in (table[-1][-1].as_py() if len(table) else ""):
        raise InputError(
            f"{path}: a double quote is never closed, so the last rows cannot be told"
            " apart."
        )
    columns = table.columns
    del table
    sheet = from_text(path, headers, columns, place)
    sheet.separator = separator
    if any(
        is_value(cell) and not re.search("[-/:]", cell)
        for row in head[:above]
        for cell in row
    ):
        sheet.warn(
            f"the {lines_above} lines above the data have numbers, which were not read."
        )
    return sheet
