"""The build, on small books whose content is known."""

import json
import re
import subprocess
import xml.etree.ElementTree as ElementTree
from pathlib import Path

import pandas as pd
import pytest
from bs4 import BeautifulSoup
from hypothesis import given
from hypothesis import strategies as st

import cachegap
from books import ROOT, figure_cell, small_book
from cachegap import resources
from cachegap.book import BuildError, markup, page, publish
from cachegap.book.build import build, draft
from cachegap.schema import BOOK_MANIFEST
from cachegap.table import combine

SAYS_COUNT = 'page.say(f"There are {len(study.data.requests)} requests.")'


def contents(folder):
    return {
        path.relative_to(folder).as_posix(): path.read_bytes()
        for path in folder.rglob("*")
        if path.is_file()
    }


def write(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)
    return folder


def soup(path):
    return BeautifulSoup(path.read_text(encoding="utf-8"), "html.parser")


def requests_file(path, count):
    times = pd.date_range("2026-03-02", periods=count, freq="47s", tz="UTC")
    pd.DataFrame({"time": times}).to_parquet(path)
    return path


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    folder = tmp_path_factory.mktemp("small")
    source = small_book(
        folder / "source",
        index=[
            SAYS_COUNT,
            'page.say("[Drawn](other.md#fig-squares), [absent](other.md#fig-thin).")',
        ],
        other=[
            figure_cell("squares"),
            (
                "import warnings\nwarnings.warn('a stray"
                " warning')\nprint('printed')\n6 * 7"
            ),
        ],
    )
    return build(None, folder / "site", source=source).parent


def test_a_figure_is_numbered_linkable_and_labelled_in_every_format(small):
    figure = soup(small / "notebooks/other.html").find("figure", id="fig-squares")
    assert figure.find(class_="caption-number").text.strip() == "Fig. 1.1"
    assert figure.img["alt"] == "A rising line"
    files = [
        (small / "notebooks" / link["href"]).resolve()
        for link in figure.select("a[download]")
    ]
    assert [file.name for file in files] == [
        "squares.svg",
        "squares.pdf",
        "squares.png",
        "squares.csv",
    ]
    assert all(b"Synthetic" in file.read_bytes() for file in files)
    assert "<!-- Synthetic month · cachegap" in files[0].read_text(encoding="utf-8"), (
        "drawn, not only metadata"
    )
    assert pd.read_csv(files[3])["y"].tolist() == [1, 4, 9]
    ElementTree.parse(files[0])


def test_the_index_cites_each_figure_with_version_and_fingerprint(small):
    from pybtex.database import parse_string

    fingerprint = (
        soup(small / "notebooks/other.html").select_one(".data-banner code").text
    )
    sentence, bibtex = (
        block.text
        for block in soup(small / "book/figures.html").select("#cite-squares pre")
    )
    (entry,) = parse_string(bibtex, "bibtex").entries.values()
    assert entry.fields["title"] == "Squares of x"
    for citation in (sentence, entry.fields["note"]):
        assert fingerprint in citation and cachegap.__version__ in citation


def test_tagged_cells_are_folded_and_warnings_stay_out(small):
    article = soup(small / "notebooks/other.html").article
    unfolded = [
        block.text.strip()
        for block in article.select("pre")
        if not block.find_parent("details")
    ]
    assert unfolded[0] == figure_cell("squares") and unfolded[2:] == ["printed", "42"]
    (fold,) = article.select("details.code:not([open])")
    assert "DATA = None" in fold.text and "page.start" in fold.text


def test_a_link_to_a_figure_that_was_left_out_becomes_text(small):
    paragraph = soup(small / "notebooks/index.html").article.find_all("p")[-2]
    assert paragraph.text == "Drawn, absent."
    assert [link["href"] for link in paragraph.find_all("a")] == [
        "other.html#fig-squares"
    ]


def test_computed_prose_can_be_searched_but_not_folded_code(small):
    index = (small / "searchindex.js").read_text(encoding="utf-8")
    terms = json.loads(index[index.index("(") + 1 : -1])["terms"]
    assert "drawn" in terms and "pyplot" not in terms


