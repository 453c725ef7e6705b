"""The options that several commands take, and reading the data by them."""

import os
import sys
from collections.abc import Callable, Sequence
from functools import reduce
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
from click import option

from cachegap.formatting import printable
from cachegap.schema import ReadOptions

if TYPE_CHECKING:
    from cachegap.table import Data

Decorator = Callable[[Any], Any]
# The readers say what is wrong with a path.
PATH = click.Path(readable=False, path_type=Path)
_DAY = click.DateTime(["%Y-%m-%d", "%Y%m%d"])


def _all(*decorators: Decorator) -> Decorator:
    return lambda command: reduce(
        lambda inner, outer: outer(inner), reversed(decorators), command
    )


as_json = option("--json", is_flag=True, help="Print one JSON object.")
prices = option(
    "--prices",
    type=PATH,
    metavar="FILE",
    help="A price file that overrides the list prices.",
)
period = _all(
    option(
        "--since",
        type=_DAY,
        metavar="YYYY-MM-DD",
        help="The first local day to include.",
    ),
    option(
        "--until",
        type=_DAY,
        metavar="YYYY-MM-DD",
        help="The last local day to include.",
    ),
)
# DATA, and a flag for each field of `ReadOptions`.
reading = _all(
    click.argument("data", nargs=-1, type=PATH),
    option(
        "--column",
        metavar="NAME",
        help="The column of gaps or times, or ROLE=NAME,... such as time=sent.",
    ),
    option(
        "--unit", metavar="NAME", help="The unit of bare numbers, such as ms, s or min."
    ),
    option("--day-first/--month-first", default=None, help="How to read 01/02/2026."),
    option("--decimal", metavar="MARK", help="The decimal mark: '.' or ','."),
    option(
        "--timezone",
        metavar="ZONE",
        help="The zone of times that name none, and of days.",
    ),
    option(
        "--input-includes-cached/--input-excludes-cached",
        default=None,
        help="Whether the input count has the cached tokens.",
    ),
    option(
        "--ignore",
        metavar="NAME,...",
        help="Columns or fields that are not to be read.",
    ),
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


def read(needed: str, data: Sequence[Path], **flags: Any) -> "Data":
    """Loads what the `reading` options name.

    The module `needed` is imported while the workers read.
    """
    from cachegap.sources import load

    if not flags["cache"]:
        # For the price list's cache, which takes no options.
        os.environ["CACHEGAP_NO_CACHE"] = "1"
    loaded = load(*data, options=ReadOptions(**flags), progress=True, preload=[needed])
    for warning in loaded.warnings:
        warn(f"Warning: {warning}")
    return loaded
