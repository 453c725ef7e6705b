"""Prefixes shared across conversations, against applications really served under each
layout.
"""

import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import applications
import tiny
from applications import OFF, App
from cachegap import tiers
from cachegap.billing.turns import Turns
from cachegap.errors import InputError
from cachegap.policies import layouts
from cachegap.replay import AS_RECORDED, Replay
from cachegap.sources import load
from cases import in_turn

SHAPES = {
    "usual": App(),
    "one turn": App(turns=1, per_day=300),
    "many tenants": App(tenants=200, per_day=300),
    "bursts": App(burst=8),
    "all at once": App(burst=10, burst_seconds=0.5, turns=1),
    "rare": App(per_day=8, days=60),
    "slow replies": App(turn_gap=900, turns=5, per_day=60),
    "one prefix": App(tenants=1, tenant_tokens=0),
    "two models": App(models=("claude-sonnet-4-6", "claude-haiku-4-5"), shared=3008),
    "opening under the minimum": App(shared=640),
    "prompts under the minimum": App(shared=320, tenant_tokens=100, turn_tokens=300),
    "OpenAI": App(models=("gpt-5.6",), per_day=40, days=15),
}
LOGGED_WITH = [
    ("5m",) * 3,
    ("1h",) * 3,
    ("1h", "1h", "5m"),
    ("5m", "5m", None),
    ("1h", "1h", None),
]


def choice_of(turns, shared_tokens=None):
    (found,) = layouts.applications(Replay(turns, shared_tokens))
    return found.choice


def worst_error(app, choice):
    """How far any layout's replayed bill is from that of serving the requests so."""
    errors = []
    for layout, cost in choice.costs.items():
        lifetimes = tuple(tier and tier.name for tier in layout)
        errors.append(cost.sum() / applications.dollars(app, lifetimes) - 1)
    return np.abs(errors).max()


@pytest.mark.parametrize("shape", SHAPES)
def test_every_layout_of_a_log_without_caching_is_exact(shape):
    app = SHAPES[shape]
    requests = app.requests()
    choice = choice_of(applications.turns(app.serve(requests, OFF)), app.shared)
    assert worst_error(app, choice) < 1e-9


@pytest.mark.parametrize(
    ("shape", "logged_with"),
    in_turn(["usual", "one turn", "bursts", "slow replies"], LOGGED_WITH * 2),
    ids=str,
)
def test_the_lengths_are_learnt_from_what_first_requests_read(shape, logged_with):
    app = SHAPES[shape]
    requests = app.requests()
    turns = applications.turns(
        app.serve(requests, logged_with), without=["prefix_tokens"]
    )
    choice = choice_of(turns)
    assert choice.ends[0] == app.shared
    # These entries expire on the dot, where the replay gives them the usual grace.
    assert worst_error(app, choice) < 0.035


@pytest.mark.parametrize(
    "logged_with", [(None, None, "5m"), ("1h", None, None), ("1h", "5m", "5m")], ids=str
)
def test_stated_layers_that_had_no_breakpoint_are_given_one(logged_with):
    app = App()
    requests = app.requests()
    replay = Replay(applications.turns(app.serve(requests, logged_with)), app.shared)
    (found,) = layouts.applications(replay)
    assert worst_error(app, found.choice) < 0.03
    assert replay.cost(np.array([AS_RECORDED])).sum() == pytest.approx(
        replay.turns.cost.sum()
    )


def test_a_log_in_which_caching_was_turned_on_and_then_lengthened():
    app = App(days=9)
    requests = app.requests()
    period = requests.groupby("session")["at"].transform("min") // (3 * 86400)
    served = [
        app.serve(requests, each)[period == no]
        for no, each in enumerate([OFF, *LOGGED_WITH[:2]])
    ]
    turns = applications.turns(pd.concat(served).fillna(0), without=["prefix_tokens"])
    assert worst_error(app, choice_of(turns)) < 0.03


def test_one_lifetime_on_everything_is_the_sum_of_its_layers():
    app = SHAPES["two models"]
    replay = Replay(applications.turns(app.serve(app.requests(), ("5m",) * 3)))
    for tier in (tiers.FIVE_MINUTES, tiers.ONE_HOUR):
        whole = replay.cost(np.array([tiers.TIERS.index(tier)])).sum()
        assert replay.layer_costs(tier).sum() == pytest.approx(whole)


