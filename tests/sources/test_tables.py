"""Users' files: each gives the clean file's result, or a message with the cure."""

import gzip
import io
import json
import random
import zipfile
from datetime import datetime, timedelta

import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from cachegap.errors import InputError
from cachegap.schema import TOKENS, ReadOptions
from cachegap.sources import tables
from cachegap.table import assemble

GAPS = [12.5, 0.0, 256.0]
TIMES = ["2026-01-13 10:00:00", "2026-01-13 13:04:16"]


def load(path, **options):
    part = tables.read(path, ReadOptions(**options))
    return assemble(*tables.stacked([part]), part.skipped_lines, part.warnings)


@pytest.fixture
def saved(tmp_path):
    def save(content, name="file.csv"):
        (tmp_path / name).write_bytes(
            content.encode() if isinstance(content, str) else content
        )
        return tmp_path / name

    return save


@pytest.fixture
def read(saved):
    def read(content, name="file.csv", **options):
        return load(saved(content, name), **options)

    return read


def workbook(*sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for rows in sheets:
        sheet = book.create_sheet()
        for row in rows:
            sheet.append(row)
    book.save(file := io.BytesIO())
    return file.getvalue()


def parquet(metadata=None, **columns):
    pq.write_table(pa.table(columns, metadata=metadata), file := io.BytesIO())
    return file.getvalue()


def lines(*records):
    return "".join(json.dumps(record) + "\n" for record in records)


def short(value):
    return repr(value)[:50]


@pytest.mark.parametrize(
    "content",
    [
        "12.5\n0\n256",
        "12,5\n0\n256\n",
        "12.5, 0, 256\n",
        "12.5 0 256\n",
        "gap\r12.5\r0\r256\r",
        "\ufeffGap (s)\r\n\r\n 12.5 \r\n  \r\n0\r\n2.56E2\r\n",
        "gap\n12.5\n0\n256\n".encode("utf-16"),
        "gap,note\n12.5,café\n0,\n256,\n".encode("cp1252"),
        "My gaps\n\n# exported 2026-01-01\nseconds\n12.5\n# a comment\n0\n256\n",
        "```\ngap\n12.5\n0\n256\n```\n",
        "gap\n12.5\ngap\n0\n256\n",
        "Gaps in milliseconds\n\ngap\n12500\n0\n256000\n",
        "# unit: ms\n12500\n0\n256000\n",
        "Last 30 days\ngap\n12.5\n0\n256\n",
        workbook([["My pauses (ms)"], ["gap"], [12500], [0], [256000]]),
        "note,gap\n,-\na,12.5\nb,0\nc,256\n",
        "gap_ms\n12500\n0\n256000\n",
        "gapMs\n12 500\n0\n256 000\n",
        "gap\nms\n12500\n0\n256000\n",
        "gap\n12,5 s\n0s\n4m 16s\n",
        "12500ms\n0\n4 mins 16 secs\n",
        "gap\n00:00:12.5\n0 days 00:00:00\n00:04:16\n",
        "gap\nPT12.5S\nPT0S\nPT4M16S\n",
        "gap,unit\n12500,ms\n0,h\n256,s\n",
        "sep=;\nReport;\n;\nNote;Gap\nx;12,5\n;\nx;0\nx;256\nTotal;268,5\n",
        "date,gap,\n2026-01-01,12.5,\n2026-01-01,0,\n2026-01-02,256,\n",
        "gap,note\n12.5,a,\n0,b,\n256,c,\n",
        ",gap\n0,12.5\n1,0\n2,256\n",
        "[12.5, 0, 256]",
        "[\n12.5,\n0,\n256\n]",
        '{"unit": "ms", "gaps": [12500, 0, 256000]}',
        '{"data": [{"gap": 12.5}, {"gap": "0"}, {"gap": "4m 16s"}]}',
        '{"gap": {"0": 12.5, "1": 0, "2": 256}}',
        '{"columns": ["gap"], "index": [0, 1, 2], "data": [[12.5], [0], [256]]}',
        lines(*({"gap_seconds": gap} for gap in GAPS)),
        gzip.compress(b"gap\n12.5\n0\n256\n", mtime=0),
        pa.compress(b"[12.5, 0, 256]", "zstd", asbytes=True),
        parquet(gap=GAPS),
        parquet(gap=[timedelta(seconds=gap) for gap in GAPS]),
        workbook(
            [["Read me"]],
            [
                ["Title"],
                [],
                [None, "Gap"],
                [None, 12.5],
                [None, "0"],
                [None, timedelta(0, 256)],
            ],
        ),
    ],
    ids=lambda content: "workbook" if content[:2] == b"PK" else short(content),
)
def test_gap_files_as_people_save_them(saved, content):
    requests, (gaps,) = tables.stacked([tables.read(saved(content), ReadOptions())])
    assert (len(requests), gaps["gap"].tolist()) == (0, GAPS)
    assert "session" not in gaps or gaps["session"].nunique(dropna=False) == 1


@pytest.mark.parametrize(
    "content",
    [
        "session,gap\na,12.5\nb,256\na,0\n",
        '"Gap Seconds", "Session ID"\n"12.5", "a"\n"256", "b"\n"0", "a"\n',
        "a,12.5\nb,256\na,0\n",
        "a;12,5\nb;256\na;0\n",
        "#1\t12.5\n#2\t256\n#1\t0\n",
        "a   12.5\nb  256\na 0\n",
        "# session gap_ms\n1 12500\n# a comment\n2 256000\n1 0\n",
        "session,gap\n-,-\na b,12.5\nb,256\na\xa0b,0\n",
        "# unit: ms\na 12500\nb 256000\na 0\n",
        "session gap\n1 12.5\n2 256\n1 0\n",
        "session,gap\né,12.5\nb,256\ne\u0301,0\n",
        "session,gap\né,12.5\nè,256\né,0\n".encode("cp1252"),
        "session,timestamp,gap\na,1,\na,2,12.5\nb,3,256\na,4,0\n",
        '{"a": [12.5, 0], "b": [256]}',
        '[["a", 12.5], ["b", 256], ["a", 0]]',
    ],
    ids=short,
)
def test_sessions_in_gap_files(read, content):
    assert read(content).bare_gaps.to_numpy().tolist() == [[0, 12.5], [0, 0], [1, 256]]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("gap\n1\n\n# note\n-3\n", r"file.csv, line 5: '-3' .* negative"),
        ("1\n2\nno gap\n3\n", "line 3: 'no gap'"),
        ("a,1\na,2\na,oops\n", "line 3: 'oops'"),
        ('note,gap\n"two\nlines",1\nx,about 2\n', "line 4: 'about 2'"),
        ("gap\n1\nNaN\n", "line 3"),
        ("gap\n1\n#N/A\n", "line 3"),
        ("gap\n1\ninf\n", "line 3"),
        ("gap\n1\n−4m\n", "line 3.*negative"),
        ("gap\n1\n4m 16\n", "line 3"),
        ("gap\n1\n3 months\n", "line 3"),
        ("gap\n1,5\n2,5\n3.5\n", "line 4.*--decimal"),
        ("session,gap\na,1\na,1,5\n", "line 3.*3 fields"),
        ('gap,note\n1,"open\n2,x\n', "quote"),
        ("[1, 2, -3]", "item 3"),
        ("[1,\n2,\n]", "JSON.*line [23]"),
        ('{"gap": 1}\n\n{"gap": true}\n', "line 3"),
        ('{"gap": 1}\n{"gap": \n{"gap": 2}\n', "line 2"),
        (workbook([["gap"], [1], [], [-1]]), "row 4"),
        (parquet(gap=[1, -1]), "row 2"),
        ("", "file.csv"),
        ("name,price\na,1\n", "'name' and 'price'.*--column"),
        ("time\n2026-01-13 10:00 CST\n", "line 2"),
        ("time\n2026-02-30 10:00\n", "line 2"),
        ("time\n2026-01-13\n2026-01-14\n", "column 'time'"),
        ("time\n13/01/2026 10:00\n01/13/2026 10:00\n", "line 3"),
        ("time\n1768298400\n1768298460\n17682984\n", "line 4"),
        ("time\n26-09-01 23:59\n26-09-02 00:00\n", "year"),
        ("session,elapsed\na,0\na,400\n", "--column"),
        ("time,read\n1768298400,1.5\n", "line 2: '1.5'"),
        ("time,read\n1768298400,-1\n", "negative"),
        ("time,reset\n1768298400,maybe\n", "line 2"),
        ("time,total_input,read\n1768298400,5,9\n", "line 2"),
        ("read,output\n1,2\n", "`time`"),
        ("seconds,prompt_tokens\n0,5\n9,7\n", "--column time=NAME.*--column gap=NAME"),
        (workbook(*[[["time", "read"], [1768298400, 1]]] * 2), "sheets"),
    ],
    ids=lambda content: "workbook" if content[:2] == b"PK" else short(content),
)
def test_bad_files_are_refused_with_the_place(read, content, message):
    with pytest.raises(InputError, match=message):
        read(content)


