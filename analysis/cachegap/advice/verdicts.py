"""The advice in words: a verdict for each person's use of each agent, and a list of
actions.
"""

from collections import defaultdict
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from cachegap.advice import breaks, layout, settings
from cachegap.arrays import Floats
from cachegap.billing import modelled
from cachegap.billing.turns import context_size
from cachegap.formatting import count, dollars, percent, saved_or_added
from cachegap.policies import CURRENT, NONE, decision, layouts, levers
from cachegap.policies.comparison import Comparison
from cachegap.policies.decision import Decision, Switch
from cachegap.policies.forecast import NEGLIGIBLE
from cachegap.policies.layouts import Application
from cachegap.policies.levers import Gain
from cachegap.policies.users import FEW_CENTS
from cachegap.table import Data

LACKING = {
    "tokens": (
        "The data has no token counts for each request. `cachegap bill` prices any"
        " totals."
    ),
    "cache counts": (
        "Export the cache counts too or, if caching was never on, give"
        " `--shared-tokens N`."
    ),
    "provider": (
        "The provider is not known, and settings depend on it. Give the model's API"
        " name, if any."
    ),
    "sessions": "The data does not tell conversations apart. Add a session column.",
}
UNLOGGED = (
    "The log has no cache counts, so that is against no caching. If caching is on, you"
    " gain less."
)


@dataclass(frozen=True)
class Verdict:
    """One person's use of one agent.

    `candidate` is the cheapest setting, and `confidence` the chance that it is cheaper
    than the alternative. `saving` is its expected share of the input bill that was
    paid. The first of the `sentences` says what to do, and the rest why.
    """

    contributor: str
    agent: str
    sentences: tuple[str, ...]
    seller: str | None = None
    candidate: str = CURRENT
    recommended: str = CURRENT
    change: bool = False
    saving: float = 0.0
    low: float = np.nan
    high: float = np.nan
    confidence: float = np.nan
    settings: tuple[str, ...] = ()
    switches: tuple[Switch, ...] = ()


@dataclass(frozen=True)
class Action:
    """Dollars for 30 days with their range, NaN where there is no price or date, and
    their `share` of the user's input bill. The first of the `steps` says what to do,
    and the rest how. `label` names it in a team's table, and `reason` is the evidence
    for it.
    """

    contributor: str
    agent: str
    lever: str
    monthly_saving: float
    low: float
    high: float
    basis: str
    steps: tuple[str, ...]
    share: Floats
    label: str
    reason: str = ""


@dataclass(frozen=True, eq=False)
class Advice:
    """What `cachegap advise` prints.

    `verdicts` and `actions` come with the most valuable first.
    """

    comparison: Comparison
    verdicts: tuple[Verdict, ...]
    actions: tuple[Action, ...]
    applications: list[Application]

    @property
    def actual(self) -> float:
        """The cost ratio that was paid."""
        return self.comparison.actual

    @property
    def oracle(self) -> float:
        """The cost ratio with perfect foresight."""
        return min(self.comparison.oracle, *self.policies["cost_ratio"])

    @property
    def candidate(self) -> str:
        """That of the first verdict."""
        return self.verdicts[0].candidate

    @property
    def recommended(self) -> str:
        """That of the first verdict."""
        return self.verdicts[0].recommended

    @property
    def change(self) -> bool:
        """That of the first verdict."""
        return self.verdicts[0].change

    @property
    def policies(self) -> pd.DataFrame:
        """The rows of `table` that are on sale for these models, and always `5m` and
        `1h`.
        """
        return self.table[self.table["real"]].drop(columns="real")

    @property
    def what_if(self) -> pd.DataFrame:
        """The other rows of `table`."""
        return self.table[~self.table["real"]].drop(columns="real")

    @property
    def total(self) -> float:
        """The dollars that all the actions together would save in 30 days."""
        dollars = pd.Series([each.monthly_saving for each in self.actions])
        return float(dollars.sum(min_count=bool(self.actions)))

    @cached_property
    def monthly(self) -> dict[str, float]:
        """Dollars for 30 days: what is `paid`, its `input` part, and what caching has
        `saved`.
        """
        replay, cost = self.comparison.replay, self.comparison.cell_cost
        output = np.bincount(
            replay.cell, replay.turns["output"] * replay.turns.prices.rate("output")
        )
        parts = {
            "paid": cost() + output,
            "input": cost(),
            "saved": cost(NONE.name) - cost(),
        }
        return {name: _monthly(self.comparison, part) for name, part in parts.items()}

    @property
    def saved(self) -> str:
        """The bill, and what caching has saved, in words."""
        paid, for_input, saved = (dollars(abs(each)) for each in self.monthly.values())
        priced, effect = (
            np.isfinite(self.monthly["paid"]),
            f"{saved_or_added(1 - self.actual)} the input bill",
        )
        if {user.lacks for user in self.comparison.users} <= {"tokens", "cache counts"}:
            plain = (
                f" Without caching, its input costs {for_input} a month."
                if priced
                else ""
            )
            return (
                f"The data does not show what each request read from the cache.{plain}"
            )
        if self.comparison.replay.is_model:
            typical = (
                "With typical ones, Claude's 5-minute cache would save"
                f" {percent(1 - self.actual)}."
            )
            return f"The data has no token counts. {typical}"
        if not priced:
            return (
                f"Caching {effect}, at standard multipliers; no model has a known"
                " price."
            )
        effect = (
            "was off"
            if self.comparison.replay.turns.cache_off.all()
            else f"{effect} ({saved} a month)"
        )
        return (
            f"The bill is {paid} a month, {for_input} of it for input. Caching"
            f" {effect}."
        )

    @cached_property
    def table(self) -> pd.DataFrame:
        """`Comparison.table` and the applications' layouts, with each `name` and its
        words in `policy`.

        Where a log leaves open what prompts share, the intervals span both answers.
        """
        comparison, known = self.comparison, self.comparison.policies
        table, gains = comparison.table, defaultdict[str, float](float)
        words = {name: settings.title(each) for name, each in known.items()} | {
            CURRENT: "the latest setting"
        }
        for each in self.applications:
            own = each.table(comparison.resamples).drop(
                [*known, "automatic"], errors="ignore"
            )
            table = pd.concat([table, own.assign(reach="settable", real=True)])
            options = {
                option.name: option
                for option in each.choice.costs
                if option.name in own.index
            }
            words |= {name: layout.words(option) for name, option in options.items()}
            for name, policy in known.items():
                if policy.main and policy.reach(comparison.replay)[1][each.lanes].any():
                    options[name] = layouts.Breakpoints(*[policy.main] * 3)
            for name, option in options.items() if each.if_shared else ():
                gains[name] += each.gain_if_shared(option)
        gain = (
            np.array([gains[name] for name in table.index])
            / comparison.replay.plain.sum()
        )
        table = layouts.spanning(table, gain, gain / self.actual)
        return table.assign(name=table.index, policy=table.index.map(words))[
            ["name", "policy", *table]
        ]


