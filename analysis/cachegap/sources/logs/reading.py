"""A file in, columns out: recognise its format, read it, and pack its requests to be sent on."""

import math
from array import array
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from pathlib import Path
from typing import Any

from msgspec import Struct, structs

from cachegap.errors import InputError
from cachegap.schema import TOKENS, ReadOptions
from cachegap.sources.logs.api import STREAM
from cachegap.sources.logs.format import Format
from cachegap.sources.logs.log import Joined, Log, Share, type_of
from cachegap.sources.logs.registry import FORMATS
from cachegap.sources.logs.request import Request

BATCH = 2000  # requests that are packed together, while they are still in the processor's cache
NO_OPTIONS = ReadOptions()
FIELDS = structs.fields(Request)
TYPE_CODES = {int: "q", bool: "b", float | None: "d"}  # for `array`, and for numpy


class Batch(Struct):
    """Columns that cross a pipe and enter numpy without a step per row. Empty ones are left out."""

    ids: list[str]
    arrays: dict[str, bytes] = {}  # numbers, or positions in a column's `texts`
    texts: dict[str, list[str | None]] = {}


class Reading(Struct):
    """What came of one file. Of one that is no log, any trouble that its first lines gave."""

    batches: list[Batch] = []
    skipped_lines: int = 0
    warnings: list[str] = []
    is_log: bool = False
    by_agent: bool = False
    lasting: bool = False  # the same bytes would give the same again


def read(
    path: Path,
    options: ReadOptions = NO_OPTIONS,
    advance: Callable[[int], object] | None = None,
) -> Reading:
    """Raises `InputError` if a reader refuses the file."""
    probe = Log(path)
    found = next(filter(None, map(recognise, probe.sample())), None)
    if not found:
        return Reading([], probe.skipped, probe.warnings, is_log=probe.crowded)
    foreign = {mark for known in FORMATS for mark in known.marks}.difference(
        found.marks
    )
    try:
        log = Log(path, options, advance, foreign)
        batches = list(packed(found.read(log), log))
    except Joined:
        log = Log(path, options)
        batches = list(packed(read_joined(log, found), log))
    return Reading(
        batches, log.skipped, log.warnings, True, found.agent is not None, log.lasting
    )


def recognise(record: dict[str, Any]) -> Format | None:
    return next((known for known in FORMATS if known.recognises(record)), None)


def read_joined(log: Log, first: Format) -> Iterator[Request]:
    """The slow way, for logs of several formats in one file: each reader gets its own records.

    An agent keeps the lines that follow its own, as some hold usage and would pass for a logged API call.
    Another format takes back only the types of line that are known to be its own.
    """
    owners: list[Format] = []
    agent, other, others_types = None, first, set[str]()
    for record in log.records(dict):
        found, kind = recognise(record), type_of(record)
        if found and found.agent:
            agent = found
        elif not agent or kind in others_types or (found and kind in found.marks):
            other = found or other
            others_types.update(STREAM if kind in STREAM else [kind])
            owners.append(other)
            continue
        elif not (kind or found) and is_row(record):
            raise InputError(
                f"{log.path} has rows of a table among an agent's lines. Save them"
                " apart."
            )
        owners.append(agent)
    for known in FORMATS:
        if any(chosen := [owner is known for owner in owners]):
            share = Share(log.path, log.options, warnings=log.warnings, chosen=chosen)
            yield from known.read(share)
            log.skipped += share.skipped


def is_row(record: dict[str, Any]) -> bool:
    """Counts beside a time. Counts alone may be what is left of a torn line."""
    has_counts = any(key in TOKENS or key.endswith("_tokens") for key in record)
    return has_counts and ("time" in record or "timestamp" in record)


def packed(requests: Iterable[Request], log: Log) -> Iterator[Batch]:
    counted = (
        each
        for each in requests
        if each.uncached or each.output or each.context or each.tokenless
    )
    while some := list(islice(counted, BATCH)):
        timed = [request for request in some if request.time is not None]
        log.skipped += len(some) - len(timed)
        if timed:
            yield pack(timed)


def pack(requests: list[Request]) -> Batch:
    batch = Batch([])
    for column, values in zip(
        FIELDS, zip(*map(structs.astuple, requests), strict=True), strict=True
    ):
        if column.name == "request":
            batch.ids = list(values)
        elif values[0] == column.default and values.count(column.default) == len(
            values
        ):
            continue
        elif code := TYPE_CODES.get(column.type):
            numbers = (
                [math.nan if value is None else value for value in values]
                if code == "d"
                else values
            )
            batch.arrays[column.name] = array(code, numbers).tobytes()
        else:
            places = {value: place for place, value in enumerate(dict.fromkeys(values))}
            batch.texts[column.name] = list(places)
            batch.arrays[column.name] = array(
                "h", map(places.__getitem__, values)
            ).tobytes()
    return batch
