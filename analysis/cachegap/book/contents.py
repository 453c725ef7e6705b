"""The book's notebooks, as `_toc.yml` lists them."""

import itertools
from pathlib import Path

import jupytext
import yaml
from nbformat import NotebookNode

DATA_CELL = (
    'DATA = None  # or your own logs, request table or gap file, such as "~/.claude"'
)


def chapters(source: Path) -> dict[Path, int | None]:
    """Each notebook, in order, with its chapter's number if it has one."""
    toc = yaml.safe_load((source / "_toc.yml").read_text(encoding="utf-8"))
    numbers = itertools.count(1)
    listed = {toc["root"]: None} | {
        chapter["file"]: next(numbers) if part.get("numbered") else None
        for part in toc.get("parts", [toc])
        for chapter in part["chapters"]
    }
    return {
        (source / name).with_suffix(".md"): no
        for name, no in listed.items()
        if name.startswith("notebooks/")
    }


def edition(source: Path) -> tuple[str, str, str]:
    """The book's title, author and date of release, from its CITATION.cff."""
    book = yaml.safe_load((source / "CITATION.cff").read_text(encoding="utf-8"))
    return book["title"], book["authors"][0]["name"], str(book["date-released"])


def read(path: Path) -> NotebookNode:
    """The notebook, without any data that a reader chose and saved in it."""
    notebook = jupytext.read(path, fmt="md:myst")
    for cell in notebook.cells:
        if cell.cell_type == "code" and cell.source.startswith("DATA ="):
            cell.source = DATA_CELL
    return notebook
