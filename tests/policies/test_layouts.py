"""The layout that is advised, from a log or from a description, and its wording."""

import json

import numpy as np
import pytest

import applications
from applications import OFF, App
from cachegap import tiers
from cachegap.advice import layout
from cachegap.billing import on_sale
from cachegap.policies import layouts, planning
from cachegap.replay import Replay
from cachegap.reports import plan
from cachegap.study import Study
from cachegap.table import assemble

ONE_TURN = App(turns=1, per_day=300)
SONNET = "claude-sonnet-4-6"
UNSAID = ["prefix", "prefix_tokens"]


def advice(app, logged_with=OFF, shared_tokens=None, without=(), **columns):
    served = app.serve(app.requests(), logged_with).assign(**columns)
    return Study(
        assemble([applications.table(served, without)]), shared_tokens=shared_tokens
    ).advice


def verdict(*arguments, **options):
    (found,) = advice(*arguments, **options).verdicts
    return found


def test_layouts_keep_to_each_sellers_rules():
    def names(model, ends):
        return {each.name for each in layouts.allowed(on_sale.rules(model), ends)}

    for each in layouts.allowed(on_sale.rules(SONNET), (2000, 4000)):
        lifetimes = [tier.lifetime if tier else 0 for tier in each]
        assert lifetimes == sorted(lifetimes, reverse=True)
    assert len(names(SONNET, (2000, 4000))) == 10
    assert len(names("gpt-5.6", (2000, 4000))) == 10
    assert names("gemini-4-argon", (8000, 8000)) == {"automatic"}
    assert not [name for name in names(SONNET, (500, 4000)) if "shared" in name]
    assert names(SONNET, (500, 900)) == {"none", "5m", "1h"}


def test_single_questions_get_an_hour_on_the_prefix_and_no_write_for_the_question():
    found = advice(ONE_TURN, shared_tokens=ONE_TURN.shared)
    (action,), requests = found.actions, ONE_TURN.requests()
    assert found.verdicts[0].recommended == "prefix 1h only"
    steps = " ".join(action.steps)
    assert '"ttl": "1h"' in steps
    assert [place in steps for place in layout.PLACES] == [True, True, False]
    before, after = (
        applications.turns(ONE_TURN.serve(requests, each))
        for each in (OFF, ("1h", "1h", None))
    )
    saved = 1 - after.cost.sum() / before.cost.sum()
    assert action.low < action.monthly_saving < action.high
    assert found.oracle <= found.table["cost_ratio"]["prefix 1h only"]
    assert action.monthly_saving == pytest.approx(saved * found.monthly["input"])


@pytest.mark.parametrize(
    ("app", "logged_with"),
    [(ONE_TURN, ("1h", "1h", None)), (App(), ("1h", "1h", "5m"))],
)
def test_someone_who_followed_the_advice_is_told_to_stay(app, logged_with):
    found = verdict(app, logged_with, without=["prefix_tokens"])
    assert (found.change, found.settings) == (False, ())
    assert found.saving == pytest.approx(0, abs=0.005)


def test_where_nothing_shows_what_is_shared_both_answers_are_given():
    found = verdict(ONE_TURN, without=UNSAID)
    assert found.low == pytest.approx(0, abs=1e-9) and found.high > 0
    said = " ".join(found.sentences)
    assert "--shared-tokens" in said
    assert layout.words(layouts.Breakpoints(*OFF)) in said
    assert verdict(ONE_TURN, shared_tokens=0, without=UNSAID).candidate == "none"
    assert "prefix_tokens" in " ".join(
        verdict(ONE_TURN, without=["prefix_tokens"]).sentences
    )


@pytest.mark.parametrize(
    ("model", "unlogged"), [(SONNET, False), ("gpt-5", True), ("unknown", True)]
)
def test_the_intervals_of_both_lifetimes_span_both_answers(model, unlogged):
    open_, *told = (
        advice(
            ONE_TURN,
            shared_tokens=shared,
            without=UNSAID,
            model=model,
            cache_unlogged=unlogged,
        ).table
        for shared in (None, 0, ONE_TURN.shared)
    )
    for table in told:
        assert all(
            open_["low"][name] - 1e-9
            <= table["cost_ratio"][name]
            <= open_["high"][name] + 1e-9
            for name in ("5m", "1h")
        )


def test_a_breakpoint_only_at_the_end_does_not_show_that_nothing_is_shared():
    assert (
        verdict(ONE_TURN, (None, None, "5m"), without=UNSAID).recommended
        == "prefix 1h only"
    )


def test_a_prefix_under_the_minimum_gets_no_breakpoint():
    app = App(
        models=("claude-haiku-4-5",), shared=3000, tenants=1, tenant_tokens=0, turns=1
    )
    found = advice(app, shared_tokens=3000)
    assert found.verdicts[0].candidate == "none"
    assert "4,096" in " ".join(found.verdicts[0].sentences)
    assert found.applications[0].choice.elsewhere[0].ratio() < 0.5


def test_another_providers_ratio_is_that_of_serving_the_traffic_there():
    here, there = (
        advice(app, shared_tokens=app.shared).applications[0].choice
        for app in (App(), App(models=("gpt-5.6",)))
    )
    assert (here.elsewhere[0].best, here.elsewhere[0].ratio()) == (
        there.best,
        pytest.approx(there.ratio()),
    )
    assert "prompt_cache_options" in layout.steps(there)[
        1
    ] and "cache_control" not in " ".join(layout.steps(there))


