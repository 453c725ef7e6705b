"""Billed work, price modifiers, projects and events in the agents' logs."""

import json

import pytest

from cachegap import load
from sample_logs import (
    MODEL,
    claude_reply,
    codex_line,
    codex_turn,
    copilot_event,
    copilot_row,
    copilot_turn,
    database,
    expected,
    found,
    gemini_turn,
    log_of,
    ms,
    opencode_reply,
    pi_entry,
    pi_turn,
    pi_usage,
    save,
    writes,
)


def labels(data, name):
    return [value if isinstance(value, str) else None for value in data.requests[name]]


class TestCopilot:
    @staticmethod
    def read(path, *rows):
        plain = {"token_details_json": None, "reasoning_effort": "high"}
        return load(
            database(
                path / "store.db",
                assistant_usage_events=[
                    copilot_row(i) | plain | row for i, row in enumerate(rows)
                ],
            )
        )

    @staticmethod
    def charged(**counts):
        charges = [
            {"tokenType": kind, "tokenCount": count} for kind, count in counts.items()
        ]
        return {"token_details_json": json.dumps(charges)}

    def test_writes_that_only_the_charges_have(self, tmp_path):
        summary = {"initiator": "compaction", "cache_write_tokens": 0}
        data = self.read(
            tmp_path,
            summary | self.charged(input=7001, cache_write=600, cache_write_1h=300),
            {},
        )
        assert (found(data), writes(data)) == (
            expected(0, 1),
            {"write_1h": 300, "write_unknown": 1500},
        )
        assert list(data.requests["reset"]) == [False, True]

    def test_damaged_or_unknown_charges_leave_the_columns(self, tmp_path):
        data = self.read(tmp_path, {"token_details_json": "[{"}, self.charged(audio=5))
        assert (found(data), data.skipped_lines) == (expected(0, 1), 0)
        assert "'audio'" in data.warnings[0]

    def test_effort_in_the_database(self, tmp_path):
        data = self.read(tmp_path, {}, {}, {"reasoning_effort": "low"})
        assert labels(data, "events") == [None, None, "effort_changed"]

    def test_events_and_version(self, tmp_path):
        start = copilot_event(
            "session.start", -1, sessionId="s", copilotVersion="1.0.68"
        )
        between = [
            copilot_event("session.resume", 50),
            copilot_event("session.mode_changed", 60),
        ]
        data = load(
            save(
                tmp_path / "e.jsonl",
                [start, *copilot_turn(0), *between, *copilot_turn(1)],
            )
        )
        assert labels(data, "events") == [None, "mode_changed+resume"]
        assert labels(data, "agent_version") == ["1.0.68"] * 2


def test_geminis_rewinds_and_images(tmp_path):
    prompt, reply = gemini_turn(2)
    prompt["content"].append({"inlineData": {"mimeType": "image/png", "data": "AA"}})
    data = load(
        save(
            tmp_path / "s.jsonl",
            [*gemini_turn(0), {"$rewindTo": "u0"}, *gemini_turn(1), prompt, reply],
        )
    )
    assert labels(data, "events") == [None, "rewind", "image"]


def test_opencode_2(tmp_path):
    def row(i, kind="assistant", session="s", variant=None, **more):
        model = {"id": MODEL, "providerID": "openrouter", "variant": variant}
        data = {
            "model": model,
            "time": {"created": ms(100 * i)},
            "tokens": opencode_reply(i)["tokens"],
        }
        return {
            "session_id": session,
            "type": kind,
            "data": {"agent": "build", **data, **more},
        }

    messages = [
        row(0, providerState={"serviceTier": "priority"}),
        row(1, variant="high", agent="plan", providerState={"serviceTier": "default"}),
        row(2, "compaction", status="completed"),
        row(3, variant="high", agent="plan"),
        row(4, session="child"),
    ]
    sessions = [
        {"id": "s", "parent_id": None, "version": "2.2.5"},
        {"id": "child", "parent_id": "s", "version": "2.2.5"},
    ]
    data = load(
        database(
            tmp_path / "opencode.db", session_message=messages, session_v2=sessions
        )
    )
    assert (found(data), labels(data, "chain")) == (
        expected(*range(5)),
        ["main"] * 4 + ["child"],
    )
    assert list(data.requests["reset"]) == [False, False, False, True, False]
    assert labels(data, "events") == [
        None,
        "mode_changed+effort_changed",
        None,
        None,
        None,
    ]
    assert labels(data, "tier") == ["priority", None, None, None, None]
    assert set(
        zip(labels(data, "provider"), labels(data, "agent_version"), strict=True)
    ) == {("openrouter", "2.2.5")}


