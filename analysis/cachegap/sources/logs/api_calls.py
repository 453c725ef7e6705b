"""The calls of an API log as requests. They are held to its end, since their meaning depends on all of it."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from itertools import compress, repeat
from typing import Any

import msgspec
import numpy as np
from msgspec.structs import replace

from cachegap.errors import InputError
from cachegap.schema import ReadOptions
from cachegap.sources.counts import Count, Tally, are_sums, refuse_unknown
from cachegap.sources.logs import otel, request
from cachegap.sources.logs.anthropic import Iteration, with_iterations
from cachegap.sources.logs.api_labels import describe, is_billed, plain, sessions
from cachegap.sources.logs.api_names import NOT_TEXT, SINGULAR, Call
from cachegap.sources.logs.api_shapes import (
    RECORD,
    Field,
    Layout,
    Table,
    layouts,
    split,
)
from cachegap.sources.logs.api_times import placed
from cachegap.sources.logs.log import Log
from cachegap.sources.logs.request import Request
from cachegap.sources.nested import dotted
from cachegap.sources.tables.headers import INPUTS

DAMAGED, UNCLEAR = -1, -2  # in place of a count
_SPELLED_COUNT = re.compile(r"[\d.]+[kKM]|\d+([,_ ]\d{3})+")


@dataclass(frozen=True)
class Logged:
    """A field, as the rules for a table's columns see it."""

    log: Log
    header: str

    @property
    def options(self) -> ReadOptions:
        return self.log.options

    def place(self, row: int) -> str:
        return "other calls"

    def refuse(self, rows: np.ndarray, problem: str) -> None:
        if rows.any():
            raise InputError(f"{self.log.path}: {self.header[:200]!r} {problem}")

    def warn(self, rows: np.ndarray, problem: str) -> None:
        if rows.any():
            self.log.warn(f"{self.header!r}: {problem}")


class Calls:
    """One table of a log's calls. Those with the same labels are of one kind, which is worked out once."""

    def __init__(self, log: Log) -> None:
        self.log, self.named, self.names_cache = log, partial(Logged, log), False
        self.kinds: list[Call] = []
        self.kind: list[int] = []  # of each call
        self.own: dict[str, list[Any]] = defaultdict(
            list
        )  # labels that few calls share, by role
        self.counts: dict[tuple[Any, ...], list[int]] = defaultdict(
            list
        )  # by rank, role and name

    def add(self, table: Table) -> bool:
        """False if the records have no counts."""
        self.names_cache |= any(field.role in ("read", "write") for field in table)
        for field in [field for field in table if field.role]:
            numbers = _numbers(field, table[field])
            if field.role in ("uncached", *INPUTS) or any(numbers):
                table[field] = numbers
            else:  # it may still be a label
                table[field._replace(role=None)] = table.pop(field)
        calls = layouts(tuple(table), self.log.options)
        for is_sum, part in split(table, _sums_up(calls, table)).items():
            places = [dotted(call.place, indexed=False) for call in calls[is_sum:]]
            for layout, place in zip(calls[is_sum:], places, strict=True):
                self.append(part, layout, place if place != places[0] else None)
        return bool(calls)

    def append(self, table: Table, layout: Layout, aside: str | None) -> None:
        labels = {role: table[field] for role, field in layout.labels.items()}
        labels |= {
            role: _texts(values)
            for role, values in labels.items()
            if role not in NOT_TEXT
        }
        own = {role: labels.pop(role) for role in SINGULAR if role in labels}
        if "id" not in own and "request_id" not in own:
            own["record"] = [
                hash((msgspec.json.encode(record), layout.holder))
                for record in table[RECORD]
            ]
        for role, values in own.items():
            self.padded(self.own[role], None).extend(values)
        for field, rank in layout.counts.items():
            slot = (rank, field.role, field.name, field.keys[len(layout.place) :])
            self.padded(self.counts[slot], 0).extend(table[field])
        kind, rows = _coded(
            list(zip(*labels.values(), strict=True)) or [()] * len(table[RECORD])
        )
        self.kind += (kind + len(self.kinds)).tolist()
        is_span = layout.holder[-1:] == ("attributes",)
        self.kinds += (
            Call(aside, is_span, **dict(zip(labels, row, strict=True))) for row in rows
        )

    def padded(self, column: list[Any], blank: int | None) -> list[Any]:
        column += repeat(blank, len(self.kind) - len(column))
        return column

    def billed(self) -> tuple[list[Count], dict[str, list[Any]], np.ndarray]:
        """The counts, own labels and kind of each call that is whole, and no sum of others."""
        own = {role: self.padded(values, None) for role, values in self.own.items()}
        slots = sorted(self.counts, key=lambda slot: slot[0])
        counts = [
            Count(s[1], self.named(s[2]), np.array(self.padded(self.counts[s], 0)))
            for s in slots
        ]
        kept = np.array([*map(is_billed, self.kinds)], bool)[self.kind]
        is_damaged = kept & np.any(
            [count.values == DAMAGED for count in counts], axis=0
        )
        self.log.skipped += int(is_damaged.sum())
        kept &= ~is_damaged
        if {"node", "parent"} <= own.keys():
            inputs = np.max(
                [kept, *(each.values for each in counts if each.role in INPUTS)], axis=0
            )
            kept &= ~are_sums(own["node"], own["parent"], inputs * kept)
        for count in counts:
            refuse_unknown(count.column, kept & (count.values == UNCLEAR))
        own = {
            role: list(compress(values, kept.tolist())) for role, values in own.items()
        }
        return (
            [each._replace(values=each.values[kept]) for each in counts],
            own,
            np.array(self.kind)[kept],
        )

    def requests(self) -> list[Request]:
        (counts, own, kind), kinds = self.billed(), self.kinds
        if not len(kind):
            if any(call.is_span for call in kinds):
                self.log.warn(
                    "its spans only sum up calls; export the spans of the calls to the"
                    " model"
                )
            return []
        bare = [plain(call, ".copilot" in self.log.path.parts) for call in kinds]
        full = [replace(each, cache_unlogged=not self.names_cache) for each in bare]
        describe(full, kinds)
        times = placed(
            own,
            np.array([call.event in otel.AGENT_EVENTS for call in kinds])[kind],
            self.named,
        )
        tally = Tally(counts, [each.model for each in bare], kind)
        tokens = tally.by_names(
            np.array([call.lifetime == "1h" for call in kinds])[kind]
        )
        requests = [replace(full[place]) for place in kind.tolist()]
        own["session"], session = sessions(own, len(kind))
        any(map(setattr, requests, repeat("session"), session))
        _fill(requests, times | tokens)
        # Archives hold identities that were made from what has been read so far.
        _identify(
            requests,
            own,
            map([*zip(bare, kinds, strict=True)].__getitem__, kind.tolist()),
        )
        chain = (
            _coded(session)[0] * len(bare)
            + _coded([each.chain for each in bare])[0][kind]
        )
        settled = tally.settled(chain, times["time"])
        _fill(
            requests,
            {
                name: values
                for name, values in settled.items()
                if (values != tokens[name]).any()
            },
        )
        for place, logged in enumerate(own.get("iterations", ())):
            if logged and (iterations := self.log.convert(logged, list[Iteration])):
                requests[place], *more = with_iterations(requests[place], iterations)
                requests += more
        return requests


