"""What a notebook shows, and how that becomes a MyST page or plain text."""

import base64
import itertools
import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from cachegap.book import BuildError, markup
from cachegap.book.drawing import Caption


@dataclass(frozen=True)
class Code:
    source: str
    folded: bool


class Html(str):
    """Finished HTML. Any other string is Markdown."""


Block = str | Code | Caption


def block(data: Mapping[str, Any]) -> Block:
    """The richest form of one output."""
    if html := data.get("text/html"):
        is_table = "<table" in html and "<script" not in html
        return Html(
            f'<div class="numbers mathjax_ignore">{html}</div>' if is_table else html
        )
    if "text/markdown" in data:
        return data["text/markdown"]
    if "text/latex" in data:
        return markup.fence(data["text/latex"].strip().strip("$"), "{math}")
    for kind in ("image/svg+xml", "image/png", "image/jpeg"):
        if image := data.get(kind):
            raw = image.encode() if "svg" in kind else image
            encoded = (
                base64.b64encode(raw).decode()
                if isinstance(raw, bytes)
                else raw.strip()
            )
            return Html(
                '<img alt="Output of the cell above"'
                f' src="data:{kind};base64,{encoded}">'
            )
    return markup.fence(
        data.get("text/plain", "").rstrip(), "{code-block} text\n:class: printed\n"
    )


def figures(chapters: Mapping[str, list[Block]]) -> dict[Caption, str]:
    """Every figure, in order, with its chapter."""
    return {
        each: name
        for name, blocks in chapters.items()
        for each in blocks
        if isinstance(each, Caption)
    }


def check_figures(chapters: Mapping[str, list[Block]]) -> None:
    """No two may share a name or a title, or a citation would be ambiguous."""
    drawn = [
        each
        for each in itertools.chain(*chapters.values())
        if isinstance(each, Caption)
    ]
    for attribute, verb in (("name", "named"), ("title", "titled")):
        words = [getattr(figure, attribute) for figure in drawn]
        if repeated := {word for word in words if words.count(word) > 1}:
            raise BuildError(
                f"More than one figure is {verb} {', '.join(sorted(repeated))}."
            )


def myst(name: str, blocks: list[Block]) -> str:
    parts = []
    # Cells with nothing shown between them share one toggle.
    for folded, run in itertools.groupby(
        blocks, lambda each: getattr(each, "folded", False)
    ):
        if folded:
            code = "\n\n".join(cell.source for cell in run if isinstance(cell, Code))
            parts.append(markup.fence(code, "{folded-code}"))
        else:
            parts += map(_myst, run)
    link = f'<a href="{name}.ipynb" download>Download this page as a notebook</a>'
    return "\n\n".join([*parts, f'<p class="downloads">{link}</p>'])


def text(blocks: list[Block]) -> str:
    """The prose, tables, captions and alt text."""
    return "\n\n".join(
        (
            f"{markup.plain(each.markdown)}\n{each.alt}"
            if isinstance(each, Caption)
            else markup.plain(each)
        )
        for each in blocks
        if not isinstance(each, Code)
    )


def _myst(each: Block) -> str:
    if isinstance(each, Caption):
        options = f"---\nalt: {json.dumps(each.alt, ensure_ascii=False)}\n---\n"
        return markup.fence(
            options + (each.markdown or markup.text(each.alt)),
            f"{{book-figure}} {each.name}",
        )
    if isinstance(each, Code):
        return markup.fence(each.source, "ipython3")
    return markup.fence(each, "{raw} html") if isinstance(each, Html) else each