class TestPi:
    def test_each_nested_call_has_a_chain_of_its_own(self, tmp_path):
        nested = [pi_entry(i, "toolResult", usage=pi_usage(i)) for i in (1, 2)]
        data = load(save(tmp_path / "s.jsonl", [*pi_turn(0), *nested, *pi_turn(3)]))
        assert (found(data), list(data.requests["chain_no"])) == (
            expected(0, 3, 1, 2),
            [0, 0, 1, 2],
        )

    def test_reasoning_that_only_the_total_has_is_output(self, tmp_path):
        reply = pi_entry(
            0, "assistant", usage=pi_usage(0, totalTokens=7001 + 20_000 + 40 + 1000)
        )
        assert found(load(save(tmp_path / "s.jsonl", [reply]))) == [
            (0, 7001, 20_000, 1040)
        ]

    def test_events_and_provider(self, tmp_path):
        def turn(i, parent=None, content=()):
            reply = pi_entry(
                i, "assistant", f"user{i}", usage=pi_usage(i), provider="amazon-bedrock"
            )
            return [pi_entry(i, "user", parent, content=list(content)), reply]

        low, high = (
            {"type": "thinking_level_change", "thinkingLevel": level}
            for level in ("low", "high")
        )
        failed = pi_entry(9, "assistant", usage={"input": 0}, stopReason="error")
        lines = [
            low,
            *turn(0),
            high,
            *turn(1, "assistant0"),
            *turn(2, "assistant0", [{"type": "image"}]),
        ]
        data = load(save(tmp_path / "s.jsonl", [*lines, failed, *turn(3)]))
        assert labels(data, "events") == [
            None,
            "effort_changed",
            "rewind+image",
            "retry",
        ]
        assert set(labels(data, "provider")) == {"amazon-bedrock"}


@pytest.mark.parametrize("present", [(), (1,), (1, 2)])
def test_pis_subagents_count_once(tmp_path, present):
    runs = [{"sessionFile": f"C:\\pi\\s\\abc\\run-{i}\\session.jsonl"} for i in (1, 2)]
    total = {key: pi_usage(1)[key] + pi_usage(2)[key] for key in pi_usage(1)}
    result = pi_entry(3, "toolResult", usage=total, details={"results": runs})
    save(tmp_path / "s.jsonl", [*pi_turn(0), result])
    for i in present:
        save(tmp_path / f"s/abc/run-{i}/session.jsonl", pi_turn(i))
    data = load(tmp_path)
    is_partial = present == (1,)
    assert data.requests["output"].sum() == 40 + 41 + (0 if is_partial else 42)
    assert len(data.warnings) == is_partial


@pytest.mark.parametrize(
    ("item", "trigger"), [("UserMessage", "human"), ("Plan", "other")]
)
def test_codexs_completed_item_is_a_prompt(tmp_path, item, trigger):
    turn = codex_turn(0)
    turn[2] = codex_line("event_msg", 0, type="item_completed", item={"type": item})
    assert labels(load(save(tmp_path / "s.jsonl", turn)), "trigger") == [trigger]


@pytest.mark.parametrize("folder", ["/home/ann/orchard", "C:\\Users\\ann\\orchard\\"])
def test_the_project_is_the_last_name_of_the_first_folder(tmp_path, folder):
    header, *turn = log_of("pi", 3)
    logs = {
        "claude": [claude_reply(0, cwd=folder), claude_reply(1, cwd=f"{folder}/src")],
        "codex": [codex_line("session_meta", 0, id="s", cwd=folder), *codex_turn(2)],
        "pi": [header | {"cwd": folder}, *turn],
        "copilot": [
            copilot_event("session.start", 0, context={"cwd": folder}),
            *copilot_turn(4),
        ],
    }
    for name, lines in logs.items():
        save(tmp_path / f"{name}.jsonl", lines)
    database(
        tmp_path / "copilot.db",
        assistant_usage_events=[copilot_row(5, session_id="t")],
        sessions=[{"id": "t", "cwd": folder}],
    )
    database(
        tmp_path / "opencode.db",
        message=[{"session_id": "s", "data": opencode_reply(6)}],
        session=[{"id": "s", "directory": folder}],
    )
    assert labels(load(tmp_path), "project") == ["orchard"] * 7
