"""The choice of a setting, on habits whose right answer is known."""

import numpy as np
import pytest

import tiny
from cachegap import gaps
from cachegap.advice.wording import NO_SETTING
from cachegap.policies.decision import choose
from habits import bill, habit, study, uncached


def verdict_on(rows):
    return study(rows).advice.verdicts[0]


@pytest.mark.parametrize(
    ("pause", "tier", "best", "sessions"),
    [
        (1500, "5m", "1h", 1),
        (1500, "5m", "1h", 30),
        (20, "1h", "5m", 1),
        (20, "5m", "5m", 30),
        (1500, "1h", "1h", 1),
        (9000, "1h", "5m", 30),
    ],
)
def test_the_cheaper_lifetime_is_named_from_any_number_of_sessions(
    pause, tier, best, sessions
):
    advice = study(habit(pause, tier, sessions)).advice
    verdict = advice.verdicts[0]
    assert (verdict.candidate, verdict.recommended, verdict.change) == (
        best,
        best,
        best != tier,
    )
    assert (
        f'"promptCacheTtl": "{best}"' in " ".join(verdict.settings)
    ) == verdict.change
    assert "subagentPrompt" not in " ".join(verdict.settings)
    assert verdict.confidence > (0.99 if sessions > 1 else 0.5)
    assert advice.oracle <= advice.table["cost_ratio"][advice.table["real"]].min()


def test_a_negligible_gain_is_named_and_not_acted_on():
    def mixed(tier):
        return habit(lambda no: 1500 if no < 5 else 20, tier, sessions=29)

    assert 0 < 1 - bill(mixed("1h")) / bill(mixed("5m")) < 0.01
    verdict = verdict_on(mixed("5m"))
    assert (verdict.candidate, verdict.recommended, verdict.change) == (
        "1h",
        "5m",
        False,
    )
    assert "toss-up" in verdict.sentences[1]


def test_only_what_the_agent_can_set_is_advised():
    pinged = verdict_on(habit(450, tool="api"))
    assert pinged.recommended == "5m+ping"
    assert '`"stream": false` and `"max_tokens": 0`' in pinged.settings[-1]
    assert verdict_on(habit(450)).recommended == "1h"
    assert "cache.ttl" in verdict_on(habit(2800, tool="opencode")).settings[0]
    cheap_reads = {"tool": "opencode", "model": "claude-fable-5-1"}
    assert '"warming": true' in verdict_on(habit(420, **cheap_reads)).settings[-1]
    openai = {"tier": "30m", "model": "gpt-5.6-sol"}
    assert verdict_on(habit(20_000, tool="codex", **openai)).seller is None
    assert '"ttl": "12h"' in verdict_on(habit(20_000, tool="api", **openai)).settings[0]
    assert (
        '"mode": "explicit"'
        in verdict_on(habit(20, tool="api", **openai)[::30]).settings[0]
    )


def test_a_few_requests_never_turn_the_cache_off():
    assert verdict_on(habit(20)[:1]).recommended == "5m"


def test_a_change_that_worked_is_credited_with_its_true_saving():
    rows = habit(1500, lambda no: "5m" if no < 22 else "1h")
    advice = study(rows).advice
    (switch,) = advice.verdicts[0].switches
    assert (advice.verdicts[0].recommended, advice.actions) == ("1h", ())
    assert (switch.before, switch.after, switch.since, switch.sessions) == (
        "5m",
        "1h",
        "2026-10-07",
        8,
    )
    assert switch.dollars == pytest.approx(bill(habit(1500)) - bill(rows), rel=0.04)


def test_each_person_and_agent_is_advised_apart_and_every_agent_gets_a_line():
    rows = habit(1500, contributor="ann") + habit(20, "1h", start=1, contributor="bob")
    rows += habit(
        20, "30m", start=2, contributor="bob", tool="codex", model="gpt-5.6-sol"
    )
    rows += [
        {"at": at, "contributor": "bob", "tool": "copilot", "session": "c"}
        for at in (0, 10)
    ]
    advice = study(rows).advice
    assert [
        (each.contributor, each.agent, each.recommended) for each in advice.verdicts
    ] == [
        ("ann", "claude-code", "1h"),
        ("bob", "claude-code", "5m"),
        ("bob", "codex", "current"),
        ("bob", "copilot", "current"),
    ]
    assert advice.verdicts[0].saving == pytest.approx(verdict_on(habit(1500)).saving)


def test_dollars_come_from_priced_models_alone():
    (action,) = study(
        habit(1500, model="claude-mystery") + habit(20, start=1)
    ).advice.actions
    assert np.isnan(action.monthly_saving) and action.share[0] > 0


