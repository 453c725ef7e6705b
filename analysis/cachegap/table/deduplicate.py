"""Counting a request once when several files, sessions or archives hold it."""

import numpy as np

from cachegap.arrays import firsts, repeated
from cachegap.schema import INPUT, TEXT_DEFAULTS, TEXT_LABELS, TOKENS
from cachegap.table.columns import Columns, in_runs, overwrite, total
from cachegap.table.hashing import fingerprint
from cachegap.table.pseudonyms import is_unnamed

_USAGE = (*TOKENS, "sums", "output_partial", "end")
# What a turn without tokens hands on to the call that replaces it.
_SEEN_BY_TURNS = ("reset", "events", "agent_version")


def same_people(columns: Columns, copies: np.ndarray, names: list[str]) -> np.ndarray:
    """For each contributor, the one who they are: an unnamed one is whoever else has their requests."""
    by_standing = sorted(
        range(len(names)),
        key=lambda n: (is_unnamed(names[n]), names[n] == TEXT_DEFAULTS["contributor"]),
    )
    rank = np.argsort(by_standing)
    who = rank[columns["contributor"][copies]]
    best = in_runs(who, firsts(columns["request"][copies]), np.minimum)
    person = np.arange(len(names))
    for pair in np.unique((best * len(names) + who)[who != best]):
        kept, other = sorted(person[list(divmod(pair, len(names)))])
        if is_unnamed(names[by_standing[other]]):
            person[person == other] = kept
    return np.array(by_standing, columns["contributor"].dtype)[person[rank]]


def _continuation_rank(
    chain: np.ndarray, time: np.ndarray, contested: np.ndarray
) -> np.ndarray:
    """Chains in the order of their times, compared one by one: after a shared history, the first to go on."""
    rows = np.flatnonzero(np.isin(chain, contested))
    rows = rows[np.lexsort([time[rows], chain[rows]])]
    histories = {
        chain[part[0]]: np.unique(time[part]).astype(">u8").tobytes() + b"\xff"
        for part in np.split(rows, np.flatnonzero(firsts(chain[rows])))[1:]
    }
    rank = np.zeros(chain.max() + 1, np.int64)
    rank[sorted(histories, key=histories.__getitem__)] = np.arange(len(histories))
    return rank


def count_once(
    columns: Columns, copies: np.ndarray, chain: np.ndarray, main: int
) -> np.ndarray:
    """Which rows to keep. A kept row is the best placed copy, and gets the counts of the fullest one."""
    keep = np.ones(len(chain), bool)
    content = fingerprint(
        ((name, values[copies]) for name, values in columns.items()), len(copies)
    )
    # Most copies are exact, and need none of the sorting below.
    is_new = firsts(content)
    keep[copies[~is_new]] = False
    copies, content = copies[is_new], content[is_new]
    differing = repeated(columns["request"][copies])
    rows, content = copies[differing], content[differing]
    if not len(rows):
        return keep

    request, time, inputs = (
        columns["request"][rows],
        columns["time"][rows],
        total(columns, INPUT, rows),
    )
    is_first = firsts(request)
    group = np.cumsum(is_first) - 1
    is_split = np.bincount(group, chain[rows] != chain[rows][is_first][group]) > 0
    rank = _continuation_rank(
        chain, columns["time"], np.unique(chain[rows][is_split[group]])
    )
    unlabelled = sum(
        (columns[name][rows] < 0 for name in TEXT_LABELS if name in columns), 0 * inputs
    )
    partial, stale, weak, secondhand = (
        total(columns, (name,), rows)
        for name in ("output_partial", "stale", "weak_id", "secondhand")
    )
    # Version 1 missed some counts and summed others, so a complete new reading beats a fuller old one.
    is_outdated = stale * (in_runs(partial, is_first, np.maximum) == 0)
    # np.lexsort takes the deciding key last.
    completeness = [
        content,
        unlabelled,
        -total(columns, ("reset", "ping", "named"), rows),
        time,
        ~columns["end"][rows],
        -inputs,
        partial,
        -total(columns, ("output",), rows),
        is_outdated,
    ]
    fullest = np.lexsort([*completeness, secondhand, group])[is_first]
    place = [rank[chain[rows]], columns["chain"][rows] != main]
    placed = np.lexsort([*completeness, *place, stale, weak, secondhand, group])[
        is_first
    ]
    keep[rows] = False
    keep[rows[placed]] = True
    if (placed != fullest).any():
        for name in filter(columns.__contains__, _USAGE):
            overwrite(columns, name, rows[placed], columns[name][rows[fullest]])
    return keep


def give_way(
    columns: Columns, rows: np.ndarray, session: np.ndarray, keep: np.ndarray
) -> None:
    """Among `rows`, lets the calls with tokens replace the totals and the bare turns that tell of them."""
    is_total, has_tokens = (
        total(columns, ("sums",), rows) > 0,
        total(columns, TOKENS, rows) > 0,
    )
    is_vague = is_total | (~has_tokens & (total(columns, ("secondhand",), rows) > 0))
    chosen = np.flatnonzero(
        (is_vague | has_tokens) & np.isin(session[rows], session[rows[is_vague]])
    )
    chosen = chosen[np.argsort(session[rows[chosen]], kind="stable")]
    rows, is_total, is_call = rows[chosen], is_total[chosen], ~is_vague[chosen]
    mixed = np.isin(
        session[rows], np.intersect1d(session[rows[is_call]], session[rows[~is_call]])
    )
    if not mixed.any():
        return
    for name in filter(columns.__contains__, (*_USAGE, *_SEEN_BY_TURNS)):
        columns[name] = columns[name].copy()  # it may be the caller's
    time, end = columns["time"], np.maximum(columns["end"], columns["time"])
    for part in np.split(
        np.flatnonzero(mixed), np.flatnonzero(firsts(session[rows[mixed]]))
    )[1:]:
        calls, totals, turns = (
            rows[part[kind[part]]] for kind in (is_call, is_total, ~is_call & ~is_total)
        )
        covered = turns[end[turns] > time[calls].min()]
        keep[covered] = False
        for turn in covered:
            later = calls[
                (columns["chain"][calls] == columns["chain"][turn])
                & (end[calls] > time[turn])
            ]
            call = later[np.argsort(time[later])[:1]]
            for name in filter(columns.__contains__, _SEEN_BY_TURNS):
                columns[name][call] = np.maximum(
                    columns[name][call], columns[name][turn]
                )
        ends = columns["end"][totals]
        for shutdown in np.unique(ends):
            run = totals[ends == shutdown]
            within = calls[(time[calls] < shutdown) & (end[calls] >= time[run].min())]
            if shutdown < 0 or len(within) >= columns["sums"][run].sum():
                keep[run] = False
            elif len(within):
                _subtract(columns, run, within)
                keep[run] = columns["sums"][run] > 0


def _subtract(columns: Columns, totals: np.ndarray, calls: np.ndarray) -> None:
    """What is left of the totals ends where the calls begin, so that an archive never loses them twice."""
    columns["end"][totals] = columns["time"][calls].min()
    for row in totals:
        own = calls[columns["model"][calls] == columns["model"][row]]
        columns["sums"][row] = max(int(columns["sums"][row]) - len(own), 0)
        for name in filter(columns.__contains__, TOKENS):
            columns[name][row] = max(
                int(columns[name][row]) - int(columns[name][own].sum()), 0
            )
