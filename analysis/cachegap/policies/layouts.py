"""Where an application should put its breakpoints, and on which lifetimes."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cache, cached_property
from itertools import combinations_with_replacement
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from cachegap import bootstrap, tiers
from cachegap.arrays import Floats, microseconds
from cachegap.replay import Replay
from cachegap.replay.sharing import FIRST_TOKEN_US
from cachegap.tiers import Tier

# A simpler layout is preferred unless it costs this much more.
NEGLIGIBLE = 0.005
# Conversations that share a prefix are not independent, so intervals resample stretches
# of time.
STRETCHES = 14
# The shortest prefix that each seller's latest models cache.
MINIMUM = {
    "openai": tiers.MINIMUM_TOKENS,
    "anthropic": 512,
    "other": tiers.MINIMUM_TOKENS,
}
# The cost of each layer (rows) in each stretch, on a tier or uncached. See
# `Replay.layer_costs`.
LayerCosts = Callable[[Tier | None, int | None], Floats]
RATIO, SAVING = ("cost_ratio", "low", "high"), ("saving", "saving_low", "saving_high")


class Breakpoints(NamedTuple):
    """The tier of the breakpoint that ends each layer of a prompt, or None for no
    breakpoint.
    """

    shared: Tier | None
    prefix: Tier | None
    conversation: Tier | None

    @property
    def name(self) -> str:
        """A short id. One lifetime on everything has that policy's name."""
        shared, prefix, conversation = (tier.name if tier else "none" for tier in self)
        if shared == conversation:
            return shared
        if shared == prefix:
            return f"prefix {prefix}" + (
                f", conversation {conversation}" if self.conversation else " only"
            )
        if self.conversation:
            return f"shared {shared}, the rest {conversation}"
        return f"shared {shared}" + (
            f", prefix {prefix} only" if self.prefix else " only"
        )


@dataclass(frozen=True, eq=False)
class Choice:
    """The layouts of one traffic under one seller's rules.

    `ends` are the usual ends of the shared layers.

    A choice that is `moved` to another seller has the standard read price.
    """

    layer_costs: LayerCosts
    seller: str
    ends: tuple[int, int]
    minimum: int
    moved: bool = False

    def cost(self, layout: Breakpoints) -> Floats:
        """A layout's cost in each stretch of time."""
        elsewhere = self.minimum if self.moved else None
        return np.sum(
            [self.layer_costs(tier, elsewhere)[no] for no, tier in enumerate(layout)],
            axis=0,
        )

    @cached_property
    def plain(self) -> Floats:
        """The cost without caching."""
        return self.cost(Breakpoints(None, None, None))

    @cached_property
    def costs(self) -> dict[Breakpoints, Floats]:
        """Each allowed layout's cost."""
        return {
            each: self.cost(each)
            for each in allowed(self.seller, self.ends, self.minimum)
        }

    @cached_property
    def best(self) -> Breakpoints:
        """The simplest layout of those that cost next to the least."""
        enough = (1 + NEGLIGIBLE) * min(map(self.ratio, self.costs))
        return next(layout for layout in self.costs if self.ratio(layout) <= enough)

    @cached_property
    def elsewhere(self) -> "list[Choice]":
        """The same traffic under each other seller's rules."""
        others = (seller for seller in MINIMUM if seller != self.seller)
        return [
            replace(self, seller=seller, minimum=MINIMUM[seller], moved=True)
            for seller in others
        ]

    def ratio(self, layout: Breakpoints | None = None) -> float:
        """A layout's cost over the cost without caching; by default the best's."""
        return float(self.costs[layout or self.best].sum() / self.plain.sum())


