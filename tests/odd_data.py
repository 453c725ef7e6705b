"""Valid data that analyses tend to trip over, as files."""

import numpy as np
import pandas as pd

from cachegap import synthetic
from cachegap.schema import INPUT

COLUMNS = [
    "session",
    "chain",
    "tool",
    "model",
    "time",
    "trigger",
    "reset",
    "read",
    "write_5m",
    "output",
]
START = pd.Timestamp("2026-09-01", tz="UTC")


def month():
    return synthetic.month().requests[COLUMNS].copy()


def gaps(values, sessions=None):
    table = pd.DataFrame({"gap_seconds": values})
    return (
        table.assign(session=np.arange(len(table)) * sessions // len(table))
        if sessions
        else table
    )


def spread(size):
    return np.random.default_rng(0).lognormal(3, 1.5, size).round(3)


def no_cache():
    rows = month()
    return rows.assign(uncached=rows["read"] + rows["write_5m"], read=0, write_5m=0)


def clock_jump():
    rows = month()
    rows.loc[rows.index % 500 > 480, "time"] -= pd.Timedelta(hours=1)
    return rows


def automatic():
    return (
        month()
        .rename(columns={"write_5m": "uncached"})
        .assign(model="gpt-5.5", tool="codex")
    )


def team(tokens=True):
    rows = month()
    rows["contributor"] = "p" + (rows["session"].cat.codes % 3).astype(str)
    return rows if tokens else rows.drop(columns=[*INPUT, "output"], errors="ignore")


ODD = {
    "one gap": lambda: gaps([12.5]),
    "equal gaps": lambda: gaps([30.0] * 600, 20),
    "zero gaps": lambda: gaps([0.0] * 300),
    "huge gaps": lambda: gaps(spread(600) * 1e4 + 5e4, 20),
    "no session column": lambda: gaps(spread(3000)),
    "a session a gap": lambda: gaps(spread(500), 500),
    "none past the lifetime": lambda: gaps(spread(2000).clip(max=200), 30),
    "one timestamp": lambda: pd.DataFrame({"time": [START]}),
    "timestamps only": lambda: month()[["time"]],
    "rounded to seconds": (
        lambda: month().assign(time=lambda rows: rows["time"].dt.floor("s"))
    ),
    "rounded to minutes": (
        lambda: month().assign(time=lambda rows: rows["time"].dt.floor("min"))
    ),
    "one request": lambda: month().head(1),
    "one session": lambda: month().assign(session="only"),
    "a session a request": lambda: month().head(300).assign(session=range(300)),
    "no cache": no_cache,
    "all read": lambda: month().assign(read=50_000, write_5m=0),
    "never read": (
        lambda: month().assign(
            write_5m=lambda rows: rows["read"] + rows["write_5m"], read=0
        )
    ),
    "clock jump": clock_jump,
    "no model": lambda: month().drop(columns=["model", "tool", "trigger"]),
    "automatic cache": automatic,
    "12-hour writes": (
        lambda: (
            month()
            .rename(columns={"write_5m": "write_12h"})
            .assign(model="gpt-5.6-sol")
        )
    ),
    "team": team,
    "team without tokens": lambda: team(tokens=False),
}
