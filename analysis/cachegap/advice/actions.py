"""What to do, and what that would have saved. No dollar is credited to two actions."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from cachegap import tiers
from cachegap.advice import breaks, layout, settings, steady
from cachegap.advice.breaks import Finding
from cachegap.advice.spending import EVERYONE, Ledger, Rows, Worth
from cachegap.arrays import Floats
from cachegap.billing import compaction
from cachegap.billing.turns import EXPIRY, extra_cost
from cachegap.formatting import percent
from cachegap.policies import CURRENT
from cachegap.policies.comparison import Comparison
from cachegap.policies.decision import Decision
from cachegap.policies.layouts import Application
from cachegap.policies.mending import Mended


@dataclass(frozen=True)
class Action:
    """The first of the `steps` says what to do, and the rest how.

    `label` names it in a team's table, and `reason` is the evidence for it. The cure
    of a broken prompt comes `first`, whatever it is worth.
    """

    contributor: str
    agent: str
    lever: str
    basis: str
    label: str
    steps: tuple[str, ...]
    reason: str
    worth: Worth
    first: bool = False

    @property
    def share(self) -> Floats:
        """The saving's share of the user's input bill, and the ends of its range."""
        return self.worth.share

    @property
    def monthly_saving(self) -> float:
        """Dollars in the user's last 30 days, or at the rate of fewer; else NaN."""
        return self.worth.month.monthly(self.worth.dollars[0])

    @property
    def low(self) -> float:
        """The lower end of the 95% interval of `monthly_saving`."""
        return self.worth.month.monthly(self.worth.dollars[1])

    @property
    def high(self) -> float:
        """The upper end."""
        return self.worth.month.monthly(self.worth.dollars[2])


