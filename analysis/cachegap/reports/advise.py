"""`cachegap advise`, and the pieces of it that the book shows too."""

from typing import Any

import numpy as np
import pandas as pd

from cachegap.advice import layout, wording
from cachegap.advice.breaks import Finding
from cachegap.advice.spending import MONTH_DAYS, Spent
from cachegap.advice.verdicts import Action, Advice, Verdict
from cachegap.billing import modelled, prices
from cachegap.formatting import count, dollars, interval, number, percent, points
from cachegap.policies import CURRENT, RECORDED
from cachegap.policies.layouts import Application
from cachegap.reports import output, team
from cachegap.reports.phrases import LIST_PRICES, RUNS, intervals, some, unused_prices
from cachegap.study import Study

MOST_SHOWN = 3
ACTION_KEYS = (
    "contributor",
    "agent",
    "lever",
    "monthly_saving",
    "low",
    "high",
    "basis",
    "steps",
)
FINDING_KEYS = ("contributor", "agent", "event", "misses", "cost", "lead", "steps")
PERIOD_KEYS = ("since", "until", "paid", "hit_rate")
ADVICE_KEYS = ("verdicts", "recommended", "change", "candidate", "actual", "oracle")

Entry = tuple[str, ...]  # A heading, and the lines below it.


def _whose(advice: Advice, item: Action | Verdict | Finding) -> str:
    """Whom it is for, as in "codex: ", or nothing if there is no one else."""
    if len(advice.verdicts) == 1:
        return ""
    person = f"{item.contributor}, " if team.is_team(advice) else ""
    if isinstance(item, Verdict) and item.agent == "api" and item.seller:
        return f"{person}api ({item.seller}): "
    return f"{person}{item.agent}: "


def _in_month(saving: float, month: Spent) -> str:
    words = f"{dollars(saving)} {wording.dates(month)}"
    if month.days < MONTH_DAYS:
        words += f" (at this rate, {dollars(month.monthly(saving))} in 30 days)"
    return words


def _why(action: Action, with_range: bool) -> str:
    """The reason for an action, and what it would have saved."""
    saving, low, high = action.worth.dollars
    # A break's reason says what its misses cost, which a remedy may not all save.
    if action.lever == "breaks" or np.isnan(saving):
        return action.reason
    amount = _in_month(saving, action.worth.month)
    words = f"{action.reason} That would have saved {amount}."
    if with_range and np.isfinite(low):
        words += f" The 95% interval is {interval(low, high, dollars)}."
    return words


def _if_fixed(advice: Advice) -> list[Entry]:
    if advice.if_fixed is None or advice.if_fixed == advice.actual:
        return []
    words = (
        f"With every fault mended, input would cost {percent(advice.if_fixed, 0)} of"
        f" its price with no cache. It now costs {percent(advice.actual, 0)}."
    )
    saving = sum(action.worth.in_total for action in advice.actions if action.first)
    if saving > 0:
        words += f" That would have saved {_in_month(saving, advice.ledger.month())}."
    return [(words,)]


def _together(advice: Advice) -> list[Entry]:
    only_cures = advice.if_fixed and all(action.first for action in advice.actions)
    if only_cures or len(advice.actions) < 2 or not advice.total > 0:
        return []
    saving = sum(action.worth.in_total for action in advice.actions)
    amount = _in_month(saving, advice.ledger.month())
    return [(f"Together, the actions would have saved up to {amount}.",)]


def entries(
    advice: Advice, with_steps: bool = True, everything: bool = False
) -> list[Entry]:
    """The advice as headings with their lines: actions, findings and verdicts."""
    one_setting = [(line,) for line in team.one_setting(advice)]
    if team.is_team(advice) and not everything:
        steps = team.steps(advice) if with_steps else []
        return _together(advice) + one_setting + steps

    findings = advice.findings
    actions = team.free_first(advice)
    cures = sum(action.first for action in actions)
    if not everything:
        findings = findings[:MOST_SHOWN]
        actions = actions[: max(MOST_SHOWN, cures)]
    blocks: list[Entry] = []
    later: list[Entry] = []
    for finding in findings:
        place = blocks if finding.plain else later
        place.append((_whose(advice, finding) + finding.lead,))
    for no, action in enumerate(actions, 1):
        heading = f"{no}. {_whose(advice, action)}{action.steps[0]}"
        how = action.steps[1:] if with_steps else ()
        blocks.append((heading, _why(action, everything), *how))
        if no == cures:
            blocks += _if_fixed(advice)
    return blocks + _together(advice) + later + one_setting + _verdicts(advice)


def _verdicts(advice: Advice) -> list[Entry]:
    """What the verdicts and the layouts have to say that no action has said."""
    told = {action.steps[0] for action in advice.actions}
    told |= {action.reason for action in advice.actions}
    lines = []
    for verdict in advice.verdicts:
        news = list(verdict.sentences)
        if verdict.change:
            news = [sentence for sentence in news if sentence not in told]
        if news:
            lines.append(_whose(advice, verdict) + " ".join(news))
    for application in advice.applications:
        if not application.decides:
            lines.append(" ".join(layout.sentences(application)))
    return [(line,) for line in lines]


