"""Generate a home folder of Claude Code logs with known totals.

    python benchmarks/logs.py HOME --megabytes 300 [--escapes]

The kinds of line, their keys and their numbers for each request follow 61 real sessions
(Claude Code 2.1.119 to 2.1.235, published by Entire Inc. and Rodrigo Oliveira): about
5.7 lines a request, of which 2.1 are the reply. Those were measured without their text,
so the lengths of text are set to give the 390 lines a megabyte of whole logs. Pauses
outlast the cache, contexts are compacted, and subagents have their own files. With
--escapes, nearly all bytes are tool results that quote JSON, the decoder's worst case.
"""

import argparse
import random
import uuid
from collections import Counter
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, BinaryIO

import msgspec

FIRST_DAY = datetime(2026, 7, 1, tzinfo=UTC).timestamp()
DAY = 86_400
MAIN_MODEL, SUBAGENT_MODEL = "claude-opus-4-6", "claude-haiku-4-5-20251001"
COMPACT_AT = 165_000
CODE = (
    "def {0}_{1}({2}, {3}=None):",
    '    """Return the {0} of each {1}, or the {2} if it has no {3}."""',
    '    {0} = {1}.get("{2}", {3})',
    "    if {0} is not None and {1} > len({2}):",
    "        raise ValueError(f'{0} has no {1}: {{{2}}}')",
    "    # The {0} keeps its {1} until the {2} changes → see {3}.",
    "    return [{0}({1}) for {1} in {2}.{3}]",
    "",
)
WORDS = (
    "buffer",
    "config",
    "handler",
    "index",
    "message",
    "offset",
    "parser",
    "record",
    "result",
    "stream",
)
# Lines for each request. Only the attachments are linked into the conversation.
ATTACHMENTS = {"hook_success": 0.55, "task_reminder": 0.12, "edited_text_file": 0.08}
BOOKKEEPING = {
    "last-prompt": (0.29, "lastPrompt"),
    "permission-mode": (0.27, "permissionMode"),
    "ai-title": (0.33, "aiTitle"),
    "mode": (0.19, "mode"),
    "bridge-session": (0.1, "bridgeSessionId"),
    "pr-link": (0.09, "prUrl"),
    "queue-operation": (0.08, "operation"),
}
SNAPSHOTS, THINKING, TEXT = 0.14, 0.55, 0.4
SECOND_CALL = 0.18  # of the replies that call a tool


class Generator:
    def __init__(self, seed: int, escapes: bool) -> None:
        self.random = random.Random(seed)
        lines = (
            self.random.choice(CODE).format(*self.random.sample(WORDS, 4))
            for _ in range(20_000)
        )
        self.corpus = "\n".join(
            f"{number % 900:6}\t{line}" for number, line in enumerate(lines)
        )
        rows = (
            {word: self.random.choice(WORDS) for word in WORDS} for _ in range(5_000)
        )
        self.results = (
            msgspec.json.format(msgspec.json.encode(list(rows)), indent=1).decode()
            if escapes
            else ""
        )
        self.totals: Counter[str] = Counter()
        self.size = 0

    def text(self, median: int, sigma: float = 1.0, corpus: str = "") -> str:
        corpus = corpus or self.corpus
        length = min(int(median * self.random.lognormvariate(0, sigma)) + 1, 100_000)
        start = self.random.randrange(len(corpus) - length)
        return corpus[start : start + length]

    def uuid(self) -> str:
        return str(uuid.UUID(int=self.random.getrandbits(128), version=4))

    def token(self, prefix: str) -> str:
        return f"{prefix}{self.random.getrandbits(96):024x}"


