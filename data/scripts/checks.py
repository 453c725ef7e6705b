"""The summaries that the advice reads, and those that test it and the replay."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress

import pandas as pd

from cachegap.billing.turns import Turns
from cachegap.errors import TooLittleData
from cachegap.replay import Replay
from cachegap.research.ensemble import MIN_GAPS, members
from cachegap.study import Study

from . import backtest, stand_ins, validation

# The sessions that a member needs for a backtest, and for samples to be drawn from
# them.
BACKTESTED, SAMPLED = 7, 30


def summaries(study: Study) -> Iterator[tuple[str, pd.DataFrame]]:
    """Each table with its file name.

    Nothing that scores a member was learnt from that contributor.
    """
    turns = study.turns
    if (
        not len(claude_code := _claude_code(turns))
        or stand_ins.compactions(turns).empty
    ):
        raise TooLittleData(
            "The checks need users of Claude Code, and some compactions."
        )
    yield "typical_tokens", stand_ins.typical_tokens(claude_code)
    yield "restarts", stand_ins.restarts(turns)
    tables = by_member(study, learnt_on=turns)
    mixed = validation.coverage_by_size(study.replay)
    tables["coverage"] = pd.concat(
        [tables.get("coverage"), mixed.assign(contributor="all", tool="all")]
    )
    yield from tables.items()


def by_member(study: Study, learnt_on: Turns) -> dict[str, pd.DataFrame]:
    """Every member's checks, with constants from the other people in `learnt_on`."""
    tables = defaultdict(list)
    for who, member in members(study, min_gaps=1, most=None):
        if member.has_tokens:
            theirs = learnt_on.where(
                ~learnt_on.equals("contributor", who["contributor"])
            )
            sized = who | {
                "sessions": member.turns.sessions,
                "requests": len(member.turns),
            }
            for name, table in _of_member(member, theirs):
                tables[name].append(pd.DataFrame(sized | dict(table)))
    return {name: pd.concat(parts, ignore_index=True) for name, parts in tables.items()}


def _claude_code(turns: Turns) -> Turns:
    return turns.where(turns.equals("tool", "claude-code") & turns.sold_by("anthropic"))


def _of_member(member: Study, theirs: Turns) -> Iterator[tuple[str, pd.DataFrame]]:
    own, others, large = member.turns, Replay(theirs), member.summary.gaps >= MIN_GAPS
    m, claude_code = (
        member.bill.total["miss_rate"],
        own.equals("tool", "claude-code").all(),
    )
    yield (
        "prediction",
        pd.DataFrame(
            [{"m": m, "predicted": validation.predict_miss_rate(own, others)}]
        ),
    )
    with suppress(TooLittleData):
        yield "intact", pd.DataFrame([validation.intact_shares(own)])
    if claude_code and own.sessions >= BACKTESTED and len(own) >= 10 * own.sessions:
        yield "backtest", backtest.decisions(member.replay)
    if large:
        yield "compaction", stand_ins.compaction_check(own, others.turns)
    if large and claude_code:
        yield "pings", backtest.pings(member.replay)
        yield (
            "bare_gaps",
            stand_ins.from_gaps(member.replay, member.gaps, _claude_code(theirs)),
        )
    if large and own.sessions >= SAMPLED and own.sold_by("anthropic").any():
        yield "coverage", validation.coverage_by_size(member.replay)
