"""Usage shapes: the exact keys of each API's counts, and what they mean.

Keys are in snake_case, and stand for their camelCase spelling too. Several keys for
one role are separated by spaces. The roles are the request table's counts, and these:

    input       the prompt, with or without its cached tokens
    tool_input  more input, which Google counts apart
    write       all writes, whatever their lifetime
    reasoning   a part of the output, unless the other counts show that it is not
    thoughts    more output
    total       a check on the other counts

A key that starts with ".." is beside the usage object, and not in it.
"""

from dataclasses import dataclass, replace
from enum import Enum

LIFETIMES = ("5m", "30m", "1h", "12h")


class Cached(Enum):
    """Whether an input count includes the cached tokens."""

    INCLUDED = "included"
    USUALLY_INCLUDED = "by the specification, which some programs do not follow"
    EXCLUDED = "excluded"
    UNKNOWN = "unknown"


@dataclass(frozen=True, eq=False)
class Shape:
    """A row has this shape if it has the `input` and, if any are listed, a `proof`."""

    cached: Cached
    keys: dict[str, str]
    proof: str = ""
    plain_write: str = "write_unknown"  # the column for writes that name no lifetime

    def under(self, *places: str) -> "Shape":
        """The same counts, gathered from several objects."""
        keys = {
            role: " ".join(place + key for place in places for key in names.split())
            for role, names in self.keys.items()
        }
        return replace(self, keys=keys, proof="")


def _by_lifetime(*patterns: str) -> dict[str, str]:
    keys = " ".join(patterns)
    return {f"write_{name}": keys.replace("TTL", name) for name in LIFETIMES}


_ANTHROPIC_WRITES = "cache_creation.ephemeral_TTL_input_tokens"

ANTHROPIC = Shape(
    Cached.EXCLUDED,
    {
        "input": "input_tokens",
        "read": "cache_read_input_tokens",
        "write": "cache_creation_input_tokens",
        **_by_lifetime(_ANTHROPIC_WRITES),
        "output": "output_tokens",
        "reasoning": "output_tokens_details.thinking_tokens",
        "total": "total_tokens",
    },
    proof="cache_creation_input_tokens cache_read_input_tokens",
    plain_write="write_5m",
)
BEDROCK = Shape(
    Cached.EXCLUDED,
    {
        "input": "input_tokens",
        "read": "cache_read_input_tokens cache_read_input_token_count",
        "write": "cache_write_input_tokens cache_write_input_token_count",
        **_by_lifetime("cache_details.TTL.input_tokens"),
        "output": "output_tokens",
        "total": "total_tokens",
    },
    proof="cache_write_input_tokens cache_read_input_token_count",
)
# With the keys that DeepSeek, Moonshot, OpenRouter and LiteLLM add.
OPENAI_CHAT = Shape(
    Cached.INCLUDED,
    {
        "input": "prompt_tokens",
        "uncached": "prompt_cache_miss_tokens",
        "read": "prompt_tokens_details.cached_tokens prompt_cache_hit_tokens "
        "cached_tokens cache_read_input_tokens "
        "..provider_metadata.openai.cached_prompt_tokens",
        "write": "prompt_tokens_details.cache_write_tokens "
        "prompt_tokens_details.cache_creation_tokens cache_creation_input_tokens",
        **_by_lifetime(
            "prompt_tokens_details.cache_creation_token_details.ephemeral_TTL_input_tokens",
            "prompt_tokens_details.cache_write_tokens_details.ttl_TTL_tokens",
            _ANTHROPIC_WRITES,
        ),
        "output": "completion_tokens",
        "reasoning": "completion_tokens_details.reasoning_tokens reasoning_tokens",
        "total": "total_tokens",
    },
)
OPENAI_RESPONSES = Shape(
    Cached.INCLUDED,
    {
        "input": "input_tokens",
        "read": "input_tokens_details.cached_tokens",
        "write": "input_tokens_details.cache_write_tokens",
        **_by_lifetime(
            "input_tokens_details.cache_write_tokens_details.ttl_TTL_tokens"
        ),
        "output": "output_tokens",
        "reasoning": "output_tokens_details.reasoning_tokens",
        "total": "total_tokens",
    },
    proof="input_tokens_details.cached_tokens input_tokens_details.cache_write_tokens",
)
GEMINI = Shape(
    Cached.INCLUDED,
    {
        "input": "prompt_token_count",
        "tool_input": "tool_use_prompt_token_count",
        "read": "cached_content_token_count",
        "output": "candidates_token_count",
        "thoughts": "thoughts_token_count",
        "total": "total_token_count",
    },
)
# LangChain puts OpenAI's service tier into the names of its counts.
_TIERED = ("", "priority_", "flex_")
_LANGCHAIN_READS = " ".join(f"input_token_details.{t}cache_read" for t in _TIERED)
LANGCHAIN = Shape(
    Cached.INCLUDED,
    {
        "input": "input_tokens",
        "read": _LANGCHAIN_READS,
        "write": " ".join(f"input_token_details.{t}cache_creation" for t in _TIERED),
        **_by_lifetime("input_token_details.ephemeral_TTL_input_tokens"),
        "output": "output_tokens",
        "reasoning": " ".join(f"output_token_details.{t}reasoning" for t in _TIERED),
        "total": "total_tokens",
    },
    proof=f"{_LANGCHAIN_READS} input_token_details.cache_creation",
)
# Also `codex exec`.
AI_SDK = Shape(
    Cached.USUALLY_INCLUDED,
    {
        "input": "input_tokens input_tokens.total",
        "uncached": "input_token_details.no_cache_tokens input_tokens.no_cache",
        "read": "cached_input_tokens input_token_details.cache_read_tokens "
        "input_tokens.cache_read",
        "write": "cache_write_input_tokens input_token_details.cache_write_tokens "
        "input_tokens.cache_write",
        "output": "output_tokens output_tokens.total",
        "reasoning": "reasoning_tokens reasoning_output_tokens "
        "output_token_details.reasoning_tokens output_tokens.reasoning",
        "total": "total_tokens",
    },
    proof="cached_input_tokens input_token_details.cache_read_tokens "
    "input_tokens.total",
)
# Before version 6, it passed on Anthropic's input as it came, and the rest beside it.
_BESIDE = "..provider_metadata.anthropic."
AI_SDK_ON_CLAUDE = Shape(
    Cached.EXCLUDED,
    AI_SDK.keys
    | {
        "input": "input_tokens prompt_tokens",
        "read": f"{AI_SDK.keys['read']} {_BESIDE}cache_read_input_tokens",
        "write": f"{_BESIDE}cache_creation_input_tokens",
        "output": "output_tokens completion_tokens",
    },
    proof=f"{_BESIDE}cache_creation_input_tokens",
)
OLLAMA = Shape(Cached.INCLUDED, {"input": "prompt_eval_count", "output": "eval_count"})
# The GenAI conventions, the AI SDK's spans and OpenInference.
_IN_SPAN = "ai.response.provider_metadata.anthropic."
OPENTELEMETRY = Shape(
    Cached.USUALLY_INCLUDED,
    {
        "input": "gen_ai.usage.input_tokens gen_ai.usage.prompt_tokens "
        "ai.usage.input_tokens ai.usage.prompt_tokens llm.token_count.prompt",
        "uncached": "ai.usage.input_token_details.no_cache_tokens",
        "read": "gen_ai.usage.cache_read.input_tokens "
        "gen_ai.usage.cache_read_input_tokens gen_ai.usage.input_tokens.cached "
        "ai.usage.cached_input_tokens ai.usage.input_token_details.cache_read_tokens "
        f"{_IN_SPAN}cache_read_input_tokens {_IN_SPAN}usage.cache_read_input_tokens "
        "llm.token_count.prompt_details.cache_read",
        "write": "gen_ai.usage.cache_creation.input_tokens "
        "gen_ai.usage.cache_write.input_tokens "
        "gen_ai.usage.cache_creation_input_tokens "
        "ai.usage.input_token_details.cache_write_tokens "
        f"{_IN_SPAN}cache_creation_input_tokens "
        "llm.token_count.prompt_details.cache_write",
        "output": "gen_ai.usage.output_tokens gen_ai.usage.completion_tokens "
        "ai.usage.output_tokens ai.usage.completion_tokens llm.token_count.completion",
        "reasoning": "gen_ai.usage.reasoning.output_tokens "
        "gen_ai.usage.reasoning_tokens ai.usage.reasoning_tokens "
        "ai.usage.output_token_details.reasoning_tokens "
        "llm.token_count.completion_details.reasoning",
        "total": "gen_ai.usage.total_tokens llm.usage.total_tokens "
        "ai.usage.total_tokens llm.token_count.total",
    },
)
AI_SDK_SPAN_ON_CLAUDE = replace(
    OPENTELEMETRY,
    cached=Cached.EXCLUDED,
    proof=f"{_IN_SPAN}cache_creation_input_tokens",
)
# In the order in which they are tried. Bedrock and the AI SDK share some keys.
API_SHAPES = (
    *(AI_SDK_ON_CLAUDE, OPENAI_CHAT, OPENAI_RESPONSES, LANGCHAIN, AI_SDK),
    *(BEDROCK, ANTHROPIC, GEMINI, OLLAMA),
)


