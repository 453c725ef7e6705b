"""Time `cachegap bill` beside ccusage and tokscale on generated logs, and check that all totals agree.

    npm install --prefix PEERS ccusage@20.0.24 @tokscale/cli-linux-x64-gnu@4.17.0
    python benchmarks/bill.py --peers PEERS/node_modules

Each tool runs offline in a scratch home, with the logs in the page cache and without any cache of its
own. Times are medians and include start-up. Memory is the peak of the summed resident sizes of the
process tree, sampled in one further run so that sampling does not slow the timed ones.
"""

import argparse
import json
import os
import shutil
import statistics
import sys
import tempfile
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

import measure
from logs import generate

COUNTS = ("uncached", "write", "read", "output")
SAMPLE_EVERY = 0.005  # seconds


@dataclass(frozen=True)
class Tool:
    name: str
    arguments: str
    keys: tuple[str, ...]  # its names for COUNTS
    section: str | None = None


TOOLS = (
    Tool("cachegap", "bill --json {home}", COUNTS),
    Tool(
        "ccusage",
        "claude daily --offline --json --mode calculate",
        ("inputTokens", "cacheCreationTokens", "cacheReadTokens", "outputTokens"),
        "totals",
    ),
    Tool(
        "tokscale",
        "models --json --client claude --no-spinner",
        ("totalInput", "totalCacheWrite", "totalCacheRead", "totalOutput"),
    ),
)


def locate(name: str, peers: Path | None) -> str | None:
    folders = [Path(sys.executable).parent]
    if peers:
        folders += [peers / ".bin", *peers.glob("@tokscale/*/bin")]
    return shutil.which(name, path=os.pathsep.join([*map(str, folders), os.environ["PATH"]]))


def run(
    tool: Tool, program: str, home: Path, expected: dict[str, int], watch: bool
) -> tuple[float, float, int]:
    """Wall seconds, processor seconds and, if watched, peak bytes."""
    for entry in home.iterdir():
        if entry.name != ".claude":
            shutil.rmtree(entry)
    command = [program, *(word.format(home=home) for word in tool.arguments.split())]
    done = measure.run(command, home, SAMPLE_EVERY if watch else None, TOKSCALE_PRICING_CACHE_ONLY="1")
    report = json.loads(done.output)
    totals = [(report[tool.section] if tool.section else report)[key] for key in tool.keys]
    if totals != [expected[name] for name in COUNTS]:
        sys.exit(f"{tool.name} counted {totals}, and the logs hold {expected}")
    return done.wall, done.processor, done.peak_bytes


def compare(programs: dict[Tool, str], megabytes: float, repeats: int) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        home = Path(scratch)
        expected = generate(home, megabytes)
        if hasattr(os, "sync"):
            os.sync()  # or writing the logs back would compete with the first runs
        peaks = {
            tool: run(tool, program, home, expected, watch=True)[2] for tool, program in programs.items()
        }
        times = defaultdict(list)
        for _ in range(repeats):  # in turns, so that a busy moment costs every tool alike
            for tool, program in programs.items():
                times[tool].append(run(tool, program, home, expected, watch=False)[:2])
    print(f"\n{megabytes:,.0f} MB, {expected['requests']:,} requests, {os.cpu_count()} cores, equal totals\n")
    print("| tool | wall (s) | CPU (s) | peak memory (MB) | relative wall |\n|---|---|---|---|---|")
    medians = {
        tool: [statistics.median(column) for column in zip(*runs, strict=True)]
        for tool, runs in times.items()
    }
    for tool, (wall, processor) in medians.items():
        ratio = wall / medians[TOOLS[0]][0]
        print(f"| {tool.name} | {wall:.2f} | {processor:.2f} | {peaks[tool] / 1e6:.0f} | {ratio:.2f} |")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--peers", type=Path, help="the node_modules folder with both tools; default: PATH")
    parser.add_argument("--megabytes", type=float, nargs="+", default=[200, 4000])
    parser.add_argument("--repeats", type=int, default=3)
    arguments = parser.parse_args()
    programs = {tool: program for tool in TOOLS if (program := locate(tool.name, arguments.peers))}
    if TOOLS[0] not in programs:
        sys.exit("cachegap is not installed")
    for tool in set(TOOLS) - set(programs):
        print(f"{tool.name} was not found, and is left out", file=sys.stderr)
    for megabytes in arguments.megabytes:
        compare(programs, megabytes, arguments.repeats)


if __name__ == "__main__":
    main()
