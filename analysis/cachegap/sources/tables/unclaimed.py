"""Counts that no role claims. They are neither guessed at nor dropped: we ask."""

import re

import numpy as np
import pyarrow as pa

from cachegap.sources.tables.cells import floats, holds_numbers
from cachegap.sources.tables.fields import Fields, is_content
from cachegap.sources.tables.formats import is_about_other_things
from cachegap.sources.tables.shapes import LIFETIMES
from cachegap.sources.tables.sheet import Column
from cachegap.sources.tables.tokens import Seen
from cachegap.sources.tables.usage import Usage, left_out

_ABOUT_TOKENS = re.compile(
    r"\b([mk]?tok(en)?s?|(un)?cach(e|ed|es|ing)|writes?|reads?|reasoning|thinking|audio)\b"
    r"|tokens|^(n )?(in|out|hits|(input|output|prompt|completion)( size| k| m)?)$"
)
_BESIDE = r"usage|^[^.]*$"
_HIT_RATE = re.compile(r"cach.*(rate|ratio|pct|percent)")
_COUNT_IN_TEXT = r"(?i)(input|prompt|cached?|read)_?tokens?(_?count)?\W{1,6}[1-9]"
# These have prices of their own, so they matter even where they equal another count.
_PRICED_APART = re.compile(r"audio|\d+h|\d\dm")
# Only to suggest an answer, in order.
_LIKELY_ROLES = {
    **{lifetime: f"write_{lifetime}" for lifetime in LIFETIMES},
    "uncached|no_cache|non_cached|miss|fresh": "uncached",
    "writ|creat": "write",
    "read|cach|hit|reus|warm": "read",
    "reason|think": "reasoning",
    "out|completion|response|generated": "output",
    r"(^|\W|_)in(_|$)|input|prompt|request": "input",
}


def _unclaimed(fields: Fields, usages: list[Usage]) -> list[Column]:
    """The columns in which a count could be lost."""
    # A table's own `events` are names, but the key may hold a list of calls.
    claimed = {*fields.in_use(), *left_out(fields.sheet)} - set(fields["events"])
    for usage in usages:
        claimed.update(*usage.columns.values())
    others = [column for column in fields.sheet.columns if column not in claimed]
    if not fields.format.usage:
        return [column for column in others if not is_content(column.key)]
    # A named format has no counts outside its usage, or beside it in a flat one.
    places = tuple(f"{use.place}." for use in usages if use.place != fields.place)
    return [
        column
        for column in others
        if looks_like_tokens(column)
        if (column.key.startswith(places) if places else re.search(_BESIDE, column.key))
    ]


def looks_like_tokens(column: Column) -> bool:
    words = re.sub("[._]", " ", column.key)
    is_named = _ABOUT_TOKENS.search(words) and not is_about_other_things(column.key)
    return bool(is_named) and holds_numbers(column)


def ask_about(fields: Fields, usages: list[Usage], read: Seen) -> None:
    """Ask about each column that holds counts, unless it repeats one that was read."""
    lacks_reads = usages and "read" not in dict(read)
    for column in _unclaimed(fields, usages):
        # With no other counts, leaving these out is not a likely answer.
        ignore = ("--ignore", column.argument) if usages else ()
        if lacks_reads and _HIT_RATE.search(column.key):
            question = (
                "is a rate, and no column has the reads. Add them, or --ignore it."
            )
            column.ask(column.matches("[1-9]"), question, *ignore)
        elif looks_like_tokens(column):
            _ask_about_numbers(column, read)
        elif column.cells.type == pa.string():
            question = (
                "holds counts in a text or a list. Save each call as a record of its "
                "own, with a stream's events under `events`, or --ignore this."
            )
            column.ask(column.matches(_COUNT_IN_TEXT), question, *ignore)


def _ask_about_numbers(column: Column, read: Seen) -> None:
    values = floats(column.cells)
    is_news = column.matches("[1-9]")
    if "token" not in column.key and np.isin(values[column.filled], (0, 1)).all():
        return  # a flag
    if not _PRICED_APART.search(column.key):
        for role, counts in read:
            if "cach" not in column.key or role not in ("input", "output", "total"):
                is_news &= values != counts
    answer = "--ignore", column.argument
    for words, role in _LIKELY_ROLES.items():
        if re.search(words, column.key) and "audio" not in column.key:
            answer = "--column", f"{role}={column.argument}"
            break
    question = (
        "looks like a count of tokens, of no known kind. Give it a role (input, "
        "uncached, read, write or output) with --column ROLE=NAME, or --ignore it."
    )
    column.ask(is_news, question, *answer)