def advise(comparison: Comparison, data: Data) -> Advice:
    """The advice on `data`, whose requests with tokens are those of `comparison`."""
    applications = list(layouts.applications(comparison.replay))
    advised = [_laid_out(comparison, each) for each in applications if each.decides]
    laid_out = {
        lane
        for each in applications
        if each.decides
        for lane in np.flatnonzero(each.lanes)
    }
    changes, silent = [], _without_tokens(data, comparison)
    for whole in comparison.users:
        parts = [
            (user, name)
            for name, user in whole.by_seller.items()
            if user.cells["lane"][0] not in laid_out
        ]
        decided = [
            found for part in parts if (found := decision.decide(comparison, *part))
        ]
        advised += [_decided(comparison, found) for found in decided]
        changes += [found for found in decided if found.change]
        if not decided and len(parts) == len(whole.by_seller):
            silent[whole.contributor, whole.tool] = whole.lacks
    advised.sort(key=lambda each: (not each[0].change, _by_worth(each[1])))
    actions = [action for verdict, action in advised if verdict.change]
    if not comparison.replay.is_model:
        actions += map(_habit, levers.of_habits(comparison, changes, breaks.advice_for))
    verdicts = [verdict for verdict, _ in advised]
    for who, lacks in sorted(silent.items()):
        sentences = (
            ("No advice on settings.", LACKING[lacks])
            if lacks
            else ("No cache lifetime to set.",)
        )
        verdicts.append(Verdict(*who, sentences))
    return Advice(
        comparison, tuple(verdicts), tuple(sorted(actions, key=_by_worth)), applications
    )


def _by_worth(action: Action) -> tuple[float, float]:
    return -np.nan_to_num(action.monthly_saving, nan=-np.inf), -action.share[0]


def _without_tokens(
    data: Data, comparison: Comparison
) -> dict[tuple[str, str], str | None]:
    timed = data.requests.loc[
        (context_size(data.requests) == 0) & (not comparison.replay.is_model)
    ]
    named = {
        who
        for rows in (timed, data.totals)
        for who in zip(rows["contributor"], rows["tool"], strict=True)
    }
    return dict.fromkeys(
        named - {(user.contributor, user.tool) for user in comparison.users}, "tokens"
    )


def _monthly(comparison: Comparison, cell_dollars: Floats) -> float:
    return float(
        pd.Series([user.monthly(cell_dollars) for user in comparison.users]).sum(
            min_count=1
        )
    )


def _action(
    gain: Gain, basis: str, label: str, steps: tuple[str, ...], reason: str = ""
) -> Action:
    saving, low, high = gain.monthly.tolist()
    who = gain.user.contributor, gain.user.tool
    return Action(
        *who, gain.lever, saving, low, high, basis, steps, gain.share, label, reason
    )


