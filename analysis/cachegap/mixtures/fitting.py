"""Fitting a mixture to gaps, and what can be asked of the fit."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from cachegap import bootstrap, formatting, gaps, tiers
from cachegap.arrays import Floats
from cachegap.errors import InputError, TooLittleData
from cachegap.mixtures import likelihood
from cachegap.mixtures.families import LOGNORMAL, Family, named
from cachegap.mixtures.mixture import TINY, Mixture

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MIN_GAPS = 50
MIN_COMPONENT_GAPS = 5
MAX_COMPONENTS = 10
# A component has up to three parameters, and needs more filled bins than that.
BINS_PER_COMPONENT = 4
REFITS = 200
LIFETIMES = (tiers.FIVE_MINUTES.lifetime, tiers.ONE_HOUR.lifetime)
SHARES = {"over_5m": "over 5 min", "over_1h": "over 1 h"}
SPELLINGS: dict[str, Callable[[float], str]] = {
    "weight": formatting.percent,
    "scale": formatting.duration,
    "sigma": "{:.2f}".format,
}
Source = gaps.Source | PathLike[str]


def describe(mixture: Mixture) -> dict[str, float]:
    """Each parameter by name, such as `slow_scale`, then `over_5m` and `over_1h`."""
    kinds = {"weight": mixture.weights, "scale": mixture.scales}
    if mixture.family.has_width:
        kinds["sigma"] = mixture.widths
    described = {
        f"{name}_{kind}": kinds[kind][no]
        for no, name in enumerate(mixture.names)
        for kind in kinds
    }
    over_5m, over_1h = mixture.survival(LIFETIMES).tolist()
    return described | {"over_5m": over_5m, "over_1h": over_1h}


def counted(seconds: Floats, sessions: np.ndarray | None) -> pd.DataFrame:
    """The shares `over_5m` and `over_1h` among all the gaps, with 95% intervals."""
    unit = np.arange(len(seconds)) if sessions is None else sessions
    table = pd.DataFrame({"gap": seconds, "session_no": unit})
    return gaps.share_over(table, LIFETIMES).drop(columns="gap").set_axis(list(SHARES))


def spelt(estimates: pd.DataFrame) -> "pd.Series[str]":
    """Each `value` in words and units, with its interval if it has `low` and `high`."""
    cells = {}
    ranges = estimates.reindex(columns=["value", "low", "high"])
    for key, value, low, high in ranges.itertuples():
        spell = SPELLINGS.get(key.split("_")[-1], _share)
        bounds = f" ({formatting.interval(low, high, spell)})"
        name = SHARES.get(key, key.replace("_", " "))
        cells[name] = spell(value) + (bounds if np.isfinite(low) else "")
    return pd.Series(cells)


def _share(share: float) -> str:
    return formatting.percent(share, 2)


@dataclass(frozen=True, repr=False)
class Fit(Mixture):
    """A `Mixture` with the gaps that it was fitted to.

    `doubt` says why not to trust it, or is empty.
    """

    t_max: float
    doubt: str
    seconds: Floats = field(compare=False)
    sessions: np.ndarray | None = field(compare=False)

    @cached_property
    def _edges(self) -> Floats:
        return likelihood.bin_edges(self.seconds, self.t_max)

    @cached_property
    def size(self) -> int:
        """How many gaps entered the fit."""
        return len(self._in_range(self.seconds))

    def _in_range(self, gap: Floats) -> Floats:
        return gap[(gap >= self._edges[0]) & (gap <= self._edges[-1])]

    def log_likelihood(self, seconds: Source | None = None) -> float:
        """The truncated log likelihood of the fitted gaps, or of others.

        The density is per second.
        """
        gap = self.seconds if seconds is None else gaps.read(_opened(seconds))[0]
        gap, times = np.unique(self._in_range(gap), return_counts=True)
        # A zero on a rounded clock stands for the middle of the first bin.
        density = self.pdf(np.where(gap > 0, gap, self._edges[1] / 2))
        return float(times @ np.log(density / self.cdf(self._edges[-1]) + TINY))

    @property
    def aic(self) -> float:
        """Akaike's criterion: of fits to the same gaps and cut-off, lowest is best."""
        return 2 * (self._free_parameters - self.log_likelihood())

    @property
    def bic(self) -> float:
        """The Bayesian criterion, which charges more than `aic` for a parameter."""
        penalty = self._free_parameters * np.log(self.size)
        return float(penalty - 2 * self.log_likelihood())

    @property
    def _free_parameters(self) -> int:
        return self.parameters.size - 1  # The weights add up to one.

    def expected(self, edges: ArrayLike) -> pd.DataFrame:
        """How many gaps each component (columns) expects between `edges` (rows)."""
        counts = self.masses(edges) * self.size / self.cdf(self._edges[-1])
        return pd.DataFrame(counts, columns=self.names)

    def resampled(self, refits: int = REFITS) -> pd.DataFrame:
        """The estimates from each bootstrap resample of the sessions.

        Too few sessions give no rows.
        """
        session = self.sessions
        if session is None:
            session = np.arange(len(self.seconds))
        counts = likelihood.session_counts(self.seconds, session, self._edges)[:, :-1]
        counts = counts[counts.any(axis=1)]
        estimates = []
        if len(counts) >= bootstrap.MIN_SESSIONS:
            for row in bootstrap.draws(len(counts), refits) @ counts:
                estimates.append(describe(likelihood.refit(self, self._edges, row)))
        return pd.DataFrame(estimates, columns=list(describe(self)), dtype=float)

    def intervals(self, level: float = 0.95, refits: int = REFITS) -> pd.DataFrame:
        """Each estimate's `value`, with a percentile interval from `low` to `high`.

        An interval takes the family to be right. So each fitted share has the
        `counted` one beside it, which needs no model.
        """
        values = pd.DataFrame({"value": describe(self)})
        ends = _interval(self.resampled(refits), level)
        return values.join(ends).assign(counted=self._counted["value"])

    @cached_property
    def _counted(self) -> pd.DataFrame:
        return counted(self.seconds, self.sessions)

    def table(self, refits: int = REFITS) -> pd.DataFrame:
        """`intervals()` and the BIC as text with units, for `cachegap.typeset`."""
        fitted = spelt(self.intervals(refits=refits))
        fitted["BIC"] = formatting.number(self.bic, 0)
        fitted.index = fitted.index.str.replace("scale", self.family.scale_is)
        cells = fitted.to_frame(f"{self.family.name} fit (95% interval)")
        cells["counted"] = spelt(self._counted)
        return cells.fillna("").reset_index(names="quantity")

    def compare(
        self, other: "Fit", level: float = 0.95, refits: int = REFITS
    ) -> pd.DataFrame:
        """The estimates of `this` fit and the `other`, and their `difference`.

        Its interval takes the two data sets to be independent. The shares also have
        `this_counted` and `other_counted`.
        """
        same_model = self.family == other.family and self.names == other.names
        if not same_model or self.t_max != other.t_max:
            raise InputError(
                "Only fits with the same family, components and cut-off can be"
                " compared."
            )
        table = pd.DataFrame({"this": describe(self), "other": describe(other)})
        table["difference"] = table["this"] - table["other"]
        # Both sets of resamples come from one seed; reversing one makes the pairs
        # independent.
        theirs = other.resampled(refits)[::-1].reset_index(drop=True)
        ends = _interval(self.resampled(refits) - theirs, level)
        return table.join(ends).assign(
            this_counted=self._counted["value"], other_counted=other._counted["value"]
        )

    def plot(self, ax: "Axes | None" = None, **look: Any) -> "Axes":
        """Draws the gaps, the fit (styled by `look`) and its components (dashed).

        Both axes are logarithmic, so that a bin with one gap in the tail shows.
        """
        if ax is None:
            from matplotlib import pyplot

            ax = pyplot.gca()
        edges, counts = gaps.log_counts(self.seconds)
        # Shares per decade put data sets of any size, and bins of any width, on one
        # scale.
        unit = len(self.seconds) * np.diff(np.log10(edges))
        parts = self.expected(edges).div(unit, axis=0)
        centres = np.sqrt(edges[:-1] * edges[1:])
        look.setdefault("label", self.family.name)
        (line,) = ax.plot(centres, parts.sum(axis=1), **look)
        ax.plot(centres, parts, "--", color=line.get_color(), linewidth=0.8)
        shares = counts / unit
        ax.stairs(shares, edges, fill=True, color=line.get_color(), alpha=0.2)
        heights = [0.3 / unit.max(), 2 * shares.max()]
        if not ax.get_autoscaley_on() and ax.get_yscale() == "log":
            heights += ax.get_ylim()  # An earlier fit stays in view.
        ax.set(xscale="log", xlabel="Gap (s)", ylabel="Share of gaps per decade")
        ax.set(yscale="log", ylim=(min(heights), max(heights)))
        return ax

    def __repr__(self) -> str:
        fitted = f"{self.size:,} gaps"
        if np.isfinite(self.t_max):
            fitted += f" up to {formatting.duration(self.t_max)}"
        spell: Any = SPELLINGS
        table = self.parameters.to_string(formatters=spell, index_names=False)
        return (
            f"{self.family.name.capitalize()} mixture fitted to {fitted}. "
            f"A scale is a {self.family.scale_is}.\n{table}\n{self.doubt}"
        ).rstrip()


