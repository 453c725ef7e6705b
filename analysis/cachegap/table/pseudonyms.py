"""Names that are safe to show or to share. The hashes are part of the archive format."""

import hashlib
import re
from collections.abc import Callable

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from cachegap.schema import EVENTS, MISS_REASONS, TEXT_DEFAULTS, TEXT_LABELS

# "h-" stands for a name; "p-" for a person who gave none.
_PSEUDONYM = r"^[hp]-[0-9a-f]{16}$"
_PATH = r"(?i)^(~|\.\.?)?/|^~\w*/|\\|//|[\s:=]~?/\w|(^|/)(home|users)/|(^|/)(arn:|ft:|projects/)"
# The part of a path, ARN, Vertex name or fine-tune that names the model and nobody else.
_MODEL_IN_PATH = re.compile(
    r"(?:^|/)(?:arn:.*:(?:foundation-model|inference-profile)|projects/.*/publishers/[^/]+/models)/([^/]+)$"
    r"|(?:^|/)(ft:[^:/]+)|([^/\\]+\.(?:gguf|safetensors))$"
)
# Public providers and makers. Anything else before a slash may be somebody's account.
_PROVIDER = (
    "accounts/fireworks/models|amazon|anthropic|aws|azure(_ai)?|bedrock(_converse)?|cerebras|cohere|converse"
    "|deepinfra|deepseek(-ai)?|fireworks(_ai)?|gemini|github[-_]copilot|google|groq|(hosted_)?vllm|llamacpp"
    "|lm_?studio|local|meta(-llama)?|minimax|mistral(ai)?|models|moonshot(ai)?|novita|ollama(_chat)?|openai"
    "|openrouter|perplexity|qwen|together(_ai)?|vertex(_ai)?|x-?ai|z-?ai"
    r"|amazon-bedrock|aws\.bedrock|gcp\.(gemini|vertex_ai)|google-vertex|vertex_ai_beta"
    r"|az(ure)?\.ai\.(openai|inference)"
    r"|arcee|avian|baseten|cloudflare|cursor|databricks|doubleword|litellm|llama(file|\.cpp)|lm-studio|modal"
    r"|ovhcloud|zhipuai|anthropic\.messages|openai(\.chat|\.responses|-codex)"
)
_PROVIDERS = re.compile(f"(({_PROVIDER})/)*", re.IGNORECASE)
# Values that say nothing about their owner, and that an archive therefore keeps readable.
PUBLIC = {
    "tool": "anthropic|openai|bedrock|litellm|otel",
    "model": r"[\w .:@/+()\[\]-]{1,100}",
    "trigger": "human|tool",
    "prefix_version": r"v?\d{1,4}(\.\d{1,4}){0,2}|[ab]|old|new|before|after",
    "tier": (
        r"(\+?(\d{1,2}[mh]|none|standard|default|auto|priority|batch|flex|scale|(ultra)?fast"
        r"|free|pro|max|200k - 1m))+"
        r"|[a-z_+-]{1,30} \(tier\)"
    ),
    "provider": _PROVIDER,
    "region": r"[a-z]{2,8}(-[a-z]+-?\d?)?",
    "agent_version": (
        r"v?\d{1,4}(\.\d{1,4}){0,3}(-(alpha|beta|preview|nightly|rc)[.\d]*)?"
    ),
    "miss_reason": "|".join(MISS_REASONS),
    "events": rf"(({'|'.join(EVENTS)})\+?)+",
    "hash_ids": r"[\d -]+",
    "outcome": "ok|success(ful)?|succeeded|pass(ed)?|fail(ed|ure)?|error|timeout|true|false|yes|no|[01]",
}


def pseudonym(name: str, kind: str = "h") -> str:
    if re.match(_PSEUDONYM, name):
        return name
    return f"{kind}-{hashlib.blake2b(name.encode(errors='replace'), digest_size=8).hexdigest()}"


def is_unnamed(contributor: str) -> bool:
    is_made_up = (
        contributor.startswith("p-") and re.match(_PSEUDONYM, contributor) is not None
    )
    return is_made_up or contributor == TEXT_DEFAULTS["contributor"]


def model_name(name: str) -> str:
    """Only what names the model: its last part, after any public providers that the name starts with."""
    if re.search(_PATH, name):
        model = _MODEL_IN_PATH.search(name[-300:])
        return next(filter(None, model.groups())) if model else pseudonym(name)
    providers = _PROVIDERS.match(name)
    return (providers[0] if providers else "") + name.rpartition("/")[2] or pseudonym(
        name
    )


def without_paths(column: str, names: pa.Array) -> pa.Array:
    """The names with each path or ARN replaced by a pseudonym, or by the model that it names."""
    pattern, shorten = (
        (f"{_PATH}|/", model_name) if column == "model" else (_PATH, pseudonym)
    )
    is_path = pc.match_substring_regex(names, pattern).fill_null(False)
    safe = [shorten(name) for name in names.filter(is_path).to_pylist()]
    return (
        pc.replace_with_mask(names, is_path, pa.array(safe, names.type))
        if safe
        else names
    )


def hidden(
    frame: pd.DataFrame, tools: tuple[str, ...], public: dict[str, str] = PUBLIC
) -> pd.DataFrame:
    """The table with a pseudonym for each text that is not `public`, a known tool or a chosen name."""
    chosen = {
        "tool": tools,
        "contributor": frame["contributor"][frame["named"]].unique(),
    }

    def hide(column: str) -> "pd.Categorical[str]":
        matches = re.compile(public.get(column, ""), re.IGNORECASE).fullmatch
        kept = {TEXT_DEFAULTS.get(column), *chosen.get(column, ())}
        return renamed(
            frame[column],
            lambda name: name if name in kept or matches(name) else pseudonym(name),
        )

    return frame.assign(
        **{
            column: hide(column)
            for column in (*TEXT_DEFAULTS, *TEXT_LABELS)
            if column in frame
        }
    )


def renamed(column: pd.Series, rename: Callable[[str], str]) -> "pd.Categorical[str]":
    """As `rename_categories`, but two names may become one."""
    place, names = pd.factorize(
        pd.Index([rename(name) for name in column.cat.categories.tolist()], dtype="str")
    )
    codes = column.cat.codes.to_numpy()
    return pd.Categorical.from_codes(
        np.append(place, -1).astype(codes.dtype)[codes], names, validate=False
    )


def reunited(names: pa.Array) -> pa.Array:
    """The names with each pseudonym replaced by the name it stands for, where that is among them."""
    is_hidden = pc.match_substring_regex(names, _PSEUDONYM)
    if not pc.any(is_hidden).as_py():
        return names
    plain = names.filter(pc.invert(is_hidden))
    hidden = pa.array([pseudonym(name) for name in plain.to_pylist()], names.type)
    return pc.coalesce(plain.take(pc.index_in(names, hidden)), names)
