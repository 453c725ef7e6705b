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
import time
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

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
    environment = {name: os.environ[name] for name in ("PATH", "SYSTEMROOT") if name in os.environ}
    environment |= {"HOME": str(home), "USERPROFILE": str(home), "TOKSCALE_PRICING_CACHE_ONLY": "1"}
    command = [program, *(word.format(home=home) for word in tool.arguments.split())]
    with tempfile.TemporaryFile() as output, tempfile.TemporaryFile() as errors:
        before, start, peak = os.times(), time.perf_counter(), 0
        process = psutil.Popen(command, env=environment, stdout=output, stderr=errors)
        while watch and process.poll() is None:
            with suppress(psutil.Error):
                peak = max(peak, sum(each.memory_info().rss for each in (process, *process.children(True))))
            time.sleep(SAMPLE_EVERY)
        status = process.wait()
        wall, after = time.perf_counter() - start, os.times()
        if status:
            errors.seek(0)
            sys.exit(f"{tool.name} failed:\n{errors.read().decode(errors='replace')}")
        output.seek(0)
        report = json.load(output)
    totals = [(report[tool.section] if tool.section else report)[key] for key in tool.keys]
    if totals != [expected[name] for name in COUNTS]:
        sys.exit(f"{tool.name} counted {totals}, and the logs hold {expected}")
    processor = after.children_user + after.children_system - before.children_user - before.children_system
    return wall, processor, peak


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
