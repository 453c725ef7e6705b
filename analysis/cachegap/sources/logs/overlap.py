"""Requests that two kinds of log record under different ids. The fuller record is kept."""

import pandas as pd

from cachegap.schema import WRITES

SESSION = ["tool", "session"]


def resolve(rows: pd.DataFrame) -> pd.DataFrame:
    if rows["telemetry"].any():
        rows = without_echoes(rows)
    if rows["tokenless"].any():
        rows = without_stand_ins(rows)
    return rows.drop(columns=["telemetry", "tokenless"])


def without_echoes(rows: pd.DataFrame) -> pd.DataFrame:
    """Drop telemetry whose input counts the agent's own log has for the same session."""
    keys = rows[[*SESSION, "uncached", "read"]].assign(write=rows[list(WRITES)].sum(axis=1))
    own = ~rows["telemetry"] & (rows["sums"] == 0)
    logged = own.groupby([keys[name] for name in keys], observed=True, dropna=False).transform("any")
    return rows[~(rows["telemetry"] & logged)]


def without_stand_ins(rows: pd.DataFrame) -> pd.DataFrame:
    """Where a session has requests with tokens, drop the tokenless turns that they cover."""
    counted = ~rows["tokenless"] & (rows["sums"] == 0)
    sessions = [rows[name] for name in SESSION]
    first = rows["time"].where(counted).groupby(sessions, observed=True, dropna=False).transform("min")
    covered = rows["tokenless"] & (rows["end"].fillna(rows["time"]) > first)
    reset = rows["reset"].copy()
    for _, turn in rows[covered & reset].iterrows():  # only the turns mark a compaction
        chain = rows["chain"].isna() if pd.isna(turn["chain"]) else rows["chain"] == turn["chain"]
        later = rows.loc[
            counted & chain & (rows["session"] == turn["session"]) & (rows["end"] > turn["time"]), "time"
        ]
        reset[later.nsmallest(1).index] = True
    return rows.assign(reset=reset)[~covered]
