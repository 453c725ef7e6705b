"""The commands. Each imports what it needs only when it runs, so that `--help` answers at once."""

import atexit
import gc
import io
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from cachegap import __version__
from cachegap.errors import InputError, TooLittleData
from cachegap.schema import ReadOptions

if TYPE_CHECKING:
    from cachegap.table import Data

app = typer.Typer(
    help="When does prompt caching pay off? DATA is any mix of agent logs, home folders, request tables, "
    "archives and gap files.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

Paths = Annotated[
    list[Path] | None,
    typer.Argument(
        metavar="[DATA]...",
        help="Files and folders. Default: the agent logs in your home folder.",
        readable=False,
    ),
]
Json = Annotated[bool, typer.Option("--json", help="Print one JSON object.")]
Prices = Annotated[
    Path | None, typer.Option(metavar="FILE", help="A price file that overrides the list prices.")
]
Column = Annotated[
    str | None,
    typer.Option(metavar="NAME", help="The column of gaps or times, or ROLE=NAME,... such as time=sent."),
]
Unit = Annotated[
    str | None, typer.Option(metavar="NAME", help="The unit of bare numbers, such as ms, s or min.")
]
DayFirst = Annotated[bool | None, typer.Option("--day-first/--month-first", help="How to read 01/02/2026.")]
Decimal = Annotated[str | None, typer.Option(metavar="MARK", help="The decimal mark: '.' or ','.")]
Timezone = Annotated[str | None, typer.Option(metavar="ZONE", help="The zone of times that name none.")]
Day = Annotated[
    datetime | None,
    typer.Option(formats=["%Y-%m-%d", "%Y%m%d"], metavar="YYYY-MM-DD", help="A local day, included."),
]


def _show_version(wanted: bool) -> None:
    if wanted:
        print(__version__)
        raise typer.Exit


@app.callback()
def _start(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Print the version.")
    ] = False,
) -> None:
    # Collecting garbage while the libraries load, and again at exit, would take a third of a small run.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)
    # The matrices are small: more threads only spin, and slow the fits on a busy machine.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # A console that lacks a character shows "?" for it; it must not end the command.
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="replace")


def _warn(message: str) -> None:
    from cachegap.words import printable

    print("\n".join(map(printable, message.split("\n"))), file=sys.stderr)


@contextmanager
def _refusing_bad_input() -> Iterator[None]:
    try:
        yield
    except BrokenPipeError:
        raise
    except (InputError, TooLittleData, OSError) as error:
        _warn(f"Error: {error}")
        raise typer.Exit(2) from None


def _load(paths: list[Path] | None, options: ReadOptions, needed: str) -> "Data":
    """The module `needed` is imported while the workers read."""
    from cachegap.sources import load

    data = load(*(paths or ()), options=options, progress=True, preload=[needed])
    for warning in data.warnings:
        _warn(f"Warning: {warning}")
    return data


@app.command()
def book(
    data: Annotated[
        list[Path] | None,
        typer.Argument(
            metavar="[DATA]...", help="Files and folders. Default: the bundled month.", readable=False
        ),
    ] = None,
    out: Annotated[Path, typer.Option("--out", "-o", metavar="DIR", help="Where the site goes.")] = Path(
        "cachegap-book"
    ),
    pdf: Annotated[bool, typer.Option("--pdf", help="Also print the book to a PDF; needs Chromium.")] = False,
    prices: Prices = None,
    column: Column = None,
    unit: Unit = None,
    day_first: DayFirst = None,
    decimal: Decimal = None,
    timezone: Timezone = None,
) -> None:
    """Execute the notebooks and write the site, DIR/index.html."""
    with _refusing_bad_input():
        from cachegap.book.build import build
        from cachegap.prices import read_overrides

        read_overrides(prices)
        options = ReadOptions(column, unit, day_first, decimal, timezone)
        print(build(_load(data, options, "cachegap.study") if data else None, out, prices, pdf))


@app.command()
def fit(
    data: Paths = None,
    json: Json = False,
    column: Column = None,
    unit: Unit = None,
    day_first: DayFirst = None,
    decimal: Decimal = None,
    timezone: Timezone = None,
) -> None:
    """Gap statistics and mixture fits."""
    with _refusing_bad_input():
        loaded = _load(data, ReadOptions(column, unit, day_first, decimal, timezone), "cachegap.reports.fit")
        from cachegap.reports import fit as report

        report.show(loaded, json)


@app.command()
def bill(
    data: Paths = None,
    by: Annotated[
        list[str] | None,
        typer.Option(
            metavar="KEY",
            help="day, model, session, tool, contributor, trigger, prefix_version, tier or outcome. "
            "Repeat it, or use commas. Default: day.",
        ),
    ] = None,
    since: Day = None,
    until: Day = None,
    json: Json = False,
    csv: Annotated[bool, typer.Option("--csv", help="Print the groups as CSV.")] = False,
    prices: Prices = None,
    column: Column = None,
    unit: Unit = None,
    day_first: DayFirst = None,
    decimal: Decimal = None,
    timezone: Timezone = None,
) -> None:
    """The four-term bill and the causes of misses, at API list prices."""
    with _refusing_bad_input():
        if json and csv:
            raise InputError("Choose --json or --csv, not both.")
        keys = tuple(key.strip().lower() for given in by or ["day"] for key in given.split(","))
        loaded = _load(data, ReadOptions(column, unit, day_first, decimal, timezone), "cachegap.reports.bill")
        from cachegap.reports import bill as report

        first, last = (day.date() if day else None for day in (since, until))
        report.show(loaded, keys, first, last, prices, "json" if json else "csv" if csv else "table")


@app.command()
def advise(
    data: Paths = None,
    json: Json = False,
    resamples: Annotated[int, typer.Option(min=100, max=10_000, help="Resamples for each interval.")] = 1000,
    prices: Prices = None,
    column: Column = None,
    unit: Unit = None,
    day_first: DayFirst = None,
    decimal: Decimal = None,
    timezone: Timezone = None,
) -> None:
    """What each policy would have cost, and what to change. Sends nothing and edits nothing."""
    with _refusing_bad_input():
        loaded = _load(
            data, ReadOptions(column, unit, day_first, decimal, timezone), "cachegap.reports.advise"
        )
        from cachegap.reports import advise as report

        report.show(loaded, prices, resamples, json)


@app.command()
def collect(
    out: Annotated[Path, typer.Option("--out", "-o", metavar="FILE", help="The Parquet archive to add to.")],
    data: Paths = None,
    contributor: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="Give one name on each of your machines. Stored hashed."),
    ] = None,
    json: Json = False,
    column: Column = None,
    unit: Unit = None,
    day_first: DayFirst = None,
    decimal: Decimal = None,
    timezone: Timezone = None,
) -> None:
    """Add requests, without their content, to an archive that outlives the logs."""
    with _refusing_bad_input():
        loaded = _load(data, ReadOptions(column, unit, day_first, decimal, timezone), "cachegap.archive")
        from cachegap import archive
        from cachegap.reports import output

        done = archive.collect(loaded, out, contributor)
        if json:
            output.as_json(vars(done) | {"skipped_lines": loaded.skipped_lines})
        else:
            output.say(f"Requests added: {done.added:,}; updated: {done.updated:,}; in all: {done.total:,}.")
            output.notes(loaded)
