"""Compaction and breaks, against bills worked out by hand or really
served.
"""

import pandas as pd
import pytest

import tiny
from cachegap.billing import compaction
from habits import bill, habit, study

PRICE = 5e-6


def test_the_saving_from_compacting_is_that_of_a_conversation_that_does():
    usual = pd.DataFrame(
        [{"tool": "all", "summary": 4000, "kept": 6000, "regrowth": 6000}]
    )

    def conversation(contexts):
        reads = [
            min(old, new) if new >= old else 6000
            for old, new in zip([0, *contexts], contexts, strict=False)
        ]
        return [
            {"at": no, "read": read, "write_5m": size - read}
            for no, (size, read) in enumerate(zip(contexts, reads, strict=True))
        ]

    whole = conversation(range(10_000, 80_000, 10_000))
    # At 50,000 it restarts from the opening 10,000, the summary and the regrowth.
    compacted = conversation([10_000, 20_000, 30_000, 40_000, 20_000, 30_000, 40_000])
    summarising = (0.1 * 40_000 + 1.25 * 10_000 + 5 * 4000) * PRICE
    saving = compaction.saving(tiny.turns(*whole), 50_000, usual=usual).sum()
    assert saving == pytest.approx(bill(whole) - bill(compacted) - summarising)


def test_short_conversations_are_not_told_to_compact_and_long_ones_are():
    assert study(habit(20)).advice.actions == ()
    long = study(habit(20, step=20_000))
    (action,) = long.advice.actions
    assert (action.lever, action.basis) == ("compaction", "modelled")
    assert "autoCompactWindow" in action.steps[1] and "quality" in action.steps[0]
    assert 0 < long.compaction.high <= 1


def broken(tier, **options):
    """Sessions whose twentieth request follows a change of effort, and
    reads nothing.
    """
    rows = habit(20, tier, **options)
    for row in rows[19::30]:
        row |= {
            f"write_{tier}": row["read"] + row[f"write_{tier}"],
            "read": 0,
            "events": "effort_changed",
        }
    return rows


def test_a_break_is_worth_what_it_cost():
    (action,) = study(broken("5m")).advice.actions
    assert (action.lever, action.basis) == ("breaks", "measured")
    assert action.monthly_saving == pytest.approx(bill(broken("5m")) - bill(habit(20)))


def test_two_actions_add_up_to_the_saving_from_doing_both():
    advice = study(broken("1h")).advice
    assert {each.lever for each in advice.actions} == {"lifetime", "breaks"}
    both = bill(broken("1h")) - bill(habit(20))
    assert advice.total == pytest.approx(both)


def compacting(rows):
    return next(
        each.monthly_saving
        for each in study(rows).advice.actions
        if each.lever == "compaction"
    )


def test_compaction_is_not_credited_with_misses_that_the_hour_avoids():
    assert compacting(habit(1500, step=20_000)) == pytest.approx(
        compacting(habit(20, step=20_000))
    )


def test_compaction_is_not_credited_with_what_a_shorter_lifetime_saves_on_writes():
    # On the hour a miss costs 1.9 beyond a read, of which the move to 5 minutes leaves
    # 1.15.
    rows = [row | {"events": ""} for row in broken("1h", step=20_000)]
    left = compaction.saving(tiny.turns(*rows), left=1.15 / 1.9).sum()
    assert compacting(rows) == pytest.approx(left)
    assert left < compaction.saving(tiny.turns(*rows)).sum()
