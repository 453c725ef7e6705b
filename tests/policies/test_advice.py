"""The choice of a setting, on habits whose right answer is known."""

import numpy as np
import pytest

import tiny
from cachegap import gaps
from cachegap.policies.forecast import Forecast
from habits import bill, habit, study, uncached


def verdict_on(rows):
    return study(rows).advice.verdicts[0]


@pytest.mark.parametrize("sessions", [1, 30])
@pytest.mark.parametrize(
    ("pause", "tier", "best"),
    [
        (1500, "5m", "1h"),
        (20, "1h", "5m"),
        (20, "5m", "5m"),
        (1500, "1h", "1h"),
        (9000, "1h", "5m"),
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
    assert "not worth a change" in verdict.sentences[1]


def test_the_action_is_the_bill_of_really_changing_less_an_allowance_for_luck():
    (action,) = study(habit(1500)).advice.actions
    truth = bill(habit(1500)) - bill(habit(1500, "1h"))
    assert (action.lever, action.basis) == ("lifetime", "replayed")
    assert action.low < 0.95 * truth < action.monthly_saving < truth < action.high


def test_promises_on_pure_noise_are_cut_and_sure_ones_are_not():
    rng, paid = np.random.default_rng(0), np.ones(20)
    lucky = [Forecast.of(rng.normal(0, 0.15, 20), paid) for _ in range(500)]
    seen, promised = np.mean(
        [(each.seen, each.expected) for each in lucky if each.seen > 0.01], 0
    )
    assert promised < seen / 3
    assert Forecast.of(rng.normal(0.8, 0.05, 20), paid).expected == pytest.approx(
        0.8, abs=0.03
    )


def test_only_what_the_agent_can_set_is_advised():
    pinged = verdict_on(habit(450, tool="api"))
    assert pinged.recommended == "5m+learnt"
    assert '`"stream": false` and `"max_tokens": 0`' in pinged.settings[-1]
    assert verdict_on(habit(450)).recommended == "1h"
    assert "cache.ttl" in verdict_on(habit(2800, tool="opencode")).settings[0]
    cheap_reads = {"tool": "opencode", "model": "claude-fable-5-1"}
    assert '"warming": true' in verdict_on(habit(420, **cheap_reads)).settings[-1]
    openai = {"tier": "30m", "model": "gpt-5.6-sol"}
    assert (
        verdict_on(habit(20_000, tool="codex", **openai)).sentences[0]
        == "No cache lifetime to set."
    )
    assert '"ttl": "12h"' in verdict_on(habit(20_000, tool="api", **openai)).settings[0]
    assert (
        '"mode": "explicit"'
        in verdict_on(habit(20, tool="api", **openai)[::30]).settings[0]
    )


def test_pings_that_lead_by_luck_are_not_advised():
    advice = study(habit(420, sessions=1, tool="opencode")).advice
    assert (
        advice.table["cost_ratio"]["5m+opencode"]
        < 0.95 * advice.table["cost_ratio"]["1h"]
    )
    assert advice.verdicts[0].recommended == "1h"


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


def test_two_last_sessions_are_named_but_do_not_set_the_baseline():
    rows = habit(1500, lambda no: "1h" if no < 28 else "5m")
    advice = study(rows).advice
    assert advice.verdicts[0].recommended == "1h"
    (latest,) = advice.verdicts[0].switches
    assert (latest.before, latest.after, latest.sessions, latest.settled) == (
        "1h",
        "5m",
        2,
        False,
    )
    lost = bill(rows) - bill(habit(1500, "1h"))
    assert 0 < advice.actions[0].monthly_saving < lost < advice.actions[0].high
    assert advice.table["saving"]["1h"] == pytest.approx(lost / bill(rows), rel=0.05)


@pytest.mark.parametrize(
    "tier", [lambda no: "5m" if no == 20 else "1h", lambda no: ("5m", "1h")[no % 2]]
)
def test_a_blip_or_a_mix_is_no_change_of_setting(tier):
    assert verdict_on(habit(1500, tier)).switches == ()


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
    assert verdict_on(off).settings[0].startswith("Turn caching on")
    for doubt, remedy in (
        ({"cache_unlogged": True}, "cache counts"),
        ({"session": "all"}, "session column"),
    ):
        advice = study([row | doubt for row in off]).advice
        assert (advice.actions, remedy in advice.verdicts[0].sentences[1]) == ((), True)


def test_no_setting_rests_on_a_guessed_provider():
    rows = [
        row | {"uncached": row["write_5m"], "write_5m": 0}
        for row in habit(1500, tool="api", model="")
    ]
    advice = study(rows).advice
    assert (
        advice.actions,
        "provider is not known" in advice.verdicts[0].sentences[1],
    ) == ((), True)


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
    assert (verdict_on(bare).recommended, verdict_on(bare).change) == (
        "1h",
        tier == "5m",
    )
