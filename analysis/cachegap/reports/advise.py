"""`cachegap advise`, and the pieces of it that the book shows too."""

from collections import defaultdict
from typing import Any

import numpy as np
import pandas as pd

from cachegap.advice import layout
from cachegap.advice.verdicts import Action, Advice, Verdict
from cachegap.billing import modelled
from cachegap.formatting import count, dollars, interval, number, percent, points, short
from cachegap.policies import CURRENT, RECORDED
from cachegap.policies.users import FEW_DAYS
from cachegap.reports import output
from cachegap.reports.phrases import LIST_PRICES, RUNS, intervals, some, unused_prices
from cachegap.study import Study

# The steps of more actions than this do not fit on a screen. Those of a setting are
# always shown.
MOST_IN_FULL = 4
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


def is_team(advice: Advice) -> bool:
    """Whether the advice is for several people."""
    return len({each.contributor for each in advice.verdicts}) > 1


def whose(advice: Advice, item: Action | Verdict) -> str:
    """Whom an action or a verdict is for, as in "codex: ", or nothing if there is no
    one else.
    """
    seller = (
        f" ({item.seller})"
        if isinstance(item, Verdict) and item.agent == "api" and item.seller
        else ""
    )
    person = f"{item.contributor}, " if is_team(advice) else ""
    return f"{person}{item.agent}{seller}: " if len(advice.verdicts) > 1 else ""


def worth(action: Action) -> str:
    """An action's saving and its range: in dollars a month if it has them, else as a
    share.
    """
    saving, ends = (
        f"{percent(action.share[0])} of the input bill",
        interval(*action.share[1:]),
    )
    if np.isfinite(action.monthly_saving):
        saving, ends = (
            f"{dollars(action.monthly_saving)} a month",
            interval(action.low, action.high, dollars),
        )
    return f"Would save {saving} ({action.basis}; range {ends})."


def team_table(advice: Advice) -> pd.DataFrame:
    """A row for each person and agent, whoever has the most to gain first, and the
    total.
    """
    own = defaultdict(list)
    for action in advice.actions:
        own[action.contributor, action.agent].append(action)
    rows = {}
    for verdict in advice.verdicts:
        actions = own[who := (verdict.contributor, verdict.agent)]
        saving = sum(each.monthly_saving for each in actions)
        cell = (
            dollars(saving)
            if np.isfinite(saving)
            else percent(sum(each.share[0] for each in actions))
        )
        what = (
            "; ".join(each.label for each in actions)
            or f"({verdict.sentences[0].rstrip('.')})"
        )
        rows[who] = (
            short(who[0], 30),
            short(who[1], 20),
            what,
            cell if actions else "",
            saving,
        )
    table = pd.DataFrame(
        rows.values(), columns=["who", "agent", "what to change", "a month", "saving"]
    )
    table["person"] = -table.groupby("who")["saving"].transform("sum")
    table = table.sort_values(["person", "who"], ignore_index=True).iloc[:, :4]
    if np.isnan(advice.total):
        return table.rename(columns={"a month": "saving"})
    table.loc[len(table)] = ["total", "", "", dollars(advice.total)]
    return table


def team_steps(advice: Advice) -> list[tuple[str, ...]]:
    """Each step once, under the labels in `team_table` that call for it."""
    labels, steps = defaultdict(set), defaultdict(list)
    for action in advice.actions:
        # A setting's label already says what its first step does.
        for step in action.steps[action.lever in ("lifetime", "keep-warm", "layout") :]:
            labels[step].add(action.label)
    for step, names in sorted(
        labels.items(), key=lambda item: (len(item[1]), sorted(item[1]))
    ):
        steps[
            ", or ".join(sorted(names))
            if len(names) < 3
            else "with any change of lifetime"
        ].append(step)
    return [(heading, *own) for heading, own in steps.items()]


