"""Gaps between the starts of successive requests in a chain, and how they
are spread.
"""

import warnings
from contextlib import suppress
from dataclasses import dataclass
from datetime import timedelta
from itertools import pairwise
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from cachegap import bootstrap, formatting
from cachegap.arrays import Floats, firsts, microseconds
from cachegap.errors import InputError, TooLittleData
from cachegap.formatting import HOUR, MINUTE
from cachegap.sources import load
from cachegap.table import Data

T_MAX = 12 * HOUR
# The first post's mean session. Gaps that come without sessions are cut into runs of
# this many.
RUN_GAPS = 91
Source = ArrayLike | pd.DataFrame | Data | PathLike[str]


def steps(rows: pd.DataFrame) -> Floats:
    """Seconds from the row above."""
    time = microseconds(rows["time"])
    return np.diff(time, prepend=time[:1]) / 1e6


def measure(data: Data) -> pd.DataFrame:
    """One row per gap, in chain order: `gap` (s), `chain_no`, `session_no` and what
    ended it, `trigger`.

    A keep-warm request does not end a gap.
    """
    rows, bare = data.requests, data.bare_gaps
    if rows["ping"].any():
        rows = rows[~rows["ping"]]
    later = ~firsts(rows["chain_no"].to_numpy())
    table = rows.loc[later, ["session_no", "chain_no", "trigger"]].assign(
        gap=steps(rows)[later]
    )
    if len(bare):
        chain = np.cumsum(firsts(bare["session_no"].to_numpy()), dtype=np.int32) + len(
            rows
        )
        table = pd.concat([table, bare.assign(chain_no=chain)]).astype(
            {"trigger": "category"}
        )
    return table.reset_index(drop=True)


def read(
    source: Source, sessions: ArrayLike | None = None
) -> tuple[Floats, np.ndarray | None]:
    """Gaps in seconds, and the number of each one's session if there are several.

    Missing values, such as the first of a `diff()`, are left out.
    """
    if isinstance(source, str | PathLike):
        source = load(Path(source).expanduser())
        skipped = [f"Skipped {formatting.count(source.skipped_lines, 'damaged line')}."]
        for message in (*source.warnings, *skipped[: source.skipped_lines]):
            warnings.warn(message, stacklevel=3)
    if isinstance(source, Data):
        source = measure(source)
    if isinstance(source, pd.DataFrame) and "gap" in source:
        if sessions is None:
            sessions = source.get("session_no", source.get("session"))
        source = source["gap"]
    gap = _as_seconds(source)
    known = ~np.isnan(gap)
    if (wrong := (gap < 0) | (gap == np.inf)).any():
        raise InputError(
            f"A gap cannot be negative or infinite, but number {wrong.argmax() + 1:,}"
            f" is {gap[wrong][0]:g}. Sort each session's times before you take their"
            " differences."
        )
    if sessions is None:
        return gap[known], None
    if np.shape(sessions) != gap.shape:
        raise InputError(
            f"There are {len(gap):,} gaps, but {np.size(sessions):,} session labels."
        )
    session = pd.factorize(np.asarray(sessions)[known], use_na_sentinel=False)[0]
    return gap[known], session if session.any() else None


def _as_seconds(values: Any) -> Floats:
    with suppress(TypeError, ValueError):
        column = pd.Series(values, copy=False).infer_objects()
        if column.dtype.kind not in "Mb" and not isinstance(values, pd.DataFrame):
            column = column.dt.total_seconds() if column.dtype.kind == "m" else column
            return np.asarray(column.to_numpy(float, na_value=np.nan))
    raise InputError(
        "Gaps must be one column of seconds or timedeltas. For times, take their"
        " differences."
    )


