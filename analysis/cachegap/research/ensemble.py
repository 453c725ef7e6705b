"""Many contributors side by side. A member is one contributor's use of one agent."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from cachegap import bootstrap, gaps
from cachegap.arrays import Mask, firsts
from cachegap.errors import TooLittleData
from cachegap.mixtures import EXPONENTIAL, LOGNORMAL, fitting
from cachegap.policies import PLAIN
from cachegap.resources import published
from cachegap.study import Study
from cachegap.tiers import FIVE_MINUTES, ONE_HOUR

# A member with fewer gaps is listed, but has no fit and counts towards no claim.
MIN_GAPS = 400
# With fewer requests by subagents, one of them would decide their saving.
MIN_SUBAGENT_REQUESTS = 20
MAX_MEMBERS = 40
# A member is a copy of its rows, so this bounds the memory.
MAX_REQUESTS = 1_000_000
LIMITS = tuple(np.geomspace(1, 86400, 33).round(2).tolist())
LABEL = "Public ensemble"
BOTH_LABEL = "Public ensemble and replication sample"
# Each sample's folder in `data`.
SAMPLES = {"first": "ensemble", "replication": "replication"}
SAMPLES_LABEL = "Three public samples"
# The context sizes at which compaction was tried on each member.
COMPACTION_SIZES = (80_000, 100_000, 130_000, 167_000, 200_000, 250_000)


@dataclass(frozen=True, eq=False)
class Ensemble:
    """Each member's `profile` in `members`, and shares past `LIMITS` in `survival`.

    `left_out` counts the members past `MAX_MEMBERS`.
    """

    members: pd.DataFrame
    survival: pd.DataFrame
    label: str
    left_out: int = 0


def public() -> Ensemble:
    """The summaries that come with the book."""
    return Ensemble(
        published("ensemble/members"), published("ensemble/survival"), LABEL
    )


def both(name: str) -> pd.DataFrame:
    """A bundled summary, with a column `sample` that is "first" or "replication"."""
    tables = [
        published(f"{folder}/{name}").assign(sample=sample)
        for sample, folder in SAMPLES.items()
    ]
    return pd.concat(tables, ignore_index=True)


def over_people(values: "pd.Series[Any]") -> dict[str, float]:
    """The mean over people of `values`, which are indexed by contributor.

    Each person counts once, however many rows they have, and the 95% interval
    resamples people. Of true and false values, the mean is a share.
    """
    people = values.dropna().groupby(level=0).mean().to_numpy(float)
    estimate = bootstrap.share if values.dtype == bool else bootstrap.ratio
    interval = estimate(people, np.ones(len(people))).iloc[0]
    return {"people": len(people), **interval.to_dict()}  # type: ignore[dict-item]


def headlines(members: pd.DataFrame, backtest: pd.DataFrame) -> pd.DataFrame:
    """One sample's main findings and their baselines, each `over_people`."""
    members = members.set_index("contributor")
    regrets = backtest.set_index("contributor")
    regular = members[members["gaps"] >= MIN_GAPS]
    choosing = members.dropna(subset="saving_1h")
    delegating = members[members["subagent_requests"] >= MIN_SUBAGENT_REQUESTS]
    says_hour = choosing["pauses"] > choosing["cold_starts"]
    hour_is_cheaper = choosing["saving_1h"] > 0
    findings = {
        "rule_is_right": says_hour == hour_is_cheaper,
        "five_minutes_is_right": ~hour_is_cheaper,
        "hour_loses_on_subagents": delegating["subagent_saving_1h"] < 0,
        "hour_loses_overall": delegating["saving_1h"] < 0,
        "caching_saves": 1 - regular["f"],
        "cost_of_expiry": regular["cost of expiry"],
        "cost_of_changed_prefix": regular["cost of changed prefix"],
        "regret_of_advice": regrets["advice"],
        "regret_of_never_changing": regrets["never"],
    }
    rows = [over_people(values) for values in findings.values()]
    return pd.DataFrame(rows, index=list(findings))


def public_headlines() -> dict[str, pd.DataFrame]:
    """`headlines` for each of `SAMPLES`."""
    return {
        sample: headlines(
            published(f"{folder}/members"), published(f"{folder}/backtest")
        )
        for sample, folder in SAMPLES.items()
    }


def around(study: Study) -> Ensemble:
    """The data's own members if it has several people, else the public ensemble."""
    is_team = study.data.requests["contributor"].nunique() > 1
    return measure(study) if is_team else public()


def _sizes(study: Study) -> "pd.Series[int]":
    """Each member's number of gaps, the largest first."""
    rows = study.data.requests
    ends_gap = pd.Series(~firsts(rows["chain_no"].to_numpy()), rows.index)
    sizes = ends_gap.groupby([rows["contributor"], rows["tool"]]).sum()
    return sizes.sort_values(ascending=False, kind="stable")


