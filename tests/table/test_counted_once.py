"""However the same requests reach an archive, it holds each of them once."""

import json
import random

import pandas as pd
import pyarrow.parquet as pq
import pytest
from pandas.testing import assert_frame_equal

from cachegap import load
from cachegap.archive import Collected, collect
from cachegap.errors import InputError
from cachegap.schema import ReadOptions
from cachegap.table import combine

START = 1_782_900_000
FACTS = ["time", "uncached", "read", "output"]
IDS = {
    "random": lambda no, luck: f"chatcmpl-{luck.getrandbits(96):x}a1b",
    "short and reused": lambda no, luck: f"chatcmpl-{no % 3}",
    "constant": lambda no, luck: "chatcmpl-9xYz0aBcDeFgHiJkLmNoP",
    "counted": lambda no, luck: str(no % 4),
    "absent": lambda no, luck: None,
}
EXPORTS = {
    "csv": lambda rows, path: rows.to_csv(path),
    "parquet": lambda rows, path: rows.to_parquet(path),
    "tsv": (
        lambda rows, path: rows.drop(columns="request").to_csv(
            path, sep="\t", index=False
        )
    ),
}


def save(path, records):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(json.dumps(record) + "\n" for record in records))
    return path


def response(no, identity, session="s", prompt=None):
    usage = {"prompt_tokens": prompt or 1000 + no, "completion_tokens": 50}
    call = {
        "id": identity,
        "object": "chat.completion",
        "created": START + 40 * no,
        "model": "gpt-5",
    }
    return call | {"session": session, "usage": usage}


def claude_lines(no):
    when = pd.Timestamp(START + 100 * no, unit="s", tz="UTC")
    usage = {
        "input_tokens": 7000 + no,
        "cache_read_input_tokens": 20_000,
        "output_tokens": 40,
    }
    reply = {
        "id": f"msg_{no}",
        "model": "claude-opus-4-8",
        "stop_reason": "end_turn",
        "usage": usage,
    }
    line = {"sessionId": "s", "timestamp": when.isoformat()}
    return [
        line
        | {
            "type": "user",
            "uuid": f"u{no}",
            "message": {"role": "user", "content": "x"},
        },
        line
        | {
            "type": "assistant",
            "uuid": f"a{no}",
            "parentUuid": f"u{no}",
            "message": reply,
        },
    ]


def claude_event(no):
    end = pd.Timestamp(START + 100 * no + 5, unit="s", tz="UTC").isoformat()
    counts = {
        "input_tokens": 7000 + no,
        "cache_read_tokens": 20_000,
        "output_tokens": 40,
    }
    event = {
        "event.name": "api_request",
        "event.timestamp": end,
        "duration_ms": 4800,
        "session.id": "s",
    }
    return {
        "attributes": (
            counts | event | {"model": "claude-opus-4-8", "request_id": f"req_{no}"}
        )
    }


@pytest.mark.parametrize(("seed", "kind"), list(enumerate(IDS)))
def test_any_split_overlap_order_and_round_trip_gives_the_same_archive(
    tmp_path, kind, seed
):
    luck = random.Random(seed)
    calls = [
        response(no, IDS[kind](no, luck), session=f"s{no % 2}") for no in range(12)
    ]
    collect(
        load(save(tmp_path / "all.jsonl", calls)),
        whole := tmp_path / "whole.parquet",
        "ann",
    )

    parts = [luck.sample(calls, luck.randint(1, 6)) for _ in range(2)]
    parts.append(
        [call for call in calls if not any(call in part for part in parts)] or calls[:1]
    )
    archive = tmp_path / "pieces.parquet"
    for no, part in enumerate(luck.sample(parts, len(parts))):
        log = save(tmp_path / f"part{no}.jsonl", part)
        collect(load(log, *[archive] * (no == 1)), archive, "ann")
        form = luck.choice(
            list(EXPORTS) if kind in ("random", "constant") else ["csv", "parquet"]
        )
        EXPORTS[form](
            load(luck.choice([archive, log])).requests,
            export := tmp_path / f"export{no}.{form}",
        )
        assert collect(load(export), archive, "ann").added == 0

    got = load(archive).requests
    assert sorted(got["uncached"]) == list(range(1000, 1012))
    assert_frame_equal(got, load(whole).requests)


CONTAINERS = {
    "csv": lambda rows, path: rows.to_csv(path, index=False),
    "jsonl": lambda rows, path: rows.to_json(path, orient="records", lines=True),
    "parquet": lambda rows, path: rows.to_parquet(path, index=False),
    "xlsx": lambda rows, path: rows.to_excel(path, index=False),
}
RIGHT = {"timezone": "UTC", "input_includes_cached": True, "column": "session=ticket"}
WRONG = {"timezone": "Asia/Tokyo", "input_includes_cached": False, "column": None}


