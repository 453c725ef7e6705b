"""A table of formatted cells as CSV, LaTeX or Markdown, to paste into a paper.

The index is left out. Cells and captions are plain text, and stay so in each format.
"""

import re
import textwrap
import unicodedata

import pandas as pd
from tabulate import tabulate

from cachegap import export
from cachegap.formatting import printable

_NUMERIC = re.compile(r"[-−+<>≤≥≈~±×$(\[ ]*\d[\d.,]*(?![\w.,]*-\w).{0,40}|∞")
_BLANKS = {"", "n/a", "-", "–", "—", "never", "none"}
# A column of numbers may have a word in place of a few of them.
_MOSTLY = 0.7
# Widths in characters.
_PAGE_WIDTH = 72  # The text of LaTeX's `article`.
_COLUMN_MARGINS = 3
_NARROWEST_CELL = 9

_MATH = {
    # Unicode names the Greek letters as LaTeX does, but for its "lamda".
    **{
        letter: "\\" + unicodedata.name(letter).split()[-1].lower()
        for letter in "αβγδεζηθικμνξπρστυφχψω"
    },
    **{
        letter: "\\" + unicodedata.name(letter).split()[-1].title()
        for letter in "ΓΔΘΞΠΣΦΨΩ"
    },
    **{mark: mark for mark in "<>|"},
    "λ": r"\lambda",
    "Λ": r"\Lambda",
    "µ": r"\mu",
    "−": "-",
    "×": r"\times",
    "≤": r"\leq",
    "≥": r"\geq",
    "≈": r"\approx",
    "∞": r"\infty",
}
_LATEX = {
    **{mark: f"${command}$" for mark, command in _MATH.items()},
    **{mark: "\\" + mark for mark in "%_&$#{}"},
    # The \\ that ends a row would take a bare [ or * in the next as its own.
    **{mark: "{" + mark + "}" for mark in "[]*"},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    '"': "''",
    "–": "--",
    "—": "---",
    "…": r"\ldots{}",
}
# What pdflatex reads by itself: these, and Latin letters under these accents.
_KNOWN_TO_LATEX = "±·†→←‘’“”€£¢°§¹²³ßæÆøØłŁœŒ"
_ACCENTED = re.compile("[A-Za-z][\u0300-\u0303\u0308\u030a\u030c\u0327]")
_END_OF_LATIN = "\u017f"


def as_csv(frame: pd.DataFrame) -> str:
    """The table as CSV in which a spreadsheet finds no formula."""
    # A spreadsheet takes a number with a typographic minus for text.
    return export.to_csv(_cells(frame).replace(r"^−([\d.,]+%?)$", r"-\1", regex=True))


def as_latex(frame: pd.DataFrame, caption: str = "", label: str = "") -> str:
    """A `table` for pdflatex, which needs the package booktabs and no other."""
    cells = _cells(frame)
    sides = "".join(side[0] for side in alignments(cells))
    texts = [list(cells.columns), *cells.to_numpy().tolist()]
    width = _cell_width(texts)
    header, *rows = (_latex_row(row, sides, width) for row in texts)
    lines = [r"% Needs \usepackage{booktabs}", r"\begin{table}", r"\centering"]
    if caption:
        lines.append(rf"\caption{{{latex_text(_one_line(caption))}}}")
    if label:
        key = re.sub("[^A-Za-z0-9:.-]", "-", label)
        lines.append(rf"\label{{{key}}}")
    lines += [rf"\begin{{tabular}}{{{sides}}}", r"\toprule", header, r"\midrule"]
    lines += [*rows, r"\bottomrule", r"\end{tabular}", r"\end{table}"]
    return "\n".join(lines) + "\n"


def _cell_width(rows: list[list[str]]) -> int:
    """The most characters that a cell's lines can have, if the table is to fit."""
    longest = [max(map(len, column)) for column in zip(*rows, strict=True)]
    room = _PAGE_WIDTH - _COLUMN_MARGINS * len(longest)
    for width in range(_PAGE_WIDTH, _NARROWEST_CELL, -1):
        if sum(min(width, length) for length in longest) <= room:
            return width
    return _NARROWEST_CELL


def _latex_row(row: list[str], sides: str, width: int) -> str:
    """A cell that is longer than `width` becomes a small table of its lines."""
    cells = []
    for text, side in zip(row, sides, strict=True):
        lines = textwrap.wrap(text, width, break_long_words=False)
        cell = r" \\ ".join(map(latex_text, lines))
        if len(lines) > 1:
            cell = rf"\begin{{tabular}}[t]{{@{{}}{side}@{{}}}}{cell}\end{{tabular}}"
        cells.append(cell)
    return " & ".join(cells) + r" \\"


def as_markdown(frame: pd.DataFrame, caption: str = "") -> str:
    """A pipe table, with the caption as a paragraph below it."""
    cells = _cells(frame)
    table = tabulate(
        cells.map(_markdown).to_numpy().tolist(),
        [_markdown(name) for name in cells.columns],
        tablefmt="pipe",
        colalign=alignments(cells) if len(cells) else None,
        disable_numparse=True,
    )
    below = f"\nTable: {_markdown(_one_line(caption))}\n" if caption else ""
    return f"{table}\n{below}"


def alignments(cells: pd.DataFrame) -> list[str]:
    """For each column of text, "right" if it holds numbers and "left" if not."""
    sides = []
    for _, column in cells.items():
        filled = [cell for cell in column if cell.lower() not in _BLANKS]
        numbers = sum(bool(_NUMERIC.fullmatch(cell)) for cell in filled)
        sides.append("right" if numbers > _MOSTLY * len(filled) else "left")
    return sides


def _cells(frame: pd.DataFrame) -> pd.DataFrame:
    return frame.astype(object).fillna("").map(_one_line).rename(columns=_one_line)


def _one_line(value: object) -> str:
    return printable(" ".join(str(value).split()))


def _markdown(text: str) -> str:
    return re.sub(r"[\\`*_\[\]<>|$&~^@{]", r"\\\g<0>", text)


def latex_text(text: str) -> str:
    """`text` as LaTeX that prints it."""
    return "".join(map(_latex_character, unicodedata.normalize("NFC", text)))


def _latex_character(mark: str) -> str:
    """A character that pdflatex would stop at is given by its number in Unicode."""
    if mark in _LATEX:
        return _LATEX[mark]
    if mark.isascii() or mark in _KNOWN_TO_LATEX:
        return mark
    if mark < _END_OF_LATIN and _ACCENTED.fullmatch(unicodedata.normalize("NFD", mark)):
        return mark
    return f"(U+{ord(mark):04X})"
