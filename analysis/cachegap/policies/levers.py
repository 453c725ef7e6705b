"""What each lever would save each user.

A dollar is credited to one lever only, so the savings add up.

A change of setting is replayed first. The misses that remain are priced at its write
price if that is lower, and compaction is credited with none that another lever avoids.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from cachegap import tiers
from cachegap.arrays import Floats
from cachegap.billing import breaks, compaction
from cachegap.billing.turns import EXPIRY, Turns
from cachegap.policies.comparison import Comparison
from cachegap.policies.decision import Decision
from cachegap.policies.forecast import Forecast
from cachegap.policies.policy import CURRENT, RECORDED
from cachegap.policies.users import User
from cachegap.replay import AS_RECORDED, Layout


@dataclass(frozen=True, eq=False)
class Gain:
    """A `share` of the user's input bill and the `monthly` dollars, each with the ends
    of its range.

    `detail` is the `Decision` for a setting, the event and part for breaks, and for an
    expired context the monthly cost of writing it again.
    """

    user: User
    lever: str
    share: Floats
    monthly: Floats
    detail: Any = None


def _gain(
    user: User, lever: str, forecast: Forecast, monthly: float, detail: Any
) -> Gain:
    """`monthly` is the saving that was seen.

    If it lies with models that have no price, it has no dollars.
    """
    # Avoiding a miss cannot lose money.
    share = forecast.with_range.clip(
        0 if lever in ("breaks", "expired context") else -np.inf
    )
    whole = monthly / forecast.seen if monthly > 0 < forecast.seen else np.nan
    return Gain(user, lever, share, user.widened(share * whole), detail)


def of_setting(comparison: Comparison, decision: Decision) -> Gain:
    """The cheapest setting's expected saving."""
    user, cost = decision.user, comparison.cell_cost(decision.policy.name)
    monthly = min(
        user.monthly(comparison.cell_cost(name) - cost)
        for name in (RECORDED.name, CURRENT)
    )
    return _gain(
        user,
        "keep-warm" if decision.policy.rule else "lifetime",
        decision.saving,
        monthly,
        decision,
    )


def of_habits(
    comparison: Comparison,
    changes: list[Decision],
    avoidable: Callable[[str | None, str, str], Any],
) -> Iterator[Gain]:
    """After `changes`: fresh starts, compaction, and the breaks `avoidable` by event,
    part and tool.
    """
    replay, turns = comparison.replay, comparison.replay.turns
    advised = np.full(len(replay.lanes["tool"]), AS_RECORDED)
    for each in changes:
        cells = each.user.cells
        advised[cells["lane"]] = np.array(each.policy.states())[
            cells["subagent"].astype(int)
        ]
    lane = replay.cell_lane[replay.cell]
    left = _left(turns, advised[lane])

    def by_cell(rows: Any, dollars: Any) -> Floats:
        return np.bincount(replay.cell[rows], dollars, len(replay.cell_lane)).astype(
            float
        )

    def claim(rows: Any, dollars: Any) -> Floats:
        saved = by_cell(rows, dollars * left[rows])
        left[rows] = 0
        return saved

    missed = breaks.attribute(turns)
    missed = missed.assign(
        tool=replay.lanes["tool"][lane[missed["row"]]], event=missed["event"].fillna("")
    )
    missed["part"] = missed["part"].where(missed["event"] == "", "unknown")
    broken: dict[str, list[tuple[Floats, Any]]] = {}
    for key, rows in missed.groupby(["event", "part", "tool"]):
        event, part, tool = map(str, key)
        if avoidable(event or None, part, tool):
            broken.setdefault(tool, []).append(
                (claim(rows["row"], rows["extra"]), (event or None, part))
            )
    users = [each for each in comparison.users if not each.lacks]
    # Only an agent is known to be able to summarise its context.
    if any(user.tool != "api" for user in users):
        returns = compaction.large_returns(turns)
        rewritten = by_cell(returns["row"], returns["extra"])
        afresh = claim(returns["row"], returns["saved"])
        compacted = by_cell(slice(None), compaction.saving(turns, left=left))

    for user in users:
        levers = [("breaks", *each) for each in broken.get(user.tool, ())]
        if user.tool != "api":
            levers += [
                ("expired context", afresh, user.monthly(rewritten)),
                ("compaction", compacted, None),
            ]
        for lever, saved, detail in levers:
            found = Forecast.of(
                user.by_session(saved), user.by_session(comparison.cell_cost())
            )
            # A habit is not the luckiest of several options.
            found = found._replace(expected=found.seen)
            if found.matters and user.is_worth(found.seen):
                yield _gain(user, lever, found, user.monthly(saved), detail)


def _left(turns: Turns, advised: Layout) -> Floats:
    """The share of each miss's extra cost that remains in the request's `advised`
    state.
    """
    premium = np.array([*(tier.write - tiers.READ for tier in tiers.TIERS), np.inf, 0])
    rescued = (
        (advised != AS_RECORDED)
        & (turns.cause == EXPIRY)
        & (turns.gap <= tiers.ONE_HOUR.lifetime)
    )
    return np.asarray(np.minimum(premium[advised] / premium[turns.tier], 1) * ~rescued)
