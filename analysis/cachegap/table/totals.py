"""Totals beside requests and other totals: what they repeat, and what is unclear."""

import re
from functools import partial

import pandas as pd

from cachegap.errors import InputError
from cachegap.formatting import short
from cachegap.schema import TEXT_DEFAULTS, TOKENS
from cachegap.table.identity import SUBJECT_BITS
from cachegap.table.pseudonyms import mapped

SESSION = ["contributor", "tool", "session"]
HALF_A_DAY = pd.Timedelta(hours=12)
_HOST_OR_DATE = re.compile(r".*/|-(\d{4}-?\d\d-?\d\d|latest)$")


def without_repeats_in_sessions(rows: pd.DataFrame) -> pd.DataFrame:
    """Lets a session's calls replace the totals and the bare turns that tell of them.

    Copilot logs turns without tokens and a total at each shutdown, and has the tokens
    of single calls elsewhere, perhaps for only the later part of a session.
    """
    is_total, has_tokens = rows["sums"] > 0, rows["input"] + rows["output"] > 0
    is_turn = rows["secondhand"] & ~has_tokens & ~is_total
    is_call = has_tokens & ~is_total
    vague = rows.loc[is_total | is_turn, "session"]
    vague = vague[vague != TEXT_DEFAULTS["session"]]
    if vague.empty:
        return rows
    mixed = rows.loc[is_call & rows["session"].isin(vague), "session"]
    parts = rows[rows["session"].isin(mixed)].sort_values("time")
    parts["until"] = parts[["time", "end"]].max(axis=1)

    rows, repeats = rows.copy(), []
    for _, session in parts.groupby(SESSION):
        calls, turns, totals = (
            session[kind[session.index]] for kind in (is_call, is_turn, is_total)
        )
        if calls.empty:
            continue
        covered = turns[turns["until"] > calls["time"].min()]
        _hand_on(rows, covered, calls)
        repeats += list(covered.index)
        for _, run in totals.groupby("end", dropna=False):
            repeats += _subtract(rows, run, calls)
    return rows.drop(repeats)


def _hand_on(rows: pd.DataFrame, turns: pd.DataFrame, calls: pd.DataFrame) -> None:
    """Gives what only a turn has seen to the next call of its chain to end."""
    ends = calls[["chain", "until"]].reset_index(names="call").sort_values("until")
    heirs = pd.merge_asof(
        turns,
        ends,
        left_on="time",
        right_on="until",
        by="chain",
        direction="forward",
        allow_exact_matches=False,
    )
    heirs = heirs.dropna(subset="call").astype({"call": int}).set_index("call")
    rows.loc[heirs.index[heirs["reset"]], "reset"] = True
    for name in rows.columns.intersection(["events", "agent_version"]):
        seen = heirs[name].dropna().groupby("call").last()
        rows.loc[seen.index, name] = seen


def _subtract(rows: pd.DataFrame, run: pd.DataFrame, calls: pd.DataFrame) -> list[int]:
    """Takes calls off the totals of one shutdown. Returns those with nothing left."""
    shutdown = run["end"].max()
    calls = calls[(calls["time"] < shutdown) & (calls["until"] >= run["time"].min())]
    if pd.isna(shutdown) or len(calls) >= run["sums"].sum():
        return list(run.index)
    if calls.empty:
        return []
    counts = [*TOKENS, "input", "sums"]
    by_model = calls.assign(sums=1).groupby("model", observed=False)[counts].sum()
    left = (run[counts] - by_model.loc[run["model"]].to_numpy()).clip(lower=0)
    rows.loc[run.index, counts] = left
    # What is left ends where the calls begin, so that they never come off twice.
    rows.loc[run.index, "end"] = calls["time"].min()
    return list(left.index[left["sums"] == 0])


