"""Logs as people gather them: joined, in several homes, or among other files."""

import itertools
import json
import subprocess
import sys

import pytest

from cachegap import InputError, load
from cachegap.sources.logs import workers
from sample_logs import (
    AGENTS,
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


@pytest.mark.parametrize("agent", ["claude-code", "codex", "copilot", "pi"])
def test_an_agents_real_logs_in_one_file(shared, tmp_path, agent):
    homes = [shared / "logs" / agent]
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
        assert ann == also_ann != bob and "ann" not in ann

    def test_one_home_is_you(self, team):
        assert set(load(team / "ann").requests["contributor"]) == {"you"}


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
    data = load(tmp_path)
    assert list(data.requests["read"]) == [20_000, 5000, 5000, 7]
    assert "history.jsonl" in data.warnings[-1]


# Not getrusage, whose peak starts from that of the process that ran this one.
CROWDED = """
import pathlib, sys
from cachegap.sources.logs import reading
result = reading.read(pathlib.Path(sys.argv[1]))
peak_kb = int(open("/proc/self/status").read().split("VmHWM:")[1].split()[0])
print("5,000,000" in result.warnings[0], peak_kb < 500_000)
"""


@pytest.mark.skipif(
    sys.platform != "linux", reason="reads the peak memory as Linux gives it"
)
def test_a_record_of_countless_objects_takes_little_memory(tmp_path):
    path = save(
        tmp_path / "line.jsonl",
        [*log_of("pi", 0), b'{"a":[' + b"{}," * 10**7 + b"{}]}"],
    )
    assert subprocess.check_output([sys.executable, "-c", CROWDED, path]).split() == [
        b"True",
        b"True",
    ]


def lines_of(name, number):
    if name == "copilot":
        return copilot_turn(number)
    return ROWS if name == "table" else log_of(name, number)


OTHERS = ("anthropic", "chat", "gemini-api", "bedrock", "litellm", "otel", "table")


@pytest.mark.parametrize(
    "names",
    [
        *itertools.permutations([*AGENTS, "copilot"], 2),
        *itertools.product([*AGENTS, "copilot"], OTHERS),
        *itertools.product(OTHERS, AGENTS),
    ],
    ids="+".join,
)
def test_two_formats_in_one_file_are_refused(tmp_path, names):
    save(tmp_path / "all.jsonl", [*lines_of(names[0], 0), *lines_of(names[1], 1)])
    with pytest.raises(InputError, match=r"all\.jsonl"):
        load(tmp_path)


@pytest.mark.parametrize("agent", AGENTS)
def test_a_bare_response_after_an_agents_log_is_refused_in_a_worker(
    tmp_path, monkeypatch, agent
):
    monkeypatch.setattr(workers, "BYTES_PER_WORKER", 1)
    response = anthropic_response(1) | {"time": iso(100)}
    with pytest.raises(InputError, match="joins"):
        load(save(tmp_path / "all.jsonl", [*log_of(agent, 0), response]))


def test_counts_in_the_text_of_a_new_type_of_line_are_no_call(tmp_path):
    note = {"type": "note", "text": json.dumps(chat_response(1))}
    assert found(
        load(save(tmp_path / "a.jsonl", [*log_of("pi", 0), note]))
    ) == expected(0)


@pytest.mark.parametrize("agent", ["claude-code", "codex", "gemini", "pi"])
def test_an_applications_log_that_opens_like_an_agents(tmp_path, agent):
    calls = [call | {"type": "llm_call"} for call in log_of("chat", 0, 1)]
    path = save(tmp_path / "app.jsonl", [log_of(agent, 0)[0], *calls])
    assert found(load(path)) == expected(0, 1)
