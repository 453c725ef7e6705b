"""Time `advise` on a Mooncake trace beside llmtrafficlens, and on a million requests
over 10,000 prefixes.

Usage: python benchmarks/trace.py TRACE.jsonl PATH/TO/llmtrafficlens
"""

import statistics
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from measure import CACHEGAP, run

REPEATS, CONVERSATIONS, TURNS, PREFIXES, SHARED = 5, 250_000, 4, 10_000, 8000


def application() -> pd.DataFrame:
    """A month of short conversations with caching off.

    A few tenants are busy, and most are not.
    """
    rng = np.random.default_rng(0)
    tenant = np.repeat((PREFIXES * rng.random(CONVERSATIONS) ** 3).astype(int), TURNS)
    length = SHARED + rng.integers(1000, 6000, PREFIXES)[tenant]
    seconds = rng.uniform(0, 30 * 86400, (CONVERSATIONS, 1)) + rng.exponential(
        100, (CONVERSATIONS, TURNS)
    ).cumsum(1)
    columns = {
        "time": np.datetime_as_string(
            np.datetime64("2026-09-01", "ms") + (1000 * seconds.ravel()).astype(int),
            timezone="UTC",
        ),
        "session": np.repeat(np.arange(CONVERSATIONS), TURNS),
        "model": "claude-sonnet-4-6",
        "uncached": length + rng.integers(100, 1500, seconds.shape).cumsum(1).ravel(),
        "read": 0,
        "prefix": tenant,
        "prefix_tokens": length,
    }
    return pd.DataFrame(columns).sort_values("time")


def main(trace: str, peer: str) -> None:
    with tempfile.TemporaryDirectory() as folder:
        home = Path(folder)
        application().to_csv(log := home / "application.csv", index=False)
        files = ("--salt-file", str(home / "salt"), "-o", str(home / "profile"))
        commands = {
            "the trace: cachegap advise": [CACHEGAP, "advise", trace, "--unit", "ms"],
            "the trace: llmtrafficlens profile": [
                peer,
                "profile",
                "--format",
                "mooncake",
                *files,
                trace,
            ],
            "a million requests, with --shared-tokens": [
                CACHEGAP,
                "advise",
                str(log),
                "--shared-tokens",
                str(SHARED),
            ],
            "the same without, for both answers": [CACHEGAP, "advise", str(log)],
            "cachegap plan": [
                CACHEGAP,
                "plan",
                "--rate",
                "300/day",
                "--prefix-tokens",
                "8000",
                "--model",
                "gpt-5.6",
            ],
        }
        print("| work | wall | processor |\n|---|---|---|")
        for name, command in commands.items():
            runs = [run(command, home) for _ in range(REPEATS)]
            wall, processor = (
                statistics.median(getattr(each, key) for each in runs)
                for key in ("wall", "processor")
            )
            print(f"| {name} | {wall:.2f} s | {processor:.2f} s |", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
