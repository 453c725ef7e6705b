"""Whom to advise: one person's use of one agent, the settings that they had, and their
month.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from cachegap import bootstrap, tiers
from cachegap.arrays import Floats, microseconds
from cachegap.billing import modelled
from cachegap.billing.period import DAY_US
from cachegap.billing.turns import previous
from cachegap.policies.policy import Policy
from cachegap.replay import AS_RECORDED, NO_CACHE, Replay
from cachegap.schema import TEXT_DEFAULTS

# Fewer days than `FEW_DAYS` are a poor guide to a month.
MONTH_DAYS, FEW_DAYS = 30, 14
# No action is worth a mention for less than this a month.
FEW_CENTS = 0.25
# So many sessions in a row show a setting. So large a share of the recent ones shows a
# habit.
RUN, HABIT, RECENT = 3, 0.8, 10


@dataclass(frozen=True, eq=False)
class User:
    """`cells` has a row for each of the user's cells of a replay, in the order of their
    sessions.

    `days` is how many days those count as; NaN for bare gaps.
    """

    contributor: str
    tool: str
    cells: dict[str, NDArray[Any]]
    days: float

    def only(self, at: Any) -> "User":
        """The same user with only some of their cells."""
        return replace(
            self, cells={name: values[at] for name, values in self.cells.items()}
        )

    @cached_property
    def by_seller(self) -> "dict[str, User]":
        """The same user on each seller's models alone, since each seller has its own
        settings.
        """
        sellers = self.cells["seller"]
        return {
            name: self.only(sellers == name) for name in sorted(set(sellers.tolist()))
        }

    def by_session(self, cell_values: Floats) -> Floats:
        """The user's sums of something that is given for every cell."""
        return np.bincount(
            pd.factorize(self.cells["session"])[0], cell_values[self.cells["cell"]]
        ).astype(float)

    def dollars(self, cell_dollars: Floats) -> float:
        """The user's sum over the models that have a price; NaN if none has."""
        priced = self.cells["cell"][self.cells["priced"]]
        return float(cell_dollars[priced].sum()) if len(priced) else np.nan

    def monthly(self, cell_dollars: Floats) -> float:
        """`dollars` for 30 days."""
        return self.dollars(cell_dollars) * MONTH_DAYS / self.days

    def widened(self, monthly: Floats) -> Floats:
        """A month's dollars and their range, with room for a busier or quieter month
        than the days seen.

        A day's bill is taken to vary by as much as its mean.
        """
        factor = 1 + bootstrap.Z * np.sqrt(max(1 / self.days - 1 / MONTH_DAYS, 0))
        return np.asarray(monthly * factor ** (np.sign(monthly) * [0, -1, 1]))

    def is_worth(self, share: float) -> bool:
        """Whether a share of the input bill is more than a few cents a month, or has no
        known worth.
        """
        monthly = share * self.cells["paid"].sum() * MONTH_DAYS / self.days
        return not (self.cells["priced"].all() and monthly < FEW_CENTS)

    @cached_property
    def kinds(self) -> "dict[bool, User]":
        """The sessions that show a setting, for main chains (False) and for subagents
        (True).
        """
        shown = {
            kind: (
                (self.cells["state"] != AS_RECORDED) & (self.cells["subagent"] == kind)
            )
            for kind in (False, True)
        }
        return {kind: self.only(at) for kind, at in shown.items() if at.any()}

    @cached_property
    def settings(self) -> dict[bool, int]:
        """Each kind's state in a layout: the last session's, or AS_RECORDED if that may
        be a stray.
        """
        states = {kind: own.cells["state"] for kind, own in self.kinds.items()}
        return {
            kind: (
                int(each[-1])
                if each[-1] in (_habit(each[-RUN:]), _habit(each[-RECENT:]))
                else AS_RECORDED
            )
            for kind, each in states.items()
        }

    def has(self, policy: Policy) -> bool:
        """Whether the present settings are a policy's lifetimes."""
        return bool(self.settings) and all(
            policy.states()[kind] == now for kind, now in self.settings.items()
        )

    @cached_property
    def changes(self) -> "dict[bool, tuple[int, int, User]]":
        """For each kind whose latest sessions left a habit: that habit, their state,
        and those sessions.
        """
        found = {}
        for kind, own in self.kinds.items():
            states = own.cells["state"]
            # A stray session or two after a change do not undo it.
            ends = (
                np.flatnonzero(np.convolve(states != states[-1], np.ones(RUN)) == RUN)
                + 1
            )
            if len(ends):
                before, after = (
                    _habit(states[: ends[-1]][-RECENT:]),
                    _habit(states[ends[-1] :]),
                )
                if AS_RECORDED not in (before, after) and before != after:
                    found[kind] = before, after, own.only(slice(ends[-1], None))
        return found

    @cached_property
    def lacks(self) -> str | None:
        """What the data lacks for advice: `tokens`, `provider`, `cache counts` or
        `sessions`.
        """
        if np.isnan(self.days) and self.tool not in (modelled.TOOL, "claude-code"):
            return "tokens"
        half = self.cells["requests"].sum() / 2
        return next(
            (
                name
                for name in ("cache counts", "provider", "sessions")
                if self.cells[name].sum() > half
            ),
            None,
        )


