"""Every count is read, or is asked about. A log and a table of its rows agree."""

import json
import shlex

import duckdb
import numpy as np
import pandas as pd
import pytest

from cachegap import InputError, load
from cachegap.errors import Unclear
from cachegap.schema import TOKENS, ReadOptions
from cachegap.table import combine
from sample_logs import iso, save

FORMS = ("log", "flat table", "JSON cells", "Python cells")
START = 1768298407
RIGHT = {"uncached": 100, "read": 800, "output": 50}
BARE = {"prompt_tokens": 900, "completion_tokens": 50}
CHAT = BARE | {"prompt_tokens_details": {"cached_tokens": 800}}
CLAUDE = {"input_tokens": 100, "cache_read_input_tokens": 800, "output_tokens": 50}


def timed(columns, *rows):
    lines = (f"{START + 60 * n},{row}" for n, row in enumerate(rows))
    return "\n".join([f"time,{columns}", *lines])


def sums(rows):
    return {name: rows[name].sum() for name in TOKENS if rows[name].any()}


@pytest.fixture
def table(tmp_path):
    def read(content, **options):
        (tmp_path / "file.csv").write_text(content, "utf-8")
        data = load(tmp_path / "file.csv", options=ReadOptions(**options))
        return data.totals if len(data.totals) else data.requests

    return read


@pytest.fixture(params=FORMS)
def calls(request, tmp_path):
    def read(*calls, **options):
        records = [{"time": iso(n), "session": "s"} | c for n, c in enumerate(calls)]
        path = save(tmp_path / "log.jsonl", records)
        if request.param != "log":
            flatten = (
                pd.json_normalize if request.param == "flat table" else pd.DataFrame
            )
            spell = repr if request.param == "Python cells" else json.dumps
            cells = flatten(records).map(
                lambda cell: spell(cell) if isinstance(cell, dict | list) else cell
            )
            cells.to_csv(path := tmp_path / "table.csv", index=False)
        return load(path, options=ReadOptions(**options)).requests

    return read


@pytest.mark.parametrize(
    ("columns", "row"),
    [
        ("prompt,cached,completion", "900,800,50"),
        ("tokens_in,tokens_cached,tokens_out,total_tokens", "900,800,50,950"),
        ("input_tokens,cache_read,output_tokens,total_tokens", "100,800,50,950"),
        ("input_tokens,cache_read,output_tokens,total_tokens", "100,800,50,150"),
        ("input_tokens,input_tokens_details.cached_tokens,output_tokens", "900,800,50"),
        ("input_tokens,uncached,read,output", "900,100,800,50"),
        ("prompt_tokens,cached_tokens,cache_read,output", "900,800,800,50"),
        ("prompt_tokens,cached_tokens,output,reasoning_tokens", "900,800,50,20"),
        ("prompt_tokens,cached_tokens,output,reasoning_tokens", "900,800,20,30"),
        ("prompt,read,output,reasoning_tokens,total_tokens", "900,800,30,20,950"),
        (
            "promptTokenCount,read,candidatesTokenCount,thoughtsTokenCount",
            "900,800,30,20",
        ),
        (
            "uncached,read,output,max_tokens,cache_hit_rate,cost.input",
            "100,800,50,9,9,9",
        ),
        ("uncached,read,output,input,cached,access_token", "100,800,50,Hi,1,x7"),
        ("uncached,read,output,audio_tokens,gateway_cached_tokens", "100,800,50,0,800"),
    ],
)
def test_a_tables_counts_become_disjoint(table, columns, row):
    assert sums(table(timed(columns, row))) == RIGHT


@pytest.mark.parametrize(
    "call",
    [
        {"usage": CHAT, "cache_hit": True, "access_token": "123456"},
        {"usage": CHAT, "headers": {"x-ratelimit-reset-tokens": "6m0s"}},
        {
            "usage": CHAT,
            "prompt": '{"input_tokens": 7}',
            "tool_result": {"usage": BARE},
        },
        {"usage": CHAT, "steps": [{"name": "search"}, {"name": "answer"}]},
        {"usage": BARE, "raw": {"usage": CLAUDE}},
        {"log": {"response": json.dumps({"usage": CLAUDE})}},
        {"choices": [{"usage": CHAT}]},
    ],
)
def test_one_record_is_one_call(calls, call):
    assert sums(calls(call)) == RIGHT


