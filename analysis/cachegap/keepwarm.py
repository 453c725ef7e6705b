"""Rules for how many keep-warm requests to send in a pause, from fixed ones to an oracle."""

from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from cachegap import gaps, theory, tiers
from cachegap.bootstrap import divide
from cachegap.replay import NO_CACHE, PING_AT, WAITS, Floats, Pings, Replay
from cachegap.resources import ROOT

Layout = NDArray[np.intp]
# No rule sends more: one miss pays for 49 pings at the lowest read price on the 5-minute tier.
MAX_PINGS = 50
THERMOS_PINGS, THERMOS_WINDOW = 4, 540.0
AIDER_PINGS = 6
PI_MIN_SAVING, PI_IDLE_RETURN, PI_RUN_SECONDS, PI_IDLE_SECONDS = 0.05, 0.15, 3600.0, 1800.0
# The prior counts for this many pauses at each step.
PRIOR_PAUSES = 20.0
LARGE_CONTEXT = 100_000
# Sessions between two cuts are scored with a rule learnt from those before the first.
CUTS = (0.0, 0.125, 0.25, 0.5, 1.0)


def miss_in_pings(replay: Replay, layout: Layout) -> Floats:
    """The price of a miss after each pause, in pings."""
    rate, rows = replay.turns.prices.rate, replay.pauses["row"].to_numpy()
    writes = np.array([rate(f"write_{tier.name}", rows) for tier in tiers.TIERS])
    write = writes[replay.tier_in(replay.pauses, layout), np.arange(len(rows))]
    return np.asarray(theory.break_even_pings(write, np.maximum(rate("read", rows), 1e-15)))


def ski_rental(replay: Replay, layout: Layout) -> Pings:
    """Ping until the pings have cost as much as a miss."""
    return Pings(np.floor(miss_in_pings(replay, layout) + 1e-9).clip(0, 1000))


def aider(replay: Replay, layout: Layout) -> Pings:
    return Pings(np.full(len(replay.pauses), AIDER_PINGS), every=1.0)


