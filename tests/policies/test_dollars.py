"""The advice's dollars are real ones, for stated days."""

from dataclasses import replace
from datetime import UTC, timedelta

import pytest

import cachegap
from cachegap.billing import bill as billing
from cachegap.study import Study
from habits import bill, habit, study

DAY, PRICE = 86_400, 5e-6
ANN = habit(1500, sessions=45, contributor="ann", output=300)
BOB = habit(20, "1h", sessions=3, start=40 * DAY, contributor="bob", output=300)
# Cy left before the team's last 30 days began.
CY = habit(1500, sessions=10, start=1, step=20_000, contributor="cy", output=300)


def test_a_saving_is_that_of_really_changing_for_the_last_30_days():
    def pause(no):
        return 1500 if no % 2 or no < 15 else 20

    paid, changed = habit(pause, sessions=45), habit(pause, "1h", sessions=45)
    (action,) = study(paid).advice.actions
    truth = bill(paid[15 * 30 :]) - bill(changed[15 * 30 :])
    assert action.monthly_saving == pytest.approx(truth, rel=0.05)
    assert action.low < truth < action.high


def test_a_short_log_has_its_real_dollars_and_a_rate_by_whole_days():
    advice = study(BOB).advice
    (action,) = advice.actions
    truth = bill(BOB) - bill(habit(20, sessions=3))
    assert action.worth.dollars[0] == pytest.approx(truth)
    assert action.monthly_saving == pytest.approx(10 * truth)
    assert advice.ledger.spent().input == pytest.approx(bill(BOB))


def test_an_applications_rate_is_by_the_time_that_passed():
    rows = [{"at": 60 * no, "session": str(no), "uncached": 9000} for no in range(61)]
    assert study(rows).advice.monthly["input"] == pytest.approx(720 * bill(rows))


def assert_equal_to_the_bill(team):
    ledger = team.advice.ledger
    assert ledger.month().until - ledger.month().since == timedelta(29)
    for spent in (ledger.spent(), ledger.month()):
        days = {"since": spent.since, "until": spent.until, "zone": UTC}
        total = billing.compute(team.turns, team.data.totals, **days).total
        assert spent.paid == pytest.approx(total["cost"])
        assert spent.hit_rate == pytest.approx(1 - total["miss_rate"])
    assert team.advice.monthly["paid"] == pytest.approx(total["cost"])


def assert_alike_in_company(team):
    def savings(advice, person):
        own = [action for action in advice.actions if action.contributor == person]
        return {(a.agent, a.label): a.monthly_saving for a in own}

    rows = team.data.requests
    assert team.advice.actions
    for person, own in rows.groupby("contributor", observed=True):
        alone = Study(replace(team.data, requests=own.reset_index(drop=True)))
        assert savings(team.advice, person) == pytest.approx(
            savings(alone.advice, person)
        )


def test_a_made_up_team():
    team = study(ANN + BOB + CY)
    assert_equal_to_the_bill(team)
    assert_alike_in_company(team)


def test_a_real_team(shared):
    team = Study(cachegap.load(shared / "data/replication.parquet"))
    assert_equal_to_the_bill(team)
    assert_alike_in_company(team)


def test_a_teams_total_has_only_what_falls_in_its_last_30_days():
    ann, bob = (study(rows).advice.actions[0].worth.dollars[0] for rows in (ANN, BOB))
    assert study(CY).advice.actions
    assert study(ANN + BOB + CY).advice.total == pytest.approx(ann + bob)


@pytest.mark.parametrize("tier", ["5m", "1h"])
def test_savings_together_never_exceed_what_could_be_saved(tier):
    # A clock in the prompt: every request writes everything, and reads nothing.
    rows = [
        row
        | {"read": 0, f"write_{tier}": row["read"] + row[f"write_{tier}"]}
        | {"prefix_version": str(no), "prefix_tokens": 15_000}
        for no, row in enumerate(habit(20, tier, tool="api"))
    ]
    advice = study(rows).advice
    all_read = 0.1 * PRICE * sum(row[f"write_{tier}"] for row in rows)
    could = advice.ledger.month().monthly(bill(rows) - all_read)
    assert 0 < sum(action.monthly_saving for action in advice.actions) <= could
    assert advice.total <= could
