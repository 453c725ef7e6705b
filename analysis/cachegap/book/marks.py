"""The numbers in a figure, read back from what was drawn, so that no mark can be left
out.
"""

import re
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import collections, colors, dates, image, lines, patches, ticker

# A kind of mark, its x and its y. A coordinate is values, a pair (from, to) of them, or
# None.
Marks = tuple[Any, ...]
_AUTOMATIC_LABEL = re.compile(r"_(child\d+|container\d+|nolegend_|no_legend_)|")


def table(figure: Any) -> pd.DataFrame:
    """A row for each point, bar or interval.

    Columns are named by the axes' labels and units.
    """
    panels = [
        ax
        for outer in figure.axes
        for ax in (outer, *outer.child_axes)
        if not hasattr(ax, "_colorbar")
    ]
    frames = [
        frame.assign(panel=ax.get_title("left") or ax.get_title() or number)
        for number, ax in enumerate(panels, 1)
        for frame in _panel(ax)
    ]
    rows = pd.concat(
        [pd.DataFrame(columns=["panel", "series", "mark"]), *frames], ignore_index=True
    )
    return rows if len(panels) > 1 else rows.drop(columns="panel")


def _panel(ax: Any) -> Iterator[pd.DataFrame]:
    groups = {
        id(part): group for group in ax.containers for part in group.get_children()
    }
    legends = [legend for legend in (ax.get_legend(), *ax.figure.legends) if legend]
    keys = [
        pair
        for each in legends
        for pair in zip(each.legend_handles, each.texts, strict=False)
        if pair[0]
    ]
    by_colour = {_colour(handle): words.get_text() for handle, words in reversed(keys)}
    x_name, y_name = _heading(ax.xaxis), _heading(ax.yaxis)
    numbers: dict[int, int] = {}
    for artist in (*ax.patches, *ax.collections, *ax.lines, *ax.images):
        # A line or band across the whole panel has only one coordinate.
        placed = getattr(artist, "get_data_transform", artist.get_transform)()
        no_x = placed is ax.transAxes or placed is ax.get_yaxis_transform()
        no_y = placed is ax.transAxes or placed is ax.get_xaxis_transform()
        owner = groups.get(id(artist), artist)
        label = owner.get_label() or ""
        if _AUTOMATIC_LABEL.fullmatch(
            label
        ):  # Seaborn labels only the legend's own copies of its marks.
            unnamed = f"unnamed {numbers.setdefault(id(owner), len(numbers) + 1)}"
            label = (
                "reference" if no_x or no_y else by_colour.get(_colour(artist), unnamed)
            )
        for kind, x, y in _marks(artist) if artist.get_visible() else ():
            cells = _columns(ax.xaxis, x_name, None if no_x else x)
            cells |= _columns(
                ax.yaxis, y_name + " (y)" * (y_name == x_name), None if no_y else y
            )
            if kind == "cell":
                scale = (
                    _heading(artist.colorbar.long_axis) if artist.colorbar else "value"
                )
                cells[scale + " (colour)" * (scale in (x_name, y_name))] = np.ravel(
                    artist.get_array()
                )
            frame = pd.DataFrame(cells).dropna(how="all")
            yield (frame.drop_duplicates() if no_x or no_y else frame).assign(
                series=label.lstrip("_"), mark=kind
            )


