"""Claude Code transcripts: one line for each block of a reply, linked into a tree by `parentUuid`."""

from collections.abc import Iterable, Iterator
from itertools import starmap
from typing import Any

from cachegap.sources.logs.anthropic import Usage
from cachegap.sources.logs.format import Agent, Format
from cachegap.sources.logs.log import Log
from cachegap.sources.logs.request import CamelRecord, Record, Request, Stamp, seconds

NOT_TYPED = ("<task-notification>", "<local-command-", "[Request interrupted")
BOOKKEEPING = ("file-history-snapshot", "queue-operation", "permission-mode")  # some files hold no more
SYNTHETIC = "<synthetic>"  # the model of a local notice
CLEAR = "<command-name>/clear</command-name>"

Cause = tuple[Stamp, float, str]  # the line that set a request off, the seconds after it, and the trigger
NO_CAUSE: Cause = (None, 0, "other")


class Block(Record):
    type: str = ""
    text: str = ""


class Message(Record):
    id: str | None = None
    model: str | None = None
    content: str | list[Block] | None = None
    stop_reason: str | None = None
    usage: Usage | None = None


class Origin(Record):
    kind: str | None = None


class Progress(CamelRecord):
    type: str = ""
    agent_id: str | None = None
    message: "Line | str | None" = None


class Line(CamelRecord):
    type: str = ""
    subtype: str | None = None
    uuid: str | None = None
    parent_uuid: str | None = None
    session_id: str | None = None
    agent_id: str | None = None
    is_sidechain: bool | None = False
    timestamp: Stamp = None
    message: Message | None = None
    data: Progress | None = None
    content: str | None = None
    origin: Origin | None = None
    prompt_source: str | None = None
    is_meta: bool | None = False
    is_compact_summary: bool | None = False
    retry_in_ms: float | None = None


def recognises(record: dict[str, Any]) -> bool:
    kind = record.get("type")
    is_message = kind in ("user", "assistant") and {"message", "timestamp"} <= record.keys()
    return is_message or kind in BOOKKEEPING or "parentUuid" in record or "leafUuid" in record


class Reply(Record):
    """What the lines of one reply have said so far."""

    session: str
    chain: str | None
    model: str | None
    cause: Cause
    reset: bool
    first: Stamp
    last: Stamp
    usage: Usage
    finished: bool = False


def read(log: Log) -> Iterator[Request]:
    transcript = Transcript(log)
    transcript.add(log.records(Line))
    return starmap(to_request, transcript.replies.items())


class Transcript:
    """Most bytes that cachegap reads pass through `add`, so the common lines take no call from it."""

    def __init__(self, log: Log) -> None:
        self.log = log
        self.session = log.path.name.partition(".")[0]
        self.replies: dict[str, Reply] = {}
        self.causes: dict[str | None, Cause] = {}  # by uuid: the nearest user line at or above it
        self.latest: dict[str | None, Cause] = {}  # by chain
        self.sidechains: dict[str | None, str] = {}  # by uuid
        self.reset: dict[str | None, bool] = {}  # by chain: whether its next request starts afresh

    def add(self, lines: Iterable[Line]) -> None:
        replies, causes, latest = self.replies, self.causes, self.latest
        for line in lines:
            kind, message = line.type, line.message
            chain = (line.agent_id or self.sidechain(line)) if line.is_sidechain else None
            if kind == "assistant":
                if not (message and (usage := message.usage) and (key := message.id or line.uuid)):
                    self.log.skipped += not (message and message.model == SYNTHETIC)
                    continue
                reply = replies.get(key)
                if reply is None or (reply.chain and not chain):
                    if message.model == SYNTHETIC:
                        continue
                    reply = replies[key] = Reply(
                        line.session_id or self.session,
                        chain,
                        message.model,
                        (line.parent_uuid and causes.get(line.parent_uuid)) or latest.get(chain, NO_CAUSE),
                        self.reset.pop(chain, False),
                        line.timestamp,
                        line.timestamp,
                        usage,
                    )
                elif (usage.output_tokens or 0) >= (reply.usage.output_tokens or 0):
                    reply.usage = usage
                    if chain == reply.chain:
                        reply.last = line.timestamp
                if message.stop_reason:  # it arrives with the final output count
                    reply.finished = True
            elif kind == "user":
                causes[line.uuid] = latest[chain] = (line.timestamp, 0, self.trigger(line, chain))
            else:
                self.add_notice(line, chain)

    def add_notice(self, line: Line, chain: str | None) -> None:
        cause = self.causes.get(line.parent_uuid) if line.parent_uuid else None
        if line.subtype == "api_error" and cause:
            cause = self.latest[chain] = (line.timestamp, (line.retry_in_ms or 0) / 1000, cause[2])
        elif line.subtype == "compact_boundary" or (line.subtype == "local_command" and clears(line.content)):
            self.reset[chain] = True
        elif line.data and line.data.type == "agent_progress" and isinstance(line.data.message, Line):
            nested = line.data.message
            nested.session_id, nested.timestamp = line.session_id, nested.timestamp or line.timestamp
            nested.is_sidechain, nested.agent_id, nested.data = True, line.data.agent_id or "subagent", None
            self.add([nested])
        if cause:
            self.causes[line.uuid] = cause

    def sidechain(self, line: Line) -> str:
        """The oldest logs name no agent, so a subagent goes by its first line."""
        root = self.sidechains.get(line.parent_uuid) or line.uuid or "subagent"
        if line.uuid:
            self.sidechains[line.uuid] = root
        return root

    def trigger(self, line: Line, chain: str | None) -> str:
        """What a user line stands for. Also notes a reset."""
        content = line.message.content if line.message else None
        if isinstance(content, list):
            for block in content:
                if block.type == "tool_result":
                    return "tool"
            content = content[0].text if content else None
        if line.is_compact_summary or clears(content):
            self.reset[chain] = True
        if line.is_meta:
            # Text that Claude Code adds to a prompt or a tool result, such as a skill, is part of it.
            return self.causes.get(line.parent_uuid or "", NO_CAUSE)[2]
        if chain or line.is_compact_summary:
            typed = False
        elif line.origin and line.origin.kind:
            typed = line.origin.kind == "human"
        elif line.prompt_source:
            typed = line.prompt_source in ("typed", "queued")
        else:
            typed = not (content or "").startswith(NOT_TYPED)
        return "human" if typed else "other"


def to_request(key: str, reply: Reply) -> Request:
    stamp, delay, trigger = reply.cause
    time, end = seconds(stamp), seconds(reply.last)
    if time and delay:
        time = seconds(round(time + delay, 3))
    if time is None or (end and time > end):
        time = seconds(reply.first) or end
    request = Request(
        request=key,
        tool="claude-code",
        time=time,
        end=end,
        session=reply.session,
        chain=reply.chain,
        model=reply.model,
        trigger=trigger,
        reset=reply.reset,
        output_partial=not reply.finished,
    )
    reply.usage.fill(request)
    return request


def clears(text: str | None) -> bool:
    return text is not None and text.startswith("<command-") and CLEAR in text


FORMAT = Format(
    recognises,
    read,
    Agent(
        folders=(".claude", ".config/claude"),
        logs=("projects",),
        not_logs=("tool-results",),
        moved_by={"CLAUDE_CONFIG_DIR": ""},
    ),
)