def test_a_downloaded_notebook_runs_alone_in_a_kernel(small, tmp_path):
    import nbclient
    import nbformat

    notebook = nbformat.read(small / "notebooks/other.ipynb", as_version=4)
    nbformat.validate(notebook)
    nbclient.execute(notebook, cwd=tmp_path)
    shown = str([cell.get("outputs") for cell in notebook.cells])
    assert "Synthetic month" in shown and "image/png" in shown and "Squares of" in shown
    assert not list(tmp_path.iterdir())


def test_start_rereads_a_file_that_changed(tmp_path):
    path = tmp_path / "requests.parquet"
    before, after = (
        page.start(requests_file(path, 5)),
        page.start([str(requests_file(path, 6))]),
    )
    assert (len(before.data.requests), len(after.data.requests)) == (5, 6)
    assert before.fingerprint != after.fingerprint


def test_books_on_different_contributors_have_different_fingerprints():
    rows = pd.DataFrame(
        {"time": pd.date_range("2026-03-02", periods=3, freq="47s", tz="UTC")}
    )
    ann, bob = (
        page.study_of(combine([rows.assign(contributor=name)]))
        for name in ("ann", "bob")
    )
    assert ann.fingerprint != bob.fingerprint


def test_start_takes_reading_options_and_prices_and_shows_what_was_skipped(
    tmp_path, monkeypatch
):
    shown = []
    monkeypatch.setattr(
        page, "display", lambda bundle, **_: shown.append(bundle["text/html"])
    )
    rows = (
        "time,model,input_tokens\n03/02/2026 09:00,mine,1000000\n03/02/2026"
        " 09:01,mine,1000000\n"
    )
    prices = "model,input,output\nmine,7,7\nunused,1,1\n"
    write(tmp_path, {"rows.csv": rows.encode(), "prices.csv": prices.encode()})
    study = page.start(
        tmp_path / "rows.csv",
        tmp_path / "prices.csv",
        day_first=True,
        timezone="Asia/Tokyo",
    )
    assert study.data.requests["time"][0] == pd.Timestamp("2026-02-03 00:00Z")
    assert study.bill_by("model").groups["cost"].tolist() == pytest.approx([14])
    assert re.findall(r"(\d+) rows? ", markup.plain(shown[0])) == ["1"]  # The unused.


def test_a_rebuild_replaces_its_own_files_and_a_failed_one_changes_nothing(
    small, tmp_path, monkeypatch
):
    out = write(tmp_path / "my böök", {**contents(small), "figures/mine.svg": b"mine"})
    before = contents(out)
    unsaveable = figure_cell("broken").replace(
        "page.figure", "ax.set_title('$\\\\nonsense$')\npage.figure"
    )
    with pytest.raises(BuildError, match="figure broken"):
        build(None, out, source=small_book(tmp_path / "bad", index=[unsaveable]))
    assert contents(out) == before

    data = cachegap.load(requests_file(tmp_path / "requests.parquet", 7))
    # As for large data, the figures are saved last.
    monkeypatch.setattr("cachegap.book.build.LARGE", 0)
    good = small_book(tmp_path / "good", index=[SAYS_COUNT, figure_cell("new")])
    build(data, out, source=good)
    text = soup(out / "notebooks/index.html").article.text
    assert "There are 7 requests." in text and "synthetic" not in text.lower()
    assert {path.name for path in out.glob("figures/*.svg")} == {"mine.svg", "new.svg"}
    assert (out / "figures/mine.svg").read_bytes() == b"mine"
    assert not (out / "notebooks/other.html").exists()


def test_a_notebook_error_names_the_file_the_line_and_the_cause(tmp_path):
    source = small_book(tmp_path / "source", index=["x = 1\nx / 0"])
    line = (source / "notebooks/index.md").read_text(
        encoding="utf-8"
    ).splitlines().index("x / 0") + 1
    with pytest.raises(
        BuildError,
        match=rf"(?s)index\.md failed at line {line}\b.*x / 0.*ZeroDivisionError",
    ):
        build(None, tmp_path / "out", source=source)
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("notebooks", "message"),
    [
        ({"index": ["left_over = 1"], "next": ["left_over"]}, "NameError"),
        (
            {"index": [figure_cell("twice")], "next": [figure_cell("twice")]},
            "named twice",
        ),
        (
            {"index": [figure_cell("one")], "next": [figure_cell("two")]},
            "titled Squares",
        ),
        ({"index": ["page.table(pd.DataFrame(), name='a')"] * 2}, "table is named a"),
        ({"index": ["x = ("]}, "SyntaxError"),
        ({"index": ["%no_such_magic"]}, "no_such_magic"),
        ({"index": [figure_cell("../up")]}, "lower-case words"),
    ],
)
def test_faulty_books_are_refused(tmp_path, notebooks, message):
    with pytest.raises(BuildError, match=message):
        draft(page.study_of(None), source=small_book(tmp_path, **notebooks))


