"""pi sessions: a tree of entries, or a list in older files.

Pings and summaries have only the time of their end. A subagent with its own log is a
session, and the sum in its parent's log counts only if that log is absent.
"""

import hashlib
import os
from collections.abc import Iterable, Iterator
from pathlib import Path, PureWindowsPath
from typing import Any

from msgspec import field

from cachegap.sources.logs.conversation import Events, sessions
from cachegap.sources.logs.format import Agent
from cachegap.sources.logs.log import Log
from cachegap.sources.logs.request import (
    CamelRecord,
    Count,
    Request,
    Stamp,
    project_name,
    seconds,
)

TRIGGERS: dict[str | None, str] = {"user": "human", "toolResult": "tool"}
# Beside messages, the types of entry that may hold usage.
WITH_USAGE = ("usage", "compaction", "branch_summary", "custom", "custom_message")


class Usage(CamelRecord):
    input: Count = 0
    output: Count = 0
    cache_read: Count = 0
    cache_write: Count = 0
    total_tokens: Count = 0
    cache_write_1h: Count | None = field(default=None, name="cacheWrite1h")


class Block(CamelRecord):
    type: str = ""


class Subagent(CamelRecord):
    session_file: str | None = None


class Details(CamelRecord):
    results: list[Subagent] = field(default_factory=list)


class Message(CamelRecord):
    role: str | None = None
    content: list[Block] | str | None = None
    stop_reason: str | None = None
    provider: str | None = None
    model: str | None = None
    response_id: str | None = None
    timestamp: Stamp = None
    usage: Usage | None = None
    details: Details | None = None  # of a tool's result


class Entry(Message):
    """Keep-alive pings and summaries carry their usage on the entry itself."""

    type: str = ""
    kind: str | None = None
    id: str | None = None
    parent_id: str | None = None
    model_id: str | None = None
    thinking_level: str | None = None
    message: Message | None = None
    cwd: str | None = None

    def is_own(self) -> bool:
        if self.type == "message":  # as is that of Anthropic's responses
            return self.message is not None
        return self.type in WITH_USAGE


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
        yield from read_session(log, entries)


def read_session(log: Log, entries: Iterable[Entry]) -> Iterator[Request]:
    session = log.stem().rpartition("_")[2]
    model = provider = previous = project = None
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
            project = project_name(entry.cwd)
        elif usage := message.usage:
            is_reply, is_ping = message.role == "assistant", entry.kind == "cache_warm"
            end = seconds(entry.timestamp)
            time = seconds(message.timestamp) or end
            inputs = f"{usage.input}:{usage.cache_read}:{usage.cache_write}"
            content = f"pi:{time}:{model}:{inputs}:{usage.output}"
            request = Request(
                request=message.response_id or content,
                tool="pi",
                time=time,
                end=end,
                session=session,
                project=project,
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
            # A failed reply is tried again, and changes nothing.
            if is_reply and request.context:
                role, compacted, request.events = message.role, False, events.take()
            if message.details and message.details.results:
                log.sums_of_logs[request.request] = [
                    log_key(subagent.session_file or "")
                    for subagent in message.details.results
                ]
            yield request
        if message.stop_reason == "error":
            events.add("retry")
        if message.role not in (None, "assistant"):
            role = message.role
        state = (role, compacted or entry.type == "compaction")
        if entry.id:
            states[entry.id], previous = state, entry.id


def log_key(path: str | Path) -> str:
    """What a subagent's log is known by, wherever its folders are copied.

    Its path ends in a run's id, a folder such as `run-0`, and `session.jsonl`.
    """
    ending = "/".join(PureWindowsPath(path).parts[-3:]).partition(".jsonl")[0]
    return hashlib.sha256(ascii(ending).encode()).hexdigest()


def session_folders(folder: Path) -> list[str | None]:
    configured = []
    if os.path.isfile(path := folder / "settings.json"):
        configured = [settings.session_dir for settings in Log(path).records(Settings)]
    return [os.environ.get("PI_CODING_AGENT_SESSION_DIR"), *configured]


AGENT = Agent(
    "pi",
    recognises,
    read,
    folders=(".pi/agent",),
    logs=("sessions",),
    side_folders=("subagent-artifacts",),  # they repeat the subagents' own sessions
    moved_by={"PI_CODING_AGENT_DIR": ""},
    elsewhere=session_folders,
)