def test_a_layer_under_another_providers_minimum_is_still_paid_for_there():
    app = App(models=("claude-opus-5",), shared=600)
    openai, _ = advice(app, shared_tokens=600).applications[0].choice.elsewhere
    assert openai.costs[layouts.Breakpoints(*OFF)] == pytest.approx(openai.plain)
    there = (
        advice(App(models=("gpt-5.6",), shared=600), shared_tokens=600)
        .applications[0]
        .choice
    )
    assert [*map(openai.ratio, there.costs)] == pytest.approx(
        [*map(there.ratio, there.costs)]
    )


def test_a_log_without_cache_counts_gets_a_layout_only_if_it_says_what_is_shared():
    (told,), (truth,) = (
        advice(ONE_TURN, cache_unlogged=unlogged).actions for unlogged in (True, False)
    )
    assert (told.steps, told.monthly_saving) == (truth.steps, truth.monthly_saving)
    # Only one of them has to own up to assuming that caching was off.
    assert len(told.reason) > len(truth.reason)
    assert advice(ONE_TURN, without=UNSAID, cache_unlogged=True).actions == ()


@pytest.mark.parametrize("model", ["unknown", "my-own-model", "gpt-5"])
def test_no_fields_are_given_for_an_unknown_model_or_an_automatic_cache(model):
    found = advice(ONE_TURN, model=model)
    assert (found.actions, found.verdicts[0].settings) == ((), ())


def test_prefixes_that_the_log_does_not_name_are_pointed_out():
    told = (
        verdict(App(), ("5m",) * 3, without=without).sentences
        for without in (UNSAID, ["prefix_tokens"])
    )
    assert [layout.DOUBTS["unlabelled"] in each for each in told] == [True, False]


@pytest.mark.parametrize("logged_with", [OFF, ("5m",) * 3])
def test_requests_that_start_together_are_told_to_send_one_first(logged_with):
    found = verdict(App(burst=20, burst_seconds=0.5, turns=1, per_day=40), logged_with)
    assert found.candidate == "none" and layout.DOUBTS["together"] in found.sentences


def test_an_agent_gets_no_layout():
    assert advice(ONE_TURN, without=UNSAID, tool="claude-code").applications == []


@pytest.mark.parametrize(
    "shape",
    [
        {"per_day": 40, "turns": 1},
        {"per_day": 10, "turns": 4, "turn_gap": 400},
        {"per_day": 100, "turns": 2, "tenants": 12, "tenant_tokens": 5000},
        {"per_day": 30, "turns": 5, "shared": 500, "turn_tokens": 300},
        {"per_day": 4, "turns": 2, "models": ("gpt-5.6",)},
    ],
    ids=str,
)
def test_a_plan_agrees_with_the_replay_of_such_traffic(shape):
    usual = {"tenants": 1, "tenant_tokens": 0, "skew": 0, "fixed_turns": True}
    app = App(days=3000 / shape["per_day"], **usual | shape)
    sizes = (
        app.shared,
        app.turns,
        app.turn_tokens,
        app.turn_gap,
        app.tenants,
        app.tenant_tokens,
    )
    planned = planning.plan(
        planning.Described(app.per_day * app.turns / 86400, *sizes), app.models[0]
    )
    (logged,) = layouts.applications(
        Replay(applications.turns(app.serve(app.requests(), OFF)), app.shared)
    )
    assert planned.best == logged.choice.best
    assert [*map(planned.ratio, planned.costs)] == pytest.approx(
        [*map(logged.choice.ratio, planned.costs)], rel=0.04
    )


def test_the_break_even_gaps_are_where_simulated_arrivals_cost_as_much_as_no_cache():
    for tier, minutes in ((tiers.FIVE_MINUTES, 20), (tiers.ONE_HOUR, 80)):
        gaps = np.random.default_rng(0).exponential(
            planning.break_even_gap(tier), 200_000
        )
        assert np.where(gaps > tier.lifetime, tier.write, 0.1).mean() == pytest.approx(
            1, abs=0.005
        )
        assert round(gaps.mean() / 60) == minutes


def test_the_plan_command(cli):
    described = ("--prefix-tokens", 9500, "--model", "claude-sonnet-4-6")
    report = json.loads(cli("plan", "--rate", "1000/day", *described, "--json").stdout)
    # 30,000 requests of 10,000 tokens at $3 a million; the prefix is always read, at a
    # tenth.
    assert (report["monthly_uncached"], report["monthly_cost"]) == pytest.approx(
        (900, 130.5)
    )
    assert (report["pays"], report["recommended"], report["warnings"]) == (
        True,
        "prefix 1h only",
        [],
    )
    rare = ("plan", "--rate", "2/day", *described)
    assert not json.loads(cli(*rare, "--json").stdout)["pays"]
    assert "$1.80" in cli(*rare).stdout.splitlines()[0]
    for wrong, cause in (
        (("--rate", "300"), "300/day"),
        (("--rate", "5/ms"), "300/day"),
        (("--rate", "5/h", "--tenants", 9), "--tenant-tokens"),
        (("--rate", "1/h", "--model", "mine"), "--prices"),
    ):
        refused = cli("plan", *described, *wrong)
        assert refused.exit_code == 2 and cause in refused.stderr


@pytest.mark.parametrize(
    "rate",
    [
        "120/hour",
        "2/min",
        "2 per minute",
        "2880/d",
        "2,880 a day",
        "86400/month",
        "2 rpm",
        "86.4k requests a month",
    ],
)
def test_rates_as_people_write_them(rate):
    assert plan.per_second(rate) == pytest.approx(1 / 30)
