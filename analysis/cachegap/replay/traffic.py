"""Which requests are an application's, what they share, and what their log can show."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from cachegap import tiers
from cachegap.arrays import Floats, divide
from cachegap.billing.turns import BLOCK_TOKENS, Turns, previous
from cachegap.errors import InputError
from cachegap.schema import TEXT_DEFAULTS

# A conversation grows. Requests of which so many shrink, out of at least so many, are
# not one.
SHRINKING, ENOUGH_STEPS = 0.25, 20


class Traffic:
    """Arrays with a value for each request.

    An `application` places its own breakpoints, where an agent places them for its
    user. Requests of one `group` use one cache and begin alike, and those of one
    `prefix` do so for longer. A group of several prefixes is `labelled`, and a request
    with block hashes is `traced`. `shared_tokens` and `prefix_tokens` are the lengths
    as `stated`, or zero. The log says nothing about any entry where caching was `off`,
    and nothing about the conversation's where that was `unmarked` by a breakpoint.
    """

    def __init__(self, turns: Turns, shared_tokens: int | None = None) -> None:
        def label(name: str) -> NDArray[Any]:
            return (
                turns[name] if name in turns.rows else np.full(len(turns), -1, np.int8)
            )

        logged = "modelled" not in turns.rows
        self.minimum, self.traced = turns.prices.rule("minimum"), label("hash_ids") >= 0
        self.prefix_tokens = np.nan_to_num(label("prefix_tokens")).clip(0).astype(float)
        described = (label("prefix") >= 0) | self.traced | (self.prefix_tokens > 0)
        self.application = application = (
            turns.equals("tool", TEXT_DEFAULTS["tool"]) | described
        ) & logged
        opening = float(shared_tokens or 0) * logged
        self.shared_tokens = np.where(turns.context >= opening, opening, 0.0)
        if 2 * np.count_nonzero(turns.context < opening) > len(turns):
            raise InputError(
                f"Most prompts are shorter than the {opening:,.0f} tokens said to be"
                " shared."
            )

        # What an application is said to share is shared whoever sends it.
        self.stated = stated = described | (self.shared_tokens > 0)
        sender = turns["contributor"] * np.int64(2) + turns.equals("chain", "main")
        cache = (turns["model"], label("provider"), label("region"))
        self.group = _keys(
            *cache,
            turns["tool"],
            np.where(stated & application, -1, sender),
            self.shared_tokens,
        )
        # Without names, prefixes are told apart by their lengths.
        name = np.where(label("prefix") >= 0, label("prefix"), -1 - self.prefix_tokens)
        self.prefix = _keys(
            self.group, name, np.where(application, label("prefix_version"), -1)
        )
        one_of_each = np.unique(self.prefix, return_index=True)[1]
        self.labelled = np.bincount(self.group[one_of_each])[self.group] > 1

        self._read_breakpoints(turns)
        self._link(turns, stated)

    def _read_breakpoints(self, turns: Turns) -> None:
        """What was cached when the log was made, and on how long a lifetime at most."""
        self.off = (
            turns.cache_off & (self.application | turns.sold_by("anthropic"))
        ) | self.traced
        stored, marks = turns.context - turns["uncached"], turns.marks_breakpoints
        has_tail = self._share(turns["uncached"] > BLOCK_TOKENS, marks) > 0.5
        followed = self._share(stored > previous(stored), marks & turns.linked) > 0.5
        self.unmarked = self.off | (self.application & marks & has_tail & ~followed)
        self.longest_lifetime = np.zeros(len(turns))
        for tier in sorted(tiers.PAID, key=lambda tier: tier.lifetime):
            wrote = np.bincount(self.group, turns[f"write_{tier.name}"]) > 0
            self.longest_lifetime[wrote[self.group] & self.application] = tier.lifetime

    def _link(self, turns: Turns, stated: NDArray[np.bool_]) -> None:
        """Finds whether each request has the `same_opening` as the one before it.

        It is `linked` if it also continues from that one's end.

        A chain is `mingled` if it holds many conversations, as in a log without
        sessions.
        """
        unnamed = turns.equals("session", TEXT_DEFAULTS["session"])
        in_doubt = self.application & turns.linked & (self.unmarked | unnamed)
        growth = turns.context - previous(turns.context)
        # Where prompts are said to begin alike, equal sizes are no sign of one
        # conversation.
        stalls = np.where(stated, growth <= 0, growth < 0)
        enough = stated | (
            np.bincount(self.group, in_doubt)[self.group] >= ENOUGH_STEPS
        )
        self.mingled = in_doubt & enough & (self._share(stalls, in_doubt) > SHRINKING)
        relabelled = self.application & (self.prefix != previous(self.prefix))
        self.same_opening = ~(turns.changes("model") | self.mingled | relabelled)
        cut = in_doubt & self.unmarked & (growth < 0)
        self.linked = turns.linked & self.same_opening & ~self.traced & ~cut

    def _share(self, holds: NDArray[np.bool_], among: NDArray[np.bool_]) -> Floats:
        """For each request, how often something holds in its group's rows `among`."""
        shares = divide(
            np.bincount(self.group, holds & among), np.bincount(self.group, among)
        )
        return np.asarray(shares[self.group])


def _keys(*columns: NDArray[Any]) -> NDArray[np.intp]:
    """A number from 0 for each combination of values."""
    key = np.zeros(len(columns[0]), np.intp)
    for column in columns:
        if column.min() != column.max():
            codes, values = pd.factorize(column)
            key = pd.factorize(key * len(values) + codes)[0]
    return key
