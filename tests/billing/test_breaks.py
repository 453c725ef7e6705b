import json
from datetime import UTC, date
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import pytest
from scipy.stats import hypergeom

import tiny
from cachegap import load
from cachegap.advice.remedies import REMEDIES, WORDS
from cachegap.billing import bill, blame, breaks
from cachegap.billing.turns import Turns
from cachegap.resources import ROOT, published
from cachegap.schema import EVENTS
from data.scripts import diagnosis

GPT = {"model": "gpt-5.5", "write": "uncached"}


def conversation(length, changes, write="write_5m", step=10, **common):
    """Requests that each add 1,280 tokens and read all the rest, but for `changes` by
    position.
    """
    rows = []
    for no in range(length):
        context = 25_600 + 1280 * no
        row = {"at": step * no, "read": context - 1280 if no else 0} | changes.get(
            no, {}
        )
        row[write] = row.pop("context", context) - row["read"]
        rows.append({"session": "s", "trigger": "tool"} | common | row)
    return rows


def named(*rows):
    table = breaks.attribute(tiny.turns(*rows))
    return {row: tuple(kind) for row, *kind in table[["row", *breaks.KIND]].to_numpy()}


@pytest.mark.parametrize(
    ("change", "common", "kind"),
    [
        ({"miss_reason": "system_changed"}, {}, ("system", None, "provider")),
        (
            {"miss_reason": "system_changed", "events": "mcp_changed"},
            {},
            ("system", None, "provider"),
        ),
        ({"miss_reason": "unavailable"}, {}, ("unknown", None, "none")),
        ({"events": "tool_loaded"}, {}, ("tools", "tool_loaded", "inferred")),
        # One miss in 30 requests is too little to choose between two events.
        ({"events": "mode_changed+resume"}, {}, ("unknown", None, "none")),
        # No other typed prompt shows how often they miss anyway.
        (
            {"events": "resume", "trigger": "human"},
            {},
            ("unknown", "new_turn", "inferred"),
        ),
        ({"events": "made_up"}, {}, ("unknown", None, "none")),
        ({"read": 30_000}, {}, ("messages", None, "inferred")),
        ({"read": 30_000}, {"session": "all"}, ("unknown", None, "none")),
        (
            {"agent_version": "2"},
            {"agent_version": "1"},
            ("unknown", "upgrade", "inferred"),
        ),
        (
            {"prefix_version": "2"},
            {"prefix_version": "1"},
            ("unknown", "prefix_version", "inferred"),
        ),
        (
            {"trigger": "human", "read": 30_000},
            {"model": "claude-sonnet-4-5"},
            ("messages", "thinking_dropped", "inferred"),
        ),
        (
            {"trigger": "human"},
            {"model": "claude-sonnet-4-5"},
            ("unknown", "new_turn", "inferred"),
        ),
        ({}, GPT, ("unknown", "routing", "inferred")),
        ({"events": "effort_changed"}, GPT, ("unknown", "effort_changed", "inferred")),
        (
            {"read": 30_000, "context": 40_000},
            GPT,
            ("messages", "context_shrank", "inferred"),
        ),
        ({"read": 60_000}, GPT, ("unknown", "unstored_tail", "inferred")),
    ],
)
def test_one_break_is_named_on_its_evidence(change, common, kind):
    assert named(*conversation(31, {30: {"read": 9000} | change}, **common)) == {
        30: kind
    }


def test_a_best_effort_cache_that_always_misses_is_not_put_down_to_routing():
    rows = conversation(60, {no: {"read": 1280} for no in range(60)}, **GPT)
    assert set(named(*rows).values()) == {("unknown", None, "none")}


@pytest.mark.parametrize("seed", range(2))
def test_the_guilty_event_is_blamed_and_a_bystander_is_not(seed):
    random = np.random.default_rng(seed)
    retry, image, chance = (random.random(2000) < share for share in (0.03, 0.3, 0.02))
    changes = {}
    for no in range(1, 2000):
        changes[no] = {
            "events": "+".join(["image"] * int(image[no]) + ["retry"] * int(retry[no]))
        }
        changes[no] |= {"read": 0} if retry[no] or chance[no] else {}
    blamed = {
        row: event
        for row, (_, event, _) in named(*conversation(2000, changes)).items()
        if event
    }
    assert blamed == {no: "retry" for no in np.flatnonzero(retry) if no}


