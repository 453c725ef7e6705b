"""Generate a home folder of Claude Code logs with known totals.

    python benchmarks/logs.py HOME --megabytes 200

As in real logs, most bytes are tool results, each logged twice and full of escapes. Replies take
several lines, pauses outlast the cache, contexts are compacted, and subagents have their own files.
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
WORDS = ("buffer", "config", "handler", "index", "message", "offset", "parser", "record", "result", "stream")


class Generator:
    def __init__(self, seed: int) -> None:
        self.random = random.Random(seed)
        lines = (self.random.choice(CODE).format(*self.random.sample(WORDS, 4)) for _ in range(20_000))
        self.corpus = "\n".join(f"{number % 900:6}\t{line}" for number, line in enumerate(lines))
        self.totals: Counter[str] = Counter()
        self.size = 0

    def text(self, median: int, sigma: float = 1.0) -> str:
        length = min(int(median * self.random.lognormvariate(0, sigma)) + 1, 100_000)
        start = self.random.randrange(len(self.corpus) - length)
        return self.corpus[start : start + length]

    def uuid(self) -> str:
        return str(uuid.UUID(int=self.random.getrandbits(128), version=4))

    def token(self, prefix: str) -> str:
        return f"{prefix}{self.random.getrandbits(96):024x}"


class Chain:
    """One growing context, written to one file."""

    def __init__(self, source: Generator, path: Path, session: str, clock: float, agent: str | None) -> None:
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
                call = self.source.token("toolu_") if chance.random() < 0.9 else None
                self.reply(file, call)
                if self.source.size >= size:
                    break
                if not self.agent and chance.random() < 0.01:
                    agent = self.source.token("a")[:17]
                    path = self.path.with_suffix("") / "subagents" / f"agent-{agent}.jsonl"
                    subagent = Chain(self.source, path, self.session, self.clock, agent)
                    subagent.run(chance.randint(3, 30), size)
                    self.clock = subagent.clock
                if call:
                    self.tool_result(file, call)
                else:
                    self.clock += chance.lognormvariate(4.5, 1.6)
                    self.prompt(file)
                if self.cached > COMPACT_AT:
                    self.write(
                        file, "system", subtype="compact_boundary", compactMetadata={"trigger": "auto"}
                    )
                    self.cached, self.added = 0, 18_000
                    self.prompt(file, isCompactSummary=True)

    def write(self, file: BinaryIO, kind: str, **fields: Any) -> None:
        line = {
            "parentUuid": self.parent,
            "isSidechain": bool(self.agent),
            "userType": "external",
            "cwd": "/home/someone/code/project",
            "sessionId": self.session,
            "version": "2.1.199",
            "gitBranch": "main",
            **({"agentId": self.agent} if self.agent else {}),
            "type": kind,
            **fields,
            "uuid": self.source.uuid(),
            "timestamp": datetime.fromtimestamp(self.clock, UTC).isoformat(timespec="milliseconds")[:-6]
            + "Z",
        }
        self.parent = str(line["uuid"])
        self.source.size += file.write(msgspec.json.encode(line) + b"\n")

    def prompt(self, file: BinaryIO, **fields: Any) -> None:
        text = self.source.text(200)
        self.added += len(text) // 4
        self.write(file, "user", message={"role": "user", "content": text}, **fields)

    def tool_result(self, file: BinaryIO, call: str) -> None:
        text = self.source.text(3000, 1.3)
        self.added += len(text) // 4
        self.clock += self.source.random.lognormvariate(-0.5, 1.5)
        message = {"role": "user", "content": [{"tool_use_id": call, "type": "tool_result", "content": text}]}
        result = {"type": "text", "file": {"filePath": "/home/someone/code/project/a.py", "content": text}}
        self.write(file, "user", message=message, toolUseResult=result)

    def reply(self, file: BinaryIO, call: str | None) -> None:
        source = self.source
        read = self.cached if self.clock - self.last_start < self.lifetime else 0
        write = self.cached + self.added - read
        write_1h = write if self.lifetime == 3600 else 0
        output = source.random.randint(40, 900)
        self.cached, self.added, self.last_start = read + write, output, self.clock
        source.totals.update(requests=1, uncached=3, write=write, write_1h=write_1h, read=read, output=output)
        usage = {
            "input_tokens": 3,
            "cache_creation_input_tokens": write,
            "cache_read_input_tokens": read,
            "cache_creation": {
                "ephemeral_5m_input_tokens": write - write_1h,
                "ephemeral_1h_input_tokens": write_1h,
            },
            "output_tokens": output,
            "service_tier": "standard",
        }
        blocks: list[dict[str, Any]] = [
            {"type": "thinking", "thinking": source.text(300), "signature": source.token("") * 20},
            {"type": "text", "text": source.text(150)},
            {"type": "tool_use", "id": call, "name": "Edit", "input": {"new_string": source.text(250, 1.3)}},
        ]
        message_id, request_id = source.token("msg_"), source.token("req_")
        for block in blocks[source.random.randrange(3) :] if call else blocks[:2]:
            self.clock += source.random.lognormvariate(0.7, 0.8)
            message = {
                "model": SUBAGENT_MODEL if self.agent else MAIN_MODEL,
                "id": message_id,
                "type": "message",
                "role": "assistant",
                "content": [block],
                "stop_reason": "tool_use" if call else "end_turn",
                "stop_sequence": None,
                "usage": usage,
            }
            self.write(file, "assistant", message=message, requestId=request_id)


def generate(home: Path, megabytes: float, seed: int = 0) -> dict[str, int]:
    """Write a month of logs under `home`, and return their totals under the names that `bill` uses."""
    source, size = Generator(seed), int(megabytes * 10**6)
    while source.size < size:
        session = source.uuid()
        project = home / ".claude" / "projects" / f"-home-someone-code-project{source.random.randrange(12)}"
        start = FIRST_DAY + source.random.randrange(30) * DAY + source.random.uniform(8, 18) * 3600
        requests = 1 + int(source.random.lognormvariate(4.2, 1.0))
        Chain(source, project / f"{session}.jsonl", session, start, None).run(requests, size)
    return dict(source.totals)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Generate a home folder of Claude Code logs.")
    parser.add_argument("home", type=Path)
    parser.add_argument("--megabytes", type=float, default=200)
    parser.add_argument("--seed", type=int, default=0)
    print(msgspec.json.encode(generate(**vars(parser.parse_args()))).decode())
