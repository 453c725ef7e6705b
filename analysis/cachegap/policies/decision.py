"""Which setting a user should have: the one expected to be cheapest, unless the gain is
negligible.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from cachegap import tiers
from cachegap.arrays import Floats
from cachegap.billing import modelled
from cachegap.policies.comparison import Comparison
from cachegap.policies.forecast import NEGLIGIBLE, Forecast
from cachegap.policies.policy import CURRENT, NONE, RECORDED, Policy
from cachegap.policies.users import RUN, User
from cachegap.replay import NO_CACHE

# In a shorter log the last write is never read and the last pause is free, which
# flatters no cache and pings.
FEW_REQUESTS = 20
# Pings are advised only with such a chance of staying cheaper than every setting
# without them.
CLEARLY = 0.8


@dataclass(frozen=True, eq=False)
class Decision:
    """One user's cheapest `policy`, and whether to `change` to it from the setting
    named `in_use`.

    `saving` is against that setting, but is never more than against what was paid.
    `edge` is the same, unless they have the cheapest lifetime already: then it is its
    lead over the next best. `rival` is what the edge is against.
    """

    user: User
    seller: str
    policy: Policy
    in_use: str
    change: bool
    saving: Forecast
    edge: Forecast
    rival: Policy


def cheapest(costs: dict[str, Floats], now: Floats | None = None) -> str:
    """Of options with these bills by session.

    Pings are trouble, so they must clearly beat the rest.

    Given the present setting's bills, `now`, a steady saving goes before a slightly
    larger, lucky one.
    """
    ranked = sorted(costs, key=lambda name: costs[name].sum())
    if now is not None:
        ranked.sort(
            key=lambda name: -max(Forecast.of(now - costs[name], now).expected, 0)
        )
    best, plain = (
        ranked[0],
        next((name for name in ranked if "+" not in name), ranked[0]),
    )
    lead = Forecast.of(costs[plain] - costs[best], costs[plain])
    return best if lead.seen >= NEGLIGIBLE and lead.confidence >= CLEARLY else plain


def decide(comparison: Comparison, user: User, seller: str) -> Decision | None:
    """For a user of one seller's models.

    None if there is no choice, or the data cannot show the answer.
    """
    both_kinds, enough = (
        len(set(user.cells["subagent"])) == 2,
        user.cells["requests"].sum() >= FEW_REQUESTS,
    )
    options = {
        name: policy
        for name, policy in comparison.policies.items()
        if policy.open_to(user.tool, seller)
        and (both_kinds or policy.main == policy.subagents)
        and (enough or (policy.main and not policy.rule))
    }
    if user.lacks or not options:
        return None
    costs = {name: user.by_session(comparison.cell_cost(name)) for name in options}
    paid, now = (
        user.by_session(comparison.cell_cost(name)) for name in (RECORDED.name, CURRENT)
    )
    best, plain = (
        options[cheapest(costs, now)],
        [each for each in options.values() if not each.rule],
    )
    held = next((each for each in (NONE, *plain) if user.has(each)), None)
    cost, error = (
        costs[best.name],
        (modelled.error() if comparison.replay.is_model else 0.0),
    )

    saving, rival = Forecast.of(now - cost, now, error), held or RECORDED
    change = (
        saving.matters and cost.sum() < paid.sum() and user.is_worth(saving.expected)
    )
    if paid.sum() < cost.sum() < now.sum():
        # They changed their setting when their habits changed, and did better than any
        # one setting.
        saving, rival = Forecast.of(paid - cost, paid, error), RECORDED
    elif paid.sum() < now.sum() and saving.seen > 0:
        scale = (1 - cost.sum() / paid.sum()) / saving.seen
        saving, rival = Forecast(*np.multiply(saving, scale)), RECORDED

    edge, others = (
        saving,
        {each.name: costs[each.name] for each in plain if each.main != best.main},
    )
    kept = now.sum() <= cost.sum() or (
        held and held.main == best.main and not best.rule
    )
    if kept and others and not change:
        rival = options[cheapest(others)]
        edge = Forecast.of(costs[rival.name] - cost, costs[rival.name], error)
    return Decision(
        user, seller, best, held.name if held else CURRENT, change, saving, edge, rival
    )


@dataclass(frozen=True)
class Switch:
    """The latest `sessions` had another setting, and have saved so much against a
    replay of the old one.

    It is a change of setting if `settled`; one or two sessions may be strays. `before`
    and `after` name tiers, or `none`. `dollars` covers all those sessions, not a month.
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
    """The latest change for main chains, and that for subagents unless it has hardly
    mattered.
    """
    found, paid = [], comparison.cell_cost()
    for kind, (*states, since) in user.changes.items():
        before, after = (
            NONE.name if no == NO_CACHE else tiers.TIERS[no].name for no in states
        )
        old, saved = comparison.cell_cost(before), comparison.cell_cost(before) - paid
        if (
            kind
            and abs(since.by_session(saved).sum())
            < NEGLIGIBLE * user.by_session(paid).sum()
        ):
            continue
        day = f"{pd.Timestamp(since.cells['start'].min(), unit='us'):%Y-%m-%d}"
        sessions, share = (
            len(since.by_session(old)),
            since.by_session(saved).sum() / since.by_session(old).sum(),
        )
        found.append(
            Switch(
                kind,
                before,
                after,
                day,
                sessions,
                sessions >= RUN,
                share,
                since.dollars(saved),
            )
        )
    return found
