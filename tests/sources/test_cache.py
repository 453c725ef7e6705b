"""The read cache always gives the answer of a fresh read, and gives nothing away."""

import errno
import os
import random
import subprocess
import sys
import time

import pandas as pd
import pytest

from cachegap import load
from cachegap.schema import ReadOptions
from cachegap.sources.logs import cache, reading, workers
from sample_logs import (
    AGENTS,
    claude_reply,
    database,
    expected,
    found,
    log_of,
    opencode_reply,
    save,
)


@pytest.fixture(autouse=True)
def place(tmp_path_factory, monkeypatch):
    """A cache of this test's own."""
    home = tmp_path_factory.mktemp("user")
    for variable in ("HOME", "XDG_CACHE_HOME", "WIN_PD_OVERRIDE_LOCAL_APPDATA"):
        monkeypatch.setenv(variable, str(home))
    monkeypatch.setenv("CACHEGAP_NO_CACHE", "")
    return cache.Cache(ReadOptions()).folder


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Loads the folder, checks it against a fresh read, and names what was read."""
    opened, read = [], reading.read
    monkeypatch.setattr(
        reading,
        "read",
        lambda path, *rest: opened.append(path.name) or read(path, *rest),
    )

    def run(**options):
        time.sleep(2 * cache.TICK)
        fresh = load(tmp_path, options=ReadOptions(**options | {"cache": False}))
        opened.clear()
        data = load(tmp_path, options=ReadOptions(**options))
        pd.testing.assert_frame_equal(data.requests, fresh.requests)
        pd.testing.assert_frame_equal(data.totals, fresh.totals)
        assert (data.skipped_lines, data.warnings) == (
            fresh.skipped_lines,
            fresh.warnings,
        )
        return sorted(opened)

    return run


@pytest.fixture
def log(tmp_path):
    """One of two logs."""
    save(tmp_path / "other.jsonl", log_of("codex", 7))
    return save(tmp_path / "log.jsonl", log_of("claude-code", 0, 1))


def test_a_second_run_reads_nothing_and_still_counts_damage(tmp_path, run):
    for name in AGENTS:
        save(tmp_path / f"{name}.jsonl", [*log_of(name, 0, 1), b'{"torn": '])
    assert (run(), run()) == (sorted(f"{name}.jsonl" for name in AGENTS), [])
    assert load(tmp_path).skipped_lines == len(AGENTS)


def rewrite(path):
    """At the same size, in place, with its times put back."""
    before = path.stat()
    text = path.read_bytes().replace(b'"output_tokens": 40', b'"output_tokens": 77')
    with path.open("r+b") as file:
        file.write(text)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


CHANGES = {
    "appended": lambda path: save(path, log_of("claude-code", 0, 1, 2)),
    "rewritten": rewrite,
    "truncated": lambda path: os.truncate(path, path.stat().st_size - 20),
}


@pytest.mark.parametrize(
    ("change", "has_change_time"),
    [
        ("appended", False),
        ("rewritten", False),
        ("rewritten", cache.HAS_CHANGE_TIME),
        ("truncated", cache.HAS_CHANGE_TIME),
    ],
)
def test_only_what_changed_is_read(log, run, monkeypatch, change, has_change_time):
    monkeypatch.setattr(cache, "HAS_CHANGE_TIME", has_change_time)
    run()
    CHANGES[change](log)
    assert (run(), run()) == (["log.jsonl"], [])


def test_a_rewrite_at_once_is_seen(log):
    for _ in range(5):
        save(log, log_of("claude-code", 0))
        assert found(load(log))[0][3] == 40
        rewrite(log)
        assert found(load(log))[0][3] == 77


def test_a_write_during_the_read_outdates_the_entry(log, monkeypatch):
    time.sleep(2 * cache.TICK)
    with monkeypatch.context() as patch:
        read = reading.read
        patch.setattr(reading, "read", lambda *given: (read(*given), rewrite(log))[0])
        assert found(load(log))[0][3] == 40
    time.sleep(2 * cache.TICK)
    assert found(load(log))[0][3] == 77


def test_a_deleted_log_is_gone(log, run):
    run()
    log.unlink()
    assert (run(), found(load(log.parent))) == ([], expected(7))


def test_any_change_to_the_code_is_a_new_version(tmp_path, monkeypatch):
    monkeypatch.setattr(cache, "__file__", str(tmp_path / "sources/logs/cache.py"))
    versions = set()
    for text in (b"a = 1", b"a = 2"):
        save(tmp_path / "sources" / "reader.py", [text])
        versions.add(cache._code())
    assert len(versions) == 2


def test_a_database_is_always_read(tmp_path, run):
    database(
        tmp_path / "opencode.db",
        message=[{"id": "m", "session_id": "s", "data": opencode_reply(0)}],
    )
    assert run() == run() == ["opencode.db"]


def test_damaged_or_swapped_entries_are_replaced(tmp_path, run, place):
    logs = [save(tmp_path / f"{no}.jsonl", log_of("codex", no)) for no in range(6)]
    run()
    chance, entries = random.Random(0), sorted(place.iterdir())
    other = entries[0].read_bytes()
    for no, entry in enumerate(entries):
        own = entry.read_bytes()
        cut = chance.randrange(len(own))
        flipped = own[:cut] + bytes([own[cut] ^ 1]) + own[cut + 1 :]
        entry.write_bytes(
            [b"", own[:cut], flipped, chance.randbytes(500), other, own * 2][no]
        )
    assert (run(), run()) == ([log.name for log in logs], [])


def test_a_cache_that_cannot_be_written(log, run, monkeypatch):
    def refuse(*given, **named):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(cache, "open", refuse, raising=False)
    assert run() == run() == ["log.jsonl", "other.jsonl"]


def test_a_file_in_place_of_the_cache(log, run, place):
    save(place, [b"not a folder"])
    assert run() == run() == ["log.jsonl", "other.jsonl"]


def test_it_can_be_turned_off(log, run, place, monkeypatch, cli):
    assert run(cache=False) == ["log.jsonl", "other.jsonl"]
    assert cli("bill", log, "--no-read-cache").exit_code == 0
    monkeypatch.setenv("CACHEGAP_NO_CACHE", "1")
    assert (len(run()), place.exists()) == (2, False)


def test_it_is_private(tmp_path, run, place):
    labels = {"sessionId": "secret", "cwd": "/home/secret/secret"}
    save(tmp_path / "secret.jsonl", [claude_reply(0) | labels])
    run()
    (entry,) = place.iterdir()
    assert b"secret" not in entry.read_bytes() + entry.name.encode()
    if os.name != "nt":
        assert (place.stat().st_mode & 0o77, entry.stat().st_mode & 0o77) == (0, 0)


def test_it_is_bounded_in_size_and_age(tmp_path, run, place, monkeypatch):
    for number in range(10):
        save(tmp_path / f"{number}.jsonl", log_of("codex", number))
    monkeypatch.setattr(cache, "MAX_BYTES", 5 * cache.DISK_BLOCK)
    run()
    assert len(list(place.iterdir())) == 4
    monkeypatch.setattr(cache, "MAX_BYTES", 10**9)
    assert len(run()) == 6
    os.utime(old := save(place / "old", []), (0, 0))
    time.sleep(2 * cache.TICK)
    assert (run(), old.exists()) == ([], False)


def test_workers_fill_it(log, run, monkeypatch):
    time.sleep(2 * cache.TICK)
    with monkeypatch.context() as patch:
        patch.setattr(workers, "BYTES_PER_WORKER", 1)
        load(log.parent)
    assert run() == []


def test_two_runs_at_once(tmp_path, run):
    for number in range(200):
        save(tmp_path / f"{number}.jsonl", log_of("claude-code", number))
    script = (
        "import cachegap, sys;"
        " print(cachegap.load(sys.argv[1]).requests['output'].sum())"
    )
    both = [
        subprocess.Popen(
            [sys.executable, "-c", script, tmp_path], stdout=subprocess.PIPE
        )
        for _ in "ab"
    ]
    assert [int(each.communicate()[0]) for each in both] == [sum(range(40, 240))] * 2
    assert run() == []


def test_other_code_reads_afresh_and_other_options_do_not(log, run, monkeypatch):
    run()
    assert run(timezone="Asia/Tokyo") == []
    monkeypatch.setattr(cache, "_code", lambda: b"the next version")
    assert run() == ["log.jsonl", "other.jsonl"]
