"""The named formats: the keys that prove each, and where its fields are.

Paths are in snake_case, and stand for any other spelling too. Of several paths for one
role, the first that is filled counts. Beside the request table's columns, roles are:

    logged, created  times to fall back on; `logged` is the start plus `served`
    trace, document  stand in for the session
    span, parent     ids that show which rows only add up others
    requests         how many requests a row adds up
    lifetime         the lifetime that was asked for
    speed, service_tier, is_fast, is_batch, window   what changes the price
"""

import re
from dataclasses import dataclass, field

from cachegap.schema import COLUMNS, LABELS, TOKENS
from cachegap.sources.tables.shapes import (
    AI_SDK_SPAN_ON_CLAUDE,
    ANTHROPIC,
    API_SHAPES,
    OLLAMA,
    OPENAI_CHAT,
    OPENTELEMETRY,
    Cached,
    Shape,
)


@dataclass(frozen=True, eq=False)
class Format:
    """A record is in this format if it has all the `proof` keys."""

    name: str
    proof: str
    # Each object that may hold the counts, with its shapes. The first that does counts.
    usage: dict[str, tuple[Shape, ...]] = field(default_factory=dict)
    fields: dict[str, str] = field(default_factory=dict)
    provider: str = ""  # who bills all its calls
    is_batch: bool = False
    # A record is no call if a value fails a pattern in `only`, or fits one in `never`.
    only: dict[str, str] = field(default_factory=dict)
    never: dict[str, str] = field(default_factory=dict)
    is_totals: bool = False


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


_LABELS = (
    "contributor chain trigger reset ping prefix prefix_tokens prefix_version tier "
    "outcome project synthetic"
)
# The user's labels, beside a call or in any object around it. The outermost counts.
LABEL_NAMES = {
    "time": "time start start_time started_at sent_at requested_at request_time",
    "logged": "timestamp time_stamp ts datetime date_time logged_at",
    "end": "end end_time ended_at",
    "latency": "latency duration",
    "session": "session session_id conversation_id conversation.id thread_id chat_id",
    "trace": "trace_id",
    "document": "document_id",
    "parent": "parent_run_id parent_span_id",
    "lifetime": "cache_ttl",
    "is_fast": "fast_mode",
    **{name: name for name in _LABELS.split()},
}
# What a response says of itself. The object nearest to the counts comes first.
RESPONSE_NAMES = {
    "request": "id response_id response.id response_metadata.id "
    "response_metadata.request_id request_id",
    "span": "id span_id run_id",
    "model": "model model_version model_name model_id response_metadata.model_name "
    "response_metadata.model response.model_id",
    "created": "created created_at create_time response.timestamp",
    "served": "metrics.latency_ms",
    "provider": "custom_llm_provider provider provider_name model_provider",
    "server": "system_fingerprint",
    "service_tier": "service_tier service_tier.type traffic_type "
    "response_metadata.service_tier provider_metadata.openai.service_tier "
    "request.service_tier",
    "speed": "speed performance_config.latency",
    "region": "inference_geo",
    "iterations": "iterations",
    "miss_reason": "diagnostics.cache_miss_reason.type prompt_cache_diagnostics.reason "
    "prompt_cache_diagnostics.type miss_reason",
}
# More names in a table without usage objects. In an API log, `user` is a customer.
TABLE_NAMES = {
    **{name: name for name in (*COLUMNS, *LABELS, "sums") if name not in TOKENS},
    "record": "record",
    "contributor": "user user_id username user_name developer",
    "session": "conversation thread chat session_name",
    "request": "request message_id generation_id request_id",
    "created": "timestamps times when epoch unix_time event_time",
    "date": "date day",
    "requests": "requests calls num_requests request_count",
    "gap": "gap gaps gap_length gap_duration gap_time request_gap time_gap "
    "inter_arrival inter_arrival_time interarrival interarrival_time "
    "inter_request_time time_since_last "
    "time_since_last_request time_between_requests",
    # These are the gaps only in a table with neither times nor tokens.
    "vague_gap": "interval intervals wait waits wait_time pause pauses delay idle",
    "unit": "unit units",
}


