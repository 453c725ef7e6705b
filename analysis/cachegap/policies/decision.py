"""Which setting a user should have: the cheapest so far, if it leads by 1%."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from cachegap import bootstrap, tiers
from cachegap.arrays import Floats
from cachegap.policies.comparison import Comparison
from cachegap.policies.policy import CURRENT, NONE, Policy
from cachegap.policies.users import User
from cachegap.replay import NO_CACHE

# A smaller share of the input bill is within the replay's own error.
NEGLIGIBLE = 0.01
# In a shorter log the last write is never read and the last pause is free, which
# flatters no cache and pings.
FEW_REQUESTS = 20
# Fewer sessions on a new setting may be strays.
SETTLED_SESSIONS = 3


def choose(costs: Mapping[str, Floats], present: str) -> str:
    """The setting to have, given each one's bill by session and the present one.

    `costs` may also be a DataFrame with a column for each setting.
    """
    cheapest = min(costs, key=lambda name: costs[name].sum())
    leads = costs[cheapest].sum() <= (1 - NEGLIGIBLE) * costs[present].sum()
    return cheapest if leads else present


@dataclass(frozen=True, eq=False)
class Decision:
    """One user's `present` setting, the `cheapest`, and the one `chosen`.

    `costs` has the bill by session of every setting that is open to them, by name.
    """

    user: User
    costs: dict[str, Floats]
    present: Policy
    cheapest: Policy
    chosen: Policy
    rival: Policy  # the cheapest with another lifetime for main chains than `present`

    def saving(self, new: Policy, old: Policy) -> float:
        """What `new` would have saved in all sessions, as a share of `old`'s bill."""
        return float(1 - self.costs[new.name].sum() / self.costs[old.name].sum())

    def confidence(self, new: Policy, old: Policy) -> float:
        """The share of resamples of the sessions in which `new` is the cheaper."""
        saved = bootstrap.pooled(self.costs[old.name] - self.costs[new.name])
        return float((bootstrap.draws(len(saved)) @ saved > 0).mean())


def decide(comparison: Comparison, user: User) -> Decision | None:
    """A user's decision; None if they have no choice or the data cannot show it."""
    long_enough = len(user.rows) >= FEW_REQUESTS
    present = comparison.present(user)
    options = {
        name: policy
        for name, policy in comparison.policies.items()
        if policy.open_to(user.tool, user.rules)
        and (user.has_both_kinds or policy.main == policy.subagents)
        and (long_enough or (policy.main and not policy.pinger))
        and not (policy.pinger and present.pinger)
    }
    rivals = [name for name in options if options[name].main != present.main]
    if user.lacks or not rivals:
        return None
    costs = {name: user.by_session(comparison.cell_cost(name)) for name in options}
    costs[present.name] = user.by_session(comparison.cell_cost(CURRENT))
    options[present.name] = present

    # Pings are trouble, so they must also lead the choice without them.
    pinged = {name: costs[name] for name in options if options[name].pinger}
    plain = {name: costs[name] for name in options if name not in pinged}
    chosen = choose(plain | {present.name: costs[present.name]}, present.name)
    chosen = choose(pinged | {chosen: costs[chosen]}, chosen)

    totals = {name: bills.sum() for name, bills in costs.items()}
    cheapest = min([chosen, *plain], key=totals.__getitem__)
    rival = min(rivals, key=totals.__getitem__)
    return Decision(
        user, costs, present, options[cheapest], options[chosen], options[rival]
    )


@dataclass(frozen=True)
class Switch:
    """The latest `sessions` had another setting than the one before them.

    `before` and `after` name tiers, or `none`. Against a replay of the old setting,
    they saved so many `dollars`, which is a share `saving` of their input bill.
    """

    subagents: bool
    before: str
    after: str
    since: str
    sessions: int
    settled: bool
    saving: float
    dollars: float


def switches(comparison: Comparison, user: User) -> list[Switch]:
    """The latest change for main chains and that for subagents, if they mattered."""
    changes = (
        _last_switch(comparison, user, subagents, cells)
        for subagents, cells in comparison.history(user).items()
    )
    return [change for change in changes if change]


def _last_switch(
    comparison: Comparison, user: User, subagents: bool, cells: np.ndarray
) -> Switch | None:
    states = comparison.states[cells]
    earlier = np.flatnonzero(states != states[-1])
    if not len(earlier):
        return None
    before, after = (
        NONE.name if state == NO_CACHE else tiers.TIERS[state].name
        for state in states[[earlier[-1], -1]]
    )
    switched = cells[earlier[-1] + 1 :]
    paid = comparison.cell_cost()
    saved = (comparison.cell_cost(before) - paid)[switched]
    if abs(saved.sum()) < NEGLIGIBLE * paid[user.cells].sum():
        return None

    replay = comparison.replay
    sessions = np.unique(replay.cell_session[switched])
    cells_since = user.cells[replay.cell_session[user.cells] >= sessions[0]]
    began = replay.turns.rows["time"][replay.cell == switched[0]].min()
    priced = replay.lanes["priced"][replay.cell_lane[switched]]
    return Switch(
        subagents,
        before,
        after,
        since=f"{began:%Y-%m-%d}",
        sessions=len(sessions),
        settled=len(sessions) >= SETTLED_SESSIONS,
        saving=saved.sum() / (paid[cells_since].sum() + saved.sum()),
        dollars=saved[priced].sum() if priced.any() else np.nan,
    )
