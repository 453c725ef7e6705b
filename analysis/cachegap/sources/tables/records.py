"""Records as a sheet: a record is a row, and each path in it is a column."""

import ast
import re
from array import array
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from itertools import chain, islice, repeat
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cachegap.errors import InputError
from cachegap.schema import ReadOptions
from cachegap.sources.prompts import body
from cachegap.sources.prompts.history import History, Note
from cachegap.sources.tables import unwrap
from cachegap.sources.tables.fields import is_content
from cachegap.sources.tables.formats import (
    CONTENT,
    LISTS_OF_CALLS,
    MAY_HOLD_A_REPLY,
    STREAMS,
)
from cachegap.sources.tables.grid import trimmed
from cachegap.sources.tables.sheet import MAX_COLUMNS, Sheet, normalised
from cachegap.sources.tables.unwrap import Numbered

BATCH = 500  # records that are held as Python objects at a time
FIRST_RECORDS = 100
MAX_DEPTH = 30
MAX_KEYS = 100  # an object with more is keyed by ids, which would each be a column
MAX_TEXT = 1000  # no label is longer, so memory does not grow with what was said
MAX_LITERAL = 100_000  # characters; Python's parser needs a hundred bytes for each
KEPT_WHOLE = ("hash_ids", "iterations")
NESTED_TEXT = r"^(\{|\[\s*\{|event:|data:)"

# Lists of these, from Bedrock, Gemini and others: the keys of a part's name and count.
_PARTS_OF_A_COUNT = {"ttl": "inputTokens", "modality": "tokenCount", "type": "count"}

Keys = tuple[Any, ...]  # a path; a row without headers has numbers for keys


def to_sheet(
    path: Path,
    options: ReadOptions,
    records: Iterable[Numbered],
    place: Callable[[int], str],
) -> Sheet:
    """`place` says where the record with a number is."""
    numbers = array("q")
    pieces: dict[Keys, dict[int, pa.Array]] = {}  # of each column, by their first row
    notes: dict[int, Note] = {}  # by the record's number
    for batch in _batches(path, records, notes):
        for keys, values in _flattened([record for _, record in batch]):
            if keys[-1] == "type" and "message_delta" in values:
                raise InputError(
                    f"{path} has streams after other lines. Save them apart."
                )
            cells = to_array(values, options)
            if cells.type == pa.string() and keys[-1] not in KEPT_WHOLE:
                cells = pc.utf8_slice_codeunits(cells, 0, MAX_TEXT)
            pieces.setdefault(keys, {})[len(numbers)] = cells
        numbers.extend(number for number, _ in batch)
        if len(pieces) > MAX_COLUMNS:
            raise InputError(f"{path} has more than {MAX_COLUMNS:,} columns.")
    headers = [".".join(key for key in keys if isinstance(key, str)) for keys in pieces]
    arrays = [_joined(pieces.pop(keys), len(numbers)) for keys in list(pieces)]
    sheet = Sheet(path, options, headers, arrays, lambda row: place(numbers[row]))
    if notes:
        sheet.notes = np.fromiter(map(notes.get, numbers), object)
        sheet.record_place = place
    return sheet


def unnested(sheet: Sheet) -> Sheet:
    """A table whose cells hold objects, or their JSON, is read as its records are."""
    if not any(map(_holds_objects, sheet.arrays)):
        return sheet
    keys = [header or number for number, header in enumerate(sheet.headers)]
    table = pa.table(sheet.arrays, list(map(str, range(len(keys)))))
    rows = (row for batch in table.to_batches(BATCH) for row in batch.to_pylist())
    numbered = enumerate(
        dict(zip(keys, map(_parsed, row.values()), strict=True)) for row in rows
    )
    flat = to_sheet(sheet.path, sheet.options, numbered, sheet.place)
    flat.separator, flat.title, flat.footer = sheet.separator, sheet.title, sheet.footer
    flat.synthetic, flat.warnings = sheet.synthetic, sheet.warnings
    return flat


def _holds_objects(cells: pa.Array) -> bool:
    if cells.type != pa.string():
        return pa.types.is_nested(cells.type)
    return pc.match_substring_regex(cells, NESTED_TEXT).true_count > 0


def _batches(
    path: Path, records: Iterable[Numbered], notes: dict[int, Note]
) -> Iterator[list[Numbered]]:
    """Batches of records that are one call each. Their prompts leave only `notes`."""

    def with_lists_opened() -> Iterator[Numbered]:
        lists = set(LISTS_OF_CALLS)
        for number, record in records:
            if lists.isdisjoint(record):
                yield number, record
            else:
                yield from zip(repeat(number), unwrap.calls(record))

    def without_prompts(calls: Iterable[Numbered]) -> Iterator[Numbered]:
        history = History()
        for number, record in calls:
            if note := history.note(record, number):
                notes[number] = note
            yield number, record

    # Looking in every record is slow, and a log of prompts or streams starts with some.
    calls = with_lists_opened()
    first = list(islice(calls, FIRST_RECORDS))
    calls = chain(first, calls)
    if any(body.find(record) for _, record in first):
        calls = without_prompts(calls)
    if any(unwrap.stream_event(record) for _, record in first):
        calls = unwrap.with_streams_joined(path, calls)
    while batch := list(islice(calls, BATCH)):
        yield batch


