"""Logged API responses, and the wrappers around them."""

import re

import pytest

from cachegap import InputError, load
from cachegap.schema import ReadOptions
from sample_logs import (
    anthropic_response,
    bedrock_record,
    chat_response,
    chat_usage,
    claude_event,
    codex_usage,
    expected,
    found,
    gemini_response,
    iso,
    litellm_payload,
    openai_response,
    otel_span,
    save,
    starts,
    writes,
)

RELAYED = {"ephemeral_5m_input_tokens": 200, "ephemeral_1h_input_tokens": 700}
LITELLM = chat_usage(
    0, 900, cache_creation_tokens=900, cache_creation_token_details=RELAYED
)
DEEPSEEK = {"prompt_cache_hit_tokens": 20_000, "prompt_cache_miss_tokens": 7001}
LANGCHAIN = {
    "input_tokens": 27_901,
    "output_tokens": 40,
    "input_token_details": {
        "cache_read": 20_000,
        "cache_creation": 900,
        "ephemeral_1h_input_tokens": 700,
    },
}
EXCLUSIVE = {
    "gen_ai.usage.input_tokens": 7001,
    "gen_ai.usage.cache_write.input_tokens": 900,
}


@pytest.mark.parametrize(
    ("record", "written"),
    [
        (
            anthropic_response(
                0, cache_creation_input_tokens=900, cache_creation=RELAYED
            )
            | {"time": iso(0)},
            {"write_5m": 200, "write_1h": 700},
        ),
        (
            chat_response(0, chat_usage(0, 900, cache_write_tokens=900)),
            {"write_unknown": 900},
        ),
        (
            openai_response(
                0,
                900,
                cache_write_tokens_details={
                    "ttl_30m_tokens": 200,
                    "ttl_12h_tokens": 600,
                },
            ),
            {"write_30m": 200, "write_12h": 600, "write_unknown": 100},
        ),
        (
            bedrock_record(
                0,
                cacheWriteInputTokens=900,
                cacheDetails=[{"ttl": "1h", "inputTokens": 700}],
            ),
            {"write_1h": 700, "write_unknown": 200},
        ),
        (litellm_payload(0, LITELLM), {"write_5m": 200, "write_1h": 700}),
        (
            litellm_payload(0, LITELLM, metadata=None, response={"usage": LITELLM}),
            {"write_5m": 200, "write_1h": 700},
        ),
        (otel_span(0, **EXCLUSIVE), {"write_unknown": 900}),
        (
            chat_response(
                0, {"prompt_tokens": 27_001, "completion_tokens": 40} | DEEPSEEK
            ),
            {},
        ),
        ({"time": iso(0), "usage": codex_usage(0)}, {}),
        (
            {"time": iso(0), "usage_metadata": LANGCHAIN},
            {"write_1h": 700, "write_unknown": 200},
        ),
    ],
)
def test_writes_are_split_off_by_lifetime(tmp_path, record, written):
    data = load(save(tmp_path / "log.jsonl", [record]))
    assert (found(data), writes(data)) == (expected(0), written)


def test_shapes_can_share_a_file(tmp_path):
    def snake(record):
        return {
            re.sub("[A-Z]", lambda capital: "_" + capital[0].lower(), key): (
                snake(v) if isinstance(v, dict) else v
            )
            for key, v in record.items()
        }

    records = [
        chat_response(0),
        snake(gemini_response(1)),
        {"level": "info"},
        openai_response(2),
        bedrock_record(3),
    ]
    assert found(load(save(tmp_path / "app.log", records))) == expected(0, 1, 2, 3)


def test_a_wrapper_with_an_agents_key_names_is_still_a_wrapper(tmp_path):
    response = anthropic_response(0) | {"role": "assistant"}
    record = {
        "type": "message",
        "sessionId": "s",
        "startTime": iso(0),
        "timestamp": iso(5),
        "message": response,
    }
    assert found(load(save(tmp_path / "log", [record]))) == expected(0)


def test_a_wrapper_gives_the_start_and_the_labels(tmp_path):
    labels = {
        "session": "s",
        "chain": "c",
        "prefix_version": "2",
        "tier": "gold",
        "outcome": "ok",
        "latency": 1.5,
    }
    record = {
        "id": 1,
        "time": iso(7),
        "response": {"body": chat_response(0)},
        **labels,
        "prefix_version": 2,
    }
    second = record | {"time": iso(8), "response": chat_response(1)}
    requests = load(save(tmp_path / "log.jsonl", [record, second])).requests
    assert requests.loc[0, list(labels)].to_dict() == labels
    assert (starts(requests), starts(requests, "end")) == ([7, 8], [8.5, 9.5])


