"""The files that a site offers beside its pages and figures."""

import base64
from collections.abc import Mapping
from pathlib import Path

import msgspec

from cachegap.book import pages, standalone
from cachegap.book.pages import Chapter
from cachegap.book.tables import Table


def write(chapters: Mapping[str, Chapter], source: Path, site: Path) -> None:
    """Add them all to `site`, once it has its figures."""
    write_numbers(chapters, site)
    standalone.write_downloads(chapters, source, site)
    # A page that is opened from disk can get at another file only as a script.
    for pattern in ("figures/*.*", "tables/*.*", "notebooks/*.ipynb"):
        for path in site.glob(pattern):
            script = path.parent / "as-scripts" / f"{path.name}.js"
            script.parent.mkdir(exist_ok=True)
            content = base64.b64encode(path.read_bytes())
            script.write_bytes(b'saveFile("%b", "%b");' % (path.name.encode(), content))


def write_numbers(chapters: Mapping[str, Chapter], folder: Path) -> None:
    """Write `tables/`, and what each page recorded as `quantities.json`."""
    folder.mkdir(parents=True, exist_ok=True)
    for _, table in pages.exhibits(chapters, Table):
        table.save(folder / "tables")
    recorded = {name: chapter.recorded for name, chapter in chapters.items()}
    text = msgspec.json.format(msgspec.json.encode(recorded))
    (folder / "quantities.json").write_bytes(text)
