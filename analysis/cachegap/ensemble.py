"""Many contributors side by side. `python -m cachegap.ensemble DATA -o DIR` writes the summaries.

A member is one contributor's use of one agent. Summaries hold parameters, shares and scores, no requests.
"""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import pandas as pd
import typer

from cachegap import (
    assumptions,
    compaction,
    contest,
    counterfactuals,
    expiry,
    export,
    fitting,
    gaps,
    learner,
    tiers,
    validation,
)
from cachegap.errors import TooLittleData
from cachegap.mixtures import EXPONENTIAL, LOGNORMAL
from cachegap.replay import WAITS, Replay
from cachegap.resources import published
from cachegap.sources import load
from cachegap.study import Study
from cachegap.turns import CAUSES

MIN_GAPS, MIN_CONTRIBUTORS, MAX_MEMBERS = 400, 3, 24
LIMITS = tuple(np.geomspace(1, 86400, 33).round(2).tolist())
# Columns that exist, empty, even if no member has the data for them.
OPTIONAL = [
    "m",
    "f",
    "saving_1h",
    "exponential_over_5m",
    "exponential_slow_scale",
    "lognormal_over_5m",
    *CAUSES,
]
LABEL = "Public ensemble"


@dataclass(frozen=True, eq=False)
class Ensemble:
    """`members` has a `profile` for each member, and `survival` each one's shares of gaps past `LIMITS`."""

    members: pd.DataFrame
    survival: pd.DataFrame
    label: str


def around(study: Study) -> Ensemble:
    """The data's own members if it is a team's, else the public ensemble."""
    sizes = _sizes(study)
    if sizes[sizes >= MIN_GAPS].index.get_level_values("contributor").nunique() >= MIN_CONTRIBUTORS:
        return measure(study)
    return Ensemble(published("ensemble/members"), published("ensemble/survival"), LABEL)


def _sizes(study: Study) -> "pd.Series[int]":
    """Gaps by member, most first."""
    rows = study.data.requests[["contributor", "tool"]]
    later = pd.Series(~gaps.starts(study.data.requests["chain_no"].to_numpy()), rows.index)
    return (
        later.groupby([rows["contributor"], rows["tool"]]).sum().sort_values(ascending=False, kind="stable")
    )


def members(
    study: Study, min_gaps: int = MIN_GAPS, most: int | None = MAX_MEMBERS
) -> Iterator[tuple[dict[str, str], Study]]:
    rows, sizes = study.data.requests, _sizes(study)
    for contributor, tool in sizes.index[sizes >= min_gaps][:most]:
        own = rows[(rows["contributor"] == contributor) & (rows["tool"] == tool)].reset_index(drop=True)
        data = replace(
            study.data,
            requests=own,
            totals=study.data.totals.iloc[:0],
            bare_gaps=study.data.bare_gaps.iloc[:0],
        )
        yield {"contributor": contributor, "tool": tool}, replace(study, data=data)


def profile(study: Study) -> dict[str, Any]:
    """One data set's figures. Those that it is too thin for are left out."""
    row: dict[str, Any] = {"sessions": study.sessions} | vars(study.summary)
    for family in (EXPONENTIAL, LOGNORMAL):
        with suppress(TooLittleData):
            row |= {
                f"{family.name}_{name}": value for name, value in fitting.describe(study.fit(family)).items()
            }
    if study.has_tokens:
        causes, table = study.bill.causes, study.advice.table
        row |= {
            "m": study.bill.total["miss_rate"],
            "f": study.bill.total["cost_ratio"],
            "tier": study.tier.name,
        }
        row |= dict(zip(causes["cause"], causes["share"], strict=True))
        row |= {"best": study.advice.candidate, "change": study.advice.change}
        row |= table.loc[study.advice.candidate, ["saving", "saving_low", "saving_high"]].to_dict()  # type: ignore[arg-type]
        if (two := counterfactuals.two_tiers(study.replay)).on_sale:
            row |= dict(zip(("saving_1h", "saving_1h_low", "saving_1h_high"), two.saving, strict=True))
    return row


def survival(study: Study) -> pd.DataFrame:
    return gaps.share_over(study.gaps, LIMITS)[["gap", "value"]]


def measure(study: Study) -> Ensemble:
    profiles, curves = [], []
    for who, member in members(study):
        profiles.append(who | profile(member))
        curves.append(survival(member).assign(**who))
    table = pd.DataFrame(profiles)
    return Ensemble(
        table.reindex(columns=table.columns.union(OPTIONAL, sort=False)), pd.concat(curves), study.label
    )


