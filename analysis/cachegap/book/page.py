"""What a notebook calls to show prose, tables and figures, alike in JupyterLab and in the site."""

import base64
import html
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from importlib.resources import files
from pathlib import Path
from string import Template
from typing import Any

import pandas as pd
from matplotlib.figure import Figure

import cachegap
from cachegap import synthetic
from cachegap.book import markup
from cachegap.book.drawing import Drawing
from cachegap.book.markup import text
from cachegap.figures import style
from cachegap.study import Study

__all__ = ["explorer", "figure", "say", "start", "table", "text"]


@dataclass(frozen=True)
class Caption:
    """What the book says about a figure. `markdown` is one paragraph; `alt` and `label` are plain."""

    name: str
    markdown: str
    alt: str
    label: str


@dataclass
class Recording:
    """During a build, takes what a notebook would have displayed."""

    study: Study
    on_drawing: Callable[[Drawing], object]
    blocks: list[str | Caption] = field(default_factory=list)


recording: ContextVar[Recording | None] = ContextVar("recording", default=None)
_label = ""  # Of the data that `start` last read. A kernel may not keep a ContextVar between cells.


def start(data: str | Path | Sequence[str | Path] | None = None) -> Study:
    """Read `data` afresh and name it in a banner. None is the build's data, or else the bundled month."""
    if data is not None:
        paths = [data] if isinstance(data, str | Path) else data
        study = Study(cachegap.load(*(Path(path).expanduser() for path in paths)))
    elif build := recording.get():
        study = build.study
    else:
        study = Study(synthetic.month())
    global _label
    _label = study.label
    style.use()
    _show(_banner(study))
    return study


def say(markdown: str) -> None:
    """Prose with computed values in it. Pass names, labels and dollar amounts through `text`."""
    _show(markup.dedent(markdown))


def table(frame: pd.DataFrame, caption: str = "") -> None:
    """A table of formatted cells, all shown as plain text, under a Markdown caption."""
    heading = f'<div class="table-caption">\n\n{markup.dedent(caption)}\n\n</div>\n\n' if caption else ""
    _show(heading + markup.html_table(frame))


@contextmanager
def figure(
    name: str,
    numbers: pd.DataFrame,
    *,
    caption: str,
    alt: str,
    source: str | None = None,
    size: tuple[float, float] = (7, 3.6),
    **subplots: Any,
) -> Iterator[Any]:
    """Yield the axes of the figure `fig-NAME`, which shows `numbers`.

    `source` labels a figure that is not of the study's data, such as "Closed form".
    """
    if not re.fullmatch(r"[a-z0-9]+(-[a-z0-9]+)*", name):
        raise ValueError(f"A figure's name is lower-case words joined by hyphens, not {name!r}.")
    # Not pyplot's, so that no window opens and nothing needs closing.
    canvas = Figure(figsize=size, layout="constrained")
    yield canvas.subplots(**subplots)
    label = markup.one_line(source or _label)
    said = Caption(name, markup.one_line(caption), markup.one_line(alt), label)
    drawing = Drawing(name, canvas, numbers, label)
    if build := recording.get():
        build.blocks.append(said)
        build.on_drawing(drawing)
        return
    (png,) = drawing.images("png")
    address = f"data:image/png;base64,{base64.b64encode(png).decode()}"
    _show(f'<img src="{address}" alt="{html.escape(said.alt)}" width="{100 * size[0]:.0f}">', "text/html")
    _show(said.markdown)


def explorer(weight: float, fast_s: float, slow_s: float, requests: float) -> None:
    """Sliders for the renewal model, which start at these values and need no kernel."""
    template = Template(files("cachegap.book").joinpath("explorer.html").read_text(encoding="utf-8"))
    start_at = {"weight": weight, "fast": fast_s, "slow": slow_s, "requests": requests}
    _show(template.safe_substitute({key: float(value) for key, value in start_at.items()}), "text/html")


def _banner(study: Study) -> str:
    about = (
        "The data in use is synthetic: a seeded generator made it to match the post's published "
        "statistics, so agreement with those is by construction."
        if study.data.synthetic
        else "Measurements and verdicts are computed from it, unless they name another source."
    )
    return (
        f'<p class="data-banner"><strong>{text(study.label)}.</strong> {about} '
        f"Fingerprint <code>{study.fingerprint}</code>.</p>"
    )


def _show(content: str, mime: str = "text/markdown") -> None:
    if build := recording.get():
        build.blocks.append(content)
    else:
        from IPython.display import display

        display({mime: content}, raw=True)
