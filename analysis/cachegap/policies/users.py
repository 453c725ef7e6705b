"""Whom to advise: one person on one agent and one seller's models."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from cachegap import tiers
from cachegap.arrays import Floats, Mask
from cachegap.billing import modelled
from cachegap.billing.on_sale import Rules
from cachegap.billing.turns import previous
from cachegap.replay import AS_RECORDED, NO_CACHE, Replay

# Every model caches a prompt of this size. A shorter one may just be too short.
SURELY_CACHEABLE = 4 * tiers.MINIMUM_TOKENS


@dataclass(frozen=True, eq=False)
class User:
    """The requests `rows` of a replay, which share their settings.

    `lacks` is what the data lacks for advice, if anything: `tokens`, `cache counts`,
    `provider` or `sessions`.
    """

    replay: Replay
    contributor: str
    tool: str
    seller: str
    rows: NDArray[np.intp]
    lacks: str | None

    @cached_property
    def cells(self) -> NDArray[np.int32]:
        """The user's cells of the replay, in the order of their sessions."""
        return np.unique(self.replay.cell[self.rows])

    @cached_property
    def subagent(self) -> Mask:
        """Which of `cells` are subagents'."""
        return self.replay.lanes["subagent"][self.replay.cell_lane[self.cells]]

    @property
    def has_both_kinds(self) -> bool:
        """Whether there are main chains and subagents."""
        return len(set(self.subagent)) == 2

    @cached_property
    def latest(self) -> int:
        """The row of the last request, of a main chain if there is one."""
        main = self.rows[~self.replay.subagent[self.rows]]
        rows = main if len(main) else self.rows
        return int(rows[self.replay.turns.rows["time"].iloc[rows].argmax()])

    @property
    def rules(self) -> Rules:
        """What is on sale for the model and host of the `latest` request."""
        lane = self.replay.lane[self.latest]
        return self.replay.lanes["rules"][lane]

    def by_session(self, cell_values: Floats) -> Floats:
        """The user's sums of something that is given for every cell."""
        session = pd.factorize(self.replay.cell_session[self.cells])[0]
        return np.bincount(session, cell_values[self.cells]).astype(float)


def users(replay: Replay) -> list[User]:
    """Everyone in the data."""
    turns = replay.turns
    stalled = ~turns.first & (turns.context <= previous(turns.context))
    # Requests without a session will do if they are one growing, cached conversation.
    jumbled = replay.traffic.mingled | (turns.sessionless & (turns.cache_off | stalled))
    missing = {
        "cache counts": turns["cache_unlogged"],
        "provider": ~turns.prices.flag("known"),
        "sessions": jumbled,
    }
    if replay.is_model:
        # Typical tokens are Claude Code's, and say nothing of another agent.
        typical = turns.rows["tool"].isin([modelled.TOOL, "claude-code"])
        missing = {"tokens": ~typical.to_numpy()}

    lanes = pd.DataFrame(replay.lanes).groupby(["contributor", "tool", "seller"])
    number = lanes.ngroup().to_numpy()[replay.lane]
    rows_of = pd.Series(number).groupby(number).indices
    everyone = []
    for no, (contributor, tool, seller) in enumerate(lanes.size().index):
        rows = np.asarray(rows_of[no])
        lacking = (name for name in missing if missing[name][rows].mean() > 0.5)
        lacks = next(lacking, None)
        everyone.append(User(replay, contributor, tool, seller, rows, lacks))
    return everyone


def cell_states(replay: Replay) -> NDArray[np.intp]:
    """The setting that wrote most of each cell's tokens; AS_RECORDED if none shows."""
    turns = replay.turns
    off = turns.cache_off & (turns.context > SURELY_CACHEABLE)
    written = np.where(off | ~turns.cache_off, turns.context - turns["read"], 0)
    state = np.where(off, NO_CACHE, turns.tier)
    tokens = np.zeros((len(replay.cell_lane), NO_CACHE + 1))
    np.add.at(tokens, (replay.cell, state), written)
    return np.where(tokens.any(axis=1), tokens.argmax(axis=1), AS_RECORDED)
