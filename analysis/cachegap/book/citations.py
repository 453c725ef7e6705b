"""The figure index: every figure with a citation to copy, and every table."""

from collections.abc import Iterator, Mapping
from pathlib import Path

from cachegap import __version__, typeset
from cachegap.book import contents, markup, pages
from cachegap.book.drawing import Caption
from cachegap.book.tables import Table

# BibTeX counts braces even when they are escaped, and a label's need not pair up.
_NO_BRACES = str.maketrans("{}", "()")


def index(chapters: Mapping[str, pages.Chapter], source: Path) -> Iterator[str]:
    """The index, as blocks of Markdown."""
    yield "## Figures"
    for chapter, figure in pages.exhibits(chapters, Caption):
        yield f'<div class="indexed">{figure.picture()}'
        yield (
            f"{{numref}}`fig-{figure.name}` **{markup.text(figure.title)}.**"
            f" {markup.text(figure.label)}."
        )
        yield f"{figure.downloads()}</div>"
        # The anchor is inside the fold, so that following a link to it opens the fold.
        yield '<details class="cite"><summary>Citation</summary>'
        yield f'<div id="cite-{figure.name}">'
        for citation in _citations(figure, chapter, source):
            yield markup.fence(citation, "text")
        yield "</div></details>"
    yield "## Tables"
    for chapter, table in pages.exhibits(chapters, Table):
        title = markup.text(markup.title(table.markdown) or table.name)
        link = f'<a href="../notebooks/{chapter}.html#tab-{table.name}">{title}</a>'
        yield f'<div class="listed">\n\n{link}. {markup.text(table.label)}.'
        yield f"{table.downloads()}</div>"


def _citations(figure: Caption, chapter: str, source: Path) -> tuple[str, str]:
    """The figure's citation as a sentence, and as BibTeX."""
    book, author, date = contents.edition(source)
    year = date[:4]
    where = f"Figure in: {book} (notebooks/{chapter}.html#fig-{figure.name})"
    note = f"{figure.label}; cachegap {__version__}, fingerprint {figure.fingerprint}"
    fields = {"title": figure.title, "howpublished": where, "year": year, "note": note}
    entry = f"@misc{{cachegap-{figure.name}-{figure.fingerprint},\n"
    entry += f"  author = {{{{{author}}}}},\n"
    for field, text in fields.items():
        entry += f"  {field} = {{{typeset.latex_text(text.translate(_NO_BRACES))}}},\n"
    return f"{author} ({year}). “{figure.title}”. {where}. {note}.", entry + "}"
