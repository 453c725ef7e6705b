"""Gemini CLI chats: one JSON document, or JSON lines that restate a message each time it changes."""

from collections.abc import Iterable, Iterator
from typing import Any

from msgspec import field

from cachegap.sources.logs.conversation import Events, sessions
from cachegap.sources.logs.format import Agent, Format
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
    messages: list[dict[str, Any]] | None = (
        None  # converted one by one, so that a bad one costs no other
    )
    update: "Entry | None" = field(default=None, name="$set")
    rewind_to: str | None = field(default=None, name="$rewindTo")

    def __post_init__(self) -> None:
        if self.project_hash or self.update or self.rewind_to:
            self.type = "header"  # so that only another format's lines have none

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
    session, subagent = log.path.stem, False
    messages: dict[str | None, Entry] = {}
    history: set[str | None] = set()
    marks: dict[
        int, str
    ] = {}  # what became of the history, before the message at each position
    for entry in entries:
        session, subagent = (
            entry.session_id or session,
            subagent or entry.kind == "subagent",
        )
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
    """Compaction has no marker: the history is replaced by a shorter one, and the input falls."""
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
            trigger = (
                "tool"
                if any(part.function_response for part in parts)
                else "other"
                if chain
                else "human"
            )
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


# Under the macOS sandbox, the folder is in `.cache`.
FORMAT = Format(
    recognises,
    read,
    Agent(
        folders=(".gemini", ".cache/.gemini"),
        logs=("tmp/*/chats",),
        moved_by={"GEMINI_CLI_HOME": ".gemini"},
    ),
    marks=("gemini",),
)
