"""A provider that is sent the printed fields charges what was promised."""

import json
import os
from dataclasses import replace
from itertools import product

import pytest

import applications
import provider
from applications import App
from cachegap import tiers
from cachegap.advice import layout
from cachegap.billing import on_sale, prices
from cachegap.policies import PLAIN
from cachegap.replay import Replay
from provider import Anthropic, Automatic, Bedrock, Gemini, Nova, OpenAI

CLAUDE, GPT = ("5m", "1h"), ("30m", "12h")
SONNET_4 = "us.anthropic.claude-sonnet-4-20250514-v1:0"
# Dollars for a million input tokens, and the provider's rules.
HOSTS = {
    "claude-sonnet-4-6": (3, Anthropic(1024, CLAUDE)),
    "claude-haiku-4-5": (1, Anthropic(4096, CLAUDE)),
    "global.anthropic.claude-opus-4-7": (5, Bedrock(4096, CLAUDE)),
    SONNET_4: (3, Bedrock(1024)),
    "us.amazon.nova-pro-v1:0": (0.8, Nova(1024, read=0.25)),
    "gpt-5.6-sol": (5, OpenAI(1024, GPT)),
    "global.openai.gpt-5.6-sol": (5, OpenAI(1024, ("30m",))),
    "gpt-5.5": (5, Automatic(1024, ("24h",))),
    "gpt-5": (1.25, Automatic(1024, ("24h", "in_memory"))),
    "gpt-4o": (2.5, Automatic(1024, read=0.5)),
    "gemini-3.1-pro-preview": (2, Gemini(4096, storage=4.5 / 2)),
}
EVEN = {"skew": 0, "fixed_turns": True, "burst_seconds": 0}
ALONE = {"tenants": 1, "tenant_tokens": 0} | EVEN
APPS = {
    "questions": App(150, 30, shared=30_016, turns=1, **ALONE),
    "chats": App(150, 4, shared=3072, turns=8, turn_tokens=2048, **ALONE),
    "quiet": App(10, 200, shared=8064, turns=3, **ALONE),
    "tenants": App(200, 10, tenants=4, tenant_tokens=9984, turns=2, **EVEN),
}


def charged(model, app, steps):
    """The provider's bill for `app`, over its bill without caching."""
    host = replace(HOSTS[model][1], expires={})
    host.seconds = app.days * 86400
    requests = app.requests()
    sent = provider.follow(steps, requests, app.shared)
    return sum(map(host.charge, sent)) / requests["size"].sum()


def planned(cli, model, app):
    options = {
        "--rate": f"{app.per_day * app.turns}/day",
        "--shared-tokens": app.shared,
        "--turns": app.turns,
        "--turn-tokens": app.turn_tokens,
        "--turn-gap": app.turn_gap,
        "--tenants": app.tenants,
        "--tenant-tokens": app.tenant_tokens,
    }
    words = [word for option in options.items() for word in option]
    return json.loads(cli("plan", "--model", model, *words, "--json").stdout)


def uncached_log(model, app):
    requests = app.requests().assign(model=model)
    return requests.assign(uncached=requests["size"], read=0)


# Every kind of provider meets every application, and every model meets one.
ONE_OF_A_KIND = {type(host): model for model, (_, host) in reversed(HOSTS.items())}
PLANS = {*product(ONE_OF_A_KIND.values(), APPS), *product(HOSTS, ["chats"])}


@pytest.mark.parametrize(("model", "name"), sorted(PLANS))
def test_a_plans_steps_cost_what_it_says(cli, model, name):
    app = APPS[name]
    report = planned(cli, model, app)
    ratio = charged(model, app, report["steps"])
    tokens = app.requests()["size"].sum() * 30 / app.days
    assert ratio == pytest.approx(report["cost_ratio"], rel=0.05)
    assert ratio * tokens * HOSTS[model][0] / 1e6 == pytest.approx(
        report["monthly_cost"], rel=0.05
    )


