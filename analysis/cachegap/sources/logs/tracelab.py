"""The public TraceLab trace of Claude Code and Codex use: one request a line."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from msgspec import field

from cachegap.sources.logs.format import Format
from cachegap.sources.logs.log import Log
from cachegap.sources.logs.request import Count, Record, Request, Stamp, seconds

TRIGGERS: dict[str | None, str] = {"user_message": "human", "tool_result": "tool"}
OUTPUTS = ("reasoning", "text", "tool_call")
COMPACTION = 0.5  # the trace marks none, so a context that falls below this share of the last is taken for one


class Event(Record):
    event_type: str | None = None
    timestamp: Stamp = None


class Round(Record):
    provider: str = ""
    user: str | None = None
    session_id: str | None = None
    round_index: int = 0
    round_id: str | None = None
    trace_key: str | None = None
    model: str | None = None
    prefix_tokens: Count | None = 0
    newly_append_tokens: Count | None = 0
    claude_cache_creation_input_tokens: Count | None = 0
    output_tokens: Count | None = 0
    first_input_event_type: str | None = None
    current_user_message_count: int | None = 0
    timing_events: list[Event] = field(default_factory=list)


def recognises(record: dict[str, Any]) -> bool:
    return "timing_events" in record and "prefix_tokens" in record


def read(log: Log) -> Iterator[Request]:
    sessions: dict[str | None, dict[str, tuple[int, Request]]] = defaultdict(dict)
    for row in log.records(Round):
        request, rounds = to_request(row), sessions[row.session_id]
        # A turn that a subagent replayed has the same key and a later time.
        _, known = rounds.get(request.request, (0, request))
        if not known.time or (request.time and request.time <= known.time):
            rounds[request.request] = (row.round_index, request)
    for rounds in sessions.values():
        previous = 0
        for _, request in sorted(rounds.values(), key=lambda entry: entry[0]):
            request.reset = request.context < COMPACTION * previous
            previous = request.context or previous
            yield request


def to_request(row: Round) -> Request:
    events = [
        (time, event.event_type)
        for event in row.timing_events
        if (time := seconds(event.timestamp))
    ]
    outputs = [time for time, kind in events if kind in OUTPUTS]
    first_output = min(outputs, default=None)
    inputs = [
        time
        for time, kind in events
        if kind in TRIGGERS and time <= (first_output or time)
    ]
    is_claude = row.provider == "claude"
    written = row.claude_cache_creation_input_tokens or 0
    key = row.trace_key or f"{row.session_id}:{row.round_id or row.round_index}"
    return Request(
        # Claude's message id recurs in every session that copied the request.
        request=row.round_id if is_claude and row.round_id else key,
        tool="claude-code" if is_claude else "codex",
        time=max(inputs, default=first_output),
        end=max(outputs, default=None),
        contributor=row.user,
        session=row.session_id,
        model=row.model,
        trigger=TRIGGERS.get(
            row.first_input_event_type,
            "human" if row.current_user_message_count else None,
        ),
        uncached=max((row.newly_append_tokens or 0) - written, 0),
        read=row.prefix_tokens or 0,
        write_unknown=written,
        output=row.output_tokens or 0,
    )


FORMAT = Format(recognises, read)
