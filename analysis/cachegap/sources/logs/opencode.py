"""OpenCode: a database in either schema, the older JSON files, or an export."""

import os
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any

from msgspec import field

from cachegap.sources.logs.conversation import Events
from cachegap.sources.logs.format import Agent
from cachegap.sources.logs.log import Log
from cachegap.sources.logs.request import (
    CamelRecord,
    Count,
    Record,
    Request,
    Stamp,
    pricing_tier,
    project_name,
    seconds,
)

MESSAGE_TABLES = ("message", "session_message")
SESSION_TABLES = ("session", "session_v2")
MAX_DEPTH = 20  # of subagents within subagents


class Cache(Record):
    read: Count = 0
    write: Count = 0


class Tokens(Record):
    total: Count | None = None
    input: Count = 0
    output: Count = 0
    reasoning: Count = 0
    cache: Cache = field(default_factory=Cache)


class Times(Record):
    created: Stamp = None
    streamed: Stamp = None
    completed: Stamp = None


class Model(Record, rename={"model_id": "modelID", "provider_id": "providerID"}):
    id: str | None = None
    model_id: str | None = None
    provider_id: str | None = None
    variant: str | None = None


class Served(CamelRecord):
    service_tier: str | None = None


class Info(
    Model,
    rename={
        "session_id": "sessionID",
        "parent_id": "parentID",
        "served": "providerState",
    },
):
    """A message, or a session."""

    session_id: str | None = None
    parent_id: str | None = None
    role: str | None = None
    type: str | None = None
    model: Model | str | None = None
    summary: bool | Record | str | None = None
    finish: str | None = None
    status: str | None = None
    agent: str | None = None
    version: str | None = None
    directory: str | None = None
    served: Served | None = None
    time: Times = field(default_factory=Times)
    tokens: Tokens | None = None


class Document(Info):
    """An export, one of its messages, or a file of the older storage."""

    info: Info | None = None
    messages: list[dict[str, Any]] = field(default_factory=list)

    def is_own(self) -> bool:
        return bool(self.info or (self.role and self.session_id))


def recognises(record: dict[str, Any]) -> bool:
    if isinstance(tables := record.get("sqlite"), dict):
        return bool(message_tables(tables))
    is_export = isinstance(record.get("info"), dict) and isinstance(
        record.get("messages"), list
    )
    return is_export or (
        "role" in record and ("sessionID" in record or "modelID" in record)
    )


def message_tables(tables: dict[str, Any]) -> list[str]:
    return [
        name
        for name in MESSAGE_TABLES
        if all(column in str(tables.get(name)) for column in ("session_id", "data"))
    ]


def read(log: Log) -> Iterator[Request]:
    if not log.is_database():
        yield from read_documents(log)
        return
    tables = log.tables()
    sessions = [
        to_session(row)
        for table in SESSION_TABLES
        if table in tables
        for row in log.rows(f"SELECT * FROM {table}")
    ]
    for table in message_tables(tables):
        yield from replies(read_table(log, table), sessions)


def to_session(row: dict[str, Any]) -> Info:
    keys = ("id", "parent_id", "version", "directory")
    texts: dict[str, Any] = {key: str(row[key]) for key in keys if row.get(key)}
    return Info(**texts)


def read_table(log: Log, table: str) -> Iterator[Info]:
    for row in log.rows(f"SELECT * FROM {table}"):
        if message := log.decode(row.get("data"), Info):
            message.session_id = str(row.get("session_id"))
            message.role = str(row.get("type") or message.role)
            yield message


def read_documents(log: Log) -> Iterator[Request]:
    messages: list[Info] = []
    sessions: list[Info] = []
    for document in log.records(Document):
        if not document.info:
            messages.append(document)
            continue
        sessions.append(document.info)
        for record in document.messages:
            if entry := log.convert(record, Document):
                message = entry.info or entry
                message.session_id = message.session_id or document.info.id
                messages.append(message)
    if log.path.is_dir():
        storage = log.path.absolute().parent.parent
        for project in storage.glob("session/*"):
            if os.path.isfile(path := project / f"{log.path.name}.json"):
                sessions.extend((beside := Log(path)).records(Info))
                log.skipped += beside.skipped
    return replies(messages, sessions)