def _interval(estimates: pd.DataFrame, level: float) -> pd.DataFrame:
    """The `low` and `high` ends of the middle share `level` of each column."""
    if not 0 < level < 1:
        raise InputError(f"A level is a fraction, such as 0.95, not {level}.")
    ends = estimates.quantile([(1 - level) / 2, (1 + level) / 2])
    return ends.T.set_axis(["low", "high"], axis=1)


def _opened(source: Source) -> gaps.Source:
    """What a path holds. Any other source is returned as it is."""
    if not isinstance(source, str | PathLike):
        return source
    # Only a path needs the readers. Arrays and frames are fitted without them.
    from cachegap.sources import load

    data = load(Path(source).expanduser())
    for message in data.warnings:
        warnings.warn(message, stacklevel=3)
    if data.skipped_lines:
        lines = formatting.count(data.skipped_lines, "damaged line")
        warnings.warn(f"Skipped {lines}.", stacklevel=3)
    return data


def fit(
    data: Source,
    family: Family | str = LOGNORMAL,
    components: int = 2,
    t_max: float | str | None = gaps.T_MAX,
    *,
    sessions: ArrayLike | None = None,
    strict: bool = True,
) -> Fit:
    """Fit a mixture by maximum likelihood to the gaps up to `t_max`.

    `data` is gaps in seconds, timedeltas, a `Study`'s `gaps`, or the path of anything
    that `load` reads. `t_max` is seconds, text such as "1h", or None. `sessions` labels
    each gap, so that intervals resample whole sessions. A fit that the data does not
    support raises `TooLittleData`, unless `strict` is false.
    """
    family = named(family) if isinstance(family, str) else family
    t_max = gaps.cutoff(t_max)
    if components not in range(1, MAX_COMPONENTS + 1):
        raise InputError(
            f"A mixture can have 1 to {MAX_COMPONENTS} components, not {components!r}."
        )
    seconds, session = gaps.read(_opened(data), sessions)
    edges = likelihood.bin_edges(seconds, t_max)
    counts = np.histogram(seconds, edges)[0].astype(float)
    if counts.sum() < MIN_GAPS:
        raise TooLittleData(
            f"A fit needs {MIN_GAPS} gaps below the cut-off; there are"
            f" {counts.sum():.0f}."
        )
    if np.count_nonzero(counts) < BINS_PER_COMPONENT * components:
        raise TooLittleData(
            "The gaps take too few different values to fit a distribution."
        )
    *simpler, best = likelihood.best_fits(edges, counts, family, int(components))
    flaw = _flaw(best, simpler, edges, counts)
    doubt = flaw and f"The {family.name} fit {flaw}."
    if doubt and strict:
        raise TooLittleData(doubt)
    return Fit(
        family, best.weights, best.scales, best.widths, t_max, doubt, seconds, session
    )


