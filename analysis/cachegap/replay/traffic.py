"""Which requests are one conversation, and what their log can show of the cache."""

import numpy as np

from cachegap import tiers
from cachegap.arrays import Floats, Mask, divide
from cachegap.billing.turns import BLOCK_TOKENS, Turns, previous

# A conversation grows. Requests of which so many shrink, out of at least so many, are
# not one.
SHRINKING, ENOUGH_STEPS = 0.25, 20


class Traffic:
    """Arrays with a value for each request.

    A group (see `SharedPrompt`) of several prefixes is `labelled`. The log says nothing
    about any entry where caching was `off`, and nothing about the conversation's where
    that was `unmarked` by a breakpoint.
    """

    def __init__(self, turns: Turns) -> None:
        shared = turns.shared
        self.application, self.stated = shared.application, shared.stated
        self.group, self.prefix = shared.group, shared.prefix
        self.minimum, self.traced = turns.prices.rule("minimum"), shared.traced
        one_of_each = np.unique(self.prefix, return_index=True)[1]
        self.labelled = np.bincount(self.group[one_of_each])[self.group] > 1

        self._read_breakpoints(turns)
        self._link(turns, self.stated)

    def _read_breakpoints(self, turns: Turns) -> None:
        """What was cached when the log was made, and on how long a lifetime at most."""
        self.off = (
            turns.cache_off & (self.application | turns.sold_by("anthropic"))
        ) | self.traced
        stored, marks = turns.context - turns["uncached"], turns.marks_breakpoints
        has_tail = self._share(turns["uncached"] > BLOCK_TOKENS, marks) > 0.5
        followed = self._share(stored > previous(stored), marks & turns.linked) > 0.5
        ends_early = has_tail & ~followed
        if "breakpoints" in turns.rows:
            # Other sellers cache the conversation without being asked.
            logged = (turns["breakpoints"] >= 0) & turns.sold_by("anthropic")
            asked = turns.rows["breakpoints"].str.contains("conversation", na=False)
            ends_early = np.where(logged, ~asked.to_numpy(bool), ends_early)
        self.unmarked = self.off | (self.application & marks & ends_early)
        self.longest_lifetime = np.zeros(len(turns))
        for tier in sorted(tiers.PAID, key=lambda tier: tier.lifetime):
            wrote = np.bincount(self.group, turns[f"write_{tier.name}"]) > 0
            self.longest_lifetime[wrote[self.group] & self.application] = tier.lifetime

    def _link(self, turns: Turns, stated: Mask) -> None:
        """Finds whether each request has the `same_opening` as the one before it.

        It is `linked` if it also continues from that one's end.

        A chain is `mingled` if it holds many conversations, as in a log without
        sessions.
        """
        unnamed = turns.sessionless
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

    def _share(self, holds: Mask, among: Mask) -> Floats:
        """For each request, how often something holds in its group's rows `among`."""
        shares = divide(
            np.bincount(self.group, holds & among), np.bincount(self.group, among)
        )
        return np.asarray(shares[self.group])
