"""The same calls give the same tokens, or the same refusal, as an API log and as a table."""

import json

import pandas as pd
import pytest

from cachegap import InputError, load
from cachegap.schema import TOKENS
from sample_logs import iso, save

CHAT = {
    "prompt_tokens": 900,
    "completion_tokens": 50,
    "prompt_tokens_details": {"cached_tokens": 800},
}
RIGHT = {"uncached": 100, "read": 800, "output": 50}
CLAUDE = {"input_tokens": 900, "cache_read_input_tokens": 800, "output_tokens": 50}
BARE = {"prompt_tokens": 900, "completion_tokens": 50}
LITELLM = {
    "call_type": "completion",
    "startTime": iso(0),
    **BARE,
    "metadata": {"usage_object": CHAT},
}


@pytest.fixture(params=["log", "flat table", "table with JSON cells"])
def read(request, tmp_path):
    def read(*calls):
        records = [
            {"time": iso(n), "session": "s"} | call for n, call in enumerate(calls)
        ]
        if request.param == "log":
            return load(save(tmp_path / "log.jsonl", records)).requests
        frame = (
            pd.json_normalize(records)
            if request.param == "flat table"
            else pd.DataFrame(records)
        )
        cells = frame.map(
            lambda cell: json.dumps(cell) if isinstance(cell, dict | list) else cell
        )
        cells.to_csv(tmp_path / "table.csv", index=False)
        return load(tmp_path / "table.csv").requests

    return read


def sums(requests):
    return {name: requests[name].sum() for name in TOKENS if requests[name].any()}


@pytest.mark.parametrize(
    "call",
    [
        {"usage": BARE, "tags": [{"key": "cached_tokens", "value": 800}]},
        {"usage": BARE | {"details": [{"type": "cache_read", "count": 800}]}},
        {
            "usage": CHAT,
            "cache_hit": True,
            "access_token": "123456",
            "prompt_cache_retention": "24h",
        },
        {
            "usage": CHAT,
            "headers": {"x-ratelimit-reset-tokens": "6m0s"},
            "cache_breakpoints": 2,
        },
        {
            "usage": CHAT,
            "prompt": '{"input_tokens": 7}',
            "diagnostics": {"cache_missed_input_tokens": 7},
        },
        {
            "usageDetails": {
                "input": 100,
                "input_cached_tokens": 800,
                "output": 30,
                "output_reasoning_tokens": 20,
                "total": 950,
            }
        },
    ],
)
def test_counts_are_found_and_other_numbers_left(read, call):
    assert sums(read(call)) == RIGHT


@pytest.mark.parametrize(
    ("call", "named"),
    [
        (
            {"usage": BARE | {"prompt_tokens_details": "Details(cached_tokens=800)"}},
            "cached_tokens",
        ),
        (
            {"usage": BARE, "metadata": "usage: " + json.dumps({"cached_tokens": 800})},
            "cached_tokens",
        ),
        ({"usage": BARE, "headers": {"acme-warm-tokens": "800"}}, "acme-warm-tokens"),
        (
            {
                "usage": (
                    BARE
                    | {
                        "promptTokensDetails": [
                            {"modality": "AUDIO", "tokenCount": 900}
                        ]
                    }
                )
            },
            "AUDIO",
        ),
        (
            {
                "usage": (
                    CLAUDE
                    | {"cache_creation_input_tokens": 5, "ephemeral_1h_input_tokens": 9}
                )
            },
            "by lifetime",
        ),
    ],
)
def test_a_count_is_never_lost(read, call, named):
    with pytest.raises(InputError, match=f"{named}.*--ignore"):
        read(call)


def test_anthropics_own_counts_settle_those_of_a_framework(read):
    usage = {
        "inputTokens": 900,
        "cachedInputTokens": 800,
        "outputTokens": 50,
        "totalTokens": 950,
    }
    assert (
        read({"usage": usage, "providerMetadata": {"anthropic": {"usage": CLAUDE}}})[
            "uncached"
        ][0]
        == 900
    )


def test_an_input_count_may_hold_the_reads_and_not_the_writes(read):
    calls = (
        {"usage": CHAT | {"cache_creation_input_tokens": written}}
        for written in (5000, 60)
    )
    assert read(*calls)["uncached"].tolist() == [100, 100]


@pytest.mark.parametrize(
    ("more", "provider"),
    [
        ({"id": "gen-1", "provider": "Groq"}, "openrouter"),
        ({"system_fingerprint": "fp_ollama"}, "ollama"),
    ],
)
def test_a_response_shows_who_billed_it(read, more, provider):
    assert read({"usage": CHAT} | more)["provider"][0] == provider


def test_a_lifetime_that_was_asked_for_prices_the_writes(read):
    call = {"usage": CLAUDE | {"cache_creation_input_tokens": 70}, "cache_ttl": "1h"}
    assert sums(read(call))["write_1h"] == 70


def test_a_parent_that_adds_up_its_children_is_left_out(read):
    double = {
        "prompt_tokens": 1800,
        "completion_tokens": 100,
        "prompt_tokens_details": {"cached_tokens": 1600},
    }
    children = ({"id": name, "parent_run_id": "chain", "usage": CHAT} for name in "ab")
    assert read({"id": "chain", "usage": double}, *children)["read"].tolist() == [
        800,
        800,
    ]


def test_an_answer_from_litellms_own_cache_is_left_out(read):
    assert (
        sums(
            read(
                *(
                    LITELLM | {"startTime": iso(n), "cache_hit": n == 1}
                    for n in range(2)
                )
            )
        )
        == RIGHT
    )


@pytest.mark.parametrize(
    "more",
    [
        {"providerMetadata": {"openai": {"serviceTier": "priority"}}},
        {"request": {"service_tier": "priority"}},
        {"serviceTier": {"type": "priority"}},
        {"usage": CHAT | {"trafficType": "ON_DEMAND_PRIORITY"}},
    ],
)
def test_a_service_tier_is_found_in_any_place(read, more):
    assert read({"usage": CHAT} | more)["tier"][0] == "priority"
