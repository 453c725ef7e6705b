"""Ordinary cells work, thin data skips them, and both builds give the same pages."""

import re
import subprocess
import sys

import nbformat
import pandas as pd
import pytest
from bs4 import BeautifulSoup

from books import figure_cell, small_book
from cachegap.book import standalone
from cachegap.book.build import build

ORDINARY = [
    "%matplotlib inline\nimport seaborn as sns\nimport sympy as sp",
    "from IPython.display import Markdown, display",
    "sns.histplot([1, 1, 10, 100], log_scale=True, bins=3); plt.show()",
    "plt.plot([3, 4]);",
    'print("before")\ndisplay(Markdown("Some **bold** words"))\nprint("after")',
    'pd.DataFrame({"model": ["<blink>$a$</blink>"]})',
    'sp.sqrt(sp.Symbol("x"))',
    "%%capture\nprint('captured')",
    figure_cell("squares"),
    (
        "## Equations\n\n$$ a = b $$ (eq-first)\n\n$$ c = d $$ (eq-second)\n\nSee"
        " {eq}`eq-second`, {cite:p}`clauset2009` and [the"
        " start](index.md).\n\n```{bibliography}\n```"
    ),
]
THIN = [
    "fit = 'an older value'",
    (
        "kept = 'still here'\nplt.plot([1])\npage.need(False, 'A fit needs gaps.')\nfit"
        " = 'new'"
    ),
    "share = fit.upper()",
    "page.say(share)",
    "page.say(kept)",
]


@pytest.fixture(scope="module")
def builds(tmp_path_factory):
    folder = tmp_path_factory.mktemp("twice")
    source = small_book(folder / "source", index=THIN, cells=ORDINARY)
    command = [
        sys.executable,
        "-c",
        "from jupyter_book.cli.main import main; main()",
        "build",
        ".",
        "-q",
        "-W",
    ]
    with subprocess.Popen(command, cwd=source) as plain:
        fast = build(None, folder / "fast", source=source).parent
    assert plain.returncode == 0
    return fast, source / "_build/html"


def article(site, name):
    return BeautifulSoup(
        (site / f"{name}.html").read_text(encoding="utf-8"), "html.parser"
    ).article


def test_both_builds_give_the_same_pages_figures_and_downloads(builds):
    fast, plain = (
        {
            path.relative_to(site): path.read_bytes()
            for folder in ("notebooks", "book", "figures")
            for path in (site / folder).rglob("*.*")
        }
        for site in builds
    )
    assert fast.keys() == plain.keys() and len(fast) > 15
    assert [name for name in fast if fast[name] != plain[name]] == []


def test_ordinary_cells_show_as_in_jupyter(builds):
    page = article(builds[0], "notebooks/cells")
    assert [figure["id"] for figure in page.select("figure")] == [
        "fig-cells-1",
        "fig-cells-2",
        "fig-squares",
    ]
    assert [number.text.strip() for number in page.select(".caption-number")] == [
        "Fig. 1.1",
        "Fig. 1.2",
        "Fig. 1.3",
    ]
    assert pd.read_csv(builds[0] / "figures/cells-1.csv")["Count, to"].tolist() == [
        2,
        1,
        1,
    ]
    assert [block.text.strip() for block in page.select(".printed, p > strong")] == [
        "before",
        "bold",
        "after",
    ]
    assert page.select_one(".mathjax_ignore td").text == "<blink>$a$</blink>"
    assert r"\sqrt{x}" in page.select_one("div.math").text


def test_thin_data_skips_a_cell_and_those_that_need_it(builds):
    page = article(builds[0], "notebooks/index")
    said = [paragraph.text for paragraph in page.select("section > p:not(.downloads)")]
    assert said == ["Too little data here. A fit needs gaps.", "still here"]
    assert not page.select("figure")


def test_a_download_numbers_and_cites_as_its_page_does(builds):
    download = (builds[0] / "notebooks/cells.ipynb").read_text(encoding="utf-8")
    assert (
        "See (1.2), [Clauset et al., 2009] and the start."
        in article(builds[0], "notebooks/cells").text
    )
    assert r"c = d \\tag{1.2} $$" in download
    assert (
        "See (1.2), ([Clauset et al., 2009](https://doi.org/10.1137/070710111)) and the"
        " start." in download
    )
    assert "/a/path" not in download


def test_no_download_has_a_raw_directive_or_a_dead_link_and_all_number_as_the_book(
    site,
):
    for path in site.glob("notebooks/*.ipynb"):
        cells = nbformat.read(path, as_version=4).cells
        prose = "\n".join(cell.source for cell in cells if cell.cell_type == "markdown")
        assert not re.findall(
            r"\{[a-z:]+\}`|```\{|^:::|\]\((?!https?:)|\(eq-|\(\*\)", prose, re.MULTILINE
        ), path.name
        numbers = [
            number.text.strip("()#")
            for number in article(site, f"notebooks/{path.stem}").select(".eqno")
        ]
        assert re.findall(r"\\tag\{(.*?)\}", prose) == numbers, path.name


def test_the_lab_links_its_copies_and_keeps_what_a_reader_saved(tmp_path):
    source, lab = (
        small_book(tmp_path, index=["## Go [on](next.md#fig-x)"], next=[]),
        tmp_path / "lab",
    )
    standalone.write(lab, source, linked=True)
    assert "[on](next.ipynb)" in (lab / "index.ipynb").read_text(encoding="utf-8")
    (lab / "next.ipynb").write_text("the reader's work")
    standalone.write(lab, source, linked=True)
    assert (lab / "next.ipynb").read_text() == "the reader's work"
