"""An application's causes, hits and pings, against a slow simulated cache."""

import json

import numpy as np
import pandas as pd
import pytest

import applications
from applications import App
from cachegap import load
from cachegap.billing.turns import CHANGED, EXPIRY
from cachegap.policies import keepwarm
from cachegap.replay import AS_RECORDED, Replay
from cachegap.study import Study

APP = App(per_day=100, days=4, tenants=4, turn_gap=150)
ON_5M = ("5m",) * 3
RECORDED = np.array([AS_RECORDED])


def units(served):
    return 0.1 * served["read"].sum() + 1.25 * served["write_5m"].sum()


def saving(replay, rule):
    pinged = replay.cost(RECORDED, rule(replay, RECORDED))
    return 1 - pinged.sum() / replay.cost(RECORDED).sum()


@pytest.mark.parametrize("without", [(), ("prefix_tokens",)])
def test_expiry_is_what_an_everlasting_cache_would_have_read(without):
    requests = APP.requests()
    served = APP.serve(requests, ON_5M)
    # The days, squeezed into the longest lifetime.
    lasting = APP.serve(requests.assign(at=requests.index * 2.0), ("12h",) * 3)
    turns = applications.turns(served, without)
    expired = lasting["read"].sum() - served["read"].sum()
    assert turns.lost[turns.cause == EXPIRY].sum() == pytest.approx(expired, rel=0.02)
    assert not turns.lost[turns.cause == CHANGED].any()


def test_a_first_request_that_misses_a_warm_prompt_found_it_changed():
    served = APP.serve(APP.requests(), ON_5M)
    opens = ~served["session"].duplicated()
    broken = served.index[opens & (served["read"] == served["prefix_tokens"])][::3]
    served.loc[broken, "write_5m"] += served["read"]
    served.loc[broken, "read"] = 0
    turns = applications.turns(served)
    lost = turns.lost[turns.cause == CHANGED].sum()
    assert lost == served["prefix_tokens"][broken].sum() > 0


def test_reading_only_the_shared_prompt_is_no_hit():
    served = APP.serve(APP.requests(), ON_5M)
    turns = applications.turns(served, ["prefix_tokens"])
    late = ~turns.first & turns.past_lifetime
    assert (2 * turns["read"] > turns.context)[late].any()
    assert (turns.hit == ~turns.first & ~late).all()


@pytest.mark.parametrize(
    ("rule", "limit", "spacing"),
    [(keepwarm.one_ping, 1, 270), (keepwarm.opencode, 7, 240)],
)
def test_pings_warm_the_shared_prompt_for_everyone(rule, limit, spacing):
    requests = APP.requests()
    until = requests.groupby("session")["at"].shift(-1).fillna(requests["at"].max())
    pings = [
        requests.assign(at=requests["at"] + delay)[requests["at"] + delay < until]
        for delay in spacing * np.arange(1, limit + 1)
    ]
    pinged = pd.concat([requests, *pings]).sort_values("at", ignore_index=True)
    served = APP.serve(requests, ON_5M)
    truth = 1 - units(APP.serve(pinged, ON_5M)) / units(served)
    replay = Replay(applications.turns(served, ["prefix_tokens"]))
    assert saving(replay, rule) == pytest.approx(truth, rel=0.1)


def test_logged_breakpoints_replace_the_guess():
    served = APP.serve(APP.requests(), ON_5M)
    for marks, unmarked in {"prefix 5m": True, "conversation 5m": False}.items():
        turns = applications.turns(served.assign(breakpoints=marks))
        assert (Replay(turns).traffic.unmarked == unmarked).all()


def test_bill_takes_a_length_that_the_log_cannot_show(cli, tmp_path):
    app = App(tenants=1, tenant_tokens=0, days=0.1, turns=1, fixed_turns=True)
    requests = app.requests()
    served = app.serve(requests.assign(at=requests.index * 600.0), ON_5M)
    log = tmp_path / "log.csv"
    applications.table(served, ["prefix", "prefix_tokens"]).to_csv(log, index=False)
    printed = cli("bill", log, "--json", "--shared-tokens", app.shared).stdout
    expired = json.loads(printed)["causes"][EXPIRY]["tokens"]
    assert expired == app.shared * (len(served) - 1)


def test_the_quiet_application_agrees_with_its_own_simulation(shared):
    study = Study(load(shared / "apps" / "quiet-on-5m.csv"))
    assert study.bill.causes["extra"][:2].tolist() == pytest.approx([5.32, 27.35], 0.1)
    rules = (keepwarm.aider, keepwarm.opencode, keepwarm.one_ping)
    savings = [saving(study.replay, rule) for rule in rules]
    assert savings == pytest.approx([-0.083, -0.178, 0.059], rel=0.1)
