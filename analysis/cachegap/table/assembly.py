"""The request table: one set of column types, each request once, ordered chain by chain."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from cachegap.arrays import firsts, microseconds
from cachegap.schema import (
    COLUMNS,
    FLAGS,
    INPUT,
    LABELS,
    LAST_YEAR,
    MAX_SECONDS,
    MAX_TOKENS,
    NUMBER_LABELS,
    TEXT_DEFAULTS,
    TEXT_LABELS,
    TOKENS,
)
from cachegap.table.columns import Columns, flag, text_codes, total, whole_numbers
from cachegap.table.deduplicate import count_once, give_way, same_people
from cachegap.table.identity import identified
from cachegap.table.matching import settle_ids
from cachegap.table.pseudonyms import reunited, without_paths

_NO_TIME = np.iinfo(np.int64).min
_AFTER_ALL_TIMES = 1 << 60


@dataclass(frozen=True)
class Source:
    """What the files of one format gave. For gap files, `requests` counts gaps."""

    format: str
    files: int
    requests: int
    since: pd.Timestamp | None
    until: pd.Timestamp | None


@dataclass(frozen=True, eq=False)
class Data:
    """Everything that was read.

    `requests` has the text columns as categories, `request` as a 64-bit hash, `time` and `end`
    (NaT if not logged) as `datetime64[us, UTC]`, tokens as int64 (all zero if not logged), the flags
    `reset`, `ping` and `output_partial`, and whichever labels the input had. `session_no` numbers the
    sessions from 0 in order of their start, and `chain_no` the chains; rows are sorted by both, then
    by `time`. `totals` has the same columns, for logs that give tokens only per session, and `sums`,
    the number of requests that a row adds up. `bare_gaps` holds gap files: `session_no`, `gap` (s),
    and `gap_files` names them. `individuals` are the contributors who came in files of their own, and not
    only in a team's. `shareable` marks what `privacy.shareable` returns.
    """

    requests: pd.DataFrame
    totals: pd.DataFrame
    bare_gaps: pd.DataFrame = field(
        default_factory=lambda: pd.DataFrame(
            {"session_no": np.zeros(0, np.int32), "gap": np.zeros(0)}
        )
    )
    skipped_lines: int = 0
    warnings: tuple[str, ...] = ()
    synthetic: bool = False
    gap_files: tuple[str, ...] = ()
    individuals: frozenset[str] = frozenset()
    shareable: bool = False
    sources: tuple[Source, ...] = ()


def assemble(
    requests: Sequence[pd.DataFrame],
    gaps: Sequence[pd.DataFrame] = (),
    skipped_lines: int = 0,
    warnings: Sequence[str] = (),
) -> Data:
    """One `Data` from frames of requests and frames of gaps, whatever their order or that of the requests.

    A frame of requests has `time` and any other columns of the table, `sums` and `synthetic` included.
    Its `request` is an id as logged, a uint64 that is already hashed, or absent. A row without a possible
    time or count is skipped. A frame of gaps has `gap` in seconds, and may have `session` and `synthetic`.
    """
    frames = [frame for frame in requests if len(frame)]
    columns, names = _stack([identified(frame) for frame in frames])
    individuals = _individuals(frames, columns["contributor"])
    keep = _possible(columns)
    skipped_lines += int((~keep).sum())
    if not keep.all():
        columns, keep = (
            {name: values[keep] for name, values in columns.items()},
            keep[keep],
        )

    defaults = {
        name: pc.index(names[name], text).as_py()
        for name, text in TEXT_DEFAULTS.items()
    }
    copies = settle_ids(columns, defaults)
    people = np.arange(len(names["contributor"]))
    if len(copies):
        people = same_people(columns, copies, names["contributor"].to_pylist())
        columns["contributor"] = people[columns["contributor"]]
    session = _pairs(
        columns["session"], _pairs(columns["contributor"], columns["tool"])
    )
    chain = _pairs(session, columns["chain"])
    if len(copies):
        keep = count_once(columns, copies, chain, defaults["chain"])
    is_total = flag(columns, "sums")
    if is_total.any() or flag(columns, "secondhand").any():
        give_way(
            columns,
            np.flatnonzero(keep & (columns["session"] != defaults["session"])),
            session,
            keep,
        )
    order, numbers = _order(columns, session, chain, keep, is_total)
    del copies, session, chain
    of_totals = is_total[order]
    totals = _frame(
        columns,
        names,
        order[of_totals],
        {name: no[of_totals] for name, no in numbers.items()},
    )
    totals["sums"] = total(columns, ("sums",), order[of_totals])
    if len(totals):
        order, numbers = (
            order[~of_totals],
            {name: no[~of_totals] for name, no in numbers.items()},
        )
    return Data(
        _frame(columns, names, order, numbers),
        totals,
        _bare_gaps(gaps, int(numbers["session_no"].max(initial=-1)) + 1),
        skipped_lines,
        tuple(warnings),
        any(
            "synthetic" in frame and whole_numbers(frame["synthetic"]).any()
            for frame in (*frames, *gaps)
        ),
        individuals=frozenset(
            names["contributor"].take(pa.array(people[individuals])).to_pylist()
        ),
    )


def _individuals(frames: list[pd.DataFrame], contributor: np.ndarray) -> list[int]:
    """The contributors of logs, and of the tables and archives that have only one."""
    parts = np.split(contributor, np.cumsum([len(frame) for frame in frames]))
    found = []
    for frame, part in zip(frames, parts, strict=False):
        is_log = "request" in frame and frame["request"].dtype != np.uint64
        files = (
            np.split(part, np.flatnonzero(np.diff(frame["file"])) + 1)
            if "file" in frame
            else [part]
        )
        found += [
            no
            for people in map(pd.unique, files)
            if is_log or len(people) == 1
            for no in people
        ]
    return found


def by_column(make: Callable[[str], object], names: Sequence[str]) -> dict[str, object]:
    """Two columns at a time: NumPy and Arrow release the GIL, and more would raise the peak memory."""
    with ThreadPoolExecutor(2) as pool:
        return dict(zip(names, pool.map(make, names), strict=True))


def _joined(parts: list[np.ndarray], dtype: type) -> np.ndarray:
    return (
        parts[0] if len(parts) == 1 else np.concatenate(parts or [np.zeros(0, dtype)])
    )


def _stack(frames: list[pd.DataFrame]) -> tuple[Columns, dict[str, pa.Array]]:
    """The frames end to end as plain arrays, and the sorted names that the text columns point into."""
    present = {name for frame in frames for name in frame.columns} | {
        "time",
        "end",
        *TEXT_DEFAULTS,
    }
    columns = {
        "request": _joined([frame["request"].to_numpy() for frame in frames], np.uint64)
    }
    for group, convert, missing in (
        (("time", "end"), microseconds, np.int64(_NO_TIME)),
        ((*TOKENS, "sums", *FLAGS), whole_numbers, np.False_),
        (
            NUMBER_LABELS,
            lambda column: column.to_numpy(np.float64, na_value=np.nan),
            np.float64("nan"),
        ),
    ):
        for name in filter(present.__contains__, group):
            parts = [
                convert(f[name]) if name in f else np.full(len(f), missing)
                for f in frames
            ]
            columns[name] = _joined(parts, type(missing))
    names = {}
    for name in filter(present.__contains__, (*TEXT_DEFAULTS, *TEXT_LABELS)):
        columns[name], names[name] = _stack_text(frames, name)
    return columns, names


def _stack_text(frames: list[pd.DataFrame], name: str) -> tuple[np.ndarray, pa.Array]:
    nothing = pa.nulls(1, pa.large_string())
    parts = [
        text_codes(f[name]) if name in f else (np.zeros(len(f), np.int8), nothing)
        for f in frames
    ]
    texts = pa.concat_arrays([nothing[:0], *(texts for _, texts in parts)])
    texts = pc.if_else(pc.equal(texts, ""), nothing[0], texts)
    texts = reunited(
        without_paths(
            name, texts.fill_null(pa.scalar(TEXT_DEFAULTS.get(name), texts.type))
        )
    )
    coded = texts.dictionary_encode()
    order = pc.sort_indices(coded.dictionary).to_numpy()
    # The smallest type that fits: 10 million rows have nine such columns.
    place = np.full(len(order) + 1, -1, np.min_scalar_type(-len(order) - 1))
    place[order] = np.arange(len(order))
    places = np.split(
        place[coded.indices.fill_null(-1).to_numpy()],
        np.cumsum([len(t) for _, t in parts]),
    )
    codes = [new[old] for new, (old, _) in zip(places, parts, strict=False)]
    return _joined(codes, np.int8), coded.dictionary.take(order)


def _possible(columns: Columns) -> np.ndarray:
    """The rows that can be requests. An impossible `end` or `latency` becomes one that was not logged."""
    last = int(np.datetime64(str(LAST_YEAR), "us").view(np.int64))
    limits = (
        ("end", last, _NO_TIME),
        ("latency", MAX_SECONDS, np.nan),
        ("prefix_tokens", MAX_TOKENS, np.nan),
    )
    for name, most, missing in limits:
        if name in columns:
            is_wrong = ((columns[name] < 0) | (columns[name] > most)) & (
                columns[name] != missing
            )
            if is_wrong.any():
                columns[name] = np.where(is_wrong, missing, columns[name])
    possible = (columns["time"] >= 0) & (columns["time"] <= last)
    for name in filter(columns.__contains__, (*TOKENS, "sums")):
        possible &= (columns[name] >= 0) & (columns[name] <= np.int64(MAX_TOKENS))
    return possible


def _pairs(key: np.ndarray, detail: np.ndarray) -> np.ndarray:
    """A number for each distinct pair. Most keys have one detail, and serve as the number unhashed."""
    detail = detail.astype(np.int64, copy=False)
    number = key.astype(np.int32)
    others = np.flatnonzero(detail != _least(key, detail)[key])
    if len(others):
        number[others] = (
            int(key.max())
            + 1
            + pd.factorize(detail[others] << 32 | key[others], sort=True)[0]
        )
    return number


def _numbered(start: np.ndarray, *outer: np.ndarray) -> np.ndarray:
    """Numbers things by their start, inside the `outer` numbering. Those with no request come last."""
    number = np.empty(len(start), np.int32)
    number[np.lexsort([start, *outer, start // _AFTER_ALL_TIMES])] = np.arange(
        len(start)
    )
    return number


def _least(group: np.ndarray, values: np.ndarray) -> np.ndarray:
    least = np.full(group.max(initial=-1) + 1, np.iinfo(np.int64).max)
    np.minimum.at(least, group, values)
    return least


def _order(
    columns: Columns,
    session: np.ndarray,
    chain: np.ndarray,
    keep: np.ndarray,
    is_total: np.ndarray,
) -> tuple[np.ndarray, Columns]:
    """The kept rows in the table's order, and their `session_no` and `chain_no`."""
    # Totals count as later than any request, and dropped rows as later still, so the numbers have no holes.
    start = _least(
        chain, columns["time"] + np.where(keep, is_total, 2) * _AFTER_ALL_TIMES
    )
    session_of = np.zeros(
        len(start), np.int32
    )  # an unused number starts last, and harms no session
    session_of[chain] = session
    session_nos = _numbered(_least(session_of, start))[session_of]
    chain_nos = _numbered(start, session_nos)
    rows = np.argsort(columns["time"])
    rows = rows if keep.all() else rows[keep[rows]]
    # A stable sort by chain, as one sort of plain integers: several times faster than lexsort.
    packed = np.sort(
        chain_nos[chain][rows].astype(np.int64) << 32 | np.arange(len(rows))
    )
    rows, chain_no = rows[packed & 0xFFFFFFFF], (packed >> 32).astype(np.int32)
    session_no, time = (
        session_nos[np.argsort(chain_nos)][chain_no],
        columns["time"][rows],
    )
    is_new = firsts(chain_no) | firsts(time)
    tied = np.flatnonzero(~(is_new & np.roll(is_new, -1)))
    ties = rows[tied]
    # A context grows, so the smaller one came first.
    keys = [
        columns["request"][ties],
        total(columns, INPUT, ties),
        columns["end"][ties],
        is_new[tied].cumsum(),
    ]
    rows[tied] = ties[np.lexsort(keys)]
    return rows, {"session_no": session_no, "chain_no": chain_no}


