"""The notes on a log's requests, as columns of the request table."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from cachegap.sources.prompts.history import Note

# Sizes in tokens are estimated from characters. A read this near is the exact size.
ESTIMATE_ERROR = 0.3
WHOLE_READ = 0.9  # of the earlier request's tokens; a cache may leave off its last step
_HEADER = r"system:header:[^+]*"


def columns(
    notes: np.ndarray,
    rows: dict[str, Any],
    context: Any,
    place: Callable[[int, int], str],
) -> dict[str, Any]:
    """Those that `rows` lacks. `notes` has a `Note` or None for each of them."""
    at = np.flatnonzero(pd.notna(notes) & (context > 0))
    table = pd.DataFrame(notes[at].tolist(), at, list(Note._fields))
    table["context"] = context[at]
    table["read"] = rows["read"][at] if "read" in rows else 0
    table["tokens"] = table["context"] / table["size"].clip(lower=1)  # in a character
    if not _header_breaks(table):
        others = table["faults"].str.replace(rf"{_HEADER}\+?", "", regex=True)
        table["faults"] = others.str.rstrip("+").replace("", "none")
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


def _header_breaks(table: pd.DataFrame) -> bool:
    """Whether requests miss that differ in the billing header alone."""
    alone = table[table["faults"].str.fullmatch(_HEADER) & table["continues"]]
    earlier = alone["earlier"].map(table.groupby("number")["context"].first())
    is_read = alone["read"] >= WHOLE_READ * earlier
    return len(alone) > 0 and not is_read.any()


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