def _identify(
    requests: list[Request],
    own: dict[str, list[Any]],
    kinds: Iterable[tuple[Request, Call]],
) -> None:
    """By its id, or else by its content. Calls that look alike are two, unless their records are copies."""
    twins: dict[
        str, dict[int, int]
    ] = {}  # by content, the number of each different record
    labels = (
        own.get(role) or repeat(None)
        for role in ("id", "request_id", "span", "record", "session")
    )
    for each, (bare, call), given, event_id, span, record, session in zip(
        requests, kinds, *labels, strict=False
    ):
        if not (given := event_id if call.event in otel.AGENT_EVENTS else given):
            key = replace(
                each, session=session, chain=bare.chain, model=bare.model
            ).fingerprint()
            alike = twins.setdefault(key := key + f":{span}" * call.is_span, {})
            given = (
                f"{key}:{twin + 1}"
                if (twin := alike.setdefault(record, len(alike)))
                else key
            )
        elif given.startswith("gen-") and (each.provider or "/" in (each.model or "")):
            each.provider = "openrouter"  # whose `provider` is the host that it chose
        each.request = given


def _numbers(field: Field, values: Sequence[Any]) -> Sequence[int]:
    """`cached: true`, `cached: 1` and the like are no counts."""
    with suppress(msgspec.ValidationError):
        counts = msgspec.convert(values, list[request.Count], strict=False)
        is_flag = (
            field.role == "unknown"
            and max(counts) == 1
            and "token" not in field.name.lower()
        )
        return [0] * len(counts) if is_flag else counts
    return [_number(field, value) for value in values]


def _number(field: Field, value: Any) -> int:
    try:
        return msgspec.convert(value or 0, request.Count, strict=False)
    except msgspec.ValidationError:
        if _SPELLED_COUNT.fullmatch(str(value)) or (
            field.role == "unknown" and type(value) is float
        ):
            return UNCLEAR
        return (
            DAMAGED if field.role != "unknown" and "token" in field.name.lower() else 0
        )


def _texts(values: Sequence[Any]) -> Sequence[str | None]:
    if set(map(type, values)) <= {str, type(None)}:
        return values
    return [
        str(value) if isinstance(value, str | int | float) else None for value in values
    ]


def _sums_up(calls: list[Layout], table: Table) -> list[bool]:
    """Whether each record's outermost call only adds up the calls inside it, or repeats one."""
    size = len(table[RECORD])
    if len(calls) < 2 or calls[1].place[: len(calls[0].place)] != calls[0].place:
        return [False] * size
    fields = ((call.first(*INPUTS), call.first("output")) for call in calls)
    outer, *inner = np.array(
        [[table[each] if each else [0] * size for each in pair] for pair in fields]
    )
    return (np.array([*inner, sum(inner)]) == outer).all(axis=1).any(axis=0).tolist()


def _coded(values: list[Any]) -> tuple[np.ndarray, list[Any]]:
    places = {value: place for place, value in enumerate(dict.fromkeys(values))}
    return np.fromiter(map(places.__getitem__, values), np.intp), list(places)


def _fill(requests: list[Request], columns: dict[str, np.ndarray]) -> None:
    for name, values in columns.items():
        if values.any() or name == "uncached":
            cells = values.astype(object)
            cells[np.isnan(values)] = None
            any(map(setattr, requests, repeat(name), cells))