@pytest.mark.parametrize(
    "more",
    [
        {"usage": CHAT | {"citation_tokens": 7}},
        {"usage": CHAT | {"prompt_cache": {"reused": 900}}},
        {"usage": CHAT | {"cache_creation": {"ephemeral_24h_input_tokens": 800}}},
        {"usage": CHAT | {"total_tokens": 957}},
        {"usage": CHAT | {"cached_tokens": 7}},
        {"usage": CHAT | {"completion_tokens_details": {"audio_tokens": 50}}},
        {"usage": CHAT | {"details": [{"type": "cache_read", "count": 7}]}},
        {"judge": {"usage": {"prompt_tokens": 5, "completion_tokens": 1}}},
        {"calls": [{"usage": BARE}]},
        {"note": "Usage(input_tokens=5)"},
        {"extra": json.dumps({"warm_tokens": "7"})},
    ],
)
def test_a_count_is_never_lost_in_silence(calls, more):
    with pytest.raises(Unclear):
        calls({"usage": CHAT}, {"usage": CHAT} | more)


def test_one_refusal_asks_everything_and_its_command_works(cli, tmp_path):
    (tmp_path / "a.csv").write_text(
        "sent,input_tokens,reused_tokens,answer_out_tokens\n"
        "01/02/2026 10:00,900,800,50\n"
    )
    (tmp_path / "b.csv").write_text(timed("uncached,odd_tokens", "5,7"))
    arguments = ["bill", tmp_path, "--json"]
    # A column that is given a role may raise one more question.
    for _ in range(3):
        if (result := cli(*arguments)).exit_code == 0:
            break
        assert "a.csv" in result.stderr
        command = shlex.split(result.stderr.splitlines()[-1])
        arguments = command[command.index("bill") :]
    report = json.loads(result.stdout)
    assert [report[name] for name in RIGHT] == [105, 800, 50]


def test_a_column_that_no_file_has_is_an_error(table):
    with pytest.raises(InputError, match="tiket"):
        table(timed("uncached,ticket", "5,a"), column="session=tiket")


@pytest.mark.parametrize("calls", FORMS[:3], indirect=True)
def test_the_user_picks_among_counts(calls):
    both = {"usage": BARE | {"prompt_tokens": 5}, "reply": {"usage": CHAT}}
    assert sums(calls(both, column="usage=reply.usage")) == RIGHT
    assert sums(calls({"usage": BARE | {"warm": 800}}, column="read=warm")) == RIGHT


def test_what_input_means_is_settled_for_each_maker_and_file(table, tmp_path):
    columns = "model,input_tokens,cache_read_input_tokens"
    rows = ("claude-a,3,800", "claude-b,900,800")
    assert table(timed(columns, *rows))["uncached"].tolist() == [3, 900]
    with pytest.raises(Unclear, match="--input-includes-cached"):
        table(timed(columns, *rows, "gpt-5,900,800"))
    both = table(timed(columns, *rows, "gpt-5,900,800"), input_includes_cached=True)
    assert both["uncached"].tolist() == [3, 900, 100]


@pytest.mark.parametrize("calls", FORMS[:2], indirect=True)
def test_a_null_count_costs_no_other(calls):
    nulled = {"usage": CLAUDE | {"input_tokens": None}}
    assert calls({"usage": CLAUDE}, nulled)["read"].tolist() == [800, 800]


@pytest.mark.parametrize("calls", FORMS[:2], indirect=True)
def test_an_option_for_a_table_does_not_change_openais_counts(calls):
    assert sums(calls({"usage": CHAT}, input_includes_cached=False)) == RIGHT


@pytest.mark.parametrize("calls", FORMS[:2], indirect=True)
def test_an_input_count_may_hold_the_reads_and_not_the_writes(calls):
    writes = ({"usage": CHAT | {"cache_creation_input_tokens": n}} for n in (5000, 60))
    assert calls(*writes)["uncached"].tolist() == [100, 100]


def test_a_last_row_of_totals_is_checked(table):
    assert sums(table(timed("uncached", 700, 500) + '\nTotal,"1,200"')) == {
        "uncached": 1200
    }
    with pytest.raises(InputError, match=r"1,?200"):
        table(timed("uncached", 700, 500) + "\nTotal,1300")


