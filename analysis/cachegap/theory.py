"""The book's closed forms.

Each takes numbers or arrays, and the rational ones SymPy symbols too.
"""

from typing import Any

import numpy as np

from cachegap.tiers import FIVE_MINUTES, ONE_HOUR, READ, Tier

Value = Any


def cost_ratio(m: Value, write: Value, read: Value = READ) -> Value:
    """f: the input bill over the bill without caching."""
    return read + m * (write - read)


def break_even_miss_rate(write: Value, read: Value = READ) -> Value:
    """The miss rate at which caching costs as much as no caching."""
    return (1 - read) / (write - read)


def gamma(write: Value, read: Value = READ) -> Value:
    """The write surcharge over the read discount."""
    return (write - 1) / (1 - read)


def miss_rate(p: Value, n: Value) -> Value:
    """m for `n` equal turns, each of which misses with probability `p`."""
    return p + (1 - p) * 2 / (n + 1)


def shortest_paying_session(p: Value, write: float, read: float = READ) -> Value:
    """The fewest equal turns with f < 1; infinite where no session is long enough."""
    g = gamma(write, read)
    room = np.maximum(1 - np.asarray(p, dtype=float) * (1 + g), 0)
    with np.errstate(divide="ignore"):
        return np.floor(1 + 2 * g / room) + 1


def miss_probability(ttl: Value, weight: Value, slow: Value, fast: Value) -> Value:
    """The share of gaps longer than `ttl` in a mixture of two exponentials.

    `weight` is the slow one's.
    """
    return weight * np.exp(-ttl / slow) + (1 - weight) * np.exp(-ttl / fast)


def slow_gap_advantage(
    slow: Value, short: Tier = FIVE_MINUTES, long: Tier = ONE_HOUR
) -> Value:
    """g: what the longer tier saves on one slow gap, per token of context."""
    return _expiry_cost(short, slow) - _expiry_cost(long, slow)


def _expiry_cost(tier: Tier, slow: Value) -> Value:
    """A miss's extra price, times the chance that a slow gap outlasts the tier."""
    return (tier.write - READ) * np.exp(-tier.lifetime / slow)


def crossover_scale(short: Tier = FIVE_MINUTES, long: Tier = ONE_HOUR) -> float:
    """The slow scale beyond which the longer tier loses however long the session."""
    ratio = (long.write - READ) / (short.write - READ)
    return float((long.lifetime - short.lifetime) / np.log(ratio))


def best_scale(short: Tier = FIVE_MINUTES, long: Tier = ONE_HOUR) -> float:
    """The slow scale at which g is largest."""
    prices = (long.write - READ) / (short.write - READ)
    ratio = prices * long.lifetime / short.lifetime
    return float((long.lifetime - short.lifetime) / np.log(ratio))


def requests_for_longer_tier(
    weight: Value, slow: Value, short: Tier = FIVE_MINUTES, long: Tier = ONE_HOUR
) -> Value:
    """The session length past which the longer tier wins; infinite if it never does."""
    gain = np.maximum(weight * slow_gap_advantage(slow, short, long), 0)
    with np.errstate(divide="ignore", over="ignore"):
        return 1 + 2 * (long.write - short.write) / gain


def break_even_pings(write: Value, read: Value = READ) -> Value:
    """How many keep-warm requests cost as much as the miss that they avoid."""
    return (write - read) / read
