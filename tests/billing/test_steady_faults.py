"""Faults that the counts alone show, in logs made by a cache of the test's own."""

import json

import numpy as np
import pandas as pd
import pytest


def served(accounts=1, is_steady=True, opening=8000, seed=0):
    """Conversations of 12 turns, each request sent to one of some caches at random."""
    rng, rows = np.random.default_rng(seed), []
    for session in range(12):
        cached, size = [0] * accounts, opening
        for turn in range(12):
            account = rng.integers(accounts)
            size += int(rng.integers(5, 9) * opening / 200)
            read = cached[account] * is_steady
            written = (size - read) * (size >= 1024)
            cached[account] = read + written
            time = pd.Timestamp("2026-09-01") + pd.Timedelta(seconds=20 * turn)
            time += pd.Timedelta(hours=3 * session)
            rows.append((time, f"s{session}", size - read - written, written, read))
    table = pd.DataFrame(
        rows, columns=["time", "session", "uncached", "write_5m", "read"]
    )
    return table.assign(model="claude-sonnet-4-6", output=50)


@pytest.fixture
def report(cli, tmp_path):
    def run(command, table):
        table.to_csv(tmp_path / "log.csv", index=False)
        return json.loads(cli(command, tmp_path / "log.csv", "--json").stdout)

    return run


@pytest.mark.parametrize(
    ("table", "events"),
    [
        (served(), set()),
        (served(accounts=2, seed=1), {"routing"}),
        (served(accounts=4, seed=2), {"routing"}),
        (served(is_steady=False), {"never_read"}),
    ],
)
def test_a_steady_fault_is_named_and_comes_before_any_setting(report, table, events):
    breaks = report("bill", table)["breaks"]
    assert {row["event"] for row in breaks} == events
    advice = report("advise", table)
    assert advice["if_fixed"] is None
    if events:
        assert [action["lever"] for action in advice["actions"]] == ["breaks"]
        assert advice["recommended"] == "current"


def test_prompts_under_the_minimum_are_told(report):
    advice = report("advise", served(opening=400))
    assert [finding["event"] for finding in advice["findings"]] == ["too_short"]
    assert not advice["actions"]


def test_calls_that_stand_alone_and_are_never_read_are_told(report):
    table = served(is_steady=False)
    advice = report("advise", table.assign(session=table.index))
    assert [finding["event"] for finding in advice["findings"]] == ["never_read"]


def test_a_proxy_that_deals_to_three_accounts(cli, shared):
    case = shared / "faults-0.2/round-robin-accounts"
    (expected,) = json.loads((case / "expected.json").read_text())["breaks"]
    (told,) = json.loads(cli("bill", case / ".claude", "--json").stdout)["breaks"]
    assert {key: told[key] for key in expected} == expected
