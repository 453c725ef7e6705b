"""The first post's chapters check the package, and claim no more than their
data shows.
"""

import re

import pytest

import odd_data
from books import page_texts
from cachegap import synthetic
from cachegap.table import assemble


def texts_of(data, *chapters):
    return {
        name: " ".join(text.split())
        for name, text in page_texts(data, only=list(chapters)).items()
    }


def test_the_fit_by_hand_agrees_with_the_package():
    assert "The two routes agree" in texts_of(synthetic.month(), "fitting")["fitting"]


def test_the_formula_and_the_bill_are_reconciled():
    rows = odd_data.month().assign(model="claude-opus-4-8")
    for table, agree in (
        (rows, True),
        (rows.rename(columns={"write_5m": "uncached"}), False),
    ):
        text = texts_of(assemble([table]), "miss-rate")["miss-rate"]
        formula, billed = re.search(
            r"= (0\.\d+)\. Priced request by request, .f. is (0\.\d+)", text
        ).groups()
        assert (formula == billed, "The two differ because" not in text) == (
            agree,
            agree,
        )


@pytest.mark.parametrize("chapter", ["miss-rate", "renewal", "conclusion", "appendix"])
def test_bare_gaps_have_no_recorded_tokens_and_no_winner(chapter):
    bare = odd_data.gaps(odd_data.spread(2000), 30).rename(
        columns={"gap_seconds": "gap"}
    )
    text = texts_of(assemble([], [bare]), chapter)[chapter]
    assert not re.findall(
        r"as recorded|was used|real tokens|tier applies|tier wins\.|favours"
        r" the|paid off",
        text,
    )
