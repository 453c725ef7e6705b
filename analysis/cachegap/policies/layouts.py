"""Where an application should put its breakpoints, and on which lifetimes.

A prompt has three layers: what all requests share, the rest of a tenant's prefix, and
the conversation. A *layout* gives each layer a lifetime, or leaves it uncached.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cache, cached_property
from itertools import combinations_with_replacement
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from cachegap import bootstrap
from cachegap.arrays import Floats, Mask, microseconds
from cachegap.billing import on_sale
from cachegap.billing.on_sale import Rules
from cachegap.billing.shared_prompt import FIRST_TOKEN_US
from cachegap.policies.comparison import RATIO, SAVING, side_by_side
from cachegap.replay import Replay
from cachegap.tiers import STORED, Tier

# A simpler layout is preferred unless it costs this much more.
NEGLIGIBLE = 0.005
# Conversations that share a prefix are not independent, so intervals resample stretches
# of time.
STRETCHES = 14
# Reads of one prefix have one length. A wider spread than this shows several.
ONE_LENGTH = 1.1
# The cost of each layer (rows) in each stretch. See `Replay.layer_costs`.
LayerCosts = Callable[[Tier | None, int | None], Floats]


class Breakpoints(NamedTuple):
    """A layout: the tier of the breakpoint that ends each layer, or None."""

    shared: Tier | None
    prefix: Tier | None
    conversation: Tier | None

    @property
    def name(self) -> str:
        """A short id. One lifetime on everything has that policy's name."""
        shared, prefix, conversation = (tier.name if tier else "none" for tier in self)
        if shared == conversation:
            return shared
        if shared == prefix and self.conversation:
            return f"prefix {prefix}, conversation {conversation}"
        if shared == prefix:
            return f"prefix {prefix} only"
        if self.conversation:
            return f"shared {shared}, the rest {conversation}"
        if self.prefix:
            return f"shared {shared}, prefix {prefix} only"
        return f"shared {shared} only"


@dataclass(frozen=True, eq=False)
class Choice:
    """What some traffic costs in each layout that a model's `rules` allow.

    `ends` are where the two shared layers usually end. Traffic that is `moved` to
    another seller pays the standard multiples of its input price.
    """

    layer_costs: LayerCosts
    rules: Rules
    ends: tuple[int, int]
    moved: bool = False

    @property
    def seller(self) -> str:
        return self.rules.seller

    def cost(self, layout: Breakpoints) -> Floats:
        """A layout's cost in each stretch of time."""
        elsewhere = self.rules.minimum if self.moved else None
        on_tiers = [self.layer_costs(tier, elsewhere) for tier in layout]
        return np.sum([costs[layer] for layer, costs in enumerate(on_tiers)], axis=0)

    @cached_property
    def plain(self) -> Floats:
        """The cost without caching."""
        return self.cost(Breakpoints(None, None, None))

    @cached_property
    def costs(self) -> dict[Breakpoints, Floats]:
        """Each allowed layout's cost."""
        return {layout: self.cost(layout) for layout in allowed(self.rules, self.ends)}

    @cached_property
    def best(self) -> Breakpoints:
        """The simplest layout of those that cost next to the least."""
        enough = (1 + NEGLIGIBLE) * min(map(self.ratio, self.costs))
        return next(layout for layout in self.costs if self.ratio(layout) <= enough)

    @cached_property
    def elsewhere(self) -> "list[Choice]":
        """The same traffic under each other seller's rules."""
        return [
            replace(self, rules=rules, moved=True)
            for rules in on_sale.LATEST.values()
            if rules.seller != self.seller
        ]

    def ratio(self, layout: Breakpoints | None = None) -> float:
        """A layout's cost over the cost without caching; by default the best's."""
        return float(self.costs[layout or self.best].sum() / self.plain.sum())


def allowed(rules: Rules, ends: tuple[int, int]) -> list[Breakpoints]:
    """The layouts that are on sale and that differ in effect, simplest first."""

    def differs(layout: Breakpoints) -> bool:
        """Whether the tier changes only at the end of a layer that can be cached."""
        if layout.shared != layout.prefix and not rules.minimum <= ends[0] < ends[1]:
            return False
        return layout.shared == layout.conversation or rules.minimum <= ends[1]

    if rules.seller == "other":
        # Writes are free, so the longest lifetime is never worse.
        longest = rules.lifetimes[-1]
        layouts = [Breakpoints(longest, longest, longest)]
        if rules.storage:
            layouts += [Breakpoints(STORED, prefix, None) for prefix in (STORED, None)]
    else:
        # Within a layout, longer lifetimes must come first.
        ordered = combinations_with_replacement([*reversed(rules.lifetimes), None], 3)
        layouts = [Breakpoints(*tiers) for tiers in ordered]
        # The fewest different tiers come first, and of those the shortest lifetimes.
        layouts.reverse()
        layouts.sort(key=lambda layout: len(set(layout)))
    return list(filter(differs, layouts))


