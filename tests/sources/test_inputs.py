"""Small files through `cachegap.load`, each with a right value that was set first."""

import gzip
import json

import pandas as pd
import pytest

import cachegap
from cachegap.errors import InputError, Unclear
from cachegap.schema import WRITES, ReadOptions
from cachegap.sources import tables

T, LATER = "2026-03-14T10:00:00Z", "2026-03-14T10:01:00Z"
CLAUDE = "claude-opus-4-6"
USAGE = {
    "input_tokens": 5,
    "cache_read_input_tokens": 900,
    "cache_creation_input_tokens": 70,
    "output_tokens": 40,
}
OTHER = {"input_tokens": 7777, "output_tokens": 333}
REPLY = {"id": "msg_01a2b3c4d5e6f7", "model": CLAUDE, "usage": USAGE}
CHAT = {
    "prompt_tokens": 905,
    "completion_tokens": 40,
    "prompt_tokens_details": {"cached_tokens": 900},
}
# Requests, uncached, read, written and output.
ONE, TWO, NO_WRITE = (1, 5, 900, 70, 40), (2, 10, 1800, 140, 80), (1, 5, 900, 0, 40)
START = {
    "type": "message_start",
    "message": REPLY | {"usage": USAGE | {"output_tokens": 1}},
}
DELTA = {"type": "message_delta", "usage": {"output_tokens": 40}}
EVENTS = [START, {"type": "ping"}, DELTA, {"type": "message_stop"}]
CHUNKS = [
    {"id": "chatcmpl-1a2b3c4d5e", "model": "gpt-5", "choices": [], "usage": usage}
    for usage in (None, None, CHAT)
]
GEMINI = [
    {
        "responseId": "a1b2c3d4e5f6g7h8i9j0kl",
        "modelVersion": "gemini-2.5-pro",
        "usageMetadata": usage,
    }
    for usage in (
        {"promptTokenCount": 905},
        {
            "promptTokenCount": 905,
            "cachedContentTokenCount": 900,
            "candidatesTokenCount": 40,
        },
    )
]
BEDROCK = {
    "schemaType": "ModelInvocationLog",
    "timestamp": T,
    "modelId": CLAUDE,
    "requestId": "0a1b2c3d-4e5f-6a7b",
    "input": {
        "inputTokenCount": 5,
        "cacheReadInputTokenCount": 900,
        "cacheWriteInputTokenCount": 70,
    },
    "output": {"outputTokenCount": 40},
}
BEDROCK_TWO = [
    BEDROCK,
    BEDROCK | {"requestId": "9a1b2c3d-4e5f-6a7b", "timestamp": LATER},
]
CLOUDWATCH = [
    {"timestamp": 1773482400000, "message": json.dumps(call)} for call in BEDROCK_TWO
]
HEAD, ROW = (
    "time,session,model,uncached,read,write,output",
    f"{T},a,{CLAUDE},5,900,70,40",
)
ROW_2 = ROW.replace(T, LATER)
FLAT = {
    "time": T,
    "session": "a",
    "model": CLAUDE,
    "uncached": 5,
    "read": 900,
    "write": 70,
    "output": 40,
}


def lines(*records):
    return "".join(json.dumps(record) + "\n" for record in records)


def call(**fields):
    return lines({"time": T, "session": "a"} | fields)


def raw(events):
    return "".join(f"data: {json.dumps(event)}\r\n\r\n" for event in events)


def beside(header, value):
    return f"{HEAD},{header}\n{ROW},{value}\n"


def load(folder, content, **options):
    path = folder / "data"
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return cachegap.load(path, options=ReadOptions(**options))


def frames(folder, content):
    """A table's requests and gaps, as its reader hands them over."""
    (folder / "data").write_text(content)
    return tables.stacked([tables.read(folder / "data", ReadOptions())])


def totals(data):
    rows = data.totals if data.requests.empty else data.requests
    written = rows[list(WRITES)].sum().sum()
    return (
        len(rows),
        rows["uncached"].sum(),
        rows["read"].sum(),
        written,
        rows["output"].sum(),
    )


