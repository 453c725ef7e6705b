"""Small logs in every format. Each has the same requests, so a test can cover all."""

import json
import sqlite3
from contextlib import closing
from datetime import UTC, datetime

from cachegap.schema import WRITES

EPOCH = 1_782_900_000
MODEL = "some-model"


def iso(offset):
    return (
        datetime.fromtimestamp(EPOCH + offset, UTC)
        .isoformat(timespec="milliseconds")
        .replace("+00:00", "Z")
    )


def ms(offset):
    return int((EPOCH + offset) * 1000)


def starts(requests, column="time"):
    """Times as the offsets that the logs were made with."""
    return [round(time.timestamp() - EPOCH, 3) for time in requests[column]]


def counts(i):
    """The uncached, read and output tokens of request `i`, which starts at 100 i s."""
    return 7001 + i, 20_000 + 1000 * i, 40 + i


def found(data):
    requests = data.requests
    return list(
        zip(
            starts(requests),
            requests["uncached"],
            requests["read"],
            requests["output"],
            strict=True,
        )
    )


def expected(*numbers):
    return [(100 * i, *counts(i)) for i in numbers]


def writes(data):
    return {name: total for name in WRITES if (total := data.requests[name].sum())}


def encode(records):
    return [json.dumps(record).encode() for record in records]


