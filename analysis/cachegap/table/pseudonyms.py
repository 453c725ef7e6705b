"""Labels that are safe to share, by one rule for archives and books.

The hashes are part of the archive format.
"""

import hashlib
import re
from collections.abc import Callable
from functools import cache, partial

import numpy as np
import pandas as pd

from cachegap.pricing_tiers import UNKNOWN_TIER
from cachegap.schema import (
    EVENTS,
    MISS_REASONS,
    TEXT_DEFAULTS,
    TEXTS,
    TOOLS,
)

# "h-" stands for a name, "p-" for a person, and "u-" for the person of some logs.
_PSEUDONYM = r"[hpu]-[0-9a-f]{16}"
_PATH = (
    r"(?i)^(?:~|\.\.?)?/|^~\w*/|\\|//|[\s:=]~?/\w"
    r"|(?:^|/)(?:home/|users/|arn:|ft:|projects/)"
)
# The part of a path, ARN, Vertex name or fine-tune that names only the model.
_MODEL_IN_PATH = re.compile(
    r"(?:^|/)(?:arn:.*:(?:foundation-model|inference-profile)"
    r"|projects/.*/publishers/[^/]+/models)/([^/]+)$"
    r"|(?:^|/)(ft:[^:/]+)|([^/\\]+\.(?:gguf|safetensors))$"
)
# Public providers and makers. Anything else before a slash may be somebody's account.
_PROVIDER = (
    r"accounts/fireworks/models|amazon|amazon-bedrock|anthropic(\.messages)?|arcee"
    r"|avian|aws(\.bedrock)?|az(ure)?\.ai\.(openai|inference)|azure(_ai)?|baseten"
    r"|bedrock(_converse)?|cerebras|cloudflare|cohere|converse|cursor|databricks"
    r"|deepinfra|deepseek(-ai)?|doubleword|fireworks(_ai)?|gcp\.(gemini|vertex_ai)"
    r"|gemini|github[-_]copilot|google(-vertex)?|groq|(hosted_)?vllm|litellm"
    r"|llama(file|\.?cpp)|lm[-_]?studio|local|meta(-llama)?|minimax|mistral(ai)?|modal"
    r"|models|moonshot(ai)?|novita|ollama(_chat)?|openai(\.chat|\.responses|-codex)?"
    r"|openrouter|ovhcloud|perplexity|qwen|together(_ai)?|vertex(_ai(_beta)?)?|x-?ai"
    r"|z-?ai|zhipuai"
)
_PROVIDERS = re.compile(f"(({_PROVIDER})/)*", re.IGNORECASE)
# Words of models' names that the price list lacks, and that decide a price.
_MODEL_WORDS = (
    "unknown synthetic ft m b us eu apac global local free latest cloud gguf"
    " safetensors review embedding"
)
_HIDDEN_WORD = r"private[0-9a-f]{6}"
_DATE = r"20\d\d-?[01]\d-?[0-3]\d(?!\d)"
_ADDRESS = r"@[\w-]+\.[^\W\d]"
# Values that say nothing about their owner, and therefore stay readable.
PUBLIC = {
    "tool": "|".join([*TOOLS, "anthropic|openai|bedrock|litellm|otel"]),
    "trigger": "human|tool",
    "prefix_version": r"v?\d{1,4}(\.\d{1,4}){0,2}|[ab]|old|new|before|after",
    "tier": (
        r"(\+?(\d{1,2}[mh]|none|standard|default|auto|priority|batch|flex|scale|(ultra)?fast"
        r"|free|pro|max|200k - 1m))+"
    ),
    "provider": _PROVIDER,
    "region": r"[a-z]{2}|global|apac|[a-z]{2,12}(-[a-z]{3,9}){1,2}-?\d",
    "agent_version": (
        r"v?\d{1,4}(\.\d{1,4}){0,3}(-(alpha|beta|preview|nightly|rc)[.\d]*)?"
    ),
    "miss_reason": "|".join(MISS_REASONS),
    "events": rf"(({'|'.join(EVENTS)})\+?)+",
    "faults": r"none|(\+?[a-z]{1,8}:[a-z]{1,8}:[a-z_]{1,20}(\[\d+\])?:\d+)+",
    "breakpoints": r"none|(\+?(conversation|prefix) (5m|1h))+",
    "hash_ids": r"[\d -]+",
    "outcome": (
        "ok|success(ful)?|succeeded|pass(ed)?|fail(ed|ure)?|error|timeout"
        "|true|false|yes|no|[01]"
    ),
}


def is_pseudonym(name: str, kind: str = "") -> bool:
    return name.startswith(kind) and re.fullmatch(_PSEUDONYM, name) is not None


