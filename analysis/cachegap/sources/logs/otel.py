"""OpenTelemetry: GenAI spans and the agents' events, flat or as OTLP JSON."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from cachegap.sources.logs.api_names import Call
from cachegap.sources.logs.request import Request
from cachegap.sources.nested import opened

OTLP = (
    ("resourceSpans", "scopeSpans", "spans"),
    ("resourceLogs", "scopeLogs", "logRecords"),
)
# Spans of other operations, such as `invoke_agent`, may restate the usage of their children.
MODEL_CALLS = (
    "chat",
    "text_completion",
    "generate_content",
    "embeddings",
    "LLM",
    "EMBEDDING",
)
# The events that are an agent's record of a call, and are logged at its end.
AGENT_EVENTS = {
    "api_request": "claude-code",
    "claude_code.api_request": "claude-code",
    "gemini_cli.api_response": "gemini",
    "codex.sse_event": "codex",
}
MAIN_THREAD = ("repl_main_thread", "sdk")


def recognises(record: dict[str, Any]) -> bool:
    names = opened(record.get("attributes"))
    is_span = isinstance(names, dict) and any(
        name.startswith(("event.name", "gen_ai.", "llm.")) for name in names
    )
    return is_span or is_export(record)


def is_export(record: dict[str, Any]) -> bool:
    return "resourceSpans" in record or "resourceLogs" in record


def spans(record: dict[str, Any]) -> Iterator[dict[str, Any]]:
    """Each span or event of an export, with its resource and what was logged beside it."""
    for resources, scopes, items in OTLP:
        beside = {key: value for key, value in record.items() if key != resources}
        for resource in _objects(record, resources):
            around = beside | {"resource": resource.get("resource")}
            for scope in _objects(resource, scopes):
                yield from (around | item for item in _objects(scope, items))


def _objects(parent: dict[str, Any], key: str) -> list[dict[str, Any]]:
    values = parent.get(key)
    return (
        [value for value in values if isinstance(value, dict)]
        if isinstance(values, list)
        else []
    )


def is_model_call(span: Call) -> bool:
    """Whether a span with counts is one call to a model, and not a sum of others or an agent's note."""
    name = span.span_name or ""
    if name.startswith("ai."):  # the AI SDK's outer spans add up its steps
        return ".do" in name
    if span.operation:
        return span.operation in MODEL_CALLS
    is_note = name.startswith("claude_code.") or not (
        span.event or "gen_ai."
    ).startswith("gen_ai.")
    return not is_note and not name.startswith("invoke_agent")


def describe(request: Request, span: Call, in_copilot: bool) -> None:
    """Say whose telemetry this is, so that it gives way to that agent's own log."""
    if request.tool == "api" and (
        in_copilot or "copilot" in (span.service or "") + (span.scope or "")
    ):
        request.tool = "copilot"
    request.telemetry = request.tool != "api"
    if span.source and not span.source.startswith(MAIN_THREAD):
        request.chain = request.chain or span.source


def without_twins(requests: list[Request]) -> list[Request]:
    """Gemini CLI also logs each call as a GenAI event, which has its id and only some of its counts."""
    if all(request.tool != "gemini" for request in requests):
        return requests
    requests.sort(key=lambda request: request.time or 0)
    fuller: dict[tuple[str | None, int], list[Request]] = defaultdict(list)
    for request in reversed(requests):
        if request.tool == "gemini":
            fuller[request.session, request.context].append(request)
    kept = []
    for request in requests:
        if request.tool == "api" and (
            twins := fuller.get((request.session, request.context))
        ):
            twins.pop().request = request.request
        else:
            kept.append(request)
    return kept
