"""Caching for traffic that is described and not logged, and arrives at random.

Rates are per second.
"""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from cachegap import theory
from cachegap.arrays import Floats
from cachegap.billing import on_sale, prices
from cachegap.billing.listing import Offer, listings
from cachegap.billing.models import plain_name
from cachegap.errors import InputError
from cachegap.formatting import HOUR, short
from cachegap.policies import layouts
from cachegap.table import assemble
from cachegap.tiers import READ, STORED, Tier


def break_even_gap(tier: Tier, read: float = READ) -> float:
    """The mean gap, in seconds, below which caching a shared prefix pays."""
    return float(-tier.lifetime / np.log(theory.break_even_miss_rate(tier.write, read)))


@dataclass(frozen=True)
class Described:
    """Conversations that start at random, so that `rate` requests arrive each second.

    Every prompt begins with `shared_tokens`, and then `tenant_tokens` of one of
    `tenants` equally busy tenants. Each of `turns` requests adds `turn_tokens`, an
    exponential `turn_gap` after the last.
    """

    rate: float
    shared_tokens: int
    turns: int = 1
    turn_tokens: int = 500
    turn_gap: float = 60.0
    tenants: int = 1
    tenant_tokens: int = 0

    @property
    def ends(self) -> tuple[int, int]:
        """Where the two shared layers end."""
        return self.shared_tokens, self.shared_tokens + self.tenant_tokens

    @property
    def contexts(self) -> Floats:
        """The size of each of a conversation's prompts."""
        return self.ends[1] + self.turn_tokens * np.arange(1.0, self.turns + 1)

    def sizes(self, rules: on_sale.Rules) -> Floats:
        """The tokens that each turn (columns) can cache in each layer (rows)."""
        ends = np.array(np.broadcast_arrays(*self.ends, self.contexts))
        ends = ends.clip(max=rules.maximum)
        # A layer that is too short has no breakpoint, and is cached with the next.
        return np.diff(ends * (ends >= rules.minimum), axis=0, prepend=0)

    def hits(self, sizes: Floats, lifetime: float) -> Floats:
        """How many of those tokens are read from the cache, on average."""
        # The chance that a turn has no live entry of its own. The first never has one.
        late = np.r_[1.0, np.full(self.turns - 1, np.exp(-lifetime / self.turn_gap))]
        # Another conversation keeps a layer warm for a lifetime, and through as much of
        # each of its gaps.
        covered = lifetime + self.turn_gap * (1 - late).sum()
        others = self.rate / self.turns * covered
        shared = sizes[0] * (1 - late * np.exp(-others))
        prefix = sizes[1] * (1 - late * np.exp(-others / self.tenants))
        return np.array([shared, prefix, np.r_[0, sizes[2, :-1]] * (1 - late)])


def plan(
    traffic: Described, model: str, overrides: prices.Overrides | None = None
) -> layouts.Choice:
    """Every layout that `model` allows, in today's dollars for one conversation."""
    rates = _rates(traffic, model, overrides or {})
    rules = on_sale.TABLE[rates.flag("rules")[0]]
    plain = rates.rate("uncached")

    def layer_costs(tier: Tier | None, elsewhere: int | None) -> Floats:
        moved = replace(rules, minimum=elsewhere or 0, maximum=np.inf)
        sizes = traffic.sizes(moved if elsewhere else rules)
        read = READ * plain if elsewhere else rates.rate("read")
        if tier is None:
            costs = sizes * plain
        elif tier == STORED:
            # Each tenant's cache holds its own copy of the shared layer.
            copies = traffic.tenants if sizes[1].any() else 1
            stored = np.diff([0, sizes[0, 0], copies * sizes[:2, 0].sum(), 0])[:, None]
            rent = rules.storage / prices.MILLION / HOUR / traffic.rate
            costs = sizes * read + stored * rent
        else:
            listed = rates.rate(f"write_{tier.name}")
            write = tier.write * plain if elsewhere else listed
            costs = sizes * write - traffic.hits(sizes, tier.lifetime) * (write - read)
        costs[2] += (traffic.contexts - sizes.sum(axis=0)) * plain
        return costs.sum(axis=1, keepdims=True)

    return layouts.Choice(layer_costs, rules, traffic.ends)


def _rates(
    traffic: Described, model: str, overrides: prices.Overrides
) -> prices.Prices:
    """The rates of each turn, since a long prompt can cost more for each token."""
    request = pd.DataFrame({"time": [pd.Timestamp.now("UTC")], "model": model})
    rows = assemble([request.assign(uncached=1)]).requests.iloc[[0] * traffic.turns]
    rates = prices.assign(rows, traffic.contexts.astype(np.int64), overrides)
    if not rates.flag("priced").all():
        raise InputError(
            f"No price list has the model “{short(model)}”. --prices can supply it."
        )
    (listing,) = listings([Offer(plain_name(model))])
    window = listing.window or on_sale.rules(model).window
    if traffic.contexts[-1] > window:
        raise InputError(
            f"The last prompt would have {traffic.contexts[-1]:,.0f} tokens, and"
            f" {short(model)} takes at most {window:,}."
        )
    return rates