def pi(replay: Replay, layout: Layout) -> Pings:
    """pi with `cacheWarming: "idle"`: ping while the expected saving is worth five cents."""
    running = replay.pauses["wait"].to_numpy() == WAITS.index("tool")
    chance = np.where(running, 1.0, PI_IDLE_RETURN)
    saving = (chance * miss_in_pings(replay, layout) - 1) * replay.pauses["ping_cost"].to_numpy()
    spacing = PING_AT * tiers.LIFETIMES[replay.tier_in(replay.pauses, layout)]
    return Pings(np.where(running, PI_RUN_SECONDS, PI_IDLE_SECONDS) // spacing * (saving >= PI_MIN_SAVING))


def thermos(replay: Replay, layout: Layout) -> Pings:
    """claude-thermos's defaults: ping the main chain, but only while one of its subagents is at work."""
    rows = replay.pauses["row"].to_numpy()
    time = gaps.microseconds(replay.turns.rows)
    # Laying the sessions end to end lets one search serve them all.
    seconds = (time - time.min()) / 1e6
    clock = seconds + replay.turns.session * (seconds.max() + 1e5)
    work = np.concatenate([[-np.inf], np.sort(clock[replay.subagent])])
    limit, active = np.zeros(len(rows)), ~replay.subagent[rows]
    for no in range(1, THERMOS_PINGS + 1):
        due = clock[rows] + no * PING_AT * tiers.FIVE_MINUTES.lifetime
        active &= due - work[np.searchsorted(work, due) - 1] <= THERMOS_WINDOW
        limit += active
    return Pings(limit)


def oracle(replay: Replay, layout: Layout) -> Pings:
    """Knows each gap: pings on the last second, exactly as often as pays, and never after a last request."""
    pauses = replay.pauses
    ends = pauses["return"].to_numpy()
    returns = ends >= 0
    needed, spacing = replay.pings_sent(layout, Pings(np.where(returns, np.inf, 0), every=1.0))
    needed[layout[pauses["lane"].to_numpy()] == NO_CACHE] = 0
    # Soft expiry can make the last ping a bad buy.
    options = np.array([0 * needed, np.maximum(needed - 1, 0), needed])
    costs = options * pauses["ping_cost"].to_numpy()
    for cost, sent in zip(costs, options, strict=True):
        warmed = np.zeros(len(replay.returns))
        warmed[ends[returns]] = (sent * spacing)[returns]
        cost[returns] += replay.read_cost(layout, warmed)[ends[returns]]
    return Pings(options[costs.argmin(axis=0), np.arange(len(needed))], every=1.0)


def life_table(replay: Replay, tier: tiers.Tier, among: NDArray[np.bool_], state: NDArray[Any], states: int) -> Floats:
    """Counts by state and ping number, over the pauses `among`, as three layers.

    Open: pauses in which that ping would be sent. Rescued: contexts that it alone would save.
    Stayed: pauses still open at the next ping. A pause cut off by the end of the data is censored: it
    counts only at pings whose outcome was seen.
    """
    pauses, returns = replay.pauses[among], replay.returns
    length, ends = pauses["length"].to_numpy(), pauses["return"].to_numpy()
    spacing = PING_AT * tier.lifetime
    sendable = np.ceil(length / spacing) - 1 - (ends < 0)
    needed = np.ceil((length - tier.lifetime) / spacing)
    gain = ((returns["hot"] - returns["shared_cold"]) * returns["linked"]).to_numpy()[ends] * (ends >= 0)

    def count(step: Floats, weights: Any = None) -> Floats:
        cell = state[among] * (MAX_PINGS + 2) + step.clip(0, MAX_PINGS + 1).astype(int)
        return np.bincount(cell, weights, states * (MAX_PINGS + 2)).reshape(states, -1).astype(float)

    def at_least(step: Floats) -> Floats:
        return count(step)[:, ::-1].cumsum(axis=1)[:, ::-1]

    rescued = count(needed, (gain / pauses["context"].to_numpy()).clip(0, 1))
    return np.array([at_least(sendable), rescued, at_least(sendable - (ends >= 0))])[:, :, 1:-1]


def hazards(counts: Floats, prior: Floats | None = None) -> Floats:
    """The chances that a ping rescues a context, and that the pause outlasts it, shrunk to `prior`."""
    if prior is None:
        return np.asarray(np.nan_to_num(divide(counts[1:], counts[0])))
    return np.asarray((counts[1:] + PRIOR_PAUSES * prior) / (counts[0] + PRIOR_PAUSES))


def net_cost(chances: Floats, miss: float) -> Floats:
    """By state, the expected cost in pings of giving up after 0, 1, 2... pings, against sending none."""
    rescue, stay = chances
    still_open = np.insert(stay[:, :-1], 0, 1, axis=1).cumprod(axis=1)
    return np.insert((still_open * (1 - rescue * miss)).cumsum(axis=1), 0, 0, axis=1)


def prior_table(priors: dict[str, Floats]) -> pd.DataFrame:
    index = pd.MultiIndex.from_product([list(priors), WAITS, range(1, MAX_PINGS + 1)], names=["tier", "wait", "ping"])
    rescue, stay = np.stack(list(priors.values()), axis=1)
    return pd.DataFrame({"rescue": rescue.ravel(), "stay": stay.ravel()}, index).reset_index()


@cache
def ensemble_priors() -> dict[str, Floats]:
    """`hazards` by tier and wait, as measured on the ensemble."""
    table = pd.read_csv(ROOT / "data" / "ensemble" / "pauses.csv")
    return {
        str(tier): rows[["rescue", "stay"]].to_numpy().T.reshape(2, len(WAITS), MAX_PINGS)
        for tier, rows in table.groupby("tier")
    }


@dataclass(frozen=True, eq=False)
class Learner:
    """Learns when to give up from the hazard of earlier pauses, told apart by `given`."""

    given: tuple[str, ...] = ("wait",)
    shrink: bool = True
    priors: dict[str, Floats] | None = None

    def __call__(self, replay: Replay, layout: Layout) -> Pings:
        """Each block of sessions gets a rule learnt only from the sessions before it."""
        session, turns = replay.pauses["session"].to_numpy(), replay.turns
        limit = np.zeros(len(session))
        cuts = (np.array(CUTS) * turns.sessions).astype(int)
        for begin, end in zip(cuts[:-1], cuts[1:], strict=True):  # noqa: RUF007
            if begin < end:
                block = (session >= begin) & (session < end)
                limit[block] = self.limits(replay, layout, session < begin, block)
        return Pings(limit)

    def limits(self, replay: Replay, layout: Layout, train: NDArray[np.bool_], apply: NDArray[np.bool_]) -> Floats:
        """The best number of pings for the pauses `apply`, judging by the pauses `train`."""
        state, _ = self._states(replay)
        tier, miss = replay.tier_in(replay.pauses, layout)[apply], miss_in_pings(replay, layout)[apply].round(1)
        limit = np.zeros(len(tier))
        for position in np.unique(tier[tier > 0]):
            chances = self.chances(replay, tiers.TIERS[position], train)
            for price in np.unique(miss[tier == position]):
                same = (tier == position) & (miss == price)
                limit[same] = net_cost(chances, price).argmin(axis=1)[state[apply][same]]
        return limit

    def chances(self, replay: Replay, tier: tiers.Tier, train: NDArray[np.bool_]) -> Floats:
        state, finer = self._states(replay)
        counts = life_table(replay, tier, train, state, len(WAITS) * finer)
        if not self.shrink:
            return hazards(counts)
        prior = (self.priors or ensemble_priors())[tier.name]
        by_wait = hazards(counts.reshape(3, len(WAITS), finer, -1).sum(axis=2), prior)
        return by_wait if finer == 1 else hazards(counts, by_wait.repeat(finer, axis=1))

    def _states(self, replay: Replay) -> tuple[NDArray[np.int64], int]:
        """Each pause's state, and how many states each wait is split into."""
        pauses = replay.pauses
        state, finer = pauses["wait"].to_numpy() * ("wait" in self.given), 1
        if "context" in self.given:
            state, finer = state * 2 + (pauses["context"].to_numpy() > LARGE_CONTEXT), finer * 2
        if "hour" in self.given:
            hour = gaps.microseconds(replay.turns.rows)[pauses["row"].to_numpy()] // 3_600_000_000 % 24
            state, finer = state * 4 + hour // 6, finer * 4
        return state, finer