class Credit:
    """Prices the actions in turn: settings, then breaks, then layouts and compaction.

    `left` is the share of each miss's extra cost that the earlier actions leave.
    """

    def __init__(self, comparison: Comparison, ledger: Ledger) -> None:
        self.comparison, self.ledger = comparison, ledger
        self.turns = comparison.replay.turns
        self.left = np.ones(len(self.turns))
        self.mended = np.zeros(len(self.turns))
        rows = defaultdict(list)
        for user in comparison.users:
            if not user.lacks:
                rows[user.contributor, user.tool].append(user.rows)
        self.rows = {who: np.concatenate(parts) for who, parts in rows.items()}

    def setting(self, decision: Decision, reason: str) -> Action | None:
        """The change that was decided, if it would have paid lately too."""
        user, new, ledger = decision.user, decision.chosen, self.ledger
        cost, rows = self.comparison.cell_cost, user.rows
        # What a recent change has saved already is not promised again.
        recent = ledger.within(ledger.month(user.contributor), rows)
        baselines = (ledger.paid[rows], ledger.spread(cost(CURRENT), rows))
        baseline = min(baselines, key=lambda bill: bill[recent].sum())
        saved = baseline - ledger.spread(cost(new.name), rows)
        worth = ledger.worth(user.contributor, rows, saved)
        if not (worth.share[0] > 0 and worth.more_than_cents):
            return None

        subagent = self.comparison.replay.subagent[rows]
        self._move(rows[~subagent], new.main)
        self._move(rows[subagent], new.subagents)
        lever = "keep-warm" if new.pinger else "lifetime"
        basis = "modelled" if self.comparison.replay.is_model else "replayed"
        label, steps = settings.change(decision.present, new, user)
        who = user.contributor, user.tool
        return Action(*who, lever, basis, label, steps, reason, worth)

    def _move(self, rows: Rows, tier: tiers.Tier | None) -> None:
        """On `tier`, some of these requests' misses go, and others may cost less."""
        turns = self.turns
        premiums = np.array([other.write - tiers.READ for other in tiers.TIERS])
        premium = tier.write - tiers.READ if tier else 0
        rescued = (turns.cause[rows] == EXPIRY) & (
            turns.idle[rows] <= tiers.ONE_HOUR.lifetime
        )
        self.left[rows] = np.minimum(premium / premiums[turns.tier[rows]], 1) * ~rescued

    def findings(self) -> list[Finding]:
        """Everyone's misses before expiry, in their own last 30 days."""
        findings = breaks.findings(self.turns, self.ledger.own_months())
        findings = [f for f in findings if (f.contributor, f.agent) in self.rows]
        return steady.obstacles(self.turns, findings) + findings

    def remedies(self, findings: list[Finding], mended: Mended | None) -> list[Action]:
        """What mending saves is shared among the faults, by what their misses cost."""
        actions, replayed = [], np.zeros(len(self.turns))
        if mended:
            missed = np.concatenate([f.rows for f in findings if f.plain])
            missed = missed[mended.faulty[missed]]
            extra = extra_cost(self.turns, missed)
            replayed[missed] = extra / extra.sum() * max(mended.saved.sum(), 0)
        for finding in filter(lambda finding: finding.steps, findings):
            is_replayed = finding.plain and mended and mended.faulty[finding.rows].all()
            action = self._remedy(finding, replayed if is_replayed else None)
            # A change of setting may have left little of those misses.
            if finding.plain or action.worth.matters:
                actions.append(replace(action, first=finding.plain))
        return actions

    def _remedy(self, finding: Finding, replayed: Floats | None) -> Action:
        """What a finding's misses cost, or what they would save if `replayed`."""
        who, missed = (finding.contributor, finding.agent), finding.rows
        saved = np.zeros(len(self.turns))
        saved[missed] = extra_cost(self.turns, missed) * self.left[missed]
        if replayed is not None:
            saved[missed] = replayed[missed]
        self.mended += saved
        self.left[missed] = 0
        worth = self.ledger.worth(
            who[0], self.rows[who], saved[self.rows[who]], least=0
        )
        label = f"avoid misses after {breaks.WORDS[finding.event or '']}"
        basis = "measured" if replayed is None else "replayed"
        return Action(*who, "breaks", basis, label, finding.steps, finding.lead, worth)

    def layout(self, application: Application, is_mended: bool = False) -> Action:
        """An application's best breakpoints, less any saving that a remedy claims."""
        replay, ledger = self.comparison.replay, self.ledger
        rows = np.flatnonzero(application.lanes[replay.lane])
        people = set(replay.lanes["contributor"][application.lanes])
        contributor = str(people.pop()) if len(people) == 1 else EVERYONE
        share = application.saving(ledger.resamples)
        saved = share[0] * ledger.paid[rows] - self.mended[rows]
        margins = share - share[0]
        if is_mended:  # then the share is of the bill that the remedies leave
            left = 1 - self.mended[rows].sum() / ledger.paid[rows].sum()
            saved, margins = share[0] * left * ledger.paid[rows], margins * left
        worth = ledger.worth(contributor, rows, saved, margins=margins)
        who = contributor, str(replay.lanes["tool"][application.lanes][0])
        label = layout.words(application.advised.best)
        steps = layout.steps(application.advised)
        reason = (
            "Of all places for the breakpoints (the marks that end a cached part),"
            f" these suit your traffic best: input costs {percent(share[0])} less."
        )
        if is_mended:
            reason += " That is once the faults above are mended."
        if "unlogged" in application.doubts:
            reason += " That is against no caching; if it is on already, you gain less."
        return Action(*who, "layout", "replayed", label, steps, reason, worth)

    def compactions(self) -> Iterator[Action]:
        """For agents, which alone are known to be able to summarise a context."""
        saved = compaction.saving(self.turns, left=self.left)
        for (contributor, tool), rows in self.rows.items():
            if tool == "api" or not saved[rows].any():
                continue
            worth = self.ledger.worth(contributor, rows, saved[rows])
            reason = (
                "Every request pays again for the whole conversation, so input would"
                f" cost about {percent(worth.share[0], 0)} less. But a summary"
                " forgets things, and the effect on your work is not measured."
            )
            label, steps = "compact (may cost quality)", settings.compacting(tool)
            if worth.matters:
                what = "compaction", "modelled", label, steps, reason
                yield Action(contributor, tool, *what, worth)