def _flaw(best: Mixture, simpler: list[Mixture], edges: Floats, counts: Floats) -> str:
    """Why the fit would mislead, or nothing. `simpler` has the smaller mixtures."""
    masses = best.masses(edges)
    total = counts.sum()
    if simpler:
        before = likelihood.log_masses(simpler[-1], edges)
        gain = counts @ (likelihood.log_masses(best, edges) - before)
        added_parameters = 3 if best.family.has_width else 2
        if 2 * gain < added_parameters * np.log(total):
            return "gains too little from a further component to tell it apart (by BIC)"
    by_component = masses.sum(axis=0)
    if total * by_component.min() / masses.sum() < MIN_COMPONENT_GAPS:
        return f"rests one component on fewer than {MIN_COMPONENT_GAPS} gaps"
    # A width within 1% of a limit was stopped by that limit.
    narrowest, widest = likelihood.WIDTHS
    in_one_bin = masses.max(axis=0) > 0.9 * by_component
    if min(best.widths) < 1.01 * narrowest or in_one_bin.any():
        return "collapses one component onto a single value, as on a coarse clock"
    if max(best.scales) > edges[-1] or max(best.widths) > 0.99 * widest:
        limit = formatting.duration(edges[-1])
        return f"puts much of one component beyond {limit}, unseen"
    return ""
