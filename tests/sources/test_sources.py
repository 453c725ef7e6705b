"""Finding files, mixing their kinds, reading in workers, and real logs' totals."""

import json
import os
import re
import subprocess
import sys
from functools import partial
from pathlib import Path

import pandas as pd
import pytest
import zstandard

from cachegap import InputError, load
from cachegap.errors import Unclear
from cachegap.schema import BOOK_MANIFEST, TOKENS, WRITES, ReadOptions
from cachegap.sources.logs import workers
from sample_logs import (
    chat_response,
    database,
    encode,
    expected,
    found,
    iso,
    log_of,
    opencode_reply,
    save,
)

GENERATOR = Path(__file__).parents[2] / "benchmarks" / "logs.py"


def totals(data):
    rows = pd.concat([data.requests, data.totals])
    sums = {
        name: rows[name].sum() for name in ("uncached", "read", "output", "write_1h")
    }
    requests = data.requests[list(TOKENS)].any(axis=1).sum() + data.totals["sums"].sum()
    return sums | {"requests": requests, "write": rows[list(WRITES)].sum().sum()}


@pytest.mark.parametrize(
    "agent", ["claude-code", "codex", "copilot", "gemini", "opencode", "pi"]
)
def test_real_logs(shared, agent):
    data = load(shared / "logs" / agent)
    assert (
        totals(data)
        == json.loads((shared / "logs" / "expected.json").read_text())[agent]
    )
    assert (set(data.requests["tool"]), data.warnings) == ({agent}, ())
    assert (
        not data.requests.astype(str)
        .apply(lambda column: column.str.contains("/p/"))
        .any(axis=None)
    )


def test_cases(shared):
    cases = list(shared.glob("cases/*/expected.json"))
    assert cases
    for path in cases:
        wanted, data = json.loads(path.read_text()), load(path.parent)
        got = totals(data) | {
            "skipped_lines": data.skipped_lines,
            "about": wanted["about"],
        }
        assert {key: got[key] for key in wanted} == wanted


@pytest.fixture
def home(tmp_path, monkeypatch):
    """One request from each of five agents, among files that are not logs."""
    home = tmp_path / "home"
    for variable in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(variable, str(home))
    save(home / ".claude/projects/p/s.jsonl", log_of("claude-code", 0))
    save(home / ".codex/archived_sessions/rollout.jsonl", log_of("codex", 1))
    save(home / ".gemini/tmp/p/chats/session.jsonl", log_of("gemini", 2))
    message = {"id": "m", "session_id": "s", "data": opencode_reply(3)}
    database(home / ".local/share/opencode/opencode-beta.db", message=[message])
    save(home / ".pi/agent/sessions/p/s.jsonl", log_of("pi", 4))
    save(
        home / ".claude/history.jsonl",
        [{"display": "hello", "timestamp": iso(i)} for i in range(3)],
    )
    save(
        home / ".claude/projects/p/s/subagents/agent.meta.json",
        [{"agentType": "Explore"}],
    )
    save(home / ".claude/projects/p/s/tool-results/output.txt", [chat_response(8)])
    save(home / "work/responses.jsonl", [chat_response(9)])
    return home


@pytest.mark.parametrize("paths", [(), ("~",), ("~", "~/.claude/projects/p/s.jsonl")])
def test_a_home_gives_its_agents_logs_and_nothing_else(home, paths):
    data = load(*paths)
    assert (found(data), data.warnings, data.skipped_lines) == (
        expected(0, 1, 2, 3, 4),
        (),
        0,
    )


@pytest.mark.parametrize(
    "folder", [".claude", ".claude/projects", ".claude/projects/p"]
)
def test_any_level_of_an_agents_folder(home, folder):
    data = load(home / folder)
    assert (found(data), data.warnings) == (expected(0), ())


def test_an_agents_folder_under_another_name(home, tmp_path):
    data = load((home / ".claude").rename(tmp_path / "backup"))
    assert (found(data), len(data.bare_gaps), len(data.warnings)) == (expected(0), 0, 1)


@pytest.mark.parametrize(
    ("variable", "folder", "value"),
    [
        ("CLAUDE_CONFIG_DIR", ".claude", "moved"),
        ("CODEX_HOME", ".codex", "moved"),
        ("GEMINI_CLI_HOME", ".gemini", ".gemini"),
        ("XDG_DATA_HOME", ".local/share/opencode", "opencode"),
        ("OPENCODE_DB", ".local/share/opencode/opencode-beta.db", "moved"),
        ("PI_CODING_AGENT_DIR", ".pi/agent", "moved"),
        ("PI_CODING_AGENT_SESSION_DIR", ".pi/agent/sessions", "moved"),
    ],
)
def test_each_agents_variable_moves_its_logs(
    home, tmp_path, monkeypatch, variable, folder, value
):
    moved = (home / folder).rename(tmp_path / value)
    assert len(load().requests) == 4
    monkeypatch.setenv(variable, str(moved if value == "moved" else tmp_path))
    assert found(load()) == expected(0, 1, 2, 3, 4)


