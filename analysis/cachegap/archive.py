"""One Parquet file of requests, without content, that outlives the logs."""

import itertools
import os
import shutil
import sys
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from filelock import FileLock, Timeout

from cachegap import formatting
from cachegap.arrays import firsts
from cachegap.errors import InputError
from cachegap.schema import (
    ARCHIVE_KEY,
    ARCHIVE_VERSION,
    COLUMNS,
    LABELS,
    TEXT_DEFAULTS,
    TOOLS,
)
from cachegap.sources import tables
from cachegap.table import Data, assemble
from cachegap.table.identity import row_hashes
from cachegap.table.pseudonyms import hidden, is_unnamed, pseudonym

LOCK_WAIT_SECONDS = 600
# The contributor under whom this archive files local logs.
_OWNER_KEY = b"cachegap.owner"
_YOU = TEXT_DEFAULTS["contributor"]
_ROW_GROUP = 1 << 20
# A row that agrees with the stored one in these is no news.
_FACTS = [name for name in (*COLUMNS, *LABELS, "sums") if name != "stale"]


@dataclass(frozen=True)
class Collected:
    """Counts of requests. `updated` also counts the session totals that are new or changed."""

    added: int
    updated: int
    total: int


def collect(
    data: Data,
    path: str | Path,
    contributor: str | None = None,
    name: str | None = None,
) -> Collected:
    """Add the requests and session totals to the archive at `path`, which is created if need be.

    `contributor` files one person's requests under that name's hash, and `name` under the name itself.
    The members of a team's file stay who they are. The archive is replaced whole or not at all.
    """
    if len(data.bare_gaps):
        named = (
            formatting.listing(list(data.gap_files[:5])) if data.gap_files else "them"
        )
        raise InputError(
            "Gap files cannot be archived: a gap has no time or identity. Leave out"
            f" {named}."
        )
    if contributor is not None and name is not None:
        raise InputError(
            "Choose --contributor, which is stored hashed, or --name, which is not."
        )
    given = name if contributor is None else contributor
    if given is not None and not given.strip():
        raise InputError("--contributor and --name need a name.")
    # Through a link, so that the link stays and two names for one archive share a lock.
    path = Path(os.path.realpath(path))
    try:
        _owner(path)  # refuses another file before anything is made beside it
        path.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(path.with_name(f".{path.name}.lock"), timeout=LOCK_WAIT_SECONDS):
            return _merge(
                data, path, given and given.strip(), readable=name is not None
            )
    except Timeout:
        raise InputError(
            f"Another collector has held {path} for too long. Try again later."
        ) from None
    except OSError as error:
        raise InputError(
            f"Cannot write {path}: {error.strerror or error}. What it held is intact."
        ) from None


def _owner(path: Path) -> str:
    """Empty if the archive has no local logs yet."""
    if not path.exists():
        return ""
    try:
        marks = (pq.read_metadata(path).metadata if path.is_file() else None) or {}
    except (pa.ArrowException, OSError):
        with path.open("rb") as file:
            if file.read(4) == b"PAR1":
                raise InputError(
                    f"{path} is a damaged archive or Parquet file, perhaps cut short,"
                    " so it is left alone. Restore it from a backup, or name another"
                    " file."
                ) from None
        marks = {}
    if ARCHIVE_KEY not in marks:
        raise InputError(
            f"{path} exists and is not a cachegap archive, so it is left alone. Name"
            " another file."
        )
    return marks.get(_OWNER_KEY, b"").decode(errors="replace")


def _merge(data: Data, path: Path, name: str | None, readable: bool) -> Collected:
    owner = _owner(path)
    stored = tables.read(path).requests if path.exists() else None
    held = assemble([] if stored is None else [stored])
    del stored
    before, incoming = _frames(held), _frames(data)
    if before and incoming and held.synthetic != data.synthetic:
        raise InputError(
            f"Synthetic and real requests cannot share {path}. Name another file."
        )
    local = _ids(
        [frame.loc[frame["contributor"] == _YOU, ["request"]] for frame in incoming]
    )
    if name:
        people = _to_be_named(data, held, name)
        theirs = _ids(
            [
                frame.loc[frame["contributor"].isin(people), ["request"]]
                for frame in incoming
            ]
        )
        stored_as = name if readable else pseudonym(name)
        incoming = [
            _renamed(frame, frame["contributor"].isin(people), stored_as, readable)
            for frame in incoming
        ]
        before = [
            _renamed(frame, _following(frame, theirs, name), stored_as, readable)
            for frame in before
        ]
    elif len(local) and not local.isin(_ids(before)).any():
        # With requests in common, `assemble` finds out who this is. A first request is unique to its
        # maker, as a user or host name is not, and gives nothing away.
        owner = owner or pseudonym(str(local[0]), "p")
        incoming = [
            _renamed(frame, frame["contributor"].eq(_YOU), owner) for frame in incoming
        ]
    incoming = [_news(hidden(frame, TOOLS), held.requests) for frame in incoming]
    merged = assemble(before + incoming)
    del before, incoming
    if len(local):
        rows = (
            frame["contributor"][frame["request"] == local[0]]
            for frame in _frames(merged)
        )
        owner = next((str(row.iloc[0]) for row in rows if len(row)), owner)

    added = max(len(merged.requests) - len(held.requests), 0)
    changed = sum(
        int((~pd.Index(row_hashes(new, _FACTS)).isin(row_hashes(old, _FACTS))).sum())
        for new, old in ((merged.requests, held.requests), (merged.totals, held.totals))
    )
    if changed or not path.exists():
        _write(path, merged, owner, held.synthetic or data.synthetic)
    return Collected(added, changed - added, len(merged.requests))