def save(path, records):
    """Write records, or lines that are already bytes."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(
        b"".join(
            (r if isinstance(r, bytes) else json.dumps(r).encode()) + b"\n"
            for r in records
        )
    )
    return path


def database(path, **tables):
    path.parent.mkdir(parents=True, exist_ok=True)
    with closing(sqlite3.connect(path)) as connection, connection:
        for name, rows in tables.items():
            connection.execute(f"CREATE TABLE {name} ({', '.join(rows[0])})")
            values = [
                [json.dumps(v) if isinstance(v, dict) else v for v in row.values()]
                for row in rows
            ]
            connection.executemany(
                f"INSERT INTO {name} VALUES ({', '.join('?' * len(rows[0]))})", values
            )
    return path


def anthropic_usage(i, **more):
    uncached, read, output = counts(i)
    return {
        "input_tokens": uncached,
        "cache_read_input_tokens": read,
        "output_tokens": output,
        **more,
    }


def claude_line(kind, at, uuid, parent=None, **more):
    return {
        "type": kind,
        "uuid": uuid,
        "parentUuid": parent,
        "sessionId": "s",
        "timestamp": iso(at),
        **more,
    }


def claude_user(i, content="hello", **more):
    return (
        claude_line(
            "user", 100 * i, f"u{i}", message={"role": "user", "content": content}
        )
        | more
    )


def claude_reply(i, usage=None, stop="end_turn", **more):
    message = {
        "id": f"msg_{i}",
        "model": MODEL,
        "stop_reason": stop,
        "usage": anthropic_usage(i) | (usage or {}),
    }
    return (
        claude_line("assistant", 100 * i + 5, f"a{i}", f"u{i}", message=message) | more
    )


def codex_line(kind, at, **payload):
    return {"timestamp": iso(at), "type": kind, "payload": payload}


def codex_usage(i):
    uncached, read, output = counts(i)
    return {
        "input_tokens": uncached + read,
        "cached_input_tokens": read,
        "output_tokens": output,
    }


def codex_count(i, at):
    info = {
        "total_token_usage": {"input_tokens": 10**6 * (i + 1)},
        "last_token_usage": codex_usage(i),
    }
    return codex_line("event_msg", at, type="token_count", info=info)


def codex_turn(i):
    return [
        codex_line("turn_context", 100 * i, model=MODEL),
        codex_line("response_item", 100 * i, type="message", role="user"),
        codex_line("event_msg", 100 * i, type="user_message"),
        codex_line("response_item", 100 * i + 5, type="message", role="assistant"),
        codex_count(i, 100 * i + 50),
    ]


def gemini_turn(i, **more):
    uncached, read, output = counts(i)
    tokens = {
        "input": uncached + read,
        "cached": read,
        "output": output - 10,
        "thoughts": 10,
    }
    return [
        {
            "id": f"u{i}",
            "type": "user",
            "timestamp": iso(100 * i),
            "content": [{"text": "hello"}],
        },
        {
            "id": f"g{i}",
            "type": "gemini",
            "timestamp": iso(100 * i + 5),
            "model": MODEL,
            "tokens": tokens,
        }
        | more,
    ]


def opencode_reply(i, **more):
    uncached, read, output = counts(i)
    tokens = {
        "input": uncached,
        "output": output - 10,
        "reasoning": 10,
        "cache": {"read": read, "write": 0},
    }
    time = {"created": ms(100 * i), "completed": ms(100 * i + 5)}
    return {
        "role": "assistant",
        "parentID": f"u{i}",
        "modelID": MODEL,
        "time": time,
        "tokens": tokens,
    } | more


def pi_entry(i, role, parent=None, **message):
    message = {"role": role, "timestamp": ms(100 * i), **message}
    entry = {
        "type": "message",
        "id": f"{role}{i}",
        "parentId": parent,
        "timestamp": iso(100 * i + 5),
    }
    return entry | {"message": message}


def pi_usage(i, **more):
    return dict(zip(("input", "cacheRead", "output"), counts(i), strict=True)) | more


def pi_turn(i):
    return [
        pi_entry(i, "user"),
        pi_entry(i, "assistant", f"user{i}", model=MODEL, usage=pi_usage(i)),
    ]


def tracelab_round(i, **more):
    uncached, read, output = counts(i)
    events = [
        ("tool_result", -9),
        ("user_message", 0),
        ("text", 5),
        ("tool_result", 7),
        ("usage_report", 50),
    ]
    return {
        "provider": "claude",
        "user": "user_1",
        "session_id": "claude:s",
        "round_index": i,
        "round_id": f"msg_{i}",
        "trace_key": f"claude:s:{i}",
        "model": MODEL,
        "prefix_tokens": read,
        "newly_append_tokens": uncached,
        "output_tokens": output,
        "first_input_event_type": "tool_result",
        "timing_events": [
            {"event_type": kind, "timestamp": iso(100 * i + at)} for kind, at in events
        ],
    } | more


def anthropic_response(i, **usage):
    return {
        "type": "message",
        "id": f"msg_{i}",
        "model": MODEL,
        "usage": anthropic_usage(i, **usage),
    }


def chat_usage(i, written=0, **details):
    uncached, read, output = counts(i)
    details = {"cached_tokens": read, **details}
    return {
        "prompt_tokens": uncached + read + written,
        "completion_tokens": output,
        "prompt_tokens_details": details,
    }


def chat_response(i, usage=None):
    body = {
        "object": "chat.completion",
        "id": f"chat-{i}",
        "created": EPOCH + 100 * i,
        "model": MODEL,
    }
    return body | {"usage": usage or chat_usage(i)}


def openai_response(i, written=0, **details):
    uncached, read, output = counts(i)
    usage = {"input_tokens": uncached + read + written, "output_tokens": output}
    usage["input_tokens_details"] = {
        "cached_tokens": read,
        "cache_write_tokens": written,
        **details,
    }
    return {
        "object": "response",
        "id": f"resp_{i}",
        "created_at": EPOCH + 100 * i,
        "model": MODEL,
        "usage": usage,
    }


def gemini_response(i):
    uncached, read, output = counts(i)
    usage = {
        "promptTokenCount": uncached + read - 1,
        "toolUsePromptTokenCount": 1,
        "cachedContentTokenCount": read,
        "candidatesTokenCount": output - 10,
        "thoughtsTokenCount": 10,
    }
    return {
        "responseId": f"r{i}",
        "modelVersion": MODEL,
        "createTime": iso(100 * i),
        "usageMetadata": usage,
    }


def bedrock_record(i, **more):
    usage = (
        dict(
            zip(
                ("inputTokens", "cacheReadInputTokens", "outputTokens"),
                counts(i),
                strict=True,
            )
        )
        | more
    )
    response = {"usage": usage, "metrics": {"latencyMs": 5000}}
    return {"timestamp": iso(100 * i + 5), "model": MODEL, "response": response}


def litellm_payload(i, usage=None, **more):
    usage = usage or chat_usage(i)
    return {
        "id": f"call-{i}",
        "model": MODEL,
        "status": "success",
        "session_id": "s",
        "startTime": EPOCH + 100.0 * i,
        "endTime": EPOCH + 100.0 * i + 5,
        "prompt_tokens": usage["prompt_tokens"],
        "completion_tokens": usage["completion_tokens"],
        "metadata": {
            "usage_object": {"prompt_tokens_details": usage["prompt_tokens_details"]}
        },
    } | more


def otel_span(i, operation="chat", **more):
    uncached, read, output = counts(i)
    attributes = {
        "gen_ai.operation.name": operation,
        "gen_ai.conversation.id": "s",
        "gen_ai.request.model": MODEL,
        "gen_ai.usage.input_tokens": uncached + read,
        "gen_ai.usage.cache_read.input_tokens": read,
        "gen_ai.usage.output_tokens": output,
    }
    return {
        "name": operation,
        "startTimeUnixNano": str(ms(100 * i) * 10**6),
        "attributes": attributes | more,
    }


def claude_event(i, **more):
    attributes = dict(
        zip(
            ("input_tokens", "cache_read_tokens", "output_tokens"),
            counts(i),
            strict=True,
        )
    )
    attributes |= {
        "event.name": "api_request",
        "event.timestamp": iso(100 * i + 5),
        "duration_ms": 5000,
    }
    return {
        "attributes": (
            attributes
            | {"session.id": "s", "model": MODEL, "request_id": f"req_{i}"}
            | more
        )
    }


def copilot_event(kind, at, agent=None, **data):
    return {
        "type": kind,
        "id": f"{kind}{at}",
        "timestamp": iso(at),
        "agentId": agent,
        "data": data,
    }


def copilot_turn(i):
    reply = copilot_event(
        "assistant.message", 100 * i + 5, model=MODEL, outputTokens=40
    )
    return [copilot_event("assistant.turn_start", 100 * i), reply]


def copilot_shutdown(at, requests):
    usage = {
        "inputTokens": 1000 * requests,
        "cacheReadTokens": 600 * requests,
        "outputTokens": 10 * requests,
    }
    metrics = {MODEL: {"requests": {"count": requests}, "usage": usage}}
    return copilot_event("session.shutdown", at, modelMetrics=metrics)


def copilot_row(i, **more):
    uncached, read, output = counts(i)
    return {
        "id": i,
        "session_id": "s",
        "agent_id": None,
        "model": MODEL,
        "initiator": "user",
        "input_tokens": uncached + read + 900,
        "cache_read_tokens": read,
        "cache_write_tokens": 900,
        "output_tokens": output,
        "duration_ms": 5000,
        "created_at": iso(100 * i + 5),
    } | more


# For each format of JSON lines: its tool, its header, and the lines of request `i`,
# the one with counts last.
LINE_FORMATS = {
    "claude-code": ("claude-code", [], lambda i: [claude_user(i), claude_reply(i)]),
    "codex": ("codex", [codex_line("session_meta", -9, id="s")], codex_turn),
    "gemini": ("gemini", [{"sessionId": "s", "projectHash": "p"}], gemini_turn),
    "opencode": ("opencode", [], lambda i: [opencode_reply(i, sessionID="s")]),
    "pi": ("pi", [{"type": "session", "id": "s", "timestamp": iso(-9)}], pi_turn),
    "tracelab": ("claude-code", [], lambda i: [tracelab_round(i)]),
    "anthropic": (
        "api",
        [],
        lambda i: [
            {"time": iso(100 * i), "session": "s", "response": anthropic_response(i)}
        ],
    ),
    "chat": ("api", [], lambda i: [chat_response(i) | {"session": "s"}]),
    "responses": ("api", [], lambda i: [openai_response(i) | {"session": "s"}]),
    "gemini-api": ("api", [], lambda i: [gemini_response(i) | {"session": "s"}]),
    "bedrock": ("api", [], lambda i: [bedrock_record(i) | {"session": "s"}]),
    "litellm": ("api", [], lambda i: [litellm_payload(i)]),
    "otel": ("api", [], lambda i: [otel_span(i)]),
    "claude-events": ("claude-code", [], lambda i: [claude_event(i)]),
}

AGENTS = ("claude-code", "codex", "gemini", "opencode", "pi")


def log_of(name, *numbers):
    _, header, turn = LINE_FORMATS[name]
    return [*header, *(line for i in numbers for line in turn(i))]
