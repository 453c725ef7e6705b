"""Every count in a table is read, or the table is refused with the option that settles it."""

import json
import re

import duckdb
import numpy as np
import pandas as pd
import pytest

from cachegap.errors import InputError
from cachegap.schema import TOKENS, ReadOptions
from cachegap.sources import Refusal, load, tables
from cachegap.table import combine

START = 1768298407


def timed(columns, *rows):
    return "\n".join(
        [f"time,{columns}", *(f"{START + 60 * n},{row}" for n, row in enumerate(rows))]
    )


def sums(frame):
    return {
        name: int(frame[name].sum())
        for name in TOKENS
        if name in frame and frame[name].any()
    }


@pytest.fixture
def read(tmp_path):
    def read(content, name="file.csv", **options):
        (tmp_path / name).write_text(content, "utf-8")
        return tables.read(tmp_path / name, ReadOptions(**options)).requests

    return read


USAGE = {
    "prompt_tokens": 900,
    "completion_tokens": 50,
    "prompt_tokens_details": {"cached_tokens": 800},
}
RIGHT = {"uncached": 100, "read": 800, "output": 50}


@pytest.mark.parametrize(
    ("columns", "row"),
    [
        ("prompt,cached,completion", "900,800,50"),
        (
            "Request tokens,Cached tokens,Response tokens,Total tokens,delay_ms",
            "900,800,50,950,7",
        ),
        ("tokens_in,tokens_cached,tokens_out,total_tokens", "900,800,50,950"),
        (
            "input_tokens,cache_read_input_tokens,output_tokens,total_tokens",
            "900,800,50,950",
        ),
        ("input_tokens,cache_read,output_tokens,total_tokens", "100,800,50,950"),
        (
            "input_tokens,cache_read_input_tokens,output_tokens,total_tokens",
            "100,800,50,150",
        ),
        ("input_tokens,input_tokens_details.cached_tokens,output_tokens", "900,800,50"),
        ("input_tokens,uncached,read,output", "900,100,800,50"),
        (
            "prompt_tokens,prompt_cache_hit_tokens,prompt_cache_miss_tokens,output",
            "900,800,100,50",
        ),
        (
            "prompt_tokens,cached_tokens,cache_read_input_tokens,output",
            "900,800,800,50",
        ),
        (
            "prompt_tokens,cached_tokens,completion_tokens,reasoning_tokens",
            "900,800,50,20",
        ),
        (
            "prompt_tokens,cached_tokens,completion_tokens,reasoning_tokens",
            "900,800,20,30",
        ),
        (
            "prompt_tokens,cached_tokens,completion_tokens,reasoning_tokens,total_tokens",
            "900,800,30,20,950",
        ),
        (
            "promptTokenCount,cachedContentTokenCount,candidatesTokenCount,thoughtsTokenCount",
            "900,800,30,20",
        ),
        (
            "gen_ai.usage.prompt_tokens,gen_ai.usage.cache_read.input_tokens,llm.output",
            "900,800,50",
        ),
        (
            "uncached,read,output,max_tokens,tokens_per_second,cache_hit_rate,cost.input",
            "100,800,50,9,9,9,9",
        ),
        (
            "uncached,read,output,input,cached,access_token,cache_ttl,audio_tokens",
            "100,800,50,Hi,1,x7,300,0",
        ),
        (
            "prompt_tokens,cached_tokens,output,prompt_tokens_details.text_tokens",
            "900,800,50,900",
        ),
    ],
)
def test_counts_under_any_name(read, columns, row):
    assert sums(read(timed(columns, row))) == RIGHT


@pytest.mark.parametrize("inside", [dict, json.dumps, repr])
@pytest.mark.parametrize("kind", ["csv", "jsonl", "parquet", "frame"])
def test_counts_inside_a_cell(tmp_path, inside, kind):
    frame = pd.DataFrame(
        {"time": [START], "info": [inside({"reply": {"usage": USAGE}, "user": "ann"})]}
    )
    frame.to_csv(tmp_path / "csv")
    frame.to_json(tmp_path / "jsonl", orient="records", lines=True)
    frame.to_parquet(tmp_path / "parquet")
    part = tables.from_frame(frame) if kind == "frame" else tables.read(tmp_path / kind)
    assert sums(part.requests) == RIGHT


