"""Which rows are one request, where their ids alone would mislead.

Two calls without ids that agree in time, labels and input count once if they are in
different files, and twice if they are in one. A row without an id whose time or input
is edited is a new request. The telemetry of a reply that consulted an advisor model
counts as well as its log.
"""

import pandas as pd

from cachegap.arrays import microseconds, repeated
from cachegap.schema import AGENTS, TEXT_DEFAULTS
from cachegap.table.identity import joined, row_hashes

IN_FULL = ["output", "input", "session", "model"]


def matched(rows: pd.DataFrame) -> pd.DataFrame:
    """The rows, with the same `request` if and only if they are one request."""
    # A spreadsheet rounds times to the millisecond.
    facts = rows.assign(moment=(microseconds(rows["time"]) + 500) // 1000)

    # A record that was read again, perhaps with better options, follows that reading.
    written = rows.loc[rows["record"] != 0, ["record", "reading"]]
    written = written.iloc[repeated(written["record"].to_numpy())].sort_index()
    latest = written.groupby("record")["reading"].transform("idxmax")
    reread = latest[latest != latest.index]
    parted = _reused_ids(facts, reread.index)
    facts.loc[parted.index, "request"] = parted
    facts.loc[reread.index, "request"] = facts.loc[reread, "request"].to_numpy()

    # Telemetry has ids of its own. Format 1 did not mark it, but it names its agent.
    is_stale, is_weak = rows["stale"], rows["weak_id"]
    has_input, has_read = rows["input"] > 0, rows["read"] > 0
    may_be_telemetry = is_stale & has_read & rows["tool"].isin(AGENTS)
    is_telemetry = (rows["secondhand"] & has_input) | may_be_telemetry
    _pair(facts, is_telemetry, ["tool", "session", "input", "read", "sums"])

    if is_stale.any() and not is_stale.all():
        _pair_stale_rows(facts)

    # A row that lacks its id, session or model gives way to one that has it.
    before = facts["request"].copy()
    _pair(facts, is_weak, ["moment", *IN_FULL])
    for label in ("session", "model"):
        lacks_it = is_weak & (rows[label] == TEXT_DEFAULTS[label])
        _pair(facts, lacks_it, ["moment", "output", "input"], has_input)
    has_lost_id = is_weak & (facts["request"] != before)
    return rows.assign(
        request=facts["request"],
        stale=is_stale | has_lost_id,
        weak_id=is_weak & ~has_lost_id,
    )


def _pair_stale_rows(rows: pd.DataFrame) -> None:
    """A row of an older archive is known by its time and counts.

    Older releases missed some counts, and took some calls' ends for their starts or
    the other way round. So a part of the counts will do where it could not be chance.
    """
    is_stale, start = rows["stale"], rows["moment"]
    end = start + (rows["end"] - rows["time"]).dt.total_seconds().fillna(0) * 1000
    end = end.round().astype("int64")
    has_input, has_output = rows["input"] > 0, rows["output"] > 0
    is_exact = start % 1000 > 0
    lacks_uncached = ~is_stale | (rows["uncached"] == 0)
    for moment, counts, among in (
        (start, ["output", "input"], has_input),
        (start, ["output", "read"], rows["read"] > 0),
        (start, ["output"], has_output & (is_exact | lacks_uncached)),
        (start, ["input"], has_input & is_exact),
        (start.mask(is_stale, end), ["output", "input"], has_input),
        (start.where(is_stale, end), ["input", "session"], has_input),
        (start, ["model"], rows["sums"] > 0),  # a total grows until its day is over
        (start, IN_FULL, True),
    ):
        rows["at"] = moment
        _pair(rows, is_stale, ["at", *counts], among)


def _reused_ids(rows: pd.DataFrame, superseded: pd.Index) -> pd.Series:
    """New identities for the requests that were given an earlier request's id.

    An id was used again if its rows differ both in time and in input. Within one table
    or API log the input is enough, and for a weak id either is. The earliest request
    keeps the id, so the order of reading does not matter.
    """
    needed = [
        "request",
        "moment",
        "input",
        "sums",
        "chain",
        "file",
        "weak_id",
        "is_logged",
    ]
    copies = rows[needed].iloc[repeated(rows["request"].to_numpy())]
    copies = copies[(copies["sums"] == 0) & ~copies.index.isin(superseded)]
    copies["content"] = row_hashes(copies, ["moment", "input"])
    copies = copies[_varies(copies, "content", ["request"])]

    # A side chain may quote a reply of its main chain, with other counts.
    copies["is_main"] = copies["chain"] == TEXT_DEFAULTS["chain"]
    copies["counted"] = copies["input"].where(copies["input"] > 0)
    peers = ["request", "is_main"]
    is_unlike = _varies(copies, "moment", peers) & _varies(copies, "counted", peers)
    is_repeated = copies["is_logged"] & _varies(copies, "counted", ["request", "file"])
    reused = copies.loc[is_unlike | is_repeated | copies["weak_id"], "request"]

    copies = copies[copies["request"].isin(reused)].sort_values(["moment", "input"])
    first = copies.groupby("request")["content"].transform("first")
    later = copies[copies["content"] != first]
    ids = joined(later["content"].to_numpy(), later["request"].to_numpy())
    return pd.Series(ids, later.index)


def _varies(rows: pd.DataFrame, column: str, within: list[str]) -> pd.Series:
    values = rows.groupby(within, sort=False)[column]
    return values.transform("min") < values.transform("max")


def _pair(
    rows: pd.DataFrame,
    is_loose: pd.Series,
    same: list[str],
    among: pd.Series | bool = True,
) -> None:
    """Gives loose rows the ids of other rows that agree with them, one to one.

    Rows whose id is on both sides are already paired.
    """
    if is_loose.all() or not (is_loose & among).any():
        return
    columns = rows[["request", "time", *same]]
    loose, firm = columns[is_loose & among], columns[~is_loose & among]
    loose = loose[loose[same[0]].isin(firm[same[0]])]
    firm = firm[firm[same[0]].isin(loose[same[0]])]

    def waiting(side: pd.DataFrame, taken: pd.Series) -> pd.DataFrame:
        side = side[~side["request"].isin(taken)].drop_duplicates("request")
        side = side.sort_values(["time", "request"])
        return side.assign(turn=side.groupby(same).cumcount())

    pairs = waiting(loose, rows.loc[~is_loose, "request"]).merge(
        waiting(firm, rows.loc[is_loose, "request"]),
        on=[*same, "turn"],
        suffixes=("", "_firm"),
    )
    new_ids = pairs.set_index("request")["request_firm"]
    is_paired = rows["request"].isin(new_ids.index)
    rows.loc[is_paired, "request"] = new_ids[rows.loc[is_paired, "request"]].to_numpy()
