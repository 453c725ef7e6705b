"""Every policy's bill on the same requests, each computed when it is first needed."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pandas as pd

from cachegap import bootstrap
from cachegap.arrays import Floats
from cachegap.billing import modelled
from cachegap.policies import keepwarm
from cachegap.policies.learner import Learner
from cachegap.policies.policy import CURRENT, RECORDED, Policy, catalogue
from cachegap.policies.users import User, users
from cachegap.replay import AS_RECORDED, Layout, Replay


@dataclass(frozen=True, eq=False)
class Comparison:
    """Savings are against what was paid.

    For bare gaps, the 5-minute tier stands in for that.
    """

    replay: Replay
    resamples: int = bootstrap.RESAMPLES
    learner: Learner = field(default_factory=Learner)
    _cell_costs: dict[str, Floats] = field(default_factory=dict, init=False, repr=False)

    @cached_property
    def policies(self) -> dict[str, Policy]:
        """The catalogue, by name."""
        return {
            policy.name: policy
            for policy in (RECORDED, *catalogue(self.replay, self.learner))
        }

    @cached_property
    def users(self) -> list[User]:
        """Each person's use of each agent."""
        return users(self.replay, self.cell_cost())

    @cached_property
    def in_use(self) -> Layout:
        """The latest setting of each lane.

        One that never had another stays as recorded, pings and all.
        """
        layout = np.full(len(self.replay.lanes["tool"]), AS_RECORDED)
        for user in (each for whole in self.users for each in whole.by_seller.values()):
            for kind, now in user.settings.items():
                if (user.kinds[kind].cells["state"] != now).any():
                    layout[user.cells["lane"][user.cells["subagent"] == kind]] = now
        return layout

    def cell_cost(self, name: str = RECORDED.name) -> Floats:
        """Each cell's input bill under a policy, or on the `current` setting."""
        if name not in self._cell_costs:
            replay = self.replay
            cost = (
                replay.cell_cost(self.in_use)
                if name == CURRENT
                else self.policies[name].cell_cost(replay)
            )
            self._cell_costs[name] = cost
        return self._cell_costs[name]

    @cached_property
    def table(self) -> pd.DataFrame:
        """A row per policy: its `cost_ratio` and `saving`, each with an interval, and
        its `reach`.

        Bare gaps have no rows for `recorded` and `current`.
        """
        replay, history = self.replay, (RECORDED.name, CURRENT)
        names = [*(() if replay.is_model else history), *list(self.policies)[1:]]
        costs = np.column_stack(
            [replay.by_session(self.cell_cost(name)) for name in names]
        )
        paid = replay.by_session(self.cell_cost())[:, None]
        ratio = bootstrap.ratio(costs, replay.plain[:, None], self.resamples)
        saving = bootstrap.ratio(paid - costs, paid, self.resamples).round(12)
        if replay.is_model:
            ratio, saving = (
                modelled.with_error(ratio, "cost_ratio"),
                modelled.with_error(saving),
            )
        columns = ["cost_ratio", "low", "high", "saving", "saving_low", "saving_high"]
        table = pd.DataFrame(
            np.hstack([ratio.clip(lower=0), saving.clip(upper=1)]), names, columns
        )
        reach = [
            self.policies[name].reach(replay)[0] if name != CURRENT else "settable"
            for name in names
        ]
        # The two tiers that the book is about are always listed as real.
        return table.assign(
            reach=reach,
            real=(np.array(reach) != "not on sale") | table.index.isin(["5m", "1h"]),
        )

    @cached_property
    def actual(self) -> float:
        """The cost ratio that was paid."""
        return float(self.cell_cost().sum() / self.replay.plain.sum())

    @cached_property
    def oracle(self) -> float:
        """The cost ratio with the best listed tiers, and pings that know every gap."""
        replay, real = self.replay, self.table[self.table["real"]]
        layouts = [
            self.in_use if name == CURRENT else self.policies[name].layout(replay)
            for name in real.index
        ]
        least = min(
            replay.cost(each, keepwarm.oracle(replay, each)).sum()
            for each in np.unique(layouts, axis=0)
        )
        return float(min(least / replay.plain.sum(), real["cost_ratio"].min()))
