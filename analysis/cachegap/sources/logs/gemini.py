"""Gemini CLI chats: one JSON document, or JSON lines that restate a message each time it changes."""

from collections.abc import Iterator
from typing import Any

from msgspec import field

from cachegap.sources.logs.format import Agent, Format
from cachegap.sources.logs.log import Log
from cachegap.sources.logs.request import CamelRecord, Count, Record, Request, Stamp, seconds


class Tokens(Record):
    input: Count = 0
    cached: Count = 0
    output: Count = 0
    thoughts: Count = 0
    tool: Count = 0


class Part(CamelRecord):
    function_response: Record | None = None


class ToolCall(Record):
    timestamp: Stamp = None


class Entry(CamelRecord):
    """A header, a message, a whole history or an update to the header."""

    session_id: str | None = None
    kind: str | None = None
    id: str | None = None
    type: str | None = None
    timestamp: Stamp = None
    model: str | None = None
    content: list[Part | str] | Part | str | None = None
    tool_calls: list[ToolCall] = field(default_factory=list)
    tokens: Tokens | None = None
    messages: list[dict[str, Any]] | None = None  # converted one by one, so that a bad one costs no other
    update: "Entry | None" = field(default=None, name="$set")

    def answers_tool(self) -> bool:
        parts = self.content if isinstance(self.content, list) else [self.content]
        return any(isinstance(part, Part) and part.function_response for part in parts)


def recognises(record: dict[str, Any]) -> bool:
    is_header = "sessionId" in record and ("projectHash" in record or "lastUpdated" in record)
    return is_header or (record.get("type") == "gemini" and "tokens" in record)


def read(log: Log) -> Iterator[Request]:
    session, subagent = log.path.stem, False
    messages: dict[str | None, Entry] = {}
    history: set[str | None] = set()
    shortened_at: set[int] = set()
    for entry in log.records(Entry):
        session, subagent = entry.session_id or session, subagent or entry.kind == "subagent"
        batch = [entry]
        if (restated := (entry.update or entry).messages) is not None:
            if len(restated) < len(history):
                shortened_at.add(len(messages))
            history.clear()
            batch = [message for record in restated if (message := log.convert(record, Entry))]
        for message in batch:
            if message.id:
                history.add(message.id)
                known = messages.setdefault(message.id, message)
                if message.tokens or not known.tokens:
                    messages[message.id] = message
    parent = log.folder_within("chats") if subagent else None
    return replies(list(messages.values()), shortened_at, parent or session, session if subagent else None)


def replies(
    messages: list[Entry], shortened_at: set[int], session: str, chain: str | None
) -> Iterator[Request]:
    """Compaction has no marker: the history is replaced by a shorter one, and the input falls."""
    cause: tuple[float, str] | None = None
    shortened, previous_input = False, 0
    for position, message in enumerate(messages):
        logged = seconds(message.timestamp)
        shortened = shortened or position in shortened_at
        if message.type == "user" and logged:
            trigger = "tool" if message.answers_tool() else "other" if chain else "human"
            cause = max(cause or (logged, trigger), (logged, trigger))
        elif message.type == "gemini" or message.tokens:
            if tokens := message.tokens:
                start, trigger = cause if cause and cause[0] <= (logged or cause[0]) else (logged, "other")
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
                )
                request.set_inclusive_input(tokens.input + tokens.tool, tokens.cached)
                yield request
                cause, shortened, previous_input = None, False, tokens.input
            finished = [(time, "tool") for call in message.tool_calls if (time := seconds(call.timestamp))]
            cause = max(finished, default=cause)


FORMAT = Format(
    recognises,
    read,
    Agent(folders=(".gemini",), logs=("tmp/*/chats",), moved_by={"GEMINI_CLI_HOME": ".gemini"}),
)
