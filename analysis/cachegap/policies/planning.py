"""Caching for traffic that is described and not logged: closed forms for arrivals at
random.

Rates are per second. The functions of one shared prefix take numbers or arrays.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from cachegap import formatting, theory, tiers
from cachegap.arrays import Floats
from cachegap.billing import on_sale, prices
from cachegap.billing.turns import Turns
from cachegap.errors import InputError
from cachegap.policies import layouts
from cachegap.table import assemble
from cachegap.tiers import READ, Tier


def prefix_cost_ratio(rate: Any, tier: Tier, read: float = READ) -> Any:
    """f for a prefix that requests send at a steady `rate`: it is cold with probability
    exp(-rate L).
    """
    return theory.cost_ratio(np.exp(-rate * tier.lifetime), tier.write, read)


def break_even_gap(tier: Tier, read: float = READ) -> float:
    """The mean seconds between requests below which caching a shared prefix on `tier`
    pays.
    """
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

    def layer_costs(
        self, lifetime: float, write: float, read: float, minimum: int
    ) -> Floats:
        """What each layer costs over one conversation, in uncached tokens."""
        contexts = self.contexts
        late = np.r_[1.0, np.full(self.turns - 1, np.exp(-lifetime / self.turn_gap))]
        # Another conversation keeps a layer warm for a lifetime, and through as much of
        # each of its gaps.
        covered = lifetime + self.turn_gap * (1 - late).sum()
        cold = late * np.exp(
            -self.rate / self.turns * covered / np.array([[1], [self.tenants]])
        )
        # A layer that is too short has no breakpoint, and is cached with the next.
        ends = np.array(self.ends) * (np.array(self.ends) >= minimum)
        shared = np.diff(ends, prepend=0) * theory.cost_ratio(cold, write, read).sum(
            axis=1
        )
        stored = np.where(contexts >= minimum, contexts - ends[1], 0)
        reread = (1 - late) * np.r_[0, stored[:-1]]
        conversation = (
            contexts - ends[1] + (write - 1) * stored - (write - read) * reread
        )
        return np.r_[shared, conversation.sum()]


def plan(
    traffic: Described, model: str, overrides: prices.Overrides | None = None
) -> layouts.Choice:
    """Every layout that `model` allows, at its cost in dollars per conversation at
    today's prices.
    """
    typical = {
        "time": [pd.Timestamp.now("UTC")],
        "model": model,
        "uncached": round(traffic.contexts.mean()),
    }
    card = Turns.of(
        assemble([pd.DataFrame(typical)]).requests, overrides
    ).prices.cards.iloc[0]
    if not card["priced"]:
        raise InputError(
            f"No price list has the model “{formatting.short(model)}”. --prices can"
            " supply it."
        )
    plain, minimum = card["uncached"], on_sale.TABLE[card["rules"]].minimum

    def layer_costs(tier: Tier | None, elsewhere: int | None) -> Floats:
        if tier is None:
            rules = 0.0, 1.0, 1.0, elsewhere or minimum
        elif elsewhere:
            rules = tier.lifetime, tier.write, READ, elsewhere
        else:
            rules = (
                tier.lifetime,
                card[f"write_{tier.name}"] / plain,
                card["read"] / plain,
                minimum,
            )
        return np.asarray(traffic.layer_costs(*rules)[:, None] * plain / prices.MILLION)

    return layouts.Choice(
        layer_costs, tiers.SELLERS[card["seller"]], traffic.ends, minimum
    )