READ = {
    "usage in a prompt": (
        call(response=REPLY, request={"messages": [{"content": json.dumps(OTHER)}]}),
        ONE,
    ),
    "usage in a tool's input": (
        call(response=REPLY | {"content": [{"input": {"usage": OTHER}}]}),
        ONE,
    ),
    "usage in a system prompt": (
        call(response=REPLY, system=json.dumps({"usage": OTHER})),
        ONE,
    ),
    "usage in a tool's result": (
        call(response=REPLY, toolUseResult={"usage": OTHER}),
        ONE,
    ),
    "usage in an output": (call(response=REPLY, output={"usage": OTHER}), ONE),
    "usage twice": (call(response=REPLY, usage=USAGE), ONE),
    "usage twice, once as text": (call(response=REPLY, raw=json.dumps(REPLY)), ONE),
    "usage copied to the top": (
        call(response=REPLY, input_tokens=5, output_tokens=40),
        ONE,
    ),
    "body and events": (call(body=REPLY, events=EVENTS), ONE),
    "raw stream": (call(response=raw(EVENTS)), ONE),
    "raw stream after a comment": (
        call(response=": keep-alive\n\n" + raw(EVENTS)),
        ONE,
    ),
    "events": (call(events=EVENTS), ONE),
    "events under another name": (call(stream=EVENTS), ONE),
    "a line for each event": ("".join(call(event=event) for event in EVENTS), ONE),
    "bare events": ("".join(call(**event) for event in EVENTS), ONE),
    "OpenAI's chunks": (call(chunks=CHUNKS), NO_WRITE),
    "OpenAI's raw stream": (call(body=raw(CHUNKS) + "data: [DONE]\n"), NO_WRITE),
    "OpenAI's chunks on lines": (
        "".join(call(chunk=chunk) for chunk in CHUNKS),
        NO_WRITE,
    ),
    "Gemini's chunks": (call(chunks=GEMINI), NO_WRITE),
    "Gemini's raw stream": (call(body=raw(GEMINI)), NO_WRITE),
    "Gemini's chunks on lines": (
        "".join(call(chunk=chunk) for chunk in GEMINI),
        NO_WRITE,
    ),
    "CloudWatch's events": (json.dumps({"events": CLOUDWATCH, "nextToken": "x"}), TWO),
    "CloudWatch's array": (json.dumps(CLOUDWATCH, indent=2), TWO),
    "CloudWatch's subscription": (
        lines(*({"logGroup": "g", "logEvents": [event]} for event in CLOUDWATCH)),
        TWO,
    ),
    "Logs Insights' CSV": (
        pd.DataFrame(CLOUDWATCH).add_prefix("@").to_csv(index=False),
        TWO,
    ),
    "Logs Insights' JSON": (
        json.dumps([{"@timestamp": T, "@message": c} for c in BEDROCK_TWO]),
        TWO,
    ),
    "S3's export": ("".join(f"{T} {json.dumps(c)}\n" for c in BEDROCK_TWO), TWO),
    "Bedrock's stream": (
        lines(BEDROCK | {"output": {"outputBodyJson": EVENTS, "outputTokenCount": 40}}),
        ONE,
    ),
    "a logger's prefix": ("INFO " + call(response=REPLY), ONE),
    "a logger's time": ("2026-03-14 10:00:00,123 app: " + call(response=REPLY), ONE),
    "zeros left by rotation": ("\0" * 5000 + call(response=REPLY), ONE),
    "Langfuse's keys by chance": (
        call(trace_id="t", start_time=T, type="chat", response=REPLY),
        ONE,
    ),
    "the Agent SDK's messages": (
        lines(
            {"time": T, "type": "assistant", "session_id": "a", "message": REPLY},
            {"time": T, "type": "assistant", "session_id": "a", "message": REPLY},
            {"time": LATER, "type": "result", "session_id": "a", "num_turns": 1}
            | {"usage": USAGE},
        ),
        ONE,
    ),
    "a call that was logged twice": (
        call(response=REPLY) + call(response=REPLY, time=LATER),
        ONE,
    ),
    "a row for all projects": (
        f"{HEAD},project\n{ROW},shop\n{ROW},Total\n",
        ONE,
    ),
    "seats": (beside("seats_total", 12), ONE),
    "a limit": (beside("max_tokens", 4096), ONE),
    "a key": (beside("api_token", "sk-abc"), ONE),
    "a wait": (beside("wait", 3), ONE),
    "a total in dollars": (beside("total", 0.25), ONE),
    "a hit": (beside("cache_hit", "yes"), ONE),
    "a date of words": (beside("day", "Saturday"), ONE),
    "calls": (beside("calls", 3), ONE),
    "a parent": (beside("start_page", 3), ONE),
    "a footer": (f"{HEAD}\n{ROW}\n{ROW_2}\nTotal,,,10,1800,140,80\n", TWO),
    "a footer in the second column": (
        f"{HEAD}\n{ROW}\n{ROW_2}\n,Total,,10,1800,140,80\n",
        TWO,
    ),
    "a bare footer": (f"{HEAD}\n{ROW}\n{ROW_2}\n,,,10,1800,140,80\n", TWO),
    "twins": (f"{HEAD}\n{ROW}\n{ROW}\n", TWO),
    "files joined": (f"{HEAD}\n{ROW}\n{HEAD}\n{ROW_2}\n", TWO),
    "UTF-16": (f"{HEAD}\r\n{ROW}\r\n".encode("utf-16"), ONE),
    "old line ends": (f"{HEAD}\r{ROW}\r{ROW_2}\r", TWO),
    "a hint of the separator": (f"sep=;\n{HEAD}\n{ROW}\n".replace(",", ";"), ONE),
    "thousands": (
        f'time,uncached,read,output\n{T},"1,200",12 000,1e3\n',
        (1, 1200, 12000, 0, 1000),
    ),
    "days": (
        "date,model,uncached,read,requests\n2026-03-14,gpt-5,5,900,3\n",
        (1, 5, 900, 0, 0),
    ),
    "an object of columns": (
        json.dumps({key: [value] for key, value in FLAT.items()}),
        ONE,
    ),
    "a page of rows": (json.dumps({"data": [FLAT], "has_more": False}), ONE),
    "pandas' table": (pd.DataFrame([FLAT]).to_json(orient="table"), ONE),
    "a null count": (
        call(response=REPLY | {"usage": USAGE | {"cache_creation_input_tokens": None}}),
        NO_WRITE,
    ),
    "counts as text": (
        call(model=CLAUDE, usage={key: str(value) for key, value in USAGE.items()}),
        ONE,
    ),
    "a label of the wrong type": (
        call(response=REPLY, latency={"total": 3}, reset=None),
        ONE,
    ),
}
REFUSED = {
    "a call after long content": call(
        response=REPLY, attempts=[{"content": "word " * 500, "usage": OTHER}]
    ),
    "events as the response": call(response=EVENTS),
    "two deltas": "".join(
        call(**event)
        for event in (START, DELTA | {"usage": {"output_tokens": 9}}, DELTA)
    ),
    "Gemini's array": call(response=GEMINI),
    "a duration of words": beside("duration", "long"),
    "an end of words": beside("end", "stop"),
    "pages on lines": lines({"data": [FLAT]}, {"data": [FLAT | {"time": LATER}]}),
    "nothing": "",
    "blank lines": "\n\n",
    "an empty object": "{}",
    "NULs": b"\0" * 500,
    "a cut gzip": gzip.compress(f"{HEAD}\n{ROW}\n".encode() * 50)[:-12],
    "a cut array": json.dumps([FLAT, FLAT])[:-30],
    "a cut row": f"{HEAD}\n{ROW}\n{ROW_2[:-8]}",
    "a false Parquet": b"PAR1" + b"x" * 50,
    "a false workbook": b"PK\3\4" + b"x" * 50,
    "a wrong footer": f"{HEAD}\n{ROW}\n{ROW_2}\nTotal,,,15,1800,140,80\n",
    "a count in words": f"{HEAD}\n{ROW.replace('900', 'many')}\n",
    "a count that is a flag": call(usage=USAGE | {"output_tokens": True}),
    "a count that is a list": call(usage=USAGE | {"output_tokens": [1, 2]}),
    "usages that differ": call(response=REPLY, retry={"usage": OTHER}),
    "a list of calls": call(attempts=[REPLY, REPLY | {"id": "msg_2"}]),
    "two streams in one list": call(
        events=[*EVENTS, START | {"message": REPLY | {"id": "msg_2"}}, DELTA]
    ),
    "streams interleaved": "".join(
        call(**event) for event in (START, START, DELTA, DELTA)
    ),
    "a named zone": "time,session\n2026-03-14 10:00 CST,a\n",
    "no such day": "time,session\n2026-02-30 10:00,a\n",
    "no year": "time,session\nMar 14 10:00:00,a\n",
    "a clock alone": "time,session\n10:00:00,a\n",
}