@dataclass(frozen=True, eq=False)
class Application:
    """One application's `lanes` of a replay, and what they `paid` in each stretch.

    A log may leave open what is shared. Then `choice` takes it to be unshared,
    `if_shared` takes it to be shared as far as it can be, and `advised` is one of them.

    `settable` says that the user has fields to send for the advised layout, and
    `decides` that this advice replaces the choice of one lifetime. `doubts` names what
    to bear in mind: an `unknown` model, `unlogged` cache counts, `mingled`
    conversations, `unlabelled` prefixes, or requests that start `together`.
    """

    lanes: Mask
    paid: Floats
    choice: Choice
    if_shared: Choice | None
    advised: Choice
    settable: bool
    decides: bool
    doubts: set[str]

    def saving(self, resamples: int = bootstrap.RESAMPLES) -> Floats:
        """The share of the bill saved, and a range that covers both answers."""
        answers = filter(None, (self.advised, self.choice, self.if_shared))
        costs = np.column_stack([answer.costs[answer.best] for answer in answers])
        paid = self.paid[:, None]
        share = bootstrap.ratio(paid - costs, paid, resamples).clip(upper=1)
        return np.array([share["value"][0], share["low"].min(), share["high"].max()])

    def table(self, resamples: int = bootstrap.RESAMPLES) -> pd.DataFrame:
        """The columns of `Comparison.table` for each layout."""
        costs = np.column_stack(list(self.choice.costs.values()))
        paid = self.paid[:, None]
        ratio = bootstrap.ratio(costs, self.choice.plain, resamples)
        saving = bootstrap.ratio(paid - costs, paid, resamples)
        names = [layout.name for layout in self.choice.costs]
        return side_by_side(ratio, saving, names)

    def gain_if_shared(self, layout: Breakpoints) -> float:
        """How much less a layout costs if all that may be shared is."""
        if_shared = self.if_shared or self.choice
        return float(self.choice.cost(layout).sum() - if_shared.cost(layout).sum())


def spanning(
    table: pd.DataFrame, ratio_gain: Floats, saving_gain: Floats
) -> pd.DataFrame:
    """`table`, with intervals that also cover these gains of each row."""
    table = table.copy()
    for (value, low, high), shift in ((RATIO, -ratio_gain), (SAVING, saving_gain)):
        # A row that has no interval gets one from its value, if it shifts.
        start = table[value].where(shift != 0)
        table[low] = table[low].fillna(start) + shift.clip(max=0)
        table[high] = table[high].fillna(start) + shift.clip(min=0)
    table["low"] = table["low"].clip(lower=0)
    table["saving_high"] = table["saving_high"].clip(upper=1)
    return table


def applications(replay: Replay, cost: Floats | None = None) -> Iterator[Application]:
    """Each tool's traffic to one API, if it has more than one conversation.

    Savings are measured against each request's `cost`: by default, what was paid.
    """
    cost = replay.turns.cost if cost is None else cost
    traffic = replay.traffic
    starts = replay.turns.first | traffic.mingled | traffic.traced
    tools, sold = replay.lanes["tool"], replay.lanes["rules"]
    for tool, rules in dict.fromkeys(zip(tools, sold, strict=True)):
        lanes = (tools == tool) & (sold == rules)
        requests = lanes[replay.lane] & traffic.application
        if starts[requests].sum() >= 2:
            yield _application(replay, lanes, requests, cost)


