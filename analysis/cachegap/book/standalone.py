"""Notebooks that read well away from the book: plain Markdown in place of what only
Sphinx resolves.
"""

import base64
import re
import sys
from collections.abc import Mapping
from functools import cache
from pathlib import Path

import nbformat
from nbformat import NotebookNode
from pybtex.database import Entry, parse_file

from cachegap.book import contents
from cachegap.book.drawing import Caption
from cachegap.book.pages import Chapter, Output
from cachegap.resources import ROOT

FIGURE_PIXELS = 700
_EQUATION = re.compile(r"\$\$ *\(([\w-]+)\) *$", re.MULTILINE)
_CITATION = re.compile(r"\{cite:(\w+)\}`([^`]*)`")
_LOCAL_LINK = re.compile(r"\[([^\[\]]*)\]\((?!\w+:)([\w./-]*)(?:#[\w-]+)?\)")


def notebook(path: Path, source: Path, linked: bool = False) -> NotebookNode:
    """The notebook at `path`, without outputs. `linked` keeps links to other ones."""
    plain = contents.read(path)
    plain.metadata.pop("jupytext", None)
    for number, cell in enumerate(plain.cells):
        cell.id = f"cell-{number}"
        is_folded = "hide-input" in cell.metadata.get("tags", ())
        if cell.cell_type == "markdown":
            cell.source = prose(cell.source, source, linked)
        elif "hide-cell" in cell.metadata.get("tags", ()):
            cell.metadata["jupyter"] = {"source_hidden": True, "outputs_hidden": True}
        elif is_folded and not re.search("^DATA =|page.start", cell.source):
            cell.metadata["jupyter"] = {"source_hidden": True}
    return plain


def write_lab(folder: Path, source: Path = ROOT) -> None:
    """Write each notebook as .ipynb to work in, unless it is there."""
    folder.mkdir(parents=True, exist_ok=True)
    for path in contents.chapters(source):
        target = folder / f"{path.stem}.ipynb"
        if not target.exists():
            nbformat.write(notebook(path, source, linked=True), target)


def write_downloads(chapters: Mapping[str, Chapter], source: Path, site: Path) -> None:
    """Write each notebook with its outputs, once `site` has the figures."""
    for path in contents.chapters(source):
        download = notebook(path, source)
        for number, outputs in chapters[path.stem].outputs.items():
            download.cells[number].outputs = [
                nbformat.v4.new_output("display_data", data, metadata=metadata)
                for output in outputs
                for data, metadata in _as_in_jupyter(output, source, site)
            ]
        nbformat.write(download, site / f"notebooks/{path.stem}.ipynb")


def _as_in_jupyter(output: Output | Caption, source: Path, site: Path) -> list[Output]:
    if isinstance(output, Caption):
        png = (site / f"figures/{output.name}.png").read_bytes()
        return figure_outputs(output, png, source)
    data, metadata = output
    if markdown := data.get("text/markdown"):
        data = data | {"text/markdown": prose(markdown, source)}
    return [(data, metadata)]


def figure_outputs(caption: Caption, png: bytes, source: Path = ROOT) -> list[Output]:
    """A figure and its caption, as Jupyter shows them."""
    image = {"image/png": base64.b64encode(png).decode(), "text/plain": caption.alt}
    return [
        (image, {"image/png": {"width": FIGURE_PIXELS, "alt": caption.alt}}),
        ({"text/markdown": prose(caption.markdown, source)}, {}),
    ]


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
    write_lab(Path(sys.argv[1]))