def pseudonym(name: str, kind: str = "h") -> str:
    if is_pseudonym(name):
        return name
    digest = hashlib.blake2b(name.encode(errors="replace"), digest_size=8)
    return f"{kind}-{digest.hexdigest()}"


def model_name(name: str) -> str:
    """Only what names the model: any public providers, and the last part."""
    if re.search(_PATH, name):
        model = _MODEL_IN_PATH.search(name[-300:])
        return next(filter(None, model.groups())) if model else pseudonym(name)
    providers = _PROVIDERS.match(name)
    shortened = (providers[0] if providers else "") + name.rpartition("/")[2]
    return shortened or pseudonym(name)


def public_model(name: str) -> str:
    """The name with a hash for each word that no listed model has.

    A deployment called after its model is therefore priced as before.
    """
    is_plain = re.fullmatch(r"[\w .:@/+()\[\]-]{1,200}", name)
    if is_pseudonym(name) or not is_plain or re.search(_ADDRESS, name):
        return pseudonym(name)

    def shown(word: re.Match[str]) -> str:
        hashed = _hidden_word(word[0].lower())
        return word[0] if word[1] or hashed in _listed_words() else hashed

    return re.sub(rf"({_HIDDEN_WORD}|{_DATE})|[^\W\d_]+|\d{{3,}}", shown, name)


def with_listed_words(name: str) -> str:
    """Restores the words of a model that has been listed since it was archived."""
    return re.sub(
        _HIDDEN_WORD, lambda word: _listed_words().get(word[0], word[0]), name
    )


def _hidden_word(word: str) -> str:
    return "private" + pseudonym(word)[2:8]


@cache
def _listed_words() -> dict[str, str]:
    """The words of public models' names, by their hashes."""
    from genai_prices import data_snapshot

    names = [_MODEL_WORDS, PUBLIC["provider"], PUBLIC["tier"]]
    for provider in data_snapshot.get_snapshot().providers:
        names += [provider.id, *(model.id for model in provider.models)]
    words = set(re.findall(r"[a-z]+|\d+", " ".join(names).lower()))
    return {_hidden_word(word): word for word in words}


def public_label(column: str, name: str) -> str:
    if column == "model":
        return public_model(name)
    if column == "tier" and name.endswith(UNKNOWN_TIER):  # which leaves it unpriced
        return public_label(column, name.removesuffix(UNKNOWN_TIER)) + UNKNOWN_TIER
    is_public = column in PUBLIC and re.fullmatch(PUBLIC[column], name, re.IGNORECASE)
    return name if is_public or name == TEXT_DEFAULTS.get(column) else pseudonym(name)


def hidden(rows: pd.DataFrame) -> pd.DataFrame:
    """The table with a pseudonym for each text that could be private."""
    rows = rows.drop(columns="compare", errors="ignore")
    columns = rows.columns.intersection(list(TEXTS))
    return rows.assign(
        **{name: mapped(rows[name], partial(public_label, name)) for name in columns}
    )


def tidied(column: pd.Series) -> pd.Categorical:
    """The texts without paths, and with a name in place of its pseudonym if both occur.

    So an archive that is read beside its logs has the same sessions as they have.
    """
    label, names = str(column.name), column.cat.categories.to_series()
    is_path = names.str.contains(f"{_PATH}|/" if label == "model" else _PATH)
    if is_path.any():
        shorten = model_name if label == "model" else pseudonym
        names[is_path] = names[is_path].map(shorten)
    is_hidden = names.str.contains(f"{_PSEUDONYM}|{_HIDDEN_WORD}")
    if is_hidden.any() and not is_hidden.all():
        plain = {public_label(label, name): name for name in names[~is_hidden]}
        names[is_hidden] = [plain.get(name, name) for name in names[is_hidden]]
    return renamed(column, pd.Index(names))


def mapped(column: pd.Series, rename: Callable[[str], str]) -> pd.Categorical:
    names = [rename(name) for name in column.cat.categories.tolist()]
    return renamed(column, pd.Index(names, dtype="str"))


def renamed(column: pd.Series, names: pd.Index) -> pd.Categorical:
    """As `rename_categories`, but two names may become one, and they are sorted."""
    if names.identical(column.cat.categories) and names.is_monotonic_increasing:
        return pd.Categorical(column)
    codes = column.cat.codes.to_numpy()
    return pd.Categorical(names.rename(None)).take(codes, allow_fill=True)


def only_used(column: pd.Series) -> pd.Categorical:
    """As `remove_unused_categories`, which is slow because it sorts every row."""
    names = column.cat.categories
    counts = np.bincount(column.cat.codes.to_numpy(int) + 1, minlength=len(names) + 1)
    return renamed(column, names.where(counts[1:] > 0))