class Chain:
    """One growing context, written to one file."""

    def __init__(
        self,
        source: Generator,
        path: Path,
        session: str,
        clock: float,
        agent: str | None,
    ) -> None:
        self.source, self.path, self.clock, self.agent = source, path, clock, agent
        self.session = session
        self.parent: str | None = None
        self.lifetime = 300 if agent else source.random.choice((300, 3600))
        self.cached, self.added, self.last_start = 0, 18_000, clock

    def run(self, requests: int, size: int) -> None:
        chance = self.source.random
        self.path.parent.mkdir(parents=True, exist_ok=True)
        with self.path.open("wb") as file:
            self.prompt(file)
            for _ in range(requests):
                count = (chance.random() < 0.9) * (1 + (chance.random() < SECOND_CALL))
                calls = [self.source.token("toolu_") for _ in range(count)]
                self.reply(file, calls)
                if self.source.size >= size:
                    break
                if not self.agent and chance.random() < 0.01:
                    agent = self.source.token("a")[:17]
                    path = (
                        self.path.with_suffix("") / "subagents" / f"agent-{agent}.jsonl"
                    )
                    subagent = Chain(self.source, path, self.session, self.clock, agent)
                    subagent.run(chance.randint(3, 30), size)
                    self.clock = subagent.clock
                for call in calls:
                    self.tool_result(file, call)
                self.notices(file)
                if not calls:
                    self.write(
                        file,
                        "system",
                        subtype="stop_hook_summary",
                        hookInfos=[{"command": "check"}],
                    )
                    self.write(
                        file,
                        "system",
                        subtype="turn_duration",
                        durationMs=48_000,
                        isMeta=False,
                    )
                    self.clock += chance.lognormvariate(4.5, 1.6)
                    self.prompt(file)
                if self.cached > COMPACT_AT:
                    self.write(
                        file,
                        "system",
                        subtype="compact_boundary",
                        compactMetadata={"trigger": "auto"},
                    )
                    self.cached, self.added = 0, 18_000
                    self.prompt(file, isCompactSummary=True)

    def write(self, file: BinaryIO, kind: str, **fields: Any) -> None:
        line = {
            "parentUuid": self.parent,
            "isSidechain": bool(self.agent),
            **({"agentId": self.agent} if self.agent else {}),
            "type": kind,
            **fields,
            "uuid": self.source.uuid(),
            "timestamp": (
                f"{datetime.fromtimestamp(self.clock, UTC):%Y-%m-%dT%H:%M:%S.%f}"[:-3]
                + "Z"
            ),
            "userType": "external",
            "entrypoint": "cli",
            "cwd": "/home/someone/code/project",
            "sessionId": self.session,
            "version": "2.1.199",
            "gitBranch": "main",
        }
        self.parent = str(line["uuid"])
        self.write_bare(file, line)

    def write_bare(self, file: BinaryIO, line: dict[str, Any]) -> None:
        self.source.size += file.write(msgspec.json.encode(line) + b"\n")

    def notices(self, file: BinaryIO) -> None:
        source, chance = self.source, self.source.random.random
        for kind, rate in ATTACHMENTS.items():
            if chance() < rate:
                hook = {
                    "hookName": "check",
                    "toolUseID": source.uuid(),
                    "hookEvent": "PostToolUse",
                }
                result = {
                    "content": "",
                    "stdout": source.text(200),
                    "stderr": "",
                    "exitCode": 0,
                }
                self.write(
                    file,
                    "attachment",
                    attachment={"type": kind, **hook, **result, "durationMs": 172},
                )
        for kind, (rate, key) in BOOKKEEPING.items():
            if chance() < rate:
                value = source.text(80) if kind == "last-prompt" else "default"
                self.write_bare(
                    file, {"type": kind, key: value, "sessionId": self.session}
                )
        if chance() < SNAPSHOTS:
            backups = {
                f"src/{word}.py": {"backupFileName": source.token(""), "version": 2}
                for word in WORDS
            }
            snapshot = {"messageId": self.parent, "trackedFileBackups": backups}
            self.write_bare(
                file, {"type": "file-history-snapshot", "snapshot": snapshot}
            )

    def prompt(self, file: BinaryIO, **fields: Any) -> None:
        text = self.source.text(200)
        self.added += len(text) // 4
        self.write(file, "user", message={"role": "user", "content": text}, **fields)

    def tool_result(self, file: BinaryIO, call: str) -> None:
        text = self.source.text(
            10_000 if self.source.results else 1480, 1.3, self.source.results
        )
        self.added += len(text) // 4
        self.clock += self.source.random.lognormvariate(-0.5, 1.5)
        message = {
            "role": "user",
            "content": [{"tool_use_id": call, "type": "tool_result", "content": text}],
        }
        result = {
            "type": "text",
            "file": {"filePath": "/home/someone/code/project/a.py", "content": text},
        }
        links = {"promptId": self.source.uuid(), "sourceToolAssistantUUID": self.parent}
        self.write(file, "user", message=message, toolUseResult=result, **links)

    def reply(self, file: BinaryIO, calls: list[str]) -> None:
        source = self.source
        read = self.cached if self.clock - self.last_start < self.lifetime else 0
        write = self.cached + self.added - read
        write_1h = write if self.lifetime == 3600 else 0
        output = source.random.randint(40, 900)
        self.cached, self.added, self.last_start = read + write, output, self.clock
        source.totals.update(
            requests=1,
            uncached=3,
            write=write,
            write_1h=write_1h,
            read=read,
            output=output,
        )
        counts = {
            "input_tokens": 3,
            "cache_creation_input_tokens": write,
            "cache_read_input_tokens": read,
            "cache_creation": {
                "ephemeral_5m_input_tokens": write - write_1h,
                "ephemeral_1h_input_tokens": write_1h,
            },
            "output_tokens": output,
        }
        usage = counts | {
            "server_tool_use": {"web_search_requests": 0, "web_fetch_requests": 0},
            "service_tier": "standard",
            "inference_geo": "not_available",
            "iterations": [counts | {"type": "message"}],
            "speed": "standard",
        }
        blocks: list[dict[str, Any]] = []
        if source.random.random() < THINKING:
            blocks.append(
                {
                    "type": "thinking",
                    "thinking": source.text(300),
                    "signature": source.token("") * 60,
                }
            )
        if source.random.random() < TEXT or not calls:
            blocks.append({"type": "text", "text": source.text(200)})
        for call in calls:
            edit = {
                "file_path": "/home/someone/code/project/a.py",
                "new_string": source.text(350, 1.3),
            }
            blocks.append(
                {
                    "type": "tool_use",
                    "id": call,
                    "name": "Edit",
                    "input": edit,
                    "caller": {"type": "direct"},
                }
            )
        message_id, request_id = source.token("msg_"), source.token("req_")
        for block in blocks:
            self.clock += source.random.lognormvariate(0.7, 0.8)
            message = {
                "model": SUBAGENT_MODEL if self.agent else MAIN_MODEL,
                "id": message_id,
                "type": "message",
                "role": "assistant",
                "content": [block],
                "stop_reason": "tool_use" if calls else "end_turn",
                "stop_sequence": None,
                "stop_details": None,
                "usage": usage,
                "diagnostics": None,
            }
            self.write(file, "assistant", message=message, requestId=request_id)


def generate(
    home: Path, megabytes: float, seed: int = 0, escapes: bool = False
) -> dict[str, int]:
    """Write a month of logs under `home`. Returns their totals, named as in `bill`."""
    source, size = Generator(seed, escapes), int(megabytes * 10**6)
    while source.size < size:
        session = source.uuid()
        project = (
            home
            / ".claude"
            / "projects"
            / f"-home-someone-code-project{source.random.randrange(12)}"
        )
        start = (
            FIRST_DAY
            + source.random.randrange(30) * DAY
            + source.random.uniform(8, 18) * 3600
        )
        requests = 1 + int(source.random.lognormvariate(4.2, 1.0))
        Chain(source, project / f"{session}.jsonl", session, start, None).run(
            requests, size
        )
    return dict(source.totals)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description="Generate a home folder of Claude Code logs."
    )
    parser.add_argument("home", type=Path)
    parser.add_argument("--megabytes", type=float, default=300)
    parser.add_argument("--escapes", action="store_true")
    parser.add_argument("--seed", type=int, default=0)
    print(msgspec.json.encode(generate(**vars(parser.parse_args()))).decode())
