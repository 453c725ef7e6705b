"""The advice: a verdict on each person's setting in each agent, and the actions."""

from collections import defaultdict
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from cachegap import bootstrap
from cachegap.advice import layout, settings, steady, wording
from cachegap.advice.actions import Action, Credit
from cachegap.advice.breaks import Finding
from cachegap.advice.spending import Ledger
from cachegap.arrays import Mask
from cachegap.billing import faults, modelled
from cachegap.policies import CURRENT, decision, layouts, mending
from cachegap.policies.comparison import Comparison
from cachegap.policies.decision import Decision, Switch
from cachegap.policies.layouts import Application


@dataclass(frozen=True)
class Verdict:
    """One person's setting in one agent.

    `candidate` is the cheapest setting, and `saving` the share of the input bill that
    it would have saved over all sessions. `confidence` is the share of resamples in
    which it is cheaper than the alternative. The first of the `sentences` says what to
    do, and the rest why.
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


@dataclass(frozen=True, eq=False)
class Advice:
    """What `cachegap advise` prints.

    `verdicts` has the changes first, and `actions` the most valuable. `findings` are
    costly misses without a known remedy. `if_fixed` is the cost ratio with every named
    fault mended, or None without request bodies.
    """

    comparison: Comparison
    ledger: Ledger
    verdicts: tuple[Verdict, ...]
    actions: tuple[Action, ...]
    findings: list[Finding]
    decisions: list[Decision]
    applications: list[Application]
    if_fixed: float | None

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
        """The first verdict's cheapest setting."""
        return self.verdicts[0].candidate

    @property
    def recommended(self) -> str:
        """The setting that the first verdict recommends."""
        return self.verdicts[0].recommended

    @property
    def change(self) -> bool:
        """Whether the first verdict is to change the setting."""
        return self.verdicts[0].change

    @property
    def policies(self) -> pd.DataFrame:
        """The rows of `table` that are on sale for these models, with `5m` and `1h`."""
        return self.table[self.table["real"]].drop(columns="real")

    @property
    def what_if(self) -> pd.DataFrame:
        """The other rows of `table`."""
        return self.table[~self.table["real"]].drop(columns="real")

    @property
    def total(self) -> float:
        """What all the actions would have saved in the days of `monthly`."""
        month = self.ledger.month()
        saved = sum(action.worth.in_total for action in self.actions)
        return np.nan if np.isnan(month.paid) else month.monthly(saved)

    @property
    def monthly(self) -> dict[str, float]:
        """Dollars `paid`, their `input` part, and what caching `saved`.

        They are those of the data's last 30 days, or at the rate of fewer.
        """
        month = self.ledger.month()
        parts = {"paid": month.paid, "input": month.input, "saved": month.saved}
        return {name: month.monthly(dollars) for name, dollars in parts.items()}

    @property
    def saved(self) -> str:
        """The bill, and what caching has saved, in words."""
        return wording.spending(self.comparison, self.ledger)

    @cached_property
    def table(self) -> pd.DataFrame:
        """`Comparison.table` and the layouts, with each `name` in words as `policy`.

        Where a log leaves open what prompts share, the intervals span both answers.
        """
        comparison = self.comparison
        known = comparison.policies
        table = comparison.table
        words = {name: settings.title(policy) for name, policy in known.items()}
        words[CURRENT] = "the present setting"
        mended = ", once mended" if any(action.first for action in self.actions) else ""
        gains = defaultdict[str, float](float)
        for application in self.applications:
            added = application.table(comparison.resamples)
            added = added.drop([*known, "automatic"], errors="ignore")
            table = pd.concat([table, added.assign(reach="settable", real=True)])
            options = {}
            for option in application.choice.costs:
                if option.name in added.index:
                    options[option.name] = option
                    words[option.name] = layout.words(option) + mended
            for name, policy in known.items():
                _, reached = policy.reach(comparison.replay)
                if policy.main and reached[application.lanes].any():
                    options[name] = layouts.Breakpoints(*[policy.main] * 3)
            if application.if_shared:
                for name, option in options.items():
                    gains[name] += application.gain_if_shared(option)
        gain = np.array([gains[name] for name in table.index])
        gain /= comparison.replay.plain.sum()
        table = layouts.spanning(table, gain, gain / self.actual)
        table.insert(0, "policy", table.index.map(words))
        table.insert(0, "name", table.index)
        return table


