"""The advice tried on real users, each of whom is left out of whatever was learnt from
the ensemble.
"""

import numpy as np
import pandas as pd

from cachegap import tiers
from cachegap.arrays import Floats, divide, earlier_and_later
from cachegap.policies import RECORDED, learner
from cachegap.policies.comparison import Comparison
from cachegap.policies.decision import cheapest
from cachegap.policies.forecast import Forecast
from cachegap.policies.policy import PLAIN, SPLIT
from cachegap.replay import WAITS, Replay

STARTS = ("5m", "main-1h")
# Decisions begin after so many sessions, and a forecast is judged if so many are still
# to come.
FIRST, ENOUGH = 3, 5
HALF_LIFE = 10


def advised(past: dict[str, Floats], now: str) -> tuple[str, Forecast]:
    """The setting that one who has `now` is told to use, and the forecast for the
    cheapest.
    """
    best = cheapest(past, past[now])
    forecast = Forecast.of(past[now] - past[best], past[now])
    return best if forecast.matters else now, forecast


def rolling(costs: dict[str, Floats], start: str) -> dict[str, float]:
    """Decides after every session, from each setting's bill by session, for a user who
    began on `start`.

    Each rule's regret is its bill over that of the best fixed setting, less one. Then,
    wherever one who stayed on `start` is told to change: the saving `seen` so far and
    that `promised`, and that `delivered` in the next session, all weighted by its
    `bill`; the mean `confidence`; and how often the change was `right` for the
    remaining sessions, and their saving `covered` by the range.
    """
    chosen, told = (
        [dict.fromkeys(("never", "cheapest", "discounted", "advice"), start)],
        [],
    )
    for no in range(FIRST, len(costs[start])):
        past, weights = (
            {name: bills[:no] for name, bills in costs.items()},
            2 ** (np.arange(-no, 0) / HALF_LIFE),
        )
        plain, discounted = (
            cheapest({name: past[name] * each for name in past})
            for each in (1, weights)
        )
        advice = advised(past, chosen[-1]["advice"])[0]
        chosen.append(
            {
                "never": start,
                "cheapest": plain,
                "discounted": discounted,
                "advice": advice,
            }
        )
        best, gain = advised(past, start)
        if best != start:
            stay, move = costs[start][no:], costs[best][no:]
            (promised, low, high), rest = gain.with_range, 1 - move.sum() / stay.sum()
            judged = (
                (gain.confidence, rest > 0, low <= rest <= high)
                if len(stay) >= ENOUGH
                else [np.nan] * 3
            )
            told.append((stay[0], gain.seen, promised, 1 - move[0] / stay[0], *judged))
    least = min(bills[FIRST:].sum() for bills in costs.values())
    paid = {
        rule: sum(costs[now[rule]][no] for no, now in enumerate(chosen[1:], FIRST))
        for rule in chosen[0]
    }
    names = ["bill", "seen", "promised", "delivered", "confidence", "right", "covered"]
    table = pd.DataFrame(told, columns=names, dtype=float)
    savings = {
        name: divide(table[name] @ table["bill"], table["bill"].sum())
        for name in names[1:4]
    }
    return (
        {rule: bill / least - 1 for rule, bill in paid.items()}
        | savings
        | dict(table[names[4:]].mean())
    )


def decisions(replay: Replay) -> pd.DataFrame:
    """`rolling` over Claude Code's settings from each default, and the hour's saving in
    each half.
    """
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


def priors(replay: Replay) -> dict[str, Floats]:
    """The hazards of all pauses, by tier."""
    return {
        tier.name: learner.hazards(learner.life_table(replay, tier))
        for tier in tiers.PAID
    }


def prior_table(replay: Replay) -> pd.DataFrame:
    """`priors`, as `learner.ensemble_priors` reads them."""
    found, pings = priors(replay), range(1, learner.MAX_PINGS + 1)
    index = pd.MultiIndex.from_product(
        [list(found), WAITS, pings], names=["tier", "wait", "ping"]
    )
    rescue, stay = np.stack(list(found.values()), axis=1)
    return pd.DataFrame(
        {"rescue": rescue.ravel(), "stay": stay.ravel()}, index
    ).reset_index()


def pings(replay: Replay, others: Replay) -> pd.DataFrame:
    """What each of Claude's lifetimes, each keep-warm rule and the oracle would have
    saved on what was paid. The learnt rule knows only `others` and the user's earlier
    sessions.
    """
    compared = Comparison(replay, learner=learner.Learner(priors(others)))
    names = [
        name for name in compared.policies if name.partition("+")[0] in ("5m", "1h")
    ]
    paid = compared.cell_cost(RECORDED.name).sum()
    savings = {name: 1 - compared.cell_cost(name).sum() / paid for name in names}
    return pd.DataFrame([savings | {"oracle": 1 - compared.oracle / compared.actual}])