@pytest.mark.parametrize(
    ("columns", "row", "message", "settled"),
    [
        (
            "uncached,output,reused_tokens",
            "100,50,800",
            "--column ROLE=NAME",
            {"column": "read=reused_tokens"},
        ),
        (
            "uncached,read,output,user_tokens",
            "100,800,50,7",
            "'user_tokens'",
            {"ignore": "user_tokens"},
        ),
        (
            "uncached,read,output,n_tokens",
            "100,800,50,7",
            "--ignore n_tokens",
            {"ignore": "N_tokens"},
        ),
        (
            "uncached,read,output,total_tokens",
            "100,800,50,999",
            "not the sum",
            {"ignore": "total_tokens"},
        ),
        (
            "uncached,read,output,cached_tokens",
            "100,800,50,700",
            "agree",
            {"ignore": "cached_tokens"},
        ),
        (
            "uncached,read,output,steps",
            '100,800,50,"[{""input_tokens"": 5}]"',
            "--ignore",
            {"ignore": "steps"},
        ),
        (
            "uncached,read,output,usage",
            "100,800,50,Usage(input_tokens=5)",
            "--ignore",
            {"ignore": "usage"},
        ),
        (
            "uncached,read,output,x",
            '100,800,50,"{""cache"": {""odd"": 5}}"',
            "'x.cache.odd'",
            {"ignore": "odd"},
        ),
        (
            "input_tokens,cache_read_input_tokens,output",
            "900,800,50",
            "--input-includes-cached",
            {"input_includes_cached": True},
        ),
    ],
)
def test_a_count_that_is_not_understood_is_refused(
    tmp_path, read, columns, row, message, settled
):
    assert sums(read(timed(columns, row), **settled)) == RIGHT
    (tmp_path / "other.csv").write_text(timed("uncached", 1))
    with pytest.raises(InputError, match=re.escape(message)):
        load(tmp_path)


def test_an_option_for_one_file_loses_nothing_in_another(tmp_path):
    (tmp_path / "a.csv").write_text(timed("reused_tokens,read", "800,", ",70"))
    (tmp_path / "b.csv").write_text(timed("read", 5))
    assert (
        load(tmp_path, options=ReadOptions(column="read=reused_tokens"))
        .requests["read"]
        .sum()
        == 875
    )


def test_a_broken_table_of_usage_is_refused_but_other_files_are_passed_over(tmp_path):
    (tmp_path / "good.csv").write_text(timed("uncached,read", "1,0"))
    (tmp_path / "prices.csv").write_text("model,input,output\nm,3,15\n")
    (tmp_path / "bill.csv").write_text(
        "day,requests,uncached,miss_rate,cost_ratio\n2026-01-13,2,1,1,1\n"
    )
    assert len(load(tmp_path).warnings) == 2
    (tmp_path / "ragged.csv").write_text(timed("uncached,read", "1,0", "1,000,0"))
    with pytest.raises(InputError, match="line 3"):
        load(tmp_path)


def test_what_input_means_is_settled_for_the_file_and_not_by_one_makers_rows(read):
    columns = "model,input_tokens,cache_read_input_tokens"
    assert read(timed(columns, "claude-a,3,800", "claude-b,900,800"))[
        "uncached"
    ].tolist() == [3, 900]
    with pytest.raises(Refusal, match="--input-excludes-cached"):
        read(timed(columns, "claude-a,3,800", "claude-a,3,800", "gpt-5,900,800"))


def test_each_provider_may_have_its_own_columns(read):
    columns = "prompt_tokens,cached_tokens,input_tokens,cache_read_input_tokens"
    assert sums(read(timed(columns, "900,800,,", ",,3,700"))) == {
        "uncached": 103,
        "read": 1500,
    }


