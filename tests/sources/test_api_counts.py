"""Every count in a logged API call is read, or the log is refused."""

import json
import random

import pytest

from cachegap import InputError, load
from cachegap.schema import WRITES, ReadOptions
from sample_logs import iso, save, starts

CLAUDE = "claude-sonnet-4-6"


def call(usage, at=0, **more):
    return {"time": iso(at), "session": "s", "model": "gpt-5", "usage": usage} | more


def span(attributes, name="chat", at=0):
    return {"name": name, "startTime": iso(at), "attributes": attributes}


@pytest.fixture
def read(tmp_path):
    def read(*records, **options):
        data = load(
            save(tmp_path / "log.jsonl", list(records)), options=ReadOptions(**options)
        )
        assert data.skipped_lines == 0
        return data.requests

    return read


def tokens(requests):
    """Uncached, read, written and output."""
    table = requests.assign(write=requests[list(WRITES)].sum(axis=1))
    return table[["uncached", "read", "write", "output"]].to_numpy().tolist()


DETAILS = {"noCacheTokens": 100, "cacheReadTokens": 9000, "cacheWriteTokens": 900}
NATIVE = {
    "input_tokens": 100,
    "cache_read_input_tokens": 9000,
    "cache_creation_input_tokens": 900,
    "output_tokens": 50,
}
CHAT = {
    "prompt_tokens": 10_000,
    "completion_tokens": 50,
    "prompt_tokens_details": {
        "cached_tokens": 9000,
        "cache_write_tokens": 900,
        "text_tokens": 77,
    },
}
GEN_AI = {"gen_ai.usage.input_tokens": 10_000, "gen_ai.usage.output_tokens": 50}
LITELLM = {
    "id": "a",
    "startTime": iso(0),
    "prompt_tokens": 10_000,
    "completion_tokens": 50,
}
ONE_CALL = {
    "AI SDK": call(
        {
            "inputTokens": 10_000,
            "inputTokenDetails": DETAILS,
            "cachedInputTokens": 9000,
            "outputTokens": 50,
            "outputTokenDetails": {"textTokens": 30, "reasoningTokens": 20},
            "totalTokens": 10_050,
            "raw": NATIVE,
        }
    ),
    "AI SDK, from a provider": call(
        {
            "inputTokens": {
                "total": 10_000,
                "noCache": 100,
                "cacheRead": 9000,
                "cacheWrite": 900,
            },
            "outputTokens": {"total": 50, "reasoning": 20},
        }
    ),
    "AI SDK 5 on Claude": call(
        {
            "inputTokens": 100,
            "cachedInputTokens": 9000,
            "outputTokens": 50,
            "totalTokens": 150,
        },
        model=CLAUDE,
        providerMetadata={"anthropic": {"cacheCreationInputTokens": 900}},
    ),
    "AI SDK span": span(
        GEN_AI
        | {
            f"ai.usage.inputTokenDetails.{key}": count for key, count in DETAILS.items()
        },
        "ai.streamText.doStream",
    ),
    "OpenInference": span(
        {
            "openinference.span.kind": "LLM",
            "llm.token_count.prompt": 10_000,
            "llm.token_count.completion": 50,
            "llm.token_count.prompt_details.cache_read": 9000,
            "llm.token_count.prompt_details.cache_write": 900,
            "llm.invocation_parameters": json.dumps({"max_tokens": 4096}),
        }
    ),
    "LangChain on a tier": {
        "time": iso(0),
        "id": "run-1",
        "usage_metadata": {
            "input_tokens": 10_000,
            "output_tokens": 50,
            "input_token_details": {
                "flex_cache_read": 9000,
                "cache_creation": 900,
                "flex": 1000,
            },
        },
        "response_metadata": {"id": "msg_1", "model": CLAUDE, "usage": NATIVE},
    },
    "LangChain's result": {
        "time": iso(0),
        "llm_output": {"token_usage": CHAT},
        "generations": [[{"message": {"id": "run-1", "usage_metadata": CHAT}}]],
    },
    "JSON text": LITELLM | {"metadata": json.dumps({"usage_object": CHAT})},
    "a response as JSON text": {
        "time": iso(0),
        "response": json.dumps({"id": "a", "usage": NATIVE}),
    },
    "settings and prices beside it": (
        LITELLM
        | {
            "response": {"id": "b", "usage": CHAT | {"cost": 0.2, "queue_time": 3}},
            "model_parameters": {
                "max_tokens": 4096,
                "thinking": {"budget_tokens": 1024},
            },
            "model_map_information": {
                "model_map_value": {"prompt_cache_min_tokens": 1024}
            },
            "hidden_params": {
                "additional_headers": {"x_ratelimit_remaining_tokens": 5}
            },
            "messages": [{"content": '{"input_tokens": 7}'}],
        }
    ),
    "in the last choice": {
        "created": iso(0),
        "id": "a",
        "usage": None,
        "choices": [{"usage": CHAT}],
    },
}