def _habit(states: NDArray[np.intp]) -> int:
    counts = np.bincount(states)
    return int(counts.argmax()) if counts.max() >= HABIT * len(states) else AS_RECORDED


def users(replay: Replay, paid: Floats) -> list[User]:
    """Everyone in the data, given each cell's bill.

    A user's days run from their first request to that person's last with any agent, or
    over the whole log for an application. In a longer log they count as at least
    `FEW_DAYS`, since the other days were idle.
    """
    turns, time = replay.turns, microseconds(replay.turns.rows["time"])
    everyone = User("", "", _cells(replay) | {"paid": paid}, np.nan)
    moments = (
        pd.Series(time)
        .groupby([turns.rows["contributor"].array, time // DAY_US])
        .agg(["min", "max"])
    )
    who = pd.DataFrame(
        {name: replay.lanes[name][replay.cell_lane] for name in ("contributor", "tool")}
    )
    found, whole_log = [], _days(moments.to_numpy())
    for at in who.groupby(list(who)).indices.values():
        (contributor, tool), cells = who.iloc[at[0]], everyone.only(at).cells
        own = _days(moments.loc[contributor].to_numpy().clip(cells["start"].min()))
        days = (
            whole_log
            if cells["application"].any()
            else max(own, min(whole_log, FEW_DAYS))
        )
        found.append(
            User(contributor, tool, cells, np.nan if replay.is_model else days)
        )
    return found


def _days(times: NDArray[np.int64]) -> int:
    """The days that some times span, less any idle stretch of over a month."""
    steps = np.diff(np.sort(times, axis=None))
    return int(np.where(steps > MONTH_DAYS * DAY_US, DAY_US, steps).sum() // DAY_US + 1)


def _cells(replay: Replay) -> dict[str, NDArray[Any]]:
    turns, count = replay.turns, len(replay.cell_lane)
    # A prompt too short to cache does not show that caching was off, nor a mere read
    # which tier it was on.
    off = turns.cache_off & (turns.context > 4 * tiers.MINIMUM_TOKENS)
    shown = np.where(off | ~turns.cache_off, turns.context - turns["read"], 0)
    slot = replay.cell.astype(np.int64) * (NO_CACHE + 1) + np.where(
        off, NO_CACHE, turns.tier
    )
    tokens = np.bincount(slot, shown, count * (NO_CACHE + 1)).reshape(count, -1)
    sessionless = turns.equals("session", TEXT_DEFAULTS["session"]) & (
        not replay.is_model
    )
    stalled = ~turns.first & (turns.context <= previous(turns.context))
    counted = {
        "requests": None,
        "application": replay.traffic.application,
        "cache counts": turns["cache_unlogged"],
        "provider": ~turns.prices.flag("known"),
        # Requests without a session will do only if they are one growing, cached
        # conversation.
        "sessions": (
            replay.traffic.mingled | (sessionless & (turns.cache_off | stalled))
        ),
    }
    return {
        name: np.bincount(replay.cell, weights, count)
        for name, weights in counted.items()
    } | {
        "cell": np.arange(count),
        "session": replay.cell_session,
        "start": (
            pd.Series(microseconds(turns.rows["time"]))
            .groupby(replay.cell)
            .min()
            .to_numpy()
        ),
        "state": np.where(tokens.any(axis=1), tokens.argmax(axis=1), AS_RECORDED),
        "lane": replay.cell_lane,
        **{
            name: replay.lanes[name][replay.cell_lane]
            for name in ("seller", "subagent", "priced")
        },
    }
