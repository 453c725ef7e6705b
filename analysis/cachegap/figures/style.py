"""The look of every figure: shared axes, and colours that suit colour-blind readers."""

import math
from typing import Any, Literal

import seaborn as sns
from matplotlib import ticker
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.rcsetup import cycler

from cachegap import formatting, tiers
from cachegap.formatting import DAY, HOUR, MINUTE

# The Okabe–Ito palette.
BLUE = "#0072B2"
RED = "#D55E00"
GREEN = "#009E73"
ORANGE = "#E69F00"
SKY = "#56B4E9"
PINK = "#CC79A7"

INK, GREY, PALE = "#222222", "#777777", "#CFCFCF"
CYCLE = (BLUE, RED, GREEN, ORANGE, PINK, SKY)
TIER = {"5m": BLUE, "1h": RED, "30m": GREEN, "12h": PINK, "automatic": GREY}
TERM = {"uncached": GREY, "write": ORANGE, "read": SKY, "output": PINK}
TIME_TICKS = (0.001, 0.1, 1, 10, MINUTE, 600, HOUR, 6 * HOUR, DAY, 7 * DAY, 90 * DAY)
SUPERSCRIPTS = str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹")
Which = Literal["x", "y"]
LOOK: dict[Any, Any] = sns.axes_style("ticks") | {
    "font.sans-serif": ["DejaVu Sans"],
    "font.size": 10.5,
    "axes.titlesize": 10.5,
    "axes.titlelocation": "left",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.prop_cycle": cycler(color=CYCLE),
    "legend.frameon": False,
    "legend.fontsize": 9.5,
    "lines.linewidth": 1.8,
    "figure.constrained_layout.use": True,
    "figure.figsize": (7, 3.6),
}


def _axis(ax: Axes, which: Which) -> Axis:
    return ax.xaxis if which == "x" else ax.yaxis


def literal(name: object) -> str:
    """A user's name for something, shortened, and never read as TeX."""
    return formatting.short(name, 40).replace("$", r"\$")


def _log_label(value: float, _: object) -> str:
    if value < 0.01:
        return "10" + f"{math.log10(value):.0f}".translate(SUPERSCRIPTS)
    return f"{value:,.10g}"


def log_axis(ax: Axes, which: Which, ticks: tuple[float, ...] = ()) -> None:
    """A logarithmic axis with plain numbers."""
    ax.set(**{f"{which}scale": "log"})
    axis = _axis(ax, which)
    if ticks:
        axis.set_major_locator(ticker.FixedLocator(ticks))
    axis.set_major_formatter(_log_label)
    axis.set_minor_locator(ticker.NullLocator())


def time_axis(
    ax: Axes, label: str = "Gap", which: Which = "x", ticks: tuple[float, ...] = ()
) -> None:
    """A logarithmic axis in s, min, h and d."""
    log_axis(ax, which, ticks or TIME_TICKS)
    _axis(ax, which).set_major_formatter(lambda value, _: formatting.duration(value))
    _axis(ax, which).set_label_text(label)


def percent_axis(ax: Axes, label: str, which: Which = "y") -> None:
    _axis(ax, which).set_major_formatter(
        lambda value, _: f"{round(100 * value, 6):zg}%".replace("-", "−")
    )
    _axis(ax, which).set_label_text(label)


def mark_lifetimes(ax: Axes) -> None:
    """Draw and name dashed lines at five minutes and an hour."""
    above = ax.get_xaxis_transform()
    for tier in (tiers.FIVE_MINUTES, tiers.ONE_HOUR):
        colour = TIER[tier.name]
        name = formatting.duration(tier.lifetime)
        ax.axvline(tier.lifetime, color=colour, linewidth=1, linestyle="--", zorder=1)
        ax.text(tier.lifetime, 1.01, name, color=colour, ha="center", transform=above)
