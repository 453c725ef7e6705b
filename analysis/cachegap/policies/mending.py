"""What requests would have cost without the faults in their prompts."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from cachegap import tiers
from cachegap.arrays import Floats, Mask
from cachegap.billing import faults
from cachegap.billing.turns import Turns, previous
from cachegap.replay import Replay
from cachegap.schema import INPUT

# The columns that say what prompts share.
SHARING = ["prefix", "prefix_tokens", "shared_tokens"]
# In place of a position in `tiers.TIERS`, for a layer that no breakpoint follows.
UNCACHED = -1


@dataclass(frozen=True, eq=False)
class Mended:
    """A `replay` in which the `faulty` requests are mended.

    `cost` is each request's, on its own breakpoints. `saved` is how much less that is.
    """

    replay: Replay
    faulty: Mask
    cost: Floats
    saved: Floats


def mend(replay: Replay, faulty: Mask) -> Mended:
    """Replays the `faulty` requests as sharing what their bodies show they could."""
    turns = _forget_the_cache(replay.turns, faulty)
    mended = Replay(turns)
    cost = _on_own_breakpoints(mended, replay.turns)
    # Claude reads only where a breakpoint was, so an unmarked prefix is not shared.
    unshared = faulty & ~faults.has_breakpoint(turns, "prefix")
    if unshared.any():
        rows = turns.rows.drop(columns=SHARING, errors="ignore")
        alone = _on_own_breakpoints(Replay(replace(turns, rows=rows)), replay.turns)
        cost = np.where(unshared, alone, cost)
    # A history that is trimmed seldom is about as long as one that is trimmed often.
    saved = replay.turns.cost - cost * replay.turns.context / turns.context
    cost = np.where(faulty, cost, replay.turns.cost)
    return Mended(mended, faulty, cost, saved * faulty)


def _forget_the_cache(turns: Turns, faulty: Mask) -> Turns:
    """The `faulty` requests as if caching had been off and no history trimmed."""
    was_trimmed = turns.rows["faults"].str.contains(":trimmed:", na=False)
    resent = turns.rows.get("resent_tokens", np.nan)
    dropped = (previous(turns.context) - pd.Series(resent, was_trimmed.index)).clip(0)
    dropped = dropped.where(was_trimmed & faulty & turns.linked).fillna(0)
    context = turns.context + dropped.groupby(turns["chain_no"]).cumsum().to_numpy(int)
    counts = {name: np.where(faulty, 0, turns[name]) for name in INPUT}
    counts["uncached"] = np.where(faulty, context, turns["uncached"])
    reset = turns["reset"] & ~was_trimmed
    rows = turns.rows.assign(**counts, reset=reset).drop(columns="faults")
    return Turns(rows, context, turns.prices)


def _on_own_breakpoints(replay: Replay, logged: Turns) -> Floats:
    """Each request's cost, with every layer on the lifetime that its body asked for."""
    rows = replay.returns.rows
    hour = tiers.TIERS.index(tiers.ONE_HOUR)
    marks = logged.rows["breakpoints"].iloc[rows].astype(str)
    default = logged.prices.rule("default", rows)
    is_claude = logged.sold_by("anthropic")[rows]

    def tier_of(layer: str, otherwise: ArrayLike) -> NDArray[np.intp]:
        asked = np.where(marks.str.contains(f"{layer} 1h"), hour, default)
        is_marked = faults.has_breakpoint(logged, layer)[rows]
        tier = np.where(is_claude, asked, logged.tier[rows])
        return np.where(is_marked, tier, otherwise)

    conversation = tier_of("conversation", otherwise=UNCACHED)
    prefix = tier_of("prefix", otherwise=conversation)
    chosen = np.array([prefix, prefix, conversation])
    cost = np.zeros(len(logged))
    for position in np.unique(chosen):
        tier = None if position == UNCACHED else tiers.TIERS[position]
        cost[rows] += (replay.layer_costs(tier) * (chosen == position)).sum(axis=0)
    return cost
