"""Run the notebooks one after another in this process, so that they share one `Study` and its caches."""

import ast
import contextlib
import io
import traceback
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import jupytext
import yaml
from nbformat import NotebookNode

from cachegap import synthetic
from cachegap.book import BuildError, markup, page
from cachegap.book.drawing import Drawing
from cachegap.book.page import Caption
from cachegap.resources import ROOT
from cachegap.study import Study
from cachegap.table import Data


@dataclass(frozen=True)
class Code:
    source: str


Block = str | Code | Caption


@dataclass(frozen=True)
class Chapter:
    """An executed notebook: its Markdown, code and figures in the order that a reader meets them."""

    name: str
    notebook: NotebookNode
    blocks: list[Block]

    @property
    def figures(self) -> list[Caption]:
        return [block for block in self.blocks if isinstance(block, Caption)]


def find(source: Path = ROOT) -> list[Path]:
    """The notebooks in the table of contents, in its order."""
    contents = yaml.safe_load((source / "_toc.yml").read_text(encoding="utf-8"))
    return [(source / name).with_suffix(".md") for name in _files(contents) if name.startswith("notebooks/")]


def execute(
    study: Study, on_drawing: Callable[[Drawing], object], only: Sequence[str] = (), source: Path = ROOT
) -> list[Chapter]:
    """Every chapter. If `only` names some, the others keep their prose but run no code."""
    paths = find(source)
    if unknown := set(only) - {path.stem for path in paths}:
        raise BuildError(f"_toc.yml lists no notebook named {', '.join(sorted(unknown))}.")
    chapters = [
        _chapter(path, page.Recording(study, on_drawing) if not only or path.stem in only else None)
        for path in paths
    ]
    names = [figure.name for chapter in chapters for figure in chapter.figures]
    if repeated := {name for name in names if names.count(name) > 1}:
        raise BuildError(f"More than one figure is named {', '.join(sorted(repeated))}.")
    return chapters


def page_texts(
    data: Data | None,
    price_file: Path | None = None,
    *,
    only: Sequence[str] = (),
    draw: bool = False,
    source: Path = ROOT,
) -> dict[str, str]:
    """Each notebook's prose, tables, captions and alt text, by name. Writes no file.

    `draw` also renders every figure, which is slower but finds those that Matplotlib cannot draw.
    """
    study = Study(synthetic.month() if data is None else data, price_file)
    chapters = execute(study, lambda drawing: draw and list(drawing.images("svg")), only, source)
    return {
        chapter.name: "\n\n".join(
            f"{markup.plain(block.markdown)}\n{block.alt}"
            if isinstance(block, Caption)
            else markup.plain(block)
            for block in chapter.blocks
            if not isinstance(block, Code)
        )
        for chapter in chapters
        if not only or chapter.name in only
    }


def _files(entry: object) -> Iterator[str]:
    if isinstance(entry, dict):
        yield from (entry[key] for key in ("root", "file") if key in entry)
        entry = list(entry.values())
    if isinstance(entry, list):
        for child in entry:
            yield from _files(child)


def _chapter(path: Path, recording: page.Recording | None) -> Chapter:
    notebook = jupytext.read(path, fmt="md:myst")
    blocks: list[Block] = []
    namespace: dict[str, Any] = {"__name__": "__notebook__"}
    for cell in notebook.cells:
        if cell.cell_type == "markdown":
            blocks.append(cell.source)
        elif cell.cell_type == "code" and recording:
            blocks += [Code(cell.source), *_outputs(cell.source, path, namespace, recording)]
    namespace.clear()  # Its functions refer to it, so its arrays would otherwise outlive the notebook.
    return Chapter(path.stem, notebook, blocks)


def _outputs(
    code: str, path: Path, namespace: dict[str, Any], recording: page.Recording
) -> list[str | Caption]:
    """Run one cell as Jupyter would. Its warnings go to standard error, never into the page."""
    recording.blocks = []
    # Padded, so that tracebacks point to the right line of the notebook.
    lines_above = path.read_text(encoding="utf-8").partition(f"\n{code}\n```")[0].count("\n") + 1
    token = page.recording.set(recording)
    try:
        with contextlib.redirect_stdout(io.StringIO()) as printed:
            value = _evaluate("\n" * lines_above + code, str(path), namespace)
    except Exception as error:
        raise BuildError(_explain(error, path)) from error
    finally:
        page.recording.reset(token)
    if printed.getvalue():
        recording.blocks.append(markup.fence(printed.getvalue().rstrip(), "text"))
    if value is not None and not code.rstrip().endswith(";"):
        latex = getattr(value, "_repr_latex_", lambda: None)()
        recording.blocks.append(latex or markup.fence(repr(value), "text"))
    return recording.blocks


def _evaluate(code: str, filename: str, namespace: dict[str, Any]) -> object:
    """Run `code`, and return the value of its last statement if that is an expression."""
    module = ast.parse(code, filename)
    last = module.body[-1] if module.body else None
    if not isinstance(last, ast.Expr):
        exec(compile(module, filename, "exec"), namespace)
        return None
    exec(compile(ast.Module(module.body[:-1], []), filename, "exec"), namespace)
    return eval(compile(ast.Expression(last.value), filename, "eval"), namespace)


def _explain(error: Exception, path: Path) -> str:
    frames = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.filename != __file__]
    details = "".join([*traceback.format_list(frames), *traceback.format_exception_only(error)])
    return f"The notebook {path.name} failed:\n{details.rstrip()}"
