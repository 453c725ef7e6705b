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
# A ping is sent after this share of the lifetime, to arrive in good time.
PING_AT = 0.9
SHORTEST_PAUSE = PING_AT * tiers.LIFETIMES.min()
# What a pause waits on. `pauses["wait"]` holds a position in this.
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
            labelled = with_shared_tokens(logged.rows, shared_tokens)
            logged = replace(logged, rows=labelled)
        is_ping = logged["ping"] & ~logged.first
        self.turns = turns = logged.where(~is_ping) if is_ping.any() else logged
        # A model of bare gaps expires on the dot, and has no dates by which a pause
        # could be cut off.
        self.is_model = "modelled" in logged.rows
        self.subagent = ~turns.in_main_chain
        self.plain = turns.by_session(turns.context * turns.prices.rate("uncached"))
        self.traffic = traffic = Traffic(turns)
        self._find_cells()

        # Each ping belongs to the pause after the last real request before it.
        pings = np.flatnonzero(is_ping)
        last_real = pings - np.arange(len(pings)) - 1
        self._ping_cost = np.bincount(
            self.cell[last_real], logged.cost[pings], len(self.cell_lane)
        )
        pinged = np.bincount(last_real + 1, logged.gap[pings], len(turns) + 1)

        after_break = ~turns.linked | (turns.gap > SHORTEST_PAUSE)
        rows = np.flatnonzero(after_break | traffic.off | traffic.application)
        self.returns = Returns(
            turns, traffic, rows, pinged[rows].astype(float), soft=not self.is_model
        )
        self._return_cell = self.cell[rows]
        self._return_lane = self.cell_lane[self._return_cell]

    def cell_cost(self, layout: Layout, pings: Pings | None = None) -> Floats:
        """Each cell's input bill."""
        cells = len(self.cell_lane)
        cost = self._cell_cost[layout[self.cell_lane], np.arange(cells)]
        if pings is None and (layout >= AS_RECORDED).all():
            return cost
        if pings is None:
            reads = self.read_cost(layout, 0.0)
        else:
            sent, spacing = self.pings_sent(layout, pings)
            pause_cell = self.cell[self.pauses["row"]]
            cost += np.bincount(pause_cell, sent * self.pauses["ping_cost"], cells)
            pinged = sent * spacing
            since_ping = self._since_ping(pinged)
            reads = self.read_cost(layout, self.at_returns(pinged), since_ping)
        return cost + np.bincount(self._return_cell, reads, cells)

    def _since_ping(self, pinged: Floats) -> Any:
        """Seconds from anyone's last ping of each shared layer to each return.

        `pinged` is how long each pause is pinged. The result is negative while the
        pings go on. Only an application's pings are followed to other conversations.
        """
        shared = self.turns.shared
        rows = self.pauses["row"].to_numpy()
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
        recorded = self.turns.by_session(self.turns.context - self.turns["read"])
        lost = self._lost_reads(layout[self._return_lane], 0.0)
        session = self.turns.session[self.returns.rows]
        return recorded + np.bincount(session, lost, len(recorded))

    def pause_tier(self, layout: Layout) -> NDArray[np.intp]:
        """The tier of the entry that waits through each pause."""
        chosen = layout[self.pauses["lane"]]
        return np.where(chosen < AS_RECORDED, chosen, self.pauses["tier"])

    def pings_sent(self, layout: Layout, pings: Pings) -> tuple[Floats, Floats]:
        """How many pings each pause gets before it or the data ends, and how often."""
        spacing = pings.every * tiers.LIFETIMES[self.pause_tier(layout)]
        room = np.maximum(np.ceil(self.pauses["length"].to_numpy() / spacing) - 1, 0)
        return np.minimum(pings.limit, room), spacing

    def at_returns(self, pause_values: Floats) -> Floats:
        """Each pause's value, at the return that ends it; zero at the others."""
        ends = self.pauses["return"].to_numpy()
        ended = ends >= 0
        values = np.zeros(len(self.returns))
        values[ends[ended]] = pause_values[ended]
        return values

    def read_cost(
        self, layout: Layout, pinged: Any, since_ping: Any = NEVER_PINGED
    ) -> Floats:
        """What each return costs beyond its cost with the recorded read."""
        chosen = layout[self._return_lane]
        lost = self._lost_reads(chosen, pinged, since_ping)
        return lost * self._saving_per_read(chosen)

    def _lost_reads(
        self, chosen: Layout, pinged: Any, since_ping: Any = NEVER_PINGED
    ) -> Floats:
        """How many fewer tokens than recorded each return reads in `chosen`."""
        returns = self.returns
        recorded = chosen == AS_RECORDED
        tier = np.where(chosen < AS_RECORDED, chosen, returns.tier)
        last_ping = np.maximum(pinged, returns.pinged * recorded)
        alive, if_alive, if_expired = returns.outcomes(
            tier, last_ping, since_ping=since_ping
        )
        lost = returns.read - if_expired - alive * (if_alive - if_expired)
        warmed = (pinged > returns.pinged) | (since_ping[0] <= tiers.LIFETIMES[tier])
        return np.where(recorded & ~warmed, 0, lost)

    def layer_costs(
        self, tier: tiers.Tier | None, elsewhere: int | None = None
    ) -> Floats:
        """What each of the three layers of each return costs on `tier`, or uncached.

        A layer is read or written whatever the others' lifetimes, as long as longer
        ones come first, so a layout costs the sum of its layers. `elsewhere` is another
        seller's minimum length, and brings the standard prices with it.
        """
        prices = self.turns.prices
        returns = self.returns
        rows = returns.rows
        context = self.turns.context[rows]
        plain = prices.rate("uncached", rows)
        read = tiers.READ * plain if elsewhere else prices.rate("read", rows)

        minimum = elsewhere or returns.minimum
        stored = context - self._tail(minimum, rows)
        if not elsewhere:
            stored = np.minimum(stored, prices.rule("maximum", rows))
        ends = np.minimum(returns.sharing.ends, stored)
        ends = np.vstack([ends * (ends >= minimum), stored])

        # The cost of the prompt up to each layer's end, and from that each layer's own.
        if tier is None:
            costs = ends * plain
        elif tier == tiers.STORED:
            costs = ends * (read + self._rent(ends))
        else:
            position = tiers.TIERS.index(tier)
            alive, if_alive, if_expired = returns.outcomes(position, 0.0, elsewhere)
            hits = alive * ends.clip(max=if_alive)
            hits += (1 - alive) * ends.clip(max=if_expired)
            if elsewhere:
                premium = (tier.write - tiers.READ) * plain
            else:
                premium = self._saving_per_read(position)
            costs = ends * read + (ends - hits) * premium
        costs[2] += (context - stored) * plain
        return np.diff(costs, axis=0, prepend=0)

    def _rent(self, ends: Floats) -> Floats:
        """Each return's share of what a token costs to store for the whole log."""
        prices = self.turns.prices
        rows = self.returns.rows
        hours = np.ptp(microseconds(self.turns.rows["time"])) / 1e6 / HOUR
        rent = prices.rule("storage", rows) * hours / MILLION
        group, prefix = self.traffic.group[rows], self.traffic.prefix[rows]
        sharers = np.where(
            ends > ends[0], np.bincount(prefix)[prefix], np.bincount(group)[group]
        )
        return (prices.rate("uncached", rows) + rent) / sharers

    def _tail(self, minimum: Any, rows: Any = slice(None)) -> NDArray[np.int64]:
        """Tokens never cached: those past the last breakpoint, or in a short prompt."""
        turns = self.turns
        context = turns.context[rows]
        too_short = np.where(context < minimum, context, 0)
        past_breakpoint = (turns["uncached"] * turns.marks_breakpoints)[rows]
        return np.where(self.traffic.unmarked[rows], too_short, past_breakpoint)

    def _find_cells(self) -> None:
        """Numbers each request's `lane` and `cell`, and describes the `lanes`."""
        turns = self.turns
        people = turns.rows["contributor"].cat.categories
        tools = turns.rows["tool"].cat.categories
        # Models on the same terms share a lane, under the first rules that have them.
        terms = [(rules.api, rules.lifetimes) for rules in on_sale.TABLE]
        first_alike = np.array([terms.index(pair) for pair in terms])
        codes = (
            turns["contributor"],
            turns["tool"],
            first_alike[turns.prices.flag("rules")],
            self.subagent,
            turns.prices.flag("priced"),
        )
        shape = (len(people), len(tools), len(terms), 2, 2)
        lane, keys = pd.factorize(np.ravel_multi_index(codes, shape))
        person, tool, rules_no, subagent, priced = np.unravel_index(keys, shape)
        sold = [on_sale.TABLE[no] for no in rules_no]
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
        return ~self.turns.marks_breakpoints & ~self.traffic.off

    @cached_property
    def _cell_cost(self) -> Floats:
        """Each cell's cost in every state of a layout, if no read changed."""
        turns = self.turns
        rate = turns.prices.rate
        tail = self._tail(self.traffic.minimum)
        written = turns.context - turns["read"] - tail
        kept = turns["read"] * rate("read") + tail * rate("uncached")
        costs = []
        for position, tier in enumerate(tiers.TIERS):
            cost = kept + written * rate(f"write_{tier.name}")
            as_logged = self._writes_hidden & (turns.tier == position)
            np.copyto(cost, turns.cost, where=as_logged)
            costs.append(np.bincount(self.cell, cost))
        recorded = np.bincount(self.cell, turns.cost) + self._ping_cost
        plain = np.bincount(self.cell, turns.context * rate("uncached"))
        return np.array([*costs, recorded, plain])

    def _saving_per_read(self, chosen: Any) -> Floats:
        """What one more token read saves each return, in the states `chosen`."""
        prices = self.turns.prices
        rows = self.returns.rows
        logged_tier = self.turns.tier[rows]
        tier = np.where(chosen < AS_RECORDED, chosen, logged_tier)
        writes_free = (tier == logged_tier) & self._writes_hidden[rows]
        tier[writes_free] = tiers.TIERS.index(tiers.AUTOMATIC)
        writes = prices.cards[[f"write_{sold.name}" for sold in tiers.TIERS]]
        write = writes.to_numpy(float)[prices.card[rows], tier] / MILLION
        stays_off = (chosen == AS_RECORDED) & self.turns.cache_off[rows]
        cached = (chosen != NO_CACHE) & ~stays_off
        return (write - prices.rate("read", rows)) * cached

    @cached_property
    def pauses(self) -> pd.DataFrame:
        """Each silence in which a ping could be sent, even after a chain's end.

        `length` runs to the next request (`return`), or else to the end of the
        contributor's data.
        """
        turns = self.turns
        ends_chain = np.roll(turns.first, -1)
        rows = np.flatnonzero(ends_chain | np.roll(turns.gap > SHORTEST_PAUSE, -1))
        last = ends_chain[rows]
        after = (rows + 1) % len(turns)

        time = microseconds(turns.rows["time"])[rows]
        data_ends = pd.Series(time).groupby(turns["contributor"][rows]).transform("max")
        time_left = np.inf if self.is_model else (data_ends - time) / 1e6

        # A reply that calls a tool shows as much when it ends, so this is known as the
        # pause begins.
        by_tool = turns.equals("trigger", "tool")
        on_tool = ~last & by_tool[after]
        # No request tells what a last pause waited on, and a rule must not learn that
        # tools always return. An interrupted tool call counts as waiting on a person.
        main_ends = np.flatnonzero(last & ~self.subagent[rows])
        on_tool[main_ends[ONE_END_IN - 1 :: ONE_END_IN]] = by_tool.any()

        columns = {
            "row": rows,
            "session": turns.session[rows],
            "lane": self.lane[rows],
            "tier": turns.tier[rows],
            "length": np.where(last, time_left, turns.gap[after]),
            "return": np.where(last, -1, np.searchsorted(self.returns.rows, after)),
            "wait": np.where(on_tool, 0, 1 + self.subagent[rows]),
            "context": turns.context[rows],
            "ping_cost": turns.context[rows] * turns.prices.rate("read", rows),
        }
        return pd.DataFrame(columns, copy=False)