@pytest.mark.parametrize("model", HOSTS)
def test_the_steps_for_a_log_cost_what_advise_says(cli, tmp_path, model):
    # Tenants of unequal size and weight, and conversations of any length.
    app = App(per_day=200, days=3, shared=20_096, tenants=3)
    applications.table(uncached_log(model, app)).to_csv(
        tmp_path / "log.csv", index=False
    )
    options = ("--shared-tokens", app.shared, "--json")
    (advised,) = json.loads(cli("advise", tmp_path / "log.csv", *options).stdout)[
        "layouts"
    ]
    assert charged(model, app, advised["steps"]) == pytest.approx(
        advised["cost_ratio"], rel=0.05
    )


def test_explicit_mode_would_never_read_a_conversation():
    steps = [
        'Send `"prompt_cache_options": {"mode": "explicit"}`.',
        'Put `"prompt_cache_breakpoint": {"mode": "explicit"}` on the latest message.',
    ]
    assert charged("gpt-5.6-sol", APPS["chats"], steps) == pytest.approx(1.25)


@pytest.mark.parametrize("model", HOSTS)
def test_only_a_lifetime_that_the_host_takes_can_be_set(model):
    app = App(per_day=20, days=2, shared=8064, **ALONE)
    replay = Replay(
        applications.turns(uncached_log(model, app), ["prefix", "prefix_tokens"])
    )
    (rules,) = replay.lanes["rules"]
    host = HOSTS[model][1]
    sold = {*host.ttls, *["5m"] * (type(host) is Bedrock)} & provider.SECONDS.keys()
    settable = [
        tier for tier in tiers.PAID if PLAIN[tier.name].reach(replay)[0] == "settable"
    ]
    assert {tier.name for tier in settable} == sold
    for tier in settable:
        # The user's one breakpoint is on the latest message.
        steps = [
            f"{step} (latest message)" for step in layout.lifetime_steps(tier, rules)
        ]
        promised = PLAIN[tier.name].cost(replay).sum() / replay.plain.sum()
        assert charged(model, app, steps) == pytest.approx(promised, rel=0.05)


@pytest.mark.parametrize(
    ("command", "dollars"),
    [
        ("gpt-5.6-sol 2000/day 3000 --turns 12 --turn-tokens 2000", 1171),
        ("gpt-5.5 100/day 20000", 71),
        ("gemini-3.1-pro-preview 100/day 200000", 894),
    ],
)
def test_plans_that_were_worked_out_by_hand(cli, command, dollars):
    model, rate, shared, *rest = command.split()
    described = ("--model", model, "--rate", rate, "--shared-tokens", shared, *rest)
    assert (
        round(json.loads(cli("plan", *described, "--json").stdout)["monthly_cost"])
        == dollars
    )


def test_a_plan_opens_with_a_short_prefix_and_refuses_a_huge_one(cli):
    plan = ("plan", "--rate", "1000/day", "--turns", 8, "--model")
    opening = cli(*plan, "claude-haiku-4-5", "--shared-tokens", 3000).stdout
    assert "4,096" in opening.splitlines()[0]
    for model, size in (
        ("claude-haiku-4-5", 199_000),
        ("gemini-3.1-pro-preview", 5_000_000),
    ):
        assert cli(*plan, model, "--shared-tokens", size).exit_code == 2


def test_bedrock_has_its_own_minimum():
    assert [on_sale.rules("claude-opus-4-7", host).minimum for host in ("", "aws")] == [
        2048,
        4096,
    ]


def test_an_old_price_list_is_pointed_out(monkeypatch):
    import genai_prices

    written = os.stat(genai_prices.__file__).st_mtime
    monkeypatch.setattr(prices.time, "time", lambda: written + 90.5 * 86400)
    assert prices.age_note() is None
    monkeypatch.setattr(prices.time, "time", lambda: written + 91.5 * 86400)
    assert "91" in prices.age_note()
