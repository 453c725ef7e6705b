"""Ordinary cells work, thin data skips them, and both builds give the same pages."""

import base64
import html
import io
import re
import shutil
import subprocess
import sys

import nbclient
import nbformat
import pandas as pd
import pytest
import yaml
from bs4 import BeautifulSoup
from matplotlib.image import imread
from pybtex.database import parse_string
from pypdf import PdfReader

from books import ROOT, figure_cell, quantities, small_book
from cachegap.book import standalone
from cachegap.book.build import build
from cachegap.book.drawing import PNG_DPI

LABEL = r"Ann's <b>*R&D*</b> $x^$ 50% {a_b \input|[c](d)"
OWN_PLOTS = [
    "import matplotlib.pyplot as plt\nimport seaborn as sns",
    "rows = {'x': [1, 2, 2, 3], 'y': [3, 1, 4, 1], 'kind': list('abab')}",
    "sns.heatmap([[1, 2], [3, 4]]); plt.tight_layout(); plt.show()",
    "sns.clustermap([[1, 2, 5], [3, 4, 1], [0, 9, 2]], figsize=(3, 3));",
    "sns.displot(rows, x='x', hue='kind', height=2).figure.suptitle('Top', y=1.2);",
    "sns.relplot(rows, x='x', y='y', hue='kind', height=2).set(title='Title');",
]
ORDINARY = [
    "%matplotlib inline\nimport sympy as sp",
    "from IPython.display import Markdown, display",
    'print("before")\ndisplay(Markdown("Some **bold** words"))\nprint("after")',
    'pd.DataFrame({"model": ["<blink>$a$</blink>"]})',
    'sp.sqrt(sp.Symbol("x"))',
    "%%capture\nprint('captured')",
    figure_cell("squares"),
    f"page.table(pd.DataFrame({{'name': [{LABEL!r}, '=1+1']}}), 'Names.')",
    "page.table(pd.DataFrame({'n': [1]}), name='counts', source='A survey')",
    "page.record(third=1 / 3)\npage.say(f'A third is {1 / 3:.0%}.')",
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


@pytest.fixture(scope="module")
def labelled(tmp_path_factory):
    """A book with an awkward label, in which a reader plots after the book does."""
    folder = tmp_path_factory.mktemp("labelled")
    source = small_book(
        folder / "source",
        index=ORDINARY[:-1],
        **{"rule-of-thumb": ["page.say('Set `promptCacheTtl` or `cache_control`.')"]},
        legend=[
            "plt.barh([study.label], [1], label=study.label)\nplt.legend()\n"
            "page.figure('legend', 'Legend.', alt='One bar')"
        ],
        own=["page.subplots()\nplt.close()", *OWN_PLOTS],
        grid=[
            *OWN_PLOTS[:2],
            OWN_PLOTS[4] + "page.figure('grid', 'Grid.', alt='Bars')",
        ],
    )
    return build(None, folder / "site", label=LABEL, source=source).parent


def images(notebook):
    return [
        imread(io.BytesIO(base64.b64decode(output.data["image/png"])))
        for cell in notebook.cells
        for output in cell.get("outputs", ())
        if "image/png" in output.get("data", ())
    ]


def article(site, name):
    return BeautifulSoup(
        (site / f"{name}.html").read_text(encoding="utf-8"), "html.parser"
    ).article


def test_both_builds_give_the_same_pages_figures_and_downloads(builds):
    fast, plain = (
        {
            path.relative_to(site): path.read_bytes()
            for folder in ("notebooks", "book", "figures", "tables")
            for path in (site / folder).rglob("*.*")
        }
        for site in builds
    )
    assert fast.keys() == plain.keys() and len(fast) > 15
    assert [name for name in fast if fast[name] != plain[name]] == []


def test_ordinary_cells_show_as_in_jupyter(builds):
    page = article(builds[0], "notebooks/cells")
    assert [figure["id"] for figure in page.select("figure")] == ["fig-squares"]
    assert [block.text.strip() for block in page.select(".printed, p > strong")] == [
        "before",
        "bold",
        "after",
    ]
    assert page.select_one(".mathjax_ignore td").text == "<blink>$a$</blink>"
    assert r"\sqrt{x}" in page.select_one("div.math").text


def test_a_readers_plots_are_those_of_plain_jupyter(labelled, tmp_path):
    cells = [nbformat.v4.new_code_cell(code) for code in OWN_PLOTS]
    plain = nbclient.execute(nbformat.v4.new_notebook(cells=cells), cwd=tmp_path)
    download = nbformat.read(labelled / "notebooks/own.ipynb", as_version=4)
    built = images(download)
    rerun = images(nbclient.execute(download, cwd=tmp_path))
    assert len(built) == len(article(labelled, "notebooks/own").select("img")) == 4
    for expected, *ours in zip(images(plain), built, rerun, strict=True):
        for image in ours:
            assert image.shape == expected.shape and (image == expected).all()


def test_a_published_figure_is_not_cropped_and_has_a_csv_only_if_given(labelled):
    height = len(imread(labelled / "figures/grid.png")) / PNG_DPI
    assert height > 1.2 * 2  # The title stands at 1.2 times the canvas's 2 inches.
    links = article(labelled, "notebooks/grid").select("figure a[download]")
    assert [link.text for link in links] == ["SVG", "PDF", "PNG"]
    assert [path.name for path in labelled.glob("figures/*.csv")] == ["squares.csv"]
    assert pd.read_csv(labelled / "figures/squares.csv").to_dict("list") == {
        "x": [1, 2, 3],
        "y": [1, 4, 9],
        "data_label": [f"{LABEL} (synthetic)"] * 3,
    }


def test_a_label_stays_text_and_stays_synthetic(labelled):
    label, index = f"{LABEL} (synthetic)", article(labelled, "book/figures")
    sentence, bibtex = (block.text for block in index.select("#cite-squares pre"))
    (entry,) = parse_string(bibtex, "bibtex").entries.values()
    assert r"50\% (a\_b \textbackslash{}input" in entry.fields["note"]
    drawn = (labelled / "figures/legend.svg").read_text(encoding="utf-8")
    assert html.unescape(drawn).count(f"<!-- {label}") == 3  # Tick, legend and stamp.
    assert label in sentence and label in index.select_one(".listed").text
    assert article(labelled, "notebooks/index").select_one("strong").text == label


def test_the_label_is_drawn_below_each_figure(labelled):
    for path in labelled.glob("figures/*.png"):
        last_rows = imread(path)[-round(0.12 * PNG_DPI) :]
        assert last_rows.min() < 0.5, path.name


def test_the_search_finds_computed_prose_and_a_pages_name(browser, labelled):
    tab = browser.new_page(offline=True)
    for words in ("rule of thumb", "promptCacheTtl", "cache_control", "BibTeX"):
        tab.goto((labelled / "search.html").as_uri() + f"?q={words}")
        best = tab.locator("#search-results li a").first.get_attribute("href")
        assert ("figures" if words == "BibTeX" else "rule-of-thumb") in best


def test_each_table_downloads_from_its_page_and_from_the_index(labelled):
    files = [
        f"../tables/{name}.{extension}"
        for name in ("index-1", "counts")
        for extension in ("csv", "tex", "md")
    ]
    for name in ("notebooks/index", "book/figures"):
        links = article(labelled, name).select("a[href*='/tables/']")
        assert [link["href"] for link in links] == files
    for number, file in enumerate(files):
        text = (labelled / "book" / file).read_text(encoding="utf-8")
        assert ("synthetic" if number < 3 else "A survey") in text
    names = pd.read_csv(labelled / "tables/index-1.csv")["name"]
    assert names.tolist() == [LABEL, "'=1+1"]


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="no pdflatex on PATH")
@pytest.mark.parametrize("book", ["labelled", "site"])
def test_every_latex_table_compiles(book, request, tmp_path):
    paths = sorted(request.getfixturevalue(book).glob("tables/*.tex"))
    tables = [path.read_text(encoding="utf-8") + r"\clearpage" for path in paths]
    start = r"\documentclass{article}\usepackage{booktabs}\begin{document}"
    paper = "\n".join([start, *tables, r"\end{document}"])
    (tmp_path / "paper.tex").write_text(paper, encoding="utf-8")
    command = ["pdflatex", "-interaction=nonstopmode", "-halt-on-error", "paper"]
    run = subprocess.run(command, cwd=tmp_path, capture_output=True, check=False)
    assert run.returncode == 0, run.stdout[-2000:]
    assert len(PdfReader(tmp_path / "paper.pdf").pages) == len(paths)


