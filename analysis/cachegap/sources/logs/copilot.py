"""GitHub Copilot CLI: tokens in a database; times and session totals in events.

In the database a request starts at its row's time less its duration. In the events it
starts with its turn.
"""

import operator
import os
from collections import Counter, defaultdict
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
    Total,
    project_name,
    seconds,
)

TABLE = "assistant_usage_events"
CHARGED = {"input", "cache_read", "cache_write", "cache_write_1h", "output"}
RESETS = ("session.compaction_complete", "session.context_cleared")
TRIGGERS = {None: "human", "user": "human", "agent": "tool"}
EVENTS = {
    "session.resume": "resume",
    "session.mode_changed": "mode_changed",
    "session.snapshot_rewind": "rewind",
    "session.error": "retry",
}


class Row(Record):
    id: int | str | None = None
    session_id: str | None = None
    agent_id: str | None = None
    parent_tool_call_id: str | None = None
    model: str | None = None
    initiator: str | None = None
    input_tokens: Count | None = 0
    cache_read_tokens: Count | None = 0
    cache_write_tokens: Count | None = 0
    output_tokens: Count | None = 0
    duration_ms: float | None = 0
    created_at: Stamp = None
    reasoning_effort: str | None = None


class Charge(CamelRecord):
    token_type: str = ""
    token_count: Count = 0


class Usage(CamelRecord):
    input_tokens: Total = 0
    cache_read_tokens: Total = 0
    cache_write_tokens: Total = 0
    output_tokens: Total = 0


class Calls(Record):
    count: Count = 0


class Metrics(Record):
    requests: Calls = field(default_factory=Calls)
    usage: Usage = field(default_factory=Usage)

    def counts(self) -> list[int]:
        usage = self.usage
        cached = [usage.cache_read_tokens, usage.cache_write_tokens]
        return [self.requests.count, usage.output_tokens, usage.input_tokens, *cached]


class Context(Record):
    cwd: str | None = None


class Details(CamelRecord):
    session_id: str | None = None
    model: str | None = None
    new_model: str | None = None
    selected_model: str | None = None
    current_model: str | None = None
    copilot_version: str | None = None
    reasoning_effort: str | None = None
    context: Context | str | None = None
    source: Any = None
    is_autopilot_continuation: bool = False
    success: bool = True
    model_metrics: dict[str, Metrics] = field(default_factory=dict)


class Event(CamelRecord):
    type: str = ""
    id: str | None = None
    agent_id: str | None = None
    timestamp: Stamp = None
    data: Details = field(default_factory=Details)

    def is_own(self) -> bool:
        return "." in self.type and self.id is not None


def recognises(record: dict[str, Any]) -> bool:
    if isinstance(tables := record.get("sqlite"), dict):
        return TABLE in tables
    return "data" in record and record.get("type") in (
        "session.start",
        "assistant.turn_start",
        "session.shutdown",
    )


def read(log: Log) -> Iterator[Request]:
    if log.is_database():
        yield from read_database(log)
        return
    for events in sessions(
        log.records(Event),
        lambda e: e.data.session_id if e.type == "session.start" else None,
    ):
        yield from read_events(events, log.folder_within("session-state"))


def read_database(log: Log) -> Iterator[Request]:
    folders = {}
    if {"id", "cwd"}.issubset(log.tables().get("sessions", ())):
        folders = {
            row["id"]: str(row["cwd"] or "")
            for row in log.rows("SELECT id, cwd FROM sessions")
        }
    # These two are by session and chain.
    pending: dict[object, Events] = defaultdict(Events)
    initiators: dict[object, str | None] = {}
    for values in log.rows(f"SELECT * FROM {TABLE}"):
        if row := log.convert(values, Row):
            end = seconds(row.created_at)
            duration = max(row.duration_ms or 0, 0) / 1000
            chain = row.agent_id or row.parent_tool_call_id
            trigger = TRIGGERS.get(row.initiator) if "initiator" in values else None
            place = (row.session_id, chain)
            pending[place].setting(
                "effort_changed", row.initiator != "compaction" and row.reasoning_effort
            )
            number = row.created_at if row.id is None else row.id
            request = Request(
                request=f"copilot:{row.session_id}:{number}",
                tool="copilot",
                time=end and seconds(end - duration),
                end=end,
                session=row.session_id,
                project=project_name(folders.get(row.session_id)),
                chain=chain,
                model=row.model,
                trigger=None if chain and trigger == "human" else trigger,
                reset=initiators.get(place) == "compaction",
                events=pending[place].take(),
            )
            initiators[place] = row.initiator
            set_tokens(request, row, charges(log, values.get("token_details_json")))
            yield request


