"""What each request finds cached by other conversations.

A layer of the shared prompt is warm if any request or ping sent it within the lifetime.
"""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from cachegap import tiers
from cachegap.arrays import Floats, Mask, divide
from cachegap.billing import faults
from cachegap.billing.turns import Turns
from cachegap.replay import blocks
from cachegap.replay.traffic import Traffic

# A request that reads this much of what it could found its entry alive.
INTACT = 0.9
# A layer that is read less often than this, while warm, had no breakpoint after it.
MARKED = 0.25


class Sharing:
    """The shared layers of `rows`, from stated lengths or else from what was read.

    Requests that had no entry of their own (`shows`) read only what others left, and so
    measure it. `own_idle` is how long ago a request's own chain, or a ping of it, last
    sent the same opening.
    """

    def __init__(
        self,
        turns: Turns,
        traffic: Traffic,
        rows: NDArray[np.intp],
        shows: Mask,
        own_idle: Floats,
    ) -> None:
        self._read, self._shows, self._off = (
            turns["read"][rows],
            shows,
            traffic.off[rows],
        )
        # Where a body shows the breakpoint, adding one would not mend a miss.
        self._known_marked = faults.has_body(turns)[rows] & ~self._off
        if self._known_marked.any():
            self._known_marked &= faults.has_breakpoint(turns, "prefix")[rows]
        self._room = np.where(
            turns.first | traffic.application, turns.context, turns.reusable
        )[rows]
        shared = turns.shared
        group, prefix = shared.group[rows], shared.prefix[rows]
        (idle, _), (prefix_idle, before) = shared.last_uses
        idle, prefix_idle = idle[rows], prefix_idle[rows]

        # An application's opening may have been on a longer lifetime than its
        # conversations.
        shortest = tiers.LIFETIMES[turns.tier_before[rows]]
        longest = np.maximum(shortest, traffic.longest_lifetime[rows])
        cold, prefix_cold = (
            np.minimum(each, own_idle) > longest for each in (idle, prefix_idle)
        )
        warm, prefix_warm = (
            np.minimum(each, own_idle) <= shortest for each in (idle, prefix_idle)
        )

        stated = shared.prefix_tokens
        prefix_end, prefix_read = self._layer(
            prefix, prefix_warm, prefix_warm, stated[rows], group
        )
        alone = ~cold & (prefix_cold | ~traffic.labelled[rows])
        end, read = self._layer(group, warm, alone, shared.shared_tokens[rows], group)
        # A prefix whose stated length varies is shared only as far as the last request
        # had it.
        matched = np.minimum(
            prefix_read, np.where(stated[before] < stated, stated[before], np.inf)[rows]
        )
        self._steps = (
            (idle, np.where(prefix_cold, read, np.minimum(read, end))),
            (prefix_idle, np.maximum(matched, np.minimum(read, end))),
        )
        self.warm = np.maximum(read, prefix_read)
        self.ends = np.array([end, np.maximum(end, prefix_end)])

        # An agent's chains that the log lacks can keep the opening warm too.
        if_cold, if_warm = (
            np.minimum(
                np.nan_to_num(np.prod(self._seen(group, state), axis=0)), self._room
            )
            for state in (cold & ~traffic.application[rows], warm)
        )
        unseen = np.where(cold, 1, np.nan_to_num(divide(if_cold, if_warm)).clip(0, 1))
        self.cold = np.where(
            shows, self._read * unseen, np.minimum(if_cold, self._read)
        )

        self._traced = None
        if traffic.traced.any():
            reach, ends = blocks.follow(
                turns, traffic.group, shared.order[shared.traced[shared.order]]
            )
            self._traced, self.ends = (
                reach[:, rows],
                np.maximum(self.ends, ends[:, rows]),
            )

    def reads(self, tier: Any, own_idle: Floats, since_ping: Any) -> Floats:
        """What each return reads on `tier` without an entry of its own.

        `since_ping` has the seconds since anyone's ping sent each of the two layers.
        """
        lifetime, read = tiers.LIFETIMES[tier], self.cold
        for (idle, if_warm), pinged in zip(self._steps, since_ping, strict=True):
            read = np.where(np.minimum(idle, pinged) <= lifetime, if_warm, read)
        read = np.where(own_idle <= lifetime, self.warm, read)
        if self._traced is None:
            return read
        return np.maximum(read, np.choose(tier, self._traced))

    def _layer(
        self,
        key: NDArray[np.intp],
        warm: Mask,
        telling: Mask,
        stated: Floats,
        group: NDArray[np.intp],
    ) -> tuple[Floats, Floats]:
        """Where a layer ends, by the `telling` requests, and its read while `warm`."""
        if not self._shows.any():
            return (end := np.minimum(stated, self._room)), end
        size, often = self._seen(key, telling)[0], self._seen(key, warm)[1]
        unmarked = (stated > 0) & ~((size >= INTACT * stated) & (often >= MARKED))
        unmarked &= ~self._known_marked
        # A prefix that was never seen warm is taken to be like the others.
        others = self._seen(group, telling)
        size, often = np.nan_to_num(np.where(np.isnan(often), others, [size, often]))
        usual, read = (
            np.minimum(np.where(stated > 0, stated, size) * often, self._room),
            self._read,
        )
        found = np.where(
            self._shows,
            np.where(warm, read, np.maximum(read, usual)),
            np.minimum(usual, read),
        )
        end = np.minimum(np.where(stated > 0, stated, size), self._room)
        found = np.where(self._off, usual, found)
        return end, np.where(unmarked, np.maximum(end, found), found)

    def _seen(self, key: NDArray[np.intp], among: Mask) -> tuple[Floats, Floats]:
        """Among requests with each row's key, the median read and share that read."""
        among = among & self._shows
        if not among.any():
            return (unknown := np.full(len(key), np.nan)), unknown
        read = pd.Series(self._read[among], dtype=float)
        by_key = pd.DataFrame(
            {"size": read.where(read > 0), "often": read > 0}
        ).groupby(key[among])
        seen = by_key.agg({"size": "median", "often": "mean"}).reindex(
            range(key.max(initial=0) + 1)
        )
        return seen["size"].to_numpy(float)[key], seen["often"].to_numpy(float)[key]
