"""Whose requests they are.

An archive's rows hold a person's id, and its `names` say what an id stands for: a
readable name, the hash of a name ("h-"), or an id ("p-") if the name was withdrawn.
The table shows that name, so ids with the same name are one person.

Logs name nobody. Until an archive claims them they are "you", or a stand-in ("u-").
"""

from collections.abc import Iterable, Mapping

import pandas as pd

from cachegap.schema import TEXT_DEFAULTS
from cachegap.table.pseudonyms import is_pseudonym, mapped, pseudonym

YOU = TEXT_DEFAULTS["contributor"]


def stand_in(frame: pd.DataFrame) -> str:
    """An id for the person of some logs, which only those logs could give away."""
    hashes = pd.util.hash_pandas_object(
        frame.filter(["request", "time"]), index=False, categorize=False
    )
    return pseudonym(str(hashes.to_numpy().sum()), "u")


def is_unclaimed(person: str) -> bool:
    return person == YOU or is_pseudonym(person, "u")


def is_unnamed(person: str) -> bool:
    return is_unclaimed(person) or is_pseudonym(person, "p")


def merged_names(archives: Iterable[Mapping[str, str]]) -> dict[str, str]:
    """Where archives disagree, the more private name holds, or else the later one."""

    def privacy(name: str) -> tuple[bool, bool]:
        return is_unnamed(name), is_pseudonym(name)

    names: dict[str, str] = {}
    for later in archives:
        earlier, names = names, names | dict(later)
        for person in sorted(earlier.keys() & later.keys()):
            rivals = (later[person], earlier[person])
            names = with_name(names, rivals, max(rivals, key=privacy))
    return names


def with_name(names: Mapping[str, str], old: Iterable[str], new: str) -> dict[str, str]:
    old = set(old)
    return {person: new if name in old else name for person, name in names.items()}


def ids_by_name(names: Mapping[str, str]) -> dict[str, str]:
    """One id for each name, and a random one ("p-") before a hash."""
    return {
        name: name if is_unnamed(name) else person
        for person, name in sorted(names.items())
    }


def holders(rows: pd.DataFrame) -> pd.Series:
    """For each unclaimed row whose request is also somebody's, that person."""
    people = rows["contributor"]
    is_open = people.isin(list(filter(is_unclaimed, people.cat.categories)))
    if is_open.all() or not is_open.any():
        return people[:0]
    requests = rows["request"][is_open]
    held = rows.loc[~is_open, ["request", "contributor"]]
    held = held[held["request"].isin(requests)].sort_values("contributor")
    holder = held.drop_duplicates("request").set_index("request")["contributor"]
    return holder.reindex(requests).set_axis(requests.index).dropna()


def continued(rows: pd.DataFrame, holder: pd.Series) -> dict[str, str]:
    """For each set of logs that was collected before, the person it was filed under.

    Each person is continued by one set at most, so no two homes are ever merged.
    """
    pairs = pd.DataFrame({"logs": rows["contributor"][holder.index], "person": holder})
    overlaps = pairs.groupby(["logs", "person"]).size()
    pairs = overlaps.sort_values(ascending=False, kind="stable").reset_index()
    pairs = pairs.drop_duplicates("logs").drop_duplicates("person")
    return dict(zip(pairs["logs"], pairs["person"], strict=True))


def claimed(rows: pd.DataFrame, given: Mapping[str, str] | None = None) -> pd.DataFrame:
    """The rows, with logs under the person who is `given`, or whom they continue.

    A request that is already somebody's stays theirs.
    """
    holder = holders(rows)
    persons = continued(rows, holder) | dict(given or {})
    if not persons:
        return rows
    people = mapped(rows["contributor"], lambda name: persons.get(name, name))
    rows = rows.assign(contributor=people)
    rows.loc[holder.index, "contributor"] = holder.astype("str")
    return rows
