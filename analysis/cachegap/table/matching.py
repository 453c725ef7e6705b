"""Which rows are one request, where their ids alone would mislead."""

import numpy as np
import pandas as pd

from cachegap.arrays import firsts, repeated
from cachegap.schema import INPUT, WRITES
from cachegap.table.columns import (
    Columns,
    flag,
    in_runs,
    least_in_runs,
    overwrite,
    total,
)
from cachegap.table.hashing import fingerprint
from cachegap.table.identity import joined

_SUMMED = {"input": INPUT, "write": WRITES}
_STREAM_STEP_US = 30_000_000
_COUNTS = ("uncached", "read", "write", "sums")


def settle_ids(columns: Columns, defaults: dict[str, int]) -> np.ndarray:
    """Gives rows the same id if and only if they are one request.

    Returns the rows that share one, side by side. `defaults` has the codes of `schema.TEXT_DEFAULTS`.
    """
    logged = columns["request"]
    copies = repeated(logged)
    if len(copies):
        is_first = firsts(logged[copies])
        for name in filter(
            columns.__contains__, ("weak_id", "secondhand")
        ):  # an export may lack these
            overwrite(
                columns,
                name,
                copies,
                in_runs(columns[name][copies], is_first, np.maximum),
            )
        facts = columns["time"][copies] + total(columns, INPUT, copies)
        differ = in_runs(
            facts != in_runs(facts, is_first, np.minimum), is_first, np.maximum
        )
        if differ.any():
            _part_reused_ids(columns, copies[differ], is_first[differ], defaults)

    if (secondhand := flag(columns, "secondhand")).any():
        counted = (
            total(columns, INPUT, np.arange(len(logged))) > 0
        )  # a bare time is left to `give_way`
        _adopt_ids(
            columns, secondhand & counted, ~secondhand, ("tool", "session", *_COUNTS)
        )
    weak = flag(columns, "weak_id")
    _adopt_ids(columns, weak, ~weak, ("time", "session", "model", *_COUNTS))
    if (stale := flag(columns, "stale")).any():
        _match_stale_rows(columns, stale, defaults)
    return copies if columns["request"] is logged else repeated(columns["request"])


def _part_reused_ids(
    columns: Columns, rows: np.ndarray, is_first: np.ndarray, defaults: dict[str, int]
) -> None:
    """Of the requests that were given one id, the earliest keeps it, whatever the order of reading."""

    def spread(values: np.ndarray) -> np.ndarray:
        return np.asarray(
            in_runs(values, is_first, np.maximum)
            - in_runs(values, is_first, np.minimum)
        )

    def varies(name: str) -> np.ndarray:
        return spread(total(columns, (name,), rows)) != 0

    time, inputs = columns["time"][rows], total(columns, INPUT, rows)
    # An export may cut times to the millisecond.
    is_apart = (spread(time) >= 1000) & (varies("end") | (columns["end"][rows] < 0))
    # A side chain may repeat a reply of its main chain, with other counts.
    is_quoted = (
        spread(1 * (columns["chain"][rows] == defaults["chain"])) > 0
    ) & ~varies("session")
    is_unlike = (
        (spread(inputs) > 0) & (in_runs(inputs, is_first, np.minimum) > 0) & ~is_quoted
    )
    # The same prompt again, unless the rows are as close as a stream's chunks, or are a start and an end.
    steps = (
        pd.Series(time).groupby(np.cumsum(is_first)).transform("nunique").to_numpy() - 1
    )
    is_resent = (columns["tool"][rows] == defaults["tool"]) & (
        spread(time) >= steps * _STREAM_STEP_US
    )
    is_resent &= (varies("output") & ~varies("session")) | (steps > 1)
    is_reused = np.where(
        flag(columns, "weak_id")[rows],
        is_apart | is_unlike,
        is_apart & (is_unlike | is_resent),
    )
    is_reused = in_runs(is_reused & ~flag(columns, "sums")[rows], is_first, np.maximum)
    if is_reused.any():
        rows, time, inputs, group = (
            each[is_reused] for each in (rows, time, inputs, np.cumsum(is_first))
        )
        content = fingerprint([("time", time // 1000), ("input", inputs)], len(rows))
        later = content != content[least_in_runs(group, time // 1000, inputs)]
        overwrite(
            columns,
            "request",
            rows[later],
            joined(content[later], columns["request"][rows[later]]),
        )


def _match_stale_rows(
    columns: Columns, old: np.ndarray, defaults: dict[str, int]
) -> None:
    """Format 1 missed some counts and models, and so gave other ids to rows that are known by content."""
    ids = pd.Index(columns["request"])
    old, new = old & ~ids.isin(ids[~old]), ~ids.isin(ids[old])
    _adopt_ids(columns, old, new, ("time", "output", "input"))
    is_telling = (
        flag(columns, "read")
        | ~flag(columns, "uncached")
        | (columns["time"] % 1_000_000 > 0)
    )
    _adopt_ids(columns, old & is_telling, new, ("time", "output", "read"))
    by_agent = flag(columns, "read") & (
        columns["tool"] != defaults["tool"]
    )  # which may be its telemetry
    _adopt_ids(columns, old & by_agent, new, ("tool", "session", "output", *_COUNTS))


def _adopt_ids(
    columns: Columns, takes: np.ndarray, gives: np.ndarray, same: tuple[str, ...]
) -> None:
    """A row that `takes` gets the id of one that `gives`, if they agree in the columns `same`."""
    if not (takes.any() and gives.any()):
        return

    def keys(rows: np.ndarray) -> np.ndarray:
        values = {
            name: total(columns, _SUMMED.get(name, (name,)), rows) for name in same
        }
        if "time" in values:  # a spreadsheet rounds it to the millisecond
            values["time"] = (values["time"] + 500) // 1000
        return fingerprint(values.items(), len(rows))

    takers, givers = np.flatnonzero(takes), np.flatnonzero(gives)
    known = (
        pd.Series(columns["request"][givers]).groupby(keys(givers), sort=False).min()
    )
    match = known.index.get_indexer(pd.Index(keys(takers)))
    if (match >= 0).any():
        overwrite(
            columns, "request", takers[match >= 0], known.to_numpy()[match[match >= 0]]
        )