@pytest.mark.parametrize("name", ONE_CALL)
def test_counts_are_read_under_any_name_and_in_any_place(read, name):
    first = call({"input_tokens": 1}, at=-9)
    assert tokens(read(first, ONE_CALL[name])).count([100, 9000, 900, 50]) == 1
    if name != "in the last choice":
        assert tokens(read(ONE_CALL[name])) == [[100, 9000, 900, 50]]


@pytest.mark.parametrize(
    ("more", "field"),
    [
        ({"usage": CHAT | {"citation_tokens": 7}}, "usage.citation_tokens"),
        (
            {"usage": CHAT | {"prompt_cache": {"reused": 10_000}}},
            "usage.prompt_cache.reused",
        ),
        (
            {"usage": CHAT | {"cache_creation": {"ephemeral_24h_input_tokens": 7}}},
            "ephemeral_24h_input_tokens",
        ),
        ({"usage": CHAT | {"total_tokens": 10_057}}, "usage.total_tokens"),
        ({"cached_tokens": 7}, "cached_tokens"),
        ({"cached_prefix": 7}, "cached_prefix"),
        (
            {"usage": CHAT | {"completion_tokens_details": {"audio_tokens": 7}}},
            "audio_tokens",
        ),
        (
            {"usage": {"prompt_tokens": 10_000, "cached_tokens": "9,000"}},
            "usage.cached_tokens",
        ),
        ({"extra": json.dumps({"warm_tokens": "7"})}, "extra.warm_tokens"),
        ({"metadata": "{'cached_tokens': 7}"}, "metadata"),
    ],
)
def test_a_count_that_is_not_understood_refuses_the_log_until_it_is_settled(
    read, more, field
):
    records = (call(CHAT), call(CHAT, at=9) | more)
    with pytest.raises(InputError, match=f"{field}.*--ignore") as refusal:
        read(*records)
    named = str(refusal.value).split("--ignore ")[1].split()[0]
    assert len(read(*records, ignore=named)) == 2


def test_a_column_option_names_a_count(read):
    usage = {"prompt_tokens": 1000, "warm_tokens": 800}
    assert tokens(read(call(usage), column="read=warm_tokens")) == [[200, 800, 0, 0]]


def conversation(names, includes, seed):
    """Calls that each read the last one's prompt, and their true uncached tokens."""
    chance, context, calls, uncached = random.Random(seed), 0, [], []
    for turn in range(12):
        uncached.append(chance.randrange(5, 3000) if turn else 2000)
        usage = dict(
            zip(names, (uncached[-1] + context * includes, context), strict=True)
        )
        calls.append(call(usage, at=turn))
        context += uncached[-1]
    return calls, uncached


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("includes", [True, False])
@pytest.mark.parametrize(
    "names",
    [
        ("input_tokens", "cache_read_input_tokens"),
        ("input_tokens", "cache_read_tokens"),
        ("inputTokens", "cachedInputTokens"),
        ("prompt_tokens", "cached_tokens"),
    ],
)
def test_a_conversation_shows_whether_its_input_includes_the_cache(
    read, names, includes, seed
):
    calls, uncached = conversation(names, includes, seed)
    assert read(*calls)["uncached"].tolist() == uncached


def test_one_call_settles_the_others_of_its_log(read):
    usages = (
        {"gen_ai.usage.input_tokens": n, "gen_ai.usage.cache_read_input_tokens": 900}
        for n in (5, 2000)
    )
    assert read(*(span(usage, at=at) for at, usage in enumerate(usages)))[
        "uncached"
    ].tolist() == [5, 2000]


