"""`assemble`: types, order, and each request once."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pandas.testing import assert_frame_equal

from cachegap import load
from cachegap.schema import FLAGS, TEXT_DEFAULTS, TOKENS
from cachegap.table import assemble, combine
from cachegap.table.hashing import hash_texts
from cachegap.table.pseudonyms import model_name

START = pd.Timestamp("2026-03-01", tz="UTC")


def frame(seconds, **columns):
    return pd.DataFrame(
        {"time": START + pd.to_timedelta(list(seconds), unit="s"), **columns}
    )


def requests(*frames):
    return assemble(frames).requests


def seconds(rows):
    return (rows["time"] - START).dt.total_seconds().tolist()


@pytest.mark.parametrize("frames", [[], [frame([])], [frame([1, 2])]])
def test_columns_have_their_types_whatever_was_given(frames):
    data = assemble(frames)
    types = dict.fromkeys(TEXT_DEFAULTS, "category") | dict.fromkeys(TOKENS, "int64")
    types |= {
        "time": "datetime64[us, UTC]",
        "end": "datetime64[us, UTC]",
        "request": "uint64",
    }
    types |= dict.fromkeys(FLAGS, "bool") | {"session_no": "int32", "chain_no": "int32"}
    assert data.requests.dtypes.astype(str).to_dict() == types
    assert data.totals.dtypes.astype(str).to_dict() == types | {"sums": "int64"}
    assert data.bare_gaps.dtypes.astype(str).to_dict() == {
        "session_no": "int32",
        "gap": "float64",
    }
    assert data.requests["end"].isna().all()
    assert (data.requests["chain"] == "main").all()


def test_rows_are_ordered_by_session_start_then_chain_then_time():
    rows = requests(
        frame([9, 5, 1, 3, 2, 7], session=list("zazzaz"), chain=list("mmmsms"))
    )
    assert seconds(rows) == [1, 9, 3, 7, 2, 5]
    assert rows["session_no"].tolist() == [0, 0, 0, 0, 1, 1]
    assert rows["chain_no"].tolist() == [0, 0, 1, 1, 2, 2]


def test_at_equal_times_the_smaller_context_comes_first():
    assert requests(frame([0] * 4, read=[30, 10, 40, 20]))["read"].tolist() == [
        10,
        20,
        30,
        40,
    ]


def test_a_row_without_a_time_is_counted_as_skipped():
    data = assemble([frame([1, None, 2])], skipped_lines=3)
    assert (len(data.requests), data.skipped_lines) == (2, 4)


def test_impossible_values_never_reach_the_table():
    data = assemble(
        [
            frame(
                [1, 2, -2e9, 3], read=[-1, 10**12, 1, 1], latency=-1.0, end="1901-01-01"
            )
        ]
    )
    assert (seconds(data.requests), data.skipped_lines) == ([3], 3)
    assert data.requests["end"].isna().all()
    assert "latency" not in data.requests


def plain_hash(text):
    def mix(x):
        x = (x ^ x >> 30) * 0xBF58476D1CE4E5B9 % 2**64
        x = (x ^ x >> 27) * 0x94D049BB133111EB % 2**64
        return x ^ x >> 31

    data = text.encode()
    state = mix(len(data))
    for start in range(0, len(data), 8):
        word = int.from_bytes(data[start : start + 8], "little")
        state = (mix(state ^ word) + word) % 2**64
    return state


@given(st.lists(st.text(max_size=40), max_size=8))
def test_the_vectorised_hash_equals_its_definition(texts):
    assert hash_texts(pa.array(["x", *texts])[1:]).tolist() == list(
        map(plain_hash, texts)
    )


def test_identities_never_change_because_archives_hold_them():
    rows = requests(
        frame(
            [0, 1, 2, 2], request=["msg_01ABCdef", "7", None, None], session="s", read=5
        )
    )
    assert rows["request"].tolist() == [
        14524233508695857823,
        3287145700467122491,
        9329258396171879020,
        17782013124014208138,
    ]


def test_the_largest_output_wins_then_the_final_count():
    rows = requests(
        frame(
            [0, 0, 5],
            request=["a", "a", "b"],
            output=[1, 90, 7],
            output_partial=[False, True, True],
        ),
        frame([5], request="b", output=7, output_partial=False),
    )
    assert rows[["output", "output_partial"]].to_numpy().tolist() == [
        [90, True],
        [7, False],
    ]


def test_the_main_chain_keeps_a_request_with_the_counts_of_its_fullest_copy():
    rows = requests(frame([0, 9], request="a", chain=["aside", "main"], output=[50, 2]))
    assert (rows["chain"].tolist(), seconds(rows), rows["output"].tolist()) == (
        ["main"],
        [9],
        [50],
    )


def test_shared_history_stays_with_the_session_that_continued_first():
    def session(name, times):
        return frame(times, session=name, request=[f"r{time}" for time in times])

    # b branched from a, and c from b. d is a copy that never went on.
    rows = requests(
        session("a", [1, 2, 50]),
        session("b", [1, 2, 30, 70]),
        session("c", [1, 2, 30, 60]),
        session("d", [1, 2]),
    )
    assert dict(zip(seconds(rows), rows["session"], strict=True)) == (
        {1: "c", 2: "c", 30: "c", 60: "c", 50: "a", 70: "b"}
    )
    assert rows["session_no"].unique().tolist() == [0, 1, 2]


@pytest.mark.parametrize("ids", [[1, 2], ["1", "2"], np.array([1, 2], np.uint64)])
def test_counters_as_ids_drop_no_request(ids):
    first, second = (
        frame([0, 60], request=ids, session="a"),
        frame([0, 60], request=ids, session="b"),
    )
    assert (
        len(requests(first, second, frame([500, 560], request=ids, session="a"), first))
        == 6
    )


def test_one_id_for_unlike_requests_loses_neither():
    rows = requests(frame([0, 60], request="x", read=[10, 20]))
    assert (rows["read"].tolist(), rows["request"].nunique()) == ([10, 20], 2)
    assert len(requests(frame([0, 0], request="x", output=[10, 20]))) == 1


def test_identical_rows_without_ids_all_stay_but_a_second_reading_adds_none():
    table = frame([0, 0, 0, 60])
    assert len(requests(table, table, table.assign(session="all", read=0)[:2])) == 4
    assert_frame_equal(requests(requests(table), table), requests(table))


def test_totals_give_way_to_tokens_per_request():
    data = assemble(
        [
            frame(
                [1, 2], session=["counted", "timed"], request=["a", "b"], read=[5, 0]
            ),
            frame(
                [0, 3, 4],
                session=["alone", "counted", "timed"],
                request=list("xyz"),
                read=9,
                sums=2,
            ),
        ]
    )
    assert data.requests["session_no"].tolist() == [0, 1]
    assert data.totals[["session", "session_no", "sums"]].to_numpy().tolist() == [
        ["timed", 1, 2],
        ["alone", 2, 2],
    ]


ROW = st.fixed_dictionaries(
    {
        "seconds": st.integers(0, 4),
        "request": st.sampled_from("abcdef"),
        "session": st.sampled_from(["s", "t", None]),
        "chain": st.sampled_from(["main", "sub"]),
        "contributor": st.sampled_from(["you", "ann", "bo"]),
        "output": st.integers(0, 2),
        "tier": st.sampled_from(["fast", None]),
    }
)


@settings(max_examples=12)
@given(st.lists(ROW, min_size=1, max_size=12), st.randoms())
def test_neither_row_order_nor_file_order_matters(rows, random):
    def as_frame(rows):
        return frame(**{name: [row[name] for row in rows] for name in rows[0]})

    expected = requests(as_frame(rows))
    random.shuffle(rows)
    cut = random.randrange(len(rows))
    assert_frame_equal(
        requests(*(as_frame(part) for part in (rows[cut:], rows[:cut]) if part)),
        expected,
    )
    most = as_frame(rows).groupby("request")["output"].max()
    assert sorted(expected["output"]) == sorted(most)


def test_bare_gaps_are_grouped_by_session_in_the_order_of_the_file():
    files = [
        pd.DataFrame({"session": list("zaza"), "gap": [4.0, 3, 2, 1]}),
        pd.DataFrame({"gap": [0.0]}),
    ]
    gaps = assemble([frame([0])], files[:1]).bare_gaps
    assert gaps.to_numpy().tolist() == [[1, 4], [1, 2], [2, 3], [2, 1]]
    assert_frame_equal(
        assemble([], files).bare_gaps, assemble([], files[::-1]).bare_gaps
    )
    assert assemble([], files).bare_gaps["session_no"].nunique() == 3


@pytest.mark.parametrize(
    ("logged", "shown"),
    [
        ("anthropic/claude-x", "anthropic/claude-x"),
        ("us.anthropic.claude-x-v1:0", "us.anthropic.claude-x-v1:0"),
        ("accounts/fireworks/models/x", "accounts/fireworks/models/x"),
        ("/home/ann/models/qwen.gguf", "qwen.gguf"),
        (r"C:\Users\ann\qwen.gguf", "qwen.gguf"),
        (
            "arn:aws:bedrock:us-east-1:123:inference-profile/us.anthropic.claude-x",
            "us.anthropic.claude-x",
        ),
        ("projects/ann/locations/us/publishers/google/models/gemini-x", "gemini-x"),
        ("ft:gpt-4o:ann:project:1", "ft:gpt-4o"),
    ],
)
def test_a_model_keeps_only_what_names_the_model(logged, shown):
    assert requests(frame([0], model=logged))["model"].tolist() == [shown]


def test_paths_are_hidden_but_stay_apart():
    paths = [
        "/home/ann",
        "~/ann/a",
        "openai//srv/ann",
        r"D:\ann",
        "file:/ann/b",
        "../ann",
        "Users/ann/x",
    ]
    rows = requests(
        frame(range(len(paths)), model=paths, prefix_version=paths, session=paths)
    )
    for name in ("model", "prefix_version", "session"):
        assert rows[name].nunique() == len(paths)
        assert "ann" not in "".join(rows[name].cat.categories)


@pytest.mark.parametrize(
    ("logged", "kept"),
    [
        ("accounts/acme/models/llama", "llama"),
        ("acme/llama-ft", "llama-ft"),
        ("openrouter/acme/llama", "openrouter/llama"),
        ("azure/ft:gpt-4o:acme:x:1", "ft:gpt-4o"),
        (
            "openrouter/anthropic/claude-opus-4.8",
            "openrouter/anthropic/claude-opus-4.8",
        ),
        ("accounts/fireworks/models/kimi-k2", "accounts/fireworks/models/kimi-k2"),
    ],
)
def test_a_model_keeps_its_name_and_public_providers(logged, kept):
    assert (
        requests(frame([0], model=logged))["model"][0]
        == model_name(logged)
        == model_name(kept)
        == kept
    )


@pytest.mark.parametrize(
    "columns",
    [
        {
            "time": ["2026-03-01T10:00:00Z", "2026-03-01T10:01:00Z"],
            "read": [0, 9],
            "write": [9, 4],
        },
        {
            "Timestamp": ["2026-03-01 10:00", "2026-03-01 10:01"],
            "tool": "Claude Code",
            "uncached": 5,
        },
        {"gap": [3.0, 400.0]},
    ],
)
def test_combine_understands_a_frame_as_load_does_its_file(tmp_path, columns):
    pd.DataFrame(columns).to_csv(tmp_path / "table.csv", index=False)
    loaded, combined = load(tmp_path / "table.csv"), combine([pd.DataFrame(columns)])
    assert len(combined.requests) + len(combined.bare_gaps) == 2
    assert_frame_equal(combined.requests, loaded.requests)
    assert_frame_equal(combined.bare_gaps, loaded.bare_gaps)
