"""Time `cachegap bill` on a log of whole requests, beside two tools that read bodies.

    python -m venv peers && peers/bin/pip install cacheeconomics promptcachelint
    python benchmarks/bodies.py --peers peers/bin [--megabytes 300]

The log is synthetic, with a clock in its system prompt. Times are medians and include
start-up. No tool has a cache of its own from an earlier run.
"""

import argparse
import json
import statistics
import sys
import tempfile
from collections import defaultdict
from pathlib import Path

from measure import CACHEGAP, run

# This script has the generator's name, so the tests' folder must come first.
sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
import bodies

SESSIONS_IN_A_MEGABYTE = 2.5
TURNS = (10, 20)


def for_promptcachelint(call, body, reply):
    names = ("input_tokens", "cache_write", "cache_read")
    keys = ("input_tokens", "cache_creation_input_tokens", "cache_read_input_tokens")
    usage = {name: reply["usage"][key] for name, key in zip(names, keys, strict=True)}
    record = {"provider": "anthropic", "at": call.time, "model": body["model"]}
    record |= {"session_id": f"s{call.session}", "session_explicit": True}
    return [record | {"body": body, "usage": usage}]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peers", type=Path, help="the folder with their commands")
    parser.add_argument("--megabytes", type=int, default=300)
    parser.add_argument("--repeats", type=int, default=3)
    arguments = parser.parse_args()
    sessions = round(arguments.megabytes * SESSIONS_IN_A_MEGABYTE)
    calls = bodies.traffic(0, sessions, turns=TURNS)
    calls = bodies.planted(calls, [bodies.clock_last])
    runs = defaultdict(list)
    with tempfile.TemporaryDirectory() as scratch:
        log, trace = Path(scratch, "log.jsonl"), Path(scratch, "trace.jsonl")
        bodies.save(log, calls, "messages", bodies.with_session)
        print(f"{log.stat().st_size / 1e6:.0f} MB, {len(calls):,} requests\n")
        commands = {"cachegap": [CACHEGAP, "bill", "--json", log]}
        if peers := arguments.peers:
            bodies.save(trace, calls, "messages", for_promptcachelint)
            commands["promptcachelint"] = [peers / "promptcachelint", "report", trace]
            commands["cacheeconomics"] = [
                *(peers / "cacheeconomics", "analyze", "--from", "bodies", log),
                *("--target-id", "anthropic/direct", "--allow-unreconciled"),
            ]
        # In turns, so that a busy moment costs every tool alike.
        for name in list(commands) * arguments.repeats:
            home = Path(tempfile.mkdtemp(dir=scratch))
            command = list(map(str, commands[name]))
            runs[name].append(
                run(command, home, 0.05, CACHEECONOMICS_HMAC_KEY="synthetic" * 4)
            )
    breaks = json.loads(runs["cachegap"][0].output)["breaks"]
    print(f"cachegap's costliest break: {breaks[0]['part']}, {breaks[0]['event']}\n")
    print("| tool | time (s) | CPU (s) | memory (MB) |\n|---|---|---|---|")
    for name, done in runs.items():
        wall = statistics.median(one.wall for one in done)
        processor = statistics.median(one.processor for one in done)
        peak = max(one.peak_bytes for one in done) / 1e6
        print(f"| {name} | {wall:.2f} | {processor:.2f} | {peak:.0f} |")


if __name__ == "__main__":
    main()
