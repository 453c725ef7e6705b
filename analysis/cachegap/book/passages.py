"""Passages that several chapters share."""

import re
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from cachegap import bootstrap, formatting
from cachegap.book import page
from cachegap.policies import layouts
from cachegap.policies.decision import NEGLIGIBLE
from cachegap.reports import advise, phrases, team
from cachegap.schema import INPUT
from cachegap.study import Study

CLOSED_FORM = "Closed form, no data"
SIMULATED = "Cache model, synthetic traffic"
# Where less of the mean prompt is shared, a conversation's own pauses set the bill.
MOSTLY_SHARED = 1 / 3


def need_tokens(study: Study) -> None:
    page.need(
        study.has_tokens,
        "This needs each request's token counts, which the data lacks.",
    )


def need_cache(study: Study) -> None:
    """Skip the cell if no cache was asked for, as hits and misses then mean nothing."""
    need_tokens(study)
    cached = study.data.requests[[kind for kind in INPUT if kind != "uncached"]]
    page.need(
        cached.to_numpy().any(), "Nothing was read from a cache or written to one."
    )


def name_the_runs(study: Study) -> None:
    if study.in_runs:
        page.say(phrases.RUNS)


def name_the_model(study: Study) -> None:
    """Say so if the page's tokens are modelled."""
    if not study.has_tokens:
        page.say(
            "**This data has no token counts, so this page gives its gaps [typical"
            " tokens](advice.md#from-gaps-alone)**, and starts from the 5-minute"
            " lifetime."
        )
    name_the_runs(study)


def shared_ends(study: Study) -> tuple[int, int] | None:
    """Where the shared prompt and a tenant's part end, in tokens.

    None unless most requests are of one application that shares much of its prompt.
    """
    if not study.has_tokens:
        return None
    replay = study.replay
    for application in layouts.applications(replay):
        share = application.lanes[replay.lane].mean()
        ends = application.choice.ends
        if share > 0.5 and ends[1] > MOSTLY_SHARED * study.turns.context.mean():
            return ends
    return None


def if_shared(study: Study, remark: str) -> None:
    """Say what a prompt that conversations share means for this page, if it has one."""
    if shared_ends(study):
        page.say(
            "**This data's conversations [share a prompt](shared-prompt.md).** "
            + remark
        )


def shared_case(study: Study) -> dict[str, float] | None:
    """The explorer's sliders for an application, by name. None for other data."""
    if not (ends := shared_ends(study)):
        return None
    turns = study.turns
    traffic = study.replay.traffic
    starts = turns.rows["time"][~traffic.linked].sort_values()
    waits = starts.diff().dt.total_seconds()
    waits = waits[waits > 0]
    if waits.empty:
        return None
    length = len(turns) / len(starts)
    # Random arrivals with this median wait, which quiet nights hardly move.
    starts_per_hour = formatting.HOUR * np.log(2) / waits.median()
    # So many equally busy tenants would meet their own prefix as often as these do.
    tenants = 1 / np.sum((np.bincount(traffic.prefix) / len(turns)) ** 2)
    conversation = turns.context.mean() - np.minimum(turns.context, ends[1]).mean()
    case = {
        "rate": starts_per_hour * length,
        "prefix": ends[0],
        "own": ends[1] - ends[0],
        "tenants": round(tenants, 1),
        "turns": round(length, 1),
        "tokens": round(2 * conversation / (length + 1)),
    }
    if traffic.linked.any():
        case["pause"] = max(turns.gap[traffic.linked].mean(), 1)
    return case


def token_source(study: Study) -> str:
    """The label of a figure that shows tokens."""
    return study.label if study.has_tokens else f"{study.label}, typical tokens"


def has_faults(study: Study) -> bool:
    """Whether faults in the prompt cost enough to distort a comparison of settings."""
    cures = (action for action in study.advice.actions if action.first)
    return any(cure.share[0] >= NEGLIGIBLE for cure in cures)


def baseline(study: Study) -> str:
    """What a replayed saving is a share of."""
    if study.has_tokens:
        return "the input bill that was paid"
    return "the input bill on the 5-minute lifetime"


def by_sample(
    rows: pd.DataFrame, measure: Callable[[pd.DataFrame], dict[str, Any]]
) -> pd.DataFrame:
    """A table with a row for each thing measured, and a column for each sample."""
    columns = {
        f"{sample} sample".capitalize(): measure(members)
        for sample, members in rows.groupby("sample")
    }
    return pd.DataFrame(columns).astype(str).reset_index(names="Measure")


def over_people(shares: "pd.Series[float]", least: float = -np.inf) -> str:
    """The mean of one share for each person, and its 95% interval if there is one.

    The interval stops at `least`, below which no share can be.
    """
    known = shares.dropna().to_numpy()
    mean, low, high = bootstrap.ratio(known, np.ones(len(known))).iloc[0]
    if np.isnan(low):
        return formatting.percent(mean)
    return f"{formatting.percent(mean)} ({formatting.interval(max(low, least), high)})"


def how_many(holds: "pd.Series[bool]") -> str:
    """How many are true, as in "3 of 14"."""
    return f"{holds.sum()} of {len(holds)}"


def fine(share: float) -> str:
    return formatting.percent(share, 2)


def with_member_names(table: pd.DataFrame) -> pd.DataFrame:
    return table.assign(
        member=table["contributor"].astype(str) + " " + table["tool"].astype(str)
    )


def give_advice(study: Study, page_name: str = "summary") -> None:
    """The list of actions that `cachegap advise` prints.

    On synthetic data it gives no steps to follow. `page_name` keeps the names of a
    team's tables on two pages apart.
    """
    advice = study.advice
    made_up = study.data.synthetic
    warning = "*An example, on synthetic data: not advice for you.* " if made_up else ""
    page.say(warning + page.text(advice.saved))
    if team.is_team(advice):
        page.table(
            team.table(advice),
            f"**What each person could change.** {team.OWN_DAYS}",
            name=f"{page_name}-team",
        )
    for lead, *rest in advise.entries(advice, with_steps=not made_up):
        heading = page.text(lead)
        if lead[0].isdigit() or team.is_team(advice):
            heading = f"**{heading}**"
        page.say("\n".join([heading, "", *(f"- {with_code(line)}" for line in rest)]))


def with_code(step: str) -> str:
    """One of our own steps as Markdown, with what is in backticks left as code."""
    return re.sub(
        r"(`.*?`)|[^`\s]+", lambda match: match[1] or page.text(match[0]), step
    )


def estimate(row: Any, spell: Any = formatting.percent) -> str:
    """A `value`, with its interval if it has one, as Markdown."""
    interval = formatting.interval(row["low"], row["high"], spell)
    remark = f"95% interval {interval}"
    if interval == formatting.UNKNOWN:
        remark = "too few sessions for an interval"
    return page.text(f"{spell(row['value'])} ({remark})")
