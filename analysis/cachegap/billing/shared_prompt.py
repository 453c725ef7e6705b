"""Which requests begin alike, for how many tokens, and when those were last sent.

A prompt has three layers: what every request begins with, what those of one `prefix`
add, and the conversation. The first two are the shared prompt.

A layer is shared only within one model, provider and region. Unless the data states
what is shared, it is also kept to one person's main chains, or subagents, on one agent.
"""

from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from cachegap import tiers
from cachegap.arrays import Floats, Mask, microseconds
from cachegap.errors import InputError
from cachegap.schema import INPUT, TEXT_DEFAULTS

if TYPE_CHECKING:
    from cachegap.billing.turns import Turns

# An entry can be read only once the reply has begun, so requests that start together
# each pay for a write.
FIRST_TOKEN_US = 1_000_000


def with_shared_tokens(requests: pd.DataFrame, tokens: int | None) -> pd.DataFrame:
    """`requests`, labelled as all beginning with the same `tokens`, if given."""
    if tokens is None or "modelled" in requests:
        return requests
    context = requests[list(INPUT)].sum(axis=1)
    if (context[context > 0] < tokens).mean() > 0.5:
        raise InputError(
            f"Most prompts are shorter than the {tokens:,} tokens said to be shared."
        )
    return requests.assign(shared_tokens=float(tokens))


class SharedPrompt:
    """Arrays with a value for each request.

    An `application` places its own breakpoints, where an agent places them for its
    user. A request with block hashes is `traced`. `shared_tokens` and `prefix_tokens`
    are the lengths as `stated`, or zero.
    """

    def __init__(self, turns: "Turns") -> None:
        self._turns = turns
        self._logged = "modelled" not in turns.rows
        self.traced = turns.label("hash_ids") >= 0
        self.prefix_tokens = _stated_length(turns, "prefix_tokens")
        opening = _stated_length(turns, "shared_tokens")
        self.shared_tokens = np.where(turns.context >= opening, opening, 0.0)
        named = turns.label("prefix") >= 0
        described = named | self.traced | (self.prefix_tokens > 0)
        no_agent = turns.equals("tool", TEXT_DEFAULTS["tool"])
        self.application = (no_agent | described) & self._logged
        self.stated = described | (self.shared_tokens > 0)

    @cached_property
    def group(self) -> NDArray[np.intp]:
        """A number for the requests that use one cache and begin alike."""
        turns = self._turns
        sender = turns["contributor"] * np.int64(2) + turns.in_main_chain
        # What an application is said to share is shared whoever sends it.
        sender = np.where(self.stated & self.application, -1, sender)
        cache = (turns["model"], turns.label("provider"), turns.label("region"))
        return _keys(*cache, turns["tool"], sender, self.shared_tokens)

    @cached_property
    def prefix(self) -> NDArray[np.intp]:
        """A number for the requests of a group that go on alike for longer."""
        name, version = map(self._turns.label, ("prefix", "prefix_version"))
        # Without names, prefixes are told apart by their lengths.
        name = np.where(name >= 0, name, -1 - self.prefix_tokens)
        return _keys(self.group, name, np.where(self.application, version, -1))

    @cached_property
    def time(self) -> NDArray[np.int64]:
        """Microseconds. Modelled requests have no dates, and find the prompt warm."""
        return microseconds(self._turns.rows["time"]) * self._logged

    @cached_property
    def order(self) -> NDArray[np.intp]:
        """The requests in order of time."""
        return np.argsort(self.time, kind="stable")

    @cached_property
    def last_uses(self) -> list[tuple[Floats, NDArray[Any]]]:
        """`last_use` of each request's group, and of its prefix."""
        delay = FIRST_TOKEN_US * self.application
        keys = (self.group, self.prefix)
        return [last_use(key, self.time, self.order, delay) for key in keys]

    @property
    def group_idle(self) -> Floats:
        """Seconds since a request of the group was sent; infinite for its first."""
        return self.last_uses[0][0]

    @property
    def prefix_idle(self) -> Floats:
        """Seconds since the prefix was sent; infinite for its first request."""
        return self.last_uses[1][0]

    @cached_property
    def idle(self) -> Floats:
        """Seconds since its prefix was sent or, for a new prefix, its group's part."""
        return np.where(np.isinf(self.prefix_idle), self.group_idle, self.prefix_idle)

    @cached_property
    def tokens(self) -> Floats:
        """The length of the shared prompt: as stated, or as first requests read it."""
        read, first = self._turns["read"], self._turns.first
        warm = self.prefix_idle <= tiers.LIFETIMES[self._turns.tier]
        seen = self._usual_read(self.prefix, first & warm)
        seen = seen.fillna(self._usual_read(self.prefix, first & (read > 0)))
        tokens = np.where(self.prefix_tokens > 0, self.prefix_tokens, seen.fillna(0))
        return np.maximum(tokens, self._common)

    @cached_property
    def sent_before(self) -> Floats:
        """The tokens of the shared prompt that an earlier request could have cached."""
        sent = np.select(
            [np.isfinite(self.prefix_idle), np.isfinite(self.group_idle)],
            [self.tokens, self._common],
        )
        minimum = self._turns.prices.rule("minimum")
        return np.where(np.minimum(sent, self._turns.context) >= minimum, sent, 0)

    @cached_property
    def _common(self) -> Floats:
        """What all prefixes share: as stated, or as the first of a prefix reads it."""
        warm = self.group_idle <= tiers.LIFETIMES[self._turns.tier]
        telling = self._turns.first & warm & np.isinf(self.prefix_idle)
        seen = self._usual_read(self.group, telling).fillna(0)
        return np.where(self.shared_tokens > 0, self.shared_tokens, seen)

    def _usual_read(self, key: NDArray[np.intp], among: Mask) -> "pd.Series[float]":
        """For each request, the median read of those `among` that have its key."""
        reads = pd.Series(self._turns["read"][among], dtype=float)
        return reads.groupby(key[among]).median().reindex(key).reset_index(drop=True)