def table(kind, luck):
    """Calls on the hour, so that a wrong time zone moves one onto another."""
    start = pd.Timestamp("2026-07-01 00:00:01")
    return pd.DataFrame(
        {
            "time": str(start + pd.Timedelta(hours=no)),
            "request_id": IDS[kind](no, luck),
            "ticket": f"t{no % 2}",
            "model": "gpt-5",
            "input_tokens": 5000 + (no if kind == "constant" else no % 3),
            "cached_tokens": 1024,
            "output_tokens": luck.randint(1, 900),
        }
        for no in range(12)
    ).dropna(axis=1)


def saved(rows, stem, luck):
    path = stem.with_suffix("." + (container := luck.choice(list(CONTAINERS))))
    CONTAINERS[container](rows, path)
    return path


@pytest.mark.parametrize(("seed", "kind"), list(enumerate(IDS)))
def test_neither_container_nor_neighbour_changes_a_request(tmp_path, kind, seed):
    luck = random.Random(seed)
    rows = table(kind, luck).rename(
        columns={"input_tokens": "uncached", "ticket": "session"}
    )
    whole = combine([rows])
    parts = [rows[:7], rows[4:], rows.sample(3, random_state=seed)]
    files = [saved(part, tmp_path / f"{no}", luck) for no, part in enumerate(parts)]
    assert whole.requests["output"].sum() == rows["output_tokens"].sum()
    assert_frame_equal(load(*files).requests, whole.requests)

    archive = tmp_path / "archive.parquet"
    for file in luck.sample(files, len(files)):
        collect(load(file), archive)
    assert collect(whole, archive) == Collected(0, 0, 12)


@pytest.mark.parametrize(("seed", "kind"), list(enumerate(IDS)))
def test_collecting_again_with_better_options_mends_the_archive(tmp_path, kind, seed):
    luck = random.Random(seed)
    file = saved(table(kind, luck), tmp_path / "calls", luck)
    mistakes = {name: WRONG[name] for name in luck.sample(list(WRONG), 2 + seed % 2)}
    archive = tmp_path / "archive.parquet"
    collect(load(file, options=ReadOptions(**RIGHT | mistakes)), archive)

    right = load(file, options=ReadOptions(**RIGHT))
    beside = load(archive, file, options=ReadOptions(**RIGHT))
    assert collect(right, archive) == Collected(0, 12, 12)
    for got in (beside, load(archive)):
        columns = [*FACTS, "session_no"]
        assert_frame_equal(got.requests[columns], right.requests[columns])


@pytest.mark.parametrize("kind", IDS)
def test_a_corrected_output_replaces_a_larger_one(tmp_path, kind):
    rows = table(kind, random.Random(0)).rename(columns={"input_tokens": "uncached"})
    for output in (9000, 90):
        rows.loc[3, "output_tokens"] = output
        collect(combine([rows]), archive := tmp_path / "archive.parquet")
    assert load(archive).requests["output"].tolist() == rows["output_tokens"].tolist()


def test_a_short_id_with_the_same_counts_on_another_day_is_another_request(tmp_path):
    for no in (0, 3000, 0):
        log = save(tmp_path / "day.jsonl", [response(no, "chatcmpl-417", prompt=900)])
        total = collect(load(log), tmp_path / "archive.parquet").total
    assert total == 2


@pytest.mark.parametrize(
    "order", ["log telemetry", "telemetry log", "both telemetry", "telemetry both log"]
)
def test_telemetry_gives_way_to_the_log_whenever_each_is_collected(tmp_path, order):
    log = save(
        tmp_path / "in/claude.jsonl",
        [line for no in range(3) for line in claude_lines(no)],
    )
    telemetry = save(tmp_path / "in/otel.jsonl", map(claude_event, range(1, 4)))
    for name in order.split():
        collect(
            load({"log": log, "telemetry": telemetry, "both": log.parent}[name]),
            tmp_path / "a.parquet",
        )
    rows = load(tmp_path / "a.parquet").requests
    assert rows["uncached"].tolist() == [7000, 7001, 7002, 7003]
    assert rows["secondhand"].tolist() == [False, False, False, True]
    assert rows[["contributor", "chain_no"]].nunique().tolist() == [1, 1]


def own_log(path, first):
    return save(
        path,
        [response(no, f"chatcmpl-{no}aaaaaaaaaaaaaaaa") for no in (first, first + 1)],
    )


def rows_by_person(path):
    return sorted(load(path).requests["contributor"].value_counts())


@pytest.mark.parametrize(
    ("names", "keeps_their_files"),
    [((None, None), False), (("ann", "bo"), False), (("ann", None), True)],
)
def test_a_name_never_swallows_a_team(tmp_path, names, keeps_their_files):
    folder = tmp_path / "team"
    members = [
        (folder if keeps_their_files else tmp_path) / f"{no}.parquet" for no in (0, 10)
    ]
    for member, name in zip(members, names, strict=True):
        collect(load(own_log(tmp_path / "log.jsonl", int(member.stem))), member, name)
    collect(load(*members), team := folder / "team.parquet")
    with pytest.raises(InputError, match="team's"):
        collect(load(folder), team, "cy")
    own_log(folder / "new.jsonl", 20)
    for _ in range(2):
        collect(load(folder), team, "cy")
        assert rows_by_person(team) == [2, 2, 2]
    with pytest.raises(InputError, match="team's"):
        collect(load(team), tmp_path / "other.parquet", "dee")