def _flattened(values: list[Any], keys: Keys = ()) -> Iterator[tuple[Keys, list[Any]]]:
    """A column for each path in the values, with None where one lacks it."""
    key = keys[-1] if keys else ""
    types = set(map(type, values))
    is_open = not is_content(normalised(str(key)))
    if key == "choices" and list in types:  # Moonshot streams its counts in the first
        usages = [
            choices[0].get("usage") if unwrap.holds_records(choices) else None
            for choices in values
        ]
        yield from _flattened(usages, (*keys[:-1], "choice", "usage"))
        return
    if not is_open and key not in MAY_HOLD_A_REPLY:
        yield keys, [None if type(value) in (dict, list) else value for value in values]
        return
    may_open = is_open and key not in KEPT_WHOLE
    if may_open and (list in types or (str in types and _has_json(values))):
        values = [_opened(key, value) for value in values]
        types = set(map(type, values))
    if dict not in types or len(keys) > MAX_DEPTH:
        yield keys, values
        return
    if types - {dict, type(None)}:
        yield keys, [None if type(value) is dict else value for value in values]
    if types != {dict}:
        values = [value if type(value) is dict else {} for value in values]
    inner = list(dict.fromkeys(chain.from_iterable(values)))
    if keys and len(inner) > MAX_KEYS:
        inner = [name for name in inner if not re.search(r"\d(?![mh]_)", str(name))]
    for name in inner[: MAX_COLUMNS + 1]:
        yield from _flattened(list(map(dict.get, values, repeat(name))), (*keys, name))


def _has_json(values: list[Any]) -> bool:
    return "{" in "".join([value for value in values if type(value) is str])


def _parsed(text: Any) -> Any:
    """JSON, or Python's rendering of it, as pandas saves a cell. Else unchanged."""
    if isinstance(text, str) and text.lstrip().startswith(("{", "[")):
        with suppress(ValueError, RecursionError):
            return msgspec.json.decode(text)
        with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            return ast.literal_eval(text[:MAX_LITERAL])
    return text


def _opened(key: Any, value: Any) -> Any:
    """An object in place of its JSON, of a stream, or of items that name themselves."""
    if isinstance(value, str) and value.startswith(("event:", "data:", ": ")):
        return unwrap.assembled(unwrap.events_in(value)) or value
    value = _parsed(value)
    if not unwrap.holds_records(value):
        return value
    items = [item for item in value if isinstance(item, dict)]
    if normalised(str(key)) in STREAMS:
        return unwrap.assembled(items) or value
    if all("key" in item and "value" in item for item in items):
        return {str(item["key"]): _untyped(item["value"]) for item in items}
    for name, count in _PARTS_OF_A_COUNT.items():
        if all(name in item and count in item for item in items):
            return {str(item[name]): item for item in items}
    # Without what was said, any counts in the list fit in MAX_TEXT, and are noticed.
    return [
        {name: item[name] for name in item if name not in CONTENT} for item in items
    ]


def _untyped(value: Any) -> Any:
    """OpenTelemetry wraps a value in an object that gives its type."""
    is_wrapped = isinstance(value, dict) and len(value) < 2
    return next(iter(value.values()), None) if is_wrapped else value


def to_array(values: list[Any], options: ReadOptions) -> pa.Array:
    """In the values' own type if they have one, and otherwise as text."""
    types = set(map(type, values)) - {type(None)}
    if (len(types) < 2 and not types & {list, dict}) or types == {int, float}:
        with suppress(pa.ArrowException, OverflowError, UnicodeError):
            return pa.array(values, from_pandas=float in types)
    return pa.array([_text(value, options) for value in values], pa.string())


def _text(value: Any, options: ReadOptions) -> str | None:
    if value is None:
        return None
    if isinstance(value, float):
        value = str(value).replace(".", options.decimal or ".")
    elif isinstance(value, list) and not (value and isinstance(value[0], dict | list)):
        value = " ".join(map(str, value))
    elif isinstance(value, list | dict):
        value = msgspec.json.encode(value, enc_hook=str).decode()
    return str(value).encode(errors="backslashreplace").decode()


def _joined(pieces: dict[int, pa.Array], length: int) -> pa.Array:
    """One column from its pieces, with nulls between them."""
    types = {piece.type for piece in pieces.values()} - {pa.null()}
    if types == {pa.int64(), pa.float64()}:
        types = {pa.float64()}
    kind = types.pop() if len(types) == 1 else pa.string()
    parts, end = [], 0
    for start, piece in pieces.items():
        parts += [pa.nulls(start - end, kind), piece.cast(kind, safe=False)]
        end = start + len(piece)
    return trimmed(pa.concat_arrays([*parts, pa.nulls(length - end, kind)]))
