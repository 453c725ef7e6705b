"""What to do, and what that would have saved. No dollar is credited to two actions."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from cachegap import tiers
from cachegap.advice import breaks, layout, settings, steady
from cachegap.advice.breaks import Finding
from cachegap.advice.remedies import WORDS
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
        """The upper end of that interval."""
        return self.worth.month.monthly(self.worth.dollars[2])


class Credit:
    """Prices the actions in turn: settings, then breaks, then layouts and compaction.

    `left` is the share of each miss's extra cost that the earlier actions leave.
    """

    def __init__(self, comparison: Comparison, ledger: Ledger) -> None:
        self.comparison = comparison
        self.ledger = ledger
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
        user, new = decision.user, decision.chosen
        ledger = self.ledger
        rows = user.rows
        cost = self.comparison.cell_cost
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
        return Action(
            user.contributor, user.tool, lever, basis, label, steps, reason, worth
        )

    def _move(self, rows: Rows, tier: tiers.Tier | None) -> None:
        """On `tier`, some of these requests' misses go, and others may cost less."""
        turns = self.turns
        premiums = np.array([other.write - tiers.READ for other in tiers.TIERS])
        premium = tier.write - tiers.READ if tier else 0
        kept = np.minimum(premium / premiums[turns.tier[rows]], 1)
        within_hour = turns.idle[rows] <= tiers.ONE_HOUR.lifetime
        rescued = (turns.cause[rows] == EXPIRY) & within_hour
        self.left[rows] = np.where(rescued, 0, kept)

    def findings(self) -> list[Finding]:
        """Everyone's misses before expiry, in their own last 30 days."""
        findings = breaks.findings(self.turns, self.ledger.own_months())
        findings = [f for f in findings if (f.contributor, f.agent) in self.rows]
        return steady.obstacles(self.turns, findings) + findings

    def remedies(self, findings: list[Finding], mended: Mended | None) -> list[Action]:
        """What mending saves is shared among the faults, by what their misses cost."""
        actions = []
        replayed = np.zeros(len(self.turns))
        if mended:
            missed = np.concatenate([f.rows for f in findings if f.plain])
            missed = missed[mended.faulty[missed]]
            extra = extra_cost(self.turns, missed)
            replayed[missed] = extra / extra.sum() * max(mended.saved.sum(), 0)
        for finding in findings:
            if not finding.steps:
                continue
            is_replayed = finding.plain and mended and mended.faulty[finding.rows].all()
            action = self._remedy(finding, replayed if is_replayed else None)
            # A change of setting may have left little of those misses.
            if finding.plain or action.worth.matters:
                actions.append(action)
        return actions

    def _remedy(self, finding: Finding, replayed: Floats | None) -> Action:
        """What a finding's misses cost, or what they would save if `replayed`."""
        person, agent, missed = finding.contributor, finding.agent, finding.rows
        saved = np.zeros(len(self.turns))
        if replayed is None:
            saved[missed] = extra_cost(self.turns, missed) * self.left[missed]
        else:
            saved[missed] = replayed[missed]
        self.mended += saved
        self.left[missed] = 0
        rows = self.rows[person, agent]
        return Action(
            person,
            agent,
            lever="breaks",
            basis="measured" if replayed is None else "replayed",
            label=f"avoid misses after {WORDS[finding.event or '']}",
            steps=finding.steps,
            reason=finding.lead,
            worth=self.ledger.worth(person, rows, saved[rows], least=0),
            first=finding.plain,
        )

    def layout(self, application: Application, is_mended: bool) -> Action:
        """An application's best breakpoints, less any saving that a remedy claims."""
        replay, ledger = self.comparison.replay, self.ledger
        rows = np.flatnonzero(application.lanes[replay.lane])
        people = set(replay.lanes["contributor"][application.lanes])
        contributor = str(people.pop()) if len(people) == 1 else EVERYONE
        share = application.saving(ledger.resamples)
        paid, mended = ledger.paid[rows], self.mended[rows]
        saved = share[0] * paid - mended
        margins = share - share[0]
        if is_mended:  # then the share is of the bill that the remedies leave
            left = 1 - mended.sum() / paid.sum()
            saved = share[0] * left * paid
            margins *= left
        worth = ledger.worth(contributor, rows, saved, margins=margins)
        tool = str(replay.lanes["tool"][application.lanes][0])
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
        return Action(
            contributor, tool, "layout", "replayed", label, steps, reason, worth
        )

    def compactions(self) -> Iterator[Action]:
        """The rule for compaction, where it pays. Only agents are known to compact."""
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
            if worth.matters:
                label = "compact (may cost quality)"
                steps = settings.compacting(tool)
                yield Action(
                    contributor,
                    tool,
                    "compaction",
                    "modelled",
                    label,
                    steps,
                    reason,
                    worth,
                )
