"""Time `cachegap bill` beside ccusage and tokscale, and check that all totals agree.

    npm install --prefix PEERS ccusage@20.0.24 @tokscale/cli-linux-x64-gnu@4.17.0
    python benchmarks/bill.py --peers PEERS/node_modules

Each tool runs offline in a scratch home, on generated logs in the page cache. A first
run has no cache of the tool's own, and the second has what the first left. Times are
medians and include start-up. Memory is the peak of the summed resident sizes of the
process tree, sampled in one further first run so that sampling does not slow the timed
ones. The escapes case needs 4 GB of disk, and as much free memory.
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
# Megabytes, and whether nearly all of them are escapes.
CASES = {"month": (200, False), "large": (2000, False), "escapes": (4000, True)}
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
    return shutil.which(
        name, path=os.pathsep.join([*map(str, folders), os.environ["PATH"]])
    )


def forget(home: Path) -> None:
    for entry in home.iterdir():
        if entry.name != ".claude":
            shutil.rmtree(entry)


def run(
    tool: Tool, program: str, home: Path, expected: dict[str, int], watch: bool = False
) -> measure.Run:
    command = [program, *(word.format(home=home) for word in tool.arguments.split())]
    done = measure.run(
        command, home, SAMPLE_EVERY if watch else None, TOKSCALE_PRICING_CACHE_ONLY="1"
    )
    report = json.loads(done.output)
    totals = [
        (report[tool.section] if tool.section else report)[key] for key in tool.keys
    ]
    if totals != [expected[name] for name in COUNTS]:
        sys.exit(f"{tool.name} counted {totals}, and the logs hold {expected}")
    return done


def compare(
    programs: dict[Tool, str], megabytes: float, escapes: bool, repeats: int
) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        home = Path(scratch)
        expected = generate(home, megabytes, escapes=escapes)
        if hasattr(os, "sync"):
            os.sync()  # or writing the logs back would compete with the first runs
        peaks, runs = {}, defaultdict(list)
        for tool, program in programs.items():
            forget(home)
            peaks[tool] = run(tool, program, home, expected, watch=True).peak_bytes
        for _ in range(repeats):  # in turns, so that a busy moment costs all alike
            for tool, program in programs.items():
                forget(home)
                for which in ("first", "second"):
                    runs[tool, which].append(run(tool, program, home, expected))
    size = (
        f"{megabytes:,.0f} MB{' of escapes' * escapes}, {expected['requests']:,}"
        " requests"
    )
    print(f"\n{size}, {os.cpu_count()} cores, equal totals\n")
    print(
        "| tool | run | wall (s) | CPU (s) | peak memory (MB) | wall, over"
        " cachegap's |\n" + "|---" * 6 + "|"
    )
    walls = {
        key: statistics.median(one.wall for one in done) for key, done in runs.items()
    }
    for (tool, which), wall in walls.items():
        processor = statistics.median(one.processor for one in runs[tool, which])
        peak = f"{peaks[tool] / 1e6:.0f}" if which == "first" else ""
        ratio = wall / walls[TOOLS[0], which]
        print(
            f"| {tool.name} | {which} | {wall:.2f} | {processor:.2f} | {peak} |"
            f" {ratio:.2f} |"
        )


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument(
        "--peers",
        type=Path,
        help="the node_modules folder with both tools; default: PATH",
    )
    parser.add_argument("--cases", choices=CASES, nargs="+", default=list(CASES))
    parser.add_argument(
        "--scale", type=float, default=1, help="a factor on each case's size"
    )
    parser.add_argument("--repeats", type=int, default=3)
    arguments = parser.parse_args()
    programs = {
        tool: program
        for tool in TOOLS
        if (program := locate(tool.name, arguments.peers))
    }
    if TOOLS[0] not in programs:
        sys.exit("cachegap is not installed")
    for tool in set(TOOLS) - set(programs):
        print(f"{tool.name} was not found, and is left out", file=sys.stderr)
    for megabytes, escapes in map(CASES.__getitem__, arguments.cases):
        compare(programs, megabytes * arguments.scale, escapes, arguments.repeats)


if __name__ == "__main__":
    main()
