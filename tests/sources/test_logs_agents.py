"""What is particular to each agent: starts, triggers, resets, chains and replays."""

import json
import sqlite3
from contextlib import closing

import pytest

from cachegap import load
from sample_logs import (
    MODEL,
    claude_event,
    claude_line,
    claude_reply,
    claude_user,
    codex_count,
    codex_line,
    codex_turn,
    codex_usage,
    copilot_event,
    copilot_row,
    copilot_shutdown,
    copilot_turn,
    database,
    expected,
    found,
    gemini_turn,
    iso,
    log_of,
    ms,
    opencode_reply,
    otel_span,
    pi_entry,
    pi_turn,
    pi_usage,
    save,
    starts,
    writes,
)

TOOL_RESULT = [{"type": "tool_result", "content": "done"}]


@pytest.fixture
def read(tmp_path):
    return lambda *records: load(save(tmp_path / "log.jsonl", records))


def column(data, name):
    return list(data.requests[name])


def chains(data):
    return list(
        zip(
            column(data, "session"),
            column(data, "chain"),
            starts(data.requests),
            strict=True,
        )
    )


class TestClaudeCode:
    def test_a_streamed_reply_counts_once_with_its_final_output(self, read):
        early = claude_reply(0, {"output_tokens": 1}, stop=None)
        data = read(
            claude_user(0),
            early,
            claude_reply(0, timestamp=iso(9)),
            early,
            claude_reply(1, stop=None),
        )
        assert column(data, "output") == [40, 41]
        assert column(data, "output_partial") == [False, True]
        assert starts(data.requests, "end")[0] == 9

    def test_the_start_is_the_nearest_user_line_up_the_tree(self, read):
        attachment = claude_line("attachment", 2, "x", "u0")
        other_branch = claude_user(7, timestamp=iso(3))
        data = read(
            claude_user(0), attachment, other_branch, claude_reply(0, parentUuid="x")
        )
        assert starts(data.requests) == [0]

    def test_a_broken_link_falls_back_on_the_latest_user_line(self, read):
        assert starts(
            read(
                claude_user(0), claude_user(1), claude_reply(1, parentUuid="lost")
            ).requests
        ) == [100]

    def test_a_retry_starts_after_the_failed_attempt(self, read):
        error = claude_line("system", 2, "e", "u0", subtype="api_error", retryInMs=500)
        assert starts(
            read(claude_user(0), error, claude_reply(0, parentUuid="e")).requests
        ) == [2.5]

    @pytest.mark.parametrize(
        ("fields", "trigger"),
        [
            ({}, "human"),
            ({"content": TOOL_RESULT, "origin": {"kind": "human"}}, "tool"),
            ({"origin": {"kind": "task-notification"}}, "other"),
            ({"promptSource": "system"}, "other"),
            ({"promptSource": "queued", "content": "<task-notification>"}, "human"),
            (
                {
                    "content": [
                        {"type": "text", "text": "[Request interrupted by user]"}
                    ]
                },
                "other",
            ),
            ({"isMeta": True}, "other"),
            ({"isSidechain": True, "agentId": "a"}, "other"),
        ],
    )
    def test_triggers(self, read, fields, trigger):
        assert column(read(claude_user(0, **fields), claude_reply(0)), "trigger") == [
            trigger
        ]

    def test_compaction_and_clear_reset_the_next_request_only(self, read):
        clear = claude_user(0, "<command-name>/clear</command-name>")
        boundary = claude_line("system", 150, "b", subtype="compact_boundary")
        quoted = claude_user(3, "what does <command-name>/clear</command-name> do?")
        before = [clear, claude_reply(0), *log_of("claude-code", 1)]
        data = read(
            *before, boundary, *log_of("claude-code", 2), quoted, claude_reply(3)
        )
        assert column(data, "reset") == [True, False, True, False]

    def test_writes_by_lifetime_and_tier(self, read):
        split = {
            "cache_creation_input_tokens": 900,
            "cache_creation": {"ephemeral_1h_input_tokens": 700},
        }
        unsplit = {"cache_creation_input_tokens": 50, "service_tier": "standard"}
        data = read(
            claude_reply(0, split | {"speed": "fast"}), claude_reply(1, unsplit)
        )
        assert writes(data) == {"write_5m": 250, "write_1h": 700}
        assert list(data.requests["tier"].dropna()) == ["fast"]

    def test_a_local_notice_is_no_request(self, read):
        notice = claude_reply(1)
        notice["message"]["model"] = "<synthetic>"
        data = read(*log_of("claude-code", 0), notice)
        assert (found(data), data.skipped_lines) == (expected(0), 0)

    def test_subagents_in_all_four_places(self, tmp_path):
        def side(i, **more):
            return [
                line | {"isSidechain": True, **more}
                for line in log_of("claude-code", i)
            ]

        def progress(line):
            inner = {key: line[key] for key in ("type", "uuid", "timestamp", "message")}
            details = {"type": "agent_progress", "agentId": "nested", "message": inner}
            return claude_line("progress", 999, f"p{line['uuid']}", data=details)

        project = tmp_path / ".claude" / "projects" / "p"
        save(
            project / "s" / "subagents" / "workflow" / "agent-own.jsonl",
            side(1, agentId="own"),
        )
        save(project / "agent-flat.jsonl", side(2, agentId="flat"))
        follow_up = side(6)
        follow_up[0]["parentUuid"] = "a3"
        summary = claude_user(
            9, TOOL_RESULT, toolUseResult={"usage": {"input_tokens": 5}}
        )
        inline = [
            *side(3),
            *side(4),
            *map(progress, log_of("claude-code", 5)),
            *follow_up,
        ]
        save(project / "s.jsonl", [*log_of("claude-code", 0), *inline, summary])
        names = [
            ("main", 0),
            ("own", 100),
            ("flat", 200),
            ("u3", 300),
            ("u3", 600),
            ("u4", 400),
            ("nested", 500),
        ]
        assert chains(load(tmp_path)) == [("s", *name) for name in names]

    def test_a_side_question_leaves_the_replayed_request_in_the_main_chain(self, read):
        replay = claude_reply(0, isSidechain=True, agentId="btw", requestId="another")
        assert chains(read(replay, *log_of("claude-code", 0), replay)) == [
            ("s", "main", 0)
        ]

    def test_telemetry_adds_only_what_the_transcript_lacks(self, tmp_path):
        save(tmp_path / "s.jsonl", log_of("claude-code", 0))
        save(
            tmp_path / "otel.jsonl",
            [claude_event(0), claude_event(1, query_source="compact")],
        )
        assert chains(load(tmp_path)) == [("s", "main", 0), ("s", "compact", 100)]