@pytest.mark.parametrize("name", READ)
def test_totals(tmp_path, name):
    content, expected = READ[name]
    assert totals(load(tmp_path, content)) == expected


@pytest.mark.parametrize("name", REFUSED)
def test_refusals(tmp_path, name):
    with pytest.raises(InputError):
        load(tmp_path, REFUSED[name])


TIMES_AS_TYPED = [
    "14 March 2026 22:05",
    "March 14th, 2026 at 10:05 pm",
    "3/14/26 10:05PM",
    "14.3.2026 22:05",
    "2026/03/14 22:05",
    "14-Mar-2026 22:05:00",
    "Sat, 14 Mar 2026 23:05:00 +0100",
    "2026-03-14 22:05:00,000",
    "20260314T220500Z",
    "14/Mar/2026:22:05:00 +0000",
    "Sat Mar 14 22:05:00 UTC 2026",
    "20260314220500",
    "1773525900.0",
    "2026-03-14 23:05 GMT+1",
    "3/14/2026, 10:05:00 p.m.",
    "2026-03-15 03:35:00+05:30",
    "Mar 14, 2026 @ 22:05:00.000",
    "2026-03-14 15:05 PDT",
    "14.03.2026 23:05 CET",
]


@pytest.mark.parametrize("typed", TIMES_AS_TYPED)
def test_times_as_typed(tmp_path, typed):
    (rows,), _ = frames(tmp_path, f"time\tsession\n{typed}\ta\n")
    assert rows["time"].tolist() == [pd.Timestamp("2026-03-14T22:05Z")]