def advise(
    comparison: Comparison, ledger: Ledger, everyone: set[tuple[str, str]]
) -> Advice:
    """Judge each person's setting in each agent, and price the actions.

    `everyone` has each contributor and agent, even those without token counts.
    """
    replay = comparison.replay
    credit = Credit(comparison, ledger)
    findings = [] if replay.is_model else credit.findings()
    faulty = np.zeros(len(replay.turns), bool)
    for finding in findings:
        if finding.is_fault:
            faulty[credit.rows[finding.contributor, finding.agent]] = True
    has_body = faults.has_body(replay.turns)
    mended = None
    if (faulty & has_body).any():
        mended = mending.mend(replay, faulty & has_body)
        candidates = layouts.applications(mended.replay, mended.cost)
    else:
        candidates = layouts.applications(replay)
    # No setting can be judged on a broken prompt, unless its bodies show it mended.
    broken = faulty & replay.traffic.application
    unjudged = replay.lane[broken & ~has_body]
    applications = [app for app in candidates if not app.lanes[unjudged].any()]
    laid_out = [application for application in applications if application.decides]
    decisions, undecided = _decide(comparison, laid_out, broken, everyone)

    advised = [_on_setting(credit, decided) for decided in decisions]
    actions = []
    if not replay.is_model:
        actions = credit.remedies(findings, mended)
        advised += [_on_layout(credit, application, faulty) for application in laid_out]
        actions += credit.compactions()
    advised.sort(key=lambda pair: _by_worth(pair[1]))
    actions += [action for _, action in advised if action]

    verdicts = [verdict for verdict, _ in advised] + undecided
    saved = max(mended.saved.sum(), 0) / replay.plain.sum() if mended else 0
    return Advice(
        comparison,
        ledger,
        tuple(verdicts),
        tuple(sorted(actions, key=lambda a: (not a.first, _by_worth(a)))),
        [finding for finding in findings if not finding.steps],
        decisions,
        applications,
        if_fixed=comparison.actual - saved if has_body.any() else None,
    )


def _decide(
    comparison: Comparison,
    laid_out: list[Application],
    broken: Mask,
    everyone: set[tuple[str, str]],
) -> tuple[list[Decision], list[Verdict]]:
    """A decision for each user whom no layout covers, or a verdict on why not."""
    decisions = []
    obstacle: dict[tuple[str, str], str | None] = dict.fromkeys(everyone, "tokens")
    answered = set()
    for user in comparison.users:
        who = user.contributor, user.tool
        row = user.rows[0]
        obstacle[who] = user.lacks
        if any(app.lanes[comparison.replay.lane[row]] for app in laid_out):
            answered.add(who)
        elif broken[row]:
            obstacle[who] = "mending"
        elif decided := decision.decide(comparison, user):
            decisions.append(decided)
            answered.add(who)
    return decisions, [
        Verdict(*who, (wording.NO_SETTING[obstacle[who]],))
        for who in sorted(obstacle.keys() - answered)
    ]


def _by_worth(action: Action | None) -> tuple[float, float]:
    """A sort key: the most dollars first, then the largest share, then no action."""
    if action is None:
        return np.inf, np.inf
    return -np.nan_to_num(action.monthly_saving), -action.share[0]


def _on_setting(credit: Credit, decided: Decision) -> tuple[Verdict, Action | None]:
    """The verdict on a lifetime or on pings, and its action if it is a change."""
    user, present, chosen = decided.user, decided.present, decided.chosen
    action = None
    if chosen is not present:
        action = credit.setting(decided, wording.reason_to_change(decided))
    if action and wording.is_toss_up(decided, chosen, present):
        lead, *how = action.steps
        steps = (f"{lead} It is a toss-up: a few sessions could tip it.", *how)
        action = replace(action, label=action.label + wording.TOSS_UP, steps=steps)
    switches = tuple(decision.switches(credit.comparison, user))
    sentences = (action.steps[0], action.reason) if action else wording.to_keep(decided)

    best = decided.cheapest
    rival = decided.rival if best is present else present
    now = decided.costs[present.name]
    saved = now - decided.costs[best.name]
    saving = bootstrap.ratio(saved, now, credit.ledger.resamples)
    if user.replay.is_model:
        saving = modelled.with_error(saving)
    value, low, high = saving.clip(upper=1).iloc[0]
    verdict = Verdict(
        user.contributor,
        user.tool,
        (*sentences, *map(wording.switched, switches)),
        user.seller,
        candidate=best.name,
        recommended=(chosen if action else present).name,
        change=bool(action),
        saving=value,
        low=low,
        high=high,
        confidence=decided.confidence(best, rival),
        settings=action.steps[1:] if action else (),
        switches=switches,
    )
    return verdict, action


def _on_layout(
    credit: Credit, application: Application, faulty: Mask
) -> tuple[Verdict, Action | None]:
    """The verdict on an application's breakpoints, and its action if it is a change."""
    requests = application.lanes[credit.comparison.replay.lane]
    is_mended = bool(faulty[requests].any())
    action = credit.layout(application, is_mended)
    advised = application.advised
    settable = application.settable
    change = settable and action.worth.matters
    lead = action.steps[0]
    if "unknown" in application.doubts:
        lead = wording.NO_SETTING["provider"]
    elif settable and not change:
        lead = "No change of breakpoints would pay."
        if is_mended:
            lead = "Once the faults are mended, no change of breakpoints would pay."
        elif credit.mended.any():
            lead = wording.NO_SETTING["mending"]
    elif change and advised is application.if_shared:
        lead = f"If prompts begin alike, {action.label}."
    value, low, high = action.share * settable
    reasons = [] if is_mended else steady.reasons(credit.turns, requests)
    verdict = Verdict(
        action.contributor,
        action.agent,
        (lead, *reasons, *layout.sentences(application)),
        advised.seller,
        candidate=advised.best.name,
        recommended=advised.best.name if change else CURRENT,
        change=change,
        saving=value,
        low=low,
        high=high,
        settings=action.steps[1:] if change else (),
    )
    return verdict, replace(action, steps=(lead, *action.steps[1:])) if change else None
