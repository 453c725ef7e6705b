"""Logs as people gather them: joined in one file, in several homes, among other files, or too large."""

import itertools
import json
import shutil
import subprocess
import sys

import pytest
import zstandard

from cachegap import InputError, load
from cachegap.sources.logs import log, workers
from sample_logs import (
    LINE_FORMATS,
    anthropic_response,
    chat_response,
    copilot_event,
    copilot_shutdown,
    copilot_turn,
    encode,
    expected,
    found,
    iso,
    log_of,
    save,
)

JOINABLE = ("claude-code", "codex", "gemini", "pi", "chat")


@pytest.mark.parametrize(("first", "second"), list(itertools.permutations(JOINABLE, 2)))
def test_two_formats_in_one_file(tmp_path, first, second):
    lines = [*log_of(first, 0), *log_of(second, 1), b'{"torn', *log_of(first, 2)]
    data = load(save(tmp_path / "all.jsonl", lines))
    assert (sorted(found(data)), data.skipped_lines) == (expected(0, 1, 2), 1)
    tools = data.requests.sort_values("time")["tool"]
    assert list(tools) == [LINE_FORMATS[name][0] for name in (first, second, first)]


@pytest.mark.parametrize("agent", JOINABLE[:-1])
def test_a_stream_after_an_agents_log(tmp_path, agent):
    start = {
        "type": "message_start",
        "time": iso(100),
        "message": anthropic_response(1, output_tokens=1),
    }
    delta = {"type": "message_delta", "usage": {"output_tokens": 41}}
    assert sorted(
        found(load(save(tmp_path / "all.jsonl", [*log_of(agent, 0), start, delta])))
    ) == expected(0, 1)


def test_an_apps_own_types_of_line_cost_no_call(tmp_path):
    calls = [
        {"type": "call", "session": "s", "response": chat_response(i)} for i in range(2)
    ]
    like_pis = {"type": "session", "id": "s", "timestamp": iso(50)}
    assert found(
        load(save(tmp_path / "app.jsonl", [calls[0], like_pis, calls[1]]))
    ) == expected(0, 1)


@pytest.mark.parametrize("name", ["gemini", "pi"])
def test_two_sessions_in_one_file(tmp_path, name):
    second = [line.replace(b'"s"', b'"t"') for line in encode(log_of(name, 1))]
    data = load(save(tmp_path / "all.jsonl", [*log_of(name, 0), *second]))
    assert (found(data), list(data.requests["session"])) == (expected(0, 1), ["s", "t"])


def test_two_copilot_sessions_keep_their_own_totals(tmp_path):
    first = [
        copilot_event("session.start", 0, sessionId="s"),
        *copilot_turn(0),
        copilot_shutdown(50, 1),
    ]
    second = [
        copilot_event("session.start", 99, sessionId="t"),
        *copilot_turn(1),
        copilot_shutdown(150, 2),
    ]
    totals = load(save(tmp_path / "all.jsonl", first + second)).totals
    assert dict(zip(totals["session"], totals["sums"], strict=True)) == {"s": 1, "t": 2}


def test_every_real_log_in_one_file(shared, tmp_path):
    homes = [
        shared / "logs" / name for name in ("claude-code", "codex", "copilot", "pi")
    ]
    with (tmp_path / "all.jsonl").open("wb") as file:
        file.writelines(
            path.read_bytes()
            for home in homes
            for path in sorted(home.rglob("*.jsonl"))
        )
    apart, joined = load(*homes), load(tmp_path)
    columns = ["request", "tool", "session", "time", "uncached", "read", "output"]
    for frames in ((apart.requests, joined.requests), (apart.totals, joined.totals)):
        one, other = (set(frame[columns].itertuples(index=False)) for frame in frames)
        assert one == other
    assert joined.skipped_lines == apart.skipped_lines


class TestHomes:
    @pytest.fixture
    def team(self, tmp_path):
        save(tmp_path / "ann/.claude/projects/p/s.jsonl", log_of("claude-code", 0))
        save(tmp_path / "ann/.cache/.gemini/tmp/p/chats/s.jsonl", log_of("gemini", 1))
        save(tmp_path / "bob/.claude/projects/p/s.jsonl", log_of("claude-code", 2))
        return tmp_path

    @pytest.mark.parametrize("pattern", ["..", "*", "*/.c*/**/*.jsonl"])
    def test_each_is_a_person_under_a_name_that_gives_nothing_away(self, team, pattern):
        paths = [team] if pattern == ".." else team.glob(pattern)
        ann, also_ann, bob = load(*paths).requests.sort_values("time")["contributor"]
        assert ann == also_ann != bob and ann.startswith("p-")
        save(
            team / "bob/.claude/projects/p/s.jsonl", log_of("claude-code", 5)
        )  # a month later
        assert set(load(team).requests["contributor"]) == {ann, bob}

    def test_one_home_is_you(self, team):
        assert set(load(team / "ann").requests["contributor"]) == {"you"}

    def test_a_copy_that_went_on_is_the_same_person(self, team):
        shutil.copytree(team / "bob", team / "laptop")
        save(team / "laptop/.codex/sessions/s.jsonl", log_of("codex", -1))
        data = load(team / "bob", team / "laptop")
        assert (found(data), data.requests["contributor"].nunique()) == (
            expected(-1, 2),
            1,
        )


