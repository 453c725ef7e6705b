"""Build the book.

This process runs the notebooks and holds the only copy of the data. Two workers meanwhile save the
figures, which is most of the work, and render the pages.
"""

import sys
import tempfile
from collections.abc import Sequence
from concurrent.futures import Future
from pathlib import Path

import cloudpickle
from loky import ProcessPoolExecutor  # Unlike the standard pool, it needs no `__main__` guard in the caller.

from cachegap import synthetic
from cachegap.book import BuildError, notebooks, printing, publish, render, staging
from cachegap.book.drawing import Drawing
from cachegap.resources import ROOT
from cachegap.study import Study
from cachegap.table import Data

PDF = "cachegap.pdf"
# From this many rows on, the workers start after the analysis, so that their memory misses its peak.
LARGE = 3_000_000


def build(
    data: Data | None,
    out: Path,
    price_file: Path | None = None,
    pdf: bool = False,
    *,
    only: Sequence[str] = (),
    source: Path = ROOT,
) -> Path:
    """Write the site into `out` and return its `index.html`. None is the bundled month.

    `pdf` adds the whole book as `cachegap.pdf`. `only` names the notebooks to run, for a quick look.
    Raises an `InputError`, such as `BuildError`, and then leaves `out` as it was.
    """
    publish.check(out)
    if pdf:
        printing.find_browser()
    study = Study(synthetic.month() if data is None else data, price_file)
    with tempfile.TemporaryDirectory(prefix="cachegap-") as folder:
        work = Path(folder).resolve()
        workers = ProcessPoolExecutor(max_workers=2)
        try:
            _make_site(study, work, workers, pdf, only, source)
        finally:
            workers.shutdown(kill_workers=True)
        publish.publish(work / "site", out)
    return out / "index.html"


def _make_site(
    study: Study, work: Path, workers: ProcessPoolExecutor, pdf: bool, only: Sequence[str], source: Path
) -> None:
    pages, site, single = work / "pages", work / "site", work / "single"
    figures = site / "figures"
    figures.mkdir(parents=True)
    waiting: dict[str, bytes] = {}
    saving: dict[str, Future[None]] = {}

    def save_waiting() -> None:
        saving.update({name: workers.submit(_save, pickled, figures) for name, pickled in waiting.items()})
        waiting.clear()

    def take(drawing: Drawing) -> None:
        # Pickled now: by the time that the pool got to it, a later cell could have changed it.
        waiting[drawing.name] = cloudpickle.dumps(drawing)
        if len(study.data.requests) + len(study.data.bare_gaps) < LARGE:
            save_waiting()

    chapters = notebooks.execute(study, take, only, source)
    save_waiting()
    staging.write_pages(chapters, study.fingerprint, source, pages)
    staging.write_downloads(chapters, site)
    rendering = workers.submit(render.html, pages, site)
    for name, saved in saving.items():
        if error := saved.exception():
            raise BuildError(f"The figure {name} could not be saved: {error!r}") from error
    sys.stderr.write(rendering.result())
    if pdf:
        workers.submit(render.html, pages, single, "singlehtml").result()
        printing.write(single, figures, site / PDF)


def _save(pickled_drawing: bytes, figures: Path) -> None:
    cloudpickle.loads(pickled_drawing).save(figures)
