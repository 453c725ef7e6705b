"""Gemini CLI: one JSON document, or lines that restate a message as it changes.

A request starts at the user message or tool result before its reply.
"""

from collections.abc import Iterable, Iterator
from typing import Any

from msgspec import field

from cachegap.sources.logs.conversation import Events, sessions
from cachegap.sources.logs.format import Agent
from cachegap.sources.logs.log import Log
from cachegap.sources.logs.request import (
    CamelRecord,
    Count,
    Record,
    Request,
    Stamp,
    seconds,
)


class Tokens(Record):
    input: Count = 0
    cached: Count = 0
    output: Count = 0
    thoughts: Count = 0
    tool: Count = 0


class Media(CamelRecord):
    mime_type: str = ""


class Part(CamelRecord):
    inline_data: Media | None = None
    function_response: Record | None = None


class ToolCall(Record):
    timestamp: Stamp = None


class Entry(CamelRecord):
    """A header, a message, a whole history or an update to the header."""

    session_id: str | None = None
    project_hash: str | None = None
    kind: str | None = None
    id: str | None = None
    type: str = ""
    timestamp: Stamp = None
    model: str | None = None
    content: list[Part | str] | Part | str | None = None
    tool_calls: list[ToolCall] = field(default_factory=list)
    tokens: Tokens | None = None
    # Converted one by one, so that a bad one costs no other.
    messages: list[dict[str, Any]] | None = None
    update: "Entry | None" = field(default=None, name="$set")
    rewind_to: str | None = field(default=None, name="$rewindTo")

    def is_own(self) -> bool:
        return self.type in ("user", "gemini") or bool(self.project_hash or self.update)

    def parts(self) -> list[Part]:
        parts = self.content if isinstance(self.content, list) else [self.content]
        return [part for part in parts if isinstance(part, Part)]


def recognises(record: dict[str, Any]) -> bool:
    is_header = "sessionId" in record and (
        "projectHash" in record or "lastUpdated" in record
    )
    return (
        is_header
        or "$set" in record
        or (record.get("type") == "gemini" and "tokens" in record)
    )


def read(log: Log) -> Iterator[Request]:
    for entries in sessions(log.records(Entry), lambda entry: entry.session_id):
        yield from read_session(log, entries)


def read_session(log: Log, entries: Iterable[Entry]) -> Iterator[Request]:
    session, subagent = log.stem(), False
    messages: dict[str | None, Entry] = {}
    history: set[str | None] = set()
    # What became of the history, before the message at each position.
    marks: dict[int, str] = {}
    for entry in entries:
        session = entry.session_id or session
        subagent |= entry.kind == "subagent"
        batch = [entry]
        if entry.rewind_to:
            marks[len(messages)] = "rewind"
        if (restated := (entry.update or entry).messages) is not None:
            if len(restated) < len(history):
                marks.setdefault(len(messages), "shortened")
            history.clear()
            batch = [
                message
                for record in restated
                if (message := log.convert(record, Entry))
            ]
        for message in batch:
            if message.id:
                history.add(message.id)
                known = messages.setdefault(message.id, message)
                if message.tokens or not known.tokens:
                    messages[message.id] = message
    parent = log.folder_within("chats") if subagent else None
    return replies(
        list(messages.values()), marks, parent or session, session if subagent else None
    )


def replies(
    messages: list[Entry], marks: dict[int, str], session: str, chain: str | None
) -> Iterator[Request]:
    """Compaction has no marker: the history gets shorter, and the input falls."""
    cause: tuple[float, str] | None = None
    shortened, previous_input, events = False, 0, Events()
    for position, message in enumerate(messages):
        logged = seconds(message.timestamp)
        shortened = shortened or marks.get(position) == "shortened"
        if marks.get(position) == "rewind":
            events.add("rewind")
        if message.type == "user" and logged:
            parts = message.parts()
            if any(
                part.inline_data and part.inline_data.mime_type.startswith("image/")
                for part in parts
            ):
                events.add("image")
            trigger = "other" if chain else "human"
            if any(part.function_response for part in parts):
                trigger = "tool"
            cause = max(cause or (logged, trigger), (logged, trigger))
        elif message.type == "gemini" or message.tokens:
            if tokens := message.tokens:
                start, trigger = (
                    cause
                    if cause and cause[0] <= (logged or cause[0])
                    else (logged, "other")
                )
                request = Request(
                    request=f"gemini:{message.id}",
                    tool="gemini",
                    time=start,
                    end=logged,
                    session=session,
                    chain=chain,
                    model=message.model,
                    trigger=trigger,
                    output=tokens.output + tokens.thoughts,
                    reset=shortened and tokens.input < previous_input,
                    events=events.take(),
                )
                request.set_inclusive_input(tokens.input + tokens.tool, tokens.cached)
                yield request
                cause, shortened, previous_input = None, False, tokens.input
            finished = [
                (time, "tool")
                for call in message.tool_calls
                if (time := seconds(call.timestamp))
            ]
            cause = max(finished, default=cause)


AGENT = Agent(
    "gemini",
    recognises,
    read,
    folders=(".gemini", ".cache/.gemini"),  # the second is under the macOS sandbox
    logs=("tmp/*/chats",),
    moved_by={"GEMINI_CLI_HOME": ".gemini"},
)
