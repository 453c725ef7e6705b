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
from cachegap.replay.traffic import Traffic, share_by

# A request that reads this much of what it could found its entry alive.
INTACT = 0.9
# A layer that is read less often than this, while warm, had no breakpoint after it.
MARKED = 0.25


class Sharing:
    """How long the two shared layers of `rows` are, and how much of them is read.

    Lengths are as stated, or else as read by the requests that `measure` them: those
    had no entry of their own, and so read only what others left. `own_idle` is how long
    ago a request's own chain, or a ping of it, last sent the same opening.

    `ends` has where each layer ends, and `if_warm` what is read while both are warm.
    """

    def __init__(
        self,
        turns: Turns,
        traffic: Traffic,
        rows: NDArray[np.intp],
        measure: Mask,
        own_idle: Floats,
    ) -> None:
        shared = turns.shared
        self._read = turns["read"][rows]
        self._measure = measure
        self._off = traffic.off[rows]
        self._group = shared.group[rows]
        # Where a body shows the breakpoint, adding one would not mend a miss.
        self._known_marked = faults.has_body(turns)[rows] & ~self._off
        if self._known_marked.any():
            self._known_marked &= faults.has_breakpoint(turns, "prefix")[rows]
        can_share_all = turns.first | traffic.application
        self._room = np.where(can_share_all, turns.context, turns.reusable)[rows]

        # An application's opening may have been on a longer lifetime than its
        # conversations, so between the two a layer is neither warm nor cold.
        shortest = tiers.LIFETIMES[turns.tier_before[rows]]
        longest = np.maximum(shortest, traffic.longest_lifetime[rows])
        (group_idle, _), (prefix_idle, before) = shared.last_uses
        self._idle = np.array([group_idle[rows], prefix_idle[rows]])
        idle = np.minimum(self._idle, own_idle)
        group_warm, prefix_warm = idle <= shortest
        group_cold, prefix_cold = idle > longest

        stated = shared.prefix_tokens
        prefix_end, prefix_read = self._layer(
            shared.prefix[rows], stated[rows], prefix_warm, telling=prefix_warm
        )
        group_alone = ~group_cold & (prefix_cold | ~traffic.labelled[rows])
        group_end, group_read = self._layer(
            self._group, shared.shared_tokens[rows], group_warm, telling=group_alone
        )
        self.ends = np.array([group_end, np.maximum(group_end, prefix_end)])
        self.if_warm = np.maximum(group_read, prefix_read)

        # A prefix whose stated length varies is shared only as far as the last request
        # had it.
        last_length = np.where(stated[before] < stated, stated[before], np.inf)[rows]
        within_group = np.minimum(group_read, group_end)
        self._if_layer_warm = (
            np.where(prefix_cold, group_read, within_group),
            np.maximum(np.minimum(prefix_read, last_length), within_group),
        )

        # An agent's chains that the log lacks can keep the opening warm too.
        cold_read = self._mean_read(group_cold & ~traffic.application[rows])
        unlogged = np.nan_to_num(divide(cold_read, self._mean_read(group_warm)))
        still_read = self._read * np.where(group_cold, 1, unlogged.clip(0, 1))
        self._if_cold = np.where(measure, still_read, np.minimum(cold_read, self._read))

        self._traced = None
        if traffic.traced.any():
            traced = shared.order[shared.traced[shared.order]]
            reads, ends = blocks.follow(turns, shared.group, traced)
            self._traced = reads[:, rows]
            self.ends = np.maximum(self.ends, ends[:, rows])

    def reads(self, tier: Any, own_idle: Floats, since_ping: Any) -> Floats:
        """What each return reads on `tier` without an entry of its own.

        `since_ping` has the seconds since anyone's ping sent each of the two layers.
        """
        lifetime = tiers.LIFETIMES[tier]
        read = self._if_cold
        for layer, if_warm in enumerate(self._if_layer_warm):
            idle = np.minimum(self._idle[layer], since_ping[layer])
            read = np.where(idle <= lifetime, if_warm, read)
        read = np.where(own_idle <= lifetime, self.if_warm, read)
        if self._traced is None:
            return read
        return np.maximum(read, np.choose(tier, self._traced))

    def _layer(
        self, key: NDArray[np.intp], stated: Floats, warm: Mask, telling: Mask
    ) -> tuple[Floats, Floats]:
        """Where a layer ends, by the `telling` requests, and its read while `warm`."""
        if not self._measure.any():
            end = np.minimum(stated, self._room)
            return end, end
        size = self._median_hit(key, telling)
        hit_rate = self._hit_rate(key, warm)
        marked = self._known_marked | ((size >= INTACT * stated) & (hit_rate >= MARKED))

        # A prefix that was never seen warm is taken to be like the others.
        unseen = np.isnan(hit_rate)
        size = np.where(unseen, self._median_hit(self._group, telling), size)
        hit_rate = np.where(unseen, self._hit_rate(self._group, telling), hit_rate)
        size = np.where(stated > 0, stated, np.nan_to_num(size))
        end = np.minimum(size, self._room)
        usual = np.minimum(size * np.nan_to_num(hit_rate), self._room)

        read = np.select(
            [self._off, ~self._measure, warm],
            [usual, np.minimum(usual, self._read), self._read],
            default=np.maximum(usual, self._read),
        )
        # With a breakpoint, an unmarked layer would be read whole.
        return end, np.where((stated > 0) & ~marked, np.maximum(end, read), read)

    def _median_hit(self, key: NDArray[np.intp], among: Mask) -> Floats:
        """The median read, zeros aside, of measuring requests with each row's key."""
        hits = among & self._measure & (self._read > 0)
        medians = pd.Series(self._read[hits]).groupby(key[hits]).median()
        return medians.reindex(key).to_numpy(float)

    def _hit_rate(self, key: NDArray[np.intp], among: Mask) -> Floats:
        """How often measuring requests with each row's key read anything."""
        return share_by(key, self._read > 0, among & self._measure)

    def _mean_read(self, among: Mask) -> Floats:
        """What each row would read on average, going by its group's rows `among`."""
        read = self._median_hit(self._group, among) * self._hit_rate(self._group, among)
        return np.minimum(np.nan_to_num(read), self._room)