def test_only_a_name_that_was_chosen_is_readable(tmp_path):
    ann, bo, team = (tmp_path / f"{name}.parquet" for name in ("ann", "bo", "team"))
    collect(load(own_log(tmp_path / "log.jsonl", 0)), ann)
    collect(load(own_log(tmp_path / "log.jsonl", 1)), ann, name="Ann")
    collect(load(own_log(tmp_path / "log.jsonl", 5)), ann)
    collect(load(own_log(tmp_path / "log.jsonl", 10)), bo, "Bo")
    collect(load(ann, bo), team)
    stored = load(team).requests["contributor"].value_counts()
    assert (stored["Ann"], len(stored), "Bo" in stored) == (5, 2, False)

    collect(load(ann), ann, "Ann")
    assert (
        "Ann" not in f"{pd.read_parquet(ann).to_csv()} {pq.read_schema(ann).metadata}"
    )


def test_totals_without_a_session_stay_beside_requests_without_one():
    times = pd.to_datetime([START, START + 60], unit="s", utc=True)
    data = combine(
        [pd.DataFrame({"time": times, "uncached": [9000, 10], "sums": [3, 0]})]
    )
    assert (len(data.totals), len(data.requests)) == (1, 1)


@pytest.mark.parametrize(
    ("then", "now"),
    [
        (
            {"request": "msg_01Ab3dEf9hIjKlM", "read": 100, "output": 30},
            {
                "request": ["msg_01Ab3dEf9hIjKlM", "msg_01Ab3dEf9hIjKlM/2"],
                "read": [40, 60],
            },
        ),
        (
            {"uncached": 100, "output": 30},
            {"uncached": [10], "read": [90], "output": 30},
        ),
        (
            {"read": 100, "output": 30},
            {"read": [100], "write_5m": 7, "output": 30, "model": "gpt-5"},
        ),
    ],
    ids=["summed iterations", "missed reads", "missed writes and model"],
)
def test_what_version_1_misread_is_corrected_and_not_doubled(tmp_path, then, now):
    time = {"time": pd.Timestamp(START, unit="s", tz="UTC")}
    old = combine([pd.DataFrame([time | then])]).requests.drop(
        columns=["stale", "session_no", "chain_no"]
    )
    old.to_parquet(tmp_path / "old.parquet")
    collect(load(tmp_path / "old.parquet"), archive := tmp_path / "archive.parquet")
    collect(fresh := combine([pd.DataFrame(time | now)]), archive)
    assert_frame_equal(load(archive).requests[FACTS], fresh.requests[FACTS])


@pytest.mark.parametrize("kind", ["short and reused", "absent", "random"])
def test_a_spreadsheet_that_rounds_the_ids_adds_nothing(tmp_path, kind):
    log = save(
        tmp_path / "log.jsonl",
        [response(no, IDS[kind](no, random.Random(no))) for no in range(6)],
    )
    collect(load(log), archive := tmp_path / "archive.parquet")
    rows = pd.read_parquet(archive).drop(columns="end")
    rows.assign(time=rows["time"].dt.tz_localize(None)).to_excel(
        sheet := tmp_path / "copy.xlsx"
    )
    assert (
        len(load(sheet, archive, log).requests)
        == collect(load(sheet), archive).total
        == 6
    )


@pytest.mark.parametrize("lacking", ["session", "model"])
def test_an_export_without_a_label_adds_nothing(tmp_path, lacking):
    rows = pd.DataFrame(
        {"time": [START, START + 60], "session": "a", "model": "gpt-5"}
        | {"uncached": [900, 1900], "output": 5}
    )
    rows.to_csv(tmp_path / "whole.csv", index=False)
    rows.drop(columns=lacking).to_csv(tmp_path / "part.csv", index=False)
    assert len(load(tmp_path / "whole.csv", tmp_path / "part.csv").requests) == 2


def test_a_short_id_twice_in_one_second_is_two_requests_if_their_inputs_differ(
    tmp_path,
):
    calls = [response(0, "chatcmpl-7", prompt=prompt) for prompt in (900, 1900)]
    assert load(save(tmp_path / "log.jsonl", calls)).requests["uncached"].tolist() == [
        900,
        1900,
    ]


def test_telemetry_in_an_archive_of_version_1_gives_way_to_the_log(tmp_path):
    old = load(save(tmp_path / "otel.jsonl", map(claude_event, range(3)))).requests
    old.drop(columns=["weak_id", "secondhand", "stale"]).to_parquet(
        tmp_path / "old.parquet"
    )
    log = save(
        tmp_path / "claude.jsonl",
        [line for no in range(3) for line in claude_lines(no)],
    )
    assert len(load(tmp_path / "old.parquet", log).requests) == 3
