"""Where a sheet's counts of tokens are, and in which shape."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain

import numpy as np

from cachegap.schema import TOKENS
from cachegap.sources.tables import fields
from cachegap.sources.tables.cells import holds_numbers
from cachegap.sources.tables.fields import any_filled, at, inside
from cachegap.sources.tables.formats import USAGE_OBJECTS, Format, is_about_other_things
from cachegap.sources.tables.shapes import (
    API_SHAPES,
    COUNT_ROLES,
    DISJOINT,
    INPUT_ROLES,
    OPENAI_RESPONSES,
    OPENTELEMETRY,
    TABLE_SHAPES,
    Shape,
)
from cachegap.sources.tables.sheet import Column, Sheet, normalised

# Gateways give Anthropic's names to other counts, so in a table they prove nothing.
_FLAT_SHAPES = (OPENAI_RESPONSES, OPENTELEMETRY, *TABLE_SHAPES)
_NESTED_SHAPES = (*API_SHAPES, *INPUT_ROLES.values())
_INPUT_KEYS = {key for shape in _NESTED_SHAPES for key in shape.keys["input"].split()}


@dataclass(frozen=True, eq=False)
class Usage:
    """The rows that have one shape of counts at one place."""

    place: str
    shape: Shape
    columns: dict[str, list[Column]]  # by role
    rows: np.ndarray


def find_usages(sheet: Sheet, file_format: Format, place: str) -> list[Usage]:
    """Where the format says, or else in each object that has a shape's exact keys."""
    if file_format.usage:
        places = dict.fromkeys(_asked_for(sheet), _NESTED_SHAPES)
        places |= {inside(place, key): own for key, own in file_format.usage.items()}
    else:
        places = dict.fromkeys(_usage_places(sheet), _NESTED_SHAPES)
    usages: list[Usage] = []
    unread = sheet.all_rows()
    for path, shapes in places.items():
        # A format names its best place first. Other places must agree, so all are read.
        rows = unread if file_format.usage else sheet.all_rows()
        for usage in _shapes_at(sheet, path, shapes, rows):
            usages.append(usage)
            unread = unread & ~usage.rows
    if not file_format.usage and (unread.any() or not usages):
        usages += _shapes_at(sheet, "", _FLAT_SHAPES, unread)
    return usages


def ask_about_strays(sheet: Sheet, file_format: Format, usages: list[Usage]) -> None:
    """Ask about counts in a place that none of the format's own calls uses."""
    is_call = np.any([usage.rows for usage in usages], axis=0)
    for path in () if is_call.all() else _objects_with_counts(sheet):
        has_counts = any_filled(sheet, at(sheet, path, " ".join(_INPUT_KEYS)))
        if not (fields.is_content(path) or has_counts[is_call].any()):
            question = (
                f": {path!r} has counts, where {file_format.name} keeps none. If they "
                f"are calls', pass --column usage={path}. If not, --ignore them."
            )
            sheet.ask(question, "--column", f"usage={path}")


def left_out(sheet: Sheet) -> list[Column]:
    """The counts that give way to those that --column names."""
    places = _objects_with_counts(sheet)
    if "usage" in dict(fields.requested(sheet.options)):
        others = tuple(f"{path}." for path in set(places) - _asked_for(sheet))
        return [column for column in sheet.columns if column.key.startswith(others)]
    chosen = fields.chosen_by_user(sheet)
    roles = {"input" if role in INPUT_ROLES else role for role in chosen}
    names = [shape.keys.get(role, "") for shape in _NESTED_SHAPES for role in roles]
    keys = " ".join(names)
    return [column for place in ("", *places) for column in at(sheet, place, keys)]


def _asked_for(sheet: Sheet) -> set[str]:
    """The places that --column usage=PATH names."""
    pairs = fields.requested(sheet.options)
    return {normalised(path) for role, path in pairs if role == "usage"}


def _objects_with_counts(sheet: Sheet) -> list[str]:
    places = []
    for key in sheet.by_key:
        for path in fields.outward(key)[1:-1]:
            if key[len(path) + 1 :] in _INPUT_KEYS and _holds_usage(sheet, path):
                places.append(path)
    # The first is suggested if they disagree.
    return sorted(
        dict.fromkeys(places), key=lambda path: (not _is_named(path), path.count("."))
    )


def _is_named(path: str) -> bool:
    return path.rpartition(".")[2] in USAGE_OBJECTS


def _usage_places(sheet: Sheet) -> list[str]:
    places = _objects_with_counts(sheet)
    if chosen := [path for path in places if path in _asked_for(sheet)]:
        return chosen
    outside = [path for path in places if not fields.is_content(path)]
    is_flat = sheet.by_key.keys() & {*_INPUT_KEYS, "uncached"}
    if places and not outside and not is_flat:
        question = (
            f": its only counts are in {places[0]!r}, which may be something that was "
            f"said. If they are the call's own, pass --column usage={places[0]}."
        )
        sheet.ask(question, "--column", f"usage={places[0]}")
    return outside


def _holds_usage(sheet: Sheet, path: str) -> bool:
    """An input count alone may be an estimate, or a part of another count."""
    if "gen_ai" in path:  # a span's keys, in a flat table
        return False
    has_output = any(at(sheet, path, shape.keys["output"]) for shape in _NESTED_SHAPES)
    return _is_named(path) or (has_output and not is_about_other_things(path))


def _shapes_at(
    sheet: Sheet, place: str, shapes: Sequence[Shape], unread: np.ndarray
) -> Iterator[Usage]:
    """Each row takes the first shape whose input it has or, with none, whose counts."""
    chosen = fields.chosen_by_user(sheet)
    present = [_as_present(sheet, place, shape, chosen) for shape in shapes]
    for roles in (("input",), (*TOKENS, "write")):
        for usage in filter(None, present):
            columns = chain(*(usage.columns.get(role, ()) for role in roles))
            rows = unread & usage.rows & any_filled(sheet, columns)
            if rows.any():
                yield replace(usage, rows=rows)
                unread = unread & ~rows


def _as_present(
    sheet: Sheet, place: str, shape: Shape, chosen: dict[str, list[Column]]
) -> Usage | None:
    """The shape's columns, with the rows that have its proof. None if it is absent."""
    inputs = at(sheet, place, shape.keys.get("input", ""))
    is_given = shape in TABLE_SHAPES and not chosen.keys().isdisjoint(INPUT_ROLES)
    proof = at(sheet, place, shape.proof)
    if not (inputs or is_given or shape is DISJOINT) or (shape.proof and not proof):
        return None
    taken = set(chain(*chosen.values()))
    columns = {
        role: [c for c in at(sheet, place, keys) if c not in taken and _is_count(c)]
        for role, keys in shape.keys.items()
    }
    for role in chosen.keys() & COUNT_ROLES:
        if role in INPUT_ROLES:
            shape = replace(shape, cached=INPUT_ROLES[role].cached)
        columns["input" if role in INPUT_ROLES else role] = chosen[role]
    rows = any_filled(sheet, proof) if proof else sheet.all_rows()
    present = {role: columns[role] for role in columns if columns[role]}
    return Usage(place, shape, present, rows)


def _is_count(column: Column) -> bool:
    """An `input` may be the prompt's text, and `cached` a flag of 0 or 1."""
    name = column.key.rpartition(".")[2]
    if column.key in ("cached", "reasoning"):
        is_flag = column.matches("^[01]$")[column.filled].all()
        return holds_numbers(column) and not is_flag
    may_be_text = name in ("input", "output", "prompt", "completion")
    return not may_be_text or holds_numbers(column)