class TestCodex:
    @pytest.mark.parametrize("count_first", [True, False])
    def test_the_start_does_not_depend_on_when_the_count_is_logged(
        self, read, count_first
    ):
        call = codex_line("response_item", 6, type="function_call")
        late = [
            codex_count(0, 100),
            codex_line("response_item", 100, type="function_call_output"),
        ]
        reply = codex_line("response_item", 105, type="reasoning")
        data = read(
            *codex_turn(0)[:-1],
            call,
            *late[:: 1 if count_first else -1],
            reply,
            codex_count(1, 900),
        )
        assert found(data) == expected(0, 1)
        assert (column(data, "trigger"), starts(data.requests, "end")) == (
            ["human", "tool"],
            [6, 105],
        )

    def test_repeated_and_empty_counts_and_an_aborted_reply(self, read):
        empty = codex_line("event_msg", 70, type="token_count", info=None)
        data = read(
            *codex_turn(0),
            codex_count(0, 60),
            empty,
            *codex_turn(1)[:-1],
            *codex_turn(2),
        )
        assert (found(data), data.skipped_lines) == (expected(0, 2), 0)

    @pytest.mark.parametrize("at", [3, 5])
    def test_a_usage_record_and_its_count_are_one_request(self, read, at):
        lines = []
        for i in (1, 2):
            turn = codex_turn(i)
            turn.insert(
                at + 1,
                codex_line("token_usage_record", 100 * i + 6, usage=codex_usage(i)),
            )
            lines += turn
        assert found(read(*codex_turn(0), *lines)) == expected(0, 1, 2)

    def test_a_request_after_a_compaction_starts_when_that_ends(self, read):
        data = read(
            *codex_turn(0),
            codex_line("compacted", 80),
            *codex_turn(1)[3:],
            *codex_turn(2),
        )
        assert (starts(data.requests), column(data, "reset")) == (
            [0, 80, 200],
            [False, True, False],
        )

    def test_a_fork_does_not_count_the_burst_that_it_replays(self, read):
        source = {"subagent": {"thread_spawn": {"parent_thread_id": "s"}}}
        meta = codex_line(
            "session_meta", 200, id="child", forked_from_id="s", source=source
        )
        history = [*log_of("codex", 0), codex_line("compacted", 0), *codex_turn(1)]
        data = read(
            meta, *(line | {"timestamp": iso(200)} for line in history), *codex_turn(2)
        )
        assert chains(data) == [("s", "child", 200)]
        assert (column(data, "trigger"), column(data, "reset")) == (["other"], [False])

    def test_turn_ids_tell_a_slow_replay_from_new_work(self, read):
        older, fork, newer = (
            f"019f512a-{time}-7e45-8670-5d465ae021d5"
            for time in ("1000", "2000", "3000")
        )
        meta = codex_line("session_meta", 0, id=fork, forked_from_id="s")
        begin = [
            codex_line("event_msg", 0, type="task_started", turn_id=turn)
            for turn in (older, newer)
        ]
        data = read(meta, begin[0], *codex_turn(0), begin[1], *codex_turn(1))
        assert chains(data) == [(fork, "main", 100)]

    def test_writes_and_tier(self, read):
        turn = codex_turn(0)
        turn[-1]["payload"]["info"]["last_token_usage"]["cache_write_input_tokens"] = (
            7000
        )
        data = read(
            codex_line("event_msg", 0, thread_settings={"service_tier": "priority"}),
            *turn,
        )
        assert (writes(data), column(data, "uncached")) == (
            {"write_unknown": 7000},
            [1],
        )
        assert column(data, "tier") == ["priority"]