def _assumptions(member: Study) -> dict[str, Any]:
    row: dict[str, Any] = {}
    with suppress(TooLittleData):
        lag = assumptions.autocorrelation(member.gaps).iloc[0]
        row |= {"lag_1": lag["value"], "lag_1_low": lag["low"], "lag_1_shuffled": lag["shuffled"]}
        row |= vars(assumptions.two_states(member.gaps))
    with suppress(TooLittleData):
        tail = assumptions.tail(member.gaps)
        row |= {"tail": tail.verdict, "tail_exponent": tail.exponent}
    for family in (EXPONENTIAL, LOGNORMAL):
        with suppress(TooLittleData):
            shares = assumptions.by_trigger(member.gaps, member.fit(family))
            row |= {f"{family.name}_{name}": share for name, share in shares.items()}
    return row


def _life_tables(replay: Replay) -> np.ndarray:
    every, wait = np.ones(len(replay.pauses), bool), replay.pauses["wait"].to_numpy()
    return np.array([learner.life_table(replay, tier, every, wait, len(WAITS)) for tier in tiers.PAID])


def _priors(counts: np.ndarray) -> dict[str, np.ndarray]:
    return {tier.name: learner.hazards(table) for tier, table in zip(tiers.PAID, counts, strict=True)}


def _checks(study: Study) -> dict[str, pd.DataFrame]:
    """The replay and the advice on each member, knowing nothing of that contributor beforehand."""
    turns, backtests, predictions = study.turns, [], []
    for who, member in members(study, min_gaps=1, most=None):
        if not member.has_tokens:
            continue
        others = Replay(turns.where(~turns.equals("contributor", who["contributor"])))
        who_and_size = who | {"sessions": member.turns.sessions, "requests": len(member.turns)}
        predicted = validation.predict_miss_rate(member.turns, others)
        predictions.append(who_and_size | {"m": member.bill.total["miss_rate"], "predicted": predicted})
        if member.turns.sessions > 1:
            backtests.append(who_and_size | validation.backtest(member.replay, _priors(_life_tables(others))))
    return {"backtest": pd.DataFrame(backtests), "prediction": pd.DataFrame(predictions)}


def summaries(study: Study) -> Iterator[tuple[str, pd.DataFrame]]:
    """Every summary, by file name. The priors come first, since the advice reads them."""
    turns, rows = study.turns, study.data.requests
    if rows["contributor"].nunique() < MIN_CONTRIBUTORS:
        raise TooLittleData(f"An ensemble needs {MIN_CONTRIBUTORS} contributors.")
    yield "pauses", learner.prior_table(_priors(_life_tables(study.replay)))
    sample: dict[str, Any] = {
        "requests": len(rows),
        "sessions": study.sessions,
        "contributors": rows["contributor"].nunique(),
    }
    sample |= {
        "agents": rows["tool"].nunique(),
        "largest_share": rows["contributor"].value_counts(normalize=True).max(),
    }
    sample |= {"first_day": rows["time"].min().date(), "last_day": rows["time"].max().date()}
    yield (
        "sample",
        pd.DataFrame([sample | {"summary_tokens": compaction.observed(turns)["summary"].median()}]),
    )
    yield "lifetimes", expiry.hits_by_gap(turns, unit="contributor")
    measured = measure(study)
    yield from (("members", measured.members), ("survival", measured.survival))
    yield "assumptions", pd.DataFrame(who | _assumptions(member) for who, member in members(study))
    contests = []
    for who, member in members(study):
        with suppress(TooLittleData):
            contests.append(contest.held_out(member.gaps).assign(**who))
    yield "contest", pd.concat(contests)
    pools = [*members(study), ({"contributor": "all", "tool": "all"}, study)]
    yield (
        "coverage",
        pd.concat(
            validation.coverage_by_size(pool.replay).assign(**who)
            for who, pool in pools
            if pool.sessions >= 30 and (pool.replay.lanes["seller"] == "anthropic").any()
        ),
    )
    yield from _checks(study).items()


def main(data: list[Path], out: Annotated[Path, typer.Option("-o")]) -> None:
    """Write the summaries of DATA into a folder."""
    out.mkdir(parents=True, exist_ok=True)
    for name, table in summaries(Study(load(*data))):
        (out / f"{name}.csv").write_text(export.to_csv(table, digits=5), encoding="utf-8", newline="")


if __name__ == "__main__":
    typer.run(main)