def entries(
    advice: Advice, with_steps: bool = True, everything: bool = False
) -> list[tuple[str, ...]]:
    """The advice as headings with their lines: the actions, their total, and what else
    each verdict says.
    """
    if is_team(advice) and not everything:
        return team_steps(advice) * with_steps
    found = []
    for no, each in enumerate(advice.actions, 1):
        in_full = everything or no <= MOST_IN_FULL or each.basis == "replayed"
        steps = each.steps[1:] if with_steps and in_full else ()
        found.append(
            (
                f"{no}. {whose(advice, each)}{each.steps[0]}",
                f"{worth(each)} {each.reason}",
                *steps,
            )
        )
    if len(advice.actions) > 1 and np.isfinite(advice.total):
        found.append(
            (
                (
                    f"Together they would save {dollars(advice.total)} a month, with no"
                    " dollar counted twice."
                ),
            )
        )
    elif not advice.actions and any(
        not user.lacks and user.tool != "api" for user in advice.comparison.users
    ):
        found.append(("No change was found that is worth making.",))
    for verdict in advice.verdicts:
        news = list(verdict.sentences)
        if verdict.change:  # its action has said what to do, and perhaps why
            news = [
                line
                for line in news[1:]
                if all(line != each.reason for each in advice.actions)
            ]
        if news:
            found.append((whose(advice, verdict) + news[0], *news[1:]))
    return found + [
        tuple(layout.sentences(each))
        for each in advice.applications
        if not each.decides
    ]


def policy_table(advice: Advice) -> pd.DataFrame:
    """Every policy, spelt out. What was paid is left out if it repeats `current`."""
    table = advice.table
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
    turns, users = study.turns, study.advice.comparison.users
    priced = turns.prices.flag("priced")
    notes = [LIST_PRICES] if priced.any() else []
    if brief := [
        user.days
        for user in users
        if user.days < FEW_DAYS and user.cells["priced"].any()
    ]:
        notes.append(
            f"A month is extrapolated from {count(max(brief), 'day')} of data, so its"
            " dollars are rough."
        )
    if priced.any() and not priced.all():
        models = some(sorted(turns.rows["model"][~priced].unique()))
        notes.append(
            f"Unpriced: {models}. Ratios count them at the average price; dollars leave"
            " them out."
        )
    notes += unused_prices(study.data, study.overrides)
    left_out = (
        len(study.data.requests)
        - len(turns)
        + len(study.data.bare_gaps)
        + len(study.data.totals)
    )
    if study.has_tokens and left_out:
        notes.append(
            f"Left out for lack of token counts by request: {count(left_out)} requests,"
            " gaps or totals."
        )
    if not study.has_tokens and any(user.lacks is None for user in users):
        notes.append(
            f"Typical tokens miss a person's own saving by {points(modelled.error())}"
            " (root mean square), which the ranges include. Logs with token counts"
            " give a closer answer, in dollars."
        )
    return notes + [RUNS] * study.in_runs


def as_json(study: Study) -> dict[str, Any]:
    """The report that `--json` prints."""
    advice = study.advice
    return {
        "saved": advice.saved,
        "monthly": advice.monthly | {"actions": advice.total},
        "actions": [
            {key: getattr(each, key) for key in ACTION_KEYS} for each in advice.actions
        ],
        "verdicts": advice.verdicts,
        **{
            name: getattr(advice, name)
            for name in ("recommended", "change", "candidate", "actual", "oracle")
        },
        "policies": advice.policies.to_dict("records"),
        "what_if": advice.what_if.to_dict("records"),
        "layouts": [
            layout.summary(each.choice, known := "unknown" not in each.doubts)
            | {"if_shared": each.if_shared and layout.summary(each.if_shared, known)}
            | {"sentences": layout.sentences(each)}
            for each in advice.applications
        ],
        "compaction": study.compaction if study.has_tokens else None,
        "modelled_tokens": not study.has_tokens,
        "notes": advice_notes(study),
    }


def show(study: Study, everything: bool) -> None:
    """Prints one screen, or `everything`."""
    advice, more = study.advice, "`--all` shows every step, range and policy."
    team = (
        output.table(team_table(advice), 3, wrap="what to change")
        if is_team(advice)
        else ""
    )
    blocks = [
        output.prose(*lines, hang=3) for lines in entries(advice, everything=everything)
    ]
    if everything:
        blocks.append(output.table(policy_table(advice), 2))
        more = (
            "An oracle that knew every gap would reach a cost ratio of"
            f" {number(advice.oracle)}."
        )
    elif team:
        blocks = ["\n".join(blocks)]
    notes = " ".join([*advice_notes(study), *output.remarks(study.data), more])
    output.show(output.prose(advice.saved), team, *blocks, output.prose(notes))