@pytest.mark.parametrize("calls", FORMS[:2], indirect=True)
def test_rows_that_are_no_requests_are_left_out(table, calls):
    assert table(timed("model,uncached", "m,5", ",", "m,"))["uncached"].tolist() == [
        5,
        0,
    ]
    days = "date,model,uncached\n2026-03-01,a,5\n2026-03-01,b,7\n2026-03-01,Total,12\n"
    assert sums(table(days)) == {"uncached": 12}
    parent = {"id": "chain", "usage": BARE | {"prompt_tokens": 1800}}
    children = ({"id": name, "parent_run_id": "chain", "usage": CHAT} for name in "ab")
    assert calls(parent, *children)["read"].tolist() == [800, 800]


def test_iterations_are_billed_on_their_own_chains(calls):
    runs = [
        {"type": kind, "input_tokens": count, "output_tokens": 1}
        for kind, count in [
            ("compaction", 900),
            ("message", 10),
            ("advisor_message", 50),
            ("message", 20),
        ]
    ]
    requests = calls({"usage": {"input_tokens": 30, "iterations": runs}})
    chains = dict(zip(requests["uncached"], requests["chain"], strict=True))
    assert chains == {
        10: "main",
        20: "main",
        50: "main/advisor",
        900: "main/compaction",
    }


@pytest.mark.parametrize(
    ("more", "column", "value"),
    [
        ({"service_tier": "ultrafast", "tier": "gold"}, "tier", "ultrafast"),
        ({"service_tier": "scale"}, "tier", "scale (tier)"),
        ({"fast_mode": "true"}, "tier", "fast"),
        ({"serviceTier": {"type": "priority"}}, "tier", "priority"),
        ({"usage": CHAT | {"trafficType": "ON_DEMAND_PRIORITY"}}, "tier", "priority"),
        ({"usage": CLAUDE | {"inference_geo": "US"}}, "region", "us"),
        ({"id": "gen-1", "provider": "SomeHost"}, "provider", "openrouter"),
        ({"system_fingerprint": "fp_ollama"}, "provider", "ollama"),
        ({"model": "text-embedding-3-small"}, "chain", "main/embedding"),
        ({"session": " alpha "}, "session", "alpha"),
        (
            {"prompt_cache_diagnostics": {"reason": "input_changed"}},
            "miss_reason",
            "messages_changed",
        ),
        ({"usage": CLAUDE | {"cache_creation_input_tokens": 70}}, "write_5m", 70),
        (
            {"usage": CLAUDE | {"cache_creation_input_tokens": 70}, "cache_ttl": "1h"},
            "write_1h",
            70,
        ),
        ({"usage": BARE}, "cache_unlogged", True),
        ({"usage": BARE | {"cached_tokens": 0}}, "cache_unlogged", False),
    ],
)
@pytest.mark.parametrize("calls", FORMS[:2], indirect=True)
def test_labels_and_what_changes_the_price(calls, more, column, value):
    assert calls({"usage": CHAT} | more)[column][0] == value


@pytest.mark.parametrize(
    ("columns", "rows", "role", "labels"),
    [
        (
            "speed,service_tier",
            ["fast,priority", "standard,"],
            "tier",
            ["fast+priority", ""],
        ),
        ("tier", ["Priority", "standard"], "tier", ["priority", "standard"]),
        ("tier", ["Priority", "basic"], "tier", ["Priority (label)", "basic"]),
        ("speed,variant", ["fast,fast", "slow,flex"], "tier", ["", ""]),
        ("region", ["us", "emea"], "region", ["", ""]),
    ],
)
def test_a_providers_word_sets_the_price_and_a_users_does_not(
    table, columns, rows, role, labels
):
    found = table(timed(columns, *rows)).reindex(columns=[role])
    assert found[role].astype(object).fillna("").tolist() == labels


def test_the_consoles_hours_are_totals_and_keep_their_context_window(table):
    header = "usage_date_utc,context_window,usage_input_tokens_no_cache\n"
    totals = table(f"{header}2026-03-01 10:00,≤ 200k,5\n2026-03-01 11:00,200k - 1M,5\n")
    assert set(totals["tier"].dropna()) == {"200k - 1m"}
    assert totals["sums"].tolist() == [1, 1]


@pytest.mark.parametrize(
    "columns", ["prompt_tokens,cache_hit_rate", "uncached,Input (M)"]
)
def test_a_rate_or_a_count_in_millions_is_not_passed_by(table, columns):
    with pytest.raises(Unclear):
        table(timed(columns, "900,0.8"))


