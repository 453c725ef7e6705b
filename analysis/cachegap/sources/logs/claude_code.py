"""Claude Code: a line for each block of a reply, in a tree by `parentUuid`.

A request starts at the user line or tool result before its reply or, after a failed
attempt, at the retry. It is known by its message id.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from operator import attrgetter
from typing import Any

from msgspec import Raw, json

from cachegap.sources.logs.anthropic import Diagnostics, Usage
from cachegap.sources.logs.conversation import Events
from cachegap.sources.logs.format import Agent
from cachegap.sources.logs.log import Log
from cachegap.sources.logs.request import (
    CamelRecord,
    Record,
    Request,
    Stamp,
    project_name,
    seconds,
)

NOT_TYPED = ("<task-notification>", "<local-command-", "[Request interrupted")
# Types of line that are outside the conversation. Some files hold nothing else.
BOOKKEEPING = {
    *("file-history-snapshot", "file-history-delta", "queue-operation"),
    *("permission-mode", "last-prompt", "ai-title", "custom-title", "agent-name"),
}
OWN_TYPES = {
    *("user", "assistant", "system", "attachment", "progress"),
    *("summary", "mode", "result", *BOOKKEEPING),
}
SYNTHETIC = "<synthetic>"  # the model of a local notice
COMMAND = re.compile("<command-name>/([^<]*)<")
COMMANDS = {
    "exit": "resume",
    "effort": "effort_changed",
    "fast": "speed_changed",
    "mcp": "mcp_changed",
}
INPUTS = attrgetter(
    "input_tokens", "cache_creation_input_tokens", "cache_read_input_tokens"
)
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

# The time of the line that set a request off, the seconds after it, and the trigger.
Cause = tuple[Stamp, float, str]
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
    """The usual keys are in the log's order, in which they are found soonest."""

    parent_uuid: str | None = None
    is_sidechain: bool | None = False
    agent_id: str | None = None
    attachment: Detail | None = None
    message: Message | None = None
    request_id: str | None = None
    type: str = ""
    uuid: str | None = None
    timestamp: Stamp = None
    cwd: str | None = None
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

    def is_own(self) -> bool:
        if self.type in OWN_TYPES or self.parent_uuid:
            return True
        # Most versions bring a new type of bookkeeping, with such a name.
        return "-" in self.type and self.session_id is not None


def recognises(record: dict[str, Any]) -> bool:
    kind = str(record.get("type"))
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
        self.hooked = False  # whether a tool's hook has added context in this turn
        self.events = Events()

    def begin_request(self) -> tuple[bool, str | None]:
        """Whether it starts afresh and, if not, the events that came before it."""
        if self.blocks >= LOOKBACK:
            self.events.add("many_blocks")
        reset, events = self.reset, self.events.take()
        self.reset, self.blocks = False, 0
        self.hooked &= not reset
        return reset, None if reset else events


def read(log: Log) -> Iterator[Request]:
    transcript = Transcript(log)
    transcript.add(log.records(Line))
    file_stem = log.stem().partition(".")[0]
    # A session's project is where it began, though its commands may change folder.
    folders: dict[str, str | None] = {}
    for key, reply in (*transcript.replaced, *transcript.replies.items()):
        session = reply.line.session_id or file_stem
        folders[session] = folders.get(session) or reply.line.cwd
        request = to_request(key, reply, session, project_name(folders[session]))
        yield from reply.usage.billed(request)


