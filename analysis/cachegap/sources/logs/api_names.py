"""What the keys of a logged API call mean."""

import re
from functools import lru_cache
from typing import Any

from msgspec import defstruct

from cachegap.sources.nested import QUOTED
from cachegap.sources.tables.headers import COUNTS, looks_counted, normalised, role_of

# The keys of each label, of which the first that is there wins. First, those on the response itself.
OWN = {
    "id": "id responseId response_id ResponseMetadata.RequestId",
    "node": "id",
    "parent": "parent_run_id",
}
LITELLM = {"status": "status", "cache_hit": "cache_hit"}
# On a line of a batch's results, which has the response in one of these places.
BATCH, IN_BATCH = (
    {"batch_id": "custom_id"},
    (("result", "message"), ("response", "body")),
)
# On a span or an event of OpenTelemetry.
SPAN = {
    "id": "gen_ai.response.id",
    "request_id": "request_id",
    "span": "spanId",
    "node": "spanId span_id context.span_id",
    "parent": "parentSpanId parent_span_id parent_id",
    "span_name": "name",
    "event": "event.name",
    "operation": "gen_ai.operation.name openinference.span.kind",
    "service": "service.name",
    "scope": "instrumentationScope.name",
    "time": "startTimeUnixNano startTime start_time timeUnixNano hrTime timestamp time",
    "end": "endTimeUnixNano endTime end_time",
    "logged": "event.timestamp",
    "conversation": "gen_ai.conversation.id session.id",
    "source": "query_source",
    "model": "gen_ai.response.model gen_ai.request.model model",
    "speed": "speed",
    "provider": "gen_ai.provider.name gen_ai.system llm.provider",
}
# On the response, or else on an object around it.
INNER = {
    "model": "model modelVersion model_version modelId model_id model_name ModelId",
    "other_model": "response.modelId ai.model.id llm.model_name",
    "created": "created created_at createTime create_time CreatedAt",
    "speed": "usage.speed performanceConfig.latency metadata.usage_object.speed",
    "region": "usage.inference_geo inference_geo metadata.usage_object.inference_geo",
    "provider": "custom_llm_provider provider model_provider",
    "server": "system_fingerprint",
    "miss_reason": (
        "diagnostics.cache_miss_reason.type prompt_cache_diagnostics.reason "
        "prompt_cache_diagnostics.type miss_reason"
    ),
    "iterations": "usage.iterations metadata.usage_object.iterations",
    "service_ms": "metrics.latencyMs",
}
# On the outermost object that has it, or in its `metadata`.
OUTER = {
    "time": "time start start_time startTime started_at",
    "logged": "timestamp ts logged_at",
    "end": "end end_time endTime ended_at",
    "latency_ms": "latency_ms duration_ms",
    "session": "session session_id sessionId conversation_id",
    "other_session": "conversation.id thread_id",
    "trace": "trace_id",
    "asked_model": "modelId",
    **{
        name: name
        for name in (
            "contributor",
            "chain",
            "prefix",
            "prefix_tokens",
            "prefix_version",
        )
    },
    **{
        name: name
        for name in ("tier", "outcome", "latency", "trigger", "reset", "ping")
    },
}
# Under any name that a table may give them, as near to the response as they are found.
ANYWHERE = ("service_tier", "is_fast", "lifetime")
_TABLES = (OWN, LITELLM, BATCH, SPAN, INNER, OUTER)
LABELS = {*ANYWHERE}.union(*_TABLES)
LAST_KEYS = {
    key.rpartition(".")[2]
    for table in _TABLES
    for keys in table.values()
    for key in keys.split()
}
NOT_TEXT = (
    "time",
    "end",
    "logged",
    "created",
    "latency",
    "latency_ms",
    "service_ms",
    "iterations",
)
SESSIONS = ("session", "conversation", "trace", "other_session")
SINGULAR = (
    *NOT_TEXT,
    *SESSIONS,
    "id",
    "request_id",
    "span",
    "node",
    "parent",
)  # which few calls share
# The other labels, None if absent. `aside` names the place of a call that is apart from its record's first.
_SHARED = [(role, Any, None) for role in LABELS.difference(SINGULAR)]
Call: Any = defstruct("Call", ["aside", "is_span", *_SHARED], gc=False)
# An object with counts and one of these is a call of its own.
OWN_KEYS = (*OWN["id"].split(), *INNER["model"].split())

ABOUT_TOKENS = re.compile("(?i)token|usage|cach")
# Objects that repeat the counts of the call around them.
RESTATING = re.compile(r"(?i).*(metadata|response|params)|raw|body|llm_output")
READ_WHOLE = (
    "iterations",
    "resourceSpans",
    "resourceLogs",
)  # lists that are taken apart in another way
# Parts of a count that is read whole (audio has its own price), and tokens that were not billed.
_NOT_BILLED = re.compile(
    r"(details|modality)_.*(text|image|video|document|prediction|unspecified|(priority|flex)$)|(^|_)estimated?(_|$)"
)


@lru_cache(maxsize=4096)
def count_role(path: str) -> str | None:
    """By a table's vocabulary, or "unknown". None if the number counts no tokens."""
    name = normalised(path)
    if not ABOUT_TOKENS.search(name) or _NOT_BILLED.search(name):
        return None
    if path.endswith(QUOTED) and not re.search(
        "usage|metadata|response", name
    ):  # a line of an app's log
        return None
    if google := re.search(r"(tool|thought)s?_(use_)?(prompt_)?token(s|_count)$", name):
        return "tool_input" if google[1] == "tool" else "thoughts"
    role = role_of(
        re.sub("(priority|flex)_", "", path)
    )  # LangChain puts the tier in a count's name
    if role and role not in COUNTS:
        return None
    is_clear = re.search(
        "token|usage|cache_(read|writ|creat)", name
    )  # `cached` alone may be of any cache
    return role if is_clear and role else "unknown" if looks_counted(path) else None