class TestCopilot:
    START = copilot_event("session.start", -9, sessionId="s")

    def test_events_give_times_and_totals_but_no_tokens_per_request(self, read):
        prompt, compaction = (
            copilot_event("user.message", -1),
            copilot_event("session.compaction_complete", 50),
        )
        subagent = copilot_event("assistant.turn_start", 150, agent="sub")
        lines = [
            self.START,
            prompt,
            *copilot_turn(0),
            compaction,
            *copilot_turn(1),
            subagent,
        ]
        data = read(*[*lines, copilot_shutdown(200, 3)] * 2)
        assert found(data) == [(0, 0, 0, 0), (100, 0, 0, 0), (150, 0, 0, 0)]
        assert column(data, "chain") == ["main", "main", "sub"]
        assert (column(data, "trigger")[:2], column(data, "reset")[:2]) == (
            ["human", "tool"],
            [False, True],
        )
        assert data.totals[
            ["sums", "uncached", "read", "output"]
        ].to_numpy().tolist() == [[3, 1200, 1800, 30]]

    @pytest.mark.parametrize("second_total", [2, 3])
    def test_totals_may_start_again_or_carry_on_after_a_resume(
        self, read, second_total
    ):
        first = [self.START, *copilot_turn(0), copilot_shutdown(50, 1)]
        data = read(
            *first,
            *copilot_turn(1),
            *copilot_turn(2),
            copilot_shutdown(250, second_total),
        )
        assert (data.totals["sums"].sum(), data.totals["read"].sum()) == (3, 1800)

    def test_the_database_replaces_events_totals_and_telemetry(self, tmp_path):
        folder = tmp_path / ".copilot"
        rows = [
            copilot_row(1),
            copilot_row(
                2, initiator="agent", created_at=iso(205)[:19].replace("T", " ")
            ),
            copilot_row(3, agent_id="sub", initiator="sub-agent"),
            copilot_row(4, input_tokens="garbage"),
        ]
        database(folder / "session-store.db", assistant_usage_events=rows)
        compaction = copilot_event("session.compaction_complete", 150)
        events = [
            self.START,
            *copilot_turn(0),
            *copilot_turn(1),
            compaction,
            *copilot_turn(2),
        ]
        save(
            folder / "session-state" / "s" / "events.jsonl",
            [*events, copilot_shutdown(900, 3)],
        )
        echo = otel_span(1, **{"gen_ai.usage.cache_creation.input_tokens": 900})
        echo["attributes"]["gen_ai.usage.input_tokens"] += 900
        save(folder / "otel" / "spans.jsonl", [echo])
        data = load(tmp_path)
        assert found(data) == [(0, 0, 0, 0), *expected(1, 2, 3)]
        assert column(data, "trigger")[1:] == ["human", "tool", "other"]
        assert column(data, "reset") == [False, False, True, False]
        assert (writes(data), len(data.totals), data.skipped_lines) == (
            {"write_unknown": 2700},
            0,
            1,
        )

    def test_an_older_database_without_usage_is_passed_over(self, tmp_path):
        database(tmp_path / ".copilot" / "session-store.db", sessions=[{"id": "s"}])
        save(
            tmp_path / ".copilot" / "session-state" / "s" / "events.jsonl",
            copilot_turn(0),
        )
        data = load(tmp_path)
        assert (chains(data), data.warnings, data.skipped_lines) == (
            [("s", "main", 0)],
            (),
            0,
        )