def test_caching_is_turned_on_only_where_the_data_shows_that_it_was_off():
    off = uncached(habit(20))
    assert "DISABLE_PROMPT_CACHING" in verdict_on(off).settings[0]
    for doubt, lacking in (
        ({"cache_unlogged": True}, "cache counts"),
        ({"session": "all"}, "sessions"),
    ):
        advice = study([row | doubt for row in off]).advice
        assert advice.actions == ()
        assert advice.verdicts[0].sentences == (NO_SETTING[lacking],)


def test_no_setting_rests_on_a_guessed_provider():
    rows = [
        row | {"uncached": row["write_5m"], "write_5m": 0}
        for row in habit(1500, tool="api", model="")
    ]
    advice = study(rows).advice
    assert advice.actions == ()
    assert "--model" in advice.verdicts[0].sentences[0]


def test_logged_pings_are_a_policy_and_not_requests():
    warm = habit(2000, "1h", tool="pi", ping=False)
    rows = []
    for before, row in zip([warm[0], *warm], warm, strict=False):
        if row["session"] == before["session"]:
            ping = before | {
                "read": before["read"] + before["write_1h"],
                "write_1h": 0,
                "ping": True,
            }
            rows += [
                ping | {"at": at}
                for at in np.arange(before["at"] + 270, row["at"], 270)
            ]
        rows.append(row)
    rows = [row | {"write_5m": row["write_1h"], "write_1h": 0} for row in rows]
    pinged = study(rows)
    assert pinged.advice.verdicts[0].recommended == "1h"
    assert pinged.advice.comparison.cell_cost("1h").sum() == pytest.approx(bill(warm))
    assert pinged.advice.actual == pytest.approx(pinged.bill.total["cost_ratio"])
    assert pinged.advice.table["cost_ratio"]["5m"] > pinged.advice.actual
    assert len(gaps.measure(tiny.data(*rows))) == 30 * 29


@pytest.mark.parametrize("tier", ["5m", "1h"])
def test_an_unlogged_lifetime_is_inferred_from_the_hits(tier):
    labelled = habit(1500, tier)
    bare = [
        row | {"write_unknown": row[f"write_{tier}"], f"write_{tier}": 0}
        for row in labelled
    ]
    assert bill(bare) == pytest.approx(bill(labelled))
    verdict = verdict_on(bare)
    assert (verdict.recommended, verdict.change) == ("1h", tier == "5m")


@pytest.mark.parametrize(("other", "chosen"), [(98.9, "1h"), (99.1, "5m"), (101, "5m")])
def test_a_setting_must_lead_the_present_one_by_a_hundredth(other, chosen):
    costs = {"5m": np.array([60.0, 40]), "1h": np.array([other - 50, 50])}
    assert choose(costs, "5m") == chosen


def test_a_lead_that_rests_on_one_session_is_called_a_toss_up():
    lucky = habit(lambda no: 1500 if no < 2 else 20, sessions=8)
    unsure, sure = verdict_on(lucky), verdict_on(habit(1500, sessions=8))
    assert unsure.change and unsure.confidence < 0.9 < sure.confidence
    assert ["toss-up" in v.sentences[0] for v in (unsure, sure)] == [True, False]


def with_subagents(main, subagents, **common):
    """A person who pauses, and whose subagents do not."""
    helpers = [row | {"chain": "helper"} for row in habit(20, subagents, **common)]
    return habit(1500, main, **common) + helpers


@pytest.mark.parametrize(
    ("had", "keys"),
    [
        (("1h", "1h"), '{"subagentPromptCacheTtl": "5m"}'),
        (("5m", "5m"), '{"promptCacheTtl": "1h"}'),
        (("5m", "1h"), '{"promptCacheTtl": "1h", "subagentPromptCacheTtl": "5m"}'),
    ],
)
def test_only_the_part_that_changes_is_set(had, keys):
    verdict = verdict_on(with_subagents(*had))
    assert verdict.recommended == "main-1h" and keys in verdict.settings[0]


def test_the_steps_are_those_of_the_users_latest_version():
    def step(old, new):
        rows = habit(1500, sessions=3, agent_version=old)
        rows += habit(1500, sessions=3, start=3 * 86_400, agent_version=new)
        return " ".join(verdict_on(rows).settings)

    before, after = step("2.1.9", "2.1.99"), step("2.1.99", "2.1.250")
    assert "ENABLE_PROMPT_CACHING_1H" in before and "promptCacheTtl" not in before
    assert "promptCacheTtl" in after and "ENABLE_PROMPT_CACHING_1H" not in after


def test_a_lifetime_that_the_host_does_not_sell_is_not_advised():
    old_model = {"model": "claude-sonnet-4-20250514"}
    assert verdict_on(habit(1500, **old_model)).change
    assert not verdict_on(habit(1500, provider="aws", **old_model)).change