def _frames(data: Data) -> list[pd.DataFrame]:
    return [frame for frame in (data.requests, data.totals) if len(frame)]


def _news(frame: pd.DataFrame, held: pd.DataFrame) -> pd.DataFrame:
    """Without exact repeats, which would double the memory. One in each chain stays, to show whose it is."""
    names = [name for name in _FACTS if name != "contributor"]
    is_repeat = pd.Index(row_hashes(frame, names)).isin(row_hashes(held, names))
    repeats = np.flatnonzero(is_repeat)
    is_repeat[repeats[firsts(frame["chain_no"].to_numpy()[repeats])]] = False
    return frame[~is_repeat] if is_repeat.any() else frame


def _ids(frames: list[pd.DataFrame]) -> pd.Index:
    return pd.Index(
        np.concatenate(
            [np.zeros(0, np.uint64), *(frame["request"] for frame in frames)]
        )
    )


def _to_be_named(data: Data, held: Data, name: str) -> list[str]:
    """Whom a name is meant for: those with files of their own, and of those any who are new here."""
    known, given = _people(held), _people(data)
    meant = [
        each
        for each in data.individuals
        if pseudonym(each) not in known - {pseudonym(name)}
    ]
    if meant or pseudonym(name) in given or not given:
        return meant
    if len(data.individuals) != 1:
        raise InputError(
            "A name is for one person, but the data is a team's. Collect that person's"
            " own logs or archive with the name, or collect this data without it."
        )
    return list(data.individuals)


def _people(data: Data) -> set[str]:
    return {
        pseudonym(each)
        for frame in _frames(data)
        for each in frame["contributor"].cat.categories
    }


def _following(frame: pd.DataFrame, requests: pd.Index, name: str) -> "pd.Series[bool]":
    """The stored rows that follow `requests` to a name: whole sessions, so that no chain is split.

    Unnamed contributors follow entirely, since they were one person, and so does the name in either form.
    """
    shared = frame.loc[frame["request"].isin(requests), ["contributor", "session_no"]]
    people = [
        *filter(is_unnamed, shared["contributor"].unique()),
        name,
        pseudonym(name),
    ]
    return frame["session_no"].isin(shared["session_no"]) | frame["contributor"].isin(
        people
    )


def _renamed(
    frame: pd.DataFrame, rows: "pd.Series[bool]", name: str, readable: bool = False
) -> pd.DataFrame:
    names = frame["contributor"]
    names = names.cat.set_categories(names.cat.categories.union([name])).mask(
        rows, name
    )
    # A readable name that lingered as a category would be restored in place of its hash.
    return frame.assign(
        contributor=names.cat.remove_unused_categories(),
        named=frame["named"].mask(rows, readable),
    )


def _row_groups(data: Data, is_synthetic: bool) -> Iterator[pa.Table]:
    """With plain text columns, which every Parquet reader takes. There is always a first one."""
    columns = [
        *COLUMNS,
        *filter(data.requests.__contains__, LABELS),
        "sums",
        "synthetic",
    ]
    for frame in _frames(data) or [data.requests]:
        for first in range(0, max(len(frame), 1), _ROW_GROUP):
            rows = frame.iloc[first : first + _ROW_GROUP]
            rows = rows.assign(
                sums=rows.get("sums", np.int64(0)), synthetic=is_synthetic
            )
            arrays = [pa.array(rows[name]) for name in columns]
            yield pa.table(
                [
                    a.cast(pa.string()) if pa.types.is_dictionary(a.type) else a
                    for a in arrays
                ],
                columns,
            )


def _write(path: Path, data: Data, owner: str, is_synthetic: bool) -> None:
    # One name will do under the lock, and the next run then clears what a killed one left.
    draft = path.with_name(f".{path.name}.draft")
    groups = _row_groups(data, is_synthetic)
    first = next(groups)
    schema = first.schema.with_metadata(
        {ARCHIVE_KEY: str(ARCHIVE_VERSION), _OWNER_KEY: owner and pseudonym(owner)}
    )
    try:
        draft.unlink(missing_ok=True)
        with draft.open("xb") as file:
            if path.exists():
                shutil.copymode(path, draft)
            with pq.ParquetWriter(
                file, schema, compression="zstd", write_page_checksum=True
            ) as writer:
                for group in itertools.chain([first], groups):
                    writer.write_table(group)
            file.flush()
            _flush_to_disk(file.fileno())
        _replace(draft, path)
    finally:
        draft.unlink(missing_ok=True)


def _flush_to_disk(descriptor: int) -> None:
    os.fsync(descriptor)
    if sys.platform == "darwin":  # where fsync stops at the drive's own cache
        import fcntl

        with suppress(OSError):  # network volumes have no such call
            fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)


def _replace(draft: Path, path: Path) -> None:
    """Windows refuses while a reader or a virus scanner has the file open."""
    for pause in (0.05, 0.2, 0.5, 1, 2):
        with suppress(PermissionError):
            return os.replace(draft, path)
        time.sleep(pause)
    return os.replace(draft, path)
