"""The notes on a log's requests, as columns of the request table."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from cachegap.sources.prompts.history import Note

# Sizes in tokens are estimated from characters. A read this near is the exact size.
ESTIMATE_ERROR = 0.3
# A part of the prompt moves if so many conversations, and this share, edit it anew.
MOVING_EDITS, MOVING_SHARE = 5, 2 / 3


def columns(
    notes: np.ndarray,
    rows: dict[str, Any],
    context: Any,
    place: Callable[[int, int], str],
) -> dict[str, Any]:
    """Those that `rows` lacks. `notes` has a `Note` or None for each of them."""
    at = np.flatnonzero(pd.notna(notes) & (context > 0))
    table = pd.DataFrame(notes[at].tolist(), at, list(Note._fields))
    table = _with_edits_judged(table)
    table["context"] = context[at]
    table["read"] = rows["read"][at] if "read" in rows else 0
    table["tokens"] = table["context"] / table["size"].clip(lower=1)  # in a character
    start = pd.Series(rows["time"][at].astype("datetime64[ms]").astype(np.int64), at)
    for group in ("conversation", "prefix"):
        table[group] = _names(table[group], start, table["context"])
    faulty = table[table["faults"] != "none"]
    compared = zip(faulty["earlier"], faulty["number"], strict=True)
    seen = {
        "prefix": table["prefix"],
        "faults": table["faults"],
        "breakpoints": table["breakpoints"],
        "compare": pd.Series([place(a, b) for a, b in compared], faulty.index, "str"),
        "resent_tokens": (table["shared"] * table["tokens"]).where(table["continues"]),
        **_shared(table),
    }
    if "session" not in rows:
        seen["session"] = table["conversation"]
    elif "chain" not in rows:
        seen["chain"] = _chains(table, rows["session"].take(at).to_pandas())
    return {
        name: pa.array(values.reindex(range(len(notes))), from_pandas=True)
        for name, values in seen.items()
        if name not in rows
    }


def _with_edits_judged(table: pd.DataFrame) -> pd.DataFrame:
    """An opening that most conversations edit anew is one prefix, with a fault.

    Openings that are used again, as tenants' are, are prefixes of their own.
    """
    is_first = ~table["continues"]
    is_edit = is_first & table["faults"].str.contains(":edited:")
    edits = is_edit.groupby(table["family"]).transform("sum")
    conversations = is_first.groupby(table["family"]).transform("sum")
    moves = (edits >= MOVING_EDITS) & (edits >= MOVING_SHARE * conversations)
    is_meant = is_edit & ~moves
    return table.assign(
        prefix=table["prefix"].mask(moves, table["family"]),
        faults=table["faults"].mask(is_meant, "none"),
        shared=table["shared"].mask(is_meant, table["before_edit"]),
    )


def is_in_order(notes: np.ndarray, time: np.ndarray) -> bool:
    """Whether time mostly runs forward. Slow replies may be logged a little late."""
    steps = np.diff(time[pd.notna(notes)].astype(np.int64))
    return bool(np.sum(steps < 0) <= 3 * np.sum(steps > 0))


def _names(group: pd.Series, start: pd.Series, context: pd.Series) -> pd.Series:
    """Each group's name, from its first request, and so the same in a copy of a log."""
    is_first = ~group.duplicated()
    names = start[is_first].astype(str) + "-" + context[is_first].astype(str)
    names += "-" + names.groupby(names).cumcount().astype(str)
    return group.map(names.set_axis(group[is_first]))


def _shared(table: pd.DataFrame) -> dict[str, pd.Series]:
    """How many tokens the requests of each prefix share, and how many all do."""
    firsts = table[~table["continues"]]
    is_founder = ~firsts["prefix"].duplicated()
    later = firsts[~is_founder]
    estimate = (later["shared"] * later["tokens"]).groupby(later["prefix"]).median()
    opening = (firsts["opening"] * firsts["tokens"]).groupby(firsts["prefix"]).first()
    estimate = estimate.combine_first(opening)
    read = later["read"].where(later["read"] > 0).groupby(later["prefix"]).median()
    is_exact = (read / estimate - 1).abs() < ESTIMATE_ERROR
    size = estimate.mask(is_exact, read).round()
    prefix_tokens = table["prefix"].map(size).clip(upper=table["context"])
    # What the first request of a prefix shares with other prefixes, all share.
    others = firsts[is_founder].iloc[1:]
    common = (others["shared"] * others["tokens"]).median() if len(others) else 0
    shared = pd.Series(np.floor(common), table.index)
    return {"prefix_tokens": prefix_tokens, "shared_tokens": shared}


def _chains(table: pd.DataFrame, session: pd.Series) -> pd.Series:
    """A session's largest conversation is its main chain. The others are side calls."""
    conversation, session = table["conversation"], session.set_axis(table.index)
    size = table["context"].groupby([session, conversation]).transform("sum")
    ranked = conversation[size.sort_values(ascending=False, kind="stable").index]
    main = ranked.groupby(session).transform("first")
    return conversation.where(conversation != main.reindex(table.index), "main")