def test_a_download_has_its_outputs_and_no_local_path(builds):
    for site in builds:
        assert quantities(site)["cells"] == {"third": 1 / 3}
    download = nbformat.read(builds[0] / "notebooks/cells.ipynb", as_version=4)
    nbformat.validate(download)
    outputs = str([cell.get("outputs") for cell in download.cells])
    assert "A third is 33%." in outputs and "=1+1</td>" in outputs
    (image,) = images(download)
    assert (image == imread(builds[0] / "figures/squares.png")).all()
    assert builds[0].parent.name not in str(download)


def test_a_page_that_moved_leads_to_the_same_figure_on_its_new_page(browser, site):
    tab = browser.new_page(offline=True)
    settings = yaml.safe_load((ROOT / "_config.yml").read_text(encoding="utf-8"))
    for old, new in settings["sphinx"]["config"]["moved_pages"].items():
        tab.goto((site / f"{old}.html").as_uri() + "#fig-x", wait_until="commit")
        tab.wait_for_url(f"**/{new}.html#fig-x")
        assert tab.locator("article h1").count() == 1


def test_thin_data_skips_a_cell_and_those_that_need_it(builds):
    page = article(builds[0], "notebooks/index")
    said = [paragraph.text for paragraph in page.select("section > p:not(.downloads)")]
    assert said == ["Skipped for this data. A fit needs gaps.", "still here"]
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
    standalone.write_lab(lab, source)
    assert "[on](next.ipynb)" in (lab / "index.ipynb").read_text(encoding="utf-8")
    (lab / "next.ipynb").write_text("the reader's work")
    standalone.write_lab(lab, source)
    assert (lab / "next.ipynb").read_text() == "the reader's work"
