"""Nested values as flat columns, for tables and API logs alike. Light: log workers import it."""

import ast
import re
from collections.abc import Container, Iterator, Sequence
from contextlib import suppress
from itertools import chain, repeat
from typing import Any

import msgspec

Keys = tuple[str | int, ...]
MAX_DEPTH = 30
MANY_KEYS = 300
MAX_LITERAL = 100_000  # characters; Python's parser needs a hundred bytes for each
HINTS = (
    "oken",
    "ach",
    "ier",
    "input",
)  # text without token, cache, tier or input holds nothing to be read
_HINT = re.compile("|".join(HINTS))
# Lists and text of what was said, which are not searched.
CONTENT = re.compile(
    r"(?i)(^|[._])(choices|candidates|contents?|messages|parts|text|tools|tool_?(calls|results)|arguments|args|inputs?"
    r"|outputs?|prompt|completion|system|instructions|logprobs)(\.|$)"
)
QUOTED = (  # ends the key of a number that was found in free text, so that it is never taken on trust
    "_quoted"
)
_COUNT_IN_TEXT = re.compile(
    r"""(?i)\b(\w{0,60}tokens?(?:_?count)?)(?:\\*['"]\s*:\s*\\*['"]?|=)([1-9]\d{0,11})"""
)


def flatten(
    values: Sequence[Any], keys: Keys = (), closed: Container[object] | None = ()
) -> Iterator[tuple[Keys, Any]]:
    """A column for each place in the values, with None where one lacks it.

    Objects are always entered. So are lists and text, unless their key is in `closed`, or that is None.
    """
    types = set(map(type, values))
    is_open = (
        keys
        and closed is not None
        and keys[-1] not in closed
        and not CONTENT.search(str(keys[-1]))
    )
    if is_open and types & {list, str}:
        text = " ".join(
            values if types == {str} else (each for each in values if type(each) is str)
        )
        if list in types or any(hint in text for hint in HINTS):
            types = set(map(type, values := list(map(opened, values))))
    if dict not in types or len(keys) >= MAX_DEPTH:
        yield keys, values
        return
    if types - {dict, type(None)}:
        yield keys, [None if type(each) is dict else each for each in values]
    objects = (
        values
        if types == {dict}
        else [each if type(each) is dict else {} for each in values]
    )
    inner = dict.fromkeys(chain.from_iterable(objects))
    if keys and closed is not None and len(inner) > MANY_KEYS:
        # Keys with digits are then ids, and a column for each would take too long.
        pairs = chain.from_iterable(map(dict.items, objects))
        inner = {
            key: None
            for key, v in pairs
            if not re.search(r"\d", str(key)) or _HINT.search(f"{key}{v}")
        }
    for key in inner:
        yield from flatten(
            list(map(dict.get, objects, repeat(key))), (*keys, key), closed
        )


def opened(value: Any) -> Any:
    """An object for a list of objects, for JSON or Python's rendering of it, and for text with counts."""
    if type(value) is list and value and type(value[0]) in (dict, list):
        return _by_name([each for each in value if type(each) is dict]) or dict(
            enumerate(value)
        )
    if type(value) is not str:
        return value
    if value.lstrip().startswith(("{", "[", '"')):
        for parse in (msgspec.json.decode, ast.literal_eval)[
            : 2 if len(value) < MAX_LITERAL else 1
        ]:
            with suppress(
                ValueError, SyntaxError, TypeError, RecursionError, MemoryError
            ):
                return opened(parse(value))
    found = _COUNT_IN_TEXT.findall(value) if "oken" in value else ()
    return {name + QUOTED: int(count) for name, count in found} or value


def _by_name(items: list[dict[str, Any]]) -> dict[Any, Any]:
    """Items that name themselves, such as OpenTelemetry's attributes or the parts of a count. Else empty."""
    pairs = {
        str(each["key"]): each["value"]
        for each in items
        if "key" in each and "value" in each
    }
    if pairs:  # OpenTelemetry wraps a value in an object that gives its type
        return {
            key: [*v.values(), None][0] if type(v) is dict and len(v) < 2 else v
            for key, v in pairs.items()
        }
    names = [
        each.get("modality")
        or each.get("ttl")
        or ("count" in each and each.get("type"))
        for each in items
    ]
    is_named = set(map(type, names)) == {str} and len(set(names)) == len(names)
    return dict(zip(names, items, strict=True)) if is_named else {}


def dotted(keys: Keys, indexed: bool = True) -> str:
    """A place's name, with or without its positions in lists."""
    return ".".join(str(key) for key in keys if indexed or type(key) is not int)
