"""The requests whose read depends on the policy, and what they read under another.

The recorded reads are evidence, not noise: a request keeps its read unless the policy
moves the entry that it needed across the end of its life. That can happen only after a
pause, or where a context starts.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from cachegap import tiers
from cachegap.arrays import Floats, divide
from cachegap.billing.turns import CHANGED, Turns
from cachegap.replay import expiry
from cachegap.replay.sharing import INTACT, Sharing
from cachegap.replay.traffic import Traffic

# Most of an application's prompt can be read from other conversations, so only all of
# it shows its own entry.
WHOLE = 0.998


class Returns:
    """`rows` of `turns`, with what each reads if its entry is alive (`hot`) or not.

    `pinged` is how far into the pause the last logged ping came.
    """

    def __init__(
        self,
        turns: Turns,
        traffic: Traffic,
        rows: NDArray[np.intp],
        pinged: Floats,
        soft: bool,
    ) -> None:
        self.rows, self.pinged = rows, pinged
        self.gap, self.read, self.tier = (
            turns.gap[rows],
            turns["read"][rows],
            turns.tier_before[rows],
        )
        seller, self.minimum = turns.prices.flag("seller", rows), traffic.minimum[rows]
        self._own_gap = np.where(traffic.same_opening[rows], self.gap, np.inf)
        # Where no breakpoint followed the conversation, a short read says nothing about
        # its entry.
        unmarked = traffic.unmarked[rows]
        application = traffic.application[rows]
        context, before = turns.context[rows], turns.context[rows - 1]
        reusable = np.where(unmarked, np.minimum(before, context), turns.reusable[rows])

        overdue = self.gap - pinged - tiers.LIFETIMES[self.tier]
        late = traffic.linked[rows] & (overdue > 0) & ~unmarked
        intact = self.read >= np.where(application, WHOLE, INTACT) * reusable
        # A prefix that is known to have changed is beyond the help of any lifetime.
        changed = (context < before) | (turns.cause[rows] == CHANGED)
        self.linked = traffic.linked[rows] & ~(late & ~intact & changed)
        was_alive = self.linked & ~unmarked & (~late | intact)

        self.expiry = expiry.USUAL if soft else {}
        # An application whose log shows no late hits is promised only the lifetime.
        self._lingers_with = np.where(
            self.linked & ~(application & unmarked), seller, -1
        )
        self._keeps_minimum = application | unmarked

        # What was seen says how long this entry outstayed its lifetime: at least so
        # long, or at most. So the chance that it is alive under another policy is
        # linear in the chance for any entry.
        then = np.where(unmarked, 0, self._chance_alive(overdue))
        self._slope = (
            np.nan_to_num(divide(1, np.where(was_alive, then, 1 - then))) * self.linked
        )
        self._intercept = np.where(was_alive, then == 0, -then * self._slope)

        shows = ~was_alive & ~traffic.off[rows]
        self.sharing = Sharing(turns, traffic, rows, shows, self._own_gap - pinged)
        kept = _unchanged_share(turns)[turns["trigger"][rows]] * reusable
        self.hot = np.where(was_alive, self.read, np.maximum(kept, self.sharing.warm))

    def __len__(self) -> int:
        return len(self.rows)

    def outcomes(
        self, tier: Any, pinged: Any, minimum: int | None = None, at: Any = slice(None)
    ) -> tuple[Floats, Floats, Floats]:
        """The chance that a return's entry is alive, and its read if so and if not.

        This is for the returns `at`, on `tier`, given how far into the pause the last
        ping came. `minimum` replaces the model's shortest cached prefix.
        """
        now = self._chance_alive(self.gap[at] - pinged - tiers.LIFETIMES[tier], at)
        shared = self.sharing.reads(tier, self._own_gap[at] - pinged, at)
        least, hot = (
            (minimum or self.minimum[at]) * self._keeps_minimum[at],
            np.maximum(self.hot[at], shared),
        )
        hot, shared = (
            read * ((read >= least) | (read == self.read[at])) for read in (hot, shared)
        )
        return (now * self._slope[at] + self._intercept[at]).clip(0, 1), hot, shared

    def _chance_alive(self, overdue: Floats, at: Any = slice(None)) -> Floats:
        chance = (overdue <= 0).astype(float)
        for seller, curve in self.expiry.items():
            late = (self._lingers_with[at] == tiers.SELLERS.index(seller)) & (
                overdue > 0
            )
            chance[late] = curve.alive(overdue[late])
        return chance


def _unchanged_share(turns: Turns) -> Floats:
    """By trigger, the share of a context that survives a pause too short for expiry."""
    paused = turns.linked & (turns.gap > 60) & ~turns.past_lifetime
    rows = np.flatnonzero(paused & ~turns.cache_off)
    triggers = len(turns.rows["trigger"].cat.categories)
    lost, whole = (
        np.bincount(turns["trigger"][rows], part[rows], triggers)
        for part in (turns.lost, turns.reusable)
    )
    # Five imagined intact contexts keep a handful of pauses from deciding it.
    return np.asarray(1 - lost / (whole + 5 * turns.context.mean()))
