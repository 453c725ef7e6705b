"""What a book may show of the data, and that hiding the rest changes no number."""

import re
from dataclasses import replace

import pandas as pd
import pyarrow.parquet as pq
import pytest

import bodies
from cachegap import load
from cachegap.archive import collect
from cachegap.privacy import shareable
from cachegap.study import Study
from cachegap.table import combine
from cachegap.table.pseudonyms import public_model

SECRET = "xylophone"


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


@pytest.mark.parametrize(
    ("column", "label", "secret"),
    [("region", "acme", "acme"), ("model", "gpt-5-4815162", "4815162")],
)
def test_a_private_word_or_number_is_hidden(column, label, secret):
    assert secret not in shareable(data(**{column: [label]})).requests.to_csv()


def test_a_book_shows_exactly_the_labels_that_an_archive_keeps(tmp_path):
    texts = ["555-123-4567", "Ann Lee is ill", "ann@acme.com", "acme-prod", "c14"]
    texts += ["success", "v1.2", "batch", "gpt-5", "codex"]
    columns = ["contributor", "session", "tool", "model", "outcome", "project", "tier"]
    own = data(**dict.fromkeys([*columns, "prefix_version"], texts))
    collect(own, archive := tmp_path / "archive.parquet")
    shown = shareable(own).requests
    for rows in (load(archive).requests, shareable(load(archive)).requests):
        assert rows[columns].to_csv() == shown[columns].to_csv()
    assert set(shown["outcome"]) & set(texts) == {"success"}
    assert set(shown["prefix_version"]) & set(texts) == {"v1.2"}
    assert not {"ann@acme.com", "acme-prod"} & set(shown["model"])


def test_a_chosen_name_stays_readable(tmp_path):
    collect(data(model=["gpt-5"]), archive := tmp_path / "archive.parquet", name="Ann")
    assert shareable(load(archive)).requests["contributor"].tolist() == ["Ann"]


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
    collect(own, archive := tmp_path / "archive.parquet")
    archived = Study(load(archive), prices).bill_by("model").groups
    assert archived["cost"].sum() == pytest.approx(before.groups["cost"].sum())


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
    shown = shareable(replace(data(model=["x"]), warnings=warnings)).warnings
    assert SECRET not in str(shown)
    zone, _, forbidden = shown
    assert "2" in zone and "--timezone" in zone
    assert "Permission denied" in forbidden


def test_a_real_warning_about_an_unread_file_loses_its_name(tmp_path):
    (tmp_path / "gaps.csv").write_text("gap\n3\n4\n")
    (tmp_path / f"my {SECRET} notes.md").write_text(SECRET)
    own = load(tmp_path)
    assert SECRET in str(own.warnings)
    assert SECRET not in str(shareable(own).warnings)


@pytest.mark.parametrize(
    ("api", "envelope"),
    [
        ("messages", bodies.claude_trace),
        ("messages", bodies.bedrock),
        ("chat", bodies.litellm),
        ("responses", bodies.plain),
    ],
)
def test_request_bodies_leave_no_text_and_no_file_name(
    cli, tmp_path, monkeypatch, api, envelope
):
    for variable in ("HOME", "XDG_CACHE_HOME", "WIN_PD_OVERRIDE_LOCAL_APPDATA"):
        monkeypatch.setenv(variable, str(tmp_path / "home"))
    faults = [bodies.retrieved_text, bodies.fresh_cache_key, bodies.window]
    calls = bodies.planted(bodies.traffic(0, sessions=6), faults)
    log = bodies.save(tmp_path / "marimba.jsonl", calls, api, envelope)
    archive = tmp_path / "archive.parquet"
    cli("collect", log, "-o", archive)
    own = load(log)
    assert "marimba" in own.requests.to_csv()

    printed = [
        cli(command, log, *options).output
        for command in ("bill", "advise")
        for options in ([], ["--json"])
    ]
    assert bodies.SECRET not in "".join([*printed, own.requests.to_csv()])
    for path in (tmp_path / "home").rglob("*"):
        assert path.is_dir() or bodies.SECRET.encode() not in path.read_bytes()

    # A book and its exports are made from the shareable data alone.
    shown, stored = shareable(own), pq.read_table(archive)
    public = [shown.requests.to_csv(), shown.warnings, shown.sources]
    public += [stored.to_pylist(), stored.schema.metadata]
    assert "system:edited" in str(stored["faults"].to_pylist())
    assert not re.search(f"{bodies.SECRET}|marimba", str(public))