@pytest.mark.parametrize(
    ("content", "option", "settled", "gaps"),
    [
        ("12,5\n3,25\n", "--decimal", {"decimal": ","}, [12.5, 3.25]),
        ("12,5\n3,25\n", "--column 2", {"column": "2"}, [5, 25]),
        ("session;gap\na;1.234\n", "--decimal", {"decimal": ","}, [1234]),
        ("session;gap\na;1.234\n", "--decimal", {"decimal": "."}, [1.234]),
        ("gap\n1,234\n", "--decimal", {"decimal": "."}, [1234]),
        ("gap\n4:16\n", "--unit", {"unit": "min"}, [256]),
        ("gap\n4:16\n", "--unit", {"unit": "h"}, [15360]),
        ("gap_s,gap_ms\n1,2000\n", "--column", {"column": "gap_ms"}, [2]),
        ("gap,count\n10,100\n", "--column 1", {"column": "1"}, [10]),
        ("Working hours\ngap\n10\n", "--unit", {"unit": "s"}, [10]),
        ("a,b\n1,2\n", "--column", {"column": "B", "unit": "min"}, [120]),
        ("time\n5\n7\n", "--column gap=time", {"column": "gap=1"}, [5, 7]),
    ],
)
def test_an_ambiguous_file_names_the_option_that_settles_it(
    read, content, option, settled, gaps
):
    with pytest.raises(InputError, match=option):
        read(content)
    assert read(content, **settled).bare_gaps["gap"].tolist() == gaps


