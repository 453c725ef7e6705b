"""Marks that many figures share."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from cachegap.figures.style import BLUE, GREY, literal

HATCHES = ("", "//", "", "..", "xx", "\\\\")


def name_rows(ax: Axes, names: Sequence[Any]) -> None:
    """One row for each name, the first on top."""
    ax.set_yticks(range(len(names)), [literal(name) for name in names])
    ax.set_ylim(len(names) - 0.4, -0.6)
    ax.tick_params(axis="y", length=0)


def forest(ax: Axes, table: pd.DataFrame, names: str) -> None:
    """Each row's `value` as a dot, on a line from `low` to `high`."""
    rows = np.arange(len(table))
    ax.hlines(rows, table["low"], table["high"], color=BLUE, linewidth=1.6)
    ax.scatter(table["value"], rows, color=BLUE, s=32, zorder=3)
    ax.axvline(0, color=GREY, linewidth=0.8, zorder=1)
    name_rows(ax, list(table[names]))


def stack(
    ax: Axes, table: pd.DataFrame, names: str, colours: Mapping[str, str]
) -> None:
    """A bar for each row, made of the columns in `colours`.

    Hatching tells them apart without colour.
    """
    left = np.zeros(len(table))
    for (column, colour), hatch in zip(colours.items(), HATCHES, strict=False):
        ax.barh(
            range(len(table)),
            table[column],
            height=0.72,
            left=left,
            color=colour,
            hatch=hatch,
            label=column,
            linewidth=0.4,
        )
        left = left + table[column].fillna(0).to_numpy()
    name_rows(ax, list(table[names]))


def legend_above(ax: Axes, columns: int) -> None:
    ax.figure.legend(
        *ax.get_legend_handles_labels(),
        loc="outside upper center",
        ncols=columns,
        columnspacing=1.2,
    )
