"""The usage objects of the model APIs. `input_tokens` means different things in them, so keys decide."""

import re
from collections.abc import Container
from typing import Any, Protocol

from msgspec import defstruct, field

from cachegap.schema import WRITES
from cachegap.sources.logs import anthropic
from cachegap.sources.logs.fields import Fields, child
from cachegap.sources.logs.log import Log
from cachegap.sources.logs.request import CamelRecord, Count, Record, Request

_CACHED = re.compile(r"(?i)(?!.*(miss|no[n_]*cache|uncached|cost))(?=.*cach).*(token|read|writ|creat|hit)")


class Usage(Protocol):
    def fill(self, request: Request) -> None: ...


class WriteLifetimes(Record):
    ttl_30m_tokens: Count | None = 0
    ttl_12h_tokens: Count | None = 0


class InputDetails(Record):
    cached_tokens: Count | None = 0
    cache_write_tokens: Count | None = 0
    cache_write_tokens_details: WriteLifetimes | None = None
    cache_creation_tokens: Count | None = 0  # this and the next are LiteLLM's
    cache_creation_token_details: anthropic.Lifetimes | None = None


class OpenAI(Record):
    """Chat Completions, Responses, `codex exec`, and LiteLLM's rendering of any provider."""

    prompt_tokens: Count | None = 0
    completion_tokens: Count | None = 0
    prompt_tokens_details: InputDetails | None = None
    input_tokens: Count | None = 0
    output_tokens: Count | None = 0
    input_tokens_details: InputDetails | None = None
    cache_read_input_tokens: Count | None = 0
    cache_creation_input_tokens: Count | None = 0
    cached_input_tokens: Count | None = 0  # this and the next are Codex's
    cache_write_input_tokens: Count | None = 0
    prompt_cache_hit_tokens: Count | None = 0  # DeepSeek's

    def fill(self, request: Request) -> None:
        details = self.prompt_tokens_details or self.input_tokens_details or InputDetails()
        request.output = self.completion_tokens or self.output_tokens or 0
        request.set_inclusive_input(
            self.prompt_tokens or self.input_tokens or 0,
            details.cached_tokens
            or self.cache_read_input_tokens
            or self.cached_input_tokens
            or self.prompt_cache_hit_tokens
            or 0,
            details.cache_write_tokens
            or details.cache_creation_tokens
            or self.cache_creation_input_tokens
            or self.cache_write_input_tokens
            or 0,
        )
        if own := details.cache_write_tokens_details:
            request.set_lifetime("write_30m", own.ttl_30m_tokens or 0)
            request.set_lifetime("write_12h", own.ttl_12h_tokens or 0)
        if relayed := details.cache_creation_token_details:
            request.set_lifetime("write_5m", relayed.ephemeral_5m_input_tokens or 0)
            request.set_lifetime("write_30m", relayed.ephemeral_30m_input_tokens or 0)
            request.set_lifetime("write_1h", relayed.ephemeral_1h_input_tokens or 0)


class LangChainDetails(anthropic.Lifetimes):
    cache_read: Count | None = 0
    cache_creation: Count | None = 0


class LangChain(Record):
    input_tokens: Count | None = 0
    output_tokens: Count | None = 0
    input_token_details: LangChainDetails | None = None

    def fill(self, request: Request) -> None:
        details = self.input_token_details or LangChainDetails()
        short, long = details.ephemeral_5m_input_tokens or 0, details.ephemeral_1h_input_tokens or 0
        request.output = self.output_tokens or 0
        written = max(details.cache_creation or 0, short + long)
        request.set_inclusive_input(self.input_tokens or 0, details.cache_read or 0, written)
        request.set_lifetime("write_5m", short)
        request.set_lifetime("write_1h", long)


class GeminiDump(Record):
    """As the Python SDK dumps it."""

    prompt_token_count: Count | None = 0
    tool_use_prompt_token_count: Count | None = 0
    cached_content_token_count: Count | None = 0
    candidates_token_count: Count | None = 0
    thoughts_token_count: Count | None = 0

    def fill(self, request: Request) -> None:
        request.output = (self.candidates_token_count or 0) + (self.thoughts_token_count or 0)
        total = (self.prompt_token_count or 0) + (self.tool_use_prompt_token_count or 0)
        request.set_inclusive_input(total, self.cached_content_token_count or 0)


Gemini: Any = defstruct(
    "Gemini",
    [(name, Count | None, 0) for name in GeminiDump.__struct_fields__],
    bases=(GeminiDump,),
    rename="camel",
)


class CacheDetail(CamelRecord):
    ttl: str = ""
    input_tokens: Count = 0


class Bedrock(CamelRecord):
    input_tokens: Count = 0
    cache_read_input_tokens: Count = 0
    cache_write_input_tokens: Count = 0
    output_tokens: Count = 0
    cache_details: list[CacheDetail] = field(default_factory=list)

    def fill(self, request: Request) -> None:
        request.uncached, request.output = self.input_tokens, self.output_tokens
        request.read, request.write_unknown = self.cache_read_input_tokens, self.cache_write_input_tokens
        for detail in self.cache_details:
            if f"write_{detail.ttl}" in WRITES:
                request.set_lifetime(f"write_{detail.ttl}", detail.input_tokens)


# The first of these keys that a usage object has names its shape.
SHAPES: dict[str, type[Usage]] = {
    "prompt_tokens": OpenAI,
    "input_tokens_details": OpenAI,
    "cached_input_tokens": OpenAI,
    "input_token_details": LangChain,
    "input_tokens": anthropic.Usage,
    "promptTokenCount": Gemini,
    "prompt_token_count": GeminiDump,
    "inputTokens": Bedrock,
}


def shape(usage: Any) -> type[Usage] | None:
    return (
        next((kind for key, kind in SHAPES.items() if key in usage), None)
        if isinstance(usage, dict)
        else None
    )


def has_unread_cache(log: Log, counts: Fields, known: Container[str], request: Request) -> bool:
    """Skip a call with cached tokens under an unknown key: its input count may or may not include them."""
    counted = (0, request.read, request.context - request.read - request.uncached)
    for key, value in counts.items():
        inner = {f"{key}.{name}": count for name, count in child(counts, key).items()}
        for name, count in (inner or {key: value}).items():
            is_known = name in known or "ephemeral" in name
            if type(count) is int and count not in counted and not is_known and _CACHED.match(name[:100]):
                log.skipped += 1
                log.warn(
                    f"skipped calls with {name[:100]!r}, which the input count may or may not include; "
                    "log the provider's own response, or write a request table"
                )
                return True
    return False