def cutoff(t_max: float | str | timedelta | None) -> float:
    """A cut-off in seconds. None, like "inf", is no cut-off."""
    text = (
        "inf"
        if t_max is None
        else str(t_max.total_seconds() if isinstance(t_max, timedelta) else t_max)
    )
    try:
        limit = float(text)
    except ValueError:
        from cachegap.sources.tables.numbers import seconds_in

        limit = seconds_in(text.strip())
    if not limit > 0:
        raise InputError(
            "The cut-off must be a positive duration, such as 1h, 30min or 90, not"
            f" {t_max!r}."
        )
    return limit


def in_runs(table: pd.DataFrame) -> pd.DataFrame:
    """The same gaps with runs of `RUN_GAPS` standing in for sessions and chains."""
    run = (np.arange(len(table)) // RUN_GAPS).astype(np.int32)
    return table.assign(session_no=run, chain_no=run)


@dataclass(frozen=True)
class Summary:
    """How many gaps there are, how long they are in seconds, and the shares past each
    lifetime.
    """

    gaps: int
    zero_gaps: int
    median: float
    p95: float
    longest: float
    share_over_5m: float
    share_over_1h: float


def summarise(table: pd.DataFrame) -> Summary:
    gap = seconds(table)
    median, p95 = np.quantile(gap, [0.5, 0.95]).tolist()
    over = [float(np.mean(gap > limit)) for limit in (5 * MINUTE, HOUR)]
    return Summary(
        len(gap), int((gap == 0).sum()), median, p95, float(gap.max()), *over
    )


def seconds(table: pd.DataFrame) -> Floats:
    if table.empty:
        raise TooLittleData("No chain has a second request, so there are no gaps.")
    return table["gap"].to_numpy(float)


def band_names(edges: tuple[float, ...]) -> list[str]:
    spelt = [formatting.duration(edge) for edge in edges]
    between = [f"{low} to {high}" for low, high in pairwise(spelt)]
    return [f"up to {spelt[0]}", *between, f"over {spelt[-1]}"]


def share_over(table: pd.DataFrame, limits: tuple[float, ...]) -> pd.DataFrame:
    """The share of gaps longer than each of the rising `limits`."""
    band = np.searchsorted(limits, seconds(table))
    counts = bootstrap.tally(table["session_no"].to_numpy(), band, len(limits) + 1)
    longer = counts[:, ::-1].cumsum(axis=1)[:, ::-1]
    return bootstrap.share(longer[:, 1:], longer[:, :1]).assign(gap=limits)


def resolution(gap: Floats) -> float:
    """The coarsest step that the clock was rounded to, or 0 if it is finer than 10 ms.

    A quarter of the gaps is enough to show a step, since chance gives at most a tenth,
    and since bins that suit the rounded gaps suit the others too.
    """
    sample = gap[:: 1 + len(gap) // 5000]
    sample = sample[sample > 0]
    for step in (HOUR, MINUTE, 1.0, 0.1, 0.01):
        off = np.abs(sample - step * np.maximum(np.round(sample / step), 1))
        if 4 * np.count_nonzero(off < 1e-5) >= len(sample):
            return step
    return 0.0


def log_edges(low: float, high: float, per_decade: int, step: float = 0.0) -> Floats:
    """Log-spaced edges.

    With a rounded clock they fall halfway between the values that it can show.
    """
    edges = np.geomspace(
        low, high, max(2, round(per_decade * np.log10(high / low)) + 1)
    )
    return np.unique((np.floor(edges / step) + 0.5) * step) if step else edges


def log_counts(gap: Floats, per_decade: int = 8) -> tuple[Floats, np.ndarray]:
    """The edges and counts of a histogram with log-spaced bins, which holds every gap
    but zeros.
    """
    if not gap.any():
        raise TooLittleData(
            "Every gap is zero, so there is nothing to draw on a logarithmic axis."
        )
    edges = log_edges(
        gap[gap > 0].min() / 1.5, gap.max() * 1.5, per_decade, resolution(gap)
    )
    return edges, np.histogram(gap, edges)[0]
