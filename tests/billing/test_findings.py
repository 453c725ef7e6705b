"""Remedies need fair evidence, and a closer look agrees with the whole bill."""

import io
import json
from datetime import UTC, date

import numpy as np
import pandas as pd
import pytest

import tiny
from cachegap import load
from cachegap.advice.breaks import findings
from cachegap.billing.period import Period
from data.scripts import diagnosis

HOOKED = {"events": "hook_context", "read": 0}
DAY = 86_400
# What a token costs beyond a read when it is written for an hour, on Opus 4.8.
REWRITE = (10 - 0.5) / 1e6


def session(day, changes=None, write="write_1h", **common):
    """Forty requests that each add 1,000 tokens. Every fourth is a typed prompt."""
    rows = []
    for no in range(40):
        context = 50_000 + 1000 * no
        row = {
            "at": day * DAY + 10 * no,
            "session": f"day-{day}",
            "tool": "claude-code",
            "trigger": "tool" if no % 4 else "human",
            "agent_version": "2.1.219",
            "read": context - 1000 if no else 0,
        }
        row |= common | (changes or {}).get(no, {})
        rows.append(row | {write: context - row["read"]})
    return rows


def hooked(**more):
    """Three misses after a hook, in two sessions."""
    miss = HOOKED | more
    return session(0, {4: miss, 8: miss}) + session(1, {12: miss})


def remedied(rows):
    return [told.event for told in findings(tiny.turns(*rows)) if told.steps]


def test_the_evidence_is_all_the_data_and_the_cost_is_the_periods():
    period = Period(since=date(2026, 9, 16), zone=UTC)
    (told,) = findings(tiny.turns(*hooked()), period)
    assert (told.event, told.misses, list(told.rows)) == ("hook_context", 1, [52])
    assert told.cost == pytest.approx(61_000 * REWRITE)
    assert told.steps


@pytest.mark.parametrize(
    "rows",
    [
        pytest.param(
            session(0, {4: HOOKED}) + session(1, {4: HOOKED}), id="two misses"
        ),
        pytest.param(
            session(0) + session(1, dict.fromkeys((4, 8, 12), HOOKED)), id="one session"
        ),
        pytest.param(hooked(miss_reason="system_changed"), id="another part"),
        pytest.param(hooked() + session(2, agent_version="2.1.250"), id="upgraded"),
        pytest.param(hooked() + session(2, model="claude-opus-4-7"), id="new model"),
        pytest.param(hooked() + session(30), id="long ago"),
        pytest.param(hooked(events="mode_changed"), id="documented as harmless"),
    ],
)
def test_no_remedy_is_warranted(rows):
    assert remedied(hooked()) == ["hook_context"]
    assert remedied(rows) == []


def test_a_person_is_judged_alike_alone_and_in_company():
    always = {no: {"read": 0} for no in range(4, 40, 4)}
    other = session(5, always, contributor="b", agent_version="3")
    mine = [row | {"contributor": "a"} for row in hooked()]
    (alone,) = findings(tiny.turns(*mine))
    team = {told.contributor: told for told in findings(tiny.turns(*mine, *other))}
    assert (team["a"].lead, team["a"].steps) == (alone.lead, alone.steps)
    assert (team["b"].event, team["b"].misses, team["b"].steps) == (None, 9, ())


@pytest.mark.parametrize("miss_rate", [0.1, 0.4])
def test_shuffled_events_are_seldom_named(miss_rate):
    random = np.random.default_rng(0)
    names = ["resume", "hook_context", "effort_changed", "mcp_changed", "image", None]

    def prompt():
        missed = {"read": 0} if random.random() < miss_rate else {}
        return missed | {"events": random.choice(names, p=[0.06] * 5 + [0.7])}

    days = (session(day, {no: prompt() for no in range(4, 40, 4)}) for day in range(12))
    turns = tiny.turns(*(row for day in days for row in day))
    runs, named, remedy = diagnosis.placebo(turns, 100).iloc[0]
    assert remedy <= named <= 0.05 * runs


