"""Prices against genai-prices' own arithmetic, and bills and causes against sums done
by hand.
"""

from datetime import UTC, date
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import pytest
from genai_prices import Usage, calc_price
from hypothesis import given, settings
from hypothesis import strategies as st

import tiny
from cachegap import synthetic
from cachegap.billing import bill, misses, prices
from cachegap.billing.turns import Turns
from cachegap.errors import InputError
from cachegap.price_file import read_overrides
from cachegap.research import compare

DAY = 86_400


def cost(**row):
    return bill.compute(tiny.turns({"at": 0} | row)).total["cost"]


@pytest.mark.parametrize(
    "model",
    [
        "claude-opus-4-6",
        "claude-sonnet-4-5-20250929",
        "claude-opus-5-5",
        "claude-haiku-5-5",
        "gpt-5.5",
        "gpt-5.6-sol",
        "gemini-3.1-pro-preview",
        "deepseek-flash",
    ],
)
def test_costs_are_the_price_lists(model):
    rng = np.random.default_rng(0)
    times = rng.integers(-220 * DAY, 100 * DAY, (40, 1))
    requests = np.hstack([times, rng.integers(1, 150_000, (40, 4))]).tolist()
    rows = [
        dict(
            zip(("at", "uncached", "read", "write_unknown", "output"), row, strict=True)
        )
        for row in requests
    ]
    expected = sum(
        calc_price(
            Usage(
                input_tokens=uncached + read + write,
                cache_read_tokens=read,
                cache_write_tokens=write,
                output_tokens=output,
            ),
            model,
            genai_request_timestamp=tiny.START + pd.Timedelta(seconds=at),
        ).total_price
        for at, uncached, read, write, output in requests
    )
    # In sessions of their own, so that no hit suggests a longer lifetime.
    rows = [row | {"session": str(no)} for no, row in enumerate(rows)]
    assert bill.compute(tiny.turns(*rows, model=model)).total["cost"] == pytest.approx(
        float(expected)
    )


def test_writes_are_priced_by_lifetime():
    assert cost(
        uncached=3, read=30_000, write_5m=2000, write_1h=3000, output=300
    ) == pytest.approx(0.065015)
    plain = cost(model="gpt-5.6-sol", uncached=1000)
    assert cost(model="gpt-5.6-sol", write_12h=1000) == pytest.approx(2.5 * plain)
    assert cost(model="gpt-5.6-sol", write_unknown=1000) == pytest.approx(1.25 * plain)


@pytest.mark.parametrize(
    ("row", "times"),
    [
        ({"model": "Claude-Opus-4-8[1m]"}, 1),
        ({"model": "anthropic/claude-opus-4.8"}, 1),
        ({"model": "us.anthropic.claude-opus-4-8"}, 1.1),
        ({"model": "claude-fable-5.1"}, 2),
        ({"tier": "batch"}, 0.5),
        ({"tier": "fast"}, 2),
    ],
)
def test_spellings_and_pricing_tiers(row, times):
    assert cost(uncached=100_000, **row) == pytest.approx(0.5 * times)


def test_an_unknown_model_is_named_and_never_free():
    result = bill.compute(
        tiny.turns(
            {"at": 0, "uncached": 100_000},
            {"at": 1, "model": "mystery", "read": 100_000, "output": 5},
        ),
        by=("model",),
    )
    assert (result.unpriced, result.total["cost"]) == (
        {"mystery": 100_005},
        pytest.approx(0.5),
    )
    assert np.isnan(result.groups.set_index("model")["cost"]["mystery"])
    assert result.total["cost_ratio"] == pytest.approx((1 + 0.1) / 2)


def test_a_price_file_overrides_the_list(tmp_path):
    path = tmp_path / "prices.csv"
    path.write_text(
        "Model;Input;Output;Read\nMystery;2,5;10;\nclaude-opus-4-8;1;;0,2\n"
    )
    rows = tiny.data(
        {"at": 0},
        {"at": 1, "model": "mystery"},
        read=10**6,
        write_1h=10**6,
        output=10**6,
    ).requests
    groups = bill.compute(Turns.of(rows, read_overrides(path)), by=("model",)).groups
    assert groups["cost"].tolist() == pytest.approx([0.2 + 2 + 25, 0.25 + 5 + 10])