def test_only_a_tier_that_changes_the_price_is_taken_from_a_response(tmp_path):
    records = [
        chat_response(0) | {"service_tier": "default"},
        chat_response(1) | {"service_tier": "flex"},
    ]
    assert list(
        load(save(tmp_path / "log.jsonl", records)).requests["tier"].dropna()
    ) == ["flex"]


def test_a_wrapper_time_without_a_zone_takes_the_option(tmp_path):
    path = save(
        tmp_path / "log.jsonl",
        [chat_response(5) | {"time": iso(7200).removesuffix("Z")}],
    )
    assert starts(load(path).requests) == [7200]
    assert starts(
        load(path, options=ReadOptions(timezone="Europe/Paris")).requests
    ) == [0]


def test_a_stream_counts_once_with_its_last_usage(tmp_path):
    events = []
    for i in range(2):
        start = {
            "type": "message_start",
            "message": anthropic_response(i, output_tokens=1),
        }
        delta = {
            "type": "message_delta",
            "usage": {"input_tokens": None, "output_tokens": 40 + i},
        }
        events += [
            {"time": iso(100 * i), "event": start},
            {"time": iso(100 * i + 5), "event": delta},
        ]
    assert found(load(save(tmp_path / "log.jsonl", events))) == expected(0, 1)


def test_litellm_calls_that_reached_no_provider_are_left_out(tmp_path):
    records = [
        litellm_payload(0),
        litellm_payload(1, status="failure"),
        litellm_payload(2, cache_hit=True),
    ]
    data = load(save(tmp_path / "log.jsonl", records))
    assert (found(data), list(data.requests["latency"])) == (expected(0), [5])


def test_otlp_counts_model_calls_and_not_the_agent_spans_around_them(tmp_path):
    def nested(span):
        pairs = span["attributes"].items()
        return span | {
            "attributes": [
                {"key": key, "value": {"intValue": str(value)}} for key, value in pairs
            ]
        }

    spans = [
        nested(otel_span(0)),
        nested(otel_span(1, "invoke_agent")),
        nested(otel_span(2)),
    ]
    resource = {
        "attributes": [
            {"key": "service.name", "value": {"stringValue": "github-copilot"}}
        ]
    }
    record = {
        "resourceSpans": [{"resource": resource, "scopeSpans": [{"spans": spans}]}]
    }
    data = load(save(tmp_path / "traces.json", [record]))
    assert (found(data), set(data.requests["tool"])) == (expected(0, 2), {"copilot"})


def test_responses_without_a_time_are_refused_with_the_cure(tmp_path):
    with pytest.raises(InputError, match="`time`"):
        load(save(tmp_path / "log.jsonl", [anthropic_response(0)]))


@pytest.mark.parametrize(
    "make", [chat_response, litellm_payload, otel_span, claude_event]
)
@pytest.mark.parametrize(
    "wrap", [lambda call: call, lambda call: {"log": {"response": call}}]
)
def test_any_shape_takes_labels_beside_it_or_around_it(tmp_path, make, wrap):
    records = [
        wrap(make(i)) | {"session": f"s{i}", "chain": "c", "ping": i == 1}
        for i in range(2)
    ]
    data = load(save(tmp_path / "log.jsonl", records))
    assert (found(data), data.warnings) == (expected(0, 1), ())
    labels = data.requests[["session", "chain", "ping"]].to_numpy().tolist()
    assert labels == [["s0", "c", False], ["s1", "c", True]]


@pytest.mark.parametrize(
    "record",
    [
        chat_response(1) | {"usage": None},
        {"response": {"object": "chat.completion", "id": "b"}, "id": "b", "model": "m"},
    ],
)
def test_a_call_without_counts_is_counted_and_reported(tmp_path, record):
    data = load(save(tmp_path / "log.jsonl", [chat_response(0), record]))
    assert (found(data), data.skipped_lines) == (expected(0), 1)
    assert "counts" in data.warnings[0]


def test_chunks_before_the_one_with_usage_are_not_damage(tmp_path):
    last = chat_response(0) | {"object": "chat.completion.chunk"}
    data = load(save(tmp_path / "log.jsonl", [last | {"usage": None}] * 3 + [last]))
    assert (found(data), data.skipped_lines, data.warnings) == (expected(0), 0, ())


def test_calls_without_a_session_are_reported(tmp_path):
    data = load(save(tmp_path / "log.jsonl", [chat_response(0), chat_response(1)]))
    assert "--column session=" in data.warnings[0]
