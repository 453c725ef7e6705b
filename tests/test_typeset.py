"""Tables for a paper, read back by the programs that they are meant for."""

import csv
import io
import shutil
import string
import subprocess

import pandas as pd
import pytest
from bs4 import BeautifulSoup
from markdown_it import MarkdownIt
from pypdf import PdfReader

from cachegap import typeset

TABLE = pd.DataFrame(
    {
        "Who & why_": ["=1+1", "[a](b) *c* <b>", r"a|b \input{x} `d`", "José 中"],
        "Saving, %": ["+5.0%", "−$3.10", "<0.1%", "n/a"],
    }
)


def test_a_spreadsheet_gets_numbers_and_no_formula():
    rows = list(csv.reader(io.StringIO(typeset.as_csv(TABLE))))
    assert rows[0] == list(TABLE)
    assert rows[1] == ["'=1+1", "+5.0%"]
    assert rows[2:] == TABLE[1:].to_numpy().tolist()
    signed = pd.DataFrame({"change": ["−2.5%", "-1+A1"]})
    assert typeset.as_csv(signed).split() == ["change", "-2.5%", "'-1+A1"]


def test_markdown_shows_each_cell_as_it_was():
    html = MarkdownIt().enable("table").render(typeset.as_markdown(TABLE, "*A*"))
    page = BeautifulSoup(html, "html.parser")
    assert [cell.text for cell in page("td")] == TABLE.to_numpy().ravel().tolist()
    sides = [cell["style"] for cell in page("th")]
    assert sides == ["text-align:left", "text-align:right"]
    assert "*A*" in page.p.text


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="pdflatex is not installed")
def test_latex_compiles_whatever_the_cells_hold(tmp_path):
    latin_and_greek = "".join(map(chr, range(0xA0, 0x400)))
    marks = string.punctuation + "−×≤≥≈–—…∞†→←‘’“”€⁻⁴" + latin_and_greek
    odd = pd.DataFrame({"[mark]": list(marks)})
    tables = [typeset.as_latex(TABLE, "50% of a_b", "tab:a_b}")]
    tables += [typeset.as_latex(odd[at : at + 30]) for at in range(0, len(odd), 30)]
    (tmp_path / "paper.tex").write_text(
        r"\documentclass{article}\usepackage{booktabs}\begin{document}"
        + "\\clearpage\n".join(tables)
        + r"\end{document}",
        encoding="utf-8",
    )
    command = ["pdflatex", "-interaction=nonstopmode", "paper.tex"]
    run = subprocess.run(command, cwd=tmp_path, capture_output=True, check=False)
    assert run.returncode == 0, run.stdout.decode(errors="replace")[-2000:]
    printed = PdfReader(tmp_path / "paper.pdf").pages[0].extract_text()
    assert all(text in printed for text in ("50%", "+5.0%", "3.10", "input"))
