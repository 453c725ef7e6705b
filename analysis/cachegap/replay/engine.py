"""What the recorded requests would have cost on another tier, or with pings.

All requests are summed once and repriced on each tier. Only `Returns` then change what
they read.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from cachegap import tiers
from cachegap.arrays import Floats, Mask, microseconds
from cachegap.billing import on_sale
from cachegap.billing.prices import MILLION
from cachegap.billing.shared_prompt import with_shared_tokens
from cachegap.billing.turns import Turns
from cachegap.formatting import HOUR
from cachegap.replay.reads import NEVER_PINGED, Returns
from cachegap.replay.traffic import Traffic

Layout = NDArray[np.intp]
# Beside the positions in `tiers.TIERS`, a lane can be left as recorded or sent without
# caching.
AS_RECORDED, NO_CACHE = len(tiers.TIERS), len(tiers.TIERS) + 1
PING_AT = 0.9
SHORTEST_PAUSE = PING_AT * tiers.LIFETIMES.min()
WAITS = ("tool", "person", "parent")
# Main chains that end on a tool call: 11 of 32 in a sample of public Claude Code logs.
ONE_END_IN = 3


@dataclass(frozen=True, eq=False)
class Pings:
    """Keep-warm requests: up to `limit` in each of a replay's pauses.

    `every` is their spacing, as a share of the lifetime.
    """

    limit: NDArray[Any]
    every: float = PING_AT


class Replay:
    """The recorded requests, priced again under other cache settings.

    A *lane* is the requests that share one setting: those of one person, agent and
    kind of chain, on models with the same API and lifetimes on sale, and with priced
    and unpriced models apart. A *layout* gives each lane a tier. A *cell* is one
    session's part of one lane.

    Pings in the log are a policy too: `turns` leaves them out, and only AS_RECORDED
    pays for them. `shared_tokens` says that every request begins with the same tokens,
    and how many.
    """

    def __init__(self, logged: Turns, shared_tokens: int | None = None) -> None:
        if shared_tokens is not None:
            logged = replace(
                logged, rows=with_shared_tokens(logged.rows, shared_tokens)
            )
        is_ping = logged["ping"] & ~logged.first
        self.turns = turns = logged.where(~is_ping) if is_ping.any() else logged
        # A model of bare gaps expires on the dot, and has no dates by which a pause
        # could be cut off.
        self.is_model = "modelled" in logged.rows
        self.subagent = ~turns.in_main_chain
        self.plain = turns.by_session(turns.context * turns.prices.rate("uncached"))
        self.traffic = Traffic(turns)
        self._find_cells()

        # Each ping belongs to the pause after the last real request before it.
        pings = np.flatnonzero(is_ping)
        after = pings - np.arange(len(pings)) - 1
        self._ping_cost = np.bincount(
            self.cell[after], logged.cost[pings], len(self.cell_lane)
        )

        moves = (
            ~turns.linked
            | (turns.gap > SHORTEST_PAUSE)
            | self.traffic.off
            | self.traffic.application
        )
        rows = np.flatnonzero(moves)
        pinged = np.bincount(after + 1, logged.gap[pings], len(turns) + 1)[rows].astype(
            float
        )
        self.returns = Returns(
            turns, self.traffic, rows, pinged, soft=not self.is_model
        )
        self._return_cell = self.cell[rows]
        self._return_lane = self.cell_lane[self._return_cell]

    def cell_cost(self, layout: Layout, pings: Pings | None = None) -> Floats:
        """Each cell's input bill."""
        cells = len(self.cell_lane)
        cost = self._cell_cost[layout[self.cell_lane], np.arange(cells)]
        if pings is None and (layout >= AS_RECORDED).all():
            return np.asarray(cost)
        if pings is None:
            reads = self.read_cost(layout, np.zeros(len(self.returns)))
        else:
            sent, spacing = self.pings_sent(layout, pings)
            cost += np.bincount(
                self.cell[self.pauses["row"]], sent * self.pauses["ping_cost"], cells
            )
            pinged = sent * spacing
            reads = self.read_cost(
                layout, self.at_returns(pinged), self._since_ping(pinged)
            )
        return np.asarray(cost + np.bincount(self._return_cell, reads, cells))

    def _since_ping(self, pinged: Floats) -> Any:
        """Seconds from anyone's last ping of each shared layer to each return.

        `pinged` is how long each pause is pinged. The result is negative while the
        pings go on. Only an application's pings are followed to other conversations.
        """
        shared, rows = self.turns.shared, self.pauses["row"].to_numpy()
        pinging = (pinged > 0) & shared.application[rows]
        if not pinging.any():
            return NEVER_PINGED
        seconds = shared.time / 1e6
        until = np.full(len(seconds), -np.inf)
        until[rows[pinging]] = (seconds[rows] + pinged)[pinging]
        in_order = pd.Series(until[shared.order], shared.order)
        since = []
        for key in (shared.group, shared.prefix):
            layer = key[shared.order]
            earlier = in_order.groupby(layer).shift(fill_value=-np.inf)
            latest = earlier.groupby(layer).cummax().sort_index().to_numpy()
            since.append((seconds - latest)[self.returns.rows])
        return since

    def by_session(self, cell_values: Floats) -> Floats:
        return np.bincount(self.cell_session, cell_values).astype(float)

    def cost(self, layout: Layout, pings: Pings | None = None) -> Floats:
        """Each session's input bill."""
        return self.by_session(self.cell_cost(layout, pings))

    def unread(self, layout: Layout) -> Floats:
        """Each session's tokens that would not have been read."""
        moved = self._unread(layout[self._return_lane], 0.0)
        recorded = self.turns.by_session(self.turns.context - self.turns["read"])
        return recorded + np.bincount(
            self.cell_session[self._return_cell], moved, len(recorded)
        )

    def pause_tier(self, layout: Layout) -> NDArray[np.intp]:
        """The tier of the entry that waits through each pause."""
        chosen = layout[self.pauses["lane"].to_numpy()]
        return np.where(chosen < AS_RECORDED, chosen, self.pauses["tier"].to_numpy())

    def pings_sent(self, layout: Layout, pings: Pings) -> tuple[Floats, Floats]:
        """How many pings each pause gets before it or the data ends, and how often."""
        spacing = pings.every * tiers.LIFETIMES[self.pause_tier(layout)]
        room = np.maximum(np.ceil(self.pauses["length"].to_numpy() / spacing) - 1, 0)
        return np.minimum(pings.limit, room), spacing

    def at_returns(self, pause_values: Floats) -> Floats:
        """Each pause's value, at the return that ends it; zero at the others."""
        ends = self.pauses["return"].to_numpy()
        return np.bincount(
            ends[ends >= 0], pause_values[ends >= 0], len(self.returns)
        ).astype(float)

    def read_cost(
        self, layout: Layout, pinged: Floats, since_ping: Any = NEVER_PINGED
    ) -> Floats:
        """What each return costs beyond its cost with the recorded read."""
        chosen = layout[self._return_lane]
        return self._unread(chosen, pinged, since_ping) * self._saving_per_read(chosen)

    def _unread(
        self, chosen: Layout, pinged: Any, since_ping: Any = NEVER_PINGED
    ) -> Floats:
        """How many fewer tokens than recorded each return reads in `chosen`."""
        returns, recorded = self.returns, chosen == AS_RECORDED
        tier = np.where(chosen < AS_RECORDED, chosen, returns.tier)
        last_ping = np.maximum(pinged, returns.pinged * recorded)
        alive, hot, shared = returns.outcomes(tier, last_ping, since_ping=since_ping)
        unread = returns.read - shared - alive * (hot - shared)
        warmed = (pinged > returns.pinged) | (since_ping[0] <= tiers.LIFETIMES[tier])
        return np.where(recorded & ~warmed, 0, unread)

    def layer_costs(
        self, tier: tiers.Tier | None, elsewhere: int | None = None
    ) -> Floats:
        """What each of the three layers of each return costs on `tier`, or uncached.

        A layer is read or written whatever the others' lifetimes, as long as longer
        ones come first, so a layout costs the sum of its layers. `elsewhere` is another
        seller's minimum length, and brings the standard prices with it.
        """
        turns, returns, rows = self.turns, self.returns, self.returns.rows
        context, plain = turns.context[rows], turns.prices.rate("uncached", rows)
        minimum = elsewhere or returns.minimum
        stored = context - self._tail(minimum, rows)
        if not elsewhere:
            stored = np.minimum(stored, turns.prices.rule("maximum", rows))
        ends = np.minimum(returns.sharing.ends, stored)
        ends = np.vstack([ends * (ends >= minimum), stored])
        read = tiers.READ * plain if elsewhere else turns.prices.rate("read", rows)

        # The cost of the prompt up to each layer's end, and from that each layer's own.
        if tier is None:
            costs = ends * plain
        elif tier == tiers.STORED:
            costs = ends * (read + self._rent(ends))
        else:
            position = tiers.TIERS.index(tier)
            alive, hot, shared = returns.outcomes(position, 0.0, elsewhere)
            hits = alive * ends.clip(max=hot) + (1 - alive) * ends.clip(max=shared)
            premium = (
                (tier.write - tiers.READ) * plain
                if elsewhere
                else self._saving_per_read(position)
            )
            costs = ends * read + (ends - hits) * premium
        costs[2] += (context - stored) * plain
        return np.diff(costs, axis=0, prepend=0)

    def _rent(self, ends: Floats) -> Floats:
        """Each return's share of what a token costs to store for the whole log."""
        prices, rows = self.turns.prices, self.returns.rows
        hours = np.ptp(microseconds(self.turns.rows["time"])) / 1e6 / HOUR
        rent = prices.rule("storage", rows) * hours / MILLION
        group, prefix = self.traffic.group[rows], self.traffic.prefix[rows]
        sharers = np.where(
            ends > ends[0], np.bincount(prefix)[prefix], np.bincount(group)[group]
        )
        return np.asarray((prices.rate("uncached", rows) + rent) / sharers)

    def _tail(self, minimum: Any, rows: Any = slice(None)) -> NDArray[np.int64]:
        """Tokens never cached: those past the last breakpoint, or in a short prompt."""
        turns, unmarked = self.turns, self.traffic.unmarked[rows]
        context, tail = (
            turns.context[rows],
            (turns["uncached"] * turns.marks_breakpoints)[rows],
        )
        return np.where(unmarked, context * (context < minimum), tail)

    def _find_cells(self) -> None:
        turns, flag = self.turns, self.turns.prices.flag
        tools, people = (
            turns.rows[name].cat.categories for name in ("tool", "contributor")
        )
        terms = [(rules.api, rules.lifetimes) for rules in on_sale.TABLE]
        same_terms = np.array([terms.index(pair) for pair in terms])[flag("rules")]
        shape = (len(people), len(tools), len(terms), 2, 2)
        codes = (
            turns["contributor"],
            turns["tool"],
            same_terms,
            self.subagent,
            flag("priced"),
        )
        lane, keys = pd.factorize(np.ravel_multi_index(codes, shape))
        person, tool, row, subagent, priced = np.unravel_index(keys, shape)
        sold = [on_sale.TABLE[no] for no in row]
        self.lanes = {
            "contributor": np.array(people, str)[person],
            "tool": np.array(tools, str)[tool],
            "rules": np.array(sold),
            "seller": np.array([rules.seller for rules in sold]),
            "subagent": subagent == 1,
            "priced": priced == 1,
        }
        cell, cells = pd.factorize(turns.session.astype(np.int64) * len(keys) + lane)
        self.lane, self.cell = lane.astype(np.int32), cell.astype(np.int32)
        self.cell_session, self.cell_lane = np.divmod(cells, len(keys))

    @cached_property
    def _writes_hidden(self) -> Mask:
        """Requests whose writes the log shows as uncached input.

        On their own tier they stay so.
        """
        return np.asarray(~self.turns.marks_breakpoints & ~self.traffic.off)

    @cached_property
    def _cell_cost(self) -> Floats:
        """Each cell's cost in every state of a layout, if no read changed."""
        turns, rate = self.turns, self.turns.prices.rate
        tail = self._tail(self.traffic.minimum)
        written = turns.context - turns["read"] - tail
        kept = turns["read"] * rate("read") + tail * rate("uncached")
        costs = []
        for position, tier in enumerate(tiers.TIERS):
            cost = kept + written * rate(f"write_{tier.name}")
            np.copyto(
                cost, turns.cost, where=self._writes_hidden & (turns.tier == position)
            )
            costs.append(np.bincount(self.cell, cost))
        recorded, plain = (
            np.bincount(self.cell, cost)
            for cost in (turns.cost, turns.context * rate("uncached"))
        )
        return np.array([*costs, recorded + self._ping_cost, plain])

    def _saving_per_read(self, chosen: Any) -> Floats:
        """What one more token read saves each return, in the states `chosen`."""
        turns, rows = self.turns, self.returns.rows
        own, recorded = turns.tier[rows], chosen == AS_RECORDED
        tier = np.where(chosen < AS_RECORDED, chosen, own)
        tier[(tier == own) & self._writes_hidden[rows]] = tiers.TIERS.index(
            tiers.AUTOMATIC
        )
        writes = turns.prices.cards[[f"write_{sold.name}" for sold in tiers.TIERS]]
        write = writes.to_numpy(float)[turns.prices.card[rows], tier] / MILLION
        cached = (chosen != NO_CACHE) & ~(recorded & turns.cache_off[rows])
        return np.asarray((write - turns.prices.rate("read", rows)) * cached)

    @cached_property
    def pauses(self) -> pd.DataFrame:
        """Each silence in which a ping could be sent, even after a chain's end.

        `length` runs to the next request (`return`), or else to the end of the
        contributor's data.
        """
        turns = self.turns
        last = np.roll(turns.first, -1)
        rows = np.flatnonzero(last | np.roll(turns.gap > SHORTEST_PAUSE, -1))
        last, after = last[rows], (rows + 1) % len(turns)
        time = microseconds(turns.rows["time"])
        end = np.zeros(len(turns.rows["contributor"].cat.categories), np.int64)
        np.maximum.at(end, turns["contributor"][rows], time[rows])
        left = (end[turns["contributor"][rows]] - time[rows]) / 1e6
        # A reply that calls a tool shows as much when it ends, so this is known as the
        # pause begins.
        by_tool = turns.equals("trigger", "tool")
        on_tool = ~last & by_tool[after]
        # No request tells what a last pause waited on, and a rule must not learn that
        # tools always return. An interrupted tool call counts as waiting on a person.
        on_tool[
            np.flatnonzero(last & ~self.subagent[rows])[ONE_END_IN - 1 :: ONE_END_IN]
        ] = by_tool.any()
        columns = {
            "row": rows,
            "session": turns.session[rows],
            "lane": self.lane[rows],
            "tier": turns.tier[rows],
            "length": np.where(
                last, np.inf if self.is_model else left, turns.gap[after]
            ),
            "return": np.where(last, -1, np.searchsorted(self.returns.rows, after)),
            "wait": np.where(on_tool, 0, 1 + self.subagent[rows]),
            "context": turns.context[rows],
            "ping_cost": turns.context[rows] * turns.prices.rate("read", rows),
        }
        return pd.DataFrame(columns, copy=False)