@pytest.mark.parametrize("spell", [list, json.dumps, np.array])
def test_a_trace_of_blocks(tmp_path, spell):
    blocks = [[0, 1, *range(5, 400)], [0, 2]]
    ids = list(map(spell, blocks))
    trace = pd.DataFrame({"timestamp": [0, 1500], "input_length": 9, "hash_ids": ids})
    trace.to_csv(tmp_path / "trace.csv")
    trace.to_json(tmp_path / "trace.jsonl", orient="records", lines=True)
    trace.to_parquet(tmp_path / "trace.parquet")
    for source in (*tmp_path.iterdir(), tmp_path, trace):
        rows = load(source, options=ReadOptions(unit="ms")).requests
        assert [list(map(int, ids.split(" "))) for ids in rows["hash_ids"]] == blocks
        assert (rows["session_no"].tolist(), rows["uncached"].sum()) == ([0, 1], 18)


def test_files_that_each_start_their_own_clock_are_separate_conversations(tmp_path):
    for n in (1, 2):
        (tmp_path / f"{n}.csv").write_text(f"time\n0\n{n}\n")
        turns = [{"time": time, "prompt_tokens": 9, "hash_ids": [1]} for time in (0, 5)]
        document = {"id": f"trace {n}", "requests": turns}
        (tmp_path / f"{n}.json").write_text(json.dumps(document))
    rows = load(tmp_path, options=ReadOptions(unit="s")).requests
    assert rows.groupby("session_no").size().tolist() == [2, 2, 2, 2]
    assert rows["hash_ids"].nunique() == 2


def test_a_document_may_list_calls_and_a_call_may_have_lists(tmp_path):
    listed = [{"created": START + n, "usage": CHAT} for n in range(3)]
    (tmp_path / "many.json").write_text(
        json.dumps({"timestamp": START, "calls": listed})
    )
    one = {
        "time": iso(0),
        "uncached": 5,
        "tags": [{"a": 1}, {"a": 2}],
        "hash_ids": [1, 2],
    }
    (tmp_path / "one.json").write_text(json.dumps(one))
    assert load(tmp_path / "many.json").requests["time"].nunique() == 3
    assert len(load(tmp_path / "one.json").requests) == 1


def as_workbook(rows, path):
    naive = {name: rows[name].dt.tz_localize(None) for name in ("time", "end")}
    rows.assign(**naive).to_excel(path.with_suffix(".xlsx"))


def by_duckdb(suffix):
    def save(rows, path):
        rows.to_parquet(source := path.with_name("source.parquet"))
        duckdb.sql(f"copy (from '{source}') to '{path.with_suffix(suffix)}'")
        source.unlink()

    return save


SAVED_AGAIN = {
    "csv": lambda rows, path: rows.to_csv(path.with_suffix(".csv")),
    "jsonl": lambda rows, path: rows.to_json(
        path.with_suffix(".jsonl"), orient="records", lines=True, date_format="iso"
    ),
    "rounded": lambda rows, path: rows.astype({"request": float}).to_csv(
        path.with_suffix(".csv")
    ),
    "duckdb csv": by_duckdb(".csv"),
    "duckdb json": by_duckdb(".json"),
    "xlsx": as_workbook,
}


@pytest.mark.parametrize("kind", SAVED_AGAIN)
def test_a_saved_table_adds_nothing_to_its_source(tmp_path, kind):
    dice, count = np.random.default_rng(0), 40
    logged = {
        "time": pd.to_datetime(START + np.arange(count) * 7.123456, unit="s", utc=True),
        "request": [f"msg_{n:04}abcdefghijkl" for n in range(count)],
        "session": dice.choice(["a", "b"], count),
        "tier": dice.choice(["batch", "gold", None], count),
        "prefix_tokens": dice.choice([5, np.nan], count),
        "shared_tokens": dice.choice([3, np.nan], count),
        "resent_tokens": dice.choice([1234.5, np.nan], count),
        **{name: dice.integers(1, 9000, count) for name in TOKENS},
    }
    source = combine([pd.DataFrame(logged)]).requests
    SAVED_AGAIN[kind](source, tmp_path / "saved")
    kept = list(logged.keys() - {"time", "request"})
    pd.testing.assert_frame_equal(load(tmp_path).requests[kept], source[kept])
    assert sorted(load(tmp_path, source).requests["request"]) == sorted(
        source["request"]
    )