# What a value shows: (its role, a pattern, the role that it fills, and with what).
SIGNS = (
    ("request", r"^gen-", "provider", "openrouter"),  # its `provider` is only the host
    ("server", r"^fp_ollama$", "provider", "ollama"),
    ("service", r"copilot", "tool", "copilot"),
    ("event", r"^(claude_code\.)?api_request$", "tool", "claude-code"),
    ("event", r"^gemini_cli\.api_response$", "tool", "gemini"),
    ("event", r"^codex\.sse_event$", "tool", "codex"),
    ("miss_reason", r"^reasoning_effort_changed$", "events", "effort_changed"),
    ("miss_reason", r"^service_tier_changed$", "events", "speed_changed"),
    ("miss_reason", r"^context_compacted$", "reset", True),
    ("model", r"embed", "chain", "main/embedding"),
    ("model", r"embed", "reset", True),
)
# Lists of records, each with a key that its items have. They inherit labels.
LISTS_OF_CALLS = {
    "resourceSpans": "scopeSpans",
    "scopeSpans": "spans",
    "spans": "attributes",
    "resourceLogs": "scopeLogs",
    "scopeLogs": "logRecords",
    "logRecords": "attributes",
    "logEvents": "message",
    "observations": "startTime",
    "steps": "usage",
}
# Lists of the events of one stream.
STREAMS = ("events", "chunks", "stream", "output_body_json")
# What stands under these keys was said, or is a setting. It is never searched.
CONTENT = _words(
    "content contents text parts messages system instructions tools tool_calls "
    "generations "
    "tool_result tool_results tool_use_result arguments args choices candidates "
    "logprobs input inputs output outputs prompt completion input_body_json "
    "input_messages output_messages model_map_information"
)
# Content, unless a format or the user says that the counts are in there.
MAY_HOLD_A_REPLY = ("input", "output", "outputs")
USAGE_OBJECTS = ("usage", "usage_metadata", "token_usage", "usage_object")


# Prices, rates, limits and timings, and the parts of a count that is read whole.
_OTHER_WORDS = _words(
    "cost costs price prices pricing usd spend saving savings discount rate ratio pct "
    "percent percentage share per max maximum min limit limits ratelimit threshold "
    "window budget remaining estimate estimated ms s sec seconds latency duration "
    "config params parameters diagnostics management retention breakpoints access "
    "auth refresh id ids key ttl time timeout at effort status level version bytes "
    "chars first text image video document prediction priority flex"
)


def is_about_other_things(key: str) -> bool:
    return not _OTHER_WORDS.isdisjoint(re.split("[._]", key))


def _shape(cached: Cached, proof: str = "", **keys: str) -> Shape:
    return Shape(cached, keys, proof)


