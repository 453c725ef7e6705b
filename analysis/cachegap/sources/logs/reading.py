"""One file in, columns out: recognise the agent, and run its reader."""

import re
from collections.abc import Iterable
from functools import partial
from pathlib import Path
from typing import Any

from msgspec import Struct, structs

from cachegap.errors import InputError
from cachegap.sources.logs.format import Agent
from cachegap.sources.logs.log import DAMAGED, Log
from cachegap.sources.logs.registry import AGENTS
from cachegap.sources.logs.request import Request

FIELDS = structs.fields(Request)
# A key that shows a logged API call, a span or a table's row. It cannot match inside a
# prompt, where quotes are escaped.
_COUNTS = re.compile(
    rb'"usage(_?metadata)?"\s*:\s*\{|\.usage\.[\w.]+"'
    rb'|"(uncached|(input|prompt)_?tokens)"\s*:',
    re.IGNORECASE,
)


class Reading(Struct):
    """What came of one file."""

    tool: str | None = None  # None if the file is no agent's log
    count: int = 0  # of requests
    # The fields of `Request`. A column that never changes holds its value once, and
    # is left out if that is the default.
    columns: dict[str, tuple[Any, ...]] = {}
    sums_of_logs: dict[str, list[str]] = {}  # as in `Log`
    skipped_lines: int = 0
    warnings: list[str] = []
    cacheable: bool = False
    is_database: bool = False


def read(path: Path) -> Reading:
    """Raises `InputError` if the file is damaged, or joins different formats."""
    try:
        probe = Log(path)
        for record in probe.sample():
            if agent := recognise(record):
                return read_as(agent, path)
        return Reading(skipped_lines=probe.skipped, is_database=probe.is_database())
    except DAMAGED as error:
        raise unreadable(path, getattr(error, "strerror", None) or error) from None


def unreadable(path: Path, cause: object) -> InputError:
    return InputError(f"{path} cannot be read: {cause}. Restore it, or move it away.")


def recognise(record: dict[str, Any]) -> Agent | None:
    return next((agent for agent in AGENTS if agent.recognises(record)), None)


def read_as(agent: Agent, path: Path) -> Reading:
    others: set[Agent | None] = set()
    log = Log(path, on_stranger=partial(note_format, others))
    requests = billed(agent.read(log), log)
    others.discard(agent)
    if others == {None} and not requests:
        return Reading()  # an application's log, with a line that is like an agent's
    if others:
        names = sorted(other.tool if other else "API calls" for other in others)
        raise InputError(
            f"{path} joins the lines of {agent.tool} to those of {' and '.join(names)}."
            " Save each format in a file of its own."
        )
    return Reading(
        tool=agent.tool,
        count=len(requests),
        columns=to_columns(requests),
        sums_of_logs=log.sums_of_logs,
        skipped_lines=log.skipped,
        warnings=log.warnings,
        cacheable=log.cacheable,
    )


def note_format(
    formats: set[Agent | None], record: dict[str, Any], line: bytes
) -> None:
    """Add the record's agent, or None for any other record with counts of tokens."""
    agent = recognise(record)
    if agent or _COUNTS.search(line):
        formats.add(agent)


def billed(requests: Iterable[Request], log: Log) -> list[Request]:
    """Leaves out replies without tokens. Those without a time count as skipped."""
    counted = [
        request
        for request in requests
        if request.output or request.context or request.tokenless
    ]
    timed = [request for request in counted if request.time is not None]
    log.skipped += len(counted) - len(timed)
    return timed


def to_columns(requests: list[Request]) -> dict[str, tuple[Any, ...]]:
    columns = {}
    transposed = zip(*map(structs.astuple, requests), strict=True)
    for field, values in zip(FIELDS, transposed, strict=False):
        if values.count(values[0]) < len(values):
            columns[field.name] = values
        elif values[0] != field.default:
            columns[field.name] = values[:1]
    return columns
