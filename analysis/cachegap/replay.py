"""What the recorded requests would have cost on another tier, or with keep-warm requests.

The recorded reads are evidence, not noise: each request keeps its read unless the change of policy
moves the entry that it needed across the end of its life. Only requests after a pause, and those that
start a context, can be moved. The rest are summed once and repriced.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from cachegap import equal_turns, expiry, gaps, tiers
from cachegap.bootstrap import divide
from cachegap.turns import CHANGED, Turns, previous

Floats = NDArray[np.float64]
# Beside the positions in `tiers.TIERS`, a lane can be left as recorded or sent without caching.
AS_RECORDED, NO_CACHE = len(tiers.TIERS), len(tiers.TIERS) + 1
PING_AT = 0.9
SHORTEST_PAUSE = PING_AT * tiers.LIFETIMES.min()
WAITS = ("tool", "person", "parent")


@dataclass(frozen=True, eq=False)
class Pings:
    """Up to `limit` keep-warm requests in each of a replay's pauses, `every` so much of a lifetime."""

    limit: NDArray[Any]
    every: float = PING_AT


class Replay:
    """A lane is the requests of one agent, seller and kind of chain; a policy gives each lane a tier.

    `returns` has a row for each request whose read could change, and `pauses` one for each silence in
    which a ping could be sent, the one after a chain's last request included.
    """

    def __init__(self, turns: Turns) -> None:
        self.turns = turns
        # The equal-turn model expires on the dot, and has no dates by which a pause could be cut off.
        self.is_model = bool(turns.equals("tool", equal_turns.TOOL).all())
        self.subagent = ~turns.equals("chain", "main")
        key = (
            turns["tool"].astype(np.int32) * len(tiers.SELLERS) + turns.prices.flag("seller")
        ) * 2 + self.subagent
        lane, keys = pd.factorize(key)
        self.lane = lane.astype(np.int32)
        tool, seller = np.divmod(keys // 2, len(tiers.SELLERS))
        self.lanes = np.rec.fromarrays(
            [
                np.array(turns.rows["tool"].cat.categories, str)[tool],
                np.array(tiers.SELLERS)[seller],
                keys % 2 == 1,
            ],
            names="tool,seller,subagent",
        )
        self.plain = turns.by_session(turns.context * turns.prices.rate("uncached"))
        self._sum_recorded_reads()
        self._find_returns()

    def cost(self, layout: NDArray[np.intp], pings: Pings | None = None) -> Floats:
        """Each session's input bill with each lane on the tier in `layout`."""
        fixed = self._cell_cost[layout[self._cell_lane], np.arange(len(self._cell_lane))]
        cost = np.bincount(self._cell_session, fixed, self.turns.sessions).astype(float)
        returns, warmed = self.returns, np.zeros(len(self.returns))
        if pings is not None:
            sent, spacing = self.pings_sent(layout, pings)
            cost += np.bincount(self.pauses["session"], sent * self.pauses["ping_cost"], len(cost))
            ends = self.pauses["return"].to_numpy()
            warmed[ends[ends >= 0]] = (sent * spacing)[ends >= 0]
        return cost + np.bincount(returns["session"], self.read_cost(layout, warmed), len(cost))

    def unread(self, layout: NDArray[np.intp]) -> Floats:
        """Each session's tokens that would not have been read."""
        moved = self.reads(layout, np.zeros(len(self.returns))) - self.returns["read"].to_numpy()
        recorded = self.turns.by_session(self.turns.context - self.turns["read"])
        return recorded - np.bincount(self.returns["session"], moved, len(recorded))

    def pings_sent(self, layout: NDArray[np.intp], pings: Pings) -> tuple[Floats, Floats]:
        """How many pings each pause gets before it ends or the data does, and their spacing."""
        spacing = pings.every * tiers.LIFETIMES[self.tier_in(self.pauses, layout)]
        room = np.maximum(np.ceil(self.pauses["length"].to_numpy() / spacing) - 1, 0)
        return np.minimum(pings.limit, room), spacing

    @staticmethod
    def tier_in(table: pd.DataFrame, layout: NDArray[np.intp]) -> NDArray[np.intp]:
        """The tier of the entry behind each of `returns` or `pauses`."""
        chosen = layout[table["lane"].to_numpy()]
        return np.where(chosen < AS_RECORDED, chosen, table["tier"].to_numpy())

    def reads(self, layout: NDArray[np.intp], warmed: Floats) -> Floats:
        """Each return's expected read, had its last ping come `warmed` seconds into the pause."""
        at = {name: column.to_numpy() for name, column in self.returns.items()}
        lifetime = tiers.LIFETIMES[self.tier_in(self.returns, layout)]
        age = at["gap"] - warmed
        chance = self._alive(age - lifetime)
        # What was seen says how long this entry outstayed its lifetime: at least so long, or at most.
        then = at["chance"]
        alive = np.where(at["alive"], divide(np.minimum(chance, then), then), divide(chance - then, 1 - then))
        alive = np.where(np.isnan(alive), np.where(at["alive"], 1.0, chance > then), alive).clip(0, 1)
        idle = np.where(at["same_model"], np.minimum(at["idle"], age), at["idle"])
        cold = np.where(idle <= lifetime, at["shared_warm"], at["shared_cold"])
        return np.asarray(cold + alive * at["linked"] * (np.maximum(at["hot"], cold) - cold))

    def read_cost(self, layout: NDArray[np.intp], warmed: Floats) -> Floats:
        """What each return costs beyond its cost with the recorded read."""
        chosen = layout[self.returns["lane"].to_numpy()]
        saving = self._saving_per_read[chosen, np.arange(len(chosen))]
        return np.asarray((self.returns["read"].to_numpy() - self.reads(layout, warmed)) * saving)

    def _alive(self, overdue: Floats) -> Floats:
        chance = np.ones(len(overdue))
        for seller, curve in self.expiry.items():
            late = (self._return_seller == tiers.SELLERS.index(seller)) & (overdue > 0)
            chance[late] = curve.alive(overdue[late]) if curve else 0.0
        return chance

    def _sum_recorded_reads(self) -> None:
        """The cost of each session's part of each lane, on each tier, if no read changed."""
        turns, rate = self.turns, self.turns.prices.rate
        cell, cells = pd.factorize(turns.session.astype(np.int64) * len(self.lanes) + self.lane)
        self._cell_session, self._cell_lane = np.divmod(cells, len(self.lanes))
        tail = turns["uncached"] * turns.marks_breakpoints
        written = turns.context - turns["read"] - tail
        kept = turns["read"] * rate("read") + tail * rate("uncached")
        costs = []
        for position, tier in enumerate(tiers.TIERS):
            cost = kept + written * rate(f"write_{tier.name}")
            np.copyto(cost, turns.cost, where=self._billed_as_logged & (turns.tier == position))
            costs.append(np.bincount(cell, cost))
        costs += [np.bincount(cell, turns.cost), np.bincount(cell, turns.context * rate("uncached"))]
        self._cell_cost = np.array(costs)

    @cached_property
    def _billed_as_logged(self) -> NDArray[np.bool_]:
        """Requests whose writes the log shows as uncached input. On their own tier they stay so."""
        return np.asarray(
            ~self.turns.marks_breakpoints & (~self.turns.cache_off | ~self.turns.sold_by("anthropic"))
        )

    def _find_returns(self) -> None:
        turns = self.turns
        seller = turns.prices.flag("seller")
        # Caching was off in these chains, so their reads of zero say nothing about any entry.
        off = turns.cache_off & ~self._billed_as_logged
        rows = np.flatnonzero(~turns.linked | (turns.gap > SHORTEST_PAUSE) | off)
        group = self._sharing_group()
        gap, read, reusable = turns.gap[rows], turns["read"][rows], turns.reusable[rows]
        off, tier, idle = off[rows], turns.tier_before[rows], _idle(turns, group)[rows]
        lifetime = tiers.LIFETIMES[tier]
        # A prefix that is known to have changed is beyond the help of any lifetime.
        shrank = turns.context[rows] < turns.context[rows - 1]
        relabelled = (turns.cause[rows] == CHANGED) & (gap > lifetime)
        late = turns.linked[rows] & (gap > lifetime) & ~off
        intact = read >= 0.9 * reusable
        linked = turns.linked[rows] & ~(late & ~intact & (shrank | relabelled))
        linked &= ~off | (reusable >= tiers.MINIMUM_TOKENS)
        alive = linked & ~off & (~late | intact)

        self._return_seller = seller[rows]
        self.expiry: dict[str, expiry.SoftExpiry | None] = {}
        for no in np.unique(self._return_seller):
            seen = late & linked & (self._return_seller == no)
            name = tiers.SELLERS[no]
            self.expiry[name] = (
                None if self.is_model else expiry.fit((gap - lifetime)[seen], alive[seen], expiry.USUAL[name])
            )

        # Without its own entry, a request reads the prefix that it shares with other chains, if warm.
        warm = idle <= lifetime
        room = np.where(turns.first[rows], turns.context[rows], reusable)
        evidence = ~alive & ~off
        usual = [
            np.minimum(_usual_read(read, group[rows], evidence & (warm == state)), room)
            for state in (True, False)
        ]
        if_warm = np.where(
            evidence,
            np.where(warm, read, np.maximum(read, usual[0])),
            np.minimum(usual[0], np.where(off, 0, read)),
        )
        if_cold = np.where(evidence & ~warm, read, np.minimum(usual[1], read))
        if_cold = np.where(
            evidence & warm, read * np.nan_to_num(divide(usual[1], usual[0])).clip(0, 1), if_cold
        )
        unchanged = self._unchanged_share()[turns["trigger"][rows]]
        self.returns = pd.DataFrame(
            {
                "row": rows,
                "session": turns.session[rows],
                "lane": self.lane[rows],
                "tier": tier,
                "gap": gap,
                "idle": idle,
                "same_model": ~turns.changes("model")[rows],
                "read": read,
                "linked": linked,
                "alive": alive,
                "chance": np.where(off, 0, self._alive(gap - lifetime)),
                "hot": np.where(alive, read, np.maximum(unchanged * reusable, if_warm)),
                "shared_warm": if_warm,
                "shared_cold": if_cold,
            },
            copy=False,
        )
        self._price_reads(rows, off)

    def _price_reads(self, rows: NDArray[np.intp], off: NDArray[np.bool_]) -> None:
        turns = self.turns
        writes = np.array([turns.prices.rate(f"write_{tier.name}", rows) for tier in tiers.TIERS])
        own, each = turns.tier[rows], np.arange(len(rows))
        writes[own, each] = np.where(self._billed_as_logged[rows], writes[0], writes[own, each])
        saving = writes - turns.prices.rate("read", rows)
        self._saving_per_read = np.vstack([saving, saving[own, each] * ~off, np.zeros(len(rows))])

    def _sharing_group(self) -> NDArray[np.intp]:
        """Chains of one person, lane and model are taken to begin with the same tools and system prompt."""
        key = self.turns["contributor"].astype(np.int64) * len(self.lanes) + self.lane
        return pd.factorize(key * len(self.turns.rows["model"].cat.categories) + self.turns["model"])[0]

    def _unchanged_share(self) -> Floats:
        """By trigger, the share of a context that survives a pause too short to have expired it."""
        turns = self.turns
        paused = turns.linked & (turns.gap > 60) & (turns.gap <= tiers.LIFETIMES[turns.tier_before])
        rows = np.flatnonzero(paused & ~turns.cache_off)
        triggers = len(turns.rows["trigger"].cat.categories)
        lost, whole = (
            np.bincount(turns["trigger"][rows], part[rows], triggers) for part in (turns.lost, turns.reusable)
        )
        # Five imagined intact contexts keep a handful of pauses from deciding it.
        return np.asarray(1 - lost / (whole + 5 * turns.context.mean()))

    @cached_property
    def pauses(self) -> pd.DataFrame:
        """`length` runs to the next request (`return`), or else to the end of the contributor's data."""
        turns = self.turns
        last = np.roll(turns.first, -1)
        rows = np.flatnonzero(last | np.roll(turns.gap > SHORTEST_PAUSE, -1))
        last, after = last[rows], (rows + 1) % len(turns)
        time = gaps.microseconds(turns.rows)
        end = np.zeros(len(turns.rows["contributor"].cat.categories), np.int64)
        np.maximum.at(end, turns["contributor"][rows], time[rows])
        left = (end[turns["contributor"][rows]] - time[rows]) / 1e6
        # A reply that calls a tool shows as much when it ends, so this is known as the pause begins.
        on_tool = ~last & turns.equals("trigger", "tool")[after]
        return pd.DataFrame(
            {
                "row": rows,
                "session": turns.session[rows],
                "lane": self.lane[rows],
                "tier": turns.tier[rows],
                "length": np.where(last, np.inf if self.is_model else left, turns.gap[after]),
                "return": np.where(last, -1, np.searchsorted(self.returns["row"], after)),
                "wait": np.where(on_tool, 0, 1 + self.subagent[rows]),
                "context": turns.context[rows],
                "ping_cost": turns.context[rows] * turns.prices.rate("read", rows),
            },
            copy=False,
        )


def _idle(turns: Turns, group: NDArray[np.intp]) -> Floats:
    """Seconds since any chain of the same group last sent a request."""
    time = gaps.microseconds(turns.rows)
    order = np.lexsort((time, group))
    idle = np.empty(len(order))
    idle[order] = np.where(gaps.starts(group[order]), np.inf, (time[order] - previous(time[order])) / 1e6)
    return idle


def _usual_read(read: NDArray[Any], group: NDArray[np.intp], evidence: NDArray[np.bool_]) -> Floats:
    """For each row, how often its group's `evidence` rows read anything, times their median read if so."""
    seen = pd.Series(read[evidence], dtype=float)
    size = seen.where(seen > 0).groupby(group[evidence]).median() * (seen > 0).groupby(group[evidence]).mean()
    return size.reindex(group).fillna(0).to_numpy()