def policy_table(advice: Advice) -> pd.DataFrame:
    """A row for each policy on sale, and for what was paid unless that is `current`."""
    table = advice.policies
    ratios = table["cost_ratio"]
    if CURRENT in ratios and ratios[CURRENT] == ratios[RECORDED.name]:
        table = table.drop(RECORDED.name)
    return pd.DataFrame(
        {
            "policy": table["policy"],
            "open to you": table["reach"].replace({"settable": "yes", "history": ""}),
            "saving": table["saving"].map(percent),
            "its interval": intervals(table, prefix="saving_"),
            "cost ratio": table["cost_ratio"].map(number),
            "95% interval": intervals(table, number),
        }
    )


def advice_notes(study: Study) -> list[str]:
    """What to bear in mind when reading the advice."""
    turns = study.turns
    data = study.data
    notes: list[str] = []
    priced = turns.prices.flag("priced")
    if priced.any():
        notes += filter(None, [LIST_PRICES, prices.age_note()])
        if not priced.all():
            models = some(sorted(turns.rows["model"][~priced].unique()))
            notes.append(
                f"Unpriced: {models}. Shares count them at the average price; dollars"
                " leave them out."
            )
    notes += unused_prices(data, study.overrides)
    left_out = len(data.requests) - len(turns) + len(data.bare_gaps) + len(data.totals)
    if study.has_tokens and left_out:
        notes.append(
            f"The actions leave out {count(left_out)} requests, gaps or totals, for"
            " lack of token counts by request."
        )
    if not study.has_tokens and study.advice.decisions:
        notes.append(
            f"Typical counts miss a person's own saving by about"
            f" {points(modelled.error(), 0)}. Logs with token counts give a closer"
            " answer, in dollars."
        )
    if study.in_runs:
        notes.append(RUNS)
    return notes


def as_json(study: Study) -> dict[str, Any]:
    """The report that `--json` prints."""
    advice = study.advice

    def period(spent: Spent) -> dict[str, Any]:
        if study.has_tokens:
            return _fields(spent, PERIOD_KEYS)
        return dict.fromkeys(PERIOD_KEYS)

    return {
        "saved": advice.saved,
        "period": period(advice.ledger.spent()),
        "last_month": period(advice.ledger.month()),
        "monthly": advice.monthly | {"actions": advice.total},
        "actions": [
            _fields(action, ACTION_KEYS)
            | {"saving": action.worth.dollars[0], "period": period(action.worth.month)}
            for action in advice.actions
        ],
        "findings": [_fields(finding, FINDING_KEYS) for finding in advice.findings],
        **_fields(advice, ADVICE_KEYS),
        "if_fixed": advice.if_fixed,
        "policies": advice.policies.to_dict("records"),
        "what_if": advice.what_if.to_dict("records"),
        "layouts": [_layout(application) for application in advice.applications],
        "compaction": study.compaction if study.has_tokens else None,
        "modelled_tokens": not study.has_tokens,
        "notes": advice_notes(study),
    }


def _fields(item: object, keys: tuple[str, ...]) -> dict[str, Any]:
    return {key: getattr(item, key) for key in keys}


def _layout(application: Application) -> dict[str, Any]:
    known = "unknown" not in application.doubts
    if_shared = application.if_shared
    return layout.summary(application.choice, known) | {
        "if_shared": if_shared and layout.summary(if_shared, known),
        "sentences": layout.sentences(application),
    }


def show(study: Study, everything: bool) -> None:
    """Prints one screen, or `everything`."""
    advice = study.advice
    more = "`--all` compares every setting."
    if team.is_team(advice) or len(advice.actions) > MOST_SHOWN:
        more = f"`--all` explains every action ({len(advice.actions)} in all)."
    blocks = [output.prose(advice.saved)]
    if team.is_team(advice):
        blocks.append(
            output.table(team.table(advice), text_columns=3, wrap="best action")
        )
        blocks.append(output.prose(team.OWN_DAYS) if study.has_tokens else "")
    for lines in entries(advice, everything=everything):
        blocks.append(output.prose(*lines, hang=3 if len(lines) > 1 else 0))
    if everything:
        table = policy_table(advice)
        is_open = table.pop("open to you").isin(["yes", ""])
        blocks.append(output.table(table[is_open], wrap="policy"))
        more = (
            "The table covers all sessions. A cost ratio is the input bill over that"
            " with no cache."
        )
        if not any(action.first for action in advice.actions):
            best = number(advice.oracle)
            more += f" Knowing every pause in advance would bring it down to {best}."
    notes = " ".join([*advice_notes(study), *output.remarks(study.data), more])
    output.show(*blocks, output.prose(notes))