_AGENT_EVENTS = (
    _shape(
        Cached.EXCLUDED,
        proof="event.name",
        input="input_tokens",
        read="cache_read_tokens",
        write="cache_creation_tokens",
        output="output_tokens",
    ),
    _shape(  # Codex's `tool_token_count` is its total
        Cached.INCLUDED,
        proof="event.kind cached_token_count",
        input="input_token_count",
        read="cached_token_count",
        write="cache_write_token_count",
        output="output_token_count",
        reasoning="reasoning_token_count",
        total="tool_token_count",
    ),
    _shape(
        Cached.INCLUDED,
        input="input_token_count",
        tool_input="tool_token_count",
        read="cached_content_token_count",
        output="output_token_count",
        thoughts="thoughts_token_count",
        total="total_token_count",
    ),
)
TELEMETRY = Format(
    "opentelemetry",
    proof="attributes",
    usage={"attributes": (AI_SDK_SPAN_ON_CLAUDE, OPENTELEMETRY, *_AGENT_EVENTS)},
    fields={
        "time": "start_time_unix_nano start_time",
        "logged": "attributes.event.timestamp time_unix_nano hr_time",
        "served": "attributes.duration_ms",
        "end": "end_time_unix_nano end_time",
        "request": "attributes.gen_ai.response.id attributes.request_id",
        "span": "span_id context.span_id",
        "parent": "parent_span_id parent_id parent_span_context.span_id",
        "session": "attributes.gen_ai.conversation.id attributes.session.id "
        "attributes.conversation.id",
        "source": "attributes.query_source",
        "model": "attributes.gen_ai.response.model attributes.gen_ai.request.model "
        "attributes.llm.model_name attributes.ai.model.id",
        "provider": "attributes.gen_ai.provider.name attributes.gen_ai.system "
        "attributes.llm.provider",
        "event": "attributes.event.name",
        "service": "resource.attributes.service.name instrumentation_scope.name",
    },
    # Other spans, such as an agent's, restate the counts of the calls inside them.
    only={
        "attributes.openinference.span.kind": "LLM|EMBEDDING",
        "attributes.event.name": r"^gen_ai\.|api_re(quest|sponse)$|sse_event$",
    },
    never={
        "name": r"^ai\.\w+$|^invoke_agent|^claude_code\.",
        "attributes.gen_ai.operation.name": "agent|tool|workflow|chain|task|retriev",
    },
)
_LITELLM_USAGE = (
    "metadata.usage_object.",
    "metadata.additional_usage_values.",
    "response.usage.",
)
LITELLM = Format(
    "litellm",
    proof="start_time prompt_tokens call_type|metadata|response|spend",
    usage={"": (OPENAI_CHAT.under("", *_LITELLM_USAGE),)},
    fields={
        "request": "id request_id",
        "speed": "metadata.usage_object.speed",
        "region": "metadata.usage_object.inference_geo",
        "service_tier": "response.service_tier",
        "iterations": "metadata.usage_object.iterations",
    },
    # A `cache_hit` came from LiteLLM's own cache, and never reached a provider.
    never={"status": "^failure$", "cache_hit": "(?i)^true$"},
)
LANGFUSE = Format(
    "langfuse",
    proof="trace_id start_time type",
    usage={
        "usage_details": (
            _shape(
                Cached.UNKNOWN,
                input="input",
                read="input_cached_tokens input_cache_read cache_read_input_tokens",
                write="input_cache_creation input_cache_write "
                "cache_creation_input_tokens",
                output="output",
                thoughts="output_reasoning_tokens output_reasoning",
                total="total",
            ),
        ),
        "usage": (_shape(Cached.UNKNOWN, input="input", output="output"),),
    },
    fields={
        "request": "id",
        "model": "model provided_model_name",
        "session": "session_id trace.session_id trace_id",
    },
    only={"type": "^(GENERATION|EMBEDDING)$"},
)
BEDROCK_LOG = Format(
    "bedrock",
    proof="schema_type model_id request_id",
    usage={
        "output.output_body_json.usage": API_SHAPES,
        "": (
            _shape(
                Cached.EXCLUDED,
                input="input.input_token_count",
                read="input.cache_read_input_token_count",
                write="input.cache_write_input_token_count",
                output="output.output_token_count",
            ),
        ),
    },
    fields={"request": "request_id", "model": "model_id", "time": "timestamp"},
    provider="bedrock",
    never={"error_code": ".", "operation": "CountTokens"},
)
# Also other proxies that keep a request beside its response.
CLAUDE_TRACE = Format(
    "claude-trace",
    proof="request.url request.timestamp",
    usage={
        f"response.{body}.{usage}": API_SHAPES
        for body in ("body", "events", "body_raw")
        for usage in ("usage", "usage_metadata")
    },
    fields={
        "time": "request.timestamp",
        "end": "logged_at",
        "session": "request.headers.x_claude_code_session_id",
    },
    never={"request.url": "count_tokens", "response.status_code": "^[45]"},
)
BATCH_RESULTS = [
    Format(name, f"custom_id {place}", {place: shapes}, is_batch=True)
    for name, place, shapes in (
        ("anthropic-batch", "result.message.usage", (ANTHROPIC, *API_SHAPES)),
        ("openai-batch", "response.body.usage", API_SHAPES),
    )
]
OLLAMA_REPLY = Format(
    "ollama",
    proof="done created_at",
    usage={"": (OLLAMA,)},
    provider="ollama",
    only={"done": "(?i)true"},
    never={"done_reason": "load"},
)
# The messages of Claude's Agent SDK. Its `result` adds up the calls before it.
AGENT_SDK = Format(
    "agent-sdk",
    proof="type session_id num_turns",
    usage={"message.usage": (ANTHROPIC,)},
    fields={"chain": "parent_tool_use_id"},
    only={"type": "^assistant$"},
)
AIDER = Format(
    "aider",
    proof="event properties.main_model",
    usage={"properties": (OPENAI_CHAT,)},
    fields={"model": "properties.main_model"},
    only={"event": "^message_send$"},
)
CLAUDE_CONSOLE = Format(
    "claude-console",
    proof="usage_date_utc usage_input_tokens_no_cache",
    usage={
        "": (
            _shape(
                Cached.EXCLUDED,
                input="usage_input_tokens_no_cache",
                read="usage_input_tokens_cache_read",
                write_5m="usage_input_tokens_cache_write_5m",
                write_1h="usage_input_tokens_cache_write_1h",
                output="usage_output_tokens",
            ),
        )
    },
    fields={
        "time": "usage_date_utc",
        "service_tier": "usage_type",
        "window": "context_window",
    },
    is_totals=True,
)
OPENAI_CONSOLE = Format(
    "openai-console",
    proof="start_time num_model_requests",
    usage={
        "": (
            _shape(
                Cached.INCLUDED,
                input="input_tokens",
                uncached="input_uncached_tokens",
                read="input_cached_tokens",
                write="input_cache_write_tokens",
                output="output_tokens",
            ),
        )
    },
    fields={
        "requests": "num_model_requests",
        "is_batch": "batch",
        "contributor": "user_id",
    },
    is_totals=True,
)
CURSOR = Format(
    "cursor",
    proof="input_w_cache_write input_w_o_cache_write",
    usage={
        "": (
            _shape(
                Cached.EXCLUDED,
                input="input_w_o_cache_write",
                read="cache_read",
                write="input_w_cache_write",
                output="output_tokens output",
                total="total_tokens",
            ),
        )
    },
    fields={"time": "date", "contributor": "user"},
    provider="cursor",
)
OPENROUTER = Format(
    "openrouter",
    proof="model_permaslug",
    fields={
        "model": "model_permaslug",
        "request": "generation_id",
        "service_tier": "variant",
    },
    provider="openrouter",
)
FORMATS = (
    *(BEDROCK_LOG, CLAUDE_TRACE, LITELLM, LANGFUSE, TELEMETRY, *BATCH_RESULTS),
    *(OLLAMA_REPLY, AGENT_SDK, AIDER),
    *(CLAUDE_CONSOLE, OPENAI_CONSOLE, CURSOR, OPENROUTER),
)
# Any other file: a table of the user's own, or calls logged with a few labels.
PLAIN = Format("table", proof="")