def _frame(
    columns: Columns, names: dict[str, pa.Array], rows: np.ndarray, numbers: Columns
) -> pd.DataFrame:
    def column(name: str) -> object:
        dtype = bool if name in FLAGS else np.int64
        if name in (*TOKENS, *FLAGS) and not (name in columns and columns[name].any()):
            return np.zeros(
                len(rows), dtype
            )  # which takes no memory until it is written to
        values = columns[name][rows]
        if name in names:
            used = np.zeros(len(names[name]) + 1, bool)
            used[values] = True
            place = np.r_[np.cumsum(used[:-1]) - 1, -1].astype(values.dtype)
            categories = pd.Index(names[name].filter(used[:-1]), dtype="str")
            return pd.Categorical.from_codes(place[values], categories, validate=False)
        if name in ("time", "end"):
            return pd.DatetimeIndex(
                values, dtype="datetime64[us, UTC]", copy=False
            ).array
        return (
            values
            if name in ("request", *NUMBER_LABELS)
            else values.astype(dtype, copy=False)
        )

    wanted = (*COLUMNS, *filter(columns.__contains__, LABELS))
    return pd.DataFrame(by_column(column, wanted) | numbers, copy=False)


def _bare_gaps(frames: Sequence[pd.DataFrame], first_session: int) -> pd.DataFrame:
    """Sessions never span files: two files may each have a session 1."""
    sessions, gaps = [], []
    for frame in sorted(
        filter(len, frames),
        key=lambda frame: frame["gap"].to_numpy(np.float64).tobytes(),
    ):
        session = pd.factorize(_stack_text([frame], "session")[0])[0]
        order = np.argsort(session, kind="stable")
        sessions.append((first_session + session[order]).astype(np.int32))
        gaps.append(frame["gap"].to_numpy(np.float64)[order])
        first_session += session.max() + 1
    return pd.DataFrame(
        {"session_no": _joined(sessions, np.int32), "gap": _joined(gaps, np.float64)}
    )