class TestGemini:
    def test_a_document_and_its_resumed_copy(self, tmp_path):
        broken = gemini_turn(7, tokens={"input": -1})
        document = {
            "sessionId": "s",
            "projectHash": "p",
            "messages": gemini_turn(0) + broken + gemini_turn(1),
        }
        (tmp_path / "session.json").write_text(json.dumps(document, indent=2))
        save(tmp_path / "session.jsonl", log_of("gemini", 1, 2))
        data = load(tmp_path)
        assert (found(data), data.skipped_lines) == (expected(0, 1, 2), 1)

    def test_updates_rewinds_and_tool_results(self, read):
        prompt, reply = gemini_turn(0)
        done = reply | {"toolCalls": [{"timestamp": iso(90)}, {"timestamp": iso(100)}]}
        result, third = gemini_turn(2)
        result["content"] = [{"functionResponse": {"name": "ls"}}]
        bare = reply | {"tokens": None}
        data = read(
            prompt,
            bare,
            done,
            bare,
            gemini_turn(1)[1],
            result,
            third,
            {"$rewindTo": "g0"},
        )
        assert (found(data), column(data, "trigger")) == (
            expected(0, 1, 2),
            ["human", "tool", "tool"],
        )

    @pytest.mark.parametrize(("context", "reset"), [(900, True), (90_000, False)])
    def test_a_shorter_history_is_a_compaction_if_the_input_falls(
        self, read, context, reset
    ):
        shorter = {"$set": {"messages": gemini_turn(1)}}
        data = read(
            *log_of("gemini", 0, 1), shorter, *gemini_turn(2, tokens={"input": context})
        )
        assert column(data, "reset") == [False, False, reset]

    def test_a_subagent_belongs_to_the_session_of_its_folder(self, tmp_path):
        header = {"sessionId": "child", "projectHash": "p", "kind": "subagent"}
        save(
            tmp_path / ".gemini" / "tmp" / "p" / "chats" / "s" / "child.jsonl",
            [header, *gemini_turn(0)],
        )
        assert chains(load(tmp_path)) == [("s", "child", 0)]


def rows(session, *messages):
    return [
        {"id": f"{session}{n}", "session_id": session, "data": data}
        for n, data in enumerate(messages)
    ]


