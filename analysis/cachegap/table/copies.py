"""Counting a request once when several files, sessions or archives hold it."""

import math

import pandas as pd

from cachegap.arrays import microseconds
from cachegap.schema import AGENTS, COLUMNS, LABELS, TEXT_DEFAULTS, TEXT_LABELS, TOKENS
from cachegap.table.identity import row_hashes

CHAIN = ["contributor", "tool", "session", "chain"]
USAGE = [*TOKENS, "input", "sums", "output_partial", "end"]


def counted_once(rows: pd.DataFrame) -> pd.DataFrame:
    """One row for each request: its best placed copy, with the best copy's counts."""
    copies = rows[rows["request"].duplicated(keep=False)]
    if copies.empty:
        return rows
    copies = copies.sort_values("reading", ascending=False, kind="stable")
    records = copies["record"][copies["record"] != 0].groupby(copies["request"]).first()

    # Most copies are exact, and need no choosing.
    copies["content"] = row_hashes(copies, (*COLUMNS, *LABELS, "sums"))
    distinct = copies.drop_duplicates("content")
    is_contested = distinct["request"].duplicated(keep=False)
    contested = distinct[is_contested]
    counts_order = _preferences_for_counts(contested)
    place_order = _preferences_for_place(contested, rows) | counts_order
    best_counts, best_place = (
        _best(contested, counts_order),
        _best(contested, place_order),
    )

    kept = distinct.index[~is_contested].append(best_place)
    once = rows.drop(copies.index.difference(kept, sort=False))
    once.loc[best_place, USAGE] = rows.loc[best_counts, USAGE].set_axis(best_place)
    once.loc[kept, "record"] = records.reindex(
        rows.loc[kept, "request"], fill_value=0
    ).to_numpy()
    return once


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
    chain = pd.Series(row_hashes(copies, CHAIN), copies.index)
    is_shared = chain.groupby(copies["request"]).transform("nunique") > 1
    rivals = rows[rows["session"].isin(copies.loc[is_shared, "session"])]
    times = pd.Series(microseconds(rivals["time"])).groupby(row_hashes(rivals, CHAIN))
    histories = {name: (*sorted(set(own)), math.inf) for name, own in times}
    ranks = {history: rank for rank, history in enumerate(sorted(histories.values()))}
    return chain.map({name: ranks[own] for name, own in histories.items()}).where(
        is_shared, 0
    )