def _application(
    replay: Replay, lanes: Mask, requests: Mask, cost: Floats
) -> Application:
    choice = advised = _replayed(replay, requests)
    if_shared = _most_shared(replay, requests, choice)
    # Unless the log shows conversations being read, one lifetime is no answer.
    unread = _mostly(replay.traffic.unmarked[requests]) or not any(choice.best)
    if if_shared and unread and not choice.ends[1]:
        advised = if_shared
    doubts = _doubts(replay, requests, advised)
    is_marked = advised.seller != "other" or advised.rules.api == "converse"
    settable = (is_marked or STORED in advised.best) and "unknown" not in doubts
    # An export without cache counts may well have caching on.
    is_sure = settable and "unlogged" not in doubts
    is_layered = len(set(choice.best)) > 1
    is_stated = replay.turns.shared.stated[requests].any()
    decides = is_stated or (is_sure and (unread or is_layered))
    paid = np.bincount(_stretches(replay, requests), cost[requests]).astype(float)
    return Application(
        lanes, paid, choice, if_shared, advised, settable, bool(decides), doubts
    )


def _mostly(holds: Mask) -> bool:
    return bool(holds.mean() > 0.5)


def _doubts(replay: Replay, requests: Mask, advised: Choice) -> set[str]:
    turns, traffic = replay.turns, replay.traffic
    reads = turns["read"][requests & turns.first & ~traffic.labelled & ~traffic.traced]
    low, high = np.quantile(reads[reads > 0], [0.1, 0.9]) if reads.any() else (0, 0)
    waits = np.diff(np.sort(microseconds(turns.rows["time"])[requests]))
    shares_in_vain = advised.ends[1] and not any(advised.best)
    holds = {
        "unknown": not _mostly(turns.prices.flag("known")[requests]),
        "unlogged": _mostly(turns["cache_unlogged"][requests]),
        "mingled": _mostly((traffic.mingled & ~traffic.traced)[requests]),
        "unlabelled": high > ONE_LENGTH * low,
        "together": shares_in_vain and np.median(waits) < FIRST_TOKEN_US,
    }
    return {name for name in holds if holds[name]}


def _stretches(replay: Replay, requests: Mask) -> NDArray[np.intp]:
    """Which of up to `STRETCHES` equal spans of time each request is in."""
    time = microseconds(replay.turns.rows["time"])[requests]
    length = np.ptp(time) // STRETCHES + 1
    return pd.factorize((time - time.min()) // length)[0]


def _replayed(replay: Replay, requests: Mask) -> Choice:
    """The choice for some `requests`, under the rules of their usual model."""
    returns = slice(None) if requests.all() else requests[replay.returns.rows]
    stretch = _stretches(replay, requests)

    @cache
    def layer_costs(tier: Tier | None, elsewhere: int | None) -> Floats:
        layers = replay.layer_costs(tier, elsewhere)
        return np.array([np.bincount(stretch, layer[returns]) for layer in layers])

    requests_by_rules = np.bincount(replay.turns.prices.flag("rules")[requests])
    rules = on_sale.TABLE[requests_by_rules.argmax()]
    if replay.traffic.traced[requests].any():
        # Block hashes do not name the prefixes that would have to be stored.
        rules = replace(rules, storage=0)
    shared, prefix = replay.returns.sharing.ends[:, returns]
    shared_end = _usual(shared[shared > 0])
    prefix_end = _usual(prefix[prefix > shared])
    return Choice(layer_costs, rules, (shared_end, max(shared_end, prefix_end)))


def _usual(tokens: NDArray[np.number]) -> int:
    return int(np.quantile(tokens, 0.5, method="higher")) if len(tokens) else 0


def _most_shared(replay: Replay, requests: Mask, known: Choice) -> Choice | None:
    """The choice if the layer that the log does not show is as long as it can be."""
    traffic = replay.traffic
    cacheable = (replay.turns.context >= traffic.minimum)[requests]
    if traffic.traced[requests].any() or cacheable.mean() < 0.5:
        return None
    turns = replay.turns if requests.all() else replay.turns.where(requests)
    shared, prefix = known.ends
    labelled = traffic.labelled[requests].any()
    is_stated = (turns.label("shared_tokens") >= 0).any()
    shared_tokens = None
    if labelled and prefix == shared and _mostly(traffic.unmarked[requests]):
        # Each named prefix may be as long as its shortest prompt.
        lengths = pd.Series(turns.context, dtype=float).where(cacheable)
        shortest = lengths.groupby(traffic.prefix[requests]).transform("min")
        turns = replace(turns, rows=turns.rows.assign(prefix_tokens=shortest))
    elif shared or is_stated or (prefix and not labelled):
        return None
    else:
        stated = replay.turns.shared.prefix_tokens[requests]
        shared_tokens = int(np.where(stated, stated, turns.context)[cacheable].min())
    return _replayed(Replay(turns, shared_tokens), np.ones(len(turns), bool))
