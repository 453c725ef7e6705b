"""`cachegap fit` on several groups, and the files that it saves."""

import json
import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from pypdf import PdfReader

from cachegap import mixtures, typeset
from cachegap.figures import survival

GAPS = {
    name: mixtures.Mixture(mixtures.LOGNORMAL, (0.7, 0.3), (5, slow), (0.5, 1.5))
    .sample(size, seed=1)
    .round(3)
    for name, slow, size in [
        ("a_1.txt", 60, 900),
        ("b%.txt", 400, 700),
        ("c.txt", 9, 4),
    ]
}
ONE_FAMILY = ("--family", "lognormal")


@pytest.fixture
def paths(tmp_path):
    for name, seconds in GAPS.items():
        np.savetxt(tmp_path / name, seconds, "%.3f")
    return [tmp_path / name for name in GAPS]


def test_each_file_is_fitted_as_if_alone(cli, paths):
    report = json.loads(cli("fit", *paths, "--by", "file", "--json").stdout)
    assert report["gaps"] == sum(map(len, GAPS.values()))
    assert [group["file"] for group in report["groups"]] == list(GAPS)
    *large, small = report["groups"]
    assert (small["gaps"], small["double_lognormal"]) == (4, None)
    assert small["notes"]
    for group in large:
        seconds, fit = GAPS[group["file"]], group["double_lognormal"]
        assert fit["bic"] == pytest.approx(mixtures.fit(seconds).bic)
        assert (
            fit["counted_over_5m"] == group["share_over_5m"] == np.mean(seconds > 300)
        )


@pytest.mark.parametrize("by", ["contributor", "tool"])
def test_requests_are_grouped_by_a_label(cli, tmp_path, by):
    seconds = {"ann": GAPS["a_1.txt"], "bob": GAPS["b%.txt"], "cy": []}
    frames = [
        pd.DataFrame({"time": 1.77e9 + np.cumsum([0, *gap]), by: name, "session": name})
        for name, gap in seconds.items()
    ]
    pd.concat(frames).to_csv(tmp_path / "log.csv", index=False)
    command = ("fit", tmp_path / "log.csv", "--by", by, *ONE_FAMILY)
    groups = json.loads(cli(*command, "--json").stdout)["groups"]
    sizes = {group[by]: group["gaps"] for group in groups}
    assert sizes == {name: len(gap) for name, gap in seconds.items()}
    assert cli(*command, "-o", tmp_path / "figure.svg").exit_code == 0


def test_saved_files_have_the_numbers_and_no_folder(cli, paths, tmp_path):
    (tmp_path / "private").mkdir()
    twin = shutil.copy(paths[1], tmp_path / "private" / paths[0].name)
    saved = [tmp_path / f"out.{ending}" for ending in ("csv", "md", "tex", "pdf")]
    inputs = (paths[0], twin, tmp_path / "private")
    cli("fit", *inputs, "--by", "file", *ONE_FAMILY, *(f"--out={to}" for to in saved))
    table = pd.read_csv(saved[0], index_col=0)
    assert table.loc["gaps"].tolist() == ["900", "700", "700"]
    share = float(table.loc["over 5 min, counted"].iloc[0].rstrip("%")) / 100
    assert share == pytest.approx(np.mean(GAPS["a_1.txt"] > 300), abs=1e-4)
    drawn = PdfReader(saved[3]).pages[0].extract_text()
    assert all(label in drawn for label in table)
    for text in (drawn, *(path.read_text("utf-8") for path in saved[:3])):
        assert "private" not in text
        assert tmp_path.name not in text


def test_a_bad_destination_is_refused_before_anything_is_written(cli, tmp_path):
    data = tmp_path / "gaps.csv"
    pd.DataFrame({"gap_seconds": GAPS["a_1.txt"]}).to_csv(data, index=False)
    (tmp_path / "link.md").symlink_to(data)
    before = data.read_bytes()
    for given in (data, tmp_path):
        for bad in ("gaps.csv", "link.md", "table.docx", "absent/table.csv"):
            result = cli("fit", given, "-o", tmp_path / "ok.md", "-o", tmp_path / bad)
            assert result.exit_code == 2
    assert data.read_bytes() == before
    assert not (tmp_path / "ok.md").exists()


def test_the_figure_draws_the_counted_and_the_fitted_share():
    seconds = GAPS["a_1.txt"]
    fit = mixtures.fit(seconds)
    figure = survival.draw([("a", pd.DataFrame({"gap": seconds}), {"lognormal": fit})])
    (t, counted), (_, fitted) = (line.get_data() for line in figure.axes[0].lines)
    assert counted == pytest.approx((seconds > t[:, None]).mean(axis=1))
    assert fitted == pytest.approx(fit.survival(t))


def test_counts_include_the_gaps_beyond_the_cut_off():
    seconds = GAPS["b%.txt"]
    fit = mixtures.fit(seconds, t_max="1h")
    counted = fit.intervals(refits=3)["counted"].dropna().tolist()
    assert counted == [np.mean(seconds > 300), np.mean(seconds > 3600)]
    assert fit.compare(fit, refits=3)["other_counted"].dropna().tolist() == counted


def test_a_plot_shows_every_bin_of_every_fit():
    ax = Figure().subplots()
    for seconds in (np.tile(GAPS["a_1.txt"], 30), GAPS["b%.txt"]):
        mixtures.fit(np.append(seconds, 1e5)).plot(ax)
    heights = np.concatenate([bars.get_data().values for bars in ax.patches])
    low, high = ax.get_ylim()
    assert ax.get_yscale() == "log"
    assert low < heights[heights > 0].min() < heights.max() < high


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="pdflatex is not installed")
def test_the_tables_compile_and_fit_the_page(cli, paths, tmp_path):
    options = ("--by", "file", "--intervals", *ONE_FAMILY)
    cli("fit", *paths[:2], *options, "-o", tmp_path / "groups.tex")
    fit = mixtures.fit(GAPS["a_1.txt"])
    (tmp_path / "paper.tex").write_text(
        r"\documentclass{article}\usepackage{booktabs}\textwidth=16cm\begin{document}"
        + typeset.as_latex(fit.table(refits=20))
        + r"\input{groups}\end{document}",
        encoding="utf-8",
    )
    command = ["pdflatex", "-interaction=nonstopmode", "paper.tex"]
    run = subprocess.run(command, cwd=tmp_path, capture_output=True, check=True)
    assert b"Overfull" not in run.stdout
    pages = PdfReader(tmp_path / "paper.pdf").pages
    assert "".join(page.extract_text() for page in pages).count(f"{fit.bic:,.0f}") == 2