class TestOpenCode:
    def test_database(self, tmp_path):
        inclusive = opencode_reply(1, parentID="u0")
        inclusive["tokens"] |= {"output": 41, "total": sum(expected(1)[0][1:])}
        unfinished = opencode_reply(9, tokens={"input": 0})
        main = rows(
            "s",
            opencode_reply(0),
            inclusive,
            opencode_reply(2, summary=True),
            opencode_reply(3),
        )
        others = rows("s", unfinished, '{"role": "assi') + rows(
            "grandchild", opencode_reply(4)
        )
        fork = rows("fork", opencode_reply(0), opencode_reply(8))
        sessions = [
            {"id": "grandchild", "parent_id": "child"},
            {"id": "child", "parent_id": "s"},
        ]
        data = load(
            database(
                tmp_path / "opencode.db", message=main + others + fork, session=sessions
            )
        )
        assert (found(data), data.skipped_lines) == (expected(0, 1, 2, 3, 4, 8), 1)
        assert chains(data)[4:] == [("s", "grandchild", 400), ("fork", "main", 800)]
        assert column(data, "trigger")[:5] == [
            "human",
            "tool",
            "other",
            "human",
            "other",
        ]
        assert column(data, "reset")[:5] == [False, False, False, True, False]

    def test_the_newer_schema_beside_the_older(self, tmp_path):
        def newer(i):
            return {
                "model": {"id": MODEL},
                **{key: opencode_reply(i)[key] for key in ("time", "tokens")},
            }

        kinds = ["user", "assistant", "compaction", "assistant"]
        messages = rows(
            "s",
            {"time": {"created": ms(-1)}},
            newer(0),
            {"time": {"created": ms(50)}},
            newer(1),
        )
        table = [
            row | {"type": kind} for row, kind in zip(messages, kinds, strict=True)
        ]
        data = load(
            database(
                tmp_path / "x",
                session_message=table,
                message=rows("s", opencode_reply(0)),
            )
        )
        assert (found(data), column(data, "model")) == (expected(0, 1), [MODEL] * 2)
        assert (column(data, "trigger"), column(data, "reset")) == (
            ["human", "tool"],
            [False, True],
        )

    def test_json_storage_and_an_export(self, tmp_path):
        storage = tmp_path / ".local" / "share" / "opencode" / "storage"
        messages = [
            opencode_reply(i, id=f"m{i}", sessionID="child", parentID="u")
            for i in range(3)
        ]
        for message in messages[:2]:
            save(
                storage / "message" / "child" / f"{message['id']}.json",
                [json.dumps(message, indent=2).encode()],
            )
        session = {"id": "child", "parentID": "s"}
        save(storage / "session" / "project" / "child.json", [session])
        assert chains(load(tmp_path)) == [("s", "child", 0), ("s", "child", 100)]
        export = save(
            tmp_path / "export.json",
            [{"info": session, "messages": [{"info": m} for m in messages]}],
        )
        data = load(tmp_path, export)
        assert (found(data), column(data, "trigger")) == (
            expected(0, 1, 2),
            ["other", "tool", "tool"],
        )

    def test_a_live_database_is_read_with_its_write_ahead_log_and_left_unchanged(
        self, tmp_path
    ):
        path = database(tmp_path / "odd #1%41.db", message=rows("s", opencode_reply(0)))
        with closing(sqlite3.connect(path)) as writer:
            writer.execute("PRAGMA journal_mode = WAL")
            writer.execute(
                "INSERT INTO message VALUES ('b', 's', ?)",
                [json.dumps(opencode_reply(1))],
            )
            writer.commit()
            writer.execute(
                "INSERT INTO message VALUES ('c', 's', ?)",
                [json.dumps(opencode_reply(2))],
            )
            before = path.read_bytes()
            assert found(load(tmp_path)) == expected(0, 1)
            assert path.read_bytes() == before


class TestPi:
    def test_the_trigger_follows_the_tree(self, read):
        result = pi_entry(1, "toolResult", "assistant0")
        marker = {"type": "model_change", "id": "m", "parentId": "toolResult1"}
        reply = pi_entry(1, "assistant", "m", usage=pi_usage(1))
        data = read(
            *pi_turn(0), result, marker, pi_entry(5, "user", "assistant0"), reply
        )
        assert (found(data), column(data, "trigger")) == (
            expected(0, 1),
            ["human", "tool"],
        )

    def test_pings_compactions_and_failed_replies(self, read):
        ping = {
            "type": "usage",
            "kind": "cache_warm",
            "timestamp": iso(100),
            "usage": pi_usage(1, cacheWrite=9),
        }
        compaction = {"type": "compaction", "timestamp": iso(200), "usage": pi_usage(2)}
        failed = pi_entry(3, "assistant", usage={"input": 0})
        reply = pi_entry(
            4, "assistant", usage=pi_usage(4, cacheWrite=900, cacheWrite1h=700)
        )
        data = read(*pi_turn(0), ping, compaction, failed, reply)
        assert (found(data), column(data, "reset")) == (
            expected(0, 1, 4, 2),
            [False, False, True, False],
        )
        assert writes(data) == {"write_5m": 200, "write_1h": 700, "write_unknown": 9}
        assert column(data, "ping") == [False, True, False, False]
