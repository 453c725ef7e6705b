"""Finding files, mixing their kinds, reading in workers, and the totals of real logs."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
import zstandard

from cachegap import InputError, load
from cachegap.schema import BOOK_MANIFEST, TOKENS, WRITES, ReadOptions
from cachegap.sources import loading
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
        .apply(lambda column: column.str.contains("project"))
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
    assert (found(data), len(data.bare_gaps), data.warnings) == (expected(0), 0, ())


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
    assert "half.json: damaged" in data.warnings[0]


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
    (tmp_path / "broken.csv").write_text("gap\n3\n-4\n")
    (tmp_path / "notes.md").write_bytes(encode([chat_response(5)])[0])
    data = load(tmp_path)
    assert (found(data), list(data.bare_gaps["gap"])) == (expected(0, 1), [3, 4])
    assert ["broken.csv" in warning for warning in data.warnings] == [True]


def test_nothing_usable_is_an_error_that_names_the_cause(tmp_path):
    with pytest.raises(InputError, match="absent does not exist"):
        load(tmp_path / "absent")
    with pytest.raises(
        InputError, match="Found no requests or gaps in the agent logs under"
    ):
        load()
    with pytest.raises(InputError, match="Name a home folder"):
        load(tmp_path)
    log = save(tmp_path / "s.jsonl", log_of("claude-code", 0))
    with pytest.raises(InputError, match=r"settings\.json"):
        load(log, save(tmp_path / "settings.json", [{"theme": "dark"}]))
    with pytest.raises(InputError, match="no reply from a model"):
        load(save(log, log_of("claude-code", 0)[:1]))


@pytest.mark.skipif(os.name == "nt", reason="needs symbolic links and named pipes")
def test_loops_and_unreadable_files_are_reported_and_the_rest_is_read(
    home, monkeypatch
):
    project = home / ".claude/projects/p"
    (project / "up").symlink_to(home)
    (project / "self.jsonl").symlink_to("self.jsonl")
    (project / "gone.jsonl").symlink_to("nowhere")
    os.mkfifo(project / "pipe.jsonl")
    locked, opened = save(project / "locked.jsonl", log_of("claude-code", 7)), Path.open

    def refuse(path, *args, **kwargs):  # permissions do not bind root
        if path == locked:
            raise PermissionError(13, "Permission denied")
        return opened(path, *args, **kwargs)

    monkeypatch.setattr(Path, "open", refuse)
    data = load(home / ".claude")
    assert found(data) == expected(0)
    names = {Path(warning.partition(": ")[0]).name for warning in data.warnings}
    assert names == {"up", "self.jsonl", "gone.jsonl", "locked.jsonl"}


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
    monkeypatch.setattr(loading, "LONG_READ", 1)
    monkeypatch.setattr(
        workers, "read", None
    )  # so this process cannot have done the reading
    together = load(progress=True, options=ReadOptions(cache=False))
    pd.testing.assert_frame_equal(together.requests, alone.requests)
    assert together.skipped_lines == alone.skipped_lines == 1
    printed = capsys.readouterr()
    assert (printed.out, "100%" in printed.err) == ("", True)


def test_a_worker_that_dies_is_an_error_and_not_a_smaller_total(home, monkeypatch):
    monkeypatch.setattr(workers, "BYTES_PER_WORKER", 1)
    monkeypatch.setattr(workers, "__name__", "cachegap.no_such_module")
    with pytest.raises(ChildProcessError, match="exit status 1"):
        load()


UNGUARDED = """
import sys
import cachegap
print(sorted({"pandas", "numpy", "pyarrow", "msgspec"} & set(sys.modules)))
from cachegap.sources.logs import workers
workers.BYTES_PER_WORKER = 1
print("pandas" in sys.modules, len(cachegap.load(preload=["colorsys"]).requests), "colorsys" in sys.modules)
"""


def test_imports_are_light_and_a_script_needs_no_main_guard(home):
    script = save(home / "script.py", [UNGUARDED.encode()])
    assert subprocess.check_output(
        [sys.executable, script], text=True
    ).splitlines() == ["[]", "False 5 True"]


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
    assert (found(data), len(data.bare_gaps), data.warnings) == (expected(0), 0, ())
    with pytest.raises(InputError, match="holds a built book"):
        load(tmp_path / "site")
