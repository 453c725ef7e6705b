"""Which column plays which role: by --column, by the headers, and last by the values."""

import re
from dataclasses import dataclass, replace

import pyarrow as pa

from cachegap.errors import InputError
from cachegap.sources.nested import CONTENT, HINTS, opened
from cachegap.sources.tables.headers import (
    COUNTS,
    EXPORTS,
    MODIFIERS,
    looks_counted,
    meaning,
    normalised,
    requested,
    role_of,
)
from cachegap.sources.tables.numbers import has, sample
from cachegap.sources.tables.records import to_columns
from cachegap.sources.tables.sheet import (
    Column,
    Sheet,
    is_value,
    named,
    quoted,
    trimmed,
)
from cachegap.sources.tables.times import holds_days, holds_times

_MAY_COUNT = rf"(?s){{.*({'|'.join(HINTS)})|oken.*="
_WHOLE_RESPONSE = (  # under a name for content, such as `output`
    '(?s)^{.*"model".*"usage"'
)
Roles = dict[str, Column]
Ranked = list[tuple[float, Column]]  # with how far each header is from the role's name


@dataclass(frozen=True)
class Cast:
    """`roles` has `time` or `gap`, but not both. `counts` has all that looks like tokens, known or not."""

    roles: Roles
    counts: list[tuple[str | None, Column]]
    others: list[Column]


def assign(sheet: Sheet) -> Cast:
    columns, names = (
        [each for column in sheet.columns() for each in _unnested(column)],
        requested(sheet.options),
    )
    chosen = {
        role: found
        for role, name in names.items()
        if name and (found := _find(sheet, columns, role, name))
    }
    roles = {role or _time_or_gap(column): column for role, column in chosen.items()}
    counts: list[tuple[str | None, Column]] = [
        (role, roles.pop(role)) for role in COUNTS if role in roles
    ]
    special = {
        k: v
        for header in sheet.headers
        for k, v in EXPORTS.get(normalised(header), {}).items()
    }
    candidates: dict[str, Ranked] = {}
    for column in (column for column in columns if column not in chosen.values()):
        name = normalised(column.header)
        role, distance = (
            (special[name], 0)
            if name in special
            else meaning(column.header) or (None, 0)
        )
        if re.search(
            r"\.\d+\.", column.header
        ):  # an item of a list is not the row's own
            role = None
        if role in roles or names.get(role or "?") == "":
            continue
        if role in COUNTS or (role is None and looks_counted(column.header)):
            counts += [(role, column)] * _holds_counts(column, role)
        elif role:
            candidates.setdefault(role, []).append((distance, column))
    _choose_times_or_gaps(sheet, roles, candidates, any(role for role, _ in counts))
    for role, ranked in candidates.items():
        nearest = min(distance for distance, _ in ranked)
        best, *rivals = (
            column
            for distance, column in ranked
            if distance == nearest or role == "gap"
        )
        if rivals := [other for other in rivals if not other.cells.equals(best.cells)]:
            raise InputError(
                f"{sheet.path}: columns {named([best, *rivals])} could each be the"
                f" {role}. Choose one, as in --column {role}={best.name}."
            )
        roles[role] = best
    free = [
        column
        for column in columns
        if column not in (*roles.values(), *(each for _, each in counts))
    ]
    if not roles.keys() & {"time", "gap"}:
        if "date" in roles:
            roles["time"] = roles.pop("date")
        else:
            column = (
                _only_times(sheet, free)
                if any(role for role, _ in counts)
                else _only_values(sheet, free)
            )
            roles[role := _time_or_gap(column)] = free.pop(free.index(column))
            if column.header:
                sheet.warn(
                    f"column {column.name} was read as the {role}s (see --column and"
                    " --unit)."
                )
    # Of two columns without headers, the other one is the session, unless it only numbers the rows.
    if free and sheet.headers == ["", ""] and "session" not in (*roles, *names):
        cells = free[0].cells
        if "gap" in roles or len(cells.unique()) < len(cells):
            roles["session"] = free.pop()
    return Cast(roles, counts, free)


