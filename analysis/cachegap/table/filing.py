"""Under whom `collect` files what it is given. Where that is unclear, it asks."""

import platform
from pathlib import Path

import pandas as pd

from cachegap.errors import InputError, Unclear
from cachegap.schema import AGENTS
from cachegap.table import people
from cachegap.table.data import Data
from cachegap.table.people import YOU, is_unclaimed, is_unnamed
from cachegap.table.pseudonyms import mapped, pseudonym
from cachegap.table.stacking import STORED
from cachegap.table.stored import People


def filed(
    rows: pd.DataFrame, data: Data, known: People, label: str | None
) -> pd.DataFrame:
    """The stored rows and those of `data`, each under a person. Updates `known`.

    `label` is the name that the user gave, readable or hashed, or a person's id.
    """
    if label and is_unnamed(label):
        label = known.name(label)
    stored = set(rows.loc[rows["reading"] == STORED, "contributor"].unique())
    persons = {name: _as_id(name) for name in data.individuals if is_unclaimed(name)}
    persons |= people.continued(rows, people.holders(rows))
    meant = set()
    if YOU in persons:
        persons[YOU] = _whose_logs(rows, data.paths, known, label)
        meant = {persons[YOU]}
        if label:  # the user has said whose they are, whoever held them before
            rows = _moved(rows, {YOU}, persons[YOU])
    rows = people.claimed(rows, persons)
    if not label:
        return rows

    ids = people.ids_by_name(data.names)
    individuals = {
        persons.get(name) or known.name(pseudonym(ids.get(name, name)))
        for name in data.individuals - {YOU}
    }
    meant |= individuals - stored
    given = set(rows.loc[rows["reading"] != STORED, "contributor"].unique())
    forms = {name for name in stored | given if pseudonym(name) == pseudonym(label)}
    if given and not meant and not given & forms:
        if len(individuals) != 1:
            raise InputError(
                "A name is for one person, but the data is a team's. Collect that"
                " person's own logs or archive with the name, or this data without it."
            )
        meant = individuals
    return with_label(rows, known, meant | forms, label)


def with_label(
    rows: pd.DataFrame, known: People, old: set[str], label: str
) -> pd.DataFrame:
    """The rows, with the people in `old` as one person. Updates `known`."""
    without_name = {person: person for person in old - set(known.names.values())}
    known.names = people.with_name(known.names | without_name, old, label)
    return _moved(rows, old, label)


def _moved(rows: pd.DataFrame, old: set[str], new: str) -> pd.DataFrame:
    return rows.assign(
        contributor=mapped(
            rows["contributor"], lambda name: new if name in old else name
        )
    )


def _as_id(stand_in: str) -> str:
    return stand_in.replace("u-", "p-")


def _whose_logs(
    rows: pd.DataFrame, paths: tuple[Path, ...] | None, known: People, label: str | None
) -> str:
    """The person of the rows that name nobody. `known` learns where their logs lie."""
    logs = rows[rows["contributor"] == YOU]
    homes = sorted({_home(path) for path in paths or [Path.home()]})
    is_own_home = paths is not None and homes == [Path.home().resolve()]
    is_a_home = logs["tool"].isin(AGENTS).any() and all(map(Path.is_dir, homes))

    def mark(person: str) -> str:
        """A hash of this place, which only someone with the person's id could guess."""
        return pseudonym(f"{person} {platform.node()} {list(map(str, homes))}")

    residents = [id_ for hashed, id_ in known.places.items() if hashed == mark(id_)]
    resident = known.name(residents[0]) if residents and paths is not None else None
    holder = people.continued(rows, people.holders(rows)).get(YOU)
    # A session may have been copied to another person's home, so that proves nothing.
    is_another_home = is_a_home and not is_own_home and bool(known.places)
    owner, newcomer = known.name(known.owner), _as_id(people.stand_in(logs))
    # A new name for one of a person's places must not rename those of the others.
    places = [known.name(id_) for id_ in known.places.values()]
    lives_elsewhere = places.count(holder or "") > (holder == resident)
    if label and holder and lives_elsewhere and _has_other_rows(rows, holder, logs):
        holder = resident = None
    if holder and (holder == resident or not is_another_home):
        person = holder
    elif resident and (not label or (is_a_home and is_unnamed(resident))):
        person = resident
    elif label:
        person = label if label in known.names.values() else newcomer
    elif not owner:
        person = newcomer
    elif paths is None or (not is_a_home and is_unnamed(owner)):
        person = owner  # one more table, for an archive that names nobody
    elif is_own_home and not known.places:
        person = owner  # of an archive from before places were kept
    else:
        question = (
            "The archive has not had logs from this place, so whose are they? If they"
            " are of the person whom it last collected, add --contributor"
            f" {known.owner}. If they are someone else's, give them a --name, or let"
            " them be a new person without one."
        )
        raise Unclear([question], ["--contributor", newcomer])
    known.owner = people.ids_by_name(known.names).get(person, person)
    if paths is not None and (is_a_home or label):
        for earlier in residents:
            del known.places[mark(earlier)]
        known.places[mark(known.owner)] = known.owner
    return person


def _has_other_rows(rows: pd.DataFrame, person: str, logs: pd.DataFrame) -> bool:
    own = rows.loc[rows["contributor"] == person, "request"]
    return not own.isin(logs["request"]).all()


def _home(path: Path) -> Path:
    """The path, or the user's home if it lies in a hidden folder there, as logs do."""
    path, home = path.expanduser().resolve(), Path.home().resolve()
    is_hidden = path.is_relative_to(home) and str(path.relative_to(home)).startswith(
        "."
    )
    return home if is_hidden else path
