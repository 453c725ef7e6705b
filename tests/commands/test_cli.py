"""The commands as a user meets them."""

import csv
import io
import json
import os
import re
import shutil
import subprocess
import sys

import pandas as pd
import pytest

import cachegap.sources
import odd_data
from cachegap import formatting
from cachegap.errors import Unclear

COMMANDS = ("fit", "bill", "advise")
# Data that is odd only in what `fit` does not read.
USUAL_GAPS = ("no cache", "all read", "never read", "automatic cache", "12-hour writes")
HOSTILE = ["=HYPERLINK(1)", "[bold red]x[/]", "a\x1b[2Jb", "<b>$x$</b>", "模型"]


@pytest.fixture(scope="module")
def month(tmp_path_factory):
    path = tmp_path_factory.mktemp("month") / "month.parquet"
    odd_data.month().to_parquet(path)
    return path


@pytest.fixture(scope="module")
def reports(cli, month):
    return {command: cli(command, month, "--json") for command in COMMANDS}


def strict_json(result):
    assert result.exit_code == 0, result.stderr
    return json.loads(result.stdout, parse_constant=pytest.fail)


def test_json_has_the_designed_keys(reports):
    fit, bill, advice = map(strict_json, reports.values())
    assert (fit["gaps"], fit["p95"], round(fit["share_over_5m"], 4)) == (
        8121,
        pytest.approx(256),
        0.0446,
    )
    assert fit["double_exponential"].keys() >= {"weights", "scales"}
    assert fit["double_lognormal"].keys() >= {"weights", "medians", "sigmas"}
    assert bill.keys() >= {
        "requests",
        "uncached",
        "write",
        "write_1h",
        "read",
        "output",
        "cost",
        "skipped_lines",
    }
    assert sum(day["cost"] for day in bill["groups"]) == pytest.approx(bill["cost"])
    policies = {policy["name"]: policy for policy in advice["policies"]}
    assert policies["none"]["cost_ratio"] == pytest.approx(1)
    assert (
        policies["5m"]["cost_ratio"]
        == pytest.approx(advice["actual"])
        == bill["cost_ratio"]
    )
    assert (
        advice["oracle"]
        < policies["1h"]["low"]
        < policies["1h"]["cost_ratio"]
        < policies["1h"]["high"]
    )
    assert advice["recommended"] == "main-1h"
    assert policies["recorded"]["cost_ratio"] == pytest.approx(advice["actual"])


@pytest.mark.parametrize("command", COMMANDS)
def test_a_command_says_what_it_read(month, reports, command):
    times = pd.read_parquet(month)["time"]
    (source,) = strict_json(reports[command])["sources"]
    assert (source["files"], source["requests"]) == (1, len(times))
    assert pd.Timestamp(source["since"]) == times.min()
    assert pd.Timestamp(source["until"]) == times.max()
    line = reports[command].stderr.splitlines()[0]
    facts = [source["format"], f"{len(times):,}", str(times.max().date())]
    assert all(fact in line for fact in facts)


def test_bare_gaps_get_labelled_advice_and_no_bill(cli, tmp_path):
    odd_data.gaps(odd_data.spread(3000)).to_csv(tmp_path / "gaps.csv", index=False)
    assert "token" in cli("advise", tmp_path / "gaps.csv").stdout
    refused = cli("bill", tmp_path / "gaps.csv")
    assert (refused.exit_code, "token" in refused.stderr) == (2, True)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", odd_data.ODD)
def test_odd_data_gets_a_result_or_a_reason(cli, tmp_path, name):
    rows = odd_data.ODD[name]().head(1000)
    rows.to_parquet(tmp_path / "odd.parquet")
    refused = {
        "bill": "read" not in rows and "uncached" not in rows,
        "advise": name == "one timestamp",
    }
    refused["fit"] = name in ("one timestamp", "one request", "a session a request")
    for command in ("bill", "advise") if name in USUAL_GAPS else COMMANDS:
        result = cli(command, tmp_path / "odd.parquet")
        assert result.exit_code == (2 if refused[command] else 0), (
            command,
            result.stderr,
        )
        assert (
            ("Error: " in result.stderr)
            == bool(result.exit_code)
            != bool(result.stdout)
        )
        assert not {"nan", "nan%", "inf", "None"} & set(result.stdout.split())


@pytest.mark.parametrize(
    ("arguments", "reason"),
    [
        (["--by", "colour"], "colour"),
        (["--by", "outcome"], "outcome"),
        (["--since", "2026-09-20", "--until", "2026-09-01"], "2026-09-20"),
        (["--since", "yesterday"], "--since"),
        (["--json", "--csv"], "--csv"),
        (["--prices", "absent.csv"], "absent.csv"),
        (["absent.csv"], "absent.csv"),
    ],
)
def test_bad_arguments_exit_2_with_the_cause(cli, month, arguments, reason):
    result = cli("bill", month, *arguments)
    assert (result.exit_code, result.stdout) == (2, "")
    assert reason in result.stderr


def test_a_negative_gap_is_named_by_file_and_line(cli, tmp_path):
    (tmp_path / "gaps.txt").write_text("5\n-3\n")
    result = cli("fit", tmp_path / "gaps.txt")
    assert (
        result.exit_code,
        "gaps.txt" in result.stderr,
        "line 2" in result.stderr,
    ) == (2, True, True)


