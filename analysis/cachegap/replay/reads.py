"""The requests whose read depends on the policy, and what they read under another.

The recorded reads are evidence, not noise: a request keeps its read unless the policy
moves the entry that it needed across the end of its life. That can happen only after a
pause, or where a context starts.
"""

from dataclasses import astuple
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
# Seconds since a ping sent each of the two shared layers, where none is sent.
NEVER_PINGED = (np.inf, np.inf)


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
        self.minimum = traffic.minimum[rows]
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

        # An application that never cached a conversation is promised only the lifetime.
        self._lingers = self.linked & ~(application & unmarked) & soft
        curves = [astuple(expiry.USUAL[seller]) for seller in tiers.SELLERS]
        self._expiry = expiry.SoftExpiry(
            *np.array(curves)[turns.prices.flag("seller", rows)].T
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
        kept = _unchanged_share(turns, rows) * reusable
        self.hot = np.where(was_alive, self.read, np.maximum(kept, self.sharing.warm))

    def __len__(self) -> int:
        return len(self.rows)

    def outcomes(
        self,
        tier: Any,
        pinged: Any,
        minimum: int | None = None,
        since_ping: Any = NEVER_PINGED,
    ) -> tuple[Floats, Floats, Floats]:
        """The chance that each return's entry is alive, and its read if so and if not.

        This is on `tier`, given how far into the pause the last ping came. `minimum`
        replaces the model's shortest cached prefix. `since_ping` is as for
        `Sharing.reads`.
        """
        now = self._chance_alive(self.gap - pinged - tiers.LIFETIMES[tier])
        shared = self.sharing.reads(tier, self._own_gap - pinged, since_ping)
        least = (minimum or self.minimum) * self._keeps_minimum
        hot, shared = (
            read * ((read >= least) | (read == self.read))
            for read in (np.maximum(self.hot, shared), shared)
        )
        return (now * self._slope + self._intercept).clip(0, 1), hot, shared

    def _chance_alive(self, overdue: Floats) -> Floats:
        return np.where(overdue <= 0, 1.0, self._lingers * self._expiry.alive(overdue))


def _unchanged_share(turns: Turns, at: NDArray[np.intp]) -> Floats:
    """The share of a context that survives a pause too short for expiry.

    Each of the requests `at` gets that of its own person, agent and trigger.
    """
    paused = turns.linked & (turns.gap > 60) & ~turns.past_lifetime & ~turns.cache_off
    kind = turns.user * len(turns.rows["trigger"].cat.categories) + turns["trigger"]
    lost = np.bincount(kind, turns.lost * paused)[kind[at]]
    whole = np.bincount(kind, turns.reusable * paused)[kind[at]]
    usual = divide(np.bincount(turns.user, turns.context), np.bincount(turns.user))
    # Five imagined intact contexts keep a handful of pauses from deciding it.
    return np.asarray(1 - lost / (whole + 5 * usual[turns.user[at]]))