def test_pis_setting_moves_its_sessions(home):
    (home / ".pi/agent/sessions").rename(home / "kept")
    save(home / ".pi/agent/settings.json", [{"sessionDir": "~/kept"}])
    assert found(load()) == expected(0, 1, 2, 3, 4)


def test_a_document_caught_half_written_is_reported(home):
    (home / ".gemini/tmp/p/chats/half.json").write_text(
        '{\n  "sessionId": "t",\n  "messages": ['
    )
    data = load()
    assert (len(data.requests), data.skipped_lines) == (5, 1)
    assert "half.json" in data.warnings[0]


def test_a_named_transcript_without_messages_is_not_taken_for_a_table_of_times(home):
    queued = [
        {"type": "queue-operation", "timestamp": iso(i), "sessionId": "t"}
        for i in range(3)
    ]
    project = save(home / ".claude/projects/p/t.jsonl", queued).parent
    assert found(load(*project.glob("*.jsonl"))) == expected(0)


def test_the_plain_rollout_is_read_and_not_its_compressed_copy(tmp_path):
    for name, number in [("a.jsonl.zst", 0), ("b.jsonl.zst", 1)]:
        (tmp_path / name).write_bytes(
            zstandard.compress(b"\n".join(encode(log_of("codex", number))))
        )
    save(tmp_path / "b.jsonl", log_of("codex", 2))
    assert found(load(tmp_path)) == expected(0, 2)


def test_logs_tables_and_gap_files_mix_in_a_folder(tmp_path):
    save(tmp_path / "s.jsonl", log_of("claude-code", 0))
    save(
        tmp_path / "table.jsonl",
        [{"time": iso(100), "uncached": 7002, "read": 21_000, "output": 41}],
    )
    (tmp_path / "gaps.csv").write_text("gap\n3\n4\n")
    (tmp_path / "notes.md").write_bytes(encode([chat_response(5)])[0])
    data = load(tmp_path)
    assert (found(data), list(data.bare_gaps["gap"])) == (expected(0, 1), [3, 4])
    assert ["notes.md" in warning for warning in data.warnings] == [True]


def test_nothing_usable_is_an_error_that_names_the_cause(tmp_path):
    with pytest.raises(InputError, match="absent"):
        load(tmp_path / "absent")
    with pytest.raises(InputError, match=re.escape(str(Path.home()))):
        load()
    with pytest.raises(InputError, match=re.escape(str(tmp_path))):
        load(tmp_path)
    log = save(tmp_path / "s.jsonl", log_of("claude-code", 0))
    with pytest.raises(InputError, match=r"settings\.json"):
        load(log, save(tmp_path / "settings.json", [{"theme": "dark"}]))
    with pytest.raises(InputError, match=r"(?s)s\.jsonl.*reply"):
        load(save(log, log_of("claude-code", 0)[:1]))


def test_workers_give_the_same_table_and_progress_goes_to_standard_error(
    home, monkeypatch, capsys
):
    save(
        home / ".claude/projects/p/torn.jsonl",
        [*log_of("claude-code", 5), b'{"type": "assi'],
    )
    alone = load(progress=True)
    assert capsys.readouterr().err == ""
    monkeypatch.setattr(workers, "BYTES_PER_WORKER", 1)
    monkeypatch.setattr(workers, "LONG_READ", 1)
    together = load(progress=True, options=ReadOptions(cache=False))
    pd.testing.assert_frame_equal(together.requests, alone.requests)
    assert together.skipped_lines == alone.skipped_lines == 1
    printed = capsys.readouterr()
    assert (printed.out, "100%" in printed.err) == ("", True)


UNGUARDED = """
import sys, threading
import cachegap
print(sorted({"pandas", "numpy", "pyarrow", "msgspec"} & set(sys.modules)))
from cachegap.sources.logs import workers
workers.BYTES_PER_WORKER = 1
if sys.argv[1] == "threads":
    threading.Thread(target=threading.Event().wait, daemon=True).start()
print("pandas" in sys.modules)
print(len(cachegap.load(preload=["colorsys"]).requests), "colorsys" in sys.modules)
"""


@pytest.mark.parametrize("beside", ["threads", "nothing"])
def test_imports_are_light_and_a_script_needs_no_main_guard(home, beside):
    script = save(home / "script.py", [UNGUARDED.encode()])
    printed = subprocess.check_output([sys.executable, script, beside], text=True)
    assert printed.splitlines() == ["[]", "False", "5 True"]


def test_the_benchmarks_logs_have_the_totals_that_it_expects(tmp_path):
    printed = subprocess.check_output(
        [sys.executable, GENERATOR, tmp_path, "--megabytes", "8"]
    )
    data = load(tmp_path)
    assert totals(data) == json.loads(printed)
    assert data.requests["reset"].any() and data.requests["chain"].nunique() > 1


def test_a_built_book_is_not_data(tmp_path):
    save(tmp_path / "log.jsonl", log_of("chat", 0))
    save(tmp_path / "site/figures/gaps.csv", [b"gap", b"3"])
    (tmp_path / "site" / BOOK_MANIFEST).touch()
    data = load(tmp_path)
    assert (found(data), len(data.bare_gaps), len(data.warnings)) == (expected(0), 0, 1)
    with pytest.raises(InputError, match="Passed over"):
        load(tmp_path / "site")


