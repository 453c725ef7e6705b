"""What reading gives: the request table, and the facts about where it came from."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

import pandas as pd


@dataclass(frozen=True)
class Source:
    """What the files of one format gave. For gap files, `requests` counts gaps."""

    format: str
    files: int
    requests: int
    since: pd.Timestamp | None
    until: pd.Timestamp | None


def no_gaps() -> pd.DataFrame:
    return pd.DataFrame({"session_no": pd.Series(dtype="int32"), "gap": []})


@dataclass(frozen=True, eq=False)
class Data:
    """Everything that was read.

    `requests` has the text columns as categories, `request` as a 64-bit hash, `time`
    and `end` (NaT if not logged) as `datetime64[us, UTC]`, tokens as int64 (all zero
    if not logged), the flags, and whichever labels the input had. `session_no` numbers
    the sessions from 0 in order of their start, and `chain_no` the chains; rows are
    sorted by both, then by `time`.

    `totals` has the same columns, for tokens that are known only by session or by
    period, and `sums`, the number of requests that a row adds up. `bare_gaps` holds
    gap files: `session_no` and `gap` (s). `sources` says what each format gave.
    `shareable` marks what `privacy.shareable` returns. The other fields serve
    `archive.collect`.
    """

    requests: pd.DataFrame
    totals: pd.DataFrame
    bare_gaps: pd.DataFrame = field(default_factory=no_gaps)
    skipped_lines: int = 0
    warnings: tuple[str, ...] = ()
    synthetic: bool = False
    gap_files: tuple[str, ...] = ()
    # The contributors who came in files of their own, and not only in a team's.
    individuals: frozenset[str] = frozenset()
    shareable: bool = False
    sources: tuple[Source, ...] = ()
    # The name that each person's id stands for, in the archives that were read.
    names: Mapping[str, str] = field(default_factory=dict)
    # The hash of each row as it was written, by `request`, where there is one.
    records: pd.Series = field(default_factory=lambda: pd.Series(dtype="uint64"))
    # What the user asked to read: empty for their own logs, and None for DataFrames.
    paths: tuple[Path, ...] | None = None
