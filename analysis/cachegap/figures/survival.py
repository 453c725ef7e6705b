"""The share of gaps longer than each duration, counted and fitted, for some groups."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import matplotlib as mpl
import numpy as np
import pandas as pd
import seaborn as sns
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from cachegap.errors import TooLittleData
from cachegap.figures import style
from cachegap.formatting import DAY, HOUR, MINUTE
from cachegap.mixtures import Fit

# A group's name, its table of gaps, and its fits by family.
Curve = tuple[str, pd.DataFrame, Mapping[str, Fit]]
# Journals refuse the Type 3 fonts that Matplotlib puts in a PDF by default.
FOR_PRINT: dict[Any, Any] = {"pdf.fonttype": 42, "savefig.dpi": 200}
TICKS = (0.01, 1, 10, MINUTE, 5 * MINUTE, HOUR, DAY, 30 * DAY)


def save(groups: Sequence[Curve], path: Path) -> None:
    with mpl.rc_context(style.LOOK | FOR_PRINT):
        draw(groups).savefig(path)


def draw(groups: Sequence[Curve]) -> Figure:
    """A panel for each family, and a colour for each group that has gaps."""
    groups = [group for group in groups if group[1]["gap"].any()]
    if not groups:
        raise TooLittleData("Every gap is zero, so there is no figure to draw.")
    names, tables, fitted = zip(*groups, strict=True)
    families = list(dict.fromkeys(name for fits in fitted for name in fits)) or [""]
    seconds = [np.sort(table["gap"]) for table in tables]
    longest = max(2 * HOUR, *(gap[-1] for gap in seconds))
    # The curves are flat before the first hundredth of the gaps.
    shortest = min(1, *(np.quantile(gap[gap > 0], 0.01) for gap in seconds))
    grid = np.geomspace(shortest, longest, 400)
    many = len(groups) > len(style.CYCLE)
    colours = sns.color_palette("husl" if many else list(style.CYCLE), len(groups))

    figure = Figure((7, 0.8 + 2.6 * len(families) + 0.12 * len(groups)))
    axes = figure.subplots(len(families), sharex=True, sharey=True, squeeze=False)
    for ax, family in zip(axes.flat, families, strict=True):
        for fits, gap, colour in zip(fitted, seconds, colours, strict=True):
            longer = 1 - np.searchsorted(gap, grid, side="right") / len(gap)
            ax.plot(grid, longer, color=colour, linewidth=1.4)
            if family in fits:
                ax.plot(grid, fits[family].survival(grid), ":", color=colour)
        style.time_axis(ax, ticks=TICKS)
        style.log_axis(ax, "y")
        style.percent_axis(ax, "Gaps that are longer")
        ax.grid(axis="x", color=style.PALE, linewidth=0.5)
        ax.set_title(f"{family.capitalize()} mixture" if family else "")
        ax.set(xlim=(grid[0], longest), ylim=(0.5 / max(map(len, seconds)), 1.3))
        ax.label_outer()

    lines = [Line2D([], [], color=colour) for colour in colours]
    figure.legend(lines, map(style.literal, names), loc="outside lower center", ncols=2)
    kinds = [Line2D([], [], color=style.INK), Line2D([], [], color=style.INK, ls=":")]
    axes[0, 0].legend(kinds, ["counted", "fitted"], loc="lower left")
    return figure
