"""Codex CLI. Counts are logged late, so a request starts at the item before it.

A request shows as a change in the running totals. The history that a fork replays is
left out.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from msgspec import Struct

from cachegap.sources.logs.conversation import Events
from cachegap.sources.logs.format import Agent
from cachegap.sources.logs.log import Log
from cachegap.sources.logs.request import (
    Count,
    Record,
    Request,
    Stamp,
    Total,
    pricing_tier,
    project_name,
    seconds,
)

KINDS = (
    "session_meta",
    "turn_context",
    "response_item",
    "event_msg",
    "token_usage_record",
)
REPLAY_PAUSE = 1.0  # seconds; a fork writes its parent's history in one burst
UUID7 = re.compile(r"[0-9a-f]{8}-[0-9a-f]{4}-7")
# The event that a change in each setting of a turn is, and that each kind of line is.
SETTINGS = {
    "effort": "effort_changed",
    "approval_policy": "mode_changed",
    "current_date": "new_day",
}
MARKS = {
    "thread_rolled_back": "rewind",
    "stream_error": "retry",
    "tool_search_output": "tool_loaded",
}


class Usage(Struct, frozen=True):
    input_tokens: Count = 0
    cached_input_tokens: Count = 0
    cache_write_input_tokens: Count = 0
    output_tokens: Count = 0


class Totals(Struct, frozen=True):
    input_tokens: Total = 0
    cached_input_tokens: Total = 0
    output_tokens: Total = 0


class Info(Record):
    total_token_usage: Totals | None = None
    last_token_usage: Usage | None = None


class Settings(Record):
    model: str | None = None
    service_tier: str | None = None


class Item(Record):
    type: str = ""


class Payload(Settings):
    type: str = ""
    role: str | None = None
    id: str | None = None
    session_id: str | None = None
    thread_id: str | None = None
    turn_id: str | None = None
    parent_thread_id: str | None = None
    forked_from_id: str | None = None
    source: "Source | str | None" = None
    thread_settings: Settings | None = None
    info: Info | None = None
    usage: Usage | None = None
    cli_version: str | None = None
    model_provider: str | None = None
    effort: str | None = None
    approval_policy: Any = None
    current_date: str | None = None
    cwd: str | None = None
    item: Item | None = None

    def is_prompt(self) -> bool:
        if self.type == "item_completed" and self.item:  # since version 0.148
            return self.item.type == "UserMessage"
        return self.type == "user_message"


class Spawn(Record):
    thread_spawn: Payload | None = None


class Source(Record):
    subagent: Spawn | str | None = None


class Line(Record):
    type: str = ""
    timestamp: Stamp = None
    payload: Payload | None = None

    def is_own(self) -> bool:
        return self.type in KINDS or self.type == "compacted"


def recognises(record: dict[str, Any]) -> bool:
    return "payload" in record and record.get("type") in KINDS


def read(log: Log) -> Iterator[Request]:
    thread = Thread()
    for line in log.records(Line):
        time = seconds(line.timestamp)
        if (
            line.payload
            and line.type == "session_meta"
            and thread.ends_at(line.payload, time)
        ):
            thread = Thread()
        if line.payload and (request := thread.add(line.type, line.payload, time)):
            yield request


@dataclass
class Thread:
    id: str | None = None
    session: str | None = None
    chain: str | None = None
    model: str | None = None
    tier: str | None = None
    meta: Payload = field(default_factory=Payload)
    pending: Events = field(default_factory=Events)  # since the last request
    events: str | None = None  # those before the reply in progress
    clock: float | None = None
    replaying: bool = False
    replay_certain: bool = False
    reset: bool = False
    prompted: bool = False
    new_turn: bool = False
    input_time: float | None = None  # of the latest input item
    input_from_tool: bool = False
    start: float | None = None  # of the reply in progress
    trigger: str = "other"
    end: float | None = None
    totals: Totals | None = None
    counted: tuple[str, Usage] | None = None
    seen: set[tuple[float | None, Usage, Totals | None]] = field(default_factory=set)

    def ends_at(self, meta: Payload, time: float | None) -> bool:
        """Whether a header begins another rollout, in a file that joins several."""
        since = time - self.clock if time and self.clock else 0
        if meta.id == self.id:  # a thread restates its header now and then
            return since < -REPLAY_PAUSE
        return not (
            self.replaying
            and (abs(since) <= REPLAY_PAUSE or meta.id == self.meta.forked_from_id)
        )

    def add(self, kind: str, payload: Payload, time: float | None) -> Request | None:
        if time:
            if (
                self.clock
                and time - self.clock > REPLAY_PAUSE
                and not self.replay_certain
            ):
                self.replaying = False
            self.clock = time
        if payload.type in MARKS:
            self.pending.add(MARKS[payload.type])
        if kind == "response_item":
            self.add_item(payload, time)
        elif payload.type == "token_count" and payload.info:
            totals = payload.info.total_token_usage
            if totals is None or totals != self.totals:
                self.totals = totals
                return self.count(kind, payload.info.last_token_usage, totals, time)
        elif kind == "token_usage_record" and payload.thread_id in (
            None,
            self.id or payload.thread_id,
        ):
            return self.count(kind, payload.usage, None, time)
        elif kind == "session_meta" and self.id is None:
            self.identify(payload)
        elif kind == "turn_context":
            self.model = payload.model or self.model
            self.tier = payload.service_tier or self.tier
            for key, event in SETTINGS.items():
                self.pending.setting(event, getattr(payload, key) or "default")
        elif payload.thread_settings:
            self.tier = payload.thread_settings.service_tier
        elif payload.type == "task_started":
            self.start_turn(payload.turn_id or "")
        elif payload.is_prompt():
            self.prompted = self.new_turn = True
        elif kind == "compacted" or payload.type == "context_compacted":
            self.reset = not self.replaying
            self.input_time = time  # the next request waited for the summary
        return None

    def identify(self, meta: Payload) -> None:
        self.id = self.session = meta.id
        self.meta = meta
        self.replaying = meta.forked_from_id is not None
        if isinstance(meta.source, Source) and (subagent := meta.source.subagent):
            spawn = (isinstance(subagent, Spawn) and subagent.thread_spawn) or meta
            parents = (meta.session_id, spawn.parent_thread_id, meta.parent_thread_id)
            self.session = next(
                (parent for parent in parents if parent not in (None, self.id)), self.id
            )
            self.chain = self.id

    def start_turn(self, turn: str) -> None:
        self.new_turn, self.prompted = True, False
        if self.replaying and self.id and UUID7.match(turn) and UUID7.match(self.id):
            # These ids begin with their time. A replayed turn is older than the fork.
            self.replaying = self.replay_certain = turn[:13] < self.id[:13]

    def add_item(self, item: Payload, time: float | None) -> None:
        from_tool = item.type.endswith("_output")
        if (
            from_tool
            or item.type == "agent_message"
            or item.role in ("user", "developer")
        ):
            self.input_time, self.input_from_tool = time, from_tool
        elif item.type in ("reasoning", "message") or item.type.endswith("_call"):
            # A reply that was aborted gets no count, so the next turn replaces it.
            if self.start is None or self.new_turn:
                self.start_reply(time)
            self.end = time

    def start_reply(self, time: float | None) -> None:
        self.start = self.input_time or time
        if self.input_from_tool:
            self.trigger = "tool"
        else:
            self.trigger = "human" if self.prompted and not self.chain else "other"
        self.prompted = self.new_turn = False
        self.end, self.events = None, self.pending.take()

    def count(
        self, kind: str, usage: Usage | None, totals: Totals | None, time: float | None
    ) -> Request | None:
        if not usage or not (usage.input_tokens or usage.output_tokens):
            return None
        if self.counted and self.counted[0] != kind and self.counted[1] == usage:
            self.counted = None  # newer rollouts log a response in both kinds of line
            return None
        if self.start is None:
            self.start_reply(time)
        start, self.start = self.start, None
        if self.replaying or (time, usage, totals) in self.seen:
            return None
        self.seen.add((time, usage, totals))
        self.counted = (kind, usage)
        so_far = totals.input_tokens if totals else ""
        provider = (self.meta.model_provider or "openai").lower()
        counts = f"{usage.input_tokens}:{usage.output_tokens}:{so_far}"
        request = Request(
            request=f"codex:{self.id}:{time}:{counts}",
            tool="codex",
            time=start,
            end=self.end,
            session=self.session,
            project=project_name(self.meta.cwd),
            chain=self.chain,
            model=self.model,
            trigger=self.trigger,
            output=usage.output_tokens,
            reset=self.reset,
            tier=pricing_tier(self.tier),
            provider=None if provider == "openai" else provider,
            agent_version=self.meta.cli_version,
            events=self.events,
        )
        request.set_inclusive_input(
            usage.input_tokens,
            usage.cached_input_tokens,
            usage.cache_write_input_tokens,
        )
        self.reset = False
        return request


AGENT = Agent(
    "codex",
    recognises,
    read,
    folders=(".codex",),
    logs=("sessions", "archived_sessions"),
    moved_by={"CODEX_HOME": ""},
)
