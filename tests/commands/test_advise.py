"""`cachegap advise`: its screen, its JSON, and bare gaps."""

import json
import re

import numpy as np
import pytest

import odd_data
import tiny
from habits import bill, habit


@pytest.fixture
def advise(cli, tmp_path):
    def run(*arguments, rows=None):
        if rows:
            tiny.data(*rows).requests.drop(
                columns=["session_no", "chain_no"]
            ).to_parquet(tmp_path / "rows.parquet")
        result = cli("advise", *[tmp_path / "rows.parquet"] * bool(rows), *arguments)
        assert result.exit_code == 0, result.stderr
        return (
            json.loads(result.stdout, parse_constant=pytest.fail)
            if "--json" in arguments
            else result.stdout
        )

    return run


def test_json_has_the_actions_largest_first_and_every_documented_key(advise):
    report = advise("--json", rows=habit(1500, step=20_000))
    assert report.keys() >= {
        "actual",
        "oracle",
        "policies",
        "what_if",
        "candidate",
        "change",
        "saved",
        "notes",
    }
    assert report["verdicts"][0].keys() >= {
        "contributor",
        "agent",
        "saving",
        "low",
        "high",
        "settings",
    }
    assert report["compaction"].keys() == {"size", "saving", "low", "high"}
    first, second = report["actions"]
    assert list(first) == [
        "contributor",
        "agent",
        "lever",
        "monthly_saving",
        "low",
        "high",
        "basis",
        "steps",
        "saving",
        "period",
    ]
    assert first["monthly_saving"] > second["monthly_saving"] > 0
    assert report["monthly"]["actions"] == pytest.approx(
        first["monthly_saving"] + second["monthly_saving"]
    )
    assert report["monthly"]["input"] == pytest.approx(bill(habit(1500, step=20_000)))


def test_the_table_of_policies_is_behind_all(advise):
    short, full = advise(rows=habit(1500)), advise("--all", rows=habit(1500))
    assert len(short.splitlines()) <= 24
    policies = advise("--json", rows=habit(1500))["policies"]
    (hour,) = (policy for policy in policies if policy["name"] == "1h")
    ratio = f"{hour['cost_ratio']:.3f}"
    assert (ratio in short, ratio in full) == (False, True)


def test_a_period_is_advised_alone_and_a_short_one_says_so(advise):
    rows, utc = (
        habit(lambda no: 1500 if no < 25 else 20),
        ("--timezone", "UTC", "--json"),
    )
    whole, late = (
        advise(*utc, rows=rows),
        advise(*utc, "--since", "2026-10-10", rows=rows),
    )
    assert (whole["recommended"], late["recommended"]) == ("1h", "5m")
    assert late["monthly"]["input"] == pytest.approx(6 * bill(rows[-150:]))
    assert late["period"]["paid"] == pytest.approx(late["monthly"]["paid"] / 6)


def test_a_team_gets_one_table_with_a_total(advise):
    rows = habit(1500, contributor="ann") + habit(20, "1h", start=1, contributor="bob")
    rows += habit(20, start=2, contributor="cy")
    text, total = advise(rows=rows), advise("--json", rows=rows)["monthly"]["actions"]
    for row in (
        r"ann .* 1.?h",
        r"bob .* 5.?m",
        "cy .*none",
        rf"\${total:.2f}",
    ):
        assert re.search(row, text)


def test_a_teams_table_fits_the_page_and_tells_each_step_once(advise):
    names = ["a person with a very long name indeed, and then more", "bob", "cy"]
    rows = [
        row
        for no, name in enumerate(names)
        for row in habit(1500, start=no, step=20_000, contributor=name)
    ]
    text = advise(rows=rows)
    assert max(map(len, text.splitlines())) <= 100
    assert [text.count(step) for step in ("promptCacheTtl", "\nbob ")] == [1, 1]


