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
from cachegap.billing.turns import CHANGED, WHOLE_READ, Turns
from cachegap.formatting import MINUTE
from cachegap.replay import expiry
from cachegap.replay.sharing import INTACT, Sharing
from cachegap.replay.traffic import Traffic

# Seconds since a ping sent each of the two shared layers, where none is sent.
NEVER_PINGED = (np.inf, np.inf)
# So many imagined intact contexts keep a handful of pauses from deciding a share.
PRIOR_CONTEXTS = 5


class Returns:
    """The requests `rows`, whose reads a policy can change.

    `pinged` is how far into the pause the last logged ping came. Expiry is `soft` if an
    entry can outstay its lifetime.
    """

    def __init__(
        self,
        turns: Turns,
        traffic: Traffic,
        rows: NDArray[np.intp],
        pinged: Floats,
        soft: bool,
    ) -> None:
        self.rows = rows
        self.pinged = pinged
        self.gap = turns.gap[rows]
        self.read = turns["read"][rows]
        self.tier = turns.tier_before[rows]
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
        # Most of an application's prompt can be read from other conversations, so only
        # all of it shows its own entry.
        intact = self.read >= np.where(application, WHOLE_READ, INTACT) * reusable
        # A prefix that is known to have changed is beyond the help of any lifetime.
        changed = (context < before) | (turns.cause[rows] == CHANGED)
        linked = traffic.linked[rows] & ~(late & ~intact & changed)
        was_alive = linked & ~unmarked & (~late | intact)

        # An application that never cached a conversation is promised only the lifetime.
        self._lingers = linked & ~(application & unmarked) & soft
        curves = np.array([astuple(expiry.USUAL[seller]) for seller in tiers.SELLERS])
        grace, floor = curves[turns.prices.flag("seller", rows)].T
        self._expiry = expiry.SoftExpiry(grace, floor)
        self._keeps_minimum = application | unmarked

        # What was seen says how long this entry outstayed its lifetime: at least so
        # long, or at most. So the chance that it is alive under another policy is
        # linear in the chance for any entry.
        chance_then = np.where(unmarked, 0, self._chance_alive(overdue))
        chance_of_outcome = np.where(was_alive, chance_then, 1 - chance_then)
        self._slope = np.nan_to_num(divide(linked, chance_of_outcome))
        self._offset = np.where(was_alive, chance_then == 0, -chance_then * self._slope)

        measure = ~was_alive & ~traffic.off[rows]
        self.sharing = Sharing(turns, traffic, rows, measure, self._own_gap - pinged)
        unchanged = _unchanged_share(turns, rows) * reusable
        if_rescued = np.maximum(unchanged, self.sharing.if_warm)
        self._if_alive = np.where(was_alive, self.read, if_rescued)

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
        chance = self._chance_alive(self.gap - pinged - tiers.LIFETIMES[tier])
        alive = (chance * self._slope + self._offset).clip(0, 1)
        if_expired = self.sharing.reads(tier, self._own_gap - pinged, since_ping)
        if_alive = np.maximum(self._if_alive, if_expired)

        # A read below the minimum is lost, unless it is the one that was recorded.
        least = (minimum or self.minimum) * self._keeps_minimum
        if_alive, if_expired = (
            np.where((read >= least) | (read == self.read), read, 0)
            for read in (if_alive, if_expired)
        )
        return alive, if_alive, if_expired

    def _chance_alive(self, overdue: Floats) -> Floats:
        return np.where(overdue <= 0, 1.0, self._lingers * self._expiry.alive(overdue))


def _unchanged_share(turns: Turns, rows: NDArray[np.intp]) -> Floats:
    """The share of a context that survives a pause too short for expiry.

    Each of the requests `rows` gets that of its own person, agent and trigger.
    """
    brief = (turns.gap > MINUTE) & ~turns.past_lifetime
    paused = brief & turns.linked & ~turns.cache_off
    kind = turns.user * len(turns.rows["trigger"].cat.categories) + turns["trigger"]
    lost = np.bincount(kind, turns.lost * paused)[kind[rows]]
    whole = np.bincount(kind, turns.reusable * paused)[kind[rows]]
    usual = divide(np.bincount(turns.user, turns.context), np.bincount(turns.user))
    return 1 - lost / (whole + PRIOR_CONTEXTS * usual[turns.user[rows]])
