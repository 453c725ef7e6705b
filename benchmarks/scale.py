"""Time and peak memory of every command, and of the API, on generated request tables.

python benchmarks/scale.py [--requests 1e4 1e5] [--only bill book]
"""

import argparse
import statistics
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from measure import CACHEGAP, run

SHAPES = {"few long": 2000, "many short": 10}
API = """
import sys, cachegap.study
study = cachegap.study.Study(cachegap.load(sys.argv[1]))
study.summary, study.bill, study.advice
"""
PEOPLE = 200


def table(requests: int, length: int) -> pd.DataFrame:
    """A company's month in time order, in sessions of `length` requests that compact
    every 150.
    """
    rng = np.random.default_rng(0)
    session, position = np.divmod(np.arange(requests), length)
    human = rng.random(requests) < 0.1
    gap = np.where(
        human, rng.lognormal(5, 1.6, requests), rng.lognormal(2, 0.9, requests)
    )
    seconds = (
        gap.reshape(-1, length).cumsum(axis=1).ravel()
        + rng.uniform(0, 2.4e6, requests // length)[session]
    )
    context = 18_000 + 900 * (position % 150)
    read = np.where(
        (position % 150 > 0) & (gap < 330),
        context - 900,
        12_000 * (rng.random(requests) < 0.3),
    )

    def text(codes: np.ndarray, prefix: str) -> pd.Categorical:
        return pd.Categorical.from_codes(
            codes, [f"{prefix}{no}" for no in range(codes.max() + 1)]
        )

    columns = {
        "contributor": text(session % PEOPLE, "person-"),
        "tool": pd.Categorical.from_codes(np.zeros(requests, int), ["claude-code"]),
        "session": text(session, "session-"),
        "request": "msg_" + pd.Series(rng.permutation(requests)).astype("str"),
        "time": pd.to_datetime(
            (1.788e12 + seconds * 1000).astype(np.int64), unit="ms", utc=True
        ),
        "model": pd.Categorical.from_codes(
            session % 2, ["claude-opus-4-8", "claude-sonnet-4-6"]
        ),
        "uncached": 3,
        "read": read,
        "write_5m": context - read,
        "output": rng.integers(1, 900, requests),
        "reset": (position % 150 == 0) & (position > 0),
        "trigger": pd.Categorical.from_codes(human.astype(int), ["tool", "human"]),
    }
    return pd.DataFrame(columns).sort_values("time").astype({"session": "str"})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--requests", type=float, nargs="+", default=[1e4, 1e5, 1e6, 1e7]
    )
    parser.add_argument(
        "--only", nargs="+", default=["fit", "bill", "advise", "collect", "API", "book"]
    )
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        home, data = Path(scratch), f"{scratch}/requests.parquet"
        commands = {name: [CACHEGAP, name, data] for name in ("fit", "bill", "advise")}
        commands["collect"] = [
            CACHEGAP,
            "collect",
            data,
            "-o",
            f"{scratch}/archive.parquet",
        ]
        commands["API"] = [sys.executable, "-c", API, data]
        commands["book"] = [CACHEGAP, "book", data, "-o", f"{scratch}/site"]

        def cell(command: list[str]) -> str:
            done = run(command, home, sample_every=0.05)
            return f"{done.wall:.1f} s, {done.peak_bytes / 1e9:.1f} GB"

        starts = [run([CACHEGAP, "--help"], home).wall for _ in range(9)]
        print(f"--help: {statistics.median(starts):.2f} s")
        if "book" in arguments.only:
            print(
                "The bundled book:", cell([CACHEGAP, "book", "-o", f"{scratch}/site"])
            )
        print(
            f"\n| requests | sessions | {' | '.join(arguments.only)}"
            f" |\n|{'---|' * (2 + len(arguments.only))}"
        )
        for requests in map(int, arguments.requests):
            for shape, length in SHAPES.items():
                table(requests, length).to_parquet(data, index=False)
                (home / "archive.parquet").unlink(missing_ok=True)
                cells = " | ".join(cell(commands[name]) for name in arguments.only)
                print(f"| {requests:,} | {shape} | {cells} |")


if __name__ == "__main__":
    main()
