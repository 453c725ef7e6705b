"""A logged modifier always changes the price, and a label never does."""

import os
import subprocess
import sys
from datetime import UTC, datetime

import numpy as np
import pandas as pd
import pytest
from genai_prices import Usage, calc_price, data_snapshot

from cachegap.billing import on_sale, prices
from cachegap.schema import WRITES

DECEMBER = datetime(2026, 12, 15, 12, tzinfo=UTC)


def card(model, when=DECEMBER, size=1000, own=None, sums=0, **labels):
    """The rates of one request, which has a paid one beside it."""
    rows = pd.DataFrame([{"model": model, **labels}, {"model": "gpt-5"}]).astype(
        "category"
    )
    rows = rows.assign(
        time=pd.Timestamp(when).as_unit("us"), sums=sums, **dict.fromkeys(WRITES, 0)
    )
    found = prices.assign(rows, np.array([size, 1]), own or {})
    return found.cards.iloc[found.card[0]]


@pytest.mark.parametrize(
    ("model", "labels", "dollars"),
    [
        ("claude-opus-4-6", {"tier": "fast"}, 30),
        ("claude-opus-4-8", {"tier": "fast", "region": "us"}, 11),
        ("anthropic/claude-opus-4.8-fast", {}, 10),
        ("claude-opus-4.6-fast", {"tier": "fast"}, 30),
        ("anthropic/claude-opus-4.8-fast", {"provider": "openrouter"}, 10),
        ("claude-opus-4.6", {"provider": "github-copilot"}, 5),
        ("claude-opus-5@default", {"region": "us-east5"}, 5.5),
        ("us.anthropic.claude-opus-4-8", {"region": "us", "tier": "batch"}, 2.75),
        ("us.openai.gpt-6-sol", {}, 2.2),
        ("gpt-5", {"tier": "Priority", "when": datetime(2026, 1, 1, tzinfo=UTC)}, 2.5),
        (
            "gpt-5",
            {"tier": "priority (label)", "region": "us", "provider": "my-gateway"},
            1.25,
        ),
        ("gpt-5", {"tier": "gold"}, 1.25),
        ("gpt-5.5", {"region": "eu"}, 5.5),
        ("gpt-5.5", {"region": "us-east-1"}, 5),
        ("gemini-3.1-pro-preview", {"tier": "priority"}, 3.6),
        ("deepseek/deepseek-v4-pro", {"provider": "openrouter"}, 1.416),
        ("openrouter/deepseek/deepseek-v4-pro", {}, 1.416),
        ("deepseek/deepseek-v4-pro", {"provider": "openai"}, 0.66),
        ("deepseek/deepseek-r1:free", {}, 0),
        ("ollama/deepseek-r1", {}, 0),
        ("deepseek-r1:8b", {}, 0),
        ("gpt-oss-120b", {"provider": "lmstudio"}, 0),
        ("claude-sonnet-4-5", {"size": 300_000}, 6),
        ("claude-sonnet-4-5", {"size": 300_000, "sums": 1}, 3),
        ("claude-sonnet-4-5", {"sums": 1, "tier": "batch+200k - 1m"}, 3),
        ("claude-4.5-sonnet-thinking", {"provider": "cursor", "size": 300_000}, 3),
        ("mine", {"tier": "batch", "own": {"mine": {"input": 4, "output": 8}}}, 4),
    ],
)
def test_the_input_price(model, labels, dollars):
    found = card(model, **labels)
    assert (found["priced"], found["uncached"]) == (True, pytest.approx(dollars))


@pytest.mark.parametrize(
    ("model", "labels"),
    [
        ("gpt-5", {"tier": "scale (tier)"}),
        ("claude-sonnet-4-6", {"tier": "fast"}),
        ("claude-sonnet-4-6-fast", {}),
        ("deepseek-v4-pro", {"provider": "some-host"}),
    ],
)
def test_a_modifier_without_a_price_is_never_standard(model, labels):
    assert not card(model, **labels)["priced"]


def test_rates_agree_with_the_price_list_at_any_date_and_size():
    chance = np.random.default_rng(0)
    makers = ("anthropic", "openai", "google", "deepseek")
    providers = [
        each for each in data_snapshot.get_snapshot().providers if each.id in makers
    ]
    changing = [
        (each.id, model.id)
        for each in providers
        for model in each.models
        if type(model.prices) is list
    ]
    checked = 0
    for provider, model in changing * 3:
        when = datetime.fromtimestamp(chance.uniform(1.74e9, 1.81e9), UTC)
        size = int(chance.choice([1000, 200_000, 200_001, 500_000]))
        if (found := card(model, when, size, provider=provider))["priced"]:
            listed = calc_price(
                Usage(input_tokens=size),
                model,
                provider_id=provider,
                genai_request_timestamp=when,
            )
            assert found["uncached"] * size / 1e6 == pytest.approx(
                float(listed.input_price)
            ), model
            checked += 1
    assert checked > 20


def test_no_provider_is_guessed_for_a_request_without_a_model():
    assert card("unknown")[["seller", "known", "priced"]].tolist() == [0, False, False]


def test_minimum_lengths():
    names = (
        "claude-sonnet-5",
        "claude-sonnet-5-5",
        "claude-opus-4.6",
        "claude-opus-4-7",
        "gemini-2.5-pro",
        "x",
    )
    minimums = [on_sale.rules(name).minimum for name in names]
    assert minimums == [1024, 512, 4096, 2048, 2048, 512]


def test_the_list_is_loaded_only_for_what_is_not_remembered(tmp_path):
    environment = os.environ | {
        "HOME": str(tmp_path),
        "XDG_CACHE_HOME": str(tmp_path),
        "CACHEGAP_NO_CACHE": "",
    }

    def run(model):
        code = (
            "import sys; from cachegap.billing.listing import *;print('genai_prices'"
            f" in (found := listings([Offer({model!r})]), sys.modules)[1], found)"
        )
        output = subprocess.check_output(
            [sys.executable, "-c", code], env=environment, text=True
        )
        return output.split(" ", 1)

    first, second = run("gpt-5"), run("gpt-5")
    assert (first[0], second) == ("True", ["False", first[1]])
    assert run("private-name")[0] == "True"
    (stored,) = tmp_path.rglob("prices")
    assert b"private-name" not in stored.read_bytes()
    stored.write_bytes(stored.read_bytes()[:-1] + b"\1")
    assert run("gpt-5") == first