ROWS = [
    {"timestamp": iso(100 * i), "session": "a", "uncached": 1000, "read": 5000}
    for i in (1, 2)
]


@pytest.mark.parametrize("neighbour", ["chat", "claude-code", "table"])
def test_a_stray_number_is_no_gap(tmp_path, neighbour):
    save(
        tmp_path / "log.jsonl",
        ROWS if neighbour == "table" else log_of(neighbour, 0, 1),
    )
    pid = save(tmp_path / "pid.txt", [b"48213"])
    assert (len(load(tmp_path).requests), len(load(tmp_path).bare_gaps)) == (2, 0)
    assert list(load(tmp_path, pid).bare_gaps["gap"]) == [48213]


def test_a_table_appended_to_an_agents_log_is_refused(tmp_path):
    with pytest.raises(InputError, match="rows of a table among an agent's lines"):
        load(save(tmp_path / "all.jsonl", [*log_of("claude-code", 0), *ROWS]))


def test_the_counts_that_end_a_torn_line_are_no_table(tmp_path):
    torn = b'{"type": "assistant", "message": {"usage": {"input_tokens": 5}'
    data = load(save(tmp_path / "log.jsonl", [*log_of("claude-code", 0), torn]))
    assert (found(data), data.skipped_lines) == (expected(0), 1)


def test_calls_that_come_late_in_an_apps_log(tmp_path):
    chatter = [{"time": iso(0), "level": "info", "msg": "ready"}] * 3000
    assert found(
        load(save(tmp_path / "app.jsonl", [*chatter, *log_of("chat", 0, 1)]))
    ) == expected(0, 1)


def test_a_table_beside_an_agents_log_is_read_and_the_agents_own_files_are_not(
    tmp_path,
):
    save(tmp_path / "log.jsonl", log_of("claude-code", 0))
    save(tmp_path / "app.jsonl", ROWS)
    save(
        tmp_path / "app.txt", [b"timestamp,uncached,read", b"2026-07-02T10:00:00Z,5,7"]
    )
    save(
        tmp_path / "history.jsonl",
        [{"display": "hello", "timestamp": iso(i)} for i in range(3)],
    )
    save(
        tmp_path / "summary.json",
        [{"start_time": iso(0), "input_tokens": 7001, "output_tokens": 40}],
    )
    data = load(tmp_path)
    assert (list(data.requests["read"]), data.warnings) == ([20_000, 5000, 5000, 7], ())


@pytest.mark.parametrize("indent", [None, 2])
def test_an_array_past_the_limit_is_refused_by_name_even_in_a_folder(
    tmp_path, monkeypatch, indent
):
    monkeypatch.setattr(log, "MAX_LINE", log.MB)
    save(tmp_path / "log.jsonl", log_of("chat", 0))
    (tmp_path / "all.json").write_text(
        json.dumps([chat_response(i) for i in range(6000)], indent=indent)
    )
    with pytest.raises(InputError, match=r"all\.json is a JSON array longer than 1 MB"):
        load(tmp_path)


def test_a_refusal_leaves_the_worker(tmp_path, monkeypatch):
    monkeypatch.setattr(workers, "BYTES_PER_WORKER", 1)
    with (tmp_path / "all.json").open("wb") as file:
        file.write(b"[" + encode([chat_response(0)])[0] + b",")
        file.truncate(log.MAX_LINE + 10)
    with pytest.raises(InputError, match="longer than 128 MB"):
        load(tmp_path)


# Not getrusage, whose peak starts from that of the process that ran this one.
CROWDED = """
import cachegap, sys
try:
    cachegap.load(sys.argv[1])
except cachegap.InputError as error:
    peak_kb = int(open("/proc/self/status").read().split("VmHWM:")[1].split()[0])
    print("5,000,000 objects" in str(error), peak_kb < 500_000)
"""


@pytest.mark.skipif(
    sys.platform != "linux", reason="reads the peak memory as Linux gives it"
)
def test_a_record_of_countless_objects_takes_little_memory(tmp_path):
    path = save(tmp_path / "line.jsonl", [b'{"a":[' + b"{}," * 10**7 + b"{}]}"])
    assert subprocess.check_output([sys.executable, "-c", CROWDED, path]).split() == [
        b"True",
        b"True",
    ]


def test_a_cut_zstd_file_says_so(tmp_path):
    frames = [zstandard.compress(line + b"\n") for line in encode(log_of("chat", 0, 1))]
    (tmp_path / "log.jsonl.zst").write_bytes(frames[0] + frames[1][:-5])
    data = load(tmp_path)
    assert found(data) == expected(0) and "cut short" in data.warnings[0]
