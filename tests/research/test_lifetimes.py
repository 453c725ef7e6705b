"""The summaries of late hits and of a trace's reuse, on inputs whose
answers are known.
"""

import numpy as np
import pandas as pd
import pytest

import tiny
from data.scripts import lifetimes


def test_late_hits_are_split_by_when_the_reply_ended():
    rows = [
        {"at": 0, "end": tiny.START + pd.Timedelta(seconds=60), "write_5m": 9000},
        {
            "at": 330,
            "end": tiny.START + pd.Timedelta(seconds=335),
            "read": 9000,
            "write_5m": 100,
        },
        {"at": 660, "write_5m": 9200},
        {"at": 2000, "write_5m": 9300},
    ]
    table = lifetimes.grace(tiny.turns(*rows)).set_index("ended_within")
    assert table[["gaps", "hits"]].to_dict("index") == {
        False: {"gaps": 1, "hits": 0},
        True: {"gaps": 1, "hits": 1},
    }


def test_blocks_sent_at_random_are_as_cold_as_the_model_says():
    rng = np.random.default_rng(0)
    rows = [
        {"at": at, "hash_ids": f"all {no % 1000}"}
        for no, at in enumerate(rng.uniform(0, 3600, 6000).round())
    ]
    table = lifetimes.reuse(tiny.turns(*rows, uncached=1024)).set_index("sent")
    assert table["share"].to_dict() == {5: 0.5, 100: 0.5}
    assert table["cold"].to_numpy() == pytest.approx(table["at_random"], abs=0.015)
