"""A model of what compacting sooner would save.

It assumes that the work would go on as it did, once the agent had read again what it
missed. What a summary forgets is not measured.

Claude Code starts to compact about 33,000 tokens short of the window that is set, which
the saving leaves out.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from cachegap import bootstrap
from cachegap.arrays import Floats
from cachegap.billing.turns import Turns, previous
from cachegap.resources import published

# The size at which to compact. Sessions that pass it give most of the saving. A smaller
# one saves more for some users and loses for others, and compacts more often than the
# agents were seen to.
SIZE = 200_000


def restarts(
    turns: Turns, at: NDArray[np.intp], usual: pd.DataFrame | None = None
) -> pd.DataFrame:
    """What a compaction at each of the requests `at` would lead to, in tokens.

    The context would `restart` as the user's usual opening prompt and a `summary`. Of
    that, `kept` is still read from the cache, and the agent then adds `regrowth` beyond
    its usual pace. All but the opening come from `usual`, which has a row for each tool
    that was measured, and one for "all".
    """
    usual = (published("ensemble/restarts") if usual is None else usual).set_index(
        "tool"
    )
    tools = turns.rows["tool"].cat.categories
    sizes = usual.loc[
        tools.where(tools.isin(usual.index), "all"), ["summary", "kept", "regrowth"]
    ]
    sizes = sizes.iloc[turns["tool"][at]].reset_index(drop=True)
    user = turns["contributor"].astype(np.int64) * len(tools) + turns["tool"]
    opens = turns.first & turns.in_main_chain
    opening = (
        pd.Series(turns.context[opens])
        .groupby(user[opens])
        .median()
        .reindex(user[at])
        .to_numpy()
    )
    return sizes.assign(
        restart=opening + sizes["summary"], kept=np.minimum(sizes["kept"], opening)
    )


def saving(
    turns: Turns, size: float = SIZE, left: Any = 1.0, usual: pd.DataFrame | None = None
) -> Floats:
    """By request, what main chains would save by compacting at `size`, net of fees.

    These compactions replace any that came later, so only the difference between the
    two is counted. `left` is the share of each miss's extra cost that other remedies
    leave.
    """
    before = previous(turns.context)
    fell = ~turns.first & (2 * turns.context < before)
    run = np.cumsum(turns.first | (fell & (before < size)))
    reached = pd.Series(turns.context >= size).groupby(run).cummax().to_numpy()
    at = np.flatnonzero(reached & turns.in_main_chain & ~turns.first)
    after, context, replaced, run = (
        restarts(turns, at, usual),
        turns.context[at],
        fell[at],
        run[at],
    )
    # A floor keeps an opening prompt that nearly fills `size` from compacting without
    # end.
    shed = (size - after["restart"] - after["regrowth"]).clip(lower=size / 10)
    dropped = (
        ((before[at] - context - after["regrowth"]) * replaced).groupby(run).cumsum()
    )
    done = ((context + dropped - size) // shed + 1).groupby(run).cummax().clip(lower=0)
    due = done - done.groupby(run).shift(fill_value=0) - replaced

    read, output = (turns.prices.rate(kind, at) for kind in ("read", "output"))
    premium = turns.prices.write_rates(at)[turns.tier[at], np.arange(len(at))] - read
    written = after["restart"] - after["kept"] + after["regrowth"]
    fee = read * size + output * after["summary"] + premium * written
    missed = (
        np.minimum((turns.lost * left)[at] / np.maximum(turns.reusable[at], 1), 1)
        * ~replaced
    )
    spared = np.minimum(done * shed - dropped, context - after["restart"]) * (
        read + missed * premium
    )
    return np.bincount(at, spared - due * fee, len(turns)).astype(float)


@dataclass(frozen=True)
class Estimate:
    """The share of the input bill that compacting at `size` alone would have saved."""

    size: int
    saving: float
    low: float
    high: float


def estimate(turns: Turns) -> Estimate:
    """The saving at `SIZE` over all sessions."""
    scored = bootstrap.ratio(
        turns.by_session(saving(turns)), turns.by_session(turns.cost)
    )
    return Estimate(SIZE, *scored.iloc[0].clip(upper=1))