def _stated_length(turns: "Turns", label: str) -> Floats:
    """The tokens that a label gives, or zero where it is missing."""
    return np.nan_to_num(turns.label(label)).clip(0).astype(float)


def last_use(
    key: NDArray[Any], time: NDArray[np.int64], order: NDArray[np.intp], delay: Any = 0
) -> tuple[Floats, NDArray[Any]]:
    """Seconds since each row's key was last used, and the row that used it.

    `order` sorts the rows by time. A use counts only once `delay` microseconds have
    passed. A key's first use gets infinity, and its own row.
    """
    n = len(order)
    old_enough = np.searchsorted(time[order], (time - delay)[order], "right")
    earlier = np.minimum(old_enough, np.arange(n))
    # NumPy sorts small integers faster.
    small_keys = key[order].astype(np.min_scalar_type(key.max(initial=0)))
    rank = np.argsort(small_keys, kind="stable")
    by_key = order[rank]
    # Laying the keys end to end lets one search serve them all.
    start = key[by_key] * np.int64(n)
    last = np.searchsorted(start + rank, start + earlier[rank]) - 1
    same_key = (last >= 0) & (start[last] == start)
    before = np.empty(n, np.intp)
    before[by_key] = np.where(same_key, by_key[last], by_key)
    seconds = (time - time[before]) / 1e6
    return np.where(before == np.arange(n), np.inf, seconds), before


def _keys(*columns: NDArray[Any]) -> NDArray[np.intp]:
    """A number from 0 for each combination of values."""
    key = np.zeros(len(columns[0]), np.intp)
    for column in columns:
        if (column != column[:1]).any():
            codes, values = pd.factorize(column)
            key = pd.factorize(key * len(values) + codes)[0]
    return key