def replies(messages: Iterable[Info], sessions: list[Info]) -> Iterator[Request]:
    parents = {
        info.id: info.parent_id for info in sessions if info.id and info.parent_id
    }
    headers = {info.id: info for info in sessions}
    pending: dict[str | None, Events] = defaultdict(Events)
    answered: set[str] = set()  # user messages that have had a reply
    # Sessions, for the schema whose replies name no parent.
    prompted: set[str | None] = set()
    compacted: set[str | None] = set()
    for message in sorted(
        messages, key=lambda message: seconds(message.time.created) or 0
    ):
        session, role = message.session_id, message.role or message.type
        summarises = role == "compaction" or message.summary is True
        request = to_request(message) if role in ("assistant", "compaction") else None
        if not request:
            if role == "user":
                prompted.add(session)
            elif role == "compaction" and message.status != "failed":
                compacted.add(session)
            continue
        if not summarises:
            pending[session].setting("mode_changed", message.agent)
            pending[session].setting(
                "effort_changed", model_of(message).variant or "default"
            )
        if header := headers.get(session):
            request.agent_version = header.version
            request.project = project_name(header.directory)
        request.events = pending[session].take()
        for _ in range(MAX_DEPTH):
            if request.session in parents:
                request.session, request.chain = parents[request.session], session
        first = (
            message.parent_id not in answered
            if message.parent_id
            else session in prompted
        )
        request.reset = session in compacted
        if first or summarises:
            request.trigger = "other" if request.chain or summarises else "human"
        else:
            request.trigger = "tool"
        answered.add(message.parent_id or "")
        prompted.discard(session)
        compacted.discard(session)
        if summarises and message.status != "failed":
            compacted.add(session)
        yield request


def model_of(message: Info) -> Model:
    """The older schema has the model's keys in the message itself."""
    return (
        message.model
        if isinstance(message.model, Model) and not message.model_id
        else message
    )


def to_request(message: Info) -> Request | None:
    """None for a reply that failed or is not finished."""
    tokens, named = message.tokens or Tokens(), model_of(message)
    model = (
        message.model.id or message.model.model_id
        if isinstance(message.model, Model)
        else message.model
    )
    model = message.model_id or model
    context = tokens.input + tokens.cache.read + tokens.cache.write
    # `output` includes reasoning only in some versions; `total` has it once.
    output = (
        max(tokens.total - context, tokens.output)
        if tokens.total
        else tokens.output + tokens.reasoning
    )
    if not context + output:
        return None
    time = seconds(message.time.created)
    # `completed` waits for tools, so it is the end only of a reply that called none.
    end = message.time.streamed or (
        message.time.completed if message.finish == "stop" else None
    )
    return Request(
        # Not the message's id: a fork copies messages under new ones.
        request=f"opencode:{time}:{model}:{tokens.input}:{context}:{tokens.output}",
        tool="opencode",
        time=time,
        end=seconds(end),
        session=message.session_id,
        model=model,
        provider=named.provider_id,
        tier=pricing_tier(message.served and message.served.service_tier),
        uncached=tokens.input,
        read=tokens.cache.read,
        write_unknown=tokens.cache.write,
        output=output,
    )


AGENT = Agent(
    "opencode",
    recognises,
    read,
    folders=(".local/share/opencode",),
    logs=("opencode*.db", "storage/message"),
    moved_by={"XDG_DATA_HOME": "opencode"},
    elsewhere=lambda folder: (
        [folder / name] if (name := os.environ.get("OPENCODE_DB")) else []
    ),
    folder_logs="storage/message",
)