@pytest.mark.parametrize(
    "usages",
    [
        [{"input_tokens": 5000, "cache_read_tokens": 900}],
        [
            {"prompt_tokens": n, "cached_tokens": 900}
            for n in (5000, 5000, 5000, 5000, 1)
        ],
    ],
)
def test_a_log_that_does_not_show_it_is_asked_about(read, usages):
    calls = [call(usage, at) for at, usage in enumerate(usages)]
    with pytest.raises(InputError, match="--input-includes-cached"):
        read(*calls)
    assert [
        read(*calls, input_includes_cached=each)["uncached"][0]
        for each in (True, False)
    ] == [4100, 5000]


def test_reasoning_is_added_only_where_it_is_counted_apart(read):
    def reasoned(at, model, output, **total):
        details = {"completion_tokens_details": {"reasoning_tokens": 30}}
        return call(
            {"prompt_tokens": 100, "completion_tokens": output} | details | total,
            at,
            model=model,
        )

    calls = [
        reasoned(0, "a", 40, total_tokens=140),
        reasoned(1, "b", 40, total_tokens=170),
    ]
    calls += [reasoned(2, "c", 40), reasoned(3, "d", 40), reasoned(4, "d", 5)]
    assert read(*calls)["output"].tolist() == [40, 70, 40, 70, 35]


def test_nested_calls_are_billed_once_and_kept_off_the_chain(read):
    def usage(count):
        return {"usage": {"inputTokens": count, "outputTokens": 1}}

    steps = call({"inputTokens": 30, "outputTokens": 2}, steps=[usage(10), usage(20)])
    judged = call(usage(40)["usage"], at=9, judge={"model": "gpt-5-mini"} | usage(5))
    found = (
        read(steps, judged)
        .sort_values("uncached")[["uncached", "chain", "model"]]
        .to_numpy()
        .tolist()
    )
    assert found == [
        [5, "main/judge", "gpt-5-mini"],
        *([count, "main", "gpt-5"] for count in (10, 20, 40)),
    ]


def test_a_document_may_list_many_calls(read):
    assert (
        tokens(read({"calls": [call(CHAT, at) for at in range(300)]}))
        == [[100, 9000, 900, 50]] * 300
    )


def test_iterations_are_billed_on_their_own_chains(read):
    def run(kind, count, **more):
        return {"type": kind, "input_tokens": count, "output_tokens": 1} | more

    runs = [
        run("compaction", 900),
        run("message", 10),
        run("advisor_message", 50, model="m"),
        run("message", 20),
    ]
    declined = [
        run("message", 7, model="m", output_tokens=0),
        run("fallback_message", 40, model=CLAUDE),
    ]
    requests = read(
        call(
            {"input_tokens": 30, "output_tokens": 2, "iterations": runs}, model=CLAUDE
        ),
        call(
            {"input_tokens": 40, "output_tokens": 1, "iterations": declined},
            at=9,
            model=CLAUDE,
        ),
    )
    assert requests.sort_values("uncached")[
        ["uncached", "chain", "model", "reset"]
    ].to_numpy().tolist() == [
        [10, "main", CLAUDE, True],
        [20, "main", CLAUDE, False],
        [40, "main", CLAUDE, False],
        [50, "main/advisor", "m", False],
        [900, "main/compaction", CLAUDE, True],
    ]


def test_gemini_cli_logs_each_call_twice(read):
    shared = {"session.id": "s", "event.timestamp": iso(5)}
    own = {
        "input_token_count": 10_000,
        "cached_content_token_count": 9000,
        "output_token_count": 50,
    }
    own |= {"event.name": "gemini_cli.api_response", "thoughts_token_count": 7}
    requests = read(
        span(shared | own),
        span(shared | GEN_AI | {"gen_ai.operation.name": "generate_content"}),
    )
    assert (tokens(requests), requests["tool"][0]) == ([[1000, 9000, 0, 57]], "gemini")


def test_look_alike_calls_are_two_unless_they_are_copies(read):
    one, other = (call(CHAT, request_id=name) for name in "ab")
    assert len(read(one, other, one)) == 2


def test_a_trace_is_a_session_only_if_traces_hold_several_calls(read):
    def traced(*numbers):
        ids = (f"00000000-0000-4000-8000-00000000000{number}" for number in numbers)
        return (
            LITELLM | {"id": f"r{n}", "startTime": iso(n), "trace_id": id}
            for n, id in enumerate(ids)
        )

    assert [
        read(*traced(*numbers))["session"].nunique()
        for numbers in ((1, 2, 3), (1, 1, 2))
    ] == [1, 2]


