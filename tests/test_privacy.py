"""What a book may show of the data, and that hiding the rest changes no number."""

from dataclasses import replace

import pandas as pd
import pytest

from cachegap.privacy import shareable
from cachegap.study import Study
from cachegap.table import combine
from cachegap.table.pseudonyms import public_model

SECRET = "xylophone"
SESSION = "0b1e7a52-93c4-4c0e-8f6d-2f1d4a9be771"


def data(**columns):
    rows = len(next(iter(columns.values())))
    time = pd.date_range("2026-09-01", periods=rows, freq="min", tz="UTC")
    return combine(
        [
            pd.DataFrame(
                {"time": time, "uncached": 900, "read": 5000, "output": 70} | columns
            )
        ]
    )


@pytest.mark.parametrize(
    "column",
    [
        "contributor",
        "session",
        "chain",
        "tool",
        "model",
        "prefix",
        "prefix_version",
        "tier",
        "outcome",
        "provider",
    ],
)
def test_addresses_and_paths_are_hidden_but_stay_apart(column):
    texts = [
        f"ann@{SECRET}.example",
        f"clients/{SECRET}.md",
        f"see {SECRET}.example.org",
    ]
    shown = shareable(data(**{column: texts})).requests
    assert SECRET not in shown.to_csv()
    assert shown[column].nunique() == 3


def test_what_a_reader_needs_stays_readable():
    kept = {
        "prefix_version": ["long prompt v1.2"],
        "session": [SESSION],
        "contributor": ["c14"],
    }
    assert shareable(data(**kept)).requests[list(kept)].to_dict("list") == kept
    assert shareable(data(contributor=["Ann"], named=[True])).requests[
        "contributor"
    ].tolist() == ["Ann"]


def test_deployments_are_hidden_and_priced_as_before(tmp_path):
    public = [
        "claude-opus-4-8[1m]",
        "us.anthropic.claude-sonnet-4-6",
        "gpt-5.5",
        "deepseek/deepseek-r1:free",
    ]
    own = data(
        model=[*public, f"claude-opus-4-8-{SECRET}", f"{SECRET}-prod", f"{SECRET}-test"]
    )
    (prices := tmp_path / "prices.csv").write_text(
        f"model,input,output\n{SECRET}-prod,7,9\n"
    )
    assert list(map(public_model, public)) == public
    before, after = (
        Study(each, prices).bill_by("model") for each in (own, shareable(own))
    )
    assert SECRET not in f"{after.groups.to_csv()} {after.unpriced}"
    assert sorted(after.groups["cost"].dropna()) == sorted(
        before.groups["cost"].dropna()
    )
    assert len(after.groups) == 7


def test_warnings_keep_their_meaning_and_lose_their_files():
    warnings = (
        (
            f"/home/{SECRET}/a: {SECRET}.csv: column '{SECRET}' has no time zone: read"
            " as UTC (see --timezone)."
        ),
        (
            f'C:\\{SECRET}\\b.csv: column "{SECRET}\'s" has no time zone: read as UTC'
            " (see --timezone)."
        ),
        f"Passed over: {SECRET}.txt, line 2: {SECRET} is no gap.",
        f"{SECRET}: Permission denied",
    )
    assert shareable(replace(data(model=["x"]), warnings=warnings)).warnings == (
        "In 2 files: column “…” has no time zone: read as UTC (see --timezone).",
        "In 1 file: nothing could be read.",
        "In 1 file: Permission denied",
    )