def without_outdated_totals(rows: pd.DataFrame) -> pd.DataFrame:
    """Drops the totals that another export carries on or corrects.

    Two exports may give different counts for the same period, model and group. That
    is settled only if they are plainly of one account.
    """
    totals = rows[rows["sums"] > 0]
    totals = totals.assign(
        person=_people(rows)[totals.index],
        subject=totals["request"].to_numpy() & SUBJECT_BITS,
        last=totals.groupby("file")["time"].transform("max"),
    )
    subject = ["person", "subject", "model", "time"]
    rivals = totals[totals.duplicated(subject, keep=False)]
    if rivals.empty:
        return rows
    rivals = rivals.sort_values(["reading", "last", "input"])
    is_alike = rivals.duplicated([*subject, "request"], keep=False)
    is_alike &= rivals["input"] > 0  # any two accounts agree on an idle day
    is_confirmed = rivals["file"].isin(rivals.loc[is_alike, "file"])

    outdated = []
    for _, versions in rivals.assign(is_confirmed=is_confirmed).groupby(subject):
        current, *others = (row for _, row in versions.iterrows())
        for row in others:
            loser, current = _older_and_newer(current, row)
            if loser["request"] != current["request"]:
                outdated.append(loser.name)
    return rows.drop(outdated)


def _older_and_newer(one: pd.Series, other: pd.Series) -> tuple[pd.Series, pd.Series]:
    """Two totals of one subject, of which `other` was read no earlier than `one`."""
    if one["request"] == other["request"]:
        return one, other
    # Exports that agree on some other total are of one account.
    agree = one["is_confirmed"] and other["is_confirmed"]
    for old, new in ((one, other), (other, one)):
        was_unfinished = old["time"] == old["last"]
        has_grown = new["input"] > old["input"] and new["output"] >= old["output"]
        if was_unfinished and has_grown and (agree or new["last"] > old["last"]):
            return old, new
    if agree and other["reading"] > one["reading"]:
        return one, other
    raise _overlap(one, "two exports give different totals")


def refuse_overlaps(rows: pd.DataFrame) -> None:
    """Raises if a period's total may count what another file counts too."""
    is_total = (rows["sums"] > 0) & (rows["session"] == TEXT_DEFAULTS["session"])
    if not is_total.any() or rows["file"].nunique() == 1:
        return
    spans = rows[["file", "model", "chain", "time"]].assign(person=_people(rows))
    # An export and a log may spell one model in two ways.
    spans["model"] = mapped(rows["model"], partial(_HOST_OR_DATE.sub, ""))
    spans["has_model"] = rows["model"] != TEXT_DEFAULTS["model"]
    # A whole day is stamped at noon, which is on the same date nearly everywhere.
    midnight = rows["time"].dt.normalize()
    is_short = rows["end"] - rows["time"] < HALF_A_DAY
    is_day = is_total & (rows["time"] == midnight + HALF_A_DAY) & ~is_short
    spans["time"] = rows["time"].mask(is_day, midnight)
    spans["end"] = rows["end"].fillna(
        rows["time"].mask(is_day, midnight + 2 * HALF_A_DAY)
    )
    spans = spans.sort_values("time")
    totals = spans[is_total[spans.index]].drop_duplicates()
    requests = spans[(~is_total & (rows["input"] > 0))[spans.index]]
    shared = ["person", "model"] if totals["has_model"].all() else ["person"]

    for file, periods in totals.groupby("file"):
        inside = _starting_within(periods, requests[requests["file"] != file], shared)
        if len(inside):
            raise _overlap(inside.iloc[0], "there are both a total and single requests")
        inside = _starting_within(periods, totals[totals["file"] != file], shared)
        for name in ("chain", "has_model", "end"):
            unlike = inside[inside[name] != inside[f"{name}_total"]]
            if len(unlike):
                raise _overlap(unlike.iloc[0], "two exports are grouped differently")


def _starting_within(
    periods: pd.DataFrame, spans: pd.DataFrame, shared: list[str]
) -> pd.DataFrame:
    pairs = pd.merge_asof(spans, periods, on="time", by=shared, suffixes=("", "_total"))
    return pairs[pairs["time"] < pairs["end_total"]]


def _people(rows: pd.DataFrame) -> pd.Series:
    """A number for each person. Rows that name nobody could be anybody's."""
    names_nobody = (rows["contributor"] == TEXT_DEFAULTS["contributor"]).any()
    return pd.Series(0, rows.index) if names_nobody else rows["contributor"].cat.codes


def _overlap(row: pd.Series, problem: str) -> InputError:
    return InputError(
        f"For {short(row['model'])} on {row['time']:%Y-%m-%d}, {problem}, so the same"
        " usage may count twice. If it is the same, read only one of the files. If"
        " they are different accounts, collect each under a name of its own, and read"
        " the archive:\n  cachegap collect FILE -o accounts.parquet --contributor NAME"
    )