def _habit(gain: Gain) -> Action:
    if gain.lever == "compaction":
        return _action(gain, "modelled", "compact", settings.compacting(gain.user.tool))
    if gain.lever == "expired context":
        cost = f"Writing such contexts again cost {dollars(gain.detail)} a month."
        return _action(
            gain,
            "modelled",
            "start afresh",
            settings.AFRESH,
            "" if np.isnan(gain.detail) else cost,
        )
    event, part = gain.detail
    steps = breaks.advice_for(event, part, gain.user.tool)
    label = breaks.LABELS.get(event, steps[0][0].lower() + steps[0][1:-1])
    return _action(
        gain,
        "measured",
        label,
        steps,
        f"The cache missed after {breaks.cause_words(event, part)}.",
    )


def _decided(comparison: Comparison, found: Decision) -> tuple[Verdict, Action]:
    user, edge, is_model = found.user, found.edge, comparison.replay.is_model
    held, best = comparison.policies.get(found.in_use), settings.title(found.policy)
    chosen = (
        best
        if found.change
        else settings.title(held)
        if held
        else "the present lifetimes"
    )
    verb = "Change to" if found.change else "Stay on" if held else "Keep"
    if is_model:
        verb = (
            "If the requests are to Claude, use"
            if user.tool == modelled.TOOL
            else "Use"
        )
    sessions = count(len(set(user.cells["session"])), "session")
    effect = (
        f"would have {saved_or_added(edge.seen)} the input bill against"
        f" {settings.title(found.rival)}"
    )
    chance = "over 99%" if edge.confidence > 0.99 else percent(edge.confidence, 0)
    reason = f"Over {sessions} it {effect}, and it is {chance} likely to stay cheaper."
    if best != chosen:
        reason = f"Over {sessions}, {best} {effect}, which is not worth a change."

    basis, switches = (
        "modelled" if is_model else "replayed",
        tuple(decision.switches(comparison, user)),
    )
    gain = levers.of_setting(comparison, found)
    action = _action(gain, basis, *settings.steps(comparison.replay, found), reason)
    sentences, kept = (
        (f"{verb} {chosen}.", reason, *map(_did_it_work, switches)),
        found.in_use,
    )
    verdict = _verdict(
        action,
        sentences,
        found.seller,
        found.policy.name,
        None if found.change else kept,
    )
    return replace(verdict, confidence=edge.confidence, switches=switches), action


def _did_it_work(switch: Switch) -> str:
    before, after = (
        name.replace("none", "no cache") for name in (switch.before, switch.after)
    )
    sessions, whose = (
        count(switch.sessions, "session"),
        " for subagents" * switch.subagents,
    )
    if not switch.settled:
        return (
            f"The latest {sessions.removeprefix('1 ')} had {after} in place of"
            f" {before}{whose}."
        )
    amount = f" ({dollars(abs(switch.dollars))})" if np.isfinite(switch.dollars) else ""
    return (
        f"Since {switch.since} ({sessions}) the setting{whose} has been {after} in"
        f" place of {before}. Against a replay of {before}, that has"
        f" {saved_or_added(switch.saving)} the input bill{amount}."
    )


def _laid_out(comparison: Comparison, found: Application) -> tuple[Verdict, Action]:
    advised, (lead, *fields) = found.advised, layout.steps(found.advised)
    users = [user for user in comparison.users if found.lanes[user.cells["lane"]].any()]
    paid = (
        _monthly(
            comparison,
            comparison.cell_cost() * found.lanes[comparison.replay.cell_lane],
        )
        or np.nan
    )
    settable = "unknown" not in found.doubts and advised.seller != "other"
    share = found.saving(comparison.resamples) * settable
    change = share[0] >= NEGLIGIBLE and not share[0] * paid < FEW_CENTS
    if "unknown" in found.doubts:
        lead = LACKING["provider"]
    elif settable and not change:
        lead = "No change of breakpoints would pay."
    elif change and advised is found.if_shared:
        lead = f"If prompts begin alike, {layout.words(advised.best)}."
    user = replace(users[0], contributor="everyone") if len(users) > 1 else users[0]
    gain, reason = (
        Gain(user, "layout", share, user.widened(share * paid)),
        UNLOGGED * ("unlogged" in found.doubts),
    )
    action = _action(
        gain, "replayed", layout.words(advised.best), (lead, *fields), reason
    )
    sentences = (lead, *layout.sentences(found))
    return (
        _verdict(
            action,
            sentences,
            advised.seller,
            advised.best.name,
            None if change else CURRENT,
        ),
        action,
    )


def _verdict(
    action: Action, sentences: tuple[str, ...], seller: str, best: str, kept: str | None
) -> Verdict:
    """To take the action that gives the `best` setting, unless another is `kept`."""
    who, (saving, low, high) = (action.contributor, action.agent), action.share
    steps = () if kept else action.steps[1:]
    return Verdict(
        *who,
        sentences,
        seller,
        best,
        kept or best,
        not kept,
        saving,
        low,
        high,
        settings=steps,
    )