def _counted(bare: str, with_tokens: str = "") -> str:
    """Each name as `x_tokens`, `tokens_x` and so on, and the `bare` ones alone."""
    spellings = ("{}_tokens", "tokens_{}", "{}_token_count", "total_{}_tokens")
    names = f"{bare} {with_tokens}".split()
    return " ".join(
        [bare, *(form.format(name) for name in names for form in spellings)]
    )


# The names in a table of the user's own, beside those of its input count.
_TABLE_KEYS = {
    "uncached": _counted("uncached uncached_input prompt_cache_miss"),
    "read": _counted(
        "read cached cache_read cache_reads cache_read_input cached_input input_cached",
        "cache_hit prompt_cache_hit cached_content",
    ),
    "write": _counted(
        "write cache_write cache_writes cache_write_input cache_creation "
        "cache_creation_input"
    ),
    "write_unknown": "write_unknown",
    **_by_lifetime(
        _counted("write_TTL cache_write_TTL cache_creation_TTL", "ephemeral_TTL_input"),
        _ANTHROPIC_WRITES,
    ),
    "output": _counted(
        "output completion output_length eval_count", "out response candidates"
    ),
    "reasoning": _counted("reasoning", "reasoning_output thinking"),
    "thoughts": _counted("thoughts"),
    "total": _counted("", "total"),
}
# What --column calls each kind of input count, and the shape that it gives.
INPUT_ROLES = {
    role: Shape(cached, {"input": names, **_TABLE_KEYS})
    for role, cached, names in (
        (
            "total_input",
            Cached.INCLUDED,
            _counted("total_input input_length prompt_eval_count", "context"),
        ),
        ("prompt", Cached.INCLUDED, _counted("prompt")),
        ("input", Cached.UNKNOWN, _counted("input", "in")),
    )
}
# For the rows that are left. With no input count, the others must be disjoint.
DISJOINT = Shape(Cached.EXCLUDED, _TABLE_KEYS)
TABLE_SHAPES = (*INPUT_ROLES.values(), DISJOINT)
COUNT_ROLES = (*INPUT_ROLES, *_TABLE_KEYS)
