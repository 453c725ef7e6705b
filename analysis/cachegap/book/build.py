"""Build the book.

This process runs the notebooks and holds the only copy of the data. Two workers
meanwhile save the figures, which is most of the work, and have Jupyter Book render the
pages.
"""

import contextlib
import gc
import io
import os
import sys
import tempfile
from collections.abc import Sequence
from concurrent.futures import Future
from pathlib import Path

import cloudpickle

# Unlike the standard pool, it needs no `__main__` guard in the caller.
from loky import ProcessPoolExecutor

from cachegap.book import BuildError, downloads, page, pages, printing, publish, running
from cachegap.book.drawing import Drawing
from cachegap.resources import ROOT
from cachegap.study import Study
from cachegap.table import Data

PDF = "cachegap.pdf"
# From this many rows on, the workers start after the analysis, so that their memory
# misses its peak.
LARGE = 3_000_000


def build(
    data: Data | None,
    out: Path,
    price_file: Path | None = None,
    pdf: bool = False,
    *,
    shared_tokens: int | None = None,
    label: str = "",
    only: Sequence[str] = (),
    source: Path = ROOT,
) -> Path:
    """Write the site into `out` and return its `index.html`. None is the bundled month.

    `pdf` adds the whole book as `cachegap.pdf`. One that an earlier build left is
    always printed again, so that it is neither lost nor stale. `label` names the data.
    `only` names the notebooks to run, for a quick look. Raises an `InputError`, such as
    `BuildError`, and then leaves `out` as it was.
    """
    publish.check(out)
    pdf = pdf or (PDF in publish.written(out) and (out / PDF).exists())
    if pdf:
        printing.find_browser()
    with tempfile.TemporaryDirectory(prefix="cachegap-") as folder:
        site = Path(folder).resolve() / "site"
        # Searching for cycles less often saves a tenth of the workers' time.
        workers = ProcessPoolExecutor(
            max_workers=2, initializer=gc.set_threshold, initargs=(200_000,)
        )
        try:
            study = page.study_of(data, price_file, shared_tokens, label)
            _make_site(study, site, workers, only, source)
        finally:
            workers.shutdown(kill_workers=True)
        if pdf:
            printing.write(site, site / PDF, source)
        publish.publish(site, out)
    return out / "index.html"


def draft(
    study: Study,
    *,
    only: Sequence[str] = (),
    out: Path | None = None,
    source: Path = ROOT,
) -> dict[str, pages.Chapter]:
    """Run the notebooks without rendering a site.

    `out` takes the figures as PNG and CSV, the tables and the recorded quantities.
    """

    def save(drawing: Drawing) -> None:
        if out:
            drawing.save(out, ["png"])

    every = running.run(study, save, source, only)
    chapters = {name: every[name] for name in only or every}
    if out:
        downloads.write_numbers(chapters, out)
    return chapters


def _make_site(
    study: Study,
    site: Path,
    workers: ProcessPoolExecutor,
    only: Sequence[str],
    source: Path,
) -> None:
    waiting: dict[str, bytes] = {}
    saving: dict[str, Future[None]] = {}

    def save_waiting() -> None:
        for name, pickled in waiting.items():
            saving[name] = workers.submit(_save, pickled, site / "figures")
        waiting.clear()

    def take(drawing: Drawing) -> None:
        # Pickled now, before a later cell can change it.
        waiting[drawing.caption.name] = cloudpickle.dumps(drawing)
        if len(study.data.requests) + len(study.data.bare_gaps) < LARGE:
            save_waiting()

    notebooks = running.run(study, take, source, only)
    rendering = workers.submit(_render, notebooks, source, site)
    save_waiting()
    for name, saved in saving.items():
        if error := saved.exception():
            raise BuildError(
                f"The figure {name} could not be saved: {error!r}"
            ) from error
    sys.stderr.write(rendering.result())
    downloads.write(notebooks, source, site)


def _save(pickled_drawing: bytes, figures: Path) -> None:
    cloudpickle.loads(pickled_drawing).save(figures)


def _render(notebooks: dict[str, pages.Chapter], source: Path, site: Path) -> str:
    """Render the book into `site` and return Sphinx's warnings.

    It needs a process of its own.
    """
    from jupyter_book.sphinx import build_sphinx
    from sphinx.util.console import nocolor

    nocolor()
    settings = {
        "external_toc_path": (source / "_toc.yml").as_posix(),
        "latex_individualpages": False,
        "executed_notebooks": notebooks,
    }
    with contextlib.redirect_stderr(io.StringIO()) as log:
        status = build_sphinx(
            source,
            site,
            noconfig=True,
            path_config=source / "_config.yml",
            confoverrides=settings,
            doctreedir=site.with_name("doctrees"),
            quiet=True,
        )
    warnings = log.getvalue().replace(f"{source}{os.sep}", "")
    if status:
        raise BuildError(f"Jupyter Book could not render the pages:\n{warnings}")
    return warnings
