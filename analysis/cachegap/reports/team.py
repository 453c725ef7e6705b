"""The advice for several people: one table, its steps, and one setting for all."""

from collections import defaultdict
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from cachegap.advice.actions import Action
from cachegap.advice.settings import title
from cachegap.advice.verdicts import Advice
from cachegap.advice.wording import TOSS_UP
from cachegap.formatting import dollars, percent, saved_or_added, short
from cachegap.policies import CURRENT
from cachegap.policies.decision import NEGLIGIBLE
from cachegap.reports.phrases import cost, some

OWN_DAYS = (
    "Each row covers that person's own last 30 days, up to the day shown. Those with"
    " the most to gain for free come first."
)
LOOK_INTO = "The cache missed before it expired. `--all` says what is known of why."


def is_team(advice: Advice) -> bool:
    """Whether the advice is for several people."""
    return len({verdict.contributor for verdict in advice.verdicts}) > 1


def free_first(advice: Advice) -> list[Action]:
    """The actions, with those that may cost quality last."""
    return sorted(advice.actions, key=lambda action: action.lever == "compaction")


class Best(NamedTuple):
    """What one person should do first in one agent, and what that is worth."""

    label: str = "none"
    steps: tuple[str, ...] = ()
    worth: str = ""
    free_dollars: float = 0.0


def _best(advice: Advice) -> dict[tuple[str, str], Best]:
    """The first action of each person in each agent, unless other misses cost more."""
    best: dict[tuple[str, str], Best] = {}
    for action in free_first(advice):
        saving = action.worth.dollars[0]
        worth = percent(action.share[0]) if np.isnan(saving) else dollars(saving)
        free = 0 if action.lever == "compaction" else np.nan_to_num(saving)
        # A label says what the first step does, unless that step is all there is.
        first = Best(action.label, action.steps[1:] or action.steps, worth, free)
        best.setdefault((action.contributor, action.agent), first)
    for finding in advice.findings:
        who = finding.contributor, finding.agent
        if finding.cost > best.get(who, Best()).free_dollars:
            worth = dollars(finding.cost)
            best[who] = Best("look into misses", (LOOK_INTO,), worth, finding.cost)
    return best


def table(advice: Advice) -> pd.DataFrame:
    """A row for each person and agent that has a bill in the person's last 30 days."""
    first_steps = _best(advice)
    rows = []
    members: Any = advice.ledger.groups.groupby(["contributor", "tool"]).indices
    for (person, agent), groups in members.items():
        month = advice.ledger.month(person)
        spent = advice.ledger.add_up(groups, month.since, month.until, month.days)
        if np.isnan(spent.hit_rate):
            continue
        best = first_steps.get((person, agent), Best())
        row = {"who": short(person, 20), "agent": short(agent, 12)}
        if not advice.comparison.replay.is_model:
            row |= {"up to": str(month.until), "spent": cost(spent.paid)}
            row["hit rate"] = percent(spent.hit_rate)
        order = (-best.free_dollars, -np.nan_to_num(spent.paid))
        rows.append((order, row | {"best action": best.label, "worth": best.worth}))
    return pd.DataFrame([row for _, row in sorted(rows, key=lambda pair: pair[0])])


def steps(advice: Advice) -> list[tuple[str, ...]]:
    """The steps of the table's actions, once for each agent and way of taking them."""
    people = defaultdict(list)
    for (person, agent), best in sorted(_best(advice).items()):
        label = best.label.removesuffix(TOSS_UP)
        people[agent, label, best.steps].append(short(person, 20))
    return [
        (f"{agent}, {label} ({some(names)}):", *how)
        for (agent, label, how), names in sorted(people.items())
    ]


def one_setting(advice: Advice) -> list[str]:
    """What the best single setting would have done, where several people can choose."""
    members = defaultdict(list)
    for decision in advice.decisions:
        members[decision.user.tool, decision.user.seller].append(decision)
    policies = advice.comparison.policies
    cell_cost = advice.comparison.cell_cost
    lines = []
    for (agent, _), decisions in sorted(members.items()):
        if len(decisions) < 2:
            continue
        tried = {name for decision in decisions for name in decision.costs}
        names = [name for name in tried & policies.keys() if not policies[name].pinger]
        bills = pd.DataFrame()
        for name in (CURRENT, *sorted(names)):
            bills[name] = [cell_cost(name)[d.user.cells].sum() for d in decisions]
        now = bills.pop(CURRENT)
        best = str(bills.sum().idxmin())
        one_by_one = sum(d.costs[d.chosen.name].sum() for d in decisions)
        losers = (bills[best] > (1 + NEGLIGIBLE) * now).sum()
        lines.append(
            f"The best single setting for all {len(decisions)} on {agent} is"
            f" {title(policies[best])}. Over all their sessions, it would have"
            f" {saved_or_added(1 - bills[best].sum() / now.sum())} their input bill,"
            f" with {losers or 'none'} of them paying more. Choosing one by one would"
            f" have saved {percent(1 - one_by_one / now.sum())}."
        )
    return lines
