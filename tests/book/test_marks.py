"""A figure's CSV holds what was drawn, in the units of its axes."""

import pandas as pd
import pytest
import seaborn as sns
from matplotlib.figure import Figure

from cachegap.book import marks
from cachegap.figures import common, style


@pytest.fixture
def ax():
    return Figure().subplots()


def rows(ax):
    return [
        {key: cell for key, cell in row.items() if pd.notna(cell)}
        for row in marks.table(ax.figure).to_dict("records")
    ]


def test_lines_bands_and_reference_lines_keep_their_names_and_units(ax):
    ax.fill_between([1, 2], [0.1, 0.2], [0.3, 0.4], label="interval")
    ax.plot([300], [0.5], "*", label="_yours")
    ax.axhline(0.25, label="_break-even")
    style.time_axis(ax, "Gap")
    style.percent_axis(ax, "Hits")
    band = {"series": "interval", "mark": "band"}
    assert rows(ax) == [
        band | {"Gap (s)": 1, "Hits (fraction), from": 0.1, "Hits (fraction), to": 0.3},
        band | {"Gap (s)": 2, "Hits (fraction), from": 0.2, "Hits (fraction), to": 0.4},
        {"series": "yours", "mark": "point", "Gap (s)": 300, "Hits (fraction)": 0.5},
        {"series": "break-even", "mark": "line", "Hits (fraction)": 0.25},
    ]


def test_rows_are_named_as_the_user_wrote_them(ax):
    common.forest(
        ax,
        pd.DataFrame(
            {"who": ["a", "$b$"], "value": [2, 5], "low": [1, 4], "high": [3, 7]}
        ),
        "who",
    )
    assert {
        "series": "interval",
        "mark": "interval",
        "x, from": 4,
        "x, to": 7,
        "y": "$b$",
    } in rows(ax)


def test_seaborn_hues_are_named_from_the_legend(ax):
    days = pd.DataFrame(
        {"day": pd.to_datetime(["2026-03-02", "2026-03-03"] * 2), "cost": [1, 2, 3, 4]}
    )
    sns.lineplot(
        days.assign(tier=["5m", "5m", "1h", "1h"]),
        x="day",
        y="cost",
        hue="tier",
        errorbar=None,
        ax=ax,
    )
    assert rows(ax)[-1] == {
        "series": "1h",
        "mark": "line",
        "day": pd.Timestamp("2026-03-03", tz="UTC"),
        "cost": 4,
    }


def test_a_stepped_area_keeps_every_step(ax):
    sns.histplot([1, 1, 1, 2, 3, 3], bins=3, element="step", ax=ax)
    assert {row["Count"] for row in rows(ax)} == {0, 1, 2, 3}


def test_a_heat_map_gives_each_cell_its_value(ax):
    ax.figure.colorbar(ax.pcolormesh([0, 1, 2], [0, 10], [[7, 8]]), label="f")
    assert marks.table(ax.figure)[["x, from", "y, to", "f"]].to_numpy().tolist() == [
        [0, 10, 7],
        [1, 10, 8],
    ]


@pytest.mark.parametrize(
    "draw",
    [
        lambda ax: ax.errorbar([1, 2], [3, 4], yerr=1, capsize=2),
        lambda ax: ax.imshow([[1, 2], [3, 4]]),
        lambda ax: ax.imshow([[[0.1, 0.2, 0.3]]]),
        lambda ax: ax.contourf([[1, 2], [3, 4]]),
        lambda ax: ax.pie([1, 2]),
        lambda ax: ax.hexbin([1, 2], [3, 4], gridsize=2),
        lambda ax: ax.stackplot([1, 2], [1, 2], [3, 4]),
        lambda ax: ax.twinx().bar(["a", "b"], [1, 2]),
        lambda ax: (ax.plot([1, 2]), ax.secondary_xaxis("top")),
        lambda ax: (
            ax.scatter([], [], facecolors="none", label="none"),
            ax.plot([1]),
            ax.legend(),
        ),
        lambda ax: sns.boxplot(x=["a", "a", "b"], y=[1, 2, 3], ax=ax),
        lambda ax: sns.violinplot(y=[1, 2, 4], ax=ax),
        lambda ax: sns.kdeplot([1, 2, 4], fill=True, ax=ax),
        lambda ax: sns.heatmap([[1, 2], [3, 4]], ax=ax),
        lambda ax: pd.Series([1, 2], pd.date_range("2026-03-02", periods=2)).plot(
            ax=ax
        ),
    ],
)
def test_ordinary_plots_give_rows(ax, draw):
    draw(ax)
    assert rows(ax)
