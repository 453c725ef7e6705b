"""Values from untyped records, for logs whose keys are up to whoever wrote them."""

import math
from collections.abc import Mapping
from typing import Any

from cachegap.sources.logs.request import Request

Fields = Mapping[str, Any]


def child(fields: Fields, key: str) -> dict[str, Any]:
    value = fields.get(key)
    return value if isinstance(value, dict) else {}


def text(fields: Fields, *keys: str) -> str | None:
    return next(
        (
            str(value)
            for key in keys
            if isinstance(value := fields.get(key), str | int | float) and value != ""
        ),
        None,
    )


def number(fields: Fields, *keys: str) -> float | None:
    """A duration: finite and not negative."""
    try:
        value = float(text(fields, *keys) or "nan")
    except ValueError:
        return None
    return value if 0 <= value < math.inf else None


def children(fields: Fields, key: str) -> list[dict[str, Any]]:
    values = fields.get(key)
    return [value for value in values if isinstance(value, dict)] if isinstance(values, list) else []


def merged(*layers: Fields) -> dict[str, Any]:
    """Each key's first value that is not null."""
    return {key: value for layer in reversed(layers) for key, value in layer.items() if value is not None}


def label(request: Request, fields: Fields) -> None:
    """Apply what the user logged beside a call."""
    request.session = text(fields, "session", "session_id", "sessionId", "conversation_id") or request.session
    for name in ("contributor", "chain", "prefix_version", "tier", "outcome"):
        setattr(request, name, text(fields, name) or getattr(request, name))
    request.trigger = next((name for name in ("human", "tool") if name == fields.get("trigger")), None)
    request.reset, request.ping = fields.get("reset") is True, fields.get("ping") is True
