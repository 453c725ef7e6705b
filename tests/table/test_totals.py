"""Exports of totals that repeat, carry on, correct or overlap one another."""

import pandas as pd
import pytest

from cachegap import load
from cachegap.archive import collect
from cachegap.errors import InputError

MODEL = "claude-sonnet-4-6"


@pytest.fixture
def export(tmp_path):
    def write(name, tokens_by_day, **groups):
        rows = {
            "usage_date_utc": [f"2026-09-{day:02}" for day in tokens_by_day],
            "model_version": MODEL,
            "usage_input_tokens_no_cache": list(tokens_by_day.values()),
            "usage_input_tokens_cache_read": 0,
            "usage_output_tokens": 7,
        }
        pd.DataFrame(rows | groups).to_csv(tmp_path / f"{name}.csv", index=False)
        return tmp_path / f"{name}.csv"

    return write


def together(*paths):
    return load(*paths).totals["uncached"].sum()


def in_turn(*paths, names=(None, None)):
    archive = paths[0].with_suffix(".parquet")
    archive.unlink(missing_ok=True)
    for path, name in zip(paths, names, strict=True):
        collect(load(path), archive, name)
    return together(archive)


@pytest.mark.parametrize("read", [together, in_turn])
@pytest.mark.parametrize(
    ("later", "right"),
    [
        ({1: 100, 2: 20}, 120),
        ({1: 100, 2: 200}, 300),
        ({2: 200, 3: 30}, 330),
        ({3: 30}, 150),
    ],
)
def test_an_export_may_repeat_another_or_carry_it_on(export, read, later, right):
    one, two = export("one", {1: 100, 2: 20}), export("two", later)
    assert read(one, two) == read(two, one) == right


def test_an_idle_day_does_not_show_that_two_exports_are_of_one_account(export):
    one, two = export("one", {1: 0, 2: 20}), export("two", {1: 0, 2: 50})
    with pytest.raises(InputError, match="--contributor"):
        together(one, two)


def test_a_total_overlaps_requests_whose_model_has_a_date(export):
    total = export("total", {1: 60})
    calls = total.with_name("calls.csv")
    calls.write_text(f"time,model,uncached\n2026-09-01T10:00:01Z,{MODEL}-20260217,5\n")
    with pytest.raises(InputError, match="count twice"):
        together(total, calls)


def test_a_corrected_export_mends_the_archive(export):
    wrong, right = export("one", {1: 9000, 2: 20}), export("two", {1: 90, 2: 20})
    assert in_turn(wrong, right) == 110
    with pytest.raises(InputError, match="--contributor"):
        together(wrong, right)


@pytest.mark.parametrize("read", [together, in_turn])
def test_exports_of_different_keys_add_up(export, read):
    one, two = export("one", {1: 60}, api_key="a"), export("two", {1: 40}, api_key="b")
    assert read(one, two) == 100


@pytest.mark.parametrize("read", [together, in_turn])
@pytest.mark.parametrize("groups", [{}, {"api_key": "a"}])
def test_other_overlaps_are_refused_until_the_accounts_are_named(export, read, groups):
    one, two = export("one", {1: 60}), export("two", {1: 40}, **groups)
    with pytest.raises(InputError, match="--contributor"):
        read(one, two)
    assert in_turn(one, two, names="ab") == 100


@pytest.mark.parametrize("read", [together, in_turn])
def test_a_total_is_refused_beside_requests_of_its_day_and_model(export, read):
    total = export("total", {1: 60})
    calls = total.with_name("calls.csv")
    header = "time,model,uncached\n"
    calls.write_text(
        f"{header}2026-09-02T00:00:01Z,{MODEL},5\n2026-09-01T10:00:01Z,o3,5"
    )
    assert read(total, calls) == 60
    calls.write_text(f"{header}2026-09-01T00:00:01Z,{MODEL},5\n")
    with pytest.raises(InputError, match="--contributor"):
        read(total, calls)