@pytest.mark.parametrize(
    ("content", "count"),
    [
        ("gap", 0),
        ("session,gap\n\n", 0),
        ("gap\n" + "\n" * 20_000 + "1\n", 1),
        ("1 " * 3000, 3000),
    ],
    ids=short,
)
def test_no_gap_is_lost_or_invented_at_the_edges(read, content, count):
    assert len(read(content).bare_gaps) == count


def test_what_is_left_out_or_assumed_is_reported(read):
    data = read("session,gap\na,\na,3\n")
    assert data.skipped_lines == 1
    assert "line 2" in data.warnings[0]
    assert "'x'" in read("x\n1\n").warnings[0]
    assert "--timezone" in read(f"time\n{TIMES[0]}\n").warnings[0]
    assert "#N/A" in read(workbook([["gap"], [1], ["#DIV/0!"]])).warnings[0]
    assert not read("session,gap\na,1\n").warnings


@pytest.mark.parametrize(
    ("content", "options"),
    [
        ("time\n2026-01-13T13:04:16Z\n2026-01-13T10:00:00Z\n", {}),
        ("2026-01-13 10:00:00\n2026-01-13 13:04:16\n", {}),
        ("Timestamp\n2026-01-13T15:30:00+05:30\n2026-01-13 14:04:16 GMT+0100\n", {}),
        (
            "time\n2026-01-13 11:00\n2026-01-13T13:04:16Z\n",
            {"timezone": "Europe/Berlin"},
        ),
        (
            "time\n2026-01-13 05:00\n2026-01-13 08:04:16\n",
            {"timezone": "America/New_York"},
        ),
        ("1768298400\n1768309456\n", {}),
        ("time\n20260113110000\n20260113140416\n", {"timezone": "Europe/Berlin"}),
        (
            "Tue Jan 13 10:00:00 UTC 2026\nTue Jan 13 14:04:16 2026\n",
            {"timezone": "Europe/Berlin"},
        ),
        ("ts\n1768298400000\n1768309456000\n", {}),
        ("[1768298400000000000, 1768309456000000000]", {}),
        ("time\n13.01.2026 10:00\n13.01.2026 13:04:16\n", {}),
        ("time\n1/13/26 10:00 AM\n1/13/26 1:04:16 PM\n", {}),
        ('time\n"Jan 13, 2026 10:00"\n13 January 2026 13:04:16 UTC\n', {}),
        ("Date;Time\n13/01/2026;10:00:00\n13/01/2026;13:04:16\n", {}),
        ("time\n46035.416666667\n46035.544629630\n", {"unit": "d"}),
        (workbook([["When"], *([datetime.fromisoformat(time)] for time in TIMES)]), {}),
        (parquet(time=pd.to_datetime(TIMES, utc=True).tz_convert("Asia/Tokyo")), {}),
    ],
    ids=lambda content: (
        "workbook" if str(content).startswith("b'PK") else short(content)
    ),
)
def test_timestamps_as_people_save_them(read, content, options):
    assert (
        read(content, **options).requests["time"].tolist()
        == pd.to_datetime(TIMES, utc=True).tolist()
    )


