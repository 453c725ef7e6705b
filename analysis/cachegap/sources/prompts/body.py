"""A request to Anthropic's Messages, or OpenAI's Chat or Responses, as text blocks."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import chain
from typing import Any, NamedTuple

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
TEXTS = ("tools", "system", "instructions", "messages", "input")
_REPLIES = ("response", "output", "result", "usage")
_MARKS = ("cache_control", "prompt_cache_breakpoint", "cachePoint")
_CUT = "litellm_truncated"  # stands for the text that LiteLLM leaves out of its log
_MAX_WRAPPERS = 3


class Block(NamedTuple):
    """`place` is where it stands, as in `messages[2]`. Marks are not in its text."""

    place: str
    role: str
    text: str


@dataclass(eq=False)
class Prompt:
    model: str
    settings: dict[str, Any]
    parts: dict[str, list[Block]] = field(default_factory=dict)
    # The lifetime that is asked for at the last breakpoint of the `prefix`, and at that
    # of the `conversation`.
    marks: dict[str, str] = field(default_factory=dict)

    def size(self, *parts: str) -> int:
        """The characters in these parts, or in all."""
        return sum(
            len(b.text) for part in parts or self.parts for b in self.parts[part]
        )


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
    prompt.parts["tools"] = list(_blocks(prompt, "tools", given.get("tools")))
    system = [
        block
        for key in ("system", "instructions")
        for block in _blocks(prompt, key, given.get(key))
    ]
    key = "messages" if "messages" in given else "input"
    messages = list(_blocks(prompt, key, given.get(key)))
    while messages and messages[0].role in ("system", "developer"):
        system.append(messages.pop(0))
    prompt.parts |= {"system": system, "messages": messages}
    if mark := given.get("cache_control"):  # which follows the conversation by itself
        prompt.marks["conversation"] = _lifetime(mark)
    blocks = chain(system, messages)
    return None if any(_CUT in block.text for block in blocks) else prompt


def _blocks(prompt: Prompt, key: str, items: Any) -> Iterator[Block]:
    """A text is the same block whether it is sent as a string or in a list."""
    items = [items] if isinstance(items, str) else items
    for index, item in enumerate(items if isinstance(items, list) else ()):
        role, contents = "", [item]
        if isinstance(item, dict) and "role" in item:
            role, content = str(item.pop("role")), item.pop("content", None) or []
            item.pop("type", None)
            contents = [*(content if isinstance(content, list) else [content])]
            contents += [item] if item else []  # such as its tool calls
        for content in contents:
            if isinstance(content, dict):
                for mark in filter(None, (content.pop(name, None) for name in _MARKS)):
                    is_latest = key in ("messages", "input") and index >= len(items) - 3
                    is_latest &= role != "system" and content is contents[-1]
                    layer = "conversation" if is_latest else "prefix"
                    prompt.marks[layer] = _lifetime(mark)
                content = content["text"] if content.get("text") else content
            if content == {}:  # it was only a mark
                continue
            if not isinstance(content, str):
                content = msgspec.json.encode(content, enc_hook=str).decode()
            yield Block(f"{key}[{index}]", role, content)


def _lifetime(mark: Any) -> str:
    return "1h" if isinstance(mark, dict) and mark.get("ttl") == "1h" else "5m"