def allowed(seller: str, ends: tuple[int, int], minimum: int) -> list[Breakpoints]:
    """The layouts that differ and that a seller accepts, simplest first."""
    if seller == "other":
        return [Breakpoints(*[tiers.AUTOMATIC] * 3)]
    longest_first = [tier for tier in reversed(tiers.PAID) if tier.seller == seller]
    layouts = [
        Breakpoints(*each)
        for each in combinations_with_replacement([*longest_first, None], 3)
    ]
    return sorted(
        (
            layout
            for layout in reversed(layouts)
            # OpenAI takes one lifetime for a whole request.
            if (seller == "anthropic" or len(set(layout) - {None}) < 2)
            and (layout.shared == layout.prefix or minimum <= ends[0] < ends[1])
            and (layout.shared == layout.conversation or minimum <= ends[1])
        ),
        key=lambda layout: len(set(layout)),
    )


@dataclass(frozen=True, eq=False)
class Application:
    """The `lanes` of one application on one seller's models, and what was `paid` in
    each stretch of time.

    Where the log leaves open what is shared, `choice` takes it to be unshared and
    `if_shared` to be shared as far as it can be. If the application `decides`, a layout
    replaces the choice of one lifetime. `doubts` names what to bear in mind: an
    `unknown` model, `unlogged` cache counts, `mingled` conversations, `unlabelled`
    prefixes of several lengths, or requests that miss by starting `together`.
    """

    lanes: NDArray[np.bool_]
    paid: Floats
    choice: Choice
    if_shared: Choice | None
    advised: Choice
    decides: bool
    doubts: set[str]

    def saving(self, resamples: int = bootstrap.RESAMPLES) -> Floats:
        """The advised layout's saving as a share of what was paid, and a range that
        covers both answers.
        """
        best = [
            each.costs[each.best]
            for each in (self.advised, self.choice, self.if_shared)
            if each
        ]
        paid = self.paid[:, None]
        found = bootstrap.ratio(paid - np.column_stack(best), paid, resamples).clip(
            upper=1
        )
        return np.array([found["value"][0], found["low"].min(), found["high"].max()])

    def table(self, resamples: int = bootstrap.RESAMPLES) -> pd.DataFrame:
        """The columns of `Comparison.table` for each layout."""
        costs, paid = (
            np.column_stack(list(self.choice.costs.values())),
            self.paid[:, None],
        )
        ratio = bootstrap.ratio(costs, self.choice.plain[:, None], resamples).clip(
            lower=0
        )
        saving = bootstrap.ratio(paid - costs, paid, resamples).clip(upper=1)
        names = [each.name for each in self.choice.costs]
        return pd.DataFrame(np.hstack([ratio, saving]), names, [*RATIO, *SAVING])

    def gain_if_shared(self, layout: Breakpoints) -> float:
        """How much less a layout costs if all that may be shared is."""
        return float(
            (
                self.choice.cost(layout) - (self.if_shared or self.choice).cost(layout)
            ).sum()
        )


def spanning(
    table: pd.DataFrame, ratio_gain: Floats, saving_gain: Floats
) -> pd.DataFrame:
    """`table`, with intervals that still hold if each row's cost ratio and saving
    improve by so much.
    """
    table = table.copy()
    for (value, low, high), shift in ((RATIO, -ratio_gain), (SAVING, saving_gain)):
        for end, pick in ((low, np.minimum), (high, np.maximum)):
            table[end] = table[end].fillna(table[value].where(shift != 0)) + pick(
                shift, 0
            )
    return table.assign(
        low=table["low"].clip(lower=0), saving_high=table["saving_high"].clip(upper=1)
    )


def applications(replay: Replay) -> Iterator[Application]:
    """Each application that has more than one conversation."""
    turns, traffic = replay.turns, replay.traffic
    for tool, seller in sorted(
        set(zip(replay.lanes["tool"], replay.lanes["seller"], strict=True))
    ):
        lanes = (replay.lanes["tool"] == tool) & (replay.lanes["seller"] == seller)
        own = lanes[replay.cell_lane][replay.cell] & traffic.application
        if (own & (turns.first | traffic.mingled | traffic.traced)).sum() >= 2:
            yield _application(replay, lanes, own, _replayed(replay, own, str(seller)))