@pytest.mark.parametrize(
    "typed", ["1.5 min", "1m30s", "0:01:30", "PT1M30S", "90000ms", "9e1", "+90", "90,0"]
)
def test_gaps_as_typed(tmp_path, typed):
    _, (gaps,) = frames(tmp_path, f"session;gap\na;{typed}\n")
    assert gaps["gap"].tolist() == [90]


def test_a_unit_may_begin_a_header(tmp_path):
    _, (gaps,) = frames(tmp_path, "minutes_idle\n2\n3\n")
    assert gaps["gap"].tolist() == [120, 180]


def test_counts_in_a_place_that_the_format_lacks_are_asked_about(tmp_path):
    stray = {key: BEDROCK_TWO[1][key] for key in ("schemaType", "timestamp", "modelId")}
    log = lines(BEDROCK, stray | {"requestId": "b", "extra": {"usage": USAGE}})
    with pytest.raises(Unclear, match="usage=extra"):
        load(tmp_path, log)
    assert totals(load(tmp_path, log, column="usage=extra.usage")) == TWO


def test_parquet_may_hold_whole_responses(tmp_path):
    pd.DataFrame([{"time": T, "response": REPLY}]).to_parquet(tmp_path / "log.parquet")
    assert totals(cachegap.load(tmp_path / "log.parquet")) == ONE


SAVE = {
    "csv": lambda rows, path: rows.to_csv(path, index=False),
    "jsonl": lambda rows, path: rows.to_json(path, orient="records", lines=True),
    "json": lambda rows, path: rows.to_json(path),
    "xlsx": lambda rows, path: rows.to_excel(path, index=False),
    "parquet": lambda rows, path: rows.to_parquet(path),
}


@pytest.mark.parametrize("kind", SAVE)
def test_containers_alone_and_beside_another_file(tmp_path, kind):
    rows = pd.DataFrame(
        [FLAT | {"session": 7, "reset": True}, FLAT | {"session": 8, "read": None}]
    )
    SAVE[kind](rows, tmp_path / f"rows.{kind}")
    data = cachegap.load(tmp_path)
    assert totals(data) == totals(cachegap.load(rows))
    assert totals(data) == (2, 10, 900, 140, 80)
    assert sorted(data.requests["session"]) == ["7", "8"]
    (tmp_path / "more.csv").write_text(f"{HEAD}\n{ROW_2}\n")
    assert totals(cachegap.load(tmp_path)) == (3, 15, 1800, 210, 120)


@pytest.mark.parametrize(
    "content",
    [
        f"sent,tok_in,tok_cached,tok_out\n{T},905,900,40\n",
        f"time,tok_in,tok_cached,tok_out\n{T},5,900,40\n",
        f"time,input_tokens,tokens_from_cache,output_tokens\n{T},905,900,40\n",
        "time,input_tokens,cached_tokens,output_tokens\n03/04/2026 10:00,905,900,40\n",
        f"time,tok_in,tok_cached,tok_out,total_tokens\n{T},905,900,40,945\n",
        call(response={"usage": CHAT}, subagent={"result": {"usage": OTHER}}),
    ],
)
def test_one_round_of_questions_is_enough(tmp_path, content):
    with pytest.raises(Unclear) as refusal:
        load(tmp_path, content)
    words, options = iter(refusal.value.options), {}
    for word in words:
        if word == "--month-first":
            options["day_first"] = False
        elif word.startswith("--input-"):
            options["input_includes_cached"] = "includes" in word
        else:
            options[word[2:]] = f"{options.get(word[2:], '')},{next(words)}".strip(",")
    assert totals(load(tmp_path, content, **options)) == NO_WRITE