def test_a_last_row_of_totals_is_checked(read):
    assert sums(read(timed("uncached", 700, 500) + '\nTotal,"1,200"')) == {
        "uncached": 1200
    }
    with pytest.raises(Refusal, match="adds up to 1200"):
        read(timed("uncached", 700, 500) + "\nTotal,1300")


def test_events_between_requests_are_not_requests(read):
    assert read(timed("model,uncached", "m,5", ",", "m,"))["uncached"].tolist() == [
        5,
        0,
    ]


def test_a_table_without_cache_counts_says_so(read):
    assert read(timed("prompt_tokens", 5))["cache_unlogged"].all()
    assert "cache_unlogged" not in read(timed("prompt_tokens,cached_tokens", "5,0"))


@pytest.mark.parametrize(
    ("columns", "rows", "role", "labels"),
    [
        (
            "service_tier",
            ["Batch", "default", "scale"],
            "tier",
            ["batch", "", "scale (tier)"],
        ),
        (
            "speed,service_tier",
            ["fast,priority", ",flex", "standard,"],
            "tier",
            ["fast+priority", "flex", ""],
        ),
        ("tier", ["Priority", "standard"], "tier", ["priority", "standard"]),
        ("tier", ["Priority", "basic"], "tier", ["Priority (label)", "basic"]),
        ("tier,service_tier", ["gold,batch", "gold,"], "tier", ["batch", "gold"]),
        ("speed,variant", ["fast,fast", "slow,flex"], "tier", ["", ""]),
        ("speed,fast_mode", ["normal,true", "normal,false"], "tier", ["fast", ""]),
        ("inference_geo", ["US", "global"], "region", ["us", ""]),
        ("region", ["us", "emea"], "region", ["", ""]),
        ("Provider Name", ["Bedrock"], "provider", ["bedrock"]),
    ],
)
def test_a_providers_word_sets_the_price_and_a_users_does_not(
    read, columns, rows, role, labels
):
    found = combine([read(timed(columns, *rows))]).requests.reindex(columns=[role])
    assert found[role].astype(object).fillna("").tolist() == labels


CLAUDE_CONSOLE = (
    "usage_date_utc,model_version,api_key,usage_type,usage_input_tokens_no_cache,"
    "usage_input_tokens_cache_write_1h,usage_input_tokens_cache_read,usage_output_tokens\n"
    "2026-03-01,claude-sonnet-4-5,a,batch,10,200,3000,{}\n2026-03-01,claude-sonnet-4-5,b,batch,10,200,3000,7\n"
)
EXPORTS = {
    CLAUDE_CONSOLE.format(5): (
        0,
        2,
        {"uncached": 20, "write_1h": 400, "read": 6000, "output": 12},
    ),
    "start_time,start_time_iso,num_model_requests,model,batch,input_tokens,input_cached_tokens,output_tokens\n1772323200,2026-03-01T00:00:00+00:00,,,,,,\n1772409600,2026-03-02T00:00:00+00:00,9.0,gpt-5,True,900.0,800.0,50.0\n": (
        0,
        9,
        RIGHT,
    ),
    "Date,Model,Input (w/ Cache Write),Input (w/o Cache Write),Cache Read,Output,Total Tokens,Requests\n2026-03-01T10:00:07Z,auto,4,100,800,50,954,2\n": (
        1,
        0,
        RIGHT | {"write_unknown": 4},
    ),
    "created_at,tokens_prompt,tokens_completion,tokens_reasoning,tokens_cached,model_permaslug,cost_cache\n2026-03-01 10:00:07,900,50,20,800,openai/gpt-5,-0.1\n": (
        1,
        0,
        RIGHT,
    ),
}


@pytest.mark.parametrize(
    "content", EXPORTS, ids=["claude", "openai", "cursor", "openrouter"]
)
def test_vendors_exports(read, content):
    data = combine([read(content)])
    rows = data.requests if len(data.requests) else data.totals
    assert (len(data.requests), data.totals["sums"].sum(), sums(rows)) == EXPORTS[
        content
    ]
    assert "unknown" not in set(rows["model"])
    assert "batch" not in content or set(rows["tier"]) == {"batch"}
    assert "permaslug" not in content or set(rows["provider"]) == {"openrouter"}