def _application(
    replay: Replay, lanes: NDArray[np.bool_], own: NDArray[np.bool_], choice: Choice
) -> Application:
    def mostly(holds: NDArray[np.bool_]) -> bool:
        return bool(holds[own].mean() > 0.5)

    turns, traffic = replay.turns, replay.traffic
    # Unless the log shows conversations being read, a choice of one lifetime is no
    # answer.
    unread = mostly(traffic.unmarked) or not any(choice.best)
    most = _most_shared(replay, own, choice)
    if_shared = (
        _replayed(most, np.ones(own.sum(), bool), choice.seller) if most else None
    )
    advised = if_shared if if_shared and unread and not choice.ends[1] else choice
    reads = turns["read"][
        own & turns.first & ~traffic.labelled & ~traffic.traced & (turns["read"] > 0)
    ]
    waits = np.diff(np.sort(microseconds(turns.rows["time"])[own]))
    holds = {
        "unknown": not mostly(turns.prices.flag("known")),
        "unlogged": mostly(turns["cache_unlogged"]),
        "mingled": mostly(traffic.mingled) and not mostly(traffic.traced),
        "unlabelled": (
            len(reads) and np.quantile(reads, 0.9) > 1.1 * np.quantile(reads, 0.1)
        ),
        "together": (
            np.median(waits) < FIRST_TOKEN_US
            and not any(advised.best)
            and advised.ends[1]
        ),
    }
    doubts = {name for name in holds if holds[name]}
    # An export that lacks the cache counts, and says nothing of what is shared, may
    # well have caching on.
    sure = choice.seller != "other" and not doubts & {"unknown", "unlogged"}
    decides = bool(
        traffic.stated[own].any() or (sure and (unread or len(set(choice.best)) > 1))
    )
    paid = np.bincount(_stretches(replay, own), turns.cost[own]).astype(float)
    return Application(lanes, paid, choice, if_shared, advised, decides, doubts)


def _stretches(replay: Replay, own: NDArray[np.bool_]) -> NDArray[np.intp]:
    time = microseconds(replay.turns.rows["time"])[own]
    return pd.factorize((time - time.min()) // (np.ptp(time) // STRETCHES + 1))[0]


def _replayed(replay: Replay, own: NDArray[np.bool_], seller: str) -> Choice:
    at, stretch = (
        slice(None) if own.all() else own[replay.returns.rows],
        _stretches(replay, own),
    )

    @cache
    def layer_costs(tier: Tier | None, elsewhere: int | None) -> Floats:
        return np.array(
            [
                np.bincount(stretch, layer[at])
                for layer in replay.layer_costs(tier, elsewhere)
            ]
        )

    shared, prefix = replay.returns.sharing.ends[:, at]
    usual, longer = _usual(shared[shared > 0]), _usual(prefix[prefix > shared])
    return Choice(
        layer_costs,
        seller,
        (usual, max(usual, longer)),
        _usual(replay.traffic.minimum[own]),
    )


def _usual(tokens: NDArray[np.number]) -> int:
    return int(np.quantile(tokens, 0.5, method="higher")) if len(tokens) else 0


def _most_shared(
    replay: Replay, own: NDArray[np.bool_], known: Choice
) -> Replay | None:
    """The requests `own`, with the layer that nothing shows as long as it can be."""
    traffic, (shared, prefix) = replay.traffic, known.ends
    labelled, cacheable = (
        traffic.labelled[own].any(),
        own & (replay.turns.context >= traffic.minimum),
    )
    if traffic.traced[own].any() or 2 * cacheable.sum() < own.sum():
        return None
    turns = replay.turns if own.all() else replay.turns.where(own)
    if labelled and prefix == shared and traffic.unmarked[own].mean() > 0.5:
        lengths = pd.Series(turns.context, dtype=float).where(cacheable[own])
        shortest = lengths.groupby(traffic.prefix[own]).transform("min")
        return Replay(
            replace(turns, rows=turns.rows.assign(prefix_tokens=shortest)),
            replay.shared_tokens,
        )
    if shared or replay.shared_tokens is not None or (prefix and not labelled):
        return None
    most = np.where(
        traffic.prefix_tokens > 0, traffic.prefix_tokens, replay.turns.context
    )[cacheable].min()
    return Replay(turns, int(most))
