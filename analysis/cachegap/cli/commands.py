"""The commands.

Each imports what it needs only when it runs, so that `--help` answers at once.
"""

from dataclasses import replace
from datetime import datetime
from pathlib import Path
from typing import Any

import click
from click import IntRange, option

from cachegap.cli import options
from cachegap.cli.options import PATH, number, read, switch, text, warn
from cachegap.errors import InputError
from cachegap.schema import GROUPINGS, MAX_TOKENS, ReadOptions

Day = datetime | None
FROM_0, FROM_1 = IntRange(0, 10**7), IntRange(1, 10**7)
TOKENS = IntRange(0, MAX_TOKENS)
TURNS = IntRange(1, 10_000)
RESAMPLES = IntRange(100, 10_000)
OWN_LOGS = "With no DATA, it reads the agent logs in your home folder."
FAMILIES = "Any of exponential, lognormal, log-logistic and weibull."
FIT_FILES = (
    "Save the table (.csv, .tex, .md) or a figure (.pdf, .png, .svg). Repeatable."
)
BY = f"Any of {', '.join(GROUPINGS)}. Repeat it, or use commas."
SHARED = number(
    "--shared-tokens", TOKENS, "Every request begins with the same N tokens."
)


@click.command(epilog="With no DATA, it uses the bundled synthetic month.")
@option(
    "--out",
    "-o",
    type=PATH,
    default="cachegap-book",
    metavar="DIR",
    help="Where the site goes.",
)
@switch("--pdf", "Also print the book to a PDF; needs Chromium.")
@text(
    "--label", "TEXT", "What figures, tables and citations call the data.", default=""
)
@SHARED
@options.model
@options.prices
@options.reading
def book(
    out: Path,
    pdf: bool,
    label: str,
    shared_tokens: int | None,
    prices: Path | None,
    **reading: Any,
) -> None:
    """Execute the notebooks and write the site, DIR/index.html."""
    from cachegap.book.build import build
    from cachegap.price_file import read_overrides

    # A bad price file should be refused before the slow work, not within a chapter.
    read_overrides(prices)
    data = read("cachegap.study", **reading) if reading["data"] else None
    if data is None:
        warn("No data was named, so the book uses the synthetic month.")
    print(build(data, out, prices, pdf, shared_tokens=shared_tokens, label=label))


@click.command(epilog=OWN_LOGS)
@text("--t-max", "DURATION", "Fit gaps up to this length; inf for all.", default="12h")
@text("--components", "N", "How many components each mixture has.", default=2)
@text("--family", "NAMES", FAMILIES, default="exponential,lognormal")
@switch("--intervals", "Add 95% intervals.")
@option(
    "--by",
    type=click.Choice(["file", "contributor", "tool"]),
    help="Fit each apart, and show them side by side.",
)
@option("--out", "-o", type=PATH, multiple=True, metavar="FILE", help=FIT_FILES)
@options.as_json
@options.reading
def fit(
    t_max: str,
    components: int,
    family: str,
    intervals: bool,
    by: str | None,
    out: list[Path],
    json: bool,
    **reading: Any,
) -> None:
    """Gap statistics and mixture fits."""
    if by == "file" and not reading["data"]:
        raise InputError("--by file needs the files to be named.")
    data = read("cachegap.reports.fit", **reading)
    from cachegap.gaps import cutoff
    from cachegap.reports import fit as report

    report.check_destinations(out, reading["data"])
    families = family.lower().replace(",", " ").split()
    request = report.Request(families, components, cutoff(t_max), intervals)
    flags = {name: value for name, value in reading.items() if name != "data"}
    parts = report.split(data, by, ReadOptions(**flags))
    groups = [report.fit_group(part, request) for part in parts]
    for path in out:
        report.save(groups, request, path)
        warn(f"Wrote {path}.")
    if json:
        report.show_json(data, groups, request, by)
    else:
        report.show(data, groups, request)


@click.command(epilog=OWN_LOGS)
@text("--by", "KEY", BY, multiple=True, default=["day"])
@text("--session", "ID", "Show one session, request by request.")
@options.period
@SHARED
@options.as_json
@switch("--csv", "Print the groups, or the session, as CSV.")
@options.model
@options.prices
@options.reading
def bill(
    by: list[str],
    session: str | None,
    since: Day,
    until: Day,
    shared_tokens: int | None,
    json: bool,
    csv: bool,
    prices: Path | None,
    **reading: Any,
) -> None:
    """What was spent, at API list prices, and why the cache missed."""
    keys = tuple(key.strip().lower() for given in by for key in given.split(","))
    if json and csv:
        raise InputError("Choose --json or --csv, not both.")
    if session is not None and keys != ("day",):
        raise InputError("Choose --session or --by, not both.")
    data = read("cachegap.reports.bill", **reading)
    from cachegap.billing.period import Period
    from cachegap.billing.shared_prompt import with_shared_tokens
    from cachegap.reports import bill as whole
    from cachegap.reports import session as one

    period = Period.of(since, until, reading["timezone"])
    data = replace(data, requests=with_shared_tokens(data.requests, shared_tokens))
    form = "json" if json else "csv" if csv else "table"
    if session is None:
        whole.show(data, keys, period, prices, form)
    else:
        one.show(data, session, period, prices, form)


