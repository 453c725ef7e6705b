"""JSON and JSON lines."""

import io
import json
from array import array
from collections.abc import Callable, Iterable, Iterator
from itertools import chain, islice, zip_longest
from pathlib import Path
from typing import Any

import pyarrow as pa

from cachegap import formatting
from cachegap.errors import InputError
from cachegap.schema import ReadOptions
from cachegap.sources.nested import dotted, flatten
from cachegap.sources.tables.sheet import (
    HEAD_ROWS,
    MAX_COLUMNS,
    Cells,
    IsKnown,
    Sheet,
    from_text,
    split_head,
)

_BATCH = 5000  # records held as Python objects at a time


def decoder(options: ReadOptions) -> Callable[[str], Any]:
    """Numbers stay text, so that one parser reads them for every format."""
    return json.JSONDecoder(
        parse_int=str,
        parse_float=lambda number: number.replace(".", options.decimal or "."),
        parse_constant=lambda name: None if name == "NaN" else name,
    ).decode


def read_json(
    path: Path, data: bytes, options: ReadOptions, is_known: IsKnown
) -> Sheet:
    decode = decoder(options)
    lines, damaged = array("q"), array("q")

    def text() -> Iterator[str]:
        return io.TextIOWrapper(io.BytesIO(data), "utf-8")

    def by_line() -> Iterator[Any]:
        for number, line in enumerate(text(), 1):
            try:
                if not line.isspace():
                    yield decode(line.rstrip(", \r\n"))
                    lines.append(number)
            except ValueError:
                damaged.append(number)
                if len(damaged) > len(lines) + HEAD_ROWS:
                    return

    # A file is JSON lines if most of its first lines are whole objects, or lists of them.
    head = [line for line in map(str.strip, islice(text(), HEAD_ROWS)) if line]
    whole = sum(line[0] + line[-1] in ("{}", "[]") for line in head)
    is_wrapped = bool(head) and head[0] in ("[", "{")
    if len(head) < 2 or is_wrapped or 2 * whole < len(head):
        try:
            headers, columns = to_columns(
                path, _rows(decode(data.decode()), is_known), is_known
            )
        except json.JSONDecodeError as error:
            raise InputError(
                f"{path}, line {error.lineno}: not valid JSON ({error.msg})."
            ) from None
        return from_text(path, headers, columns, lambda row: f"item {row + 1}")
    headers, columns = to_columns(path, by_line(), is_known)
    if len(damaged) > len(lines):
        raise InputError(f"{path}, line {damaged[0]}: not valid JSON.")
    above = len(lines) - (len(columns[0]) if columns else 0)
    sheet = from_text(path, headers, columns, lambda row: f"line {lines[above + row]}")
    if damaged:
        sheet.skipped_lines = len(damaged)
        sheet.warn(
            f"skipped {formatting.count(len(damaged), 'line')} of damaged JSON, from"
            f" line {damaged[0]}."
        )
    return sheet


def _rows(document: Any, is_known: IsKnown) -> Iterable[Any]:
    """The rows of a list, or of an object that has columns, one list of rows, or a list for each session."""
    if not isinstance(document, dict):
        return document if isinstance(document, list) else [document]
    lists = {key: value for key, value in document.items() if isinstance(value, list)}
    shared = {
        key: value
        for key, value in document.items()
        if is_known(key) and isinstance(value, str | bool)
    }
    if lists.keys() - {"index"} == {"columns", "data"}:
        return [lists["columns"], *lists["data"]]
    if document and all(isinstance(value, dict) for value in document.values()):
        if not any(map(is_known, document)):
            return ({"": key} | row for key, row in document.items())
        lists = {key: list(column.values()) for key, column in document.items()}
    tables = [rows for rows in lists.values() if rows and isinstance(rows[0], dict)]
    if len(tables) == 1:
        # A document with an id is one conversation, unless its rows name their own.
        shared |= {"document.session": document["id"]} if "id" in document else {}
        return (shared | row if isinstance(row, dict) else row for row in tables[0])
    columns = {key: value for key, value in lists.items() if is_known(key)}
    if columns:
        return (
            shared | dict(zip(lists, row, strict=True))
            for row in zip_longest(*lists.values())
        )
    if len(lists) == 1:
        return (
            shared | {key: value} for key, values in lists.items() for value in values
        )
    if lists and len(lists) == len(document):
        return (
            {"session": key, "": value}
            for key, values in lists.items()
            for value in values
        )
    return [document]


def _text(cell: Any) -> str:
    if isinstance(cell, list):
        try:
            cell = " ".join(cell)
        except TypeError:
            cell = json.dumps(cell, default=str)
    return str("" if cell is None else cell).encode(errors="backslashreplace").decode()


def text_array(cells: list[Any]) -> pa.Array:
    try:
        return pa.array(cells, pa.string())
    except (pa.ArrowTypeError, UnicodeEncodeError):
        return pa.array(map(_text, cells), pa.string())


def to_columns(
    path: Path, rows: Iterable[Any], is_known: IsKnown, closed: tuple[()] | None = None
) -> tuple[list[str], list[Cells]]:
    """Nested objects are flattened, and lists and text too unless `closed` is None."""
    rows = iter(rows)
    head = list(islice(rows, HEAD_ROWS))
    headers: list[str] = []
    above = 0
    if head and all(isinstance(row, list) for row in head):
        headers, above = split_head(
            [[_text(cell) for cell in row] for row in head], is_known
        )
    rows = chain(head[above:], rows)

    def as_record(row: Any) -> dict[Any, Any]:
        if isinstance(row, dict):
            return row
        return dict(enumerate(row)) if isinstance(row, list) and headers else {"": row}

    chunks: dict[Any, list[pa.Array]] = {(index,): [] for index in range(len(headers))}
    count = 0
    while batch := [as_record(row) for row in islice(rows, _BATCH)]:
        found = dict(islice(flatten(batch, closed=closed), MAX_COLUMNS + 1))
        chunks |= {
            keys: [pa.nulls(count, pa.string())] for keys in found if keys not in chunks
        }
        if len(chunks) > MAX_COLUMNS:
            raise InputError(f"{path} has more than {MAX_COLUMNS:,} columns.")
        for keys, column in chunks.items():
            column.append(text_array(found.get(keys) or [None] * len(batch)))
        count += len(batch)
    names = [
        *headers,
        *(
            _text(dotted(keys)) if type(keys[0]) is str else ""
            for keys in [*chunks][len(headers) :]
        ),
    ]
    return names, [pa.chunked_array(column, pa.string()) for column in chunks.values()]
