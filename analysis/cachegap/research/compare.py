"""Requests seen in parts: before and after a change, and subagents by their start."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from cachegap import bootstrap, tiers
from cachegap.arrays import Floats, Mask, divide, earlier_and_later, microseconds
from cachegap.billing import bill
from cachegap.billing.turns import Turns
from cachegap.errors import InputError, TooLittleData

TOGETHER_SECONDS = 10.0
STARTS = ("together, cold", "alone, cold", "after a sibling answered")
TOGETHER, ALONE, AFTER_SIBLING = range(len(STARTS))
# Output is compared only if a smaller share of its counts may be cut short. Otherwise
# they would pass for a change in the replies.
MAX_PARTIAL_OUTPUT = 0.01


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
    rows = []
    for measure, top, bottom in _measures(turns):
        tops = bootstrap.tally(turns.session, side, 3, top)[:, :2]
        bottoms = bootstrap.tally(turns.session, side, 3, bottom)[:, :2]
        if bottoms.any(axis=0).all():
            before, after = tops.sum(axis=0) / bottoms.sum(axis=0)
            change = after - before
            margin = _margin(tops, bottoms)
            rows.append(
                (measure, before, after, change, change - margin, change + margin)
            )
    columns = ["measure", "before", "after", "change", "low", "high"]
    return BeforeAfter(names, side, pd.DataFrame(rows, columns=columns))


def _margin(tops: Floats, bottoms: Floats) -> float:
    """Half of the interval of a change, from sums by session (rows) and side."""
    if (bottoms > 0).sum(axis=0).min() < bootstrap.MIN_SESSIONS:
        return np.nan
    means = tops.sum(axis=0) / bottoms.sum(axis=0)
    # How far each side's mean moves when a session is left out.
    moves = np.nan_to_num(divide(tops - means * bottoms, bottoms.sum(axis=0) - bottoms))
    weights = np.full(len(tops), 1 / len(tops))
    interval = bootstrap.ratio(moves[:, 1] - moves[:, 0], weights).iloc[0]
    return interval["high"] - interval["value"]


def _sides(
    turns: Turns, split: str | tuple[str, str] | None
) -> tuple[tuple[str, str], NDArray[np.int8]]:
    """The names of the two sides, and each request's: 0, 1, or 2 for neither."""
    rows = turns.rows
    if split is None and "prefix_version" in rows:
        first_sent = rows.groupby("prefix_version", observed=True)["time"].min()
        versions = first_sent.sort_values().index
        split = (versions[-2], versions[-1]) if len(versions) > 1 else None
    if split is None:
        later = turns.session >= earlier_and_later(turns.sessions)[1].start
        return ("earlier sessions", "later sessions"), later.astype(np.int8)
    if isinstance(split, str):
        day = pd.to_datetime(split, utc=True, format="ISO8601")
        later = (rows["time"] >= day).to_numpy()
        return (f"before {split}", f"from {split}"), later.astype(np.int8)
    if "prefix_version" not in rows:
        raise InputError("The data has no prefix_version label.")
    on_version = [turns.equals("prefix_version", name) for name in split]
    side = np.select(on_version, [0, 1], default=2)
    return (str(split[0]), str(split[1])), side.astype(np.int8)


def _measures(turns: Turns) -> Iterator[tuple[str, Any, Any]]:
    """Each measure's name, and what each request adds to its top and bottom.

    A bottom of None counts the requests.
    """
    rows = turns.rows
    yield "uncached tokens", turns["uncached"], None
    yield "written tokens", turns.written, None
    yield "read tokens", turns["read"], None
    whole_output = bill.output_is_partial(rows).mean() < MAX_PARTIAL_OUTPUT
    if whole_output:
        yield "output tokens", turns["output"], None
    yield "miss rate", turns.context - turns["read"], turns.context
    priced = turns.prices.flag("priced")
    if whole_output:
        yield "cost", turns.cost_with_output * priced, priced
    else:
        yield "input cost", turns.cost * priced, priced
    if "latency" in rows or "end" in rows:
        latency = turns["latency"] if "latency" in rows else _reply_seconds(rows)
        yield "latency", np.nan_to_num(latency), np.isfinite(latency)
    if "outcome" in rows:
        labelled = turns["outcome"] >= 0
        for outcome in rows["outcome"].value_counts().index[:3]:
            yield f"outcome {outcome}", turns.equals("outcome", outcome), labelled


def _reply_seconds(rows: pd.DataFrame) -> Floats:
    return (rows["end"] - rows["time"]).dt.total_seconds().to_numpy()


def subagent_starts(turns: Turns) -> pd.DataFrame:
    """The share of a subagent's first prompt that was read, by what its siblings did.

    Siblings are the session's other subagents on the same model. A log that lacks the
    end of a reply is taken to have answered in `TOGETHER_SECONDS`.
    """
    delegated = ~turns.in_main_chain
    if not delegated.any():
        raise TooLittleData(
            "The data has no subagents, so there is no fan-out to measure."
        )
    first = delegated & turns.first
    start = _starts(turns, delegated)
    read = bootstrap.tally(turns.session[first], start, 3, turns["read"][first])
    context = bootstrap.tally(turns.session[first], start, 3, turns.context[first])
    table = bootstrap.ratio(read, context).clip(0, 1)
    # Sessions that all read the same share leave nothing to resample.
    table.loc[table["low"] == table["high"], ["low", "high"]] = np.nan
    subagents = np.bincount(start, minlength=3)
    tokens = divide(context.sum(axis=0), subagents)
    return table.assign(start=STARTS, subagents=subagents, tokens=tokens)[subagents > 0]


def _starts(turns: Turns, delegated: Mask) -> NDArray[np.intp]:
    """How each subagent started, as a position in `STARTS`."""
    time = microseconds(turns.rows["time"])[delegated] / 1e6
    reply = np.nan_to_num(_reply_seconds(turns.rows)[delegated], nan=TOGETHER_SECONDS)
    session_and_model = turns.session.astype(np.int64) * 2**20 + turns["model"]
    family, _ = pd.factorize(session_and_model[delegated])
    # Laying the families end to end lets one search serve them all.
    clock = time - time.min() + family * (np.ptp(time) + 1e6)
    first = turns.first[delegated]
    launch = clock[first]

    answers = np.sort(np.append(clock + reply, -np.inf))
    since_answer = launch - answers[np.searchsorted(answers, launch) - 1]
    is_warm = since_answer <= tiers.LIFETIMES[turns.tier[delegated][first]]
    window = [launch - TOGETHER_SECONDS, launch + TOGETHER_SECONDS]
    low, high = np.searchsorted(np.sort(launch), window)
    return np.select([is_warm, high - low > 1], [AFTER_SIBLING, TOGETHER], ALONE)
