"""A request to Anthropic's Messages, or OpenAI's Chat or Responses, as text blocks."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import msgspec

Body = dict[str, Any]

# Outside the text, these are a part of the cache's key. Each breaks the part given.
SETTINGS = {
    "prompt_cache_key": "unknown",
    "parallel_tool_calls": "tools",
    "speed": "system",
    "text": "system",
    "response_format": "system",
    "reasoning": "system",
    "reasoning_effort": "system",
    "tool_choice": "messages",
    "thinking": "messages",
    "output_config": "messages",
}
# These settings become text in the prompt, so the order of their keys matters.
SCHEMAS = ("text", "response_format")
TEXTS = ("tools", "system", "instructions", "messages", "input")
_REPLIES = ("response", "output", "result", "usage")
_MARKS = {"cache_control", "prompt_cache_breakpoint", "cachePoint"}
_CUT = "litellm_truncated"  # stands for the text that LiteLLM leaves out of its log
_MAX_WRAPPERS = 3
_encode = msgspec.json.Encoder(enc_hook=str).encode


@dataclass
class Part:
    """A text for each block, without its marks; and its key, index and role."""

    texts: list[str] = field(default_factory=list)
    origins: list[tuple[str, int, Any]] = field(default_factory=list)

    def place(self, block: int) -> str:
        key, index, _ = self.origins[block]
        return f"{key}[{index}]"


@dataclass(eq=False)
class Prompt:
    model: str
    settings: dict[str, Any]
    tools: Part = field(default_factory=Part)
    system: Part = field(default_factory=Part)
    messages: Part = field(default_factory=Part)
    # The lifetime that is asked for at the last breakpoint of the `prefix`, and at that
    # of the `conversation`.
    marks: dict[str, str] = field(default_factory=dict)

    @property
    def opening(self) -> list[str]:
        return self.tools.texts + self.system.texts


def size(texts: Iterable[str]) -> int:
    return sum(map(len, texts))


def as_text(value: Any) -> str:
    try:
        return _encode(value).decode()
    except UnicodeError:  # half of a character, where a program has cut a text
        return ascii(value)


def find(record: Body, depth: int = _MAX_WRAPPERS) -> Body | None:
    """The request's body, wherever the record keeps it."""
    messages = record.get("messages") or ("model" in record and record.get("input"))
    if messages and isinstance(messages, list) and isinstance(messages[0], dict):
        return record
    if isinstance(messages, str) and "instructions" in record:
        return record
    for key, value in record.items() if depth else ():
        if isinstance(value, str) and value.startswith("{") and '"role"' in value:
            with suppress(ValueError, RecursionError):
                value = record[key] = msgspec.json.decode(value)
        is_wrapper = isinstance(value, dict) and key not in _REPLIES
        if is_wrapper and (body := find(value, depth - 1)):
            return body
    return None


def take(body: Body) -> Prompt | None:
    """Takes the text out of the body. None if the log has only a part of it."""
    beside = body.get("model_parameters")  # where LiteLLM keeps all but the messages
    given: Body = {}
    for holder in (beside, body.get("toolConfig"), body):
        if isinstance(holder, dict):
            given |= holder
            for key in TEXTS:
                holder.pop(key, None)
    if given.get("previous_response_id") or given.get("conversation"):
        return None
    settings = {key: given[key] for key in SETTINGS if given.get(key) is not None}
    prompt = Prompt(str(given.get("model")), settings)
    for key in TEXTS:
        if items := given.get(key):
            _add(prompt, key, items if isinstance(items, list) else [items])
    if mark := given.get("cache_control"):  # which follows the conversation by itself
        prompt.marks["conversation"] = _lifetime(mark)
    texts = prompt.system.texts + prompt.messages.texts
    # To search the text of logs other than LiteLLM's would be slow.
    is_cut = "call_type" in body and any(_CUT in text for text in texts)
    return None if is_cut else prompt


def _add(prompt: Prompt, key: str, items: list[Any]) -> None:
    """A text is the same block whether it is sent as a string or in a list."""
    is_history = key in ("messages", "input")
    part = prompt.tools if key == "tools" else prompt.system
    for index, item in enumerate(items):
        role = item.pop("role", None) if type(item) is dict else None
        if is_history and role not in ("system", "developer"):
            part = prompt.messages
        contents = item.pop("content", None) or [] if role else [item]
        if type(contents) is not list:
            contents = [contents]
        if role and item:
            item.pop("type", None)
            contents = [*contents, item] if item else contents  # its tool calls, say
        for content in contents:
            if type(content) is dict:
                for name in content.keys() & _MARKS:
                    is_latest = part is prompt.messages and index >= len(items) - 3
                    is_latest &= content is contents[-1]
                    if mark := content.pop(name):
                        layer = "conversation" if is_latest else "prefix"
                        prompt.marks[layer] = _lifetime(mark)
                content = content.get("text") or content
            if content:  # and was not only a mark
                part.texts.append(content if type(content) is str else as_text(content))
                part.origins.append((key, index, role))


def _lifetime(mark: Any) -> str:
    return "1h" if isinstance(mark, dict) and mark.get("ttl") == "1h" else "5m"
