"""What the first page rests on: the members' profiles, and the rule of thumb."""

import re

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from cachegap.research import ensemble
from cachegap.resources import ROOT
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


def test_a_person_counts_once_however_many_agents_they_use():
    people = ["ann", "bo", "cy", "di", "ed"]
    once = pd.Series([0.9, 0.1, 0.2, 0.3, 0.5], people)
    repeated = pd.concat([once, *[once[["ann"]]] * 20])
    assert ensemble.over_people(repeated) == pytest.approx(ensemble.over_people(once))
    assert ensemble.over_people(repeated)["value"] == pytest.approx(0.4)


def test_six_right_of_six_is_not_certainty():
    share = ensemble.over_people(pd.Series(True, list("abcdef")))
    wilson = stats.binomtest(6, 6).proportion_ci(method="wilson")
    assert (share["low"], share["high"]) == pytest.approx(wilson, abs=1e-4)


def test_intervals_over_a_few_people_cover_the_true_mean():
    random = np.random.default_rng(0)
    samples = (pd.Series(random.normal(0.8, 0.05, 7)) for _ in range(200))
    intervals = pd.DataFrame(map(ensemble.over_people, samples))
    assert ((intervals["low"] < 0.8) & (intervals["high"] > 0.8)).mean() > 0.9


def test_the_headlines_of_two_people_are_those_worked_by_hand():
    team = [user("ann", [10, 900] * 30), user("bo", [10] * 3)]
    members = ensemble.measure(Study(combine(team))).members
    regrets = {"contributor": "ann", "advice": [0.0, 0.02], "never": [0.3, 0.0]}
    headlines = ensemble.headlines(members, pd.DataFrame(regrets))
    expected = {
        "rule_is_right": (2, 1),
        "five_minutes_is_right": (2, 0.5),
        "regret_of_advice": (1, 0.01),
        "regret_of_never_changing": (1, 0.15),
    }
    for name, row in expected.items():
        assert tuple(headlines.loc[name, ["people", "value"]]) == pytest.approx(row)
    assert headlines["people"]["caching_saves"] == 1
    assert headlines["people"]["hour_loses_on_subagents"] == 0


@pytest.mark.parametrize(("column", "sample"), list(enumerate(ensemble.SAMPLES, 2)))
def test_the_readme_has_the_measured_figures(column, sample):
    readme = (ROOT / "README.md").read_text("utf-8")
    _, _, *lines = re.search(r"(?s)\| Finding.*?(?=\n\n)", readme)[0].splitlines()
    headlines = ensemble.public_headlines()[sample]
    for line, row in zip(lines, headlines.itertuples(), strict=True):
        cell = line.split("|")[column]
        printed = [float(number) for number in re.findall(r"[\d.]+", cell)]
        bounds = [] if np.isnan(row.low) else [100 * max(row.low, 0), 100 * row.high]
        if " of " in cell:
            counts = [row.value * row.people, row.people]
            assert printed == pytest.approx(counts + bounds, abs=0.5)
        else:
            expected = [100 * row.value, *bounds, row.people]
            assert printed == pytest.approx(expected, abs=0.05)


def test_the_readme_has_the_range_of_savings():
    regular = ensemble.both("members").query(f"gaps >= {ensemble.MIN_GAPS}")
    saved = 1 - regular["f"]
    readme = (ROOT / "README.md").read_text("utf-8")
    assert f"{saved.min():.0%} to {saved.max():.0%}" in readme
    assert f"{regular['contributor'].nunique()} regular users" in readme