@pytest.mark.parametrize(
    ("more", "column", "value"),
    [
        ({"service_tier": "ultrafast", "tier": "gold"}, "tier", "ultrafast"),
        ({"service_tier": "scale"}, "tier", "scale (tier)"),
        ({"service_tier": "default", "tier": "priority"}, "tier", "priority (label)"),
        ({"custom_id": "row-1", "tier": "gold"}, "tier", "gold"),
        ({"usage": NATIVE | {"inference_geo": "us"}}, "region", "us"),
        ({"id": "gen-1", "provider": "SomeHost"}, "provider", "openrouter"),
        ({"id": "gen-1", "model": "deepseek/deepseek-r1"}, "provider", "openrouter"),
        ({"model": "text-embedding-3-small"}, "chain", "main/embedding"),
        ({"custom_llm_provider": "Bedrock"}, "provider", "bedrock"),
        (
            {"diagnostics": {"cache_miss_reason": {"type": "tools_changed"}}},
            "miss_reason",
            "tools_changed",
        ),
        (
            {
                "prompt_cache_diagnostics": {
                    "reason": "input_changed",
                    "cache_missed_tokens": 7,
                }
            },
            "miss_reason",
            "messages_changed",
        ),
        ({"prefix": "tenant", "prefix_tokens": 800}, "prefix_tokens", 800),
        ({"usage": {"prompt_tokens": 9}}, "cache_unlogged", True),
        ({"usage": {"prompt_tokens": 9, "cached_tokens": 0}}, "cache_unlogged", False),
    ],
)
def test_labels_and_price_modifiers(read, more, column, value):
    assert read(call(CHAT) | more)[column][0] == value


def test_a_line_of_a_batchs_results_is_billed_as_one(read):
    assert (
        read({"custom_id": "row-1", "response": {"body": call(CHAT, created=iso(0))}})[
            "tier"
        ][0]
        == "batch"
    )


def test_a_fully_cached_claude_call_casts_no_doubt_on_other_calls(read):
    other = call({"prompt_tokens": 900, "cached_tokens": 800})
    requests = read(other, call(NATIVE | {"input_tokens": 0}, at=9, model=CLAUDE))
    assert requests[["uncached", "write_5m"]].to_numpy().tolist() == [
        [100, 0],
        [0, 900],
    ]


def test_hundreds_of_numbered_keys_hide_no_label_or_count(read):
    turns = {f"gen_ai.turn.{n}.role": "user" for n in range(500)}
    requests = read(
        span(
            turns
            | GEN_AI
            | {"gen_ai.request.model": "m", "gen_ai.usage.cache_write_1h_tokens": 7}
        )
    )
    assert requests.loc[0, ["model", "write_1h"]].tolist() == ["m", 7]


def test_claude_code_behind_a_gateway_that_reports_cached_tokens_as_openai_does(read):
    usage = {
        "input_tokens": 900,
        "output_tokens": 5,
        "prompt_tokens_details": {"cached_tokens": 800},
    }
    line = {
        "type": "assistant",
        "timestamp": iso(0),
        "message": {"id": "a", "model": "gpt-5", "usage": usage},
    }
    assert tokens(read(line)) == [[100, 800, 0, 5]]


def test_times_are_read_as_in_a_table(read, tmp_path):
    def at(*times):
        return [call(CHAT) | {"time": time} for time in times]

    def gap(*times, **options):
        first, second = starts(read(*at(*times), **options))
        return second - first

    assert gap("2026-01-31 14:05:09 UTC", "31/Jan/2026:15:06:09 +0100") == 60
    assert gap("12/01/2026 23:59", "13/01/2026 00:00") == 60
    assert (
        gap("2026-03-29T01:59:00", "2026-03-29T03:00:00", timezone="Europe/Paris") == 60
    )
    assert (
        "no time zone"
        in load(save(tmp_path / "naive.jsonl", at("2026-03-29T01:59:00"))).warnings[0]
    )
    with pytest.raises(InputError, match="--day-first"):
        read(*at("02/01/2026 10:00"))
    with pytest.raises(InputError, match="never happened"):
        read(*at("2026-03-29T02:30:00"), timezone="Europe/Paris")
