"""Every policy's bill on the same requests, each computed when it is first needed."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from cachegap import bootstrap, tiers
from cachegap.arrays import Floats, Mask
from cachegap.billing import modelled
from cachegap.policies import keepwarm
from cachegap.policies.policy import CURRENT, NONE, RECORDED, Policy, catalogue
from cachegap.policies.users import User, cell_states, users
from cachegap.replay import AS_RECORDED, Layout, Replay

RATIO = ("cost_ratio", "low", "high")
SAVING = ("saving", "saving_low", "saving_high")


@dataclass(frozen=True, eq=False)
class Comparison:
    """The policies' bills on one replay, and the settings that its users have.

    Savings are against what was paid, or for bare gaps against 5 minutes.
    """

    replay: Replay
    resamples: int = bootstrap.RESAMPLES
    _cell_costs: dict[str, Floats] = field(default_factory=dict, init=False, repr=False)

    @cached_property
    def policies(self) -> dict[str, Policy]:
        """The catalogue, by name."""
        return {policy.name: policy for policy in (RECORDED, *catalogue(self.replay))}

    @cached_property
    def users(self) -> list[User]:
        """Each person's use of each agent and seller."""
        return users(self.replay)

    @cached_property
    def states(self) -> NDArray[np.intp]:
        """The setting that each cell had."""
        return cell_states(self.replay)

    def history(self, user: User) -> dict[bool, NDArray[np.int32]]:
        """The cells that show a setting, of main chains (False) and of subagents."""
        shown = self.states[user.cells] != AS_RECORDED
        by_kind = {
            False: user.cells[shown & ~user.subagent],
            True: user.cells[shown & user.subagent],
        }
        return {kind: cells for kind, cells in by_kind.items() if len(cells)}

    def present(self, user: User) -> Policy:
        """The setting of the user's last session, `current` if it has no other name."""
        states = [self.states[cells[-1]] for cells in self.history(user).values()]
        states = states or [self.replay.turns.tier[user.latest]]
        now = (states[0], states[-1])
        main, subagents = (dict(enumerate(tiers.TIERS)).get(state) for state in now)
        named = (policy for policy in self.policies.values() if policy.states() == now)
        policy = next(named, Policy(CURRENT, main, subagents) if main else NONE)
        last_main_cell = user.cells[~user.subagent][-1:]
        if self._pinged[last_main_cell].any():
            return replace(policy, name=CURRENT, pinger=user.tool)
        return policy

    @cached_property
    def _pinged(self) -> Mask:
        """Whether each cell paid for more than its real requests."""
        real = np.bincount(self.replay.cell, self.replay.turns.cost)
        return self.cell_cost() > real

    @cached_property
    def in_use(self) -> Layout:
        """Each lane's latest setting. One that never changed stays as recorded."""
        layout = np.full(len(self.replay.lanes["tool"]), AS_RECORDED)
        for user in self.users:
            for cells in self.history(user).values():
                if len(set(self.states[cells])) > 1:
                    layout[self.replay.cell_lane[cells]] = self.states[cells[-1]]
        return layout

    def cell_cost(self, name: str = RECORDED.name) -> Floats:
        """Each cell's input bill under a policy, or on the `current` setting."""
        if name not in self._cell_costs:
            if name == CURRENT:
                cost = self.replay.cell_cost(self.in_use)
            else:
                cost = self.policies[name].cell_cost(self.replay)
            self._cell_costs[name] = cost
        return self._cell_costs[name]

    @cached_property
    def table(self) -> pd.DataFrame:
        """Each policy's `cost_ratio` and `saving`, with intervals, and its `reach`.

        Bare gaps have no rows for `recorded` and `current`.
        """
        replay = self.replay
        reach = {RECORDED.name: "history", CURRENT: "settable"}
        if replay.is_model:
            reach = {}
        for policy in catalogue(replay):
            reach[policy.name] = policy.reach(replay)[0]
        bills = [replay.by_session(self.cell_cost(name)) for name in reach]
        costs = np.column_stack(bills)
        paid = replay.by_session(self.cell_cost())[:, None]
        ratio = bootstrap.ratio(costs, replay.plain, self.resamples)
        saving = bootstrap.ratio(paid - costs, paid, self.resamples).round(12)
        if replay.is_model:
            ratio = modelled.with_error(ratio, "cost_ratio")
            saving = modelled.with_error(saving)
        table = side_by_side(ratio, saving, list(reach))
        table["reach"] = list(reach.values())
        # The two tiers that the book is about are always listed as real.
        real = (table["reach"] != "not on sale") | table.index.isin(["5m", "1h"])
        return table.assign(real=real)

    @cached_property
    def actual(self) -> float:
        """The cost ratio that was paid."""
        return float(self.cell_cost().sum() / self.replay.plain.sum())

    @cached_property
    def oracle(self) -> float:
        """The cost ratio with the best listed tiers, and pings that know every gap."""
        replay = self.replay
        real = self.table[self.table["real"]]
        layouts = [
            self.in_use if name == CURRENT else self.policies[name].layout(replay)
            for name in real.index
        ]
        least = min(
            replay.cost(layout, keepwarm.oracle(replay, layout)).sum()
            for layout in np.unique(layouts, axis=0)
        )
        return float(min(least / replay.plain.sum(), real["cost_ratio"].min()))


def side_by_side(
    ratio: pd.DataFrame, saving: pd.DataFrame, names: list[str]
) -> pd.DataFrame:
    """One table of both estimates, with intervals cut to what is possible."""
    values = np.hstack([ratio.clip(lower=0), saving.clip(upper=1)])
    return pd.DataFrame(values, names, RATIO + SAVING)
