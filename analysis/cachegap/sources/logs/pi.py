"""pi sessions: a tree of entries, or a list in older files."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from msgspec import field

from cachegap.sources.logs.conversation import Events, sessions
from cachegap.sources.logs.format import Agent, Format
from cachegap.sources.logs.log import Log
from cachegap.sources.logs.request import CamelRecord, Count, Request, Stamp, seconds

TRIGGERS: dict[str | None, str] = {"user": "human", "toolResult": "tool"}


class Usage(CamelRecord):
    input: Count = 0
    output: Count = 0
    cache_read: Count = 0
    cache_write: Count = 0
    total_tokens: Count = 0
    cache_write_1h: Count | None = field(default=None, name="cacheWrite1h")


class Block(CamelRecord):
    type: str = ""


class Message(CamelRecord):
    role: str | None = None
    content: list[Block] | str | None = None
    stop_reason: str | None = None
    provider: str | None = None
    model: str | None = None
    response_id: str | None = None
    timestamp: Stamp = None
    usage: Usage | None = None


class Entry(Message):
    """Keep-alive pings and summaries carry their usage on the entry itself."""

    type: str = ""
    kind: str | None = None
    id: str | None = None
    parent_id: str | None = None
    model_id: str | None = None
    thinking_level: str | None = None
    message: Message | None = None


class Settings(CamelRecord):
    session_dir: str | None = None


def recognises(record: dict[str, Any]) -> bool:
    kind, message = record.get("type"), record.get("message")
    is_message = (
        kind == "message"
        and isinstance(message, dict)
        and {"role", "timestamp"} <= message.keys()
    )
    return is_message or (kind == "session" and {"id", "timestamp"} <= record.keys())


def read(log: Log) -> Iterator[Request]:
    for entries in sessions(
        log.records(Entry), lambda entry: entry.id if entry.type == "session" else None
    ):
        yield from read_session(entries, log.path.stem.rpartition("_")[2])


def read_session(entries: Iterable[Entry], session: str) -> Iterator[Request]:
    model = provider = previous = None
    events = Events()
    # The last message's role, and whether the context was compacted since a reply.
    state: tuple[str | None, bool] = (None, False)
    states: dict[str | None, tuple[str | None, bool]] = {}  # the same, after each entry
    for entry in entries:
        role, compacted = states.get(entry.parent_id, state)
        message = entry.message or entry
        model = message.model or entry.model_id or model
        provider = message.provider or provider
        events.setting("effort_changed", entry.thinking_level)
        if (
            entry.parent_id not in (None, previous)
            and entry.parent_id in states
            and entry.id not in states
        ):
            events.add("rewind")
        if isinstance(message.content, list) and any(
            block.type == "image" for block in message.content
        ):
            events.add("image")
        if entry.type == "session":
            session = entry.id or session
        elif usage := message.usage:
            is_reply, is_ping = message.role == "assistant", entry.kind == "cache_warm"
            end = seconds(entry.timestamp)
            time = seconds(message.timestamp) or end
            request = Request(
                request=message.response_id
                or f"pi:{time}:{model}:{usage.input}:{usage.cache_read}:{usage.cache_write}:{usage.output}",
                tool="pi",
                time=time,
                end=end,
                session=session,
                # A tool's own calls and a summary are no turn of the conversation.
                chain=None if is_reply or is_ping else f"nested:{entry.id or time}",
                model=model,
                provider=provider,
                trigger=TRIGGERS.get(role) if is_reply else None,
                uncached=usage.input,
                read=usage.cache_read,
                write_unknown=usage.cache_write,
                reset=compacted and is_reply,
                ping=is_ping,
            )
            # Some providers count reasoning in the total alone.
            request.output = max(usage.output, usage.total_tokens - request.context)
            if usage.cache_write_1h is not None:
                request.set_lifetime("write_1h", usage.cache_write_1h)
                request.set_lifetime("write_5m", usage.cache_write)
            if (
                is_reply and request.context
            ):  # a failed reply is tried again, and changes nothing
                role, compacted, request.events = message.role, False, events.take()
            yield request
        if message.stop_reason == "error":
            events.add("retry")
        if message.role not in (None, "assistant"):
            role = message.role
        state = (role, compacted or entry.type == "compaction")
        if entry.id:
            states[entry.id], previous = state, entry.id


def session_folders(folder: Path) -> list[str | None]:
    configured = [
        settings.session_dir
        for settings in Log(folder / "settings.json").records(Settings)
    ]
    return [os.environ.get("PI_CODING_AGENT_SESSION_DIR"), *configured]


FORMAT = Format(
    recognises,
    read,
    Agent(
        folders=(".pi/agent",),
        logs=("sessions",),
        moved_by={"PI_CODING_AGENT_DIR": ""},
        elsewhere=session_folders,
    ),
    marks=("session", "message"),
)
