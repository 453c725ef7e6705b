"""What the first page rests on: the members' profiles, and the rule of thumb."""

import numpy as np
import pandas as pd
import pytest

from cachegap.research import ensemble
from cachegap.study import Study
from cachegap.table import combine

TURN = 2000


def user(name, gaps, sessions=8):
    """Sessions on an ideal 5-minute cache, whose contexts grow by one turn with each
    request.
    """
    gap = np.array([np.inf, *gaps])
    context = TURN * np.arange(1, len(gap) + 1)
    read = np.where(gap <= 300, context - TURN, 0)
    elapsed = pd.to_timedelta(np.cumsum([0, *gaps]), "s")
    columns = {
        "contributor": name,
        "tool": "claude-code",
        "model": "claude-opus-4-8",
        "read": read,
    }
    columns |= {"write_5m": context - read}
    days = pd.date_range("2026-09-01", periods=sessions, tz="UTC")
    return pd.concat(
        pd.DataFrame(columns | {"time": day + elapsed, "session": f"{day}"})
        for day in days
    )


def test_the_counts_and_the_saving_are_those_worked_by_hand():
    # Contexts of 1 to 5 turns. The hour rescues 2 turns at the pause, and writes 3 + 5
    # in its two stretches.
    row = ensemble.tier_choice(Study(combine([user("ann", [10, 1200, 7200, 10])])))
    assert (row["pauses"], row["cold_starts"]) == (8, 16)
    assert (row["rescued"], row["written"]) == pytest.approx(
        (2 * TURN, 4 * TURN), rel=0.05
    )
    on_five_minutes, on_the_hour = 10 * 1.25 + 5 * 0.1, 8 * 2 + 7 * 0.1
    assert row["saving_1h"] == pytest.approx(
        1 - on_the_hour / on_five_minutes, abs=0.02
    )


@pytest.mark.parametrize(
    ("pauses", "hour_is_cheaper"), [(0, False), (3, True), (6, True)]
)
def test_the_rule_names_the_cheaper_lifetime_when_pauses_are_evenly_spread(
    pauses, hour_is_cheaper
):
    gaps = [*[10] * 10, 900] * pauses + [10] * 10
    row = ensemble.tier_choice(Study(combine([user("ann", gaps)])))
    assert (
        (row["pauses"] > row["cold_starts"])
        == (row["saving_1h"] > 0)
        == hour_is_cheaper
    )


def test_a_team_of_two_sees_its_own_members_however_small():
    team = ensemble.around(
        Study(combine([user("ann", [10, 900] * 30), user("bo", [10], sessions=1)]))
    )
    assert team.members[["contributor", "gaps"]].to_numpy().tolist() == [
        ["ann", 480],
        ["bo", 1],
    ]
    assert set(team.survival["contributor"]) == {"ann"}
    assert set(team.members) >= set(ensemble.public().members)


def test_one_person_sees_the_public_ensemble():
    assert ensemble.around(Study(combine([user("ann", [10])]))).label == ensemble.LABEL