def test_labels_stay_text(cli, tmp_path):
    path = tmp_path / "labels.parquet"
    odd_data.month().head(5).assign(model=HOSTILE, prefix_version=HOSTILE).to_parquet(
        path
    )
    shown = cli("bill", path, "--by", "model,prefix_version").stdout
    assert all(name in shown for name in HOSTILE if "\x1b" not in name)
    assert "\x1b" not in shown
    cells = [
        row["model"]
        for row in csv.DictReader(
            io.StringIO(cli("bill", path, "--by", "model", "--csv").stdout)
        )
    ]
    assert "'=HYPERLINK(1)" in cells


def test_help_imports_nothing_heavy():
    done = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "cachegap", "--help"],
        capture_output=True,
        text=True,
        check=True,
    )
    imported = {line.split("|")[-1].strip() for line in done.stderr.splitlines()}
    assert "click" in imported
    assert not imported & {"numpy", "pandas", "rich"}


def test_an_archive_gives_the_same_bill(cli, month, tmp_path):
    archive = tmp_path / "archive.parquet"
    added = [
        strict_json(cli("collect", month, "-o", archive, "--json"))["added"]
        for _ in range(2)
    ]
    assert added == [len(pd.read_parquet(month)), 0]
    before, after = (
        strict_json(cli("bill", path, "--json")) for path in (month, archive)
    )
    assert after["cost"] == pytest.approx(before["cost"])
    assert [cause["tokens"] for cause in after["causes"]] == [
        cause["tokens"] for cause in before["causes"]
    ]


@pytest.mark.parametrize(
    ("seconds", "spelt"),
    [
        (0.25, "0.25 s"),
        (59.97, "1 min"),
        (256, "4 min 16 s"),
        (3599.8, "1 h"),
        (234_000, "2 d 17 h"),
    ],
)
def test_durations(seconds, spelt):
    assert formatting.duration(seconds) == spelt


def test_a_console_without_a_minus_sign_still_shows_a_loss(month):
    command = [sys.executable, "-m", "cachegap", "advise", "--all", month]
    shown = subprocess.check_output(
        command, env=os.environ | {"PYTHONIOENCODING": "ascii"}, text=True
    )
    assert re.search(r" -\d", shown)
    assert not re.search(r"\?[$\d]", shown)


def test_ollamas_counts_are_read(cli, tmp_path):
    call = {
        "model": "llama3",
        "created_at": "2026-07-01T10:00:00Z",
        "prompt_eval_count": 900,
        "eval_count": 40,
    }
    (log := tmp_path / "ollama.jsonl").write_text(
        json.dumps(call | {"eval_duration": 5}) + "\n"
    )
    report = strict_json(cli("bill", log, "--json"))
    assert (report["uncached"], report["output"]) == (900, 40)


def test_a_consoles_long_context_rows_keep_their_price_in_an_archive(cli, tmp_path):
    header = (
        "usage_date_utc,model_version,context_window,"
        "usage_input_tokens_no_cache,usage_output_tokens"
    )
    (export := tmp_path / "console.csv").write_text(
        f"{header}\n2026-09-21,claude-sonnet-4-5,200k - 1M,1000000,0\n"
    )
    cli("collect", export, "-o", archive := tmp_path / "archive.parquet")
    assert [
        strict_json(cli("bill", each, "--json"))["cost"] for each in (export, archive)
    ] == [6, 6]


def failing_with(monkeypatch, error):
    """Makes reading fail. Returns the list of the options that it is called with."""
    calls = []

    def load(*paths, options, **_):
        calls.append(options)
        raise error

    monkeypatch.setattr(cachegap.sources, "load", load)
    return calls


@pytest.mark.skipif(not shutil.which("bash"), reason="needs bash")
@pytest.mark.parametrize("name", ["hits", "it's $(a) `b` *", "two\nl'ines\\ é\xa0\x1b"])
def test_a_question_comes_with_a_command_that_a_shell_reads_back(
    cli, monkeypatch, name
):
    answers = ["--column", f"read={name}", "--ignore", "b", "--day-first"]
    calls = failing_with(monkeypatch, Unclear(["Which?", "When?"], answers))
    typed = ["bill", "--column", "time=sent", "--ignore", "a"]
    result = cli(*typed, "--", "-my file.csv")
    assert result.exit_code == 2 and "Which?\nWhen?" in result.stderr

    line = result.stderr.splitlines()[-1]
    echoed = subprocess.check_output(["bash", "-c", f"printf '%s\\0' {line}"])
    words = echoed.decode().split("\0")[:-1]
    pasted = words[words.index("bill") :]
    assert pasted == [*typed, *answers, "--", "-my file.csv"]

    cli(*pasted)
    assert (calls[1].column, calls[1].ignore) == (f"time=sent,read={name}", "a,b")


@pytest.mark.parametrize(
    "error", [MemoryError(), RuntimeError("can't start new thread")]
)
def test_running_out_of_memory_is_a_message(cli, monkeypatch, error):
    failing_with(monkeypatch, error)
    result = cli("advise")
    assert result.exit_code == 2 and "Memory" in result.stderr
