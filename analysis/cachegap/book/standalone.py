"""Notebooks that read well away from the book: plain Markdown in place of what only
Sphinx resolves.
"""

import base64
import re
import sys
from functools import cache
from pathlib import Path
from typing import Any

import nbformat
from pybtex.database import Entry, parse_file

from cachegap.book import contents
from cachegap.resources import ROOT

FIGURE_PIXELS = 700
_EQUATION = re.compile(r"\$\$ *\(([\w-]+)\) *$", re.MULTILINE)
_CITATION = re.compile(r"\{cite:(\w+)\}`([^`]*)`")
_LOCAL_LINK = re.compile(r"\[([^\[\]]*)\]\((?!\w+:)([\w./-]*)(?:#[\w-]+)?\)")


def write(folder: Path, source: Path = ROOT, linked: bool = False) -> None:
    """Write each notebook as .ipynb, without outputs, unless it is there.

    `linked` keeps links among them.
    """
    folder.mkdir(parents=True, exist_ok=True)
    for path in contents.chapters(source):
        notebook = contents.read(path)
        notebook.metadata.pop("jupytext", None)
        for number, cell in enumerate(notebook.cells):
            cell.id = f"cell-{number}"
            if cell.cell_type == "markdown":
                cell.source = prose(cell.source, source, linked)
            elif "hide-input" in cell.metadata.get("tags", ()) and not re.search(
                "^DATA =|page.start", cell.source
            ):
                cell.metadata["jupyter"] = {"source_hidden": True}
        target = folder / f"{path.stem}.ipynb"
        if not (linked and target.exists()):
            nbformat.write(notebook, target)


def picture(png: bytes, alt: str) -> tuple[dict[str, str], dict[str, Any]]:
    """The data and metadata of a notebook's output that shows a figure."""
    data = {"image/png": base64.b64encode(png).decode(), "text/plain": alt}
    return data, {"image/png": {"width": FIGURE_PIXELS, "alt": alt}}


def prose(markdown: str, source: Path = ROOT, linked: bool = False) -> str:
    """`markdown` with its equations numbered as in the book, its citations spelt out,
    and no dead link.
    """

    def link(found: re.Match[str]) -> str:
        is_chapter = linked and re.fullmatch(r"[\w-]+\.md", found[2])
        return (
            f"[{found[1]}]({found[2].removesuffix('.md')}.ipynb)"
            if is_chapter
            else found[1]
        )

    def cite(found: re.Match[str]) -> str:
        works = "; ".join(
            _mention(_works(source)[key.strip()], found[1])
            for key in found[2].split(",")
        )
        return works if found[1] == "t" else f"({works})"

    markdown = _EQUATION.sub(
        lambda found: rf"\tag{{{_equations(source).get(found[1], '*')}}} $$", markdown
    )
    markdown = re.sub(
        r"\{eq\}`(.*?)`",
        lambda found: f"({_equations(source).get(found[1], '*')})",
        markdown,
    )
    return _CITATION.sub(cite, _LOCAL_LINK.sub(link, markdown))


@cache
def _equations(source: Path) -> dict[str, str]:
    return {
        label: f"{chapter}.{number}" if chapter else str(number)
        for path, chapter in contents.chapters(source).items()
        for number, label in enumerate(
            _EQUATION.findall(path.read_text(encoding="utf-8")), 1
        )
    }


@cache
def _works(source: Path) -> dict[str, Entry]:
    return dict(parse_file(source / "book/references.bib").entries)


def _mention(work: Entry, manner: str) -> str:
    names = [
        " ".join(person.last_names) for person in work.persons.get("author", ())
    ] or [work.fields["title"]]
    who = re.sub(
        "[{}]", "", f"{names[0]} et al." if len(names) > 2 else " and ".join(names)
    )
    words = (
        f"{who} ({work.fields['year']})"
        if manner == "t"
        else f"{who}, {work.fields['year']}"
    )
    address = (
        f"https://doi.org/{work.fields['doi']}"
        if "doi" in work.fields
        else work.fields.get("url")
    )
    return f"[{words}]({address})" if address else words


if __name__ == "__main__":
    write(Path(sys.argv[1]), linked=True)