def _unnested(column: Column) -> list[Column]:
    """The fields in the column if they may hold counts, else the column. None that --ignore names."""
    ignores, header = column.options.ignores, column.header
    if ignores(header) or ignores(str(column.index + 1)):
        return []
    if (
        role_of(header) not in (None, "request", *COUNTS, *MODIFIERS)
        and "usage" not in header.lower()
    ):
        return [column]
    cells, is_said = column.cells, CONTENT.search(header)
    if pa.types.is_struct(cells.type):
        fields = zip(cells.type.names, cells.flatten(), strict=True)
        inner = (
            replace(column, header=f"{header}.{name}", held=each)
            for name, each in fields
        )
        return [each for field in inner for each in _unnested(field)]
    if cells.type in (pa.string(), pa.large_string()):
        pattern = _MAY_COUNT + "|^{" * any(hint in header for hint in HINTS)
        if not has(cells, _WHOLE_RESPONSE if is_said else pattern).any():
            return [column.holding(cells)]
    elif not pa.types.is_nested(cells.type) or is_said:
        return [column]
    rows = ({header: opened(cell)} for cell in cells.to_pylist(maps_as_pydicts="lossy"))
    found = zip(
        *to_columns(column.sheet.path, rows, looks_counted, closed=()), strict=True
    )
    return [
        replace(column, header=name, held=trimmed(each))
        for name, each in found
        if not ignores(name)
    ]


def _find(sheet: Sheet, columns: list[Column], role: str, name: str) -> Column | None:
    found = [column for column in columns if column.header == name]
    found += (
        column
        for column in columns
        if normalised(column.header) == normalised(name) != ""
    )
    found += (column for column in columns if str(column.index + 1) == name)
    if not found and role not in COUNTS:
        raise InputError(
            f"{sheet.path} has no column {quoted(name)}. It has {named(columns)}."
        )
    if (
        not found
    ):  # the option may be meant for another file, and no count is lost without it
        sheet.warn(f"it has no column {quoted(name)}.")
    return next(iter(found), None)


def _time_or_gap(column: Column) -> str:
    return (
        "time"
        if role_of(column.header) in ("time", "end", "date") or holds_times(column)
        else "gap"
    )


def _holds_counts(column: Column, role: str | None) -> bool:
    """An `input` may be the prompt's text, an `access_token` a key, and `cached` a flag of 0 or 1."""
    name = normalised(column.header)
    if role and ("token" in name or name in ("uncached", "read", "write")):
        return True
    cells = sample(column)
    if (
        not role or name.endswith(("cached", "hit", "miss", "reasoning", "thinking"))
    ) and has(cells, "^[01]$").all():
        return bool(has(column.cells.cast(cells.type), r"^\d\d").any())
    return bool(2 * has(cells, r"^\W?\d[^:]{0,20}$").sum() >= max(len(cells), 1))


def _choose_times_or_gaps(
    sheet: Sheet, roles: Roles, candidates: dict[str, Ranked], has_tokens: bool
) -> None:
    """Leaves candidates for one of the two. Beside a time and tokens, a duration is the request's own."""
    is_chosen, spans = bool(roles.keys() & {"time", "gap"}), candidates.pop("span", [])
    is_timed = "time" in candidates or (has_tokens and "date" in candidates)
    if is_chosen or (is_timed and has_tokens):
        candidates.pop("gap", None)
    if is_chosen or "gap" in candidates:
        candidates.pop("time", None)
    elif spans and not (is_timed or has_tokens):
        candidates["gap"] = spans
    elif spans and not has_tokens:
        sheet.warn(
            "gaps were taken from the times. To read a column, pass --column"
            f" {spans[0][1].index + 1}."
        )
    latencies = [
        span
        for span in spans
        if normalised(span[1].header).startswith(("duration", "elapsed"))
    ]
    if (
        has_tokens
        and len(latencies) == 1
        and "gap" not in (*roles, *candidates)
        and "latency" not in roles
    ):
        candidates.setdefault("latency", latencies)


def _only_times(sheet: Sheet, free: list[Column]) -> Column:
    timed = [
        column for column in free if holds_times(column) and not holds_days(column)
    ]
    if len(timed) != 1:
        raise InputError(
            f"{sheet.path} has tokens but no `time` column. Name it with --column"
            " time=NAME, or name a column of gaps with --column gap=NAME."
        )
    return timed[0]


def _only_values(sheet: Sheet, free: list[Column]) -> Column:
    """The column of gaps or times in a file whose headers name none."""
    samples = ((column, sample(column)[:100].to_pylist()) for column in free)
    valued = [
        column
        for column, cells in samples
        if 2 * sum(map(is_value, cells)) >= len(cells) > 0
    ]
    if len(valued) == 1 and (len(free) == 1 or not valued[0].header):
        return valued[0]
    if not sheet.headers:
        raise InputError(f"{sheet.path} has no gaps and no times.")
    if len(valued) > 1 and not any(sheet.headers):
        raise InputError(
            f"{sheet.path} has no header, and columns {named(valued)} could each hold"
            f" the gaps or times. Choose one, as in --column {valued[-1].name}."
        )
    raise InputError(
        f"{sheet.path} has no column named `gap` or `time`. "
        f"It has {named(sheet.columns())}: choose one with --column NAME."
    )
