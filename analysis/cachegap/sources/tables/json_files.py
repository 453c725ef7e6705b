"""JSON lines and JSON documents, as numbered records."""

import json
import re
from collections.abc import Iterable, Iterator
from itertools import chain, zip_longest
from pathlib import Path
from typing import Any

import msgspec

from cachegap import formatting
from cachegap.errors import InputError
from cachegap.schema import ReadOptions
from cachegap.sources.logs import damage
from cachegap.sources.tables import records, unwrap
from cachegap.sources.tables.formats import CONTENT, LABEL_NAMES
from cachegap.sources.tables.grid import IsKnown, is_blank_or_comment
from cachegap.sources.tables.sheet import Sheet, normalised
from cachegap.sources.tables.unwrap import Numbered, Record

# What a logger or CloudWatch's export puts before a record: a time or level, and words.
LOGGER = r"\[?(\d{4}-\d\d-\d\d[ T][\d:.,]+|INFO|DEBUG)[^\t\n,;{\"]{0,200}[ :](?=\{)"
_BEFORE_A_RECORD = re.compile(f"^{LOGGER}")
_DOCUMENT_START = re.compile(r"[^\s,]")


def read(
    path: Path, lines: Iterator[str], options: ReadOptions, is_known: IsKnown
) -> Sheet:
    """A file is JSON lines if one of its first lines is a whole, unindented record."""
    lines = (_BEFORE_A_RECORD.sub("", line) for line in lines)
    head: list[str] = []
    while sum(map(bool, map(str.strip, head))) < 3 and (line := next(lines, "")):
        head.append(line)
    starts = [line.strip() for line in head if line.strip()]
    has_whole = any(re.match(r"[{\[].*[}\]],?\s*$", line) for line in head)
    if len(starts) < 2 or starts[0] in "[{" or not has_whole:
        documents = _documents(path, chain(head, lines))
        rows = _rows(documents[0], is_known) if len(documents) == 1 else documents
        numbered = ((number, _as_record(row)) for number, row in enumerate(rows, 1))
        return records.to_sheet(path, options, numbered, "item {}".format)
    damaged: list[int] = []
    whole = _lines(chain(head, lines), damaged)
    sheet = records.to_sheet(path, options, whole, "line {}".format)
    if damaged:
        sheet.skipped_lines = len(damaged)
        many = formatting.count(len(damaged), "line")
        sheet.warn(f"skipped {many} of damaged JSON, from line {damaged[0]}.")
    return sheet


def _lines(lines: Iterable[str], damaged: list[int]) -> Iterator[Numbered]:
    decode = msgspec.json.Decoder().decode
    for number, line in enumerate(lines, 1):
        try:
            record = decode(line)
        except (ValueError, RecursionError):
            if is_blank_or_comment([line]):
                continue
            for saved in damage.salvage(line.encode(errors="replace")):
                if saved is None:
                    damaged.append(number)
                else:
                    yield number, saved
            continue
        if type(record) is dict:
            yield number, record
        elif type(record) is list and all(type(item) is dict for item in record):
            yield from ((number, item) for item in record)
        else:
            yield number, _as_record(record)


def _documents(path: Path, lines: Iterable[str]) -> list[Any]:
    """One document, or several in a row."""
    text, documents = "".join(lines).strip(), []
    decode, position = json.JSONDecoder(strict=False).raw_decode, 0
    while start := _DOCUMENT_START.search(text, position):
        try:
            document, position = decode(text, start.start())
        except ValueError as error:
            raise InputError(f"{path} is not valid JSON: {error}.") from None
        documents.append(document)
    return documents


def _as_record(row: Any) -> Record:
    """A bare value, or a list of them, has no headers."""
    if isinstance(row, dict):
        return row
    return dict(enumerate(row)) if isinstance(row, list | tuple) else {0: row}


def _rows(document: Any, is_known: IsKnown) -> Iterable[Any]:
    """The rows of a document, in any of the ways in which a table is saved as JSON."""
    if not isinstance(document, dict):
        return document if isinstance(document, list) else [document]
    lists = {key: value for key, value in document.items() if isinstance(value, list)}
    if lists.keys() - {"index"} == {"columns", "data"}:
        return _zipped(lists["columns"], lists["data"])
    if document and all(isinstance(value, dict) for value in document.values()):
        labels = [list(value) for value in document.values()]
        if labels.count(labels[0]) == len(labels) and any(map(is_known, document)):
            lists = {key: list(column.values()) for key, column in document.items()}
        elif all(any(map(is_known, row)) for row in labels):  # rows, under their names
            return ({0: key} | row for key, row in document.items())
    tables = [key for key in lists if unwrap.holds_records(lists[key])]
    tables = [key for key in tables if normalised(key) not in CONTENT]
    own_times = _times_in(document)
    if len(tables) == 1 and (not own_times or _times_in(lists[tables[0]][0])):
        untimed = {key: document[key] for key in document if key not in own_times}
        return unwrap.children(untimed, tables[0])
    has_objects = "attributes" in document or "usage" in document
    if tables or not lists or has_objects or (own_times and "gaps" not in lists):
        return [document]  # which is one row
    if any(map(is_known, lists)) or len(lists) == 1:
        shared = unwrap.inherited(document)
        return (shared | row for row in _zipped(lists, zip_longest(*lists.values())))
    return ({"session": key, 0: gap} for key, gaps in lists.items() for gap in gaps)


def _zipped(headers: Iterable[Any], rows: Iterable[Any]) -> Iterator[Record]:
    for row in rows:
        yield dict(zip(map(str, headers), _as_record(row).values(), strict=False))


def _times_in(record: Record) -> set[str]:
    """The keys under which it has a time of its own."""
    names = f"{LABEL_NAMES['time']} {LABEL_NAMES['logged']} created created_at".split()
    timed = (key for key in record if normalised(key) in names)
    return {key for key in timed if not isinstance(record[key], list | dict)}
