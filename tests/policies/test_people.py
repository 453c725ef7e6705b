"""The advice for made-up people, against what an independent cache bills them for
following it.
"""

from dataclasses import replace

import numpy as np
import pytest

import tiny
from cachegap.billing import compaction
from habits import bill, habit, study
from people import Person, lifetimes, serve, work

PRICE = 5e-6
THINKER, SPRINTER = Person(pause=1200, subagents=0.03), Person(pause=40, subagents=0.03)
OPENAI = {
    "model": "gpt-5.6-sol",
    "opening": 19_000,
    "prefix": 10_700,
    "summary": 3400,
    "regrowth": 28_400,
}


def log(person, setting, sessions=30, seed=0, days=30):
    return serve(person, work(person, sessions, seed, days), lifetimes(setting))[0]


def lifetime_actions(advice):
    return [each for each in advice.actions if each.lever == "lifetime"]


def saving(person, old, new, sessions, seed):
    requests = work(person, sessions, seed)
    return (
        1
        - serve(person, requests, lifetimes(new))[1]
        / serve(person, requests, lifetimes(old))[1]
    )


@pytest.mark.parametrize(
    ("person", "old", "new"),
    [
        (THINKER, "5m", "main-1h"),
        (SPRINTER, "main-1h", "5m"),
        (Person(pause=30, tool="opencode"), "1h", "5m"),
        (Person(pause=60, every=1, turns=20, tool="api", **OPENAI), "12h", "30m"),
    ],
)
def test_the_next_month_delivers_what_was_promised(person, old, new):
    (verdict,) = study(log(person, old)).advice.verdicts
    delivered = saving(person, old, new, 100, seed=1)
    assert (verdict.recommended, verdict.change, verdict.switches) == (new, True, ())
    assert verdict.saving == pytest.approx(delivered, rel=0.25)
    assert not study(log(person, new)).advice.verdicts[0].change


def test_promises_from_a_few_sessions_are_kept_on_average():
    rng, told = np.random.default_rng(0), []
    for seed in range(30):
        person = Person(pause=60 * 100 ** rng.random(), turns=30)
        old = ("5m", "1h")[seed % 2]
        (verdict,) = study(log(person, old, 5, seed)).advice.verdicts
        if verdict.change and "+" not in verdict.candidate:
            told.append(
                (verdict.saving, saving(person, old, verdict.candidate, 30, 100 + seed))
            )
    promised, delivered = np.mean(told, axis=0)
    assert len(told) >= 10 and promised == pytest.approx(delivered, abs=0.04)


def changing(new="1h"):
    """Thirty sessions, of which the last twelve are on the `new` lifetime."""
    person = replace(THINKER, subagents=0)
    requests, old = work(person, 30, 0), {"1h": "5m", "5m": "1h"}[new]
    rows, paid = serve(
        person,
        requests,
        lambda no, chain: new if no >= 18 else old,
    )
    return (
        study(rows).advice,
        (serve(person, requests, lifetimes(old))[1] - paid) * PRICE,
    )


def test_a_change_midway_is_credited_with_its_true_saving():
    advice, saved = changing()
    (switch,) = advice.verdicts[0].switches
    assert (
        switch.after,
        switch.sessions,
        switch.settled,
        lifetime_actions(advice),
    ) == ("1h", 12, True, [])
    assert switch.dollars == pytest.approx(saved, rel=0.08)


def test_a_change_for_the_worse_is_undone_and_promised_no_more_than_it_cost():
    advice, saved = changing(new="5m")
    (verdict,), (action,) = advice.verdicts, lifetime_actions(advice)
    assert verdict.recommended == "1h" and verdict.switches[0].dollars == pytest.approx(
        saved, rel=0.08
    )
    assert action.monthly_saving == pytest.approx(-saved, rel=0.12)


def test_one_who_changed_setting_with_their_habits_is_left_alone():
    rows = habit(
        lambda no: 20 if no < 50 else 1500,
        lambda no: "5m" if no < 50 else "1h",
        sessions=55,
    )
    (verdict,) = study(rows).advice.verdicts
    assert (verdict.candidate, verdict.recommended, verdict.change) == (
        "5m",
        "1h",
        False,
    )
    assert verdict.switches[0].saving > 0


def test_a_saving_that_was_already_taken_is_not_promised_again():
    rows = habit(20, lambda no: "5m" if no < 20 else "1h")
    off = [
        row | {"uncached": row["read"] + row["write_5m"], "read": 0, "write_5m": 0}
        for row in rows[:600]
    ]
    (verdict,) = study(off + rows[600:]).advice.verdicts
    assert verdict.saving == pytest.approx(
        1 - bill(habit(20)) / bill(habit(20, "1h")), rel=0.1
    )


@pytest.mark.parametrize(
    ("person", "setting"),
    [
        (Person(pause=600, turns=250), "5m"),
        (Person(pause=600, turns=400, window=370_000), "1h"),
        (Person(pause=600, turns=400, window=232_000, tool="codex", **OPENAI), "30m"),
        (Person(pause=600, turns=300, window=167_000), "1h"),
    ],
)
def test_compaction_saves_what_a_smaller_window_does(person, setting):
    requests, smaller = (
        work(person, 30, 1),
        replace(person, window=min(person.window, compaction.SIZE)),
    )
    (rows, paid), (_, then) = (
        serve(each, requests, lifetimes(setting)) for each in (person, smaller)
    )
    turns = tiny.turns(*rows)
    truth = (paid - then) * turns.prices.rate("uncached")[0]
    assert compaction.saving(turns).sum() == pytest.approx(truth, rel=0.15)


def test_an_applications_month_is_that_of_its_whole_log():
    rows = [row | {"contributor": row["session"]} for row in habit(1500, tool="api")]
    assert study(rows).advice.monthly["input"] == pytest.approx(bill(rows))


def test_a_few_cents_a_month_are_no_reason_to_change():
    rows = habit(20, "1h", sessions=1, step=100) + habit(
        20, "1h", sessions=1, step=100, start=29 * 86_400
    )
    advice = study(rows).advice
    assert advice.table["saving"]["5m"] > 0.1
    assert (
        advice.verdicts[0].candidate,
        advice.verdicts[0].change,
        advice.actions,
    ) == ("5m", False, ())
