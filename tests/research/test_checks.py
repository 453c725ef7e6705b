"""The backtests and the measured models, on data whose truth is known."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import cachegap
import tiny
from cachegap.billing import modelled
from cachegap.billing.turns import Turns
from cachegap.replay import Replay
from cachegap.research import ensemble
from cachegap.resources import published
from cachegap.simulation import traffic
from cachegap.study import Study
from cachegap.tiers import FIVE_MINUTES
from data.scripts import backtest, checks, stand_ins, validation
from habits import bill, habit, study


def test_regret_by_hand_and_no_rule_sees_the_session_that_it_is_scored_on():
    costs = {"a": np.array([1.0, 1, 1, 9, 9]), "b": np.array([2.0, 2, 2, 1, 1])}
    found = backtest.rolling(costs, "b")
    # "a" is cheapest after three sessions, and "b" after four.
    assert (found["never"], found["advice"]) == (0, 10 / 2 - 1)
    assert (found["seen"], found["delivered"]) == (0.5, -8)


def test_a_steady_habit_is_followed_without_regret_and_the_saving_lasts():
    on_5m, on_1h = backtest.decisions(study(habit(1500)).replay).to_dict("records")
    assert on_5m["never"] == pytest.approx(
        bill(habit(1500)) / bill(habit(1500, "1h")) - 1, rel=0.05
    )
    assert (on_5m["advice"], on_1h["advice"]) == pytest.approx((0, 0))
    assert on_5m["seen"] == pytest.approx(on_5m["delivered"], rel=0.05)
    assert np.isnan(on_1h["seen"])


def test_pings_are_scored_against_what_was_paid():
    (row,) = backtest.pings(study(habit(450)).replay).to_dict("records")
    assert row["5m"] == pytest.approx(0, abs=1e-9)
    assert row["oracle"] > row["5m+ping"] > row["1h"] > 0


def test_intact_shares_by_hand():
    rows = [{"at": 0, "write_1h": 100_000}]
    for gap, read in [(100, 90_000), (1000, 80_000)] * 20:
        rows.append(
            {"at": rows[-1]["at"] + gap, "read": read, "write_1h": 100_000 - read}
        )
    found = validation.intact_shares(tiny.turns(*rows))
    assert found == pytest.approx({"pauses": 20, "predicted": 0.9, "seen": 0.8})


def test_the_miss_rate_is_predicted_without_the_reads_even_for_a_new_seller():
    others = study(habit(9000, start=1)).replay
    for rows in (habit(9000), habit(9000, "30m", model="gpt-5.6-sol")):
        turns = tiny.turns(*rows)
        blind = replace(turns, rows=turns.rows.assign(read=0))
        truth = 1 - turns["read"].sum() / turns.context.sum()
        assert validation.predict_miss_rate(blind, others) == pytest.approx(
            truth, abs=0.02
        )


@pytest.mark.parametrize("sessions", [10, 45])
def test_intervals_cover_about_95_percent(sessions):
    replay = Replay(Turns.of(traffic.serve(traffic.schedule(0, 600), FIVE_MINUTES)))
    covered = validation.coverage_by_size(replay, (sessions,), trials=300)[
        ["cost_ratio", "saving"]
    ]
    assert covered.to_numpy() == pytest.approx(0.95, abs=0.035)


def test_gaps_with_the_typical_tokens_of_like_users_give_the_true_saving():
    own, others = study(habit(1500)), tiny.turns(*habit(20, start=1))
    (row,) = stand_ins.from_gaps(own.replay, own.gaps, others).to_dict("records")
    assert row["typical_saving"] == pytest.approx(
        1 - bill(habit(1500, "1h")) / bill(habit(1500)), abs=0.02
    )


def test_equal_turns_give_the_posts_formula():
    table = pd.DataFrame({"gap": np.full(9, 10.0), "session_no": 0, "chain_no": 0})
    turns = Turns.of(modelled.requests(table, modelled.EQUAL_TURNS))
    assert 1 - turns["read"].sum() / turns.context.sum() == pytest.approx(2 / (10 + 1))


def compacting(contributor):
    """Grows by 1,000 a turn from 20,000, restarts at 30,000 reading 15,000, then reads
    12,000 again.
    """
    contexts = [*range(20_000, 120_000, 1000), 30_000, *range(43_000, 120_000, 1000)]
    reads = [0, *contexts[:99], 15_000, *contexts[100:-1]]
    return [
        {
            "at": no * 10**5 + 10 * turn,
            "read": read,
            "write_5m": size - read,
            "reset": turn == 100,
        }
        | {
            "session": f"{contributor}{no}",
            "contributor": contributor,
            "tool": "claude-code",
        }
        for no in range(7)
        for turn, (size, read) in enumerate(zip(contexts, reads, strict=True))
    ]


def test_real_compactions_are_measured_and_the_model_predicts_them():
    own, others = tiny.turns(*compacting("a")), tiny.turns(*compacting("b"))
    assert stand_ins.restarts(others).to_numpy().tolist() == [
        ["all", 10_000, 15_000, 12_000, 7]
    ]
    (row,) = stand_ins.compaction_check(own, others).to_dict("records")
    assert row["modelled"] == pytest.approx(row["seen"])


def test_every_summary_is_made_with_the_published_columns():
    made = dict(
        checks.summaries(
            study(compacting("a") + compacting("b") + habit(1500, contributor="c"))
        )
    )
    assert made.keys() >= {
        "typical_tokens",
        "restarts",
        "backtest",
        "pings",
        "bare_gaps",
    }
    for name, table in made.items():
        assert set(table) == set(published(f"ensemble/{name}")), name


def test_the_published_checks_are_those_of_the_ensemble(shared):
    for name, table in checks.summaries(
        Study(cachegap.load(shared / "data/ensemble.parquet"))
    ):
        made, bundled = (
            each.select_dtypes("number")
            for each in (table, published(f"ensemble/{name}"))
        )
        assert made.to_numpy() == pytest.approx(
            bundled.to_numpy(), rel=0.01, abs=2e-3, nan_ok=True
        ), name


def test_the_rule_of_thumb_counts_only_requests_that_can_buy_the_hour():
    claude = habit(1500)
    other = [
        row | {"session": "other"} for row in habit(900, "30m", model="gpt-5.6-sol")
    ]
    alone, mixed = (
        ensemble.tier_choice(study(rows)) for rows in (claude, claude + other)
    )
    for name in ("pauses", "cold_starts", "rescued", "written"):
        assert mixed[name] == pytest.approx(alone[name])
