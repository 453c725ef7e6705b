"""Which requests are one conversation, and what their log can show of the cache."""

import numpy as np
from numpy.typing import NDArray

from cachegap import tiers
from cachegap.arrays import Floats, Mask, divide
from cachegap.billing import faults
from cachegap.billing.turns import BLOCK_TOKENS, Turns, previous

# A conversation grows. If over this share of a group's steps shrink, its chains each
# hold many conversations.
SHRINKING = 0.25
# With fewer steps, that share may be chance.
ENOUGH_STEPS = 20


def share_by(key: NDArray[np.intp], holds: Mask, among: Mask) -> Floats:
    """For each request, how often `holds` is true of those `among` with its key."""
    return divide(np.bincount(key, holds & among), np.bincount(key, among))[key]


class Traffic:
    """What a replay must know about each request, as one array for each fact.

    A group (see `SharedPrompt`) of several prefixes is `labelled`. The log says nothing
    about any entry where caching was `off`, and nothing about the conversation's where
    that was `unmarked` by a breakpoint.
    """

    def __init__(self, turns: Turns) -> None:
        shared = turns.shared
        self.application = shared.application
        self.traced = shared.traced
        self.group, self.prefix = shared.group, shared.prefix
        self.minimum = turns.prices.rule("minimum")
        _, first_of_prefix = np.unique(self.prefix, return_index=True)
        self.labelled = np.bincount(self.group[first_of_prefix])[self.group] > 1

        self._read_breakpoints(turns)
        self._link(turns)

    def _read_breakpoints(self, turns: Turns) -> None:
        """Finds what was cached in the log, and on how long a lifetime at most."""
        is_claude = turns.sold_by("anthropic")
        self.off = (turns.cache_off & (self.application | is_claude)) | self.traced

        # If the tail is long and the stored part stays put, no breakpoint follows the
        # conversation.
        marks = turns.marks_breakpoints
        stored = turns.context - turns["uncached"]
        has_tail = share_by(self.group, turns["uncached"] > BLOCK_TOKENS, marks) > 0.5
        grows = share_by(self.group, stored > previous(stored), marks & turns.linked)
        ends_early = has_tail & ~(grows > 0.5)
        if "breakpoints" in turns.rows:
            # Other sellers cache the conversation without being asked.
            logged = (turns["breakpoints"] >= 0) & is_claude
            asked = faults.has_breakpoint(turns, "conversation")
            ends_early = np.where(logged, ~asked, ends_early)
        self.unmarked = self.off | (self.application & marks & ends_early)

        self.longest_lifetime = np.zeros(len(turns))
        for tier in sorted(tiers.PAID, key=lambda tier: tier.lifetime):
            wrote = np.bincount(self.group, turns[f"write_{tier.name}"]) > 0
            self.longest_lifetime[wrote[self.group] & self.application] = tier.lifetime

    def _link(self, turns: Turns) -> None:
        """Finds whether each request has the `same_opening` as the one before it.

        It is `linked` if it also continues from that one's end. A chain is `mingled`
        if it holds many conversations, as in a log without sessions.
        """
        stated = turns.shared.stated
        in_doubt = self.application & turns.linked & (self.unmarked | turns.sessionless)
        growth = turns.context - previous(turns.context)
        # Where prompts are said to begin alike, equal sizes are no sign of one
        # conversation.
        stalls = np.where(stated, growth <= 0, growth < 0)
        often_stalls = share_by(self.group, stalls, in_doubt) > SHRINKING
        steps = np.bincount(self.group, in_doubt)[self.group]
        self.mingled = in_doubt & often_stalls & (stated | (steps >= ENOUGH_STEPS))

        relabelled = self.application & (self.prefix != previous(self.prefix))
        self.same_opening = ~(turns.changes("model") | self.mingled | relabelled)
        cut = in_doubt & self.unmarked & (growth < 0)
        self.linked = turns.linked & self.same_opening & ~self.traced & ~cut
