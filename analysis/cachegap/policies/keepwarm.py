"""Rules for how many keep-warm requests to send in a pause, from fixed ones to an
oracle.
"""

import numpy as np

from cachegap import theory, tiers
from cachegap.arrays import Floats
from cachegap.replay import NO_CACHE, PING_AT, WAITS, Layout, Pings, Replay

AIDER_PINGS = 6
OPENCODE_SPACING, OPENCODE_SECONDS = 240.0, 1800.0
PI_MIN_SAVING, PI_IDLE_RETURN = 0.05, 0.15
PI_RUN_SECONDS, PI_IDLE_SECONDS = 3600.0, 1800.0


def miss_in_pings(replay: Replay, layout: Layout) -> Floats:
    """The price of a miss after each pause, in pings."""
    prices, rows = replay.turns.prices, replay.pauses["row"].to_numpy()
    write = prices.write_rates(rows)[replay.pause_tier(layout), np.arange(len(rows))]
    return np.asarray(
        theory.break_even_pings(write, np.maximum(prices.rate("read", rows), 1e-15))
    )


def ski_rental(replay: Replay, layout: Layout) -> Pings:
    """Ping until the pings have cost as much as a miss."""
    return Pings(np.floor(miss_in_pings(replay, layout) + 1e-9).clip(0, 1000))


def one_ping(replay: Replay, layout: Layout) -> Pings:
    """One ping in each pause of a main chain."""
    return Pings(1 * ~replay.subagent[replay.pauses["row"].to_numpy()])


def aider(replay: Replay, layout: Layout) -> Pings:
    """A fixed number of pings, five minutes apart."""
    return Pings(np.full(len(replay.pauses), AIDER_PINGS), every=1.0)


def opencode(replay: Replay, layout: Layout) -> Pings:
    """OpenCode's `warming`: every four minutes for half an hour, on main chains."""
    main = ~replay.subagent[replay.pauses["row"].to_numpy()]
    return Pings(
        OPENCODE_SECONDS // OPENCODE_SPACING * main,
        OPENCODE_SPACING / tiers.FIVE_MINUTES.lifetime,
    )


def pi(replay: Replay, layout: Layout) -> Pings:
    """pi with `cacheWarming: "idle"`: ping while the expected saving is worth five
    cents.
    """
    running = replay.pauses["wait"].to_numpy() == WAITS.index("tool")
    chance = np.where(running, 1.0, PI_IDLE_RETURN)
    saving = (chance * miss_in_pings(replay, layout) - 1) * replay.pauses[
        "ping_cost"
    ].to_numpy()
    spacing = PING_AT * tiers.LIFETIMES[replay.pause_tier(layout)]
    return Pings(
        np.where(running, PI_RUN_SECONDS, PI_IDLE_SECONDS)
        // spacing
        * (saving >= PI_MIN_SAVING)
    )


def oracle(replay: Replay, layout: Layout) -> Pings:
    """Knows each gap: pings on the last second, exactly as often as pays, and never
    after a last request.
    """
    pauses = replay.pauses
    ends = pauses["return"].to_numpy()
    returns = ends >= 0
    needed, spacing = replay.pings_sent(
        layout, Pings(np.where(returns, np.inf, 0), every=1.0)
    )
    needed[layout[pauses["lane"].to_numpy()] == NO_CACHE] = 0
    # Soft expiry can make the last ping a bad buy.
    options = np.array([0 * needed, np.maximum(needed - 1, 0), needed])
    costs = options * pauses["ping_cost"].to_numpy()
    for cost, sent in zip(costs, options, strict=True):
        cost[returns] += replay.read_cost(layout, replay.at_returns(sent * spacing))[
            ends[returns]
        ]
    return Pings(options[costs.argmin(axis=0), np.arange(len(needed))], every=1.0)