def test_a_drafts_text_holds_prose_tables_and_captions_but_no_code(tmp_path):
    cells = [
        figure_cell("squares"),
        'page.table(pd.DataFrame({"<b>": ["$1"]}), "A **table**")',
    ]
    source = small_book(tmp_path, index=["1 / 0"], other=cells)
    chapters = draft(page.study_of(None), only=["other"], out=tmp_path, source=source)
    text = chapters["other"].text
    assert all(
        part in text
        for part in (
            "Squares of $x$. They grow.",
            "A rising line",
            "A table",
            "<b>",
            "$1",
        )
    )
    assert "DataFrame" not in text


@pytest.mark.parametrize("theirs", ["index.html", "figures", "figures/a.svg/inside"])
def test_publishing_never_overwrites_what_it_did_not_write(tmp_path, theirs):
    site = write(tmp_path / "site", {"index.html": b"new", "figures/a.svg": b"new"})
    out = write(tmp_path / "out", {theirs: b"theirs"})
    with pytest.raises(cachegap.InputError, match="in the way"):
        publish.publish(site, out)
    assert contents(out) == {theirs: b"theirs"}


def test_a_damaged_manifest_deletes_nothing_outside_the_folder(tmp_path):
    outside = write(tmp_path / "outside", {"keep": b"keep"})
    listed = f"../outside/keep\n{outside / 'keep'}\nlink/keep\n"
    out = write(tmp_path / "out", {BOOK_MANIFEST: listed.encode()})
    (out / "link").symlink_to(outside)
    publish.publish(write(tmp_path / "site", {"index.html": b"new"}), out)
    assert contents(outside) == {"keep": b"keep"}


@given(st.text(st.sampled_from(list("ab1 \n\t`*_{}[]()<>#+-.!|$\\&;:=~%\"'τ"))))
def test_escaped_text_reads_back_unchanged(value):
    assert markup.plain(markup.text(value)) == " ".join(value.split())


def test_say_dedents_around_inserted_lines():
    items = "- one\n  - nested\n- two"
    assert (
        markup.dedent(f"\n    First.\n\n    {items}\n\n    Last.\n    ")
        == f"First.\n\n{items}\n\nLast."
    )


def test_columns_of_numbers_are_right_aligned():
    frame = pd.DataFrame(
        {
            "name": ["4o-mini", "opus"],
            "cost": ["−$4.64", "n/a"],
            "gap": ["4 min 16 s", "<0.1%"],
            "day": ["2026-03-02", "2026-03-09"],
        }
    )
    headers = BeautifulSoup(markup.html_table(frame), "html.parser").find_all("th")
    assert [header["style"].split()[-1] for header in headers] == [
        "left",
        "right",
        "right",
        "left",
    ]


@pytest.mark.parametrize("shell", ["sh", "bash"])
def test_make_understands_a_tilde(shell):
    command = "make -n book OUT=~/site DATA=~"
    planned = subprocess.run(
        [shell, "-c", command], cwd=ROOT, capture_output=True, text=True, check=True
    ).stdout
    assert f'book "{Path.home()}" -o "{Path.home()}/site"' in planned


def test_the_digest_follows_the_code_the_notebooks_and_the_bundled_data(
    tmp_path, monkeypatch
):
    monkeypatch.setattr(resources, "ROOT", tmp_path)
    monkeypatch.setattr(resources, "_PACKAGE", tmp_path / "package")
    seen = [resources.digest.__wrapped__()]
    for name in (
        "package/a/b.py",
        "notebooks/a.md",
        "data/ensemble/a.csv",
        "data/.DS_Store",
    ):
        write(tmp_path, {name: b"1"})
        seen.append(resources.digest.__wrapped__())
    assert len(set(seen)) == 4 and seen[-1] == seen[-2]
