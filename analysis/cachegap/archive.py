"""One Parquet file of requests, without content, that outlives the logs."""

import os
import secrets
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import msgspec
import numpy as np
import pandas as pd
from filelock import FileLock, Timeout

from cachegap.errors import InputError
from cachegap.formatting import listing, short
from cachegap.schema import COLUMNS, LABELS
from cachegap.table import Data, assemble, people, stored
from cachegap.table.assembly import gathered, settled
from cachegap.table.filing import filed, with_label
from cachegap.table.identity import row_hashes
from cachegap.table.pseudonyms import hidden, mapped, pseudonym
from cachegap.table.stacking import FRESH, STORED
from cachegap.table.stored import People

LOCK_WAIT_SECONDS = 600
# A row that agrees with a stored one in these is no news.
FACTS = {*COLUMNS, *LABELS, "sums"} - {"request", "stale", "weak_id", "named"}


@dataclass(frozen=True)
class Collected:
    """Counts of requests. `updated` also counts the totals that are new or changed."""

    added: int
    updated: int
    total: int


def collect(
    data: Data,
    path: str | Path,
    contributor: str | None = None,
    name: str | None = None,
) -> Collected:
    """Add the requests and totals to the archive at `path`, which may be new.

    `contributor` files one person's requests under that name's hash, and `name` under
    the name itself. The members of a team's file stay who they are. The archive is
    replaced whole or not at all.
    """
    if len(data.bare_gaps):
        files = listing(list(data.gap_files[:5])) if data.gap_files else "them"
        raise InputError(
            "Gap files cannot be archived: a gap has no time or identity. Leave out"
            f" {files}."
        )
    label = _label(contributor, name)
    with _opened(path) as (archive, held):
        incoming = _as_stored(data, data.names).assign(reading=FRESH)
        incoming.attrs = {"names": data.names}
        is_synthetic = bool(held["synthetic"].any())
        if len(held) and len(incoming) and is_synthetic != data.synthetic:
            raise InputError(
                f"Synthetic and real requests cannot share {path}. Name another file."
            )
        known = msgspec.convert(held.attrs, People)
        rows, known.names = gathered([held, incoming])
        del held, incoming
        before = rows[rows["reading"] == STORED]
        old_facts, old_requests = (
            row_hashes(before, FACTS),
            int((before["sums"] == 0).sum()),
        )
        del before

        rows = filed(rows, data, known, label)
        merged = settled(rows, known.names)
        del rows
        stored.write(
            archive,
            _as_stored(merged, known.names, is_synthetic or data.synthetic),
            known,
        )

    added = max(len(merged.requests) - old_requests, 0)
    facts = [row_hashes(table, FACTS) for table in (merged.requests, merged.totals)]
    changed = int((~pd.Index(np.concatenate(facts)).isin(old_facts)).sum())
    return Collected(added, max(changed - added, 0), len(merged.requests))


def withdraw(path: str | Path, name: str) -> None:
    """Take a name, readable or hashed, out of an archive. The requests stay.

    It does not come back from other archives that still have it.
    """
    with _opened(path) as (archive, held):
        known = msgspec.convert(held.attrs, People)
        rows, known.names = gathered([held])
        forms = {name.strip(), pseudonym(name.strip())} & set(
            rows["contributor"].unique()
        )
        if not forms:
            raise InputError(f"Nobody in {path} is called {short(name)!r}.")
        rows = with_label(rows, known, forms, f"p-{secrets.token_hex(8)}")
        data = settled(rows, known.names)
        stored.write(
            archive, _as_stored(data, known.names, bool(held["synthetic"].any())), known
        )


def _label(contributor: str | None, name: str | None) -> str | None:
    if contributor is not None and name is not None:
        raise InputError(
            "Choose --contributor, which is stored hashed, or --name, which is not."
        )
    given = name if contributor is None else contributor
    if given is None:
        return None
    if not given.strip() or people.is_unclaimed(given.strip()):
        raise InputError("--contributor and --name need a name.")
    return pseudonym(given.strip()) if name is None else given.strip()


@contextmanager
def _opened(path: str | Path) -> Iterator[tuple[Path, pd.DataFrame]]:
    """The archive's real path and its rows, while no other collector can change it."""
    # Through a link, so that the link stays and two names for it share a lock.
    path = Path(os.path.realpath(path))
    try:
        if path.exists() and not stored.is_archive(path):
            raise InputError(
                f"{path} exists and is not a cachegap archive, so it is left alone."
                " Name another file."
            )
        path.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(path.with_name(f".{path.name}.lock"), timeout=LOCK_WAIT_SECONDS):
            held = stored.read(path) if path.exists() else None
            yield path, _as_stored(assemble([]), {}) if held is None else held
    except Timeout:
        raise InputError(
            f"Another collector has held {path} for too long. Try again later."
        ) from None
    except OSError as error:
        raise InputError(
            f"Cannot write {path}: {error.strerror or error}. What it held is intact."
        ) from None


def _as_stored(
    data: Data, names: Mapping[str, str], synthetic: bool = False
) -> pd.DataFrame:
    """Requests and totals in one table, with ids for people and hashes for labels."""
    ids = people.ids_by_name(names)
    rows = data.requests.assign(sums=0)
    if len(data.totals):
        texts = dict.fromkeys(rows.select_dtypes("category"), "category")
        rows = pd.concat([rows, data.totals], ignore_index=True).astype(texts)
    records = data.records[~data.records.index.duplicated()]
    rows = rows.assign(
        contributor=mapped(rows["contributor"], lambda name: ids.get(name, name)),
        record=records.reindex(rows["request"], fill_value=0).to_numpy(np.uint64),
        synthetic=synthetic,
    )
    return hidden(rows.drop(columns=["session_no", "chain_no", "named"]))
