"""The cache model against the documented rules, by hand."""

import pytest

from cachegap.simulation.prefix_cache import Cache, Prefix

EMPTY = Prefix()
TOOLS = EMPTY.then("tools", 2000)
SYSTEM = TOOLS.then("system", 1000)
PROMPT = SYSTEM.then("question", 100)


def test_a_hit_restarts_the_lifetime():
    cache = Cache(lifetime=300)
    assert [cache.send(time, PROMPT).read for time in (0, 300, 600, 901)] == [
        0,
        3100,
        3100,
        0,
    ]


def test_a_change_loses_its_level_and_all_later_ones():
    cache = Cache()
    cache.send(0, PROMPT, [TOOLS, SYSTEM, PROMPT])
    for tools, system, read in (
        ("tools", "other", 2000),
        ("other", "system", 0),
        ("tools", "system", 3100),
    ):
        marks = [
            first := EMPTY.then(tools, 2000),
            second := first.then(system, 1000),
            second.then("question", 100),
        ]
        assert cache.send(1, marks[-1], marks).read == read


@pytest.mark.parametrize(("blocks", "read"), [(19, 3100), (20, 0)])
def test_the_lookback_is_twenty_positions(blocks, read):
    cache, longer = Cache(), PROMPT
    cache.send(0, PROMPT)
    for no in range(blocks):
        longer = longer.then(no, 10)
    assert cache.send(1, longer).read == read


def test_minimum_length_tail_and_breakpoint_limit():
    assert Cache().send(0, EMPTY.then("short", 1023)) == (1023, 0, 0)
    assert Cache().send(0, PROMPT, [SYSTEM]) == (100, 3000, 0)
    with pytest.raises(ValueError, match=r"\b4\b"):
        Cache().send(0, PROMPT, [PROMPT] * 5)


def test_an_entry_is_usable_only_once_its_reply_has_begun():
    cache = Cache()
    assert [
        cache.send(time, PROMPT, first_token_after=2).read for time in (0, 1, 2)
    ] == [0, 0, 3100]