def test_day_and_month_are_never_guessed(read):
    content = "time\n01/02/2026 10:00\n"
    with pytest.raises(InputError, match=r"line 2.*--day-first"):
        read(content)
    assert [
        read(content, day_first=first).requests["time"][0].month
        for first in (True, False)
    ] == [2, 1]


def test_clock_changes(read):
    data = read("time\n2026-03-29 01:59\n2026-03-29 03:00\n", timezone="Europe/Berlin")
    assert data.requests["time"].diff()[1] == timedelta(minutes=1)
    assert (
        "twice"
        in read("time\n2026-10-25 02:30\n", timezone="Europe/Berlin").warnings[0]
    )
    with pytest.raises(InputError, match="--timezone"):
        read("time\n2026-03-29 02:30\n", timezone="Europe/Berlin")


@pytest.mark.parametrize(
    ("columns", "values", "options"),
    [
        ("uncached,read,write_1h,write_unknown,output", "3,20000,900,100,40", {}),
        (
            "Uncached Tokens,Cache Read,Write 1h,Cache Write,Output",
            '3,"20,000",900,"1,000",40.0',
            {},
        ),
        (
            "prompt_tokens,cached_tokens,cacheWrite1h,cacheWrite,completion_tokens",
            "21003,20000,900,1000,40",
            {},
        ),
        ("input,read,write_1h,write,output", "3,2.000E+04,900,1000,40", {}),
        (
            "input,read,write_1h,write,output",
            "21003,20000,900,1000,40",
            {"column": "total_input=input"},
        ),
        (
            "input_tokens,cache_read_input_tokens,ephemeral_1h_input_tokens,cache_creation_input_tokens,output",
            "3,20000,900,1000,40",
            {},
        ),
    ],
)
def test_token_columns_become_disjoint_counts(read, columns, values, options):
    data = read(f"time,{columns}\n1768298400,{values}\n", **options)
    expected = {
        "uncached": 3,
        "read": 20000,
        "write_1h": 900,
        "write_unknown": 100,
        "output": 40,
    }
    assert (
        data.requests[list(TOKENS)].iloc[0].to_dict()
        == dict.fromkeys(TOKENS, 0) | expected
    )
    assert not data.warnings


