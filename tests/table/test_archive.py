"""`collect`: what an archive holds, and that nothing can damage it."""

import os
import subprocess
import sys
from pathlib import Path

import duckdb
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pandas.testing import assert_frame_equal

from cachegap import archive
from cachegap.archive import Collected, collect
from cachegap.errors import InputError
from cachegap.schema import ARCHIVE_KEY, TOKENS
from cachegap.sources import load
from cachegap.table import assemble, stored
from sample_logs import (
    copilot_row,
    copilot_shutdown,
    copilot_turn,
    database,
    save,
    starts,
)

VERSION_1 = Path(__file__).parents[1] / "archive-v1.parquet"
VERSION_2 = Path(__file__).parent / "archive-v2"  # with the sources it was made from
posix_only = pytest.mark.skipif(
    os.name != "posix", reason="needs POSIX limits and permissions"
)


def logs(numbers, **columns):
    """Requests a minute apart in one session, as a log's reader gives them."""
    time = [
        pd.Timestamp("2026-03-01", tz="UTC") + pd.Timedelta(minutes=n) for n in numbers
    ]
    usual = {
        "tool": "claude-code",
        "session": "s1",
        "model": "claude-x",
        "read": 100,
        "output": 5,
    }
    return pd.DataFrame(
        {"time": time, "request": [f"msg_{n}" for n in numbers]} | usual | columns
    )


def data(numbers, **columns):
    return assemble([logs(numbers, **columns)])


def read(*sources):
    return assemble(
        [s if isinstance(s, pd.DataFrame) else stored.read(s) for s in sources]
    )


def people(*sources):
    return read(*sources).requests["contributor"].nunique()


@pytest.fixture
def path(tmp_path):
    return tmp_path / "archive.parquet"


def varied():
    labels = {
        "prefix_version": ["v1", "long prompt", None],
        "latency": [0.5, None, 2],
        "tier": "fast",
    }
    labels["ping"] = [False, True, False]
    requests = logs(
        [0, 1, 2],
        chain=["main", "agent-a", "main"],
        output_partial=[False, False, True],
        **labels,
    )
    return [requests, logs([9], session="s2", tool="copilot", sums=4)]


def test_collecting_twice_changes_nothing(path):
    assert collect(assemble(varied()), path) == Collected(3, 1, 3)
    before = path.read_bytes()
    for again in (assemble(varied()), read(path), read(path, *varied()), assemble([])):
        assert collect(again, path) == Collected(0, 0, 3)
    assert path.read_bytes() == before
    assert read(path).totals["sums"].tolist() == [4]


def test_an_archive_may_start_empty(path):
    assert collect(assemble([]), path) == Collected(0, 0, 0)
    assert collect(data([0]), path) == Collected(1, 0, 1)


def test_a_streaming_reply_is_updated_and_never_set_back(path):
    streaming = data([0, 1], output=[5, 1], output_partial=[False, True])
    collect(streaming, path)
    assert collect(data([1, 2], output=[80, 5]), path) == Collected(1, 1, 3)
    assert collect(streaming, path) == Collected(0, 0, 3)
    assert read(path).requests["output"].tolist() == [5, 80, 5]


@pytest.mark.parametrize("contributor", [None, "ann"])
def test_an_archive_with_its_logs_splits_nothing(path, contributor):
    columns = {"chain": "agent-a", "prefix_version": "long prompt"}
    collect(data([0, 1], **columns), path, contributor)
    rows = read(path, logs([1, 2], **columns)).requests
    assert len(rows) == 3
    assert (rows[["contributor", "chain_no", "prefix_version"]].nunique() == 1).all()


def test_logs_that_were_all_replaced_are_still_the_same_person(path):
    collect(data([0]), path)
    collect(data([1], session="s2"), path)
    assert people(path) == 1


def test_people_stay_apart_and_one_persons_machines_can_join(tmp_path):
    a, b, team = (tmp_path / name for name in ("a", "b", "team"))
    collect(data([0, 1]), a)
    collect(data([2, 3]), b)
    collect(read(a, b), team)
    assert (people(a, b), people(team), people(team, a), people(a, logs([7]))) == (
        2,
        2,
        2,
        2,
    )
    collect(data([1]), a, "ann")
    collect(read(b), b, "ann")
    collect(data([4]), a)
    assert people(a, b, team) == 1
    collect(data([5], session="s2"), a, "bo")
    assert people(a) == 2


