"""The whole book on the bundled month, as the command builds it."""

import json
import re

import agreement
import nbformat
import pandas as pd
import pytest
from bs4 import BeautifulSoup

from books import ROOT, quantities
from cachegap.book import page, running

# Others may have linked to these since release 0.2.0.
OLD_PAGES = {
    "notebooks": """advice appendix assumptions before-after bill causes compaction
        conclusion cost-ratio ensemble explore fitting gaps index keep-warm lifetimes
        miss-rate over-time parallel prefix prices renewal replay rule-of-thumb
        shared-prompt short-sessions""",
    "book": "figures references",
    "book/manual": """adding-a-source api archive commands fitting formats install
        methods performance tables your-data""",
}
OLD_FIGURES = """autocorrelation bare-gaps before-after bill-by-day breakpoint by-week
    causes-by-member compaction-size cost-of-breaks cost-ratio fan-out four-terms
    gap-density gap-survival gaps-by-member gaps-by-sender held-out-error
    keep-warm-rules late-miss lifetimes lifetimes-ensemble member-parameters
    misses-after-events mixture-fits overnight-gaps paying-sessions ping-hazard
    predicted-miss-rate prefix-layouts real-fits real-gap-density regret replay-check
    rule-of-thumb session-timeline shared-map shared-prefix slow-gap-saving
    slow-scale-by-cutoff structural-floor tier-map which-tier"""


def soup(path):
    return BeautifulSoup(path.read_text(encoding="utf-8"), "html.parser")


def test_it_builds_every_notebook_without_a_warning(site):
    said = (site.parent / "stderr.txt").read_text(encoding="utf-8")
    assert not re.search("warning|error", said, re.IGNORECASE), said
    built = {path.stem for path in site.glob("notebooks/*.ipynb")}
    assert built == {path.stem for path in ROOT.glob("notebooks/*.md")}


def test_old_addresses_still_lead_somewhere(site):
    old = [f"figures/{name}.svg" for name in OLD_FIGURES.split()]
    for folder, names in OLD_PAGES.items():
        old += [f"{folder}/{name}.html" for name in names.split()]
    assert [address for address in old if not (site / address).is_file()] == []


def test_the_pages_agree(site):
    assert agreement.check(quantities(site)) >= agreement.ON_SEVERAL_PAGES


def test_a_page_that_is_slightly_off_in_any_quantity_is_noticed(site):
    for name in agreement.ON_SEVERAL_PAGES:
        recorded = quantities(site)
        first = next(stated for stated in recorded.values() if name in stated)
        first[name] += 0.0001
        with pytest.raises(AssertionError, match=name):
            agreement.check(recorded)


def test_what_the_pages_work_out_by_hand_agrees_with_the_package(site):
    recorded = quantities(site)
    assert recorded["fitting"]["fit_by_hand_apart"] < 0.02
    stated = recorded["miss-rate"]
    assert stated["hour_saving_what_if"] == pytest.approx(stated["hour_saving"])
    assert stated["hour_saving_by_hand"] == pytest.approx(
        stated["hour_saving"], abs=0.02
    )


def test_every_exercise_has_a_folded_solution_that_ran(site):
    exercises = 0
    for path in site.glob("notebooks/*.ipynb"):
        cells = nbformat.read(path, as_version=4).cells
        asked = sum(cell.source.count("**Exercise ") for cell in cells)
        solutions = [c for c in cells if "hide-cell" in c.metadata.get("tags", ())]
        assert len(solutions) == asked, path.name
        for solution in solutions:
            assert solution.outputs, solution.source
            assert "skipped" not in json.dumps(solution.outputs), solution.source
        if asked:
            folds = soup(path.with_suffix(".html")).select("details.solution")
            assert [len(fold.select("pre")) > 1 for fold in folds] == [True] * asked
        exercises += asked
    assert exercises > 0


def test_the_same_data_gives_the_same_figure_files(site, tmp_path):
    study = page.study_of(None)
    running.run(study, lambda drawing: drawing.save(tmp_path), ROOT, ["renewal"])
    again = {path.name: path.read_bytes() for path in tmp_path.iterdir()}
    first = {name: (site / "figures" / name).read_bytes() for name in again}
    assert again
    assert [name for name in again if again[name] != first[name]] == []


def test_figure_files_suit_a_publisher(site):
    for path in site.glob("figures/*.pdf"):
        assert b"/Type3" not in path.read_bytes(), path.name
    indexed = soup(site / "book/figures.html").select(".indexed img")
    assert len(indexed) == len(list(site.glob("figures/*.svg")))
    assert "n.d." not in soup(site / "book/references.html").text


def test_every_csv_has_rows_and_names_its_data(site):
    figures, tables = (list(site.glob(f"{f}/*.csv")) for f in ("figures", "tables"))
    assert figures and tables
    for path in figures + tables:
        rows = pd.read_csv(path)
        assert len(rows) > 0 and rows["data_label"].notna().all(), path.name