def test_the_consoles_hours_are_totals_and_keep_their_context_window(read):
    header = "usage_date_utc,context_window,usage_input_tokens_no_cache\n"
    totals = combine(
        [read(f"{header}2026-03-01 10:00,≤ 200k,5\n2026-03-01 11:00,200k - 1M,5\n")]
    ).totals
    assert totals["tier"].astype(object).fillna("").tolist() == ["", "200k - 1m"]


def test_a_row_for_all_models_is_not_added_to_them(read):
    assert sums(
        read(
            "date,model,uncached\n2026-03-01,a,5\n2026-03-01,b,7\n2026-03-01,Total,12\n"
        )
    ) == {"uncached": 12}


def test_a_hit_rate_is_not_taken_for_no_hits(read):
    with pytest.raises(Refusal, match="--ignore cache_hit_rate"):
        read(timed("prompt_tokens,cache_hit_rate", "900,0.8"))


def test_counts_in_millions_are_not_taken_for_tokens(read):
    with pytest.raises(Refusal, match=r"Input \(M\)"):
        read(timed("Input (M)", 12))


def test_a_later_export_replaces_the_day_that_was_not_over(read):
    early, late = (
        CLAUDE_CONSOLE.format(5),
        CLAUDE_CONSOLE.format(9).replace("3000", "4000", 1),
    )
    totals = combine([read(early), read(late)]).totals
    assert (totals["read"].sum(), totals["output"].sum()) == (7000, 16)


@pytest.mark.parametrize(
    "spell", [list, json.dumps, np.array, lambda ids: " ".join(map(str, ids))]
)
def test_a_trace_of_blocks(tmp_path, spell):
    blocks = [[0, 1, *range(5, 400)], [0, 2]]
    trace = pd.DataFrame(
        {
            "timestamp": [0, 1500],
            "input_length": 9,
            "hash_ids": list(map(spell, blocks)),
        }
    )
    trace.to_csv(tmp_path / "trace.csv")
    trace.to_json(tmp_path / "trace.jsonl", orient="records", lines=True)
    trace.to_parquet(tmp_path / "trace.parquet")
    for path in tmp_path.iterdir():
        rows = load(path, options=ReadOptions(unit="ms")).requests
        assert [list(map(int, ids.split(" "))) for ids in rows["hash_ids"]] == blocks
        assert (rows["session_no"].tolist(), rows["uncached"].sum()) == ([0, 1], 18)


def test_files_that_each_start_their_own_clock_are_separate_conversations(tmp_path):
    for n in (1, 2):
        (tmp_path / f"{n}.csv").write_text(f"time\n0\n{n}\n")
        turns = [{"time": time, "prompt_tokens": 9, "hash_ids": [1]} for time in (0, 5)]
        (tmp_path / f"{n}.json").write_text(
            json.dumps({"id": f"trace {n}", "requests": turns})
        )
    rows = load(tmp_path, options=ReadOptions(unit="s")).requests
    assert rows.groupby("session_no").size().tolist() == [2, 2, 2, 2]
    assert rows["hash_ids"].nunique() == 2


def test_dates_without_times_and_lines_with_a_comma(read):
    assert read("date;input\n21.09.2026;5\n")["time"][0].day == 21
    assert len(read(f'{{"time": {START}}},\n{{"time": {START}}}\n', "file.jsonl")) == 2


def requests(count=40):
    dice = np.random.default_rng(0)
    return pd.DataFrame(
        {
            "time": pd.to_datetime(
                START * 10**6 + np.arange(count) * 7_123_456, unit="us", utc=True
            ),
            "request": [f"msg_{n:04}abcdefghijkl" for n in range(count)],
            "session": dice.choice(["a", "b"], count),
            "tier": dice.choice(["batch", "gold", None], count),
            "region": dice.choice(["us", "mars"], count),
            "hash_ids": "1 2",
            "prefix_tokens": dice.choice([5, np.nan], count),
            "sums": np.where(np.arange(count) % 9, 0, 3),
            "chain": "main",
            **{name: dice.integers(1, 9000, count) for name in TOKENS},
        }
    ).assign(session=lambda rows: rows["session"].mask(rows["sums"] > 0, "c"))


