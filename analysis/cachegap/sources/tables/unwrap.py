"""One record for each call: lists are taken apart, and streams put together."""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec

from cachegap.errors import InputError
from cachegap.sources.tables.formats import LISTS_OF_CALLS

Record = dict[Any, Any]
Numbered = tuple[int, Record]  # with its line or row

_INHERITED_OBJECTS = ("resource", "trace", "metadata")

_EVENT_DATA = re.compile(r"^data: ?(\{.*)", re.MULTILINE)


def holds_records(items: Any) -> bool:
    return isinstance(items, list) and bool(items) and isinstance(items[0], dict)


def inherited(parent: Record) -> Record:
    """What holds for the records inside. The parent's id names their conversation."""
    return {
        "document_id" if key == "id" else key: value
        for key, value in parent.items()
        if key in _INHERITED_OBJECTS or not isinstance(value, dict | list)
    }


def children(parent: Record, key: str) -> list[Record]:
    shared = inherited(parent)
    return [shared | child for child in parent[key] if isinstance(child, dict)]


def calls(record: Record) -> Iterator[Record]:
    """The records in its list of calls, or else the record itself."""
    for key, proof in LISTS_OF_CALLS.items():
        items = record[key] if holds_records(record.get(key)) else []
        if any(isinstance(item, dict) and proof in item for item in items):
            for child in children(record, key):
                yield from calls(child)
            return
    yield record


def events_in(text: str) -> Iterator[Any]:
    """The events in the raw text of a stream."""
    for line in _EVENT_DATA.findall(text):
        with suppress(ValueError, RecursionError):
            yield msgspec.json.decode(line)


def assembled(events: Iterable[Any]) -> Record:
    """The reply that a stream's events add up to, or nothing if they are of several.

    Later counts replace earlier ones.
    """
    reply: Record = {}
    ids = set()
    for event in events:
        for wrapper in ("data", "message", "response", "metadata"):
            if isinstance(event, dict) and isinstance(event.get(wrapper), dict):
                event = event[wrapper]
        if isinstance(event, dict):
            _update(reply, event)
            if event.get("usage") and event.get("id"):
                ids.add(str(event["id"]))
    reply.pop("type", None)  # that of the last event
    return reply if len(ids) < 2 else {}


def _update(reply: Record, event: Record) -> None:
    for key, value in event.items():
        if isinstance(value, dict) and isinstance(reply.get(key), dict):
            reply[key] |= {name: new for name, new in value.items() if new is not None}
        elif value is not None:
            reply[key] = value


def stream_event(record: Record, depth: int = 3) -> Record | None:
    """The start or the counts of a stream of Anthropic's, in up to three wrappers."""
    if record.get("type") in ("message_start", "message_delta"):
        return record
    inner = (value for value in record.values() if depth and isinstance(value, dict))
    return next(filter(None, (stream_event(value, depth - 1) for value in inner)), None)


def with_streams_joined(path: Path, records: Iterable[Numbered]) -> Iterator[Numbered]:
    """For a log with a record for each event. Only a stream's start names its reply."""
    started: dict[str, tuple[Numbered, Record]] = {}  # the latest, by conversation
    unfinished: set[str] = set()
    for number, record in records:
        event = stream_event(record)
        conversation = str(
            [record.get(key) for key in ("session", "session_id", "chain")]
        )
        if event and isinstance(event.get("message"), dict):
            if conversation in started:
                yield started[conversation][0]
            started[conversation] = (number, record), event["message"]
            unfinished.add(conversation)
        elif event and conversation in unfinished:
            _update(started[conversation][1], {"usage": event.get("usage")})
            unfinished.remove(conversation)
        elif event:
            raise InputError(
                f"{path}: record {number} ends a stream, but not the latest. Log "
                "a `session` beside each event, or log each reply whole."
            )
        else:
            yield number, record
    yield from (start for start, _ in started.values())
