"""Records whose keys are up to whoever wrote them, as tables; and where a table's calls are.

A log has few shapes of record, so each step here is taken once for a whole column.
"""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import takewhile
from typing import Any, NamedTuple

from cachegap.schema import ReadOptions
from cachegap.sources.logs import api_names as names
from cachegap.sources.nested import Keys, dotted, flatten
from cachegap.sources.tables.headers import COUNTS, INPUTS, requested, role_of


class Field(NamedTuple):
    """A place in a log's records."""

    keys: Keys
    name: str = ""  # without the places in lists
    role: str | None = None  # as a count
    is_label: bool = False
    is_chosen: bool = False  # by --column

    @property
    def holder(self) -> Keys:
        """The object that this count tells of."""
        item = max(
            (place for place, key in enumerate(self.keys) if type(key) is int),
            default=0,
        )
        about = (
            n
            for n, key in enumerate(self.keys)
            if n >= item and names.ABOUT_TOKENS.search(str(key))
        )
        return self.keys[: next(about, -1)]


Table = dict[Field, Sequence[Any]]
RECORD = Field(())


@lru_cache(maxsize=16384)
def field_at(keys: Keys, options: ReadOptions) -> Field:
    name = dotted(keys, indexed=False)
    if options.ignores(name):
        return Field(keys)
    chosen = [
        role
        for role, given in requested(options).items()
        if role and f".{name}".endswith(f".{given}")
    ]
    if chosen:
        return Field(
            keys,
            name,
            chosen[0] if chosen[0] in COUNTS else None,
            chosen[0] not in COUNTS,
            True,
        )
    is_label = (
        name.rpartition(".")[2] in names.LAST_KEYS or role_of(name) in names.ANYWHERE
    )
    return Field(keys, name, names.count_role(name), is_label)


def tables(records: Sequence[dict[str, Any]], options: ReadOptions) -> Iterable[Table]:
    """For each shape of record, the records with their counts and labels."""
    table: Table = {RECORD: records}
    for keys, values in flatten(records, closed=names.READ_WHOLE):
        if (field := field_at(keys, options)).role or field.is_label:
            table[field] = (
                values
                if all(values)
                else [None if each == "" else each for each in values]
            )
    gaps = [
        [each is None for each in values] for values in table.values() if None in values
    ]
    parts = split(table, list(zip(*gaps, strict=True))) if gaps else {(): table}
    return (
        {field: values for field, values in part.items() if values[0] is not None}
        for part in parts.values()
    )


def split(table: Table, kinds: Sequence[Hashable]) -> dict[Any, Table]:
    """The rows of each kind."""
    if kinds.count(kinds[0]) == len(kinds):
        return {kinds[0]: table}
    rows = defaultdict(list)
    for row, kind in enumerate(kinds):
        rows[kind].append(row)
    return {
        kind: {field: [table[field][row] for row in rows[kind]] for field in table}
        for kind in rows
    }


@dataclass(frozen=True, eq=False)
class Layout:
    """Where one call's values are among those of its record."""

    holder: Keys  # the response
    place: Keys  # the same, or the object whose counts it repeats
    counts: dict[Field, tuple[int, ...]]  # with their rank, the most telling first
    labels: dict[str, Field]  # by role

    def first(self, *roles: str) -> Field | None:
        """The most telling count with one of these roles."""
        return next((field for field in self.counts if field.role in roles), None)


@lru_cache(maxsize=4096)
def layouts(fields: tuple[Field, ...], options: ReadOptions) -> list[Layout]:
    """The calls of a table with these fields, from the outside in."""
    at = {dotted(field.keys): field for field in fields if field.is_label}

    def rank(field: Field) -> tuple[int, ...]:
        # LiteLLM gives its own counts beside its start, and the provider's further in.
        is_litellm = (
            field.keys[-1] == "prompt_tokens"
            and dotted((*field.holder, "startTime")) in at
        )
        in_usage = "usage" in field.name.lower()
        return (
            -field.is_chosen,
            -is_litellm,
            -in_usage,
            len(field.holder),
            len(field.keys),
            "total" in field.name,
        )

    counts = sorted((field for field in fields if field.role), key=rank)
    calls: dict[Keys, list[Field]] = {}
    for field in (field for field in counts if field.role in (*INPUTS, "uncached")):
        holder = field.holder
        is_named = any(dotted((*holder, key)) in at for key in names.OWN_KEYS)
        while holder and names.RESTATING.fullmatch(str(holder[-1])):
            holder = holder[:-1]
        if is_named or int in map(type, holder) or not calls:
            calls[holder] = []
    for field in counts:
        around = filter(calls.__contains__, _outward(field.holder))
        calls.setdefault(next(around, next(iter(calls), ())), []).append(field)
    found = []
    for place in sorted(calls, key=len):
        holder = next(
            (field for field in calls[place] if field.role in INPUTS), calls[place][0]
        ).holder
        labels = {
            role: at[path]
            for role, path in reversed([*_labels(holder, at, options)])
            if path in at
        }
        found.append(
            Layout(
                holder, place, {field: rank(field) for field in calls[place]}, labels
            )
        )
    return found


def _labels(
    holder: Keys, at: dict[str, Field], options: ReadOptions
) -> Iterator[tuple[str, str]]:
    """Every path at which each of a call's labels may be, the best first."""
    outward, is_span = _outward(holder), holder[-1:] == ("attributes",)
    # Labels are the wrapper's to give, unless it wraps a list of calls.
    inward = outward if int in map(type, holder) else outward[::-1]
    for table, layers, sides in (
        (
            {
                role: name
                for role, name in requested(options).items()
                if role in names.LABELS
            },
            inward,
            (),
        ),
        (
            (names.SPAN, outward, ("resource.attributes",))
            if is_span
            else (names.OWN, outward[:1], ())
        ),
        (names.LITELLM, outward[:1] * (dotted((*holder, "startTime")) in at), ()),
        (names.BATCH, outward[2:] * (holder[-2:] in names.IN_BATCH), ()),
        (names.INNER, outward, ("response_metadata",)),
        (names.OUTER, inward, ("metadata", "resource.attributes")),
    ):
        objects = [*layers, *((*layer, side) for side in sides for layer in layers)]
        starts = [dotted((*each, "")) for each in objects]
        for role, keys in table.items():
            yield from ((role, start + key) for key in keys.split() for start in starts)

    def distance(path: str) -> tuple[int, ...]:
        shared = takewhile(
            lambda pair: pair[0] == pair[1], zip(holder, at[path].keys, strict=False)
        )
        return (
            -len([*shared]),
            "usage" not in path,
            "response" not in path,
            len(at[path].keys),
        )

    roles = ((role_of(at[path].name), path) for path in sorted(at, key=distance))
    yield from ((role, path) for role, path in roles if role in names.ANYWHERE)


def _outward(keys: Keys) -> list[Keys]:
    return [keys[:length] for length in range(len(keys), -1, -1)]