def as_workbook(rows, path):
    naive = {name: rows[name].dt.tz_localize(None) for name in ("time", "end")}
    rows.assign(**naive).to_excel(path.with_suffix(".xlsx"))


def by_duckdb(suffix):
    def save(rows, path):
        rows.to_parquet(source := path.with_name("source.parquet"))
        duckdb.sql(f"copy (from '{source}') to '{path.with_suffix(suffix)}'")
        source.unlink()

    return save


@pytest.mark.parametrize(
    "save",
    [
        lambda rows, path: rows.to_csv(path.with_suffix(".csv")),
        lambda rows, path: rows.to_json(
            path.with_suffix(".jsonl"), orient="records", lines=True, date_format="iso"
        ),
        lambda rows, path: rows.astype({"request": float}).to_csv(
            path.with_suffix(".csv")
        ),
        by_duckdb(".csv"),
        by_duckdb(".json"),
        as_workbook,
    ],
    ids=["csv", "jsonl", "rounded", "duckdb csv", "duckdb json", "xlsx"],
)
def test_a_saved_table_adds_nothing_to_its_source(tmp_path, save):
    source = combine([requests()])
    rows = pd.concat([source.requests, source.totals], ignore_index=True)
    save(rows, tmp_path / "saved")
    alone = load(tmp_path)
    kept = [
        name
        for name in source.requests
        if name not in ("request", "time", "weak_id", "stale")
    ]
    pd.testing.assert_frame_equal(alone.requests[kept], source.requests[kept])
    both = combine([source.requests, source.totals, alone.requests, alone.totals])
    assert sorted(both.requests["request"]) == sorted(source.requests["request"])
    assert both.totals["sums"].tolist() == source.totals["sums"].tolist() != []


@pytest.mark.parametrize(
    "columns",
    [
        {
            "time": ["2026-01-13T10:00:00Z"],
            "tool": "Claude Code",
            "read": " 7",
            "write": 5,
            "output": "",
        },
        {"gap": ["4m 16s", 3], "session": ["a", "b"]},
    ],
)
def test_a_frame_gives_what_its_csv_gives(tmp_path, columns):
    (frame := pd.DataFrame(columns)).to_csv(tmp_path / "file.csv")
    part, loaded = tables.from_frame(frame), load(tmp_path)
    given = combine(
        *([] if rows is None else [rows] for rows in (part.requests, part.gaps))
    )
    pd.testing.assert_frame_equal(given.requests, loaded.requests)
    pd.testing.assert_frame_equal(given.bare_gaps, loaded.bare_gaps)


@pytest.mark.parametrize("suffix", ["csv", "jsonl"])
def test_files_read_together_give_what_they_give_alone(tmp_path, suffix):
    rows = requests().drop(columns=["request", "sums"])
    paths = [tmp_path / f"{n}.{suffix}" for n in range(4)]
    for n, path in enumerate(
        paths
    ):  # overlapping, and each with two identical requests
        some = rows.iloc[[9 * n, *range(9 * n, 9 * n + 12)]]
        as_json = some.to_json(orient="records", lines=True, date_format="iso")
        path.write_text(some.to_csv(index=False) if suffix == "csv" else as_json)
    (together,) = tables.read_many(paths)
    alone = combine([tables.read(path).requests for path in paths])
    pd.testing.assert_frame_equal(combine([together.requests]).requests, alone.requests)
    assert len(alone.requests) == 39 + 4


def test_one_file_does_not_settle_what_input_means_in_another(tmp_path):
    for name, row in (("a.csv", "3,800"), ("b.csv", "900,800")):
        (tmp_path / name).write_text(timed("input_tokens,cache_read_input_tokens", row))
    with pytest.raises(Refusal, match=r"b\.csv.*--input-includes-cached"):
        list(tables.read_many(sorted(tmp_path.iterdir())))
