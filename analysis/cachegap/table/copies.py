"""Counting a request once when several files, sessions or archives hold it."""

import math

import pandas as pd

from cachegap.arrays import microseconds, repeated
from cachegap.schema import AGENTS, COLUMNS, LABELS, TEXT_DEFAULTS, TEXT_LABELS, TOKENS
from cachegap.table.identity import row_hashes

CHAIN = ["contributor", "tool", "session", "chain"]
USAGE = [*TOKENS, "input", "sums", "output_partial", "end"]


def counted_once(rows: pd.DataFrame) -> pd.DataFrame:
    """One row for each request: its best placed copy, with the best copy's counts."""
    copies = rows.iloc[repeated(rows["request"].to_numpy())].sort_index()
    if copies.empty:
        return rows
    copies = copies.sort_values("reading", ascending=False, kind="stable")
    # Most copies are exact, and need no choosing.
    copies["content"] = row_hashes(copies, (*COLUMNS, *LABELS, "sums"))
    distinct = copies.drop_duplicates("content")
    contested = distinct[distinct["request"].duplicated(keep=False)]
    by_counts = _preferences_for_counts(contested)
    best_counts = _best(contested, by_counts)
    best_place = _best(contested, _preferences_for_place(contested, rows) | by_counts)

    is_kept = ~rows.index.isin(copies.index) | rows.index.isin(best_place)
    is_kept |= rows.index.isin(distinct.index.difference(contested.index, sort=False))
    once = rows[is_kept]
    if not best_place.equals(best_counts):
        once.loc[best_place, USAGE] = rows.loc[best_counts, USAGE].set_axis(best_place)
    # An export has no record, and must not erase that of the request's source.
    written = copies[copies["record"] != 0].drop_duplicates("request")
    records = written.set_index("request")["record"].reindex(
        once["request"], fill_value=0
    )
    return once.assign(
        record=once["record"].where(once["record"] != 0, records.to_numpy())
    )


def _best(copies: pd.DataFrame, preferences: dict[str, pd.Series]) -> pd.Index:
    """The row of each request that is least by the first preference that decides."""
    ranks = pd.DataFrame({"request": copies["request"], **preferences})
    return ranks.sort_values(list(ranks.columns)).drop_duplicates("request").index


def _preferences_for_counts(copies: pd.DataFrame) -> dict[str, pd.Series]:
    """A later reading replaces an earlier one, unless it is only a partial reply."""
    age = copies["stale"] * 10 - copies["reading"]
    oldest = age.groupby(copies["request"]).transform("max")
    return {
        "not telemetry": copies["secondhand"],
        "has tokens": copies["input"] + copies["output"] == 0,
        "latest whole reading": age.mask(copies["output_partial"], oldest),
        "longest reply": -copies["output"],
        "finished": copies["output_partial"],
        "latest reading": age,
        "most input": -copies["input"],
        "ended last": copies["end"].rank(ascending=False),
        "began first": copies["time"],
        "most flags": -copies[["reset", "ping"]].sum(axis=1),
        "most labels": -copies.filter(TEXT_LABELS).count(axis=1),
        "any, but always the same": copies["content"],
    }


def _preferences_for_place(
    copies: pd.DataFrame, rows: pd.DataFrame
) -> dict[str, pd.Series]:
    """An agent copies a history into each session that branches from it."""
    return {
        "not telemetry": copies["secondhand"],
        "not stale": copies["stale"],
        "latest options": -copies["reading"].mask(copies["tool"].isin(AGENTS), 0),
        "in a session": copies["session"] == TEXT_DEFAULTS["session"],
        "in the main chain": copies["chain"] != TEXT_DEFAULTS["chain"],
        "went on first": _continuation_rank(copies, rows),
    }


def _continuation_rank(copies: pd.DataFrame, rows: pd.DataFrame) -> pd.Series:
    """Of the chains that share a history, the first to go on after it ranks first."""
    places = copies.drop_duplicates(["request", *CHAIN])
    sessions = places.loc[places["request"].duplicated(keep=False), "session"]
    rivals = rows.loc[rows["session"].isin(sessions), [*CHAIN, "time"]]
    chain = rivals.groupby(CHAIN).ngroup()
    times = pd.Series(microseconds(rivals["time"]), rivals.index).groupby(chain)
    histories = [(*sorted(set(own.tolist())), math.inf) for _, own in times]
    ranks = pd.Series(histories, dtype=object).rank(method="dense")
    return chain.map(ranks).reindex(copies.index)
