"""Claude Code transcripts: one line for each block of a reply, linked into a tree by `parentUuid`."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any

from msgspec import Raw, json

from cachegap.sources.logs.anthropic import Diagnostics, Usage
from cachegap.sources.logs.conversation import Events
from cachegap.sources.logs.format import Agent, Format
from cachegap.sources.logs.log import Log
from cachegap.sources.logs.request import CamelRecord, Record, Request, Stamp, seconds

NOT_TYPED = ("<task-notification>", "<local-command-", "[Request interrupted")
BOOKKEEPING = (
    "file-history-snapshot",
    "queue-operation",
    "permission-mode",
)  # some files hold no more
SYNTHETIC = "<synthetic>"  # the model of a local notice
COMMAND = re.compile("<command-name>/([^<]*)<")
COMMANDS = {
    "exit": "resume",
    "effort": "effort_changed",
    "fast": "speed_changed",
    "mcp": "mcp_changed",
}
LOOKBACK = 20  # blocks; an entry that lies further back is not found
# The events that a block, a system line or an attachment shows, by its type.
MARKS = {
    "tool_reference": "tool_loaded",
    "image": "image",
    "api_error": "retry",
    "bridge_status": "remote_control",
    "date_change": "new_day",
    "mcp_instructions_delta": "mcp_changed",
    "deferred_tools_delta": "tools_changed",
}

Cause = tuple[
    Stamp, float, str
]  # the line that set a request off, the seconds after it, and the trigger
NO_CAUSE: Cause = (None, 0, "other")


class Block(Record):
    type: str = ""
    text: str = ""
    content: Raw = Raw()  # of a tool result, which is long and seldom needs decoding


class Part(Record):
    type: str = ""


PARTS = json.Decoder(list[Part])


class Message(Record):
    id: str | None = None
    model: str | None = None
    content: str | list[Block] | None = None
    stop_reason: str | None = None
    usage: Usage | None = None
    diagnostics: Diagnostics | None = None


class Origin(Record):
    kind: str | None = None


class Detail(CamelRecord):
    """An attachment, or the data of a progress line."""

    type: str = ""
    hook_event: str | None = None
    agent_id: str | None = None
    message: "Line | str | None" = None


class Line(CamelRecord):
    """The usual keys are in the order of the log, in which the decoder finds them soonest."""

    parent_uuid: str | None = None
    is_sidechain: bool | None = False
    agent_id: str | None = None
    attachment: Detail | None = None
    message: Message | None = None
    request_id: str | None = None
    type: str = ""
    uuid: str | None = None
    timestamp: Stamp = None
    session_id: str | None = None
    version: str | None = None
    subtype: str | None = None
    data: Detail | None = None
    content: str | None = None
    origin: Origin | None = None
    prompt_source: str | None = None
    is_api_error_message: bool | None = False
    is_meta: bool | None = False
    is_compact_summary: bool | None = False
    retry_in_ms: float | None = None
    permission_mode: str | None = None
    effort: str | int | None = None


def recognises(record: dict[str, Any]) -> bool:
    kind = record.get("type")
    is_message = (
        kind in ("user", "assistant") and {"message", "timestamp"} <= record.keys()
    )
    return (
        is_message
        or kind in BOOKKEEPING
        or "parentUuid" in record
        or "leafUuid" in record
    )


class Reply(Record):
    """What the lines of one reply have said so far."""

    line: Line  # the first
    chain: str | None
    model: str | None
    cause: Cause
    reset: bool
    events: str | None
    last: Stamp
    usage: Usage
    shares_id: bool = False
    finished: bool = False
    miss_reason: str | None = None


class Chain:
    """What has happened in one conversation since its last request."""

    def __init__(self) -> None:
        self.latest = NO_CAUSE
        self.reset = False
        self.blocks = 0
        self.events = Events()

    def begin_request(self) -> tuple[bool, str | None]:
        """Whether it starts afresh and, if it does not, the events that came before it."""
        if self.blocks >= LOOKBACK:
            self.events.add("many_blocks")
        reset, events, self.reset, self.blocks = (
            self.reset,
            self.events.take(),
            False,
            0,
        )
        return reset, None if reset else events


def read(log: Log) -> Iterator[Request]:
    transcript = Transcript(log)
    transcript.add(log.records(Line))
    session = log.path.name.partition(".")[0]
    for key, reply in (*transcript.replaced, *transcript.replies.items()):
        yield from reply.usage.billed(to_request(key, reply, session))


class Transcript:
    """Most bytes that cachegap reads pass through `add`, so the common lines take few calls from it."""

    def __init__(self, log: Log) -> None:
        self.log = log
        self.replies: dict[str, Reply] = {}
        self.replaced: list[
            tuple[str, Reply]
        ] = []  # those whose id a gateway used again
        self.sessions: dict[str | None, dict[str | None, Chain]] = defaultdict(
            lambda: defaultdict(Chain)
        )
        self.causes: dict[
            str | None, Cause
        ] = {}  # by uuid: the nearest user line at or above it
        self.sidechains: dict[str | None, str] = {}  # by uuid
        self.prompts: dict[
            str | None, str | None
        ] = {}  # the uuid of each typed prompt, by its parent's

    def add(self, lines: Iterable[Line]) -> None:
        replies, causes = self.replies, self.causes
        session, chains = None, self.sessions[None]
        for line in lines:
            if (
                line.session_id != session and line.session_id
            ):  # a file may join several
                session, chains = line.session_id, self.sessions[line.session_id]
            kind, message = line.type, line.message
            name = (
                (line.agent_id or self.sidechain(line)) if line.is_sidechain else None
            )
            chain = chains[name]
            if line.permission_mode:
                chain.events.setting("mode_changed", line.permission_mode)
            if kind == "assistant":
                if message and message.model == SYNTHETIC:
                    if (
                        not line.is_api_error_message
                    ):  # it closes a turn that an exit left open
                        chain.events.add("resume")
                    continue
                if not (
                    message
                    and (usage := message.usage)
                    and (key := message.id or line.uuid)
                ):
                    self.log.skipped += 1
                    continue
                reply = replies.get(key)
                above = causes.get(line.parent_uuid) if line.parent_uuid else None
                cause = above or chain.latest
                reused = (
                    reply is not None
                    and cause is not reply.cause
                    and name == reply.chain
                    and is_another(reply, line, usage, above)
                )
                if reply and reused:
                    reply.shares_id = True
                    self.replaced.append((key, reply))
                if reply is None or reused or (reply.chain and not name):
                    if line.effort:
                        chain.events.setting("effort_changed", line.effort)
                    reset, events = chain.begin_request()
                    reply = Reply(
                        line,
                        name,
                        message.model,
                        cause,
                        reset,
                        events,
                        line.timestamp,
                        usage,
                        reused,
                    )
                    replies[key], line.message = reply, None  # the content is not kept
                elif (usage.output_tokens or 0) >= (reply.usage.output_tokens or 0):
                    reply.usage = usage
                    if name == reply.chain:
                        reply.last = line.timestamp
                chain.blocks += 1
                if message.stop_reason:  # it arrives with the final output count
                    reply.finished = True
                if message.diagnostics:
                    reply.miss_reason = (
                        message.diagnostics.miss_reason or reply.miss_reason
                    )
            elif kind == "user":
                chain.blocks += 1
                causes[line.uuid] = chain.latest = (
                    line.timestamp,
                    0,
                    self.trigger(line, chain),
                )
            elif (
                line.uuid or line.subtype or line.data or line.attachment
            ):  # the rest is bookkeeping
                self.add_notice(line, chain)

    def add_notice(self, line: Line, chain: Chain) -> None:
        cause = self.causes.get(line.parent_uuid) if line.parent_uuid else None
        detail = line.attachment or line.data
        if event := MARKS.get(detail.type if detail else line.subtype or ""):
            chain.events.add(event)
        if line.subtype == "api_error" and cause:
            cause = chain.latest = (
                line.timestamp,
                (line.retry_in_ms or 0) / 1000,
                cause[2],
            )
        elif line.subtype == "compact_boundary":
            chain.reset = True
        elif line.subtype == "local_command":
            note_command(line.content, chain)
        elif detail and detail.hook_event == "SessionStart":
            chain.events.add("resume")
        elif (
            detail
            and detail.type == "agent_progress"
            and isinstance(nested := detail.message, Line)
        ):
            nested.session_id, nested.timestamp = (
                line.session_id,
                nested.timestamp or line.timestamp,
            )
            nested.is_sidechain, nested.agent_id = True, detail.agent_id or "subagent"
            nested.data = nested.attachment = None
            self.add([nested])
        if cause:
            self.causes[line.uuid] = cause

    def sidechain(self, line: Line) -> str:
        """The oldest logs name no agent, so a subagent goes by its first line."""
        root = self.sidechains.get(line.parent_uuid) or line.uuid or "subagent"
        if line.uuid:
            self.sidechains[line.uuid] = root
        return root

    def trigger(self, line: Line, chain: Chain) -> str:
        """What a user line stands for. Also notes a reset and any events."""
        content = line.message.content if line.message else None
        if isinstance(content, list):
            from_tool = False
            for block in content:
                from_tool |= block.type == "tool_result"
                if block.type == "image" or memoryview(block.content)[:1] == b"[":
                    chain.events.update(marks(block))
            if from_tool:
                return "tool"
            content = content[0].text if content else None
        chain.reset |= bool(line.is_compact_summary)
        note_command(content, chain)
        if line.is_meta:
            # Text that Claude Code adds to a prompt or a tool result, such as a skill, is part of it.
            return self.causes.get(line.parent_uuid or "", NO_CAUSE)[2]
        if line.is_sidechain or line.is_compact_summary:
            typed = False
        elif line.origin and line.origin.kind:
            typed = line.origin.kind == "human"
        elif line.prompt_source:
            typed = line.prompt_source in ("typed", "queued")
        else:
            typed = not (content or "").startswith(NOT_TYPED)
        if (
            typed
            and line.parent_uuid
            and self.prompts.setdefault(line.parent_uuid, line.uuid) != line.uuid
        ):
            chain.events.add("rewind")
        return "human" if typed else "other"


def is_another(reply: Reply, line: Line, usage: Usage, above: Cause | None) -> bool:
    """Whether a line with the id of `reply` begins a new one. A tool result may also split one reply."""
    if line.request_id and line.request_id == reply.line.request_id:
        return False
    mine, theirs = (
        (
            each.input_tokens,
            each.cache_creation_input_tokens,
            each.cache_read_input_tokens,
        )
        for each in (usage, reply.usage)
    )
    prompted = above is not None and above[2] == "human" and above != reply.cause
    return prompted or (
        mine != theirs and any(mine) and any(theirs) and not usage.iterations
    )


def marks(block: Block) -> list[str]:
    """The events in a block, and in the parts of a tool result."""
    kinds = [block.type]
    with suppress(ValueError, RecursionError):
        kinds += [part.type for part in PARTS.decode(block.content)]
    return [MARKS[kind] for kind in kinds if kind in MARKS]


def note_command(text: str | None, chain: Chain) -> None:
    if text and text.startswith("<command-") and (name := COMMAND.search(text)):
        chain.reset |= name[1] == "clear"
        chain.events.add(COMMANDS.get(name[1], "command"))


def to_request(key: str, reply: Reply, session: str) -> Request:
    stamp, delay, trigger = reply.cause
    first, time, end = reply.line, seconds(stamp), seconds(reply.last)
    if time and delay:
        time = seconds(round(time + delay, 3))
    if time is None or (end and time > end):
        time = seconds(first.timestamp) or end
    return Request(
        request=key,
        # A gateway's constant, such as "relay", would also match the replies in other files.
        weak_id=reply.shares_id
        or (not first.request_id and not any(map(str.isdigit, key))),
        tool="claude-code",
        time=time,
        end=end,
        session=first.session_id or session,
        chain=reply.chain,
        model=reply.model,
        trigger=trigger,
        reset=reply.reset,
        output_partial=not reply.finished,
        agent_version=first.version,
        miss_reason=reply.miss_reason,
        events=reply.events,
    )


FORMAT = Format(
    recognises,
    read,
    Agent(
        folders=(".claude", ".config/claude"),
        logs=("projects",),
        not_logs=("tool-results",),
        moved_by={"CLAUDE_CONFIG_DIR": ""},
    ),
    marks=("assistant",),
)
