"""Requests seen in parts: before and after a change, and subagents by their start."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from cachegap import bootstrap, tiers
from cachegap.arrays import divide, earlier_and_later, microseconds
from cachegap.billing import bill
from cachegap.billing.turns import Turns
from cachegap.errors import InputError, TooLittleData

TOGETHER_SECONDS = 10.0
STARTS = ("together, cold", "alone, cold", "after a sibling answered")


@dataclass(frozen=True, eq=False)
class BeforeAfter:
    """`table` has each measure's two means, and their difference with an interval.

    `side` is 0 for each request before, 1 for each after, and 2 for the rest.
    """

    names: tuple[str, str]
    side: NDArray[np.int8]
    table: pd.DataFrame


def before_after(
    turns: Turns, split: str | tuple[str, str] | None = None
) -> BeforeAfter:
    """Compare two values of `prefix_version`, or the times before and from a UTC date.

    By default: the two latest versions if there are any, else the earlier and later
    half of the sessions.
    """
    names, side = _sides(turns, split)
    if not ((side == 0).any() and (side == 1).any()):
        raise TooLittleData(
            "There are no requests on one side of the split, so there is nothing to"
            " compare."
        )
    unit, count = bootstrap.units(turns.session)
    cell, rows = unit * 3 + side, []
    for measure, top, bottom in _measures(turns):
        tops, bottoms = (
            np.bincount(cell, part, count * 3).reshape(count, 3)[:, :2]
            for part in (top, bottom)
        )
        if bottoms.any(axis=0).all():
            means = tops.sum(axis=0) / bottoms.sum(axis=0)
            # How far the difference moves when each session is left out.
            influence = np.nan_to_num(
                divide(tops - means * bottoms, bottoms.sum(axis=0) - bottoms)
            ) @ [-1, 1]
            found = bootstrap.ratio(influence, np.full(count, 1 / count)).iloc[0]
            reach = found["high"] - found["value"]
            reach = (
                reach
                if (bottoms > 0).sum(axis=0).min() >= bootstrap.MIN_SESSIONS
                else np.nan
            )
            change = means[1] - means[0]
            rows.append((measure, *means, change, change - reach, change + reach))
    table = pd.DataFrame(
        rows, columns=["measure", "before", "after", "change", "low", "high"]
    )
    return BeforeAfter(names, side, table)


def _sides(
    turns: Turns, split: str | tuple[str, str] | None
) -> tuple[tuple[str, str], NDArray[np.int8]]:
    """The names of the two sides, and each request's: 0, 1, or 2 for neither."""
    rows = turns.rows
    if split is None and "prefix_version" in rows:
        versions = (
            rows.groupby("prefix_version", observed=True)["time"]
            .min()
            .sort_values()
            .index
        )
        split = (versions[-2], versions[-1]) if len(versions) > 1 else None
    if split is None:
        later = turns.session >= earlier_and_later(turns.sessions)[1].start
        return ("earlier sessions", "later sessions"), later.astype(np.int8)
    if isinstance(split, str):
        later = (
            rows["time"] >= pd.to_datetime(split, utc=True, format="ISO8601")
        ).to_numpy()
        return (f"before {split}", f"from {split}"), later.astype(np.int8)
    if "prefix_version" not in rows:
        raise InputError("The data has no prefix_version label.")
    side = np.select(
        [turns.equals("prefix_version", name) for name in split], [0, 1], 2
    )
    return (str(split[0]), str(split[1])), side.astype(np.int8)


def _measures(turns: Turns) -> Iterator[tuple[str, Any, Any]]:
    """Each measure's name, and what each request adds to its top and bottom.

    None adds one.
    """
    rows, each = turns.rows, None
    yield "uncached tokens", turns["uncached"], each
    yield "written tokens", turns.context - turns["uncached"] - turns["read"], each
    yield "read tokens", turns["read"], each
    # Counts cut short in the log would pass for a change in the replies.
    whole_output = bill.output_is_partial(rows).mean() < 0.01
    if whole_output:
        yield "output tokens", turns["output"], each
    yield "miss rate", turns.context - turns["read"], turns.context
    priced = turns.prices.flag("priced")
    cost = turns.cost + whole_output * turns["output"] * turns.prices.rate("output")
    yield "cost" if whole_output else "input cost", cost * priced, priced
    if "latency" in rows or "end" in rows:
        latency = (
            rows["latency"]
            if "latency" in rows
            else (rows["end"] - rows["time"]).dt.total_seconds()
        ).to_numpy()
        yield "latency", np.nan_to_num(latency), np.isfinite(latency)
    if "outcome" in rows:
        for outcome in rows["outcome"].value_counts().index[:3]:
            yield (
                f"outcome {outcome}",
                turns.equals("outcome", outcome),
                turns["outcome"] >= 0,
            )


def subagent_starts(turns: Turns) -> pd.DataFrame:
    """The share of a subagent's first prompt that was read, by what its siblings did.

    Siblings are the session's other subagents on the same model. A log that lacks the
    end of a reply is taken to have answered in `TOGETHER_SECONDS`.
    """
    at = np.flatnonzero(~turns.in_main_chain)
    if not len(at):
        raise TooLittleData(
            "The data has no subagents, so there is no fan-out to measure."
        )
    time = microseconds(turns.rows["time"])[at] / 1e6
    reply = (
        turns.rows["end"].iloc[at] - turns.rows["time"].iloc[at]
    ).dt.total_seconds()
    family = pd.factorize(
        turns.session[at].astype(np.int64) * 2**20 + turns["model"][at]
    )[0]
    # Laying the families end to end lets one search serve them all.
    clock = time - time.min() + family * (np.ptp(time) + 1e6)
    first = turns.first[at]
    answers = np.concatenate(
        [[-np.inf], np.sort(clock + reply.fillna(TOGETHER_SECONDS).to_numpy())]
    )
    since_answer = clock[first] - answers[np.searchsorted(answers, clock[first]) - 1]
    launches = np.sort(clock[first])
    near = np.diff(
        np.searchsorted(
            launches, clock[first] + [[-TOGETHER_SECONDS], [TOGETHER_SECONDS]]
        ),
        axis=0,
    )[0]
    start = np.select(
        [since_answer <= tiers.LIFETIMES[turns.tier[at][first]], near > 1], [2, 0], 1
    )
    rows = at[first]
    read, context = (
        bootstrap.tally(turns.session[rows], start, 3, part[rows])
        for part in (turns["read"], turns.context)
    )
    table = (
        bootstrap.ratio(read, context)
        .clip(0, 1)
        .assign(start=STARTS, subagents=np.bincount(start, minlength=3))
    )
    # Sessions that all read the same share leave nothing to resample.
    table.loc[table["low"] == table["high"], ["low", "high"]] = np.nan
    return table.assign(
        tokens=divide(context.sum(axis=0), table["subagents"].to_numpy())
    )[table["subagents"] > 0]