def test_planted_secrets_never_reach_it(path):
    texts = (
        "contributor",
        "tool",
        "session",
        "chain",
        "trigger",
        "prefix_version",
        "tier",
        "outcome",
        "project",
        "prompt",
    )
    planted = logs(
        [0, 1],
        request=["hunter2", "hunter2b"],
        **{name: ["hunter2", "hunter2b"] for name in texts},
    )
    planted["model"] = [
        "/home/hunter2/llm",
        "arn:aws:bedrock:eu:hunter2:foundation-model/claude-x",
    ]
    collect(assemble([planted]), path)
    own = [
        "arn:aws:bedrock:eu:1:application-inference-profile/hunter2",
        "projects/1/locations/us/models/hunter2",
    ]
    collect(data([3, 4, 5], model=[*own, "hunter2/llama"]), path)
    collect(data([6, 7], model=["ann@hunter2.com", "hunter2-prod"]), path)
    collect(data([2]), path, "hunter2")
    stored = pq.read_table(path)
    assert "hunter2" not in f"{stored.to_pydict()} {stored.schema.metadata}"
    assert read(path).requests["prefix_version"].nunique() == 2


def test_duckdb_can_filter_it(path, tmp_path):
    collect(assemble(varied()), path)
    filtered = tmp_path / "filtered.parquet"
    duckdb.sql(f"COPY (FROM '{path}' WHERE chain = 'main') TO '{filtered}'")
    assert (len(load(filtered).requests), len(load(filtered).totals)) == (2, 1)
    facts = ["request", "time", *TOKENS, "chain_no"]
    assert_frame_equal(load(filtered, path).requests[facts], load(path).requests[facts])
    # As Spark writes an unsigned integer.
    table = pq.read_table(filtered)
    pq.write_table(
        table.set_column(4, "request", table["request"].cast(pa.decimal128(20, 0))),
        filtered,
    )
    assert len(load(filtered, path).requests) == 3


def test_synthetic_data_stays_marked_and_apart(path):
    collect(data([0], synthetic=True), path)
    assert read(path).synthetic
    with pytest.raises(InputError, match="Synthetic"):
        collect(data([1]), path)


def test_bare_gaps_are_refused_by_name(path):
    save(path.with_name("waits.csv"), [b"gap", b"1"])
    with pytest.raises(InputError, match=r"waits\.csv"):
        collect(load(path.parent), path)


def test_pings_and_known_tools_are_kept(path):
    rows = [
        b"time,tool,ping",
        b"1782900000,Aider,no",
        b"1782900009,Claude Code,yes",
        b"1782900010,claude_code,",
    ]
    collect(load(save(path.with_name("table.csv"), rows)), path)
    kept = load(path).requests[["tool", "ping"]].to_numpy().tolist()
    assert kept == [["aider", False], ["claude-code", True], ["claude-code", False]]


def test_copilots_calls_come_off_its_totals_once_whenever_they_are_collected(
    path, tmp_path
):
    folder = tmp_path / ".copilot"
    turns = [line for i in range(3) for line in copilot_turn(i)]
    save(folder / "session-state/s/events.jsonl", [*turns, copilot_shutdown(400, 3)])
    tokens = {
        "input_tokens": 1000,
        "cache_read_tokens": 600,
        "cache_write_tokens": 0,
        "output_tokens": 10,
    }
    for calls in ([], [2], [1, 2], [0, 1, 2]):
        if calls:
            (folder / "session-store.db").unlink(missing_ok=True)
            rows = [copilot_row(i, **tokens) for i in calls]
            database(folder / "session-store.db", assistant_usage_events=rows)
        together = load(folder, *tmp_path.glob("*.parquet"))
        collect(load(folder), path)
        assert collect(load(folder), path) == Collected(0, 0, 3)
        for got in (load(folder), together, load(path)):
            assert starts(got.requests) == [0, 100, 200]
            assert got.totals["sums"].sum() == 3 - len(calls)
            sums = pd.concat([got.requests, got.totals])[
                ["uncached", "read", "output"]
            ].sum()
            assert sums.tolist() == [1200, 1800, 30]


def test_a_version_1_archive_still_reads_and_matches_its_logs(path):
    path.write_bytes(VERSION_1.read_bytes())
    assert_frame_equal(
        read(path).requests[["time", *TOKENS]],
        assemble(varied()).requests[["time", *TOKENS]],
    )
    assert collect(assemble(varied()), path) == Collected(0, 0, 3)


def test_a_version_2_archive_keeps_its_names_and_matches_its_sources(path):
    path.write_bytes((VERSION_2 / "archive.parquet").read_bytes())
    sources = load(VERSION_2 / "calls.jsonl", VERSION_2 / "table.csv")
    assert load(path).requests["contributor"].tolist() == ["Ann"] * 6
    assert collect(sources, path).added == 0
    rows = load(path).requests
    assert rows["contributor"].tolist() == ["Ann"] * 6
    assert sorted(rows["request"]) == sorted(sources.requests["request"])
    assert "Ann" not in pd.read_parquet(path).to_csv()


