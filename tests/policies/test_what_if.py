"""A tier of the reader's own, against a count by hand and the tiers on sale."""

import pandas as pd
import pytest

import cachegap
from cachegap import synthetic, tiers
from cachegap.policies.counterfactuals import what_if
from cachegap.study import Study


@pytest.mark.parametrize("tier", [tiers.FIVE_MINUTES, tiers.ONE_HOUR])
def test_a_tier_on_sale_costs_what_the_replay_says(tier):
    study = Study(synthetic.month())
    listed = study.two_tiers().table.loc[tier.name]
    result = what_if(study.replay, tiers.READ, tier.write, tier.lifetime)
    assert result == pytest.approx({"m": listed["m_value"], "f": listed["f_value"]})


@pytest.mark.parametrize(("lifetime", "read"), [(600, 0), (1500, 10_000)])
def test_prices_and_lifetime_are_the_readers(lifetime, read):
    # Two requests, 20 minutes apart. The second missed on five minutes.
    log = pd.DataFrame(
        {
            "time": pd.to_datetime(["2026-03-02 10:00", "2026-03-02 10:20"], utc=True),
            "session": "one",
            "model": "claude-opus-4-8",
            "uncached": 0,
            "read": 0,
            "write_5m": [10_000, 12_000],
        }
    )
    result = what_if(Study(cachegap.load(log)).replay, 0.2, 3.0, lifetime)
    m = 1 - read / 22_000
    assert result == pytest.approx({"m": m, "f": 0.2 + m * 2.8}, rel=1e-4)