def charges(log: Log, text: object) -> Counter[str]:
    """The billed tokens, by kind. If these are damaged, the row's columns will do."""
    counts: Counter[str] = Counter()
    for charge in Log(log.path).decode(text or "[]", list[Charge]) or []:
        counts[charge.token_type] += charge.token_count
    for kind in (+counts).keys() - CHARGED:
        log.warn(
            f"tokens of the kind {kind[:40]!r} count only as far as the input and"
            " output include them"
        )
    return counts


def set_tokens(request: Request, row: Row, billed: Counter[str]) -> None:
    """The larger of each count: a compaction's writes are only among the charges."""
    read = max(row.cache_read_tokens or 0, billed["cache_read"])
    write = max(
        row.cache_write_tokens or 0, billed["cache_write"] + billed["cache_write_1h"]
    )
    whole = billed["input"] + read + write if "input" in billed else 0
    request.set_inclusive_input(max(row.input_tokens or 0, whole), read, write)
    request.set_lifetime("write_1h", billed["cache_write_1h"])
    request.output = max(row.output_tokens or 0, billed["output"])


def read_events(events: Iterable[Event], session: str | None) -> Iterator[Request]:
    version = project = None
    turns: list[Request] = []
    latest: dict[str | None, Request] = {}  # these five are by chain
    pending: dict[str | None, Events] = defaultdict(Events)
    triggers: dict[str | None, str] = {}
    models: dict[str | None, str] = {}
    resets: set[str | None] = set()
    seen: set[tuple[str | None, Stamp]] = set()
    opened: float | None = None  # when the session was started or resumed
    totalled, totals = 0, dict[str, Metrics]()
    for event in events:
        chain, data, time = event.agent_id, event.data, seconds(event.timestamp)
        if event.id and (event.id, event.timestamp) in seen:
            continue
        seen.add((event.id, event.timestamp))
        if (
            model := data.model
            or data.new_model
            or data.selected_model
            or data.current_model
        ):
            models[chain] = model
            if chain in latest and (
                event.type == "assistant.message" or not latest[chain].model
            ):
                latest[chain].model = model
        session, opened = session or event.id, opened or time
        version = data.copilot_version or version
        pending[chain].setting("effort_changed", data.reasoning_effort)
        if event.type in EVENTS:
            pending[chain].add(EVENTS[event.type])
        elif event.type == "session.start":
            session = data.session_id or session
            if isinstance(data.context, Context):
                project = project_name(data.context.cwd)
        elif event.type == "user.message":
            injected = (
                chain
                or data.is_autopilot_continuation
                or data.source not in (None, "user")
            )
            triggers[chain] = "other" if injected else "human"
        elif event.type in RESETS and data.success:
            resets.add(chain)
        elif event.type == "assistant.turn_start":
            latest[chain] = Request(
                request=f"copilot:{event.id}:{time}",
                tool="copilot",
                time=time,
                session=session,
                project=project,
                chain=chain,
                model=models.get(chain),
                trigger=triggers.pop(chain, "tool"),
                reset=chain in resets,
                agent_version=version,
                events=pending[chain].take(),
                tokenless=True,
            )
            resets.discard(chain)
            turns.append(latest[chain])
        elif event.type == "assistant.message" and chain in latest:
            latest[chain].end = time
        elif event.type == "session.shutdown":
            for name, counts in since(
                totals, data.model_metrics, len(turns) - totalled
            ).items():
                calls, output, *inputs = counts
                total = Request(
                    request=f"copilot:{event.id}:{time}:{name}",
                    tool="copilot",
                    time=opened,
                    end=time,
                    session=session,
                    project=project,
                    model=name,
                    output=output,
                    sums=max(calls, 1),
                )
                total.set_inclusive_input(*inputs)
                yield total
            totalled, totals, opened = len(turns), data.model_metrics or totals, None
    yield from turns


def since(
    before: dict[str, Metrics], now: dict[str, Metrics], turns: int
) -> dict[str, list[int]]:
    """Each model's counts since the previous shutdown.

    A resumed session may carry its totals on or start them again. It carried them on
    if none fell, and the rise in requests is nearer than the whole count to the number
    of turns logged in between.
    """
    rises = {}
    for name in now | before:
        new = now.get(name, Metrics()).counts()
        old = before.get(name, Metrics()).counts()
        rises[name] = list(map(operator.sub, new, old))
    whole = {name: metrics.counts() for name, metrics in now.items()}
    if any(count < 0 for counts in rises.values() for count in counts):
        return whole
    return min(
        rises,
        whole,
        key=lambda option: abs(sum(counts[0] for counts in option.values()) - turns),
    )


AGENT = Agent(
    "copilot",
    recognises,
    read,
    folders=(".copilot",),
    logs=(
        "session-store.db",
        "session-state/*/events.jsonl",
        "session-state/*.jsonl",
        "otel",
    ),
    moved_by={"COPILOT_HOME": ""},
    elsewhere=lambda folder: [os.environ.get("COPILOT_OTEL_FILE_EXPORTER_PATH")],
    has_telemetry=True,
)
