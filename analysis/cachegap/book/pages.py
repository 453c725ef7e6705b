"""What a notebook shows, and how that becomes a MyST page or plain text."""

import base64
import itertools
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, TypeVar

from cachegap.book import BuildError, markup
from cachegap.book.drawing import Caption
from cachegap.book.tables import Table


@dataclass(frozen=True)
class Code:
    source: str
    folded: bool


class Html(str):
    """Finished HTML. Any other string is Markdown."""


# These fold a cell that is tagged `hide-cell`, together with its outputs.
SOLUTION_START = Html('<details class="solution"><summary>Solution</summary>')
SOLUTION_END = Html("</details>")

Block = str | Code | Caption | Table
Output = tuple[dict[str, Any], dict[str, Any]]  # Data and metadata, as in Jupyter.
Exhibit = TypeVar("Exhibit", Caption, Table)


@dataclass
class Chapter:
    """A notebook that has run.

    `blocks` make its page, and `outputs` its download, by the number of the cell.
    `recorded` holds what it gave to `page.record`.
    """

    blocks: list[Block] = field(default_factory=list)
    outputs: dict[int, list[Output | Caption]] = field(default_factory=dict)
    recorded: dict[str, float] = field(default_factory=dict)

    @property
    def text(self) -> str:
        """The prose, tables, captions and alt text."""
        shown = (block for block in self.blocks if not isinstance(block, Code))
        return "\n\n".join(map(_plain, shown))


def block_of(data: Mapping[str, Any]) -> Block:
    """The richest form of one output."""
    if html := data.get("text/html"):
        if "<table" in html and "<script" not in html:
            html = f'<div class="numbers mathjax_ignore">{html}</div>'
        return Html(html)
    if "text/markdown" in data:
        return data["text/markdown"]
    if "text/latex" in data:
        return markup.fence(data["text/latex"].strip().strip("$"), "{math}")
    for kind in ("image/svg+xml", "image/png", "image/jpeg"):
        if image := data.get(kind):
            if "svg" in kind:  # The others come encoded.
                image = base64.b64encode(image.encode()).decode()
            address = f"data:{kind};base64,{image}"
            return Html(f'<img alt="Output of the cell above" src="{address}">')
    printed = data.get("text/plain", "").rstrip()
    return markup.fence(printed, "{code-block} text\n:class: printed\n")


def exhibits(
    chapters: Mapping[str, Chapter], kind: type[Exhibit]
) -> list[tuple[str, Exhibit]]:
    """Every figure's `Caption`, or every `Table`, in order, with its chapter's name."""
    return [
        (name, block)
        for name, chapter in chapters.items()
        for block in chapter.blocks
        if isinstance(block, kind)
    ]


def check_names(chapters: Mapping[str, Chapter]) -> None:
    """Refuse a repeated name or title: it would overwrite a file or blur a citation."""
    figures = [figure for _, figure in exhibits(chapters, Caption)]
    uses = [f"figure is named {figure.name}" for figure in figures]
    uses += [f"figure is titled {figure.title}" for figure in figures]
    uses += [f"table is named {table.name}" for _, table in exhibits(chapters, Table)]
    for use, times in Counter(uses).items():
        if times > 1:
            raise BuildError(f"More than one {use}.")


def myst(name: str, blocks: list[Block]) -> str:
    parts = []
    # Cells with nothing shown between them share one toggle.
    runs = itertools.groupby(blocks, lambda block: getattr(block, "folded", False))
    for folded, run in runs:
        if folded:
            code = "\n\n".join(cell.source for cell in run if isinstance(cell, Code))
            parts.append(markup.fence(code, "{folded-code}"))
        else:
            parts += map(_myst, run)
    link = f'<a href="{name}.ipynb" download>Download this page as a notebook</a>'
    return "\n\n".join([*parts, f'<p class="downloads">{link}</p>'])


def _plain(block: str | Caption | Table) -> str:
    if isinstance(block, Caption):
        return f"{markup.plain(block.markdown)}\n{block.alt}"
    if isinstance(block, Table):
        return markup.plain(markup.html_table(block.frame))
    return markup.plain(block)


def _myst(block: Block) -> str:
    if isinstance(block, Caption):
        caption = block.markdown or markup.text(block.alt)
        return markup.fence(caption, f"{{book-figure}} {block.name}")
    if isinstance(block, Table):
        table = block_of({"text/html": markup.html_table(block.frame)})
        block = Html(f'<div id="tab-{block.name}">{table}{block.downloads()}</div>')
    if isinstance(block, Code):
        return markup.fence(block.source, "ipython3")
    return markup.fence(block, "{raw} html") if isinstance(block, Html) else block