def members(
    study: Study, min_gaps: int = MIN_GAPS, most: int | None = MAX_MEMBERS
) -> Iterator[tuple[dict[str, str], Study]]:
    """Each member's names, and a study of its own requests, the largest first."""
    rows = study.data.requests
    sizes = _sizes(study)
    for contributor, tool in sizes.index[sizes >= min_gaps][:most]:
        is_member = (rows["contributor"] == contributor) & (rows["tool"] == tool)
        latest = np.flatnonzero(is_member)[-MAX_REQUESTS:]
        data = replace(
            study.data,
            requests=rows.iloc[latest].reset_index(drop=True),
            totals=study.data.totals.iloc[:0],
            bare_gaps=study.data.bare_gaps.iloc[:0],
        )
        yield {"contributor": contributor, "tool": tool}, replace(study, data=data)


def profile(study: Study) -> dict[str, Any]:
    """One data set's figures. Those that it is too thin for are left out."""
    row: dict[Any, Any] = {"sessions": study.sessions, "gaps": 0}
    with suppress(TooLittleData):
        row |= vars(study.summary)
    if row["gaps"] >= MIN_GAPS:
        for family in (EXPONENTIAL, LOGNORMAL):
            with suppress(TooLittleData):
                for key, value in fitting.describe(study.fit(family)).items():
                    row[f"{family.name}_{key}"] = value
    if study.has_tokens:
        total = study.bill.total
        causes = study.bill.causes.set_index("cause")
        row |= {"m": total["miss_rate"], "f": total["cost_ratio"]}
        row |= causes["share"].to_dict()
        paid = total["cost"] - total["cost_output"]
        row |= (causes["extra"] / (paid or np.nan)).add_prefix("cost of ").to_dict()
        row |= tier_choice(study) | subagents(study)
    return row


def can_buy_hour(study: Study) -> Mask:
    """Marks the requests that can buy the hour, or all, as a what-if, if none can."""
    replay = study.replay
    _, lanes = PLAIN["1h"].reach(replay)
    return lanes[replay.lane]


def tier_choice(study: Study) -> dict[str, float]:
    """The rule of thumb's counts, and the hour's saving. Empty if it is not on sale.

    `rescued` is the tokens that the hour would read and five minutes would not, for
    each pause, and `written` those that it would write, for each cold start.
    Only requests that can buy the hour count.
    """
    two = study.two_tiers()
    if not two.on_sale:
        return {}
    turns = study.replay.turns
    can_buy = can_buy_hour(study)
    in_the_hour = turns.linked & (turns.gap <= ONE_HOUR.lifetime)
    pauses = (can_buy & in_the_hour & (turns.gap > FIVE_MINUTES.lifetime)).sum()
    cold_starts = (can_buy & ~in_the_hour).sum()
    unread = two.table["m_value"][["5m", "1h"]] * turns.context.sum()
    short, long = unread - (turns.context - turns["read"])[~can_buy].sum()
    saving, low, high = two.saving
    return {
        "pauses": pauses,
        "cold_starts": cold_starts,
        "rescued": (short - long) / (pauses or np.nan),
        "written": long / (cold_starts or np.nan),
        "saving_1h": saving,
        "saving_1h_low": low,
        "saving_1h_high": high,
    }


def subagents(study: Study) -> dict[str, float]:
    """Subagents' requests that can buy the hour, and its saving on their own bill."""
    replay = study.replay
    if not study.two_tiers().on_sale:
        return {}
    lanes = PLAIN["1h"].reach(replay)[1] & replay.lanes["subagent"]
    cells = lanes[replay.cell_lane]
    short, long = (PLAIN[name].cell_cost(replay)[cells].sum() for name in ("5m", "1h"))
    return {
        "subagent_requests": cells[replay.cell].sum(),
        "subagent_saving_1h": 1 - long / short if short else np.nan,
    }


def survival(study: Study) -> pd.DataFrame:
    """The share of gaps longer than each of `LIMITS`."""
    return gaps.share_over(study.gaps, LIMITS)[["gap", "value"]]


def measure(study: Study) -> Ensemble:
    """The ensemble of a team's data.

    It has the public one's columns, empty where the data lacks them.
    """
    profiles = []
    curves = [pd.DataFrame(columns=["gap", "value", "contributor", "tool"])]
    for who, member in members(study, min_gaps=0):
        row = profile(member)
        profiles.append(who | row)
        if row["gaps"] >= MIN_GAPS:
            curves.append(survival(member).assign(**who))
    table = pd.DataFrame(profiles)
    columns = table.columns.union(public().members.columns, sort=False)
    return Ensemble(
        members=table.reindex(columns=columns),
        survival=pd.concat(curves).infer_objects(),
        label=study.label,
        left_out=len(_sizes(study)) - len(table),
    )
