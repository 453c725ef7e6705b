"""What the price list does not say about models.

Each table is searched in order, by a model's name.
"""

import re

# Providers that are the user's own machine.
LOCAL = re.compile(
    r"ollama(_chat)?|lm[-_]?studio|(hosted_)?vllm|llama[-_.]?cpp|llamafile|local"
)
# OpenRouter's free variants, Ollama's tags and files of weights.
FREE = re.compile(r":(free|latest|\d+(\.\d+)?b(?!.*cloud).*)$|\.(gguf|safetensors)$")
# Models that only their maker can host. A reseller that is not listed passes on the
# maker's price.
CLOSED = re.compile(r"claude|gemini|grok|gpt-\d|codex|^o\d")

# Multiples of every rate, for modifiers that genai-prices lacks on some models.
MULTIPLES = {
    # The price pages of Anthropic, OpenAI and Google.
    "batch": {"": 0.5},
    # These two are from LiteLLM 1.115's model_prices_and_context_window.json.
    "flex": {r"gpt-\d|^o\d|gemini|nova-2": 0.5},
    "priority": {"gemini": 1.8, "nova-2": 1.75},
    # genai-prices has these only under OpenRouter, as anthropic/claude-opus-4.6-fast
    # and 4.7-fast.
    "fast": {"opus-4-[67]": 6.0},
    # Processing in a named country or bloc, such as "us" or "eu", and on Google's
    # regional endpoints. From platform.claude.com/docs/en/about-claude/pricing and
    # developers.openai.com/api/docs/pricing.
    "residency": {r"claude-[a-z]+-(4-[6-9]|[5-9])|gpt-(5-[4-9]\b|[6-9])": 1.1},
    "regional": {r"claude-[a-z]+-(4-[5-9]|[5-9])": 1.1},
}


def plain_name(model: str) -> str:
    """In lower case, and without a context size such as [1m]."""
    return re.sub(r"\[.*\]$", "", str(model).strip().lower())


def spelling(model: str) -> str:
    """The name as our tables match it: without its host, and with dashes for dots."""
    return plain_name(model).rpartition("/")[2].replace(".", "-")


def look_up(table: dict[str, float], model: str) -> float | None:
    """The value of the first pattern in the model's name."""
    name = spelling(model)
    return next(
        (value for pattern, value in table.items() if re.search(pattern, name)), None
    )
