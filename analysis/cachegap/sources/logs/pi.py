"""pi sessions: a tree of entries, or a list in older files."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from msgspec import field

from cachegap.sources.logs.format import Agent, Format
from cachegap.sources.logs.log import Log
from cachegap.sources.logs.request import CamelRecord, Count, Request, Stamp, seconds

TRIGGERS: dict[str | None, str] = {"user": "human", "toolResult": "tool"}


class Usage(CamelRecord):
    input: Count = 0
    output: Count = 0
    cache_read: Count = 0
    cache_write: Count = 0
    cache_write_1h: Count | None = field(default=None, name="cacheWrite1h")


class Message(CamelRecord):
    role: str | None = None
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
    message: Message | None = None


class Settings(CamelRecord):
    session_dir: str | None = None


def recognises(record: dict[str, Any]) -> bool:
    kind, message = record.get("type"), record.get("message")
    is_message = kind == "message" and isinstance(message, dict) and {"role", "timestamp"} <= message.keys()
    return is_message or (kind == "session" and {"id", "timestamp"} <= record.keys())


def read(log: Log) -> Iterator[Request]:
    session, model = log.path.stem.rpartition("_")[2], None
    state: tuple[str | None, bool] = (
        None,
        False,
    )  # the last message's role, and whether compacted since a reply
    states: dict[str | None, tuple[str | None, bool]] = {}  # the same, after each entry
    for entry in log.records(Entry):
        role, compacted = states.get(entry.parent_id, state)
        message = entry.message or entry
        model = message.model or entry.model_id or model
        if entry.type == "session":
            session = entry.id or session
        elif usage := message.usage:
            is_reply = message.role == "assistant"
            end = seconds(entry.timestamp)
            time = seconds(message.timestamp) or end
            request = Request(
                request=message.response_id
                or f"pi:{time}:{model}:{usage.input}:{usage.cache_read}:{usage.cache_write}:{usage.output}",
                tool="pi",
                time=time,
                end=end,
                session=session,
                model=model,
                trigger=TRIGGERS.get(role) if is_reply else None,
                uncached=usage.input,
                read=usage.cache_read,
                write_unknown=usage.cache_write,
                output=usage.output,
                reset=compacted and is_reply,
                ping=entry.kind == "cache_warm",
            )
            if usage.cache_write_1h is not None:
                request.set_lifetime("write_1h", usage.cache_write_1h)
                request.set_lifetime("write_5m", usage.cache_write)
            yield request
            if is_reply and request.context:  # a failed reply is tried again, and changes nothing
                role, compacted = message.role, False
        if message.role not in (None, "assistant"):
            role = message.role
        state = (role, compacted or entry.type == "compaction")
        if entry.id:
            states[entry.id] = state


def session_folders(folder: Path) -> list[str | None]:
    configured = [settings.session_dir for settings in Log(folder / "settings.json").records(Settings)]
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
)
