"""What Claude Code and Codex log about the time between two requests."""

import pytest

from cachegap import load
from sample_logs import (
    claude_line,
    claude_reply,
    claude_user,
    codex_line,
    codex_turn,
    expected,
    found,
    save,
)


def read(tmp_path, lines):
    return load(save(tmp_path / "log.jsonl", lines))


def labels(data, name="events"):
    return (
        data.requests.reindex(columns=[name])[name].astype(object).fillna("").tolist()
    )


def reply(i, **message):
    line = claude_reply(i)
    return line | {"message": line["message"] | message}


def result(i, content):
    return claude_user(i, [{"type": "tool_result", "content": content}])


def attachment(kind, **more):
    return claude_line("attachment", 90, "x", attachment={"type": kind, **more})


def command(name):
    return claude_user(0.9, f"<command-name>/{name}</command-name>")


@pytest.mark.parametrize(
    ("between", "events"),
    [
        (
            [result(1, [{"type": "tool_reference", "tool_name": "secret"}])],
            "tool_loaded",
        ),
        ([result(1, '[{"type": "tool_reference"}]')], ""),
        ([result(1, [1, "odd"])], ""),
        (
            [claude_user(1, [{"type": "image"}, {"type": "text", "text": "look"}])],
            "image",
        ),
        (
            [attachment("deferred_tools_delta"), attachment("mcp_instructions_delta")],
            "tools_changed+mcp_changed",
        ),
        ([attachment("hook_success", hookEvent="SessionStart")], "resume"),
        ([attachment("hook_success", hookEvent="Stop")], ""),
        ([reply(9, model="<synthetic>")], "resume"),
        ([reply(9, model="<synthetic>") | {"isApiErrorMessage": True}], ""),
        ([command("exit")], "resume"),
        ([command("effort")], "effort_changed"),
        ([command("my-private-command")], "command"),
        ([command("clear")], ""),
        ([claude_user(1, permissionMode="plan")], "mode_changed"),
        ([claude_user(1, permissionMode="default")], ""),
        (
            [claude_user(0.5, parentUuid="a0"), claude_user(1, parentUuid="a0")],
            "rewind",
        ),
        ([claude_line("system", 90, "x", subtype="api_error")], "retry"),
        ([result(1, "ok")] * 19, "many_blocks"),
        ([result(1, "ok")] * 18, ""),
        ([attachment("date_change") | {"isSidechain": True, "agentId": "sub"}], ""),
        ([attachment("date_change") | {"sessionId": "another"}], ""),
    ],
)
def test_claude_codes_events_belong_to_the_next_request_only(tmp_path, between, events):
    first = [
        attachment("deferred_tools_delta"),
        claude_user(0, permissionMode="default"),
        claude_reply(0),
    ]
    data = read(
        tmp_path, [*first, *between, claude_reply(1), claude_user(2), claude_reply(2)]
    )
    assert labels(data) == ["", events, ""]


def test_the_reason_the_version_and_the_effort_are_read(tmp_path):
    reasons = [
        None,
        {"cache_miss_reason": {"type": "tools_changed"}},
        {"cache_miss_reason": {"type": "?"}},
    ]
    lines = [
        reply(i, diagnostics=reason)
        | {"version": f"2.1.{i}", "effort": "low" if i else "high"}
        for i, reason in enumerate(reasons)
    ]
    data = read(tmp_path, lines)
    assert labels(data, "miss_reason") == ["", "tools_changed", ""]
    assert labels(data, "agent_version") == ["2.1.0", "2.1.1", "2.1.2"]
    assert labels(data) == ["", "effort_changed", ""]


@pytest.mark.parametrize("constant", ["relay", "msg_0"])
@pytest.mark.parametrize("prompt", [claude_user, lambda i: result(i, "ok")])
def test_replies_that_share_a_gateways_id_count_apart_and_once(
    tmp_path, constant, prompt
):
    for name, numbers in {"one": (0, 1), "two": (2, 3), "copy": (2, 3)}.items():
        lines = [
            line for i in numbers for line in (prompt(i), *[reply(i, id=constant)] * 2)
        ]
        save(tmp_path / f"{name}.jsonl", lines)
    assert found(load(tmp_path)) == expected(0, 1, 2, 3)


def test_a_tool_result_in_the_middle_of_a_reply_does_not_split_it(tmp_path):
    lines = [
        claude_user(0),
        claude_reply(0),
        result(0.06, "ok"),
        claude_reply(0, parentUuid="u0.06"),
    ]
    assert found(read(tmp_path, lines * 2)) == expected(0)


def rollout(thread, *numbers):
    meta = codex_line(
        "session_meta", 100 * numbers[0], id=thread, cli_version="0.145.0"
    )
    return [meta, *(line for i in numbers for line in codex_turn(i))]


def test_codex_notes_changed_settings_and_rewinds(tmp_path):
    lines = rollout("t", 0, 1, 2)
    for turn, effort in zip(lines[1::5], ("low", "low", "high"), strict=True):
        turn["payload"]["effort"] = effort
    lines[6:6] = [codex_line("event_msg", 99, type="thread_rolled_back")]
    data = read(tmp_path, lines)
    assert labels(data) == ["", "rewind", "effort_changed"]
    assert labels(data, "agent_version") == ["0.145.0"] * 3


def test_joined_rollouts_are_the_same_requests_as_separate_ones(tmp_path):
    fork = [codex_line("session_meta", 400, id="fork", forked_from_id="a")]
    fork += [
        line | {"timestamp": fork[0]["timestamp"]} for line in rollout("a", 0, 1)
    ] + codex_turn(5)
    rollouts = [rollout("a", 0), rollout("a", 0, 1), fork, rollout("b", 2, 3)]
    apart = load(
        *(save(tmp_path / f"{no}.jsonl", lines) for no, lines in enumerate(rollouts))
    )
    joined = read(tmp_path, [line for lines in rollouts for line in lines])
    assert found(joined) == expected(0, 1, 2, 3, 5)
    assert joined.requests.equals(apart.requests)
