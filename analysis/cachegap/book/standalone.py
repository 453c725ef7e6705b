"""Notebooks that read well away from the book.

They have plain Markdown in place of what only Sphinx resolves.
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
_REFERENCE = re.compile(r"\{eq\}`(.*?)`")
_CITATION = re.compile(r"\{cite:(\w+)\}`([^`]*)`")
_LOCAL_LINK = re.compile(r"\[([^\[\]]*)\]\((?!\w+:)([\w./-]*)(?:#[\w-]+)?\)")


def notebook(path: Path, source: Path, linked: bool = False) -> NotebookNode:
    """The notebook at `path`, without outputs. `linked` keeps links to other ones."""
    plain = contents.read(path)
    plain.metadata.pop("jupytext", None)
    for number, cell in enumerate(plain.cells):
        cell.id = f"cell-{number}"
        tags = cell.metadata.get("tags", ())
        if cell.cell_type == "markdown":
            cell.source = prose(cell.source, source, linked)
        elif "hide-cell" in tags:
            cell.metadata["jupyter"] = {"source_hidden": True, "outputs_hidden": True}
        elif "hide-input" in tags and not re.search("^DATA =|page.start", cell.source):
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
    """Number the equations as in the book, spell out citations, and drop dead links."""

    def number(match: re.Match[str]) -> str:
        return _equations(source).get(match[1], "*")

    def link(match: re.Match[str]) -> str:
        words, target = match.groups()
        if linked and re.fullmatch(r"[\w-]+\.md", target):
            return f"[{words}]({target.removesuffix('.md')}.ipynb)"
        return words

    def cite(match: re.Match[str]) -> str:
        in_text = match[1] == "t"  # As in "Smith (2020)", and not "(Smith, 2020)".
        works = [_works(source)[key.strip()] for key in match[2].split(",")]
        mentions = "; ".join(_mention(work, in_text) for work in works)
        return mentions if in_text else f"({mentions})"

    markdown = _EQUATION.sub(lambda match: rf"\tag{{{number(match)}}} $$", markdown)
    markdown = _REFERENCE.sub(lambda match: f"({number(match)})", markdown)
    return _CITATION.sub(cite, _LOCAL_LINK.sub(link, markdown))


@cache
def _equations(source: Path) -> dict[str, str]:
    """Each equation's number in the book, by its label."""
    numbers = {}
    for path, chapter in contents.chapters(source).items():
        labels = _EQUATION.findall(path.read_text(encoding="utf-8"))
        for number, label in enumerate(labels, 1):
            numbers[label] = f"{chapter}.{number}" if chapter else str(number)
    return numbers


@cache
def _works(source: Path) -> dict[str, Entry]:
    return dict(parse_file(source / "book/references.bib").entries)


def _mention(work: Entry, in_text: bool) -> str:
    fields = work.fields
    authors = work.persons.get("author", ())
    names = [" ".join(person.last_names) for person in authors] or [fields["title"]]
    who = f"{names[0]} et al." if len(names) > 2 else " and ".join(names)
    who = re.sub("[{}]", "", who)
    words = f"{who} ({fields['year']})" if in_text else f"{who}, {fields['year']}"
    if "doi" in fields:
        return f"[{words}](https://doi.org/{fields['doi']})"
    return f"[{words}]({fields['url']})" if fields.get("url") else words


if __name__ == "__main__":
    write_lab(Path(sys.argv[1]))
