"""`cachegap bill`."""

import sys
from datetime import date
from pathlib import Path

from cachegap import bill, export, prices, wording, words
from cachegap.errors import InputError
from cachegap.reports import output
from cachegap.table import Data
from cachegap.turns import Turns


def show(
    data: Data,
    by: tuple[str, ...],
    since: date | None,
    until: date | None,
    price_file: Path | None,
    form: str,
) -> None:
    overrides = prices.read_overrides(price_file)
    turns = Turns.of(data.requests, overrides)
    if not len(turns) and data.totals.empty:
        raise InputError(
            "The data has no token counts, so there is no bill. `fit` and `advise` work on gaps alone."
        )
    result = bill.compute(turns, data.totals, by, since, until, overrides=overrides)
    notes = wording.bill_notes(result, data, overrides)
    if form == "json":
        report = result.total | {"skipped_lines": data.skipped_lines, "unpriced": result.unpriced}
        report |= {"causes": result.causes.to_dict("records"), "groups": result.groups.to_dict("records")}
        output.as_json(report | {"notes": notes, "synthetic": data.synthetic})
    elif form == "csv":
        groups = result.groups.assign(data="synthetic") if data.synthetic else result.groups
        sys.stdout.buffer.write(export.to_csv(groups, digits=12).encode())
        print(*map(words.printable, notes), sep="\n", file=sys.stderr)
    else:
        output.table(wording.bill_table(result.groups, result.total, by), len(set(by)))
        output.table(wording.causes_table(result))
        output.say(*notes)
        output.notes(data)