class Transcript:
    """The replies in one file, and what is needed to tell what set each off."""

    def __init__(self, log: Log) -> None:
        self.log = log
        self.replies: dict[str, Reply] = {}
        # Replies whose id a gateway used again.
        self.replaced: list[tuple[str, Reply]] = []
        # By session, since a file may join several, and by subagent.
        self.chains: dict[str | None, dict[str | None, Chain]] = defaultdict(
            lambda: defaultdict(Chain)
        )
        # By uuid: the nearest user line at or above it.
        self.causes: dict[str | None, Cause] = {}
        # By uuid: the first line of its subagent.
        self.sidechains: dict[str | None, str] = {}
        # By its parent's uuid: that of each typed prompt.
        self.prompts: dict[str | None, str | None] = {}

    def add(self, lines: Iterable[Line]) -> None:
        session = None
        for line in lines:
            session = line.session_id or session
            name = None
            if line.is_sidechain:
                name = line.agent_id or self.sidechain(line)
            chain = self.chains[session][name]
            if line.permission_mode:
                chain.events.setting("mode_changed", line.permission_mode)
            if line.type == "assistant":
                self.add_block(line, name, chain)
            elif line.type == "user":
                chain.blocks += 1
                chain.latest = (line.timestamp, 0, self.trigger(line, chain))
                self.causes[line.uuid] = chain.latest
            elif line.uuid or line.subtype or line.data or line.attachment:
                self.add_notice(line, chain)

    def add_block(self, line: Line, name: str | None, chain: Chain) -> None:
        """A line of a reply, in the chain of that `name`."""
        message = line.message
        if message and message.model == SYNTHETIC:
            if not line.is_api_error_message:  # it closes a turn that an exit left open
                chain.events.add("resume")
            return
        key = (message and message.id) or line.uuid
        if not (message and message.usage and key):
            self.log.skipped += 1
            return
        usage, reply = message.usage, self.replies.get(key)
        above = self.causes.get(line.parent_uuid) if line.parent_uuid else None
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
                line, name, message.model, cause, reset, events, line.timestamp, usage
            )
            reply.shares_id = reused
            self.replies[key] = reply
            line.message = None  # so that the content is not kept
        elif (usage.output_tokens or 0) >= (reply.usage.output_tokens or 0):
            reply.usage = usage
            if name == reply.chain:
                reply.last = line.timestamp
        chain.blocks += 1
        if message.stop_reason:  # it arrives with the final output count
            reply.finished = True
        if message.diagnostics:
            reply.miss_reason = message.diagnostics.miss_reason or reply.miss_reason

    def add_notice(self, line: Line, chain: Chain) -> None:
        cause = self.causes.get(line.parent_uuid) if line.parent_uuid else None
        detail = line.attachment or line.data
        if event := MARKS.get(detail.type if detail else line.subtype or ""):
            chain.events.add(event)
        if line.subtype == "api_error" and cause:
            delay = (line.retry_in_ms or 0) / 1000
            cause = chain.latest = (line.timestamp, delay, cause[2])
        elif line.subtype == "compact_boundary":
            chain.reset = True
        elif line.subtype == "local_command":
            note_command(line.content, chain)
        elif detail and detail.hook_event == "SessionStart":
            chain.events.add("resume")
        elif detail and detail.type == "hook_additional_context":
            chain.hooked |= detail.hook_event in ("PreToolUse", "PostToolUse")
        elif (
            detail
            and detail.type == "agent_progress"
            and isinstance(nested := detail.message, Line)
        ):
            nested.session_id, nested.cwd = line.session_id, line.cwd
            nested.timestamp = nested.timestamp or line.timestamp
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
            # What is added to a prompt or tool result, such as a skill, is part of it.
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
        # The hook's text is rewritten, and so does its harm, when the next turn begins.
        if typed and chain.hooked:
            chain.events.add("hook_context")
            chain.hooked = False
        return "human" if typed else "other"


def is_another(reply: Reply, line: Line, usage: Usage, above: Cause | None) -> bool:
    """Whether a line with the id of `reply` begins a new one.

    A tool result in between proves nothing, as one may also split a reply.
    """
    if line.request_id and line.request_id == reply.line.request_id:
        return False
    mine, theirs = INPUTS(usage), INPUTS(reply.usage)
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


def to_request(key: str, reply: Reply, session: str, project: str | None) -> Request:
    stamp, delay, trigger = reply.cause
    first, time, end = reply.line, seconds(stamp), seconds(reply.last)
    if time and delay:
        time = seconds(round(time + delay, 3))
    if time is None or (end and time > end):
        time = seconds(first.timestamp) or end
    return Request(
        request=key,
        # A gateway's constant, such as "relay", would match replies in other files.
        weak_id=reply.shares_id
        or (not first.request_id and not any(map(str.isdigit, key))),
        tool="claude-code",
        time=time,
        end=end,
        session=session,
        project=project,
        chain=reply.chain,
        model=reply.model,
        trigger=trigger,
        reset=reply.reset,
        output_partial=not reply.finished,
        agent_version=first.version,
        miss_reason=reply.miss_reason,
        events=reply.events,
    )


AGENT = Agent(
    "claude-code",
    recognises,
    read,
    folders=(".claude", ".config/claude"),
    logs=("projects",),
    side_files=("*.meta.json", "sessions-index.json", "journal.jsonl"),
    side_folders=("tool-results",),
    moved_by={"CLAUDE_CONFIG_DIR": ""},
)