@click.command(epilog=OWN_LOGS)
@options.period
@switch("--all", "Also print every action, its range, and every policy.")
@SHARED
@options.as_json
@number("--resamples", RESAMPLES, "Resamples for each interval.", default=1000)
@options.model
@options.prices
@options.reading
def advise(
    since: Day,
    until: Day,
    all: bool,
    shared_tokens: int | None,
    json: bool,
    resamples: int,
    prices: Path | None,
    **reading: Any,
) -> None:
    """What was spent, what to change, and what that would have saved.

    Sends nothing and edits nothing.
    """
    data = read("cachegap.reports.advise", **reading)
    from cachegap.billing.period import Period
    from cachegap.reports import advise as report
    from cachegap.reports import output
    from cachegap.study import Study

    period = Period.of(since, until, reading["timezone"])
    study = Study(data, prices, shared_tokens, resamples, period.zone).during(period)
    if json:
        output.as_json(report.as_json(study), data)
    else:
        report.show(study, all)


@click.command()
@text("--rate", "N/UNIT", "Requests, such as 300/day, 20/hour or 2/min.", required=True)
@option(
    "--prefix-tokens",
    "--shared-tokens",
    "shared_tokens",
    type=FROM_0,
    required=True,
    metavar="N",
    help="Tokens that every request begins with.",
)
@text("--model", "NAME", "The model, such as claude-sonnet-4-6.", required=True)
@number("--turns", TURNS, "Requests in a conversation.", default=1)
@number("--turn-tokens", FROM_1, "Tokens that each turn adds.", default=500)
@number("--turn-gap", FROM_1, "Mean seconds between turns.", default=60)
@number("--tenants", FROM_1, "Equally busy tenants.", default=1)
@number("--tenant-tokens", FROM_0, "Tokens that each adds to the prefix.", default=0)
@options.as_json
@options.prices
def plan(rate: str, model: str, json: bool, prices: Path | None, **sizes: int) -> None:
    """Whether caching would pay for traffic that you describe.

    Needs no logs, and gives the breakpoints.
    """
    if sizes["tenants"] > 1 and not sizes["tenant_tokens"]:
        raise InputError(
            "--tenants needs --tenant-tokens: "
            "the tokens that each tenant adds to the prefix."
        )
    from cachegap.policies.planning import Described
    from cachegap.reports.plan import per_second, show

    show(Described(per_second(rate), **sizes), model, prices, json)


@click.command(epilog=OWN_LOGS)
@option(
    "--out",
    "-o",
    type=PATH,
    required=True,
    metavar="FILE",
    help="The Parquet archive to add to.",
)
@option(
    "--contributor",
    metavar="NAME",
    help="Give one name on each of your machines. Stored hashed.",
)
@option(
    "--name", metavar="NAME", help="The same, but stored readable, for a team's table."
)
@option(
    "--withdraw",
    metavar="NAME",
    help="Collect nothing, and take this name out of the archive.",
)
@options.as_json
@options.reading
def collect(
    out: Path,
    contributor: str | None,
    name: str | None,
    withdraw: str | None,
    json: bool,
    **reading: Any,
) -> None:
    """Add requests, without their content, to an archive. It outlives the logs."""
    if withdraw is not None:
        if reading["data"] or contributor or name or json:
            raise InputError("--withdraw takes only the archive: -o FILE.")
        from cachegap import archive

        archive.withdraw(out, withdraw)
        print("The name is withdrawn. Its requests stay, under a random id.")
        return
    data = read("cachegap.archive", **reading)
    from cachegap import archive
    from cachegap.reports import output

    done = archive.collect(data, out, contributor, name)
    if json:
        output.as_json(vars(done), data)
    else:
        counts = (
            f"Requests added: {done.added:,}; updated: {done.updated:,}; in all:"
            f" {done.total:,}."
        )
        if len(data.totals):
            counts += f" Rows of totals kept: {len(data.totals):,}."
        print(output.prose(counts, *output.remarks(data)))


ALL = [book, fit, bill, advise, plan, collect]