@pytest.mark.parametrize(
    ("model", "listed", "labels", "tokens", "times"),
    [
        ("claude-sonnet-4-6", 3, {"tier": "batch"}, 1000, 0.5),
        ("claude-sonnet-4-6", 3, {"region": "us"}, 1000, 1.1),
        ("claude-sonnet-4-6", 3, {"tier": "batch", "region": "us"}, 1000, 0.55),
        ("gemini-2.5-pro", 1.25, {}, 1000, 1),
        ("gemini-2.5-pro", 1.25, {}, 300_000, 2),
    ],
)
def test_a_users_price_is_the_standard_one_that_modifiers_multiply(
    model, listed, labels, tokens, times
):
    rows = tiny.data({"at": 0}, model=model, uncached=tokens, read=0).requests
    rows = rows.assign(**{name: pd.Categorical([labels[name]]) for name in labels})
    turns = Turns.of(rows, {model: {"input": 0.9 * listed}})
    assert turns.cost.sum() == pytest.approx(0.9 * listed * times * tokens / 1e6)


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("model,output\na,1\n", "input"),
        ("model,input\na,1\nA,2\n", "twice"),
        ("model,input\na,-1\n", "negative"),
        ("model,input,output\na,0.000003,0.000015\n", "million"),
        ("model,input\nclaude-sonnet-4-6,0.003\n", "million"),
    ],
)
def test_a_bad_price_file_is_refused(tmp_path, text, reason):
    (tmp_path / "prices.csv").write_text(text)
    with pytest.raises(InputError, match=reason):
        read_overrides(tmp_path / "prices.csv")


def test_each_cause_by_hand():
    turns = tiny.turns(
        {"at": 0, "write_5m": 10_000},
        {"at": 10, "read": 10_000, "write_5m": 1000},
        {"at": 1000, "read": 2000, "write_5m": 10_000},
        {"at": 1010, "read": 5000, "write_5m": 8000},
        {"at": 1020, "write_5m": 14_000, "model": "claude-opus-4-7"},
        {
            "at": 9000,
            "read": 2000,
            "write_5m": 3000,
            "model": "claude-opus-4-7",
            "reset": True,
        },
    )
    causes = bill.compute(turns).causes.set_index("cause")
    expected = {
        "new tokens": 14_000,
        "expiry": 9000,
        "reset": 3000,
        "model switch": 13_000,
        "changed prefix": 7000,
    }
    assert causes["tokens"].to_dict() == expected
    assert causes["extra"].to_numpy() == pytest.approx(causes["tokens"] * 5e-6 * 1.15)
    assert misses.rates(turns)["value"]["structural"] == pytest.approx(
        17_000 / turns.context.sum()
    )
    assert misses.costliest(turns, 10, bill.compute(turns).broken)[
        "cause"
    ].tolist() == [
        "model switch",
        "expiry",
        "changed prefix",
    ]


def test_the_lifetime_is_that_of_the_last_write():
    turns = tiny.turns(
        {"at": 0, "write_1h": 9000},
        {"at": 5, "read": 9000},
        {"at": 1000, "write_5m": 9000},
    )
    assert (
        bill.compute(turns).causes.set_index("cause")["tokens"]["changed prefix"]
        == 9000
    )


def test_with_caching_off_no_prefix_is_blamed():
    causes = bill.compute(
        tiny.turns({"at": 0, "uncached": 9000}, {"at": 5, "uncached": 9500})
    ).causes
    assert causes.set_index("cause")["share"]["new tokens"] == 1


ROWS = st.fixed_dictionaries(
    {name: st.integers(0, 50_000) for name in ("at", "read", "write_5m", "write_1h")}
    | {
        "uncached": st.integers(1, 500),
        "reset": st.booleans(),
        "session": st.sampled_from("ab"),
    }
    | {"model": st.sampled_from(["claude-opus-4-8", "gpt-5.5", "mystery"])}
)


@settings(max_examples=12)
@given(st.lists(ROWS, min_size=1, max_size=30))
def test_causes_and_terms_add_up_to_the_miss_rate(rows):
    turns = tiny.turns(*rows)
    result, chains = bill.compute(turns, by=("session",)), misses.decompose(turns)
    m = 1 - turns["read"].sum() / turns.context.sum()
    assert (result.causes["tokens"] >= 0).all()
    assert (
        result.causes["tokens"].sum()
        == result.total["uncached"] + result.total["write"]
    )
    assert result.groups["read"].sum() == result.total["read"]
    assert chains[list(misses.TERMS)].sum(axis=1).to_numpy() == pytest.approx(
        chains["m"]
    )
    assert (result.total["miss_rate"], misses.pool(chains)["m"]) == pytest.approx(
        (m, m)
    )


