"""Lay out the executed book as plain MyST pages, for Jupyter Book to render."""

import itertools
import json
import re
import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path

import nbformat

from cachegap.book import citations, markup
from cachegap.book.notebooks import Block, Chapter, Code
from cachegap.book.page import Caption

_FOLD = '<details class="code"><summary>code</summary>'
_PAGE_LINK = re.compile(r"\[([^\[\]]*)\]\([\w./-]*\.md(?:#[\w-]+)?\)")
_CITATION = re.compile(r"\{cite:\w+\}`([^`]*)`")
_FIGURE_LINK = re.compile(r"\[([^\[\]]*)\]\([\w./-]*#fig-([a-z0-9-]+)\)")


def write_pages(chapters: Sequence[Chapter], fingerprint: str, source: Path, pages: Path) -> None:
    # Contents only: an installed package's files may be read-only.
    for path in [source / "_config.yml", source / "_toc.yml", *(source / "book").rglob("*")]:
        if path.is_file():
            copy = pages / path.relative_to(source)
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(path, copy)
    (pages / "notebooks").mkdir()
    for chapter in chapters:
        (pages / "notebooks" / f"{chapter.name}.md").write_text("\n\n".join(_page(chapter)), encoding="utf-8")
    with (pages / "book" / "figures.md").open("a", encoding="utf-8") as index:
        index.write("\n" + "\n\n".join(citations.figure_index(chapters, fingerprint, source)))
    drawn = {figure.name for chapter in chapters for figure in chapter.figures}
    for path in pages.rglob("*.md"):
        path.write_text(_link_figures(path.read_text(encoding="utf-8"), drawn), encoding="utf-8")


def write_downloads(chapters: Sequence[Chapter], site: Path) -> None:
    """Each notebook, without outputs, beside its page."""
    (site / "notebooks").mkdir(exist_ok=True)
    for chapter in chapters:
        notebook = nbformat.from_dict(chapter.notebook)
        notebook.metadata.pop("jupytext", None)
        for number, cell in enumerate(notebook.cells):
            cell.id = f"cell-{number}"
            # Away from the book, a link to another page leads nowhere and a citation is not resolved.
            cell.source = _CITATION.sub(r"[\1]", _PAGE_LINK.sub(r"\1", cell.source))
        nbformat.write(notebook, site / "notebooks" / f"{chapter.name}.ipynb")


def _page(chapter: Chapter) -> Iterator[str]:
    # Cells with nothing shown between them share one toggle.
    for folded, blocks in itertools.groupby(chapter.blocks, _is_folded):
        markdown = [_markdown(block, chapter) for block in blocks]
        yield from [_FOLD, *markdown, "</details>"] if folded else markdown


def _is_folded(block: Block) -> bool:
    return isinstance(block, Code) and not block.source.startswith("DATA = ")


def _markdown(block: Block, chapter: Chapter) -> str:
    if isinstance(block, Caption):
        options = f"---\nalt: {json.dumps(block.alt, ensure_ascii=False)}\n---\n"
        return markup.fence(options + block.markdown, f"{{book-figure}} {block.name}")
    if isinstance(block, Code):
        code = markup.fence(block.source, "python")
        download = f'<a href="{chapter.name}.ipynb" download>Download this page as a notebook</a>'
        return (
            code
            if _is_folded(block)
            else f'<div class="data-cell">\n\n{code}\n\n<p class="downloads">{download}</p></div>'
        )
    return block


def _link_figures(markdown: str, drawn: set[str]) -> str:
    """MyST finds `#fig-NAME` on any page. A link to a figure that thin data left out becomes text."""
    return _FIGURE_LINK.sub(
        lambda link: f"[{link[1]}](#fig-{link[2]})" if link[2] in drawn else link[1], markdown
    )
