"""Logged API calls, in any mix: responses, bare or in the user's wrapper; LiteLLM; OpenTelemetry."""

from collections.abc import Iterator
from typing import Any

from cachegap.sources.logs import otel
from cachegap.sources.logs.api_usage import shape
from cachegap.sources.logs.fields import Fields, child, merged, number, text
from cachegap.sources.logs.format import Format
from cachegap.sources.logs.log import Log
from cachegap.sources.logs.request import Request, pricing_tier, seconds, start_from_end

USAGE_KEYS = ("usage", "usageMetadata", "usage_metadata")
MAX_WRAPPERS = 3


def recognises(record: dict[str, Any]) -> bool:
    return is_litellm(record) or otel.recognises(record) or unwrap(record) is not None


def read(log: Log) -> Iterator[Request]:
    streaming: list[dict[str, Any]] | None = None
    untimed = 0
    for record in log.records(dict):
        if otel.recognises(record):
            yield from otel.requests(log, record)
            continue
        layers = unwrap(record)
        delta = next((event for event in (record, *record.values()) if is_delta(event)), None)
        if delta and streaming:
            # The counts of a stream are running totals. `combine` keeps the one with the most output.
            layers = streaming
            layers[-1] |= {key: count for key, count in delta["usage"].items() if count is not None}
        elif is_litellm(record):
            layers = litellm_layers(record)
        elif layers and any(layer.get("type") == "message_start" for layer in layers):
            streaming = layers
        if layers and (request := to_request(log, layers)):
            untimed += request.time is None
            yield request
    if untimed:
        log.warn(f"{untimed:,} responses have no usable time; log each request's start as `time` beside it")


def is_delta(event: Any) -> bool:
    return (
        isinstance(event, dict)
        and event.get("type") == "message_delta"
        and isinstance(event.get("usage"), dict)
    )


def unwrap(record: dict[str, Any], depth: int = MAX_WRAPPERS) -> list[dict[str, Any]] | None:
    """The wrappers from the outside in, then the response, then its usage."""
    for key in USAGE_KEYS:
        if shape(record.get(key)):
            return [record, record[key]]
    for inner in record.values() if depth else ():
        if isinstance(inner, dict) and (layers := unwrap(inner, depth - 1)):
            return [record, *layers]
    return None


def is_litellm(record: dict[str, Any]) -> bool:
    return "startTime" in record and "prompt_tokens" in record


def litellm_layers(record: dict[str, Any]) -> list[dict[str, Any]] | None:
    # A `cache_hit` came from LiteLLM's own cache of responses, and never reached a provider.
    if record.get("status") == "failure" or record.get("cache_hit") in (True, "True"):
        return None
    details = child(child(record, "metadata"), "usage_object") or child(child(record, "response"), "usage")
    return [
        record,
        details | {key: record[key] for key in ("prompt_tokens", "completion_tokens") if key in record},
    ]


def to_request(log: Log, layers: list[dict[str, Any]]) -> Request | None:
    *wrappers, response, counts = layers
    kind = shape(counts)
    if not kind or not (usage := log.convert(counts, kind)):
        return None
    # Labels are the wrapper's to give, and the model and the id are the response's.
    outer = merged(*wrappers, response, *(child(layer, "metadata") for layer in (*wrappers, response)))
    inner = merged(response, *reversed(wrappers))
    service_ms = number(child(response, "metrics"), "latencyMs")
    time = moment(log, outer, "time", "start", "start_time", "startTime", "started_at")
    logged = moment(log, outer, "timestamp", "ts", "logged_at")
    time = (
        time
        or start_from_end(logged, service_ms or 0)
        or moment(log, inner, "created", "created_at", "createTime", "create_time")
    )
    end = moment(log, outer, "end", "end_time", "endTime", "ended_at")
    latency = number(outer, "latency")
    if latency is None and (milliseconds := number(outer, "latency_ms", "duration_ms") or service_ms):
        latency = milliseconds / 1000
    elif latency is None and time and end and end >= time:
        latency = end - time
    request = Request(
        request=text(response, "id", "responseId", "response_id")
        or text(child(response, "ResponseMetadata"), "RequestId")
        or "",
        tool="api",
        time=time,
        end=end or (time and latency and seconds(time + latency)) or None,
        contributor=text(outer, "contributor"),
        session=text(outer, "session", "session_id", "sessionId", "conversation_id", "trace_id"),
        chain=text(outer, "chain"),
        model=text(inner, "model", "modelVersion", "model_version", "modelId", "model_id"),
        trigger=next((name for name in ("human", "tool") if name == outer.get("trigger")), None),
        reset=outer.get("reset") is True,
        ping=outer.get("ping") is True,
        prefix_version=text(outer, "prefix_version"),
        outcome=text(outer, "outcome"),
        latency=latency,
    )
    usage.fill(request)
    request.tier = text(outer, "tier") or request.tier or pricing_tier(text(inner, "service_tier"))
    request.request = request.request or request.fingerprint()
    return request


def moment(log: Log, fields: Fields, *keys: str) -> float | None:
    return seconds(text(fields, *keys), log.zone)


FORMAT = Format(recognises, read)
