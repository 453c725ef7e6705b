"""The slow path: what can be saved from text that did not decode as it stood."""

import json
import re
from collections.abc import Iterator
from typing import Any, TypeVar

import msgspec

T = TypeVar("T")

MAX_REPAIRS = 40  # per line and per record, so that a hostile one costs linear time

_OBJECT_START = re.compile(r'\{\s*["}]')
_SEPARATORS = re.compile(r"[\s\ufeff\[\],]*")
_RECORD_END = re.compile(r"\s*(\{|$)")
_SURROGATES = re.compile(
    r"(\\ud[89ab]\w\w\\ud[c-f]\w\w)|\\ud[89a-f][0-9a-f]{2}", re.IGNORECASE
)
_PATH_STEP = re.compile(r"\.([^.\[`]+)|\[(\d+)\]|\[\.\.\.\]")
_COUNT_PATH = re.compile("usage|token", re.IGNORECASE)
_LENIENT = json.JSONDecoder(strict=False)


def salvage(line: bytes) -> Iterator[dict[str, Any] | None]:
    """The whole objects in a line, then None if a part of it was lost.

    A writer that is killed leaves a torn record, to which the next one is appended.
    """
    text = line.replace(b"\0", b"").decode(errors="replace")
    text = _SURROGATES.sub(lambda match: match[1] or r"\ufffd", text)
    position = accepted = failures = 0
    lost = False
    while failures < MAX_REPAIRS and (start := _OBJECT_START.search(text, position)):
        try:
            record, position = _LENIENT.raw_decode(text, start.start())
        except ValueError:
            position, failures = start.start() + 1, failures + 1
            continue
        except (RecursionError, MemoryError):
            break
        follows_on = _SEPARATORS.fullmatch(text, accepted, start.start())
        # Anything else is a whole object inside a torn one.
        if follows_on or _RECORD_END.match(text, position):
            lost, accepted = lost or not follows_on, position
            yield record
    if lost or not _SEPARATORS.fullmatch(text, accepted):
        yield None


def convert(record: Any, kind: type[T]) -> T | None:
    """`record` as a `kind`, less any mistyped field. None if a count is unusable."""
    for _ in range(MAX_REPAIRS):
        try:
            return msgspec.convert(record, kind, strict=False)
        except msgspec.ValidationError as error:
            problem, _at, path = str(error).partition(" - at `$")
        if _COUNT_PATH.search(path) and not problem.endswith("`null`"):
            return None
        if not path or not _drop(record, _PATH_STEP.findall(path)):
            return None
    return None


def _drop(value: Any, steps: list[tuple[str, str]]) -> bool:
    """Delete what the path leads to. Where it names no key, all keys are tried."""
    (name, index), *rest = steps
    if isinstance(value, dict):
        keys: list[Any] = [key for key in value if name in (key, "")]
    else:
        keys = (
            [int(index)]
            if isinstance(value, list) and index and int(index) < len(value)
            else []
        )
    if rest:
        return sum(_drop(value[key], rest) for key in keys) > 0
    keys = [key for key in keys if name or index or not isinstance(value[key], dict)]
    for key in keys:
        del value[key]
    return bool(keys)
