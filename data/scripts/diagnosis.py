"""What breaks caches in real logs, and our inference scored against the provider's own
reasons.
"""

import hashlib
from dataclasses import replace

import numpy as np
import pandas as pd

from cachegap.advice.breaks import findings
from cachegap.billing import blame, breaks
from cachegap.billing.turns import CAUSES, Turns


def hidden(turns: Turns) -> Turns:
    """The same requests, as if the provider had given no reasons."""
    return replace(turns, rows=turns.rows.drop(columns="miss_reason", errors="ignore"))


def score(turns: Turns) -> pd.DataFrame:
    """Changed prefixes that have a reason, by the `provider`'s part and the part
    `inferred` without it.
    """
    told, guessed = breaks.attribute(turns), breaks.attribute(hidden(turns))
    both = told.assign(provider=told["part"], inferred=guessed["part"], requests=1)
    both = both[told["evidence"] == "provider"]
    return both.groupby(["provider", "inferred"], as_index=False)[
        ["requests", "tokens"]
    ].sum()


def reasons_by_cause(turns: Turns) -> pd.DataFrame:
    """The misses by our `cause`, which never looks at the provider's `reason`, and by
    that reason.
    """
    misses = turns.rows.assign(
        cause=np.array(CAUSES)[turns.cause], requests=1, tokens=turns.lost
    )
    misses = misses[breaks.is_miss(turns)]
    misses["reason"] = misses["miss_reason"].astype(object).fillna("none")
    return misses.groupby(["cause", "reason"], as_index=False)[
        ["requests", "tokens"]
    ].sum()


def miss_rates(turns: Turns) -> pd.DataFrame:
    """For each `event`, and for "none": the `requests` after it within the lifetime,
    and their `misses`.
    """
    after, missed = blame.events(turns), breaks.is_miss(turns)
    after["none"] = blame.could_break(turns) & ~np.logical_or.reduce(
        list(after.values())
    )
    counts = [
        (event, at.sum(), (at & missed).sum())
        for event, at in after.items()
        if at.any()
    ]
    return pd.DataFrame(counts, columns=["event", "requests", "misses"])


def held_out(turns: Turns, seen: Turns) -> Turns:
    """The sessions that did not shape the rules: half of them by a hash, less any that
    are also in `seen`.
    """
    rows = turns.rows
    odd = (
        rows["session"]
        .map(lambda name: hashlib.sha256(name.encode()).digest()[0] % 2)
        .astype(bool)
    )
    also_seen = rows["session"].isin(
        rows["session"][rows["time"].isin(seen.rows["time"])]
    )
    return turns.where((odd & ~also_seen).to_numpy())


def placebo(turns: Turns, runs: int = 200, seed: int = 0) -> pd.DataFrame:
    """Shuffles the logged events among typed prompts, so that none can be a cause.

    Counts the runs in which one of them was `named` for a typed prompt's miss, and
    those in which it got a `remedy`.
    """
    random = np.random.default_rng(seed)
    typed = np.flatnonzero(turns.equals("trigger", "human") & blame.could_break(turns))
    labels = turns.rows["events"]
    shuffled = set(labels.iloc[typed].dropna().astype(str).str.split("+").explode())
    named = remedy = 0
    for _ in range(runs):
        order = np.arange(len(turns))
        order[typed] = random.permutation(typed)
        sham = replace(turns, rows=turns.rows.assign(events=labels.array[order]))
        broken = breaks.attribute(sham)
        blamed = broken["row"][
            broken["row"].isin(typed) & broken["event"].isin(shuffled)
        ]
        if len(blamed):
            named += 1
            remedy += any(
                told.steps and blamed.isin(told.rows).any() for told in findings(sham)
            )
    return pd.DataFrame([{"runs": runs, "named": named, "remedy": remedy}])


def measure(diagnosed: Turns, others: Turns) -> dict[str, pd.DataFrame]:
    """The published tables, from logs that carry reasons and from a mix of agents and
    versions.
    """
    unseen, samples = (
        held_out(diagnosed, others),
        {"diagnosed": diagnosed, "mixed": others},
    )
    costs = [
        breaks.summarise(
            turns, breaks.attribute(turns), np.ones(len(turns), bool)
        ).assign(
            sample=name,
            sessions=turns.sessions,
            input_bill=turns.cost[turns.prices.flag("priced")].sum(),
        )
        for name, turns in samples.items()
    ]
    return {
        # Only request bodies say where a prefix changed.
        "costs": pd.concat(costs).drop(columns="where"),
        "events": miss_rates(diagnosed),
        "score": score(unseen).assign(sessions=unseen.sessions),
        "reasons": reasons_by_cause(diagnosed),
        "placebo": placebo(diagnosed),
    }