def test_a_newer_version_is_refused(path):
    pq.write_table(
        pq.read_table(VERSION_1).replace_schema_metadata({ARCHIVE_KEY: "4"}), path
    )
    before = path.read_bytes()
    for use in (lambda: read(path), lambda: collect(data([7]), path)):
        with pytest.raises(InputError, match="version 4"):
            use()
    assert path.read_bytes() == before


@pytest.mark.parametrize(
    "content",
    [b"", b"my thesis", logs([0]).to_parquet(), VERSION_1.read_bytes()[:-100]],
    ids=range(4),
)
def test_another_file_is_left_alone(path, content):
    path.write_bytes(content)
    with pytest.raises(InputError, match=path.name):
        collect(data([1]), path)
    assert path.read_bytes() == content
    assert list(path.parent.iterdir()) == [path]


def test_a_flipped_bit_is_noticed_and_not_written_back(path):
    content = bytearray(VERSION_1.read_bytes())
    ids = pq.read_metadata(VERSION_1).row_group(0).column(4)
    content[
        (ids.dictionary_page_offset or ids.data_page_offset)
        + ids.total_compressed_size
        - 1
    ] ^= 1
    path.write_bytes(content)
    with pytest.raises(InputError, match=path.name):
        collect(data([7]), path)
    assert path.read_bytes() == content


@posix_only
def test_a_link_and_the_permissions_are_kept(path, tmp_path):
    collect(data([0]), path)
    path.chmod(0o600)
    (link := tmp_path / "link").symlink_to(path)
    collect(data([1]), link)
    assert (
        link.is_symlink(),
        path.stat().st_mode & 0o777,
        len(read(path).requests),
    ) == (True, 0o600, 2)


def test_it_waits_for_a_reader_as_windows_requires(path, monkeypatch):
    refusals, replace = [PermissionError()], os.replace

    def busy_once(*paths):
        if refusals:
            raise refusals.pop()
        replace(*paths)

    monkeypatch.setattr(archive.os, "replace", busy_once)
    collect(data([0]), path)
    assert len(read(path).requests) == 1


def collector(path, script):
    imports = f"import sys; sys.path[:0] = {sys.path!r}; from test_archive import *"
    program = f"{imports}\npath = Path({str(path)!r})\n{script}"
    return subprocess.Popen(
        [sys.executable, "-c", program], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    )


def test_a_kill_while_writing_loses_nothing_and_blocks_nobody(path):
    collect(data([0]), path)
    before = path.read_bytes()
    script = """
write = pq.ParquetWriter.write_table
pq.ParquetWriter.write_table = lambda *args: (write(*args), print(flush=True), input())
collect(data(range(5000)), path)
"""
    with collector(path, script) as process:
        assert process.stdout.readline()
        process.kill()
    assert path.read_bytes() == before
    assert collect(data([1]), path).total == 2
    assert not list(path.parent.glob("*draft"))


@posix_only
def test_a_write_that_runs_out_of_room_loses_nothing(path):
    collect(data([0]), path)
    before = path.read_bytes()
    script = """
import resource
resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000))
with pytest.raises(InputError, match="intact"):
    collect(data(range(5000)), path)
"""
    with collector(path, script) as process:
        assert process.wait() == 0
    assert path.read_bytes() == before
    assert not list(path.parent.glob("*draft"))


def test_two_collectors_at_once_both_keep_their_requests(path):
    script = (
        "print(flush=True); input()\nfor n in range({}, 16, 2): collect(data([n]),"
        " path)"
    )
    with (
        collector(path, script.format(0)) as one,
        collector(path, script.format(1)) as other,
    ):
        assert one.stdout.readline()
        assert other.stdout.readline()
        for process in (one, other):
            process.stdin.write(b"\n")
            process.stdin.flush()
        assert (one.wait(), other.wait()) == (0, 0)
    assert (len(read(path).requests), people(path)) == (16, 1)


def test_real_logs_keep_their_totals_and_chains(path, shared):
    homes = [home for home in (shared / "logs").iterdir() if home.is_dir()]
    logged = load(*homes)
    collect(logged, path)
    assert collect(logged, path) == Collected(0, 0, len(logged.requests))
    for again in (load(path), load(path, *homes)):
        assert (
            again.requests[list(TOKENS)]
            .sum()
            .equals(logged.requests[list(TOKENS)].sum())
        )
        assert (
            again.totals[list(TOKENS)].sum().equals(logged.totals[list(TOKENS)].sum())
        )
        assert again.requests["chain_no"].max() == logged.requests["chain_no"].max()
        assert set(again.requests["model"]) == set(logged.requests["model"])
        assert again.requests["contributor"].nunique() == len(homes)
