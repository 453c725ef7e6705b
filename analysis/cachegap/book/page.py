"""What a notebook calls to read its data, and to show prose, tables and figures."""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from importlib.resources import files
from pathlib import Path
from string import Template
from typing import Any

import matplotlib.pyplot as plt
import pandas as pd
from IPython import get_ipython
from IPython.display import display
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.text import Text

import cachegap
from cachegap import privacy, synthetic
from cachegap.book import markup, skipping, standalone
from cachegap.book.drawing import Caption, Drawing
from cachegap.book.markup import text
from cachegap.book.skipping import need
from cachegap.book.tables import Table
from cachegap.figures import style
from cachegap.reports import output, phrases
from cachegap.schema import ReadOptions
from cachegap.study import Study
from cachegap.table import Data

__all__ = [
    "explorer",
    "figure",
    "need",
    "record",
    "say",
    "setup",
    "start",
    "subplots",
    "table",
    "text",
]


_lent: Study | None = None  # A build's data, while it runs a notebook.
_study: Study | None = None
_readers_look: dict[Any, Any] = {}  # The settings that `subplots` has replaced.


def study_of(
    data: Data | None,
    prices: str | Path | None = None,
    shared_tokens: int | None = None,
    label: str = "",
) -> Study:
    """A study that can be published, of `data` or else of the bundled month."""
    price_file = Path(prices).expanduser().resolve() if prices else None
    return Study(
        privacy.shareable(synthetic.month() if data is None else data),
        price_file,
        shared_tokens,
        name=markup.one_line(label),
    )


def lend(study: Study | None) -> None:
    """Begin a notebook of a build on `study`. None ends it."""
    global _lent, _study
    _lent = _study = study
    if study:
        setup()


def setup() -> None:
    """Skip cells that do not apply to the data. `start` does this too."""
    if shell := get_ipython():
        shell.events.register("post_run_cell", _end_look)
        skipping.install(shell)


def start(
    data: str | Path | Sequence[str | Path] | None = None,
    prices: str | Path | None = None,
    shared_tokens: int | None = None,
    label: str = "",
    **options: Any,
) -> Study:
    """Read `data` afresh, and show its name and any warnings.

    None is the bundled month, or a build's data.

    `prices` is a price file, `shared_tokens` is as for `Study`, and `label` names the
    data in figures and tables. `options` are the commands' reading options, such as
    `unit="ms"`.
    """
    global _study
    setup()
    if data is None and _lent:
        _study = _lent
    elif data is None:
        _study = study_of(None, prices, shared_tokens, label)
    else:
        given = [data] if isinstance(data, str | Path) else data
        paths = [Path(path).expanduser() for path in given]
        read = cachegap.load(*paths, options=ReadOptions(**options))
        _study = study_of(read, prices, shared_tokens, label)
    display({"text/html": _banner(_study)}, raw=True)
    return _study


def say(markdown: str) -> None:
    """Show prose with computed values in it.

    Pass names, labels and dollar amounts through `text`.
    """
    prose = markup.dedent(markdown)
    display({"text/markdown": prose if _lent else standalone.prose(prose)}, raw=True)


def record(**quantities: float) -> None:
    """Keep numbers that the page states, in the book's `quantities.json`."""
    if _lent:
        numbers = {name: float(value) for name, value in quantities.items()}
        display({"text/plain": ""}, metadata={"recorded": numbers}, raw=True)


def table(
    frame: pd.DataFrame, caption: str = "", *, name: str = "", source: str | None = None
) -> None:
    """Show formatted cells as plain text, without the index, under a Markdown caption.

    A build publishes it as `tables/NAME.csv`, `.tex` and `.md`, and names it after its
    page if `name` is empty. `source` is as for `figure`.
    """
    if name:
        _check_name(name)
    if caption:
        say(f'<div class="table-caption">\n\n{markup.dedent(caption)}\n\n</div>')
    about = Table(name, markup.one_line(caption), _label(source), frame.copy())
    published = {"table": about} if _lent else {}
    display({"text/html": markup.html_table(frame)}, metadata=published, raw=True)


def subplots(*grid: int, **options: Any) -> tuple[Figure, Any]:
    """`plt.subplots` in the book's look, until `figure` or the end of the cell."""
    _end_look()
    _readers_look.update({key: plt.rcParams[key] for key in style.LOOK})
    plt.rcParams.update(style.LOOK)
    return plt.subplots(*grid, **options)


def figure(
    name: str,
    caption: str,
    *,
    alt: str,
    data: pd.DataFrame | None = None,
    source: str | None = None,
) -> None:
    """Show the current figure as `fig-NAME`, in place of `plt.show()`.

    The caption opens with a bold title. `data` is published as the figure's CSV.

    `source` labels a figure that is not of the study's data, such as "Closed form, no
    data".
    """
    _check_name(name)
    canvas = plt.gcf()
    plt.close(canvas)
    _keep_label_as_text(canvas)
    about = Caption(
        name,
        markup.one_line(caption),
        markup.one_line(alt),
        _label(source),
        _study.fingerprint if _study else "",
        has_csv=data is not None,
    )
    drawing = Drawing(canvas, about, data)
    _end_look()
    if _lent:
        display({"text/plain": about.alt}, metadata={"drawing": drawing}, raw=True)
        return
    (png,) = drawing.images("png")
    for shown, metadata in standalone.figure_outputs(about, png):
        display(shown, metadata=metadata, raw=True)


def explorer(
    weight: float,
    fast_s: float,
    slow_s: float,
    requests: float,
    shared: Mapping[str, float] | None = None,
) -> None:
    """Show sliders for the renewal model, which start at these values.

    They need no kernel. With `shared`, the values of the sliders for a shared prompt,
    the explorer opens on that case.
    """
    html = files("cachegap.book").joinpath("explorer.html").read_text(encoding="utf-8")
    start_at = {"weight": weight, "fast": fast_s, "slow": slow_s, "requests": requests}
    sliders = Template(html).safe_substitute(
        {key: float(value) for key, value in start_at.items()},
        shared=json.dumps({key: float(value) for key, value in (shared or {}).items()}),
    )
    display({"text/html": sliders}, raw=True)


def _end_look(*_: object) -> None:
    plt.rcParams.update(_readers_look)
    _readers_look.clear()


def _keep_label_as_text(canvas: Figure) -> None:
    """Matplotlib would read what stands between a label's dollar signs as math."""
    if _study and "$" in _study.label:
        for axis in canvas.findobj(Axis):
            axis.get_ticklabels()  # Until they are asked for it, ticks have no text.
        for words in canvas.findobj(Text):
            if _study.label in words.get_text():
                words.set_parse_math(False)


def _check_name(name: str) -> None:
    if not re.fullmatch(r"[a-z0-9]+(-[a-z0-9]+)*", name):
        raise ValueError(f"A name is lower-case words joined by hyphens, not {name!r}.")


def _label(source: str | None) -> str:
    return markup.one_line(source or (_study.label if _study else "No data"))


def _banner(study: Study) -> str:
    data = study.data
    about = ", generated, not measured" if data.synthetic else ""
    if study.price_file:
        about += ", with a price file"
    remarks = output.remarks(replace(data, synthetic=False))
    remarks += phrases.unused_prices(data, study.overrides)
    remarks += data.warnings
    notes = "".join(f"<li>{text(remark)}</li>" for remark in remarks)
    bullets = f"<ul>{notes}</ul>" if notes else ""
    return (
        '<div class="data-banner">Data in use:'
        f" <strong>{text(study.label)}</strong>{about}. "
        f"Fingerprint <code>{study.fingerprint}</code>.{bullets}</div>"
    )
