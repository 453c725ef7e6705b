"""`cachegap bill --session`: one session, request by request."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from cachegap.advice.remedies import WORDS, why
from cachegap.billing import breaks, misses
from cachegap.billing.period import Period
from cachegap.billing.turns import RESET, Turns
from cachegap.errors import InputError
from cachegap.formatting import count, duration, listing, percent, short
from cachegap.price_file import read_overrides
from cachegap.reports import output
from cachegap.reports.phrases import LIST_PRICES, cost, some
from cachegap.table import Data
from cachegap.table.pseudonyms import pseudonym

LOGGED = ["time", "contributor", "chain", "model", "trigger", "events", "miss_reason"]
IF_SEVERAL = {"contributor": "person", "chain": "agent", "model": "model"}
CHANGES = {
    "tools_changed": "the tools",
    "system_changed": "the system prompt",
    "messages_changed": "earlier messages",
}


def find(turns: Turns, given: str) -> list[str]:
    """The names of the session that has this id, or its hash, or begins with it."""
    names = list(turns.rows["session"].unique())
    if exact := [name for name in names if pseudonym(name) == pseudonym(given)]:
        return exact
    matches = [name for name in names if given and name.startswith(given)]
    if len(matches) > 1:
        raise InputError(
            f"Several sessions begin with '{short(given)}': {some(matches)}."
        )
    if not matches:
        raise InputError(
            f"No session with token counts begins with '{short(given)}'. `--by session`"
            " lists them. An archive needs the whole id, or the start of its hash."
        )
    return matches


def requests(turns: Turns, names: list[str], period: Period) -> pd.DataFrame:
    """The session's requests in order of time. The blame rests on all of `turns`."""
    in_session = turns.rows["session"].isin(names)
    shown = np.flatnonzero(in_session & period.covers(turns.rows))
    priced = turns.prices.flag("priced", shown)
    free = turns.prices.flag("free", shown)
    rows = turns.rows.loc[shown].reindex(columns=LOGGED)
    rows = rows.assign(
        gap=np.where(np.isinf(turns.idle), np.nan, turns.idle)[shown],
        uncached=turns["uncached"][shown],
        write=turns.written[shown],
        read=turns["read"][shown],
        output=turns["output"][shown],
        cost=np.select([priced, free], [turns.cost_with_output[shown], 0], np.nan),
    )
    lost = misses.explain(turns, breaks.attribute(turns))
    lost = lost[breaks.is_miss(turns)[lost.index]]
    rows = rows.join(lost[["cause", "event", "part", "tokens", "extra"]])
    is_reset = turns.cause[shown] == RESET
    rows["cause"] = rows["cause"].astype(object).mask(is_reset, "reset")
    rows["tokens"] = rows["tokens"].fillna(0).astype(int)
    rows["extra"] = rows["extra"].fillna(0).where(priced)
    return rows.sort_values("time", kind="stable")


def _reason(request: Any) -> str:
    """Why a request missed. Where nothing is to blame, what the log shows instead."""
    if pd.isna(request.cause):
        return ""
    words = why(request.cause, request.event)
    unexplained = pd.isna(request.event) or request.event == "new_turn"
    if request.cause == "changed prefix" and unexplained:
        if changed := CHANGES.get(request.miss_reason):
            words = f"the provider says that {changed} changed"
        events = str(request.events).split("+")
        if before := [WORDS[name] for name in events if name in WORDS]:
            words += f"; just before: {listing(before)}"
    return words


def _table(rows: pd.DataFrame, period: Period) -> str:
    times = [time.to_pydatetime().astimezone(period.zone) for time in rows["time"]]
    cells = pd.DataFrame(index=rows.index)
    cells["time"] = [f"{time:%Y-%m-%d %H:%M:%S}" for time in times]
    for column, title in IF_SEVERAL.items():
        if rows[column].nunique() > 1:
            cells[title] = [short(name, 20) for name in rows[column]]
    text_columns = len(cells.columns)
    size = rows[["uncached", "write", "read"]].sum(axis=1)
    cells["pause"] = ["" if np.isnan(gap) else duration(gap) for gap in rows["gap"]]
    cells["input tokens"] = size.map(count)
    cells["hit rate"] = (rows["read"] / size).map(percent)
    cells["cost"] = rows["cost"].map(cost)
    cells["why it missed"] = list(map(_reason, rows.itertuples()))
    return output.table(cells, text_columns, wrap="why it missed")


def show(
    data: Data, given: str, period: Period, price_file: Path | None, form: str
) -> None:
    """Prints the session in the `form` "table", "json" or "csv"."""
    turns = Turns.of(data.requests, read_overrides(price_file))
    names = find(turns, given)
    rows = requests(turns, names, period)
    if rows.empty:
        raise InputError("That session has no request in this period.")
    if form == "json":
        output.as_json({"session": names[0], "requests": rows.to_dict("records")}, data)
    elif form == "csv":
        output.as_csv(rows, data, [LIST_PRICES])
    else:
        spent = cost(rows["cost"].sum(min_count=1), rows["cost"].isna().sum())
        missed = count((rows["tokens"] > 0).sum())
        lead = f"Session {short(names[0])}: {count(len(rows), 'request')}, {spent}."
        output.show(
            output.prose(f"{lead} {missed} of them missed the cache."),
            _table(rows, period),
            output.prose(LIST_PRICES, *output.remarks(data)),
        )
