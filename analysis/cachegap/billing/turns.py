"""Each request beside the one before: what it could have read, and why it did not."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from cachegap import gaps, tiers
from cachegap.arrays import Floats, Mask, firsts
from cachegap.billing.prices import Overrides, Prices, assign
from cachegap.billing.shared_prompt import SharedPrompt
from cachegap.schema import INPUT, TEXT_DEFAULTS

CAUSES = ("new tokens", "expiry", "reset", "model switch", "changed prefix")
NEW, EXPIRY, RESET, SWITCH, CHANGED = range(len(CAUSES))
# Best-effort caches store whole blocks, so the end of a context is never read back.
BLOCK_TOKENS = 128
# Gaps, in seconds, that tell Claude's two lifetimes apart. In the ensemble they hit 3%
# of the time on the shorter, and 90% on the longer.
TELLING_GAP_FROM, TELLING_GAP_TO = 600, 3600
# A read of this share of the reusable tokens counts as a read of them all.
WHOLE_READ = 0.998


def context_size(rows: pd.DataFrame) -> NDArray[np.int64]:
    """Each request's input tokens, of all kinds."""
    total = np.zeros(len(rows), np.int64)
    for name in INPUT:
        total += rows[name].to_numpy()
    return total


def previous(values: NDArray[Any]) -> NDArray[Any]:
    """Each row's predecessor. It means nothing on the first row of a chain."""
    return np.roll(values, 1)