def test_requests_without_sessions_are_not_taken_for_one_conversation():
    app = App(turns=1, tenants=1, tenant_tokens=0)
    requests = app.requests()
    turns = applications.turns(
        app.serve(requests, OFF), without=["session", "prefix", "prefix_tokens"]
    )
    assert worst_error(app, choice_of(turns, app.shared)) < 1e-9
    (unknown,) = layouts.applications(Replay(turns))
    assert (unknown.choice.best.name, unknown.if_shared.best.name) == (
        "none",
        "prefix 1h only",
    )


@pytest.mark.parametrize("without", [[], ["session"]])
def test_block_hashes_give_the_nested_prefixes(without):
    app = App(days=2, per_day=300)
    requests = app.requests()
    served = app.serve(requests, OFF).assign(hash_ids=app.hashes(requests))
    choice = choice_of(
        applications.turns(served, without=["prefix", "prefix_tokens", *without])
    )
    assert choice.ends[0] == app.shared
    assert worst_error(app, choice) < 0.05


def test_a_prefix_is_shared_only_as_far_as_the_last_request_had_it():
    rows = [
        {"at": no, "session": str(no), "prefix_tokens": length, "uncached": 9000}
        for no, length in enumerate((5000, 8000, 6000))
    ]
    replay = Replay(tiny.turns(*rows, prefix="a"))
    assert replay.unread(np.array([1])).tolist() == [9000, 4000, 3000]


def test_a_prompt_shorter_than_the_shared_part_neither_reads_nor_warms_it():
    rows = [
        {"at": at, "session": str(at), "uncached": size}
        for at, size in ((0, 9000), (250, 2000), (500, 9000))
    ]
    assert Replay(tiny.turns(*rows), 8000).unread(np.array([1])).tolist() == [
        9000,
        2000,
        9000,
    ]
    with pytest.raises(InputError, match="80,000"):
        Replay(tiny.turns(*rows), 80_000)


def test_the_reference_applications(shared):
    for name, expected in json.loads(
        (shared / "apps/expected.json").read_text()
    ).items():
        turns = Turns.of(load(shared / "apps" / name).requests)
        choice = choice_of(turns, None if name == "quiet-on-5m.csv" else 8000)
        ratios = {layout.name: choice.ratio(layout) for layout in choice.costs}
        assert {key: ratios[key] for key in expected} == pytest.approx(
            expected, rel=0.005
        ), name
        assert choice.ratio(choice.best) < 1.005 * min(expected.values())


def test_the_reference_trace(shared, cli):
    report = json.loads(
        cli(
            "advise",
            shared / "traces/mooncake-conversation.jsonl",
            "--unit",
            "ms",
            "--json",
        ).stdout
    )
    ratios = {policy["name"]: policy["cost_ratio"] for policy in report["policies"]}
    assert (ratios["5m"], ratios["1h"]) == pytest.approx((0.9128, 1.2906), abs=1e-4)


ODD_ROWS = st.fixed_dictionaries(
    {
        "at": st.integers(0, 9000),
        "session": st.sampled_from(["a", "b", "all"]),
        "ping": st.booleans(),
    }
    | {
        "uncached": st.integers(1, 6000),
        "model": st.sampled_from(["claude-haiku-4-5", "gpt-5.6", "mine"]),
    },
    optional={"prefix": st.sampled_from("pq"), "prefix_tokens": st.integers(0, 9000)}
    | {"hash_ids": st.sampled_from(["1", "1 2", "1 3 4", "2 2", " "])}
    | {name: st.integers(0, 6000) for name in ("read", "write_5m", "write_1h")},
)


@pytest.mark.filterwarnings("error::RuntimeWarning")
@settings(max_examples=15)
@given(st.lists(ODD_ROWS, min_size=2, max_size=20), st.sampled_from([None, 1]))
def test_labels_that_contradict_each_other_still_give_a_possible_bill(
    rows, shared_tokens
):
    turns = tiny.turns(*rows)
    replay = Replay(turns, shared_tokens)
    assert replay.cost(
        np.full(len(replay.lanes["tool"]), AS_RECORDED)
    ).sum() == pytest.approx(turns.cost.sum())
    for found in layouts.applications(replay):
        assert all(
            0.09 < found.choice.ratio(each) < 2.51 for each in found.choice.costs
        )