def test_an_input_count_that_may_include_the_cache_is_not_guessed(read):
    with pytest.raises(
        InputError, match=r"--input-includes-cached.*--input-excludes-cached"
    ):
        read("time,input_tokens,cache_read\n1768298400,900,800\n")


TABLE = pd.DataFrame(
    {
        "session": ["007", "007", "b"],
        "request": ["1", "2", "1"],
        "time": [
            "2026-01-13T10:00:00.123Z",
            "2026-01-13T10:01:00.000Z",
            "2026-01-13T10:00:00.123Z",
        ],
        "model": "m",
        "uncached": [1234, 5, 1234],
        "read": [0, 1200, 0],
        "reset": [False, True, False],
        "trigger": ["Human", "tool", None],
        "prefix_version": ["v1", None, "=v2"],
        "latency_ms": [1500.5, None, 20],
    }
)
SAVED = {
    "parquet": TABLE.to_parquet(),
    "csv": TABLE.to_csv().encode(),
    "tsv": TABLE.to_csv(sep=";", decimal=",", index=False).encode(),
    "jsonl": TABLE.to_json(orient="records", lines=True).encode(),
    "json": TABLE.to_json(orient="records", indent=1).encode(),
}


@pytest.mark.parametrize("kind", SAVED)
def test_a_request_table_is_the_same_in_every_format(read, kind):
    rows = read(SAVED[kind], f"file.{kind}").requests
    pd.testing.assert_frame_equal(rows, read(SAVED["parquet"]).requests)
    assert rows["session"].tolist() == ["007", "007", "b"]
    assert rows["trigger"].tolist() == ["human", "tool", "other"]
    assert rows["prefix_version"].dropna().tolist() == ["v1", "=v2"]
    assert rows["latency"].dropna().tolist() == [1.5005, 0.02]
    assert rows["reset"].tolist() == [False, True, False]


@pytest.mark.parametrize("reads", [(0, 0), (10, 20)])
def test_a_random_id_on_unlike_requests_drops_none(read, reads):
    content = (
        "request_id,time,read\n9b1deb4d3b7d,1768298400,{}\n9b1deb4d3b7d,1768298460,{}\n"
    )
    assert len(read(content.format(*reads)).requests) == 2


def test_a_damaged_line_of_a_request_table_costs_no_neighbour(read):
    data = read('{"time": 17\n' + lines({"time": 1768298400, "output_tokens": 4}) * 2)
    assert (data.requests["output"].tolist(), data.skipped_lines) == ([4, 4], 1)


def test_a_table_can_mark_itself_synthetic(read):
    assert read("gap,synthetic\n1,TRUE\n").synthetic
    assert read(parquet({"cachegap.synthetic": "true"}, time=[1768298400])).synthetic
    assert not read("time,synthetic\n1768298400,false\n").synthetic


def far_cell():
    book = openpyxl.Workbook()
    book.active["A1"] = book.active["XFD1048576"] = 1
    book.save(file := io.BytesIO())
    return file.getvalue()