def _marks(artist: Any) -> Iterator[Marks]:
    if isinstance(artist, lines.AxLine):
        start, slope = np.array(artist.get_xy1()), artist.get_slope()
        yield (
            "line through",
            *np.transpose([start, artist.get_xy2() or start + np.array([1, slope])]),
        )
    elif isinstance(artist, lines.Line2D):
        yield (
            "point" if artist.get_linestyle() == "None" else "line",
            *np.transpose(artist.get_xydata()),
        )
    elif (
        isinstance(artist, collections.PathCollection)
        or len(getattr(artist, "get_offsets", list)()) > 1
    ):
        yield "point", *np.ma.filled(artist.get_offsets(), np.nan).T
    elif isinstance(artist, patches.Rectangle):
        box = artist.get_bbox()
        yield "bar", ([box.x0], [box.x1]), ([box.y0], [box.y1])
    elif isinstance(artist, patches.StepPatch):
        tops, edges, base = artist.get_data()
        yield (
            "bar",
            (edges[:-1], edges[1:]),
            (np.zeros(len(tops)) + (0 if base is None else base), tops),
        )
    elif isinstance(artist, collections.QuadMesh):
        corners = np.asarray(artist.get_coordinates())
        yield (
            "cell",
            *(
                (corners[:-1, :-1, no].ravel(), corners[1:, 1:, no].ravel())
                for no in (0, 1)
            ),
        )
    elif isinstance(artist, image.AxesImage):
        yield (
            "cell",
            *np.indices(np.asarray(artist.get_array()).shape)[1::-1].reshape(2, -1),
        )
    elif isinstance(artist, patches.Patch):
        yield (
            "outline",
            *artist.get_patch_transform().transform(artist.get_path().vertices).T,
        )
    else:
        for x, y in (path.vertices.T for path in artist.get_paths()):
            if len(x) == 2:
                yield (
                    "interval",
                    *(
                        (ends[:1], ends[1:]) if ends[0] != ends[1] else ends[:1]
                        for ends in (x, y)
                    ),
                )
            elif (
                getattr(artist, "t_direction", None) == "x"
                and (at := pd.Series(y).groupby(x)).nunique().max() < 3
            ):
                spans = at.agg(["min", "max"])
                yield "band", spans.index, (spans["min"], spans["max"])
            else:
                yield "outline", x, y


def _columns(axis: Any, name: str, values: Any) -> dict[str, Any]:
    if values is None:
        return {}
    formatter = axis.get_major_formatter()
    ends: Any = np.atleast_2d(np.asarray(values, float))
    named = axis.get_converter() or isinstance(
        axis.get_major_locator(), ticker.FixedLocator
    )
    if isinstance(
        formatter,
        dates.ConciseDateFormatter | dates.AutoDateFormatter | dates.DateFormatter,
    ):
        ends = [pd.to_datetime(end, unit="D", utc=True).round("s") for end in ends]
    elif named and axis.get_scale() == "linear" and not hasattr(axis, "unit"):
        ticks = axis.get_majorticklocs()
        words = np.array(
            [str(word).replace(r"\$", "$") for word in formatter.format_ticks(ticks)]
        )
        if (
            len(ticks)
            and np.all(np.diff(ticks) == 1)
            and pd.to_numeric(pd.Series(words), errors="coerce").isna().any()
        ):
            return {
                name: words[np.abs(ends.mean(axis=0)[:, None] - ticks).argmin(axis=1)]
            }
    return dict(
        zip(
            [name] if len(ends) == 1 else [f"{name}, from", f"{name}, to"],
            ends,
            strict=True,
        )
    )


def _heading(axis: Any) -> str:
    """An axis's label and unit.

    Panels that share an axis often label only one of them.
    """
    which, ax = axis.axis_name, axis.axes
    shared = [
        getattr(other, f"{which}axis")
        for other in getattr(ax, f"get_shared_{which}_axes")().get_siblings(ax)
    ]
    labels = [each.get_label_text() for each in (axis, *shared)] + [
        getattr(ax.figure, f"get_sup{which}label")()
    ]
    unit = next((each.unit for each in (axis, *shared) if hasattr(each, "unit")), None)
    if isinstance(axis.get_major_formatter(), ticker.PercentFormatter):
        unit = "fraction" if axis.get_major_formatter().xmax == 1 else "%"
    return next(filter(None, labels), which) + (f" ({unit})" if unit else "")


def _colour(artist: Any) -> str:
    found: list[Any] = [
        getattr(artist, f"get_{part}", list)()
        for part in ("facecolor", "edgecolor", "color")
    ]
    return next(
        (colors.to_hex(colors.to_rgba_array(each)[0]) for each in found if len(each)),
        "",
    )
