"""OpenTelemetry: GenAI spans and Claude Code's `api_request` events, flat or as OTLP JSON."""

from collections.abc import Iterator
from typing import Any

from cachegap.sources.logs.api_usage import has_unread_cache
from cachegap.sources.logs.fields import Fields, child, children, label, merged, number, text
from cachegap.sources.logs.log import Log
from cachegap.sources.logs.request import Count, Record, Request, pricing_tier, seconds, start_from_end

OTLP = (("resourceSpans", "scopeSpans", "spans"), ("resourceLogs", "scopeLogs", "logRecords"))
# Spans of other operations, such as `invoke_agent`, may restate the usage of their children.
MODEL_CALLS = ("chat", "text_completion", "generate_content")
EVENTS = ("api_request", "claude_code.api_request")
MAIN_THREAD = ("repl_main_thread", "sdk")
# The names that each count has had. A later one wins.
COUNTS = {
    "input_tokens": ("gen_ai.usage.prompt_tokens", "gen_ai.usage.input_tokens"),
    "output_tokens": ("gen_ai.usage.completion_tokens", "gen_ai.usage.output_tokens"),
    "cache_read_tokens": ("gen_ai.usage.cache_read.input_tokens", "gen_ai.usage.cache_read_input_tokens"),
    "cache_creation_tokens": (
        "gen_ai.usage.cache_creation.input_tokens",
        "gen_ai.usage.cache_write.input_tokens",
        "gen_ai.usage.cache_creation_input_tokens",
    ),
}


class Usage(Record):
    input_tokens: Count = 0
    output_tokens: Count = 0
    cache_read_tokens: Count = 0
    cache_creation_tokens: Count = 0


def recognises(record: dict[str, Any]) -> bool:
    names = attributes(record)
    is_flat = "event.name" in names or any(name.startswith("gen_ai.") for name in names)
    return is_flat or any(key in record for key, _, _ in OTLP)


def requests(log: Log, record: Fields, beside: Fields) -> Iterator[Request]:
    """`beside` is what the user logged with the record. Its time counts only where a span has none."""
    time = seconds(text(beside, "time"), log.zone)
    for span, resource in spans(record):
        fields = merged(attributes(span), attributes(resource))
        if text(fields, "event.name") in EVENTS:
            if usage := log.convert(fields, Usage):
                yield finished(from_event(span, fields, usage), merged(beside, fields), time)
        elif is_model_call(span, fields):
            counts = {name: fields[key] for name, keys in COUNTS.items() for key in keys if key in fields}
            if not counts:
                if "gen_ai.operation.name" in fields and "error.type" not in fields:
                    log.skipped += 1
                    log.warn("skipped model calls that have no `gen_ai.usage` counts")
            elif usage := log.convert(counts, Usage):
                request = from_span(span, fields, usage, ".copilot" in log.path.parts)
                logged = {key: fields[key] for key in fields if key.startswith("gen_ai.usage.")}
                if not has_unread_cache(log, logged, (), request):
                    yield finished(request, merged(beside, fields), time, text(span, "spanId"))


def finished(request: Request, labels: Fields, time: float | None, span_id: str | None = None) -> Request:
    label(request, labels)
    request.time = request.time or time
    request.request = request.request or f"{request.fingerprint()}:{span_id}"
    return request


def is_model_call(span: Fields, fields: Fields) -> bool:
    if operation := text(fields, "gen_ai.operation.name"):
        return operation in MODEL_CALLS
    return not str(span.get("name")).startswith("invoke_agent")


def spans(record: Fields) -> Iterator[tuple[Fields, Fields]]:
    """Each span or event, with its resource."""
    yield record, child(record, "resource")
    for resources, scopes, items in OTLP:
        for resource in children(record, resources):
            for scope in children(resource, scopes):
                yield from ((item, child(resource, "resource")) for item in children(scope, items))


def attributes(span: Fields) -> dict[str, Any]:
    pairs = children(span, "attributes")
    values = {str(pair.get("key")): next(iter(child(pair, "value").values()), None) for pair in pairs}
    return values or child(span, "attributes")


def moment(span: Fields, *keys: str) -> float | None:
    """JavaScript's SDK writes a time as [seconds, nanoseconds]."""
    for key in keys:
        match span.get(key):
            case [int(whole), int(nanoseconds)]:
                return seconds(whole * 10**9 + nanoseconds)
    return seconds(text(span, *keys))


def from_span(span: Fields, fields: Fields, usage: Usage, in_copilot: bool) -> Request:
    origin = f"{fields.get('service.name')} {child(span, 'instrumentationScope').get('name')}"
    is_copilot = in_copilot or "copilot" in origin or any(key.startswith("github.copilot") for key in fields)
    time = moment(span, "startTimeUnixNano", "startTime", "start_time", "timeUnixNano", "hrTime", "timestamp")
    end = moment(span, "endTimeUnixNano", "endTime", "end_time")
    request = Request(
        request=text(fields, "gen_ai.response.id") or "",
        tool="copilot" if is_copilot else "api",
        time=time,
        end=end,
        session=text(fields, "gen_ai.conversation.id", "session.id"),
        model=text(fields, "gen_ai.response.model", "gen_ai.request.model"),
        output=usage.output_tokens,
        tier=pricing_tier(text(fields, "openai.response.service_tier")),
        latency=end - time if time and end and end >= time else None,
        telemetry=is_copilot,
    )
    request.set_inclusive_input(usage.input_tokens, usage.cache_read_tokens, usage.cache_creation_tokens)
    return request


def from_event(event: Fields, fields: Fields, usage: Usage) -> Request:
    end = moment(fields, "event.timestamp") or moment(event, "timeUnixNano", "hrTime", "timestamp")
    duration_ms = number(fields, "duration_ms")
    source = text(fields, "query_source")
    return Request(
        request=text(fields, "request_id") or "",
        tool="claude-code",
        time=start_from_end(end, duration_ms or 0),
        end=end,
        session=text(fields, "session.id"),
        chain=source if source and not source.startswith(MAIN_THREAD) else None,
        model=text(fields, "model"),
        uncached=usage.input_tokens,
        read=usage.cache_read_tokens,
        write_unknown=usage.cache_creation_tokens,
        output=usage.output_tokens,
        tier=pricing_tier(text(fields, "speed")),
        latency=duration_ms and duration_ms / 1000,
        telemetry=True,
    )
