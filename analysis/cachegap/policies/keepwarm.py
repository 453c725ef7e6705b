"""Rules for how many keep-warm requests to send in a pause."""

import numpy as np

from cachegap import theory, tiers
from cachegap.arrays import Floats, Mask
from cachegap.replay import NO_CACHE, PING_AT, WAITS, Layout, Pings, Replay

# These are the agents' own settings.
AIDER_PINGS = 6
OPENCODE_SPACING, OPENCODE_SECONDS = 240.0, 1800.0
PI_MIN_SAVING = 0.05
PI_IDLE_RETURN = 0.15
PI_RUN_SECONDS, PI_IDLE_SECONDS = 3600.0, 1800.0
# Where reads are free, pings would never add up to a miss.
MAX_PINGS = 1000


def miss_in_pings(replay: Replay, layout: Layout) -> Floats:
    """The price of a miss after each pause, in pings."""
    prices = replay.turns.prices
    rows = replay.pauses["row"].to_numpy()
    write = np.choose(replay.pause_tier(layout), prices.write_rates(rows))
    read = np.maximum(prices.rate("read", rows), 1e-15)
    return theory.break_even_pings(write, read)


def _in_main_chain(replay: Replay) -> Mask:
    return ~replay.subagent[replay.pauses["row"]]


def ski_rental(replay: Replay, layout: Layout) -> Pings:
    """Ping until the pings have cost as much as a miss."""
    return Pings(np.floor(miss_in_pings(replay, layout) + 1e-9).clip(0, MAX_PINGS))


def one_ping(replay: Replay, layout: Layout) -> Pings:
    """One ping in each pause of a main chain."""
    return Pings(_in_main_chain(replay).astype(int))


def aider(replay: Replay, layout: Layout) -> Pings:
    """A fixed number of pings, five minutes apart."""
    return Pings(np.full(len(replay.pauses), AIDER_PINGS), every=1.0)


def opencode(replay: Replay, layout: Layout) -> Pings:
    """OpenCode's `warming`: every four minutes for half an hour, on main chains."""
    limit = np.where(_in_main_chain(replay), OPENCODE_SECONDS // OPENCODE_SPACING, 0)
    return Pings(limit, every=OPENCODE_SPACING / tiers.FIVE_MINUTES.lifetime)


def pi(replay: Replay, layout: Layout) -> Pings:
    """pi's `cacheWarming: "idle"`: ping while that is expected to save five cents."""
    running = replay.pauses["wait"] == WAITS.index("tool")
    chance = np.where(running, 1.0, PI_IDLE_RETURN)
    saving = (chance * miss_in_pings(replay, layout) - 1) * replay.pauses["ping_cost"]
    seconds = np.where(running, PI_RUN_SECONDS, PI_IDLE_SECONDS)
    spacing = PING_AT * tiers.LIFETIMES[replay.pause_tier(layout)]
    return Pings(np.where(saving >= PI_MIN_SAVING, seconds // spacing, 0))


def oracle(replay: Replay, layout: Layout) -> Pings:
    """The best pings for one who knows each gap.

    They come on the last second, only as often as pays, and never after a last request.
    """
    pauses = replay.pauses
    ends = pauses["return"].to_numpy()
    returns = ends >= 0
    cached = layout[pauses["lane"]] != NO_CACHE
    unlimited = Pings(np.where(returns & cached, np.inf, 0), every=1.0)
    needed, spacing = replay.pings_sent(layout, unlimited)
    # Soft expiry can make the last ping a bad buy.
    options = np.array([np.zeros_like(needed), np.maximum(needed - 1, 0), needed])
    costs = options * pauses["ping_cost"].to_numpy()
    for cost, sent in zip(costs, options, strict=True):
        read_cost = replay.read_cost(layout, replay.at_returns(sent * spacing))
        cost[returns] += read_cost[ends[returns]]
    return Pings(np.choose(costs.argmin(axis=0), options), every=1.0)
