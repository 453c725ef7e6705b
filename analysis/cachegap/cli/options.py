"""The options that several commands take, and reading the data by them."""

import os
import sys
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
from click import option

from cachegap.formatting import count, listing, printable
from cachegap.schema import TEXT_DEFAULTS, ReadOptions

if TYPE_CHECKING:
    from cachegap.table import Data, Source

Decorator = Callable[[Any], Any]
# The readers say what is wrong with a path, so Click need not check it.
PATH = click.Path(readable=False, path_type=Path)


def number(flag: str, allowed: click.IntRange, help: str, **more: Any) -> Decorator:
    """An option that takes a whole number."""
    return option(flag, type=allowed, metavar="N", help=help, **more)


def text(flag: str, metavar: str, help: str, **more: Any) -> Decorator:
    """An option that takes a word."""
    return option(flag, metavar=metavar, help=help, **more)


def switch(flag: str, help: str) -> Decorator:
    """An option that takes no value."""
    return option(flag, is_flag=True, help=help)


def _day(flag: str, help: str) -> Decorator:
    spellings = click.DateTime(["%Y-%m-%d", "%Y%m%d"])
    return option(flag, type=spellings, metavar="YYYY-MM-DD", help=help)


def _list(flag: str, metavar: str, help: str) -> Decorator:
    """An option that can be repeated, which is the same as joining with commas."""

    def joined(_context: object, _option: object, values: Sequence[str]) -> str | None:
        return ",".join(values) or None

    return text(flag, metavar, f"{help} Repeatable.", multiple=True, callback=joined)


def _together(*decorators: Decorator) -> Decorator:
    def decorate(command: Any) -> Any:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return decorate


as_json = switch("--json", "Print one JSON object.")
prices = text("--prices", "FILE", "Your own prices, in place of the list's.", type=PATH)
model = text("--model", "NAME", "The model of requests that name none.")
period = _together(
    _day("--since", "The first local day to include."),
    _day("--until", "The last local day to include."),
)
# DATA, and a flag for each field of `ReadOptions`.
reading = _together(
    click.argument("data", nargs=-1, type=PATH),
    _list("--column", "ROLE=NAME,...", "What a column holds, such as time=sent."),
    text("--unit", "NAME", "The unit of bare numbers, such as ms, s or min."),
    option("--day-first/--month-first", default=None, help="How to read 01/02/2026."),
    text("--decimal", "MARK", "The decimal mark: '.' or ','."),
    text("--timezone", "ZONE", "The zone of times that name none, and of days."),
    option(
        "--input-includes-cached/--input-excludes-cached",
        default=None,
        help="Whether the input count has the cached tokens.",
    ),
    _list("--ignore", "NAME,...", "Columns or fields that are not to be read."),
    option(
        "--read-cache/--no-read-cache",
        "cache",
        default=True,
        help="Remember what each log gave.",
    ),
)


def warn(message: str) -> None:
    """Prints on standard error, with no character that a terminal would obey."""
    print("\n".join(map(printable, message.split("\n"))), file=sys.stderr)


def read(
    needed: str, data: Sequence[Path], model: str | None = None, **flags: Any
) -> "Data":
    """Loads what the `reading` options name, and says what that was.

    The module `needed` is imported while the workers read.
    """
    from cachegap.sources import load

    if not flags["cache"]:
        # For the price list's cache, which takes no options.
        os.environ["CACHEGAP_NO_CACHE"] = "1"
    loaded = load(*data, options=ReadOptions(**flags), progress=True, preload=[needed])
    if loaded.sources:
        warn(f"Read {listing([_described(source) for source in loaded.sources])}.")
    for warning in loaded.warnings:
        warn(f"Warning: {warning}")
    return _with_model(loaded, model.strip()) if model and model.strip() else loaded


def _with_model(data: "Data", model: str) -> "Data":
    """Fills in the model after loading, so that no request's identity changes."""
    from cachegap.table.pseudonyms import mapped

    unnamed, tables = TEXT_DEFAULTS["model"], (data.requests, data.totals)
    if not any((rows["model"] == unnamed).any() for rows in tables):
        warn("Warning: --model changes nothing, since no request lacks a model.")
        return data
    requests, totals = (
        rows.assign(model=mapped(rows["model"], lambda n: model if n == unnamed else n))
        for rows in tables
    )
    return replace(data, requests=requests, totals=totals)


def _described(source: "Source") -> str:
    """Such as "2 files (codex: 15 requests, 2026-09-01 to 2026-09-03)"."""
    if source.since is None or source.until is None:
        held = count(source.requests, "gap" if source.requests else "request")
    else:
        first, last = source.since.date(), source.until.date()
        days = first if first == last else f"{first} to {last}"
        held = f"{count(source.requests, 'request')}, {days}"
    return f"{count(source.files, 'file')} ({source.format}: {held})"
