"""The figure index: every figure that was drawn, with a citation to copy."""

import html
from collections.abc import Iterator, Mapping
from pathlib import Path

import yaml
from pybtex.database import Entry

from cachegap import __version__
from cachegap.book import FORMATS, markup
from cachegap.book.drawing import Caption

_TEX = str.maketrans("{}\\", "()/")  # Pybtex escapes the other special characters.


def picture(name: str, alt: str) -> str:
    address = f"../figures/{name}.svg"
    return (
        f'<a class="enlarge" href="{address}"><img src="{address}"'
        f' alt="{html.escape(alt)}"></a>'
    )


def downloads(name: str, *more: str) -> str:
    links = [
        f'<a href="../figures/{name}.{each}" download>{each.upper()}</a>'
        for each in FORMATS
    ]
    return f'<p class="downloads">{" ".join([*links, *more])}</p>'


def figure_index(figures: Mapping[Caption, str], source: Path) -> Iterator[str]:
    """Markdown blocks. The book's title, author and year come from its CITATION.cff."""
    book = yaml.safe_load((source / "CITATION.cff").read_text(encoding="utf-8"))
    author, year = book["authors"][0]["name"], str(book["date-released"])[:4]
    for figure, chapter in figures.items():
        where = (
            f"Figure in: {book['title']} (notebooks/{chapter}.html#fig-{figure.name})"
        )
        note = (
            f"{figure.label}; cachegap {__version__}, fingerprint {figure.fingerprint}"
        )
        sentence = f"{author} ({year}). “{figure.title}”. {where}. {note}."
        fields = {
            "title": figure.title,
            "howpublished": where,
            "year": year,
            "note": note,
        }
        entry = Entry(
            "misc",
            {"author": f"{{{author}}}"}
            | {k: v.translate(_TEX) for k, v in fields.items()},
        )
        entry.key = f"cachegap-{figure.name}-{figure.fingerprint}"
        yield f'<div class="indexed">{picture(figure.name, figure.alt)}'
        yield (
            f"{{numref}}`fig-{figure.name}` **{markup.text(figure.title)}.**"
            f" {markup.text(figure.label)}."
        )
        yield f"{downloads(figure.name)}</div>"
        # The anchor is inside the fold, so that following a link to it opens the fold.
        yield (
            '<details class="cite"><summary>Citation</summary><div'
            f' id="cite-{figure.name}">'
        )
        yield from (
            markup.fence(each.strip(), "text")
            for each in (sentence, entry.to_string("bibtex"))
        )
        yield "</div></details>"
