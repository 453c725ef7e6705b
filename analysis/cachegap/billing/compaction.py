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
# A compaction sheds at least this share of its size. Otherwise an opening prompt that
# nearly fills the size would compact without end.
LEAST_SHED = 0.1


def restarts(
    turns: Turns, rows: NDArray[np.intp], usual: pd.DataFrame | None = None
) -> pd.DataFrame:
    """What a compaction at each of these requests would lead to, in tokens.

    The context would `restart` as the user's usual opening prompt and a `summary`. Of
    that, `kept` is still read from the cache, and the agent then adds `regrowth` beyond
    its usual pace. All but the opening come from `usual`, which has a row for each tool
    that was measured, and one for "all".
    """
    if usual is None:
        usual = published("ensemble/restarts")
    usual = usual.set_index("tool")[["summary", "kept", "regrowth"]]
    tools = turns.rows["tool"].cat.categories
    by_tool = usual.loc[tools.where(tools.isin(usual.index), "all")]
    sizes = by_tool.iloc[turns["tool"][rows]].reset_index(drop=True)

    opens = turns.first & turns.in_main_chain
    by_user = pd.Series(turns.context[opens]).groupby(turns.user[opens]).median()
    opening = by_user.reindex(turns.user[rows]).to_numpy()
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
    compacted = ~turns.first & (2 * turns.context < before)
    # A real compaction short of `size` is kept, and starts a new run of requests.
    run = np.cumsum(turns.first | (compacted & (before < size)))
    reached = pd.Series(turns.context >= size).groupby(run).cummax().to_numpy()
    rows = np.flatnonzero(reached & turns.in_main_chain & ~turns.first)
    run = run[rows]
    context = turns.context[rows]
    replaced = compacted[rows]
    after = restarts(turns, rows, usual)

    # Count the compactions that the context would need, had no real one cut it.
    shed = (size - after["restart"] - after["regrowth"]).clip(lower=LEAST_SHED * size)
    really_shed = (before[rows] - context - after["regrowth"]) * replaced
    dropped = really_shed.groupby(run).cumsum()
    needed = (context + dropped - size) // shed + 1
    done = needed.groupby(run).cummax().clip(lower=0)
    added = done - done.groupby(run).shift(fill_value=0) - replaced

    # Each reads the context, writes a summary, and fills the cache again.
    read = turns.prices.rate("read", rows)
    output = turns.prices.rate("output", rows)
    write = turns.prices.write_rates(rows)[turns.tier[rows], np.arange(len(rows))]
    premium = write - read
    written = after["restart"] - after["kept"] + after["regrowth"]
    fee = read * size + output * after["summary"] + premium * written

    # The tokens that it removes are no longer read, nor written again after a miss.
    removed = np.minimum(done * shed - dropped, context - after["restart"])
    lost_share = (turns.lost * left)[rows] / np.maximum(turns.reusable[rows], 1)
    missed = np.minimum(lost_share, 1) * ~replaced
    spared = removed * (read + missed * premium)
    return np.bincount(rows, spared - added * fee, len(turns)).astype(float)


@dataclass(frozen=True)
class Estimate:
    """The share of the input bill that compacting at `size` alone would have saved."""

    size: int
    saving: float
    low: float
    high: float


def estimate(turns: Turns) -> Estimate:
    """The saving at `SIZE` over all sessions."""
    saved = turns.by_session(saving(turns))
    share = bootstrap.ratio(saved, turns.by_session(turns.cost))
    return Estimate(SIZE, *share.iloc[0].clip(upper=1))
