"""The advice tried on real users' later sessions."""

import numpy as np
import pandas as pd

from cachegap.arrays import Floats, earlier_and_later
from cachegap.policies import RECORDED
from cachegap.policies.comparison import Comparison
from cachegap.policies.decision import choose
from cachegap.policies.policy import PLAIN, SPLIT
from cachegap.replay import Replay

STARTS = ("5m", "main-1h")
# Decisions begin after so many sessions.
FIRST = 3


def rolling(costs: dict[str, Floats], start: str) -> dict[str, float]:
    """Decides before every session, for a user who began on the setting `start`.

    `costs` has each setting's bill by session. The regrets `never` and `advice` are
    the bill over that of the best fixed setting, less one. Wherever one who stayed on
    `start` is told to change, `seen` is the saving so far and `delivered` that in the
    next session. Both are weighted by the next session's bill.
    """
    setting = start
    paid = at_stake = seen = delivered = 0.0
    for session in range(FIRST, len(costs[start])):
        past = {name: bills[:session] for name, bills in costs.items()}
        setting = choose(past, setting)
        paid += costs[setting][session]

        change = choose(past, start)
        if change != start:
            bill = costs[start][session]
            at_stake += bill
            seen += bill * (1 - past[change].sum() / past[start].sum())
            delivered += bill - costs[change][session]
    least = min(bills[FIRST:].sum() for bills in costs.values())
    return {
        "never": costs[start][FIRST:].sum() / least - 1,
        "advice": paid / least - 1,
        "seen": seen / at_stake if at_stake else np.nan,
        "delivered": delivered / at_stake if at_stake else np.nan,
    }


def decisions(replay: Replay) -> pd.DataFrame:
    """`rolling` from each of Claude Code's defaults, and the hour's saving by half."""
    costs = {
        policy.name: policy.cost(replay)
        for policy in (PLAIN["5m"], *SPLIT, PLAIN["1h"])
    }
    halves = zip(
        ("earlier", "later"), earlier_and_later(replay.turns.sessions), strict=True
    )
    drift = {
        name: 1 - costs["1h"][half].sum() / costs["5m"][half].sum()
        for name, half in halves
    }
    return pd.DataFrame(
        {"start": start} | rolling(costs, start) | drift for start in STARTS
    )


def pings(replay: Replay) -> pd.DataFrame:
    """What Claude's lifetimes, each keep-warm rule and the oracle would have saved."""
    compared = Comparison(replay)
    names = [
        name for name in compared.policies if name.partition("+")[0] in ("5m", "1h")
    ]
    paid = compared.cell_cost(RECORDED.name).sum()
    savings = {name: 1 - compared.cell_cost(name).sum() / paid for name in names}
    return pd.DataFrame([savings | {"oracle": 1 - compared.oracle / compared.actual}])