def test_three_actions_are_shown_and_compaction_comes_last(advise):
    rows = habit(20, "1h", step=20_000) + habit(1500, start=1, tool="pi")
    rows += habit(2800, start=2, tool="opencode")
    short, full = advise(rows=rows), advise("--all", rows=rows)
    assert re.findall(r"^(\d)\. ", short, re.M) == ["1", "2", "3"]
    assert "autoCompactWindow" not in short
    assert "autoCompactWindow" in full.partition("\n4. ")[2]


def test_a_setting_is_never_broken_across_lines(advise, monkeypatch):
    monkeypatch.setenv("COLUMNS", "30")
    assert '{"promptCacheTtl": "1h"}' in advise(rows=habit(1500))


def test_an_interval_reaches_the_answer_if_prompts_share_their_start(advise):
    rows = [
        {"at": 60 * no, "session": str(no), "uncached": 10_000 + no % 7}
        for no in range(100)
    ]
    unsure, told = (
        hour_saving(advise("--json", *more, rows=rows))
        for more in ((), ("--shared-tokens", 10_000))
    )
    assert unsure["cost_ratio"] == pytest.approx(2)
    assert (
        unsure["low"]
        == pytest.approx(told["cost_ratio"])
        == pytest.approx(0.1 + 1.9 / 100, abs=0.002)
    )


def hour_saving(report):
    return next(each for each in report["policies"] if each["name"] == "1h")


@pytest.mark.parametrize(("slow_share", "best"), [(0.005, "5m"), (0.1, "1h")])
def test_bare_gaps_get_a_setting_and_the_models_error_but_no_history(
    advise, tmp_path, slow_share, best
):
    slow = np.random.default_rng(0).random(20_000) < slow_share
    odd_data.gaps(np.where(slow, 1000.0, 10), 200).to_csv(
        tmp_path / "gaps.csv", index=False
    )
    report = advise(tmp_path / "gaps.csv", "--json")
    assert report["recommended"] == best
    assert hour_saving(report)["saving_high"] - hour_saving(report)["saving"] > 0.07
    assert not re.search(
        r"recorded|in use|was paid|\$", advise(tmp_path / "gaps.csv", "--all")
    )


@pytest.mark.parametrize("sessions", [None, 30])
def test_the_same_gaps_give_the_same_answer_in_one_file_or_several(
    advise, tmp_path, sessions
):
    table = odd_data.gaps(odd_data.spread(3000), sessions)
    table.to_csv(tmp_path / "one.csv", index=False)
    parts = [tmp_path / f"{no}.csv" for no in range(3)]
    for no, path in enumerate(parts):
        table[1000 * no : 1000 * (no + 1)].to_csv(path, index=False)
    one, several = advise(tmp_path / "one.csv", "--json"), advise(*parts, "--json")
    assert hour_saving(one)["saving"] == pytest.approx(
        hour_saving(several)["saving"], abs=1e-9
    )
    assert one["verdicts"][0]["sentences"] == several["verdicts"][0]["sentences"]


def test_times_alone_get_no_claude_setting_for_another_agent_or_model(advise):
    for other in ({"tool": "copilot"}, {"tool": "api", "model": "gpt-5"}):
        report = advise(
            "--json",
            rows=[
                {"at": row["at"], "session": row["session"]} | other
                for row in habit(1500)
            ],
        )
        assert (report["actions"], report["change"]) == ([], False)


def test_a_period_needs_dates_and_requests(cli, tmp_path):
    odd_data.gaps([1.0, 2.0]).to_csv(tmp_path / "gaps.csv", index=False)
    odd_data.month().to_parquet(tmp_path / "month.parquet")
    for name, reason in (("gaps.csv", "--until"), ("month.parquet", "period")):
        refused = cli("advise", tmp_path / name, "--until", "2001-01-01")
        assert (refused.exit_code, reason in refused.stderr) == (2, True)


def test_the_proxys_gaps_give_its_true_saving(advise, shared):
    report = advise(shared / "traces/proxy-gaps.csv", "--json")
    assert hour_saving(report)["saving"] == pytest.approx(1 - 0.1751 / 0.1968, abs=0.03)