@dataclass(frozen=True, eq=False)
class Turns:
    """Requests with token counts, in chain order, and arrays derived from them."""

    rows: pd.DataFrame
    context: NDArray[np.int64]
    prices: Prices

    @classmethod
    def of(cls, requests: pd.DataFrame, overrides: Overrides | None = None) -> "Turns":
        """Price the requests that have any input, and leave out the rest."""
        context = context_size(requests)
        if not context.all():
            requests = requests[context > 0].reset_index(drop=True)
            context = context[context > 0]
        prices = assign(requests, context, overrides or {})
        if requests["write_unknown"].any():
            long_lived = cls(requests, context, prices)._outlive_five_minutes()
            if long_lived.any():
                prices = prices.with_hour_long_writes(long_lived)
        return cls(requests, context, prices)

    def _outlive_five_minutes(self) -> Mask:
        """Claude's writes of unlogged lifetime that a person's hits show are 1-hour."""
        unlabelled = (self["write_unknown"] > 0) & self.sold_by("anthropic")
        # A person's main chains and subagents may be on different lifetimes.
        group = self.user * 2 + self.in_main_chain
        in_range = (self.gap > TELLING_GAP_FROM) & (self.gap <= TELLING_GAP_TO)
        telling = self.linked & previous(unlabelled) & in_range
        read_half = 2 * self["read"] >= previous(self.context)
        # An application's other conversations keep most of its prompt warm, so only a
        # whole read tells.
        read_all = self["read"] >= WHOLE_READ * self.reusable
        hit = read_half & (read_all | ~self.equals("tool", "api"))
        hits = np.bincount(group, telling & hit)
        trials = np.bincount(group, telling)
        mostly_hits = (hits >= 2) & (2 * hits > trials)
        return unlabelled & mostly_hits[group]

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, column: str) -> NDArray[Any]:
        """A column of the request table; text comes as integer codes."""
        values = self.rows[column]
        if isinstance(values.dtype, pd.CategoricalDtype):
            values = values.cat.codes
        return values.to_numpy()

    def label(self, name: str) -> NDArray[Any]:
        """A column that the table may lack. A missing value is -1 or NaN."""
        return self[name] if name in self.rows else np.full(len(self), -1, np.int8)

    def where(self, keep: Mask) -> "Turns":
        """Only some of the requests."""
        kept = Prices(self.prices.cards, self.prices.card[keep])
        return Turns(self.rows[keep].reset_index(drop=True), self.context[keep], kept)

    def equals(self, column: str, value: str) -> Mask:
        return (self.rows[column] == value).to_numpy()

    def sold_by(self, seller: str) -> Mask:
        return self.prices.flag("seller") == tiers.SELLERS.index(seller)

    def any_in(self, column: str, holds: Mask) -> Mask:
        """Whether `holds` is true of any request with the same value in `column`."""
        return np.bincount(self[column], holds)[self[column]] > 0

    def changes(self, column: str) -> Mask:
        """Whether a request differs in `column` from the one before it in its chain."""
        return ~self.first & (self[column] != previous(self[column]))

    def relabelled(self, label: str) -> Mask:
        """Whether a request and the one before have different values of a label.

        Both must have the label.
        """
        if label not in self.rows:
            return np.zeros(len(self), bool)
        labelled = self[label] >= 0
        return self.changes(label) & labelled & previous(labelled)

    @cached_property
    def user(self) -> NDArray[np.intp]:
        """A number for each person's use of each agent."""
        agents = len(self.rows["tool"].cat.categories)
        return self["contributor"].astype(np.intp) * agents + self["tool"]

    @property
    def in_main_chain(self) -> Mask:
        """Whether a request is the conversation's own, and not a subagent's."""
        return self.equals("chain", TEXT_DEFAULTS["chain"])

    @property
    def sessionless(self) -> Mask:
        """Whether a request names no session."""
        return self.equals("session", TEXT_DEFAULTS["session"])

    @cached_property
    def first(self) -> Mask:
        """Whether a request begins its chain."""
        return firsts(self["chain_no"])

    @cached_property
    def gap(self) -> Floats:
        """Seconds since the chain's previous request began; infinite for its first."""
        return np.where(self.first, np.inf, gaps.steps(self.rows))

    @cached_property
    def session(self) -> NDArray[np.int32]:
        """Sessions numbered from 0 in order of their start, with no number left out."""
        return np.cumsum(firsts(self["session_no"]), dtype=np.int32) - 1

    @property
    def sessions(self) -> int:
        return int(self.session[-1]) + 1 if len(self) else 0

    @cached_property
    def linked(self) -> Mask:
        """Whether a request continues the previous one's context, on the same model."""
        return ~self.first & ~self["reset"] & ~self.changes("model")

    @cached_property
    def tier(self) -> NDArray[np.int8]:
        """The tier on which each request left its context.

        One that writes nothing keeps the last.
        """
        tier = self.prices.rule("default").astype(np.int8)
        tier[self.prices.flag("hour_long")] = tiers.TIERS.index(tiers.ONE_HOUR)
        shown = self.first | self.changes("model") | (self["write_unknown"] > 0)
        # Where a request writes two lifetimes, the end of its context has the shorter.
        for paid in reversed(tiers.PAID):
            wrote = self[f"write_{paid.name}"] > 0
            tier[wrote] = tiers.TIERS.index(paid)
            shown |= wrote
        return tier[np.maximum.accumulate(np.where(shown, np.arange(len(self)), 0))]

    @cached_property
    def tier_before(self) -> NDArray[np.int8]:
        """The tier of the entry that each request hoped to read."""
        return np.where(self.first, self.tier, previous(self.tier))

    @cached_property
    def past_lifetime(self) -> Mask:
        """Whether the gap outlasted that entry's lifetime."""
        return self.gap > tiers.LIFETIMES[self.tier_before]

    @property
    def written(self) -> NDArray[np.int64]:
        """The tokens that a request logged as written, on any lifetime."""
        return self.context - self["uncached"] - self["read"]

    @cached_property
    def wrote(self) -> Mask:
        """Whether a request logged a write to the cache."""
        return self.written > 0

    @property
    def long_enough(self) -> Mask:
        """Whether a prompt reaches its model's minimum for caching."""
        return self.context >= self.prices.rule("minimum")

    @cached_property
    def marks_breakpoints(self) -> Mask:
        """Whether `uncached` is a never-cached tail past the last breakpoint."""
        # Some gateways report Claude's writes as uncached input; a model never seen to
        # write is one.
        logs_writes = self.sold_by("anthropic") & self.any_in("model", self.wrote)
        return self.wrote | (logs_writes & (self["read"] > 0))

    @property
    def stored(self) -> NDArray[np.int64]:
        """The tokens of its context that a request leaves in the cache."""
        last_block = self.context % BLOCK_TOKENS
        tail = np.where(self.marks_breakpoints, self["uncached"], last_block)
        return self.context - tail

    @cached_property
    def cache_off(self) -> Mask:
        """Whether a request's chain made no use of a cache at all."""
        used = self.context > self["uncached"]
        # A best-effort cache logs no writes, so a lack of reads does not show that it
        # was off if other chains have some, or if a fault explains it.
        is_explained = self.has_fault & ~self["cache_unlogged"]
        was_on = self.any_in("model", used) | self.any_in("chain_no", is_explained)
        was_on &= ~self.sold_by("anthropic")
        return ~(self.any_in("chain_no", used) | was_on)

    @cached_property
    def has_fault(self) -> Mask:
        """Whether a request's body differs from an earlier one where it need not."""
        if "faults" not in self.rows:
            return np.zeros(len(self), bool)
        return (self["faults"] >= 0) & ~self.equals("faults", "none")

    @cached_property
    def shared(self) -> SharedPrompt:
        """What each request has in common with other conversations."""
        return SharedPrompt(self)

    @cached_property
    def opens(self) -> Mask:
        """Whether a request begins a conversation of an application that caches."""
        return self.first & self.shared.application & ~self.cache_off

    @cached_property
    def idle(self) -> Floats:
        """Seconds since the `reusable` tokens were last sent."""
        if not self.opens.any():
            return self.gap
        return np.where(self.opens, self.shared.idle, self.gap)

    @cached_property
    def reusable(self) -> NDArray[np.int64]:
        """Tokens that the previous request cached and this one sends again.

        For a request that `opens` a conversation, they are the shared prompt.
        """
        stored = self.stored
        reusable = np.where(self.first, 0, np.minimum(previous(stored), self.context))
        if self.opens.any():
            shared = np.minimum(self.shared.sent_before, stored)
            reusable[self.opens] = shared[self.opens]
        return reusable

    @cached_property
    def lost(self) -> NDArray[np.int64]:
        """Tokens not read for the reason in `cause`.

        The other unread tokens were new.
        """
        expected = np.where(self.cause == RESET, self.context, self.reusable)
        counted = ~self.cache_off & (self.cause != NEW)
        return np.maximum(expected - self["read"], 0) * counted

    @cached_property
    def cause(self) -> NDArray[np.int8]:
        """Why each request would lose tokens, as a position in `CAUSES`."""
        # Each line overrules those before it.
        cause = np.full(len(self), CHANGED, np.int8)
        cause[self.past_lifetime] = EXPIRY
        cause[self.relabelled("prefix_version")] = CHANGED
        cause[self.changes("model")] = SWITCH
        cause[self["reset"]] = RESET
        cause[self.first] = NEW
        missed_shared = self.opens & (self["read"] < self.reusable)
        # The shared prompt has the longest lifetime of those that a request writes.
        lifetime = tiers.LIFETIMES[self.tier]
        lifetime[self["write_1h"] > 0] = tiers.ONE_HOUR.lifetime
        # Its length is often an estimate, so a small shortfall shows no change.
        cause[missed_shared & (2 * self["read"] < self.reusable)] = CHANGED
        cause[missed_shared & (self.idle > lifetime)] = EXPIRY
        return cause

    @property
    def broke(self) -> Mask:
        """Whether a request lost tokens to a changed prefix."""
        return (self.cause == CHANGED) & (self.lost > 0)

    @cached_property
    def hit(self) -> Mask:
        """Whether a request read at least half of the previous one's context.

        The shared prompt is left out of both, since others keep that warm.
        """
        before = previous(self.context)
        shared = np.where(self.shared.tokens < before, self.shared.tokens, 0)
        return ~self.first & (2 * (self["read"] - shared) >= before - shared)

    @cached_property
    def cost(self) -> Floats:
        """Each request's input bill."""
        cost = np.zeros(len(self))
        for name in INPUT:
            if self[name].any():
                cost += self[name] * self.prices.rate(name)
        return cost

    @property
    def cost_with_output(self) -> Floats:
        """Each request's whole bill."""
        return self.cost + self["output"] * self.prices.rate("output")

    def by_session(self, values: NDArray[Any]) -> Floats:
        """The sum of `values` over each session's requests."""
        return np.bincount(self.session, values, self.sessions).astype(float)


def extra_cost(turns: Turns, rows: NDArray[np.intp]) -> Floats:
    """What the lost tokens of some requests cost beyond the price of reading them."""
    context = turns.context[rows]
    beyond = turns.cost[rows] - context * turns.prices.rate("read", rows)
    unread = context - turns["read"][rows]
    return beyond * turns.lost[rows] / unread