def zip_bomb():
    with zipfile.ZipFile(file := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as package:
        package.writestr("xl/sharedStrings.xml", bytes(65 << 20))
    return file.getvalue()


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: gzip.compress(b"1\n" * (1 << 20)) * 5000, "300"),
        (lambda: b"gap\n" + b"1" * (17 << 20), "limit"),
        (lambda: b"[" * 100_000, "nested"),
        (lambda: b"gap" + b",x" * 5000 + b"\n1\n", "columns"),
        (lambda: lines(*({"gap": 1, f"k{n}": 1} for n in range(2000))), "columns"),
        (zip_bomb, "unpacks"),
        (far_cell, "cells"),
    ],
)
def test_limits(read, make, message):
    with pytest.raises(InputError, match=message):
        read(make())


FUZZED = SAVED | {
    "txt": b"a 1.5\nb 2\n",
    "gaps": b"Title\nsession;gap\na;4m 16s\nb;1,5\nb;00:04:16\n",
    "dates": b"time\n13/01/2026 10:00\nJan 13 2026 1:04 PM\n",
    "gz": gzip.compress(SAVED["csv"], mtime=0),
    "xlsx": workbook([["gap"], [1], [2]]),
}


@pytest.mark.parametrize("kind", FUZZED)
def test_damaged_files_are_read_or_refused_but_never_crash(saved, kind):
    dice = random.Random(kind)
    noise = [
        b"",
        b"\0",
        b"\xff",
        b'"',
        b",",
        b";",
        b"\n",
        b"\r",
        b"[",
        b"{",
        b"-",
        b"e999",
        b"9" * 30,
        b" ",
        b"#",
    ]
    refused, parts = 0, []
    for _ in range(40):
        content = bytearray(FUZZED[kind])
        for _ in range(dice.randint(1, 3)):
            at, piece = dice.randrange(len(content) + 1), dice.choice(noise)
            content[at : at + dice.choice([0, len(piece), len(piece), 9])] = piece
        try:
            parts.append(tables.read(saved(bytes(content)), ReadOptions()))
        except InputError as error:
            assert "file.csv" in str(error)
            refused += 1
    assert refused
    assemble(*tables.stacked(parts))


@pytest.mark.parametrize(
    "content",
    [
        "model,input,write_5m\nm,3,3.75\nn,1,\n",
        "Prices\nModel;Input ($/MTok);Write 5m\nm;$3;3,75 $\nn;1;\n",
        '{"m": {"input": 3, "write_5m": 3.75}, "n": {"input": 1}}',
        workbook([["Model", "Input", "write_5m"], ["m", 3, 3.75], ["n", 1]]),
    ],
    ids=range(4),
)
def test_a_price_file(tmp_path, content):
    (path := tmp_path / "prices").write_bytes(
        content.encode() if isinstance(content, str) else content
    )
    prices = tables.read_columns(
        path, text=("model",), numbers=("input", "output", "write_5m")
    )
    assert prices.fillna(-1).to_dict("list") == {
        "model": ["m", "n"],
        "input": [3, 1],
        "write_5m": [3.75, -1],
    }
    with pytest.raises(InputError, match=r"(?i)unknown.*write.5m"):
        tables.read_columns(path, text=("model",), numbers=("input",))


def test_a_price_file_with_other_headers_and_remarks(tmp_path):
    (path := tmp_path / "prices").write_text(
        "Model,Cache hits ($/MTok),Remarks,As of\nm,0.3,5 min,2026-01-31\n"
    )
    prices = tables.read_columns(
        path, ("model",), ("read",), aliases={"cache_hits": "read"}
    )
    assert prices.to_dict("list") == {"model": ["m"], "read": [0.3]}


def test_the_reference_month(shared):
    rows = load(shared / "data/month-5m.parquet").requests
    assert (len(rows), rows["session_no"].max() + 1, rows["chain_no"].max() + 1) == (
        7156,
        85,
        92,
    )
    assert rows["read"].sum() == 661_892_794
    from_times = rows.groupby("chain_no")["time"].diff().dropna().dt.total_seconds()
    assert sorted(
        load(shared / "data/month-5m-gaps.csv").bare_gaps["gap"]
    ) == pytest.approx(sorted(from_times))
