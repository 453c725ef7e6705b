"""The advice on habits whose right answer is known."""

import numpy as np
import pytest

import tiny
from cachegap.advice import advise
from cachegap.replay import Replay


def advice_for(pause, tier="5m", sessions=30, **common):
    """Sessions of 30 turns in which every fifth gap lasts about `pause(session)` seconds."""
    rng, rows = np.random.default_rng(0), []
    for no in range(sessions):
        at = no * 10**5
        for turn in range(30):
            gap = pause(no) * rng.uniform(0.8, 1.2) if turn % 5 == 4 else 10
            at, context = at + gap, 20_000 + 2000 * turn
            read = context - 2000 if turn and gap <= {"5m": 300, "1h": 3600, "30m": 1800}[tier] else 0
            rows.append({"at": at, "session": str(no), "read": read, f"write_{tier}": context - read})
    return advise(Replay(tiny.turns(*rows, **({"tool": "claude-code"} | common))))


@pytest.mark.parametrize(
    ("pause", "tier", "best"),
    [(1500, "5m", "1h"), (20, "1h", "5m"), (20, "5m", "5m"), (1500, "1h", "1h"), (9000, "1h", "5m")],
)
def test_the_better_tier_is_advised(pause, tier, best):
    result = advice_for(lambda _: pause, tier)
    assert (result.recommended, result.change) == (best, best != tier)
    assert any(f'"promptCacheTtl": "{best}"' in setting for setting in result.settings) == result.change
    assert result.oracle <= result.policies["cost_ratio"].min()


def test_a_habit_that_did_not_last_is_not_acted_on():
    result = advice_for(lambda session: 1500 if session < 15 else 20)
    assert (result.candidate, result.change) == ("1h", False)
    assert "lost money" in result.sentences[1]


def test_the_later_sessions_never_choose():
    result = advice_for(lambda session: 20 if session < 15 else 1500)
    assert result.table["saving_low"]["1h"] > 0.1
    assert (result.candidate, result.change) == ("current", False)


def test_a_saving_within_the_noise_is_not_acted_on():
    result = advice_for(lambda session: 1500 if session < 15 or session % 5 == 0 else 20)
    assert (result.candidate, result.change) == ("1h", False)
    assert "includes zero" in result.sentences[1]


def test_thin_data_changes_nothing():
    result = advice_for(lambda _: 1500, sessions=8)
    assert not result.change
    assert "too thin" in result.sentences[1]


def test_only_what_the_agent_can_set_is_advised():
    assert advice_for(lambda _: 450, tool="api").recommended == "5m+learnt"
    assert advice_for(lambda _: 450).recommended == "1h"
    assert not advice_for(lambda _: 1500, tool="opencode").change
    openai = {"tier": "30m", "model": "gpt-5.6-sol"}
    assert not advice_for(lambda _: 20_000, tool="codex", **openai).change
    assert '"ttl": "12h"' in advice_for(lambda _: 20_000, tool="api", **openai).settings[0]
