"""Gaps, the times between the starts of successive requests, and their spread."""

import re
from contextlib import suppress
from dataclasses import dataclass
from datetime import timedelta
from itertools import pairwise
from typing import Any, Protocol, runtime_checkable

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from cachegap import bootstrap, formatting
from cachegap.arrays import Floats, firsts, microseconds
from cachegap.errors import InputError, TooLittleData
from cachegap.formatting import HOUR, MINUTE

# By default, longer gaps are left out of a fit.
T_MAX = 12 * HOUR
# The first post's mean session. Gaps that come without sessions are cut into runs of
# this many.
RUN_GAPS = 91
BARS_PER_DECADE = 8


@runtime_checkable
class Data(Protocol):
    """The two tables that gaps come from. `cachegap.load` returns such an object."""

    @property
    def requests(self) -> pd.DataFrame: ...

    @property
    def bare_gaps(self) -> pd.DataFrame: ...


Source = ArrayLike | pd.DataFrame | Data


def steps(rows: pd.DataFrame) -> Floats:
    """Seconds from the row above."""
    time = microseconds(rows["time"])
    return np.diff(time, prepend=time[:1]) / 1e6


def measure(data: Data) -> pd.DataFrame:
    """One row per gap, in chain order.

    The columns are `gap` (s), `chain_no`, `session_no` and `trigger`, which is what
    ended the gap. A keep-warm request does not end one.
    """
    rows = data.requests
    if rows["ping"].any():
        rows = rows[~rows["ping"]]
    later = ~firsts(rows["chain_no"].to_numpy())
    table = rows.loc[later, ["session_no", "chain_no", "trigger"]]
    table = table.assign(gap=steps(rows)[later])
    bare = data.bare_gaps
    if len(bare):
        # Each session of bare gaps is one chain, numbered after those of the requests.
        begins = firsts(bare["session_no"].to_numpy())
        bare = bare.assign(chain_no=len(rows) + np.cumsum(begins, dtype=np.int32))
        table = pd.concat([table, bare]).astype({"trigger": "category"})
    return table.reset_index(drop=True)


def read(
    source: Source, sessions: ArrayLike | None = None
) -> tuple[Floats, np.ndarray | None]:
    """Gaps in seconds, and the number of each one's session if there are several.

    Missing values, such as the first of a `diff()`, are left out.
    """
    if isinstance(source, Data):
        source = measure(source)
    if isinstance(source, pd.DataFrame) and "gap" in source:
        if sessions is None:
            sessions = source.get("session_no", source.get("session"))
        source = source["gap"]
    gap = _as_seconds(source)
    known = ~np.isnan(gap)
    wrong = (gap < 0) | (gap == np.inf)
    if wrong.any():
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
    if t_max is None:
        return np.inf
    limit = t_max.total_seconds() if isinstance(t_max, timedelta) else _parse(t_max)
    if not limit > 0:
        raise InputError(
            "The cut-off must be a positive duration, such as 1h, 30min or 90, not"
            f" {t_max!r}."
        )
    return limit


def _parse(duration: float | str) -> float:
    """The seconds in 90, "1h" or "2 days"; NaN for what is not a duration."""
    with suppress(ValueError):
        return float(duration)
    text = str(duration).lower()
    # pandas skips commas and spaces within a number: "1,5h" would be 15 hours.
    if re.search(r",|\d\s+\d", text):
        return np.nan
    # It also wants days and weeks as capitals, and no plural on short units.
    text = re.sub(r"(?<![a-z])[dw](?![a-z])", lambda unit: unit[0].upper(), text)
    text = re.sub(r"(sec|min|hr)s", r"\1", text)
    with suppress(ValueError, OverflowError):
        return pd.Timedelta(text).total_seconds()
    return np.nan


def in_runs(table: pd.DataFrame) -> pd.DataFrame:
    """The same gaps with runs of `RUN_GAPS` standing in for sessions and chains."""
    run = (np.arange(len(table)) // RUN_GAPS).astype(np.int32)
    return table.assign(session_no=run, chain_no=run)


@dataclass(frozen=True)
class Summary:
    """The number of gaps, their lengths (s), and the shares past each lifetime."""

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
    return Summary(
        gaps=len(gap),
        zero_gaps=int((gap == 0).sum()),
        median=median,
        p95=p95,
        longest=float(gap.max()),
        share_over_5m=float(np.mean(gap > 5 * MINUTE)),
        share_over_1h=float(np.mean(gap > HOUR)),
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
        if np.count_nonzero(off < 1e-5) >= len(sample) / 4:
            return step
    return 0.0


def log_edges(low: float, high: float, per_decade: int, step: float = 0.0) -> Floats:
    """Log-spaced edges of bins, for a clock that is rounded to `step`.

    With a rounded clock they fall halfway between the values that it can show.
    """
    count = round(per_decade * np.log10(high / low)) + 1
    edges = np.geomspace(low, high, max(2, count))
    return np.unique((np.floor(edges / step) + 0.5) * step) if step else edges


def log_counts(gap: Floats) -> tuple[Floats, np.ndarray]:
    """The edges and counts of a log-spaced histogram of every gap but the zeros."""
    if not gap.any():
        raise TooLittleData(
            "Every gap is zero, so there is nothing to draw on a logarithmic axis."
        )
    low, high = gap[gap > 0].min() / 1.5, gap.max() * 1.5
    edges = log_edges(low, high, BARS_PER_DECADE, resolution(gap))
    return edges, np.histogram(gap, edges)[0]
