"""The keep-warm rule that is learnt from the hazard of earlier pauses."""

from dataclasses import dataclass
from functools import cache
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cachegap import tiers
from cachegap.arrays import Floats, divide
from cachegap.policies.keepwarm import miss_in_pings
from cachegap.replay import PING_AT, WAITS, Layout, Pings, Replay
from cachegap.resources import published

# The rule sends no more: one miss pays for 49 pings at the lowest read price on the
# 5-minute tier.
MAX_PINGS = 50
# The prior counts for this many pauses at each step.
PRIOR_PAUSES = 20.0
# Sessions between two cuts are scored with a rule learnt from those before the first.
CUTS = (0.0, 0.125, 0.25, 0.5, 1.0)


def life_table(replay: Replay, tier: tiers.Tier, among: Any = slice(None)) -> Floats:
    """Counts by wait and ping number, over the pauses `among`, as three layers.

    Open: pauses in which that ping would be sent. Rescued: contexts that it alone would
    save. Stayed: pauses still open at the next ping. A pause cut off by the end of the
    data is censored: it counts only at pings whose outcome was seen.
    """
    pauses, returns = replay.pauses[among], replay.returns
    length, ends = pauses["length"].to_numpy(), pauses["return"].to_numpy()
    spacing = PING_AT * tier.lifetime
    sendable = np.ceil(length / spacing) - 1 - (ends < 0)
    # An entry that would have lingered until the return needs no ping.
    curves = [returns.expiry.get(seller) for seller in replay.lanes["seller"]]
    grace = np.array([curve.grace if curve else 0.0 for curve in curves])[
        pauses["lane"].to_numpy()
    ]
    needed = np.ceil((length - tier.lifetime - grace) / spacing)
    gain = ((returns.hot - returns.shared_cold) * returns.linked)[ends] * (ends >= 0)

    def count(step: Floats, weights: Any = None) -> Floats:
        cell = pauses["wait"].to_numpy() * (MAX_PINGS + 2) + step.clip(
            0, MAX_PINGS + 1
        ).astype(int)
        return (
            np.bincount(cell, weights, len(WAITS) * (MAX_PINGS + 2))
            .reshape(len(WAITS), -1)
            .astype(float)
        )

    def at_least(step: Floats) -> Floats:
        return count(step)[:, ::-1].cumsum(axis=1)[:, ::-1]

    rescued = count(needed, (gain / pauses["context"].to_numpy()).clip(0, 1))
    return np.array([at_least(sendable), rescued, at_least(sendable - (ends >= 0))])[
        :, :, 1:-1
    ]


def hazards(counts: Floats, prior: Floats | None = None) -> Floats:
    """The chances that a ping rescues a context, and that the pause outlasts it, shrunk
    to `prior`.
    """
    if prior is None:
        return np.asarray(np.nan_to_num(divide(counts[1:], counts[0])))
    return np.asarray((counts[1:] + PRIOR_PAUSES * prior) / (counts[0] + PRIOR_PAUSES))


def net_cost(chances: Floats, miss: float) -> Floats:
    """By wait, the expected cost in pings of giving up after 0, 1, 2... pings, against
    sending none.
    """
    rescue, stay = chances
    still_open = np.insert(stay[:, :-1], 0, 1, axis=1).cumprod(axis=1)
    return np.insert((still_open * (1 - rescue * miss)).cumsum(axis=1), 0, 0, axis=1)


@cache
def ensemble_priors() -> dict[str, Floats]:
    """`hazards` by tier and wait, as measured on the ensemble."""
    table = published("ensemble/pauses")
    return {
        str(tier): (
            rows[["rescue", "stay"]].to_numpy().T.reshape(2, len(WAITS), MAX_PINGS)
        )
        for tier, rows in table.groupby("tier")
    }


@dataclass(frozen=True, eq=False)
class Learner:
    """Learns when to give up from the hazard of earlier pauses, for each kind of wait.

    The hazard is shrunk to `priors`, which are the ensemble's unless given.
    """

    priors: dict[str, Floats] | None = None

    def __call__(self, replay: Replay, layout: Layout) -> Pings:
        """Each block of sessions gets a rule learnt only from the
        sessions before it.
        """
        session, turns = replay.pauses["session"].to_numpy(), replay.turns
        limit = np.zeros(len(session))
        cuts = (np.array(CUTS) * turns.sessions).astype(int)
        for begin, end in pairwise(cuts):
            if begin < end:
                block = (session >= begin) & (session < end)
                limit[block] = self.limits(replay, layout, session < begin, block)
        return Pings(limit)

    def limits(
        self,
        replay: Replay,
        layout: Layout,
        train: NDArray[np.bool_],
        apply: NDArray[np.bool_],
    ) -> Floats:
        """The best number of pings for the pauses `apply`, judging by the pauses
        `train`.
        """
        wait, tier = (
            replay.pauses["wait"].to_numpy()[apply],
            replay.pause_tier(layout)[apply],
        )
        miss, limit = miss_in_pings(replay, layout)[apply].round(1), np.zeros(len(tier))
        for position in np.unique(tier[tier > 0]):
            bought = tiers.TIERS[position]
            chances = hazards(
                life_table(replay, bought, train),
                (self.priors or ensemble_priors())[bought.name],
            )
            for price in np.unique(miss[tier == position]):
                same = (tier == position) & (miss == price)
                limit[same] = net_cost(chances, price).argmin(axis=1)[wait[same]]
        return limit