@pytest.mark.parametrize("returns", [True, False])
def test_a_lifetime_that_dropped_is_told_and_a_lasting_change_is_not(returns):
    short = session(1, {39: {"at": DAY + 900, "read": 0}}, "write_5m")
    rows = session(-1) + session(0) + short + (session(2) if returns else [])
    told = [(told.event, told.misses) for told in findings(tiny.turns(*rows))]
    assert told == ([("lifetime_dropped", 1)] if returns else [])


@pytest.mark.parametrize("hook", ["PreToolUse", "PostToolUse", "UserPromptSubmit"])
def test_a_tools_hook_marks_the_next_typed_prompt_only(tmp_path, hook):
    def reply(no):
        message = {"id": f"msg_{no}", "model": "m", "usage": {"input_tokens": 9}}
        return {"type": "assistant", "message": message}

    typed = {"type": "user", "message": {"content": "x"}}
    result = {"type": "user", "message": {"content": [{"type": "tool_result"}]}}
    added = {"type": "hook_additional_context", "hookEvent": hook}
    lines = [typed, reply(0), {"type": "attachment", "attachment": added}, result]
    lines += [reply(1), typed, reply(2), typed, reply(3)]
    with (tmp_path / "log.jsonl").open("w") as log:
        for no, line in enumerate(lines):
            place = {"uuid": f"u{no}", "parentUuid": f"u{no - 1}", "sessionId": "s"}
            time = {"timestamp": f"2026-09-15T00:00:0{no}Z"}
            print(json.dumps(line | place | time), file=log)
    events = load(tmp_path / "log.jsonl").requests.get("events", [])
    marked = [no for no, event in enumerate(events) if event == "hook_context"]
    assert marked == ([] if hook == "UserPromptSubmit" else [2])


@pytest.fixture
def table(tmp_path):
    """A table that names no model."""
    helper = session(20, chain="helper", project="two")
    rows = pd.DataFrame(
        [{"chain": "main", "project": "one"} | row for row in hooked() + helper]
    )
    rows["time"] = tiny.START + pd.to_timedelta(rows.pop("at"), unit="s")
    rows.to_csv(tmp_path / "requests.csv", index=False)
    return tmp_path / "requests.csv"


@pytest.mark.parametrize(
    ("key", "groups"),
    [
        ("month", ["2026-09", "2026-10"]),
        ("project", ["one", "two"]),
        ("subagent", ["main", "subagent"]),
    ],
)
def test_groups(cli, table, key, groups):
    report = json.loads(cli("bill", table, "--by", key, "--json").stdout)
    sizes = [(group[key], group["requests"]) for group in report["groups"]]
    assert sizes == list(zip(groups, (80, 40), strict=True))


def test_a_session_is_priced_by_the_given_model_and_its_misses_are_named(cli, table):
    call = ["bill", table, "--model", "claude-opus-4-8", "--session", "day-1"]
    rows = pd.DataFrame(json.loads(cli(*call, "--json").stdout)["requests"])
    paid = (10 * rows["write"].sum() + 0.5 * rows["read"].sum()) / 1e6
    assert rows["cost"].sum() == pytest.approx(paid)
    assert rows["event"].dropna().to_dict() == {12: "hook_context"}
    assert rows["extra"].sum() == pytest.approx(61_000 * REWRITE)
    same = pd.read_csv(io.StringIO(cli(*call, "--csv").stdout))
    assert same["cost"].tolist() == pytest.approx(rows["cost"].tolist())
    assert cli(*call).stdout.count("hook") == 1


def test_a_session_is_found_by_its_start_or_in_an_archive(cli, table, tmp_path):
    def status(source, given):
        return cli("bill", source, "--session", given).exit_code

    starts = ("day-2", "day", "night", "")
    assert [status(table, given) for given in starts] == [0, 2, 2, 2]
    cli("collect", table, "-o", tmp_path / "kept.parquet")
    assert status(tmp_path / "kept.parquet", "day-20") == 0
