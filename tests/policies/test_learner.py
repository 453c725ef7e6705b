"""The keep-warm rule that is learnt from earlier pauses."""

import numpy as np

import tiny
from cachegap.policies import PLAIN
from cachegap.policies.learner import Learner, hazards, life_table
from cachegap.replay import WAITS, Replay
from cachegap.tiers import FIVE_MINUTES


def regular_pauses(pause):
    rows = [
        {
            "at": no * 10**5 + turn * pause(no),
            "session": str(no),
            "write_5m": 50_000 + turn,
        }
        for no in range(40)
        for turn in range(12)
    ]
    return Replay(tiny.turns(*rows, tool="claude-code"))


def test_it_pings_through_pauses_that_end_and_never_looks_ahead():
    steady, changed = (
        regular_pauses(lambda no: 1000),
        regular_pauses(lambda no: 1000 if no < 20 else 5000),
    )
    limits = [
        Learner()(replay, PLAIN["5m"].layout(replay)).limit
        for replay in (steady, changed)
    ]
    assert set(limits[0][-240:]) == {3}
    assert np.array_equal(*limits)


def test_a_pause_cut_off_by_the_end_of_the_data_is_censored():
    def open_at_each_ping(end):
        rows = [{"at": at, "session": "a", "write_5m": 50_000} for at in (0, 1000)]
        replay = Replay(
            tiny.turns(
                *rows, {"at": end, "session": "b", "write_5m": 2000}, tool="claude-code"
            )
        )
        counts, person = life_table(replay, FIVE_MINUTES), WAITS.index("person")
        return counts[0, person, :4].tolist(), hazards(counts)[0, person, 2]

    assert open_at_each_ping(1600) == ([2, 1, 1, 0], 1)
    assert open_at_each_ping(90_000) == ([2, 2, 2, 1], 0.5)