@pytest.mark.parametrize(
    ("since", "model"),
    [
        (None, "claude-opus-4-8"),
        (date(2026, 9, 16), "claude-opus-4-8"),
        (date(2026, 9, 17), "claude-unpriced"),
        (date(2026, 9, 30), "claude-opus-4-8"),
    ],
)
def test_breaks_add_up_to_the_changed_prefix_in_any_period(since, model):
    changes = {
        no: {"read": 40 * no, "events": ["resume", None][no % 2]}
        for no in range(7, 900, 37)
    }
    result = bill.compute(
        tiny.turns(*conversation(900, changes, step=290, model=model)),
        since=since,
        zone=UTC,
    )
    cause = result.causes.set_index("cause").loc["changed prefix"]
    assert result.breaks["tokens"].sum() == cause["tokens"]
    assert result.breaks["extra"].sum() == pytest.approx(np.nan_to_num(cause["extra"]))
    assert (cause["tokens"] > 0) == (since != date(2026, 9, 30))


def test_every_event_has_words_and_every_remedy_its_source_in_the_manual():
    assert set(WORDS) >= {*blame.PARTS, *EVENTS, *(event for _, event in REMEDIES)}
    manual = (ROOT / "book" / "manual" / "methods.md").read_text(encoding="utf-8")
    assert all(remedy.source in manual for remedy in REMEDIES.values())


def test_the_chance_is_fishers():
    random = np.random.default_rng(0)
    for _ in range(50):
        drawn, misses = map(int, random.integers(1, 200, 2))
        own = int(random.hypergeometric(misses, 200 - misses, drawn))
        assert blame._chance(own, drawn, misses, 200) == pytest.approx(
            hypergeom.sf(own - 1, 200, misses, drawn)
        )


@pytest.fixture
def table(tmp_path):
    change = {"read": 0, "events": "tool_loaded", "miss_reason": "tools_changed"}
    rows = pd.DataFrame(
        conversation(
            31, {30: change}, model="claude-opus-4-8", session="find-me", prefix="p"
        )
    )
    rows["time"] = tiny.START + pd.to_timedelta(rows.pop("at") + 20 * 3600, unit="s")
    rows.to_csv(tmp_path / "requests.csv", index=False)
    return tmp_path / "requests.csv"


def test_the_command_gives_the_breaks_and_where_to_find_the_miss(cli, table):
    report = json.loads(
        cli(
            "bill", table, "--json", "--timezone", "Asia/Tokyo", "--by", "day,prefix"
        ).stdout
    )
    extra = pytest.approx(62_720 * (6.25 - 0.5) / 1e6)
    kind = {"part": "tools", "event": "tool_loaded", "evidence": "provider"}
    assert report["breaks"] == [
        kind | {"requests": 1, "tokens": 62_720, "extra": extra, "where": None}
    ]
    assert [(group["day"], group["prefix"]) for group in report["groups"]] == [
        ("2026-09-16", "p")
    ]
    text = cli("bill", table, "--timezone", "Asia/Tokyo").stdout
    assert "2026-09-16 05:05 JST" in text and "find-me" in text
    assert (
        "find-me"
        not in cli(
            "bill", table, "--timezone", "Asia/Tokyo", "--until", "2026-09-15"
        ).stdout
    )


def test_a_daily_total_keeps_its_date_west_of_greenwich():
    data = tiny.data({"at": 0, "uncached": 5000, "sums": 3})
    result = bill.compute(
        Turns.of(data.requests), data.totals, ("day",), zone=ZoneInfo("America/Denver")
    )
    assert result.groups["day"].tolist() == ["2026-09-15"]
    assert result.breaks.empty


def test_the_score_hides_the_reasons():
    changes = {
        10: {"read": 0, "miss_reason": "tools_changed", "events": "tool_loaded"},
        20: {"read": 0, "miss_reason": "tools_changed", "events": "resume"},
        30: {"read": 0, "miss_reason": "system_changed"},
        35: {"read": 0, "events": "resume"},
    }
    table = diagnosis.score(tiny.turns(*conversation(200, changes)))
    assert table[["provider", "inferred", "tokens"]].to_numpy().tolist() == [
        ["system", "unknown", 62_720],
        ["tools", "system", 49_920],
        ["tools", "tools", 37_120],
    ]


def test_the_published_tables_are_what_the_real_logs_give(shared):
    homes = [path for path in (shared / "logs").iterdir() if path.is_dir()]
    samples = (
        Turns.of(load(*paths).requests) for paths in ([shared / "diagnosed"], homes)
    )
    for name, table in diagnosis.measure(*samples).items():
        ours, theirs = (
            each.select_dtypes("number").to_numpy()
            for each in (table, published(f"breaks/{name}"))
        )
        assert ours == pytest.approx(theirs, rel=1e-4)
