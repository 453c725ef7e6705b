"""The request table: one set of column types, each request once, chain by chain."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from cachegap.arrays import firsts, microseconds
from cachegap.schema import COLUMNS, LABELS, TEXTS
from cachegap.table import people, pseudonyms, totals
from cachegap.table.copies import counted_once
from cachegap.table.data import Data, Source, no_gaps
from cachegap.table.identity import identified
from cachegap.table.matching import matched
from cachegap.table.stacking import possible, stacked


def assemble(
    requests: Sequence[pd.DataFrame],
    gaps: Sequence[pd.DataFrame] = (),
    skipped_lines: int = 0,
    warnings: Sequence[str] = (),
) -> Data:
    """One `Data` from frames of requests and frames of gaps, whatever their order.

    A frame of requests has `time` and any other columns of the table, and perhaps
    `sums` and `record`. Its `request` is an id as logged, or a uint64 that is already
    hashed. A row without a possible time or count is skipped. A frame of gaps has
    `gap` in seconds, and perhaps `session`. Both may have `file` (a number), `format`
    and `synthetic`.
    """
    requests, gaps = list(filter(len, requests)), list(filter(len, gaps))
    rows, names = gathered(requests)
    skipped_lines += sum(map(len, requests)) - len(rows)
    data = settled(people.claimed(rows), names)
    return replace(
        data,
        bare_gaps=_bare_gaps(gaps, data.requests["session_no"].nunique()),
        skipped_lines=skipped_lines,
        warnings=tuple(warnings),
        synthetic=any(
            frame.filter(["synthetic"]).any(axis=None) for frame in (*requests, *gaps)
        ),
        sources=(*data.sources, *_gap_sources(gaps)),
    )


def gathered(frames: Sequence[pd.DataFrame]) -> tuple[pd.DataFrame, dict[str, str]]:
    """Every copy of every request, with its identity, and the names of the people."""
    rows = identified(possible(stacked(frames)))
    names = people.merged_names(frame.attrs.get("names", {}) for frame in frames)
    if names:
        rows["contributor"] = pseudonyms.mapped(
            rows["contributor"],
            lambda name: names.get(pseudonyms.pseudonym(name), name),
        )
    for name in rows.columns.intersection(list(TEXTS)):
        rows[name] = pseudonyms.tidied(rows[name])
    return matched(rows), names


def settled(copies: pd.DataFrame, names: Mapping[str, str]) -> Data:
    """The table that `gathered` rows come to, once it is known whose they are."""
    rows = totals.without_outdated_totals(copies)
    rows = totals.without_repeats_in_sessions(counted_once(rows))
    totals.refuse_overlaps(rows)
    readable = [name for name in names.values() if not pseudonyms.is_pseudonym(name)]
    rows = rows.assign(named=rows["contributor"].isin(readable), **_numbers(rows))

    labels = [name for name in LABELS if name in rows and rows[name].notna().any()]
    columns = [*COLUMNS, *labels, "session_no", "chain_no"]
    order = _order(rows)
    is_total = rows["sums"].to_numpy()[order] > 0
    written = rows.loc[rows["record"] != 0, ["request", "record"]]
    return Data(
        _table(rows[columns], order[~is_total]),
        _table(rows[[*columns, "sums"]], order[is_total]),
        individuals=_individuals(copies),
        sources=_sources(copies, rows),
        names=names,
        records=written.set_index("request")["record"],
    )


def _numbers(rows: pd.DataFrame) -> dict[str, np.ndarray]:
    """Numbers sessions and chains by their start. Those with only totals come last."""
    after_any_time = 1 << 60
    starts = (rows["sums"] > 0) * after_any_time + microseconds(rows["time"])
    by_chain = starts.groupby([rows[name] for name in (*totals.SESSION, "chain")])
    chains = by_chain.min().rename("start").reset_index()
    by_session = chains.groupby(totals.SESSION)
    chains["session_start"] = by_session["start"].transform("min")
    chains["session"] = by_session.ngroup()
    chains["has_only_totals"] = chains["start"] >= after_any_time

    chains = chains.sort_values(["session_start", "session"])
    chains["session_no"] = pd.factorize(chains["session"])[0]
    chains = chains.sort_values(["has_only_totals", "session_no", "start", "chain"])
    chains["chain_no"] = range(len(chains))
    chains, chain = chains.sort_index(), by_chain.ngroup().to_numpy()
    return {
        name: chains[name].to_numpy(np.int32)[chain]
        for name in ("session_no", "chain_no")
    }


def _order(rows: pd.DataFrame) -> np.ndarray:
    """The rows' positions by chain and time. One sort on five keys is far slower."""
    chain, time = rows["chain_no"].to_numpy(), microseconds(rows["time"])
    order = np.argsort(time)
    order = order[np.argsort(chain[order], kind="stable")]
    is_new = firsts(chain[order]) | firsts(time[order])
    is_tied = ~(is_new & np.roll(is_new, -1))
    # A context grows, so at equal times the smaller one came first.
    keys = ["chain_no", "time", "end", "input", "request"]
    ties = rows[keys].take(order[is_tied]).set_axis(order[is_tied])
    order[is_tied] = ties.sort_values(keys, na_position="first").index
    return order


def _table(rows: pd.DataFrame, order: np.ndarray) -> pd.DataFrame:
    table = rows.reset_index(drop=True).take(order).reset_index(drop=True)
    for name in table.columns.intersection(list(TEXTS)):
        table[name] = pseudonyms.only_used(table[name])
    return table


def _individuals(rows: pd.DataFrame) -> frozenset[str]:
    members = rows[["file", "contributor"]].drop_duplicates()
    alone = members.drop_duplicates("file", keep=False)["contributor"]
    return frozenset([*alone, *filter(people.is_unclaimed, members["contributor"])])


def _sources(copies: pd.DataFrame, rows: pd.DataFrame) -> tuple[Source, ...]:
    read = copies.groupby("format").agg(
        files=("file", "nunique"), since=("time", "min"), until=("time", "max")
    )
    counted = rows["sums"].clip(lower=1).groupby(rows["format"], observed=False).sum()
    return tuple(
        Source(name, files, int(counted[name]), since, until)
        for name, files, since, until in sorted(read.itertuples())
    )


def _gap_sources(frames: Sequence[pd.DataFrame]) -> list[Source]:
    files = [
        frame.assign(
            file=frame.get("file", -1 - place), format=frame.get("format", "gaps")
        )
        for place, frame in enumerate(frames)
    ]
    if not files:
        return []
    formats = pd.concat(files).groupby("format")["file"]
    return [
        Source(str(name), own.nunique(), len(own), None, None) for name, own in formats
    ]


def _bare_gaps(frames: Sequence[pd.DataFrame], first_session: int) -> pd.DataFrame:
    """Sessions never span files: two files may each have a session 1."""
    files = [
        file.astype({"gap": float})
        for frame in frames
        for _, file in frame.groupby(frame.get("file", np.zeros(len(frame))))
    ]
    parts = [no_gaps()]
    for file in sorted(files, key=lambda file: file["gap"].to_numpy().tobytes()):
        labels = file.get("session", np.zeros(len(file)))
        session = first_session + pd.factorize(labels, use_na_sentinel=False)[0]
        part = pd.DataFrame(
            {"session_no": session.astype(np.int32), "gap": file["gap"]}
        )
        parts.append(part.sort_values("session_no", kind="stable"))
        first_session = session.max() + 1
    return pd.concat(parts, ignore_index=True)
