"""Measure the summaries with which the book tests the first post's models
on real gaps.
"""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import pandas as pd

from cachegap import gaps
from cachegap.errors import TooLittleData
from cachegap.mixtures import EXPONENTIAL, LOGNORMAL, diagnostics, selection
from cachegap.research import ensemble, reproduction
from cachegap.study import Study
from cachegap.table import assemble

CONVERSATIONS = "Proxy conversations"


def by_member(study: Study) -> Iterator[tuple[str, pd.DataFrame]]:
    """The tests of the renewal model, and the held-out scores, for each member of an
    ensemble.
    """
    rows, scores = [], [pd.DataFrame(columns=["contributor", "tool"])]
    for who, member in ensemble.members(study):
        rows.append(who | _assumptions(member))
        with suppress(TooLittleData):
            scores.append(selection.held_out(member.gaps).assign(**who))
    yield from (("assumptions", pd.DataFrame(rows)), ("held_out", pd.concat(scores)))


def _assumptions(member: Study) -> dict[str, Any]:
    row: dict[str, Any] = {}
    with suppress(TooLittleData):
        lag = diagnostics.autocorrelation(member.gaps).iloc[0]
        row |= {
            "lag_1": lag["value"],
            "memory_low": lag["memory_low"],
            "lag_1_shuffled": lag["shuffled"],
        }
        row |= vars(diagnostics.two_states(member.gaps))
    for start in diagnostics.TAIL_STARTS:
        with suppress(TooLittleData):
            row[f"tail_from_{start:.0f}"] = diagnostics.tail(member.gaps, start).verdict
    for family in (EXPONENTIAL, LOGNORMAL):
        with suppress(TooLittleData):
            shares = diagnostics.by_trigger(member.gaps, member.fit(family))
            row |= {f"{family.name}_{name}": share for name, share in shares.items()}
    return row


def conversations(path: Path, tier: str = "5m") -> Study:
    """A table of conversations whose reads on each tier were computed from hashes, as
    sent on one tier.

    Its columns are `session`, `seconds` since that began, `model`, `input`, `read_5m`
    and `read_1h`.
    """
    rows = pd.read_parquet(path)
    read, time = (
        rows[f"read_{tier}"],
        pd.Timestamp("2026", tz="UTC") + pd.to_timedelta(rows["seconds"], "s"),
    )
    columns: dict[str, Any] = {
        "tool": "claude-code",
        "time": time,
        "read": read,
        f"write_{tier}": rows["input"] - read,
    }
    return Study(assemble([rows[["session", "model"]].assign(**columns)]))


def samples(months: list[Study], traces: Path) -> Iterator[tuple[str, pd.DataFrame]]:
    """The post's numbers and binned gaps, for real months and `conversations`, and our
    own for the latter.
    """
    studies = {f"A month on the {month.tier.words} tier": month for month in months}
    studies[CONVERSATIONS] = conversations(traces)
    rows = {name: reproduction.measured(study) for name, study in studies.items()}
    # These reads come from an ideal cache: they price both tiers exactly, but cannot
    # show a late hit.
    exact = {
        f"f_{tier}": conversations(traces, tier).rates["value"]["f"]
        for tier in ("5m", "1h")
    }
    rows[CONVERSATIONS] |= exact | dict.fromkeys(
        ("late_hits", "late_gaps", "missed"), float("nan")
    )
    yield "samples", pd.DataFrame(rows).T.reset_index(names="sample")
    yield (
        "sample_gaps",
        pd.concat(
            _binned(study).assign(sample=name) for name, study in studies.items()
        ),
    )
    yield "proxy", pd.DataFrame([_our_measures(studies[CONVERSATIONS])])


def _our_measures(study: Study) -> dict[str, Any]:
    """What the book's own claims rest on, for one sample.

    Savings are against what was paid.
    """
    bare = study.gaps[["session_no", "gap"]].set_axis(["session", "gap"], axis=1)
    scores, policies = (
        selection.held_out(study.gaps).set_index("model"),
        study.advice.table["saving"],
    )
    return (
        ensemble.profile(study)
        | _assumptions(study)
        | {
            "saving_1h_from_gaps": (
                Study(assemble([], [bare])).two_tiers().saving["value"]
            ),
            "pings_add": (
                policies[["5m+ping", "1h+ping"]].max() - policies[["5m", "1h"]].max()
            ),
            "counting_error": scores["error_5m"][selection.RAW],
            "best_model_error": scores["error_5m"].drop(selection.RAW).min(),
        }
    )


def _binned(study: Study) -> pd.DataFrame:
    edges, counts = gaps.log_counts(gaps.seconds(study.gaps))
    fitted = {
        each.name: study.fit(each).expected(edges).sum(axis=1)
        for each in (EXPONENTIAL, LOGNORMAL)
    }
    return pd.DataFrame({"from": edges[:-1], "to": edges[1:], "gaps": counts} | fitted)
