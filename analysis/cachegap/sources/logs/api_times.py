"""When logged API calls began and ended. Times are read as they are in a table."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from cachegap.sources import stamps
from cachegap.sources.logs.request import EARLIEST, LATEST, from_epoch
from cachegap.sources.tables.headers import Named


def amount(value: Any) -> float | None:
    """A number that is finite and not negative."""
    try:
        return (
            number
            if value is not None and 0 <= (number := float(value)) < math.inf
            else None
        )
    except (ValueError, TypeError, OverflowError):
        return None


def placed(
    logged: dict[str, list[Any]], is_event: np.ndarray, named: Callable[[str], Named]
) -> dict[str, Any]:
    """The start, the end and the latency, or NaN, from the values of each label. An event is logged last."""
    nothing = np.full(len(is_event), np.nan)
    time, end, written, created = (
        _seconds(named(role), logged[role]) if role in logged else nothing
        for role in ("time", "end", "logged", "created")
    )
    stated, took, served = (
        np.array([*map(amount, logged[role])], float) if role in logged else nothing
        for role in ("latency", "latency_ms", "service_ms")
    )
    took = (
        _first(np.where(took > 0, took, np.nan), np.where(served > 0, served, np.nan))
        / 1000
    )
    end = np.where(is_event, _first(written, time), end)
    start = _first(time, written - np.nan_to_num(served) / 1000, created)
    start = np.where(is_event, end - np.nan_to_num(took), start)
    latency = np.where(
        is_event,
        took,
        _first(stated, took, np.where(end >= start, end - start, np.nan)),
    )
    found = {
        "time": start,
        "end": _first(end, np.where(latency > 0, start + latency, np.nan)),
    }
    return {name: _plausible(values) for name, values in found.items()} | {
        "latency": latency
    }


def _seconds(field: Named, values: Sequence[Any]) -> np.ndarray:
    found = np.full(len(values), np.nan)
    if str in map(type, values):
        moments = stamps.read(
            field, [value if type(value) is str else "" for value in values]
        )
        found = (moments - np.datetime64(0, "us")) / np.timedelta64(1, "s")
    rest = np.flatnonzero(np.isnan(found))
    found[rest] = np.array([_epoch(values[row]) for row in rest.tolist()], float)
    return _plausible(found)


def _epoch(stamp: Any) -> float | None:
    if type(stamp) is list:  # JavaScript's OpenTelemetry writes [seconds, nanoseconds]
        return (
            from_epoch(stamp[0] * 10**9 + stamp[1])
            if [*map(type, stamp)] == [int, int]
            else None
        )
    return from_epoch(stamp if type(stamp) is float else amount(stamp) or 0)


def _plausible(seconds: np.ndarray) -> np.ndarray:
    return np.where((seconds >= EARLIEST) & (seconds < LATEST), seconds, np.nan)


def _first(best: np.ndarray, *others: np.ndarray) -> np.ndarray:
    return np.where(np.isnan(best), _first(*others), best) if others else best
