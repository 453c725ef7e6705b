"""Run the notebooks in this process, where all share one `Study` and its caches."""

import base64
import contextlib
import io
import sys
import tempfile
import traceback
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import matplotlib as mpl
from IPython.core.displayhook import DisplayHook
from IPython.core.displaypub import DisplayPublisher
from IPython.core.interactiveshell import InteractiveShell
from traitlets.config import Config

from cachegap.book import BuildError, contents, page, pages
from cachegap.book.drawing import Drawing
from cachegap.book.pages import Block, Chapter, Output
from cachegap.study import Study

Save = Callable[[Drawing], object]


def run(
    study: Study, save: Save, source: Path, only: Sequence[str] = ()
) -> dict[str, Chapter]:
    """What a reader meets in each notebook, by name.

    If `only` names some, the others' code is not run.
    """
    paths = contents.chapters(source)
    main = sys.modules["__main__"]  # IPython replaces it.
    if unknown := set(only) - {path.stem for path in paths}:
        names = ", ".join(sorted(unknown))
        raise BuildError(f"_toc.yml lists no notebook named {names}.")
    with tempfile.TemporaryDirectory(prefix="cachegap-") as profile:
        settings = Config(
            HistoryManager={"enabled": False},
            # A full traceback for each skipped cell would be slow, and is never shown.
            InteractiveShell={"cache_size": 0, "xmode": "Minimal"},
        )
        shell = _Shell.instance(
            config=settings,
            ipython_dir=profile,
            displayhook_class=_Hook,
            display_pub_class=_Publisher,
        )
    shell.enable_matplotlib("inline")
    chapters = {}
    for path in paths:
        try:
            with mpl.rc_context(), contextlib.chdir(path.parent):
                page.lend(study)
                runs = not only or path.stem in only
                chapters[path.stem] = shell.chapter(path, save, runs)
        finally:
            shell.reset(new_session=False)
            page.lend(None)
            sys.modules["__main__"] = main
    pages.check_names(chapters)
    return chapters


class _Shell(InteractiveShell):
    """IPython's shell, gathering outputs as a kernel would send them.

    Warnings go to standard error.
    """

    outputs: list[Output]
    failure: BaseException | None

    def chapter(self, path: Path, save: Save, runs: bool) -> Chapter:
        """Run a notebook. A section gives each reason for skipping cells once."""
        chapter = Chapter()
        reasons: set[Block] = set()
        tables = 0
        for number, cell in enumerate(contents.read(path).cells):
            if cell.cell_type != "code":
                if "\n#" in f"\n{cell.source}":  # A heading begins a section.
                    reasons.clear()
                chapter.blocks.append(cell.source)
                continue
            tags = set(cell.metadata.get("tags", ()))
            if "hide-cell" in tags:
                chapter.blocks.append(pages.SOLUTION_START)
            if not tags & {"remove-input", "remove-cell"}:
                chapter.blocks.append(pages.Code(cell.source, "hide-input" in tags))
            kept = chapter.outputs[number] = []
            for data, metadata in self.outputs_of(cell.source, path) if runs else []:
                if "recorded" in metadata:
                    chapter.recorded |= metadata["recorded"]
                elif tags & {"remove-output", "remove-cell"}:
                    continue
                elif drawing := metadata.get("drawing"):
                    save(drawing)
                    chapter.blocks.append(drawing.caption)
                    kept.append(drawing.caption)
                elif table := metadata.get("table"):
                    tables += 1
                    name = table.name or f"{path.stem}-{tables}"
                    chapter.blocks.append(replace(table, name=name))
                    kept.append((data, {}))
                elif (block := pages.block_of(data)) not in reasons:
                    if metadata.get("skipped"):
                        reasons.add(block)
                    chapter.blocks.append(block)
                    kept.append((data, metadata))
            if "hide-cell" in tags:
                chapter.blocks.append(pages.SOLUTION_END)
        return chapter

    def outputs_of(self, code: str, path: Path) -> list[Output]:
        self.outputs = []
        self.failure = None
        self.printed = io.StringIO()
        with contextlib.redirect_stdout(self.printed):
            result = self.run_cell(code, store_history=True)
        if error := result.error_before_exec or result.error_in_exec or self.failure:
            raise _failure(error, code, path, ran=bool(result.error_in_exec)) from error
        self.emit()
        return self.outputs

    def emit(
        self, data: dict[str, Any] | None = None, metadata: dict[str, Any] | None = None
    ) -> None:
        """Add what has been printed so far, and then `data`."""
        if printed := self.printed.getvalue():
            self.outputs.append(({"text/plain": printed}, {}))
            self.printed.seek(self.printed.truncate(0))
        if data:
            encoded = {
                kind: base64.b64encode(value).decode()
                for kind, value in data.items()
                if isinstance(value, bytes)
            }
            self.outputs.append((data | encoded, metadata or {}))

    def showtraceback(self, *_: Any, **__: Any) -> None:
        self.failure = sys.exception()

    def enable_gui(self, gui: str | None = None) -> None:
        """No window opens, so no event loop is needed."""


def _failure(error: BaseException, code: str, path: Path, ran: bool) -> BuildError:
    """Place the error of the cell `code` on its line in the notebook's file."""
    frames = traceback.extract_tb(error.__traceback__)[1:]
    above, _, _ = path.read_text(encoding="utf-8").partition(f"\n{code}\n```")
    in_cell = frames[0].lineno if ran and frames else None
    line = above.count("\n") + 1 + (in_cell or 1)
    trace = traceback.format_list(frames) + traceback.format_exception_only(error)
    details = "".join(trace).rstrip()
    return BuildError(f"The notebook {path.name} failed at line {line}:\n{details}")


class _Publisher(DisplayPublisher):
    def publish(self, data: Any, metadata: Any = None, *_: Any, **__: Any) -> None:
        _Shell.instance().emit(data, metadata)


class _Hook(DisplayHook):
    def write_output_prompt(self) -> None:
        """A page has no `Out[1]:`."""

    def write_format_data(self, format_dict: Any, md_dict: Any = None) -> None:
        _Shell.instance().emit(format_dict, md_dict)