def test_the_covariance_term_is_numpys():
    context, p = np.array([4000, 5000, 9000, 9500]), np.array([1 / 3, 0, 0, 1])
    before = np.array([0, *context[:-1]])
    rows = [
        {"at": no, "read": read, "write_5m": context[no] - read}
        for no, read in enumerate((1 - p) * before)
    ]
    assert misses.decompose(tiny.turns(*rows))["covariance"][0] == pytest.approx(
        np.cov(p, before, ddof=0)[0, 1] / context.mean()
    )


def test_days_are_local_and_a_period_keeps_its_causes():
    turns = tiny.turns(
        {"at": 18 * 3600, "write_5m": 9000}, {"at": 19 * 3600, "write_5m": 9500}
    )
    assert bill.compute(turns, by=("day",), zone=UTC).groups["day"].tolist() == [
        "2026-09-15"
    ]
    later = bill.compute(
        turns, by=("day",), since=date(2026, 9, 16), zone=ZoneInfo("Asia/Kathmandu")
    )
    assert later.groups["day"].tolist() == ["2026-09-16"]
    assert later.causes.set_index("cause")["tokens"]["expiry"] == 9000
    assert bill.compute(turns, until=date(2026, 9, 14), zone=UTC).total["requests"] == 0


def test_before_and_after_finds_a_planted_change_and_no_other():
    rows = synthetic.month().requests
    rows = rows.assign(output=rows["output"] + 100 * (rows["prefix_version"] == "v2"))
    table = compare.before_after(Turns.of(rows)).table.set_index("measure")
    assert (
        50 < table["low"]["output tokens"] < 100 < table["high"]["output tokens"] < 150
    )
    assert table["low"]["latency"] < 0 < table["high"]["latency"]
    by_date = compare.before_after(Turns.of(rows), "2026-09-10")
    assert (by_date.side == 0).sum() == (rows["time"] < "2026-09-10").sum()


def test_subagents_are_sorted_by_how_they_started():
    turns = tiny.turns(
        {"at": 0, "chain": "a", "write_5m": 9000},
        {"at": 1, "chain": "b", "write_5m": 9000},
        {"at": 60, "chain": "c", "read": 6000, "write_5m": 3000},
        {"at": 5000, "chain": "d", "write_5m": 9000},
    )
    table = compare.subagent_starts(turns)
    assert table["subagents"].tolist() == [2, 1, 1]
    assert table["value"].tolist() == pytest.approx([0, 0, 2 / 3])


def test_a_later_version_is_not_priced_as_an_earlier_one():
    assert np.isnan(cost(model="claude-opus-4-10", uncached=1000))


def test_a_price_file_matches_models_as_logged_or_as_listed(tmp_path):
    path = tmp_path / "prices.csv"
    path.write_text(
        "model,input,output,cache_read,Remarks\nclaude-opus-4-5,1,,0.5,deal\n/models/q.gguf,2,0,,\nx,1,1,,\n"
    )
    overrides = read_overrides(path)
    rows = tiny.data(
        {"at": 0, "model": "claude-opus-4-5-20251101"},
        {"at": 1, "model": "/models/q.gguf"},
        read=10**6,
    ).requests
    assert bill.compute(Turns.of(rows, overrides)).total["cost"] == pytest.approx(
        0.5 + 0.2
    )
    assert prices.unused(overrides, rows["model"]) == ["x"]


def test_the_bill_knows_where_it_is_a_lower_bound():
    early = tiny.turns(
        {"at": -250 * DAY, "tool": "claude-code", "write_5m": 9000, "output": 1}
    )
    assert bill.compute(early).total["output_is_lower_bound"]
    for model, expected in (("gpt-5.6-sol", True), ("gpt-5.5", False)):
        assert (
            bill.compute(
                tiny.turns({"at": 0, "model": model, "uncached": 900, "read": 9000})
            ).writes_unlogged
            == expected
        )