@pytest.mark.skipif(os.name == "nt", reason="needs symbolic links and named pipes")
def test_a_loop_and_a_pipe_are_passed_over(tmp_path):
    log = save(tmp_path / "logs/s.jsonl", log_of("claude-code", 0))
    log.with_name("up").symlink_to(tmp_path)
    os.mkfifo(log.with_name("pipe.jsonl"))
    data = load(log.parent)
    assert found(data) == expected(0)
    assert "pipe.jsonl" in data.warnings[0] and f"{os.sep}up" in data.warnings[0]


@pytest.mark.skipif(os.name == "nt", reason="needs symbolic links")
@pytest.mark.parametrize("target", ["lost.jsonl", "nowhere"])
def test_a_link_to_nothing_is_an_error(home, target):
    (home / ".claude/projects/p/lost.jsonl").symlink_to(target)
    with pytest.raises(InputError, match=r"lost\.jsonl"):
        load()


def test_an_unreadable_log_is_an_error(home, monkeypatch):
    locked, opened = home / ".claude/projects/p/s.jsonl", Path.open

    def refuse(path, *args, **kwargs):  # permissions do not bind root
        if path == locked:
            raise PermissionError(13, "Permission denied")
        return opened(path, *args, **kwargs)

    monkeypatch.setattr(Path, "open", refuse)
    with pytest.raises(InputError, match="Permission denied"):
        load(options=ReadOptions(cache=False))


def test_an_agents_database_that_is_none_is_an_error(home):
    (home / ".local/share/opencode/opencode.db").write_bytes(bytes(4096))
    with pytest.raises(InputError, match=r"opencode\.db"):
        load()


def test_a_worker_that_dies_is_an_error_and_not_a_smaller_total(home, monkeypatch):
    monkeypatch.setattr(workers, "BYTES_PER_WORKER", 1)
    monkeypatch.setattr(workers, "prepare", partial(os._exit, 1))
    with pytest.raises(ChildProcessError):
        load()


def test_rotated_logs_are_read_and_backups_are_named(tmp_path):
    rotated = ["a.jsonl", "a.jsonl.1", "a.jsonl-20260630", "a.log.2026-06-30_12"]
    backups = ["a.jsonl.bak", "a.jsonl~", "a.jsonl.orig", "#a.jsonl#", ".a.jsonl.swp"]
    for number, name in enumerate(rotated + backups):
        save(tmp_path / name, log_of("claude-code", number))
    data = load(tmp_path)
    assert found(data) == expected(0, 1, 2, 3)
    (warning,) = data.warnings
    assert all(name in warning for name in backups)
    assert found(load(tmp_path / backups[0])) == expected(4)


def test_a_summary_beside_the_data_is_named_and_not_billed(tmp_path):
    (tmp_path / "calls.csv").write_text("time,uncached\n2026-03-14T10:00:00Z,900\n")
    (tmp_path / "summary.csv").write_text("model,uncached\na,400\nb,500\n")
    data = load(tmp_path)
    assert data.requests["uncached"].tolist() == [900]
    assert "summary.csv" in data.warnings[-1]


def test_an_unknown_file_among_an_agents_logs_is_named_and_not_billed(home):
    save(home / ".claude/projects/p/new.jsonl", log_of("chat", 7))
    data = load()
    assert found(data) == expected(0, 1, 2, 3, 4)
    assert "new.jsonl" in data.warnings[0]


def test_a_dataframe_alone_or_beside_a_path(home):
    row = {"time": iso(100), "uncached": 7002, "read": 21_000, "output": 41}
    assert found(load(pd.DataFrame([row]))) == expected(1)
    assert found(load(home / ".claude", pd.DataFrame([row]))) == expected(0, 1)


def test_the_questions_of_all_files_are_asked_at_once(tmp_path):
    for name in ("odd", "strange"):
        row = {"time": iso(0), "uncached": 5, "output": 7, f"{name}_tokens": 900}
        pd.DataFrame([row]).to_csv(tmp_path / f"{name}.csv", index=False)
    with pytest.raises(Unclear, match=r"(?s)odd_tokens.*strange_tokens"):
        load(tmp_path)


POOLED = """
import multiprocessing
import cachegap
from cachegap.sources.logs import workers
workers.BYTES_PER_WORKER = 1
def count():
    return len(cachegap.load().requests)
if __name__ == "__main__":
    with multiprocessing.Pool(1) as pool:
        print(pool.apply(count))
"""


def test_it_loads_in_a_worker_of_the_users_own_pool(home):
    script = save(home / "script.py", [POOLED.encode()])
    assert int(subprocess.check_output([sys.executable, script])) == 5


@pytest.mark.skipif(sys.platform != "linux", reason="others refuse such a name")
def test_a_file_name_that_is_not_utf_8_can_stand_for_the_session(tmp_path):
    save(tmp_path / os.fsdecode(b"caf\xe9.jsonl"), log_of("pi", 0)[1:])
    assert found(load(tmp_path)) == expected(0)
