"""Faults in request bodies are named and priced, against a cache simulated apart."""

import json

import pytest

import bodies
from cachegap import load

TRAPS = ("expiry", "compaction", "terse", "side calls", "subagent")
TOLERANCE = 0.05  # in the cost ratio
SHAPES = [
    ("messages", bodies.plain),
    ("messages", bodies.bedrock),
    ("messages", bodies.claude_trace),
    ("chat", bodies.with_session),
    ("chat", bodies.litellm),
    ("responses", bodies.plain),
]
PLANTED = [
    ([bodies.clock_last], "messages", bodies.claude_trace),
    ([bodies.clock_last], "chat", bodies.plain),
    ([bodies.clock_in_a_tool], "responses", bodies.with_session),
    ([bodies.clock_in_the_question], "messages", bodies.plain),
    ([bodies.request_id], "chat", bodies.litellm),
    ([bodies.address_first], "messages", bodies.bedrock),
    ([bodies.address_first], "responses", bodies.plain),
    ([bodies.shuffled_tools], "messages", bodies.claude_trace),
    ([bodies.shuffled_keys], "messages", bodies.with_session),
    ([bodies.shuffled_rules], "responses", bodies.plain),
    ([bodies.retrieved_text], "chat", bodies.plain),
    ([bodies.profile_first], "messages", bodies.plain),
    ([bodies.shuffled_schema], "chat", bodies.plain),
    ([bodies.window], "responses", bodies.plain),
    ([bodies.window_after_the_task], "messages", bodies.bedrock),
    ([bodies.shortened_history], "messages", bodies.plain),
    ([bodies.tool_choice], "messages", bodies.with_session),
    ([bodies.fresh_cache_key], "chat", bodies.litellm),
    ([bodies.billing_header], "messages", bodies.plain),
    ([bodies.two_accounts], "messages", bodies.claude_trace),
    ([bodies.two_accounts], "chat", bodies.plain),
    ([bodies.shuffled_keys, bodies.request_id], "messages", bodies.plain),
    ([bodies.clock_last, bodies.window], "chat", bodies.with_session),
]
SHARED_LOGS = [
    "healthy",
    "clock",
    "customer-first",
    "tool-order",
    "sliding-window",
    "two-faults",
    "three-accounts",
    "too-short",
]


def name(value):
    if isinstance(value, list):
        return "+".join(map(name, value))
    return getattr(value, "__name__", value)


def named(cli, log):
    breaks = json.loads(cli("bill", "--json", log).stdout)["breaks"]
    return {(row["part"], row["event"]) for row in breaks}


def if_fixed(cli, log):
    return json.loads(cli("advise", "--json", log).stdout)["if_fixed"]


@pytest.mark.parametrize(
    ("api", "envelope"),
    [*SHAPES, ("chat", bodies.cut_short), ("responses", bodies.by_reference)],
    ids=name,
)
def test_a_healthy_log_raises_no_alarm(cli, tmp_path, api, envelope):
    calls = bodies.traffic(1, traps=TRAPS)
    log = bodies.save(tmp_path / "log.jsonl", calls, api, envelope)
    bill = json.loads(cli("bill", "--json", log).stdout)
    assert bill["cost_ratio"] == pytest.approx(bodies.cost_ratio(calls, api))
    assert [row for row in bill["breaks"] if row["evidence"] == "request"] == []


@pytest.mark.parametrize(("faults", "api", "envelope"), PLANTED, ids=name)
def test_planted_faults_are_named_and_priced(cli, tmp_path, faults, api, envelope):
    mended = bodies.traffic(2, traps=TRAPS)
    calls = bodies.planted(mended, faults)
    log = bodies.save(tmp_path / "log.jsonl", calls, api, envelope)
    assert named(cli, log) == {bodies.FAULTS[fault] for fault in faults}
    truth = bodies.cost_ratio(mended, api)
    assert if_fixed(cli, log) == pytest.approx(truth, abs=TOLERANCE)


@pytest.mark.parametrize(
    ("fault", "cure", "api"),
    [
        (bodies.retrieved_documents, [bodies.documents_in_the_question], "chat"),
        (
            bodies.documents_after_the_rules,
            [bodies.documents_in_the_question],
            "messages",
        ),
        (bodies.request_id, [], "responses"),  # which leaves no read at all
        (bodies.eight_accounts, [], "messages"),
    ],
    ids=name,
)
def test_faults_of_requests_that_stand_alone(cli, tmp_path, fault, cure, api):
    traffic = bodies.traffic(5, sessions=80, turns=(1, 1))
    traffic = bodies.planted(traffic, [bodies.without_tools])
    log = bodies.save(tmp_path / "log.jsonl", bodies.planted(traffic, [fault]), api)
    assert named(cli, log) == {bodies.FAULTS[fault]}
    truth = bodies.cost_ratio(bodies.planted(traffic, cure), api)
    assert if_fixed(cli, log) == pytest.approx(truth, abs=TOLERANCE)


@pytest.mark.parametrize("change", [bodies.tenant_first, bodies.new_release], ids=name)
def test_a_change_that_is_meant_needs_no_cure(cli, tmp_path, change):
    calls = bodies.planted(bodies.traffic(5), [change])
    log = bodies.save(tmp_path / "log.jsonl", calls, "messages")
    advice = json.loads(cli("advise", "--json", log).stdout)
    assert "breaks" not in [action["lever"] for action in advice["actions"]]
    assert advice["if_fixed"] == advice["actual"]


def test_a_fault_is_mended_before_caching_is_turned_on(cli, tmp_path):
    calls = bodies.planted(bodies.traffic(5), [bodies.without_marks, bodies.clock_last])
    log = bodies.save(tmp_path / "log.jsonl", calls, "messages")
    assert named(cli, log) == {("system", "clock")}
    advice = json.loads(cli("advise", "--json", log).stdout)
    assert [action["lever"] for action in advice["actions"]] == ["breaks", "layout"]


def test_writes_in_vain_are_told_without_sessions_or_bodies(cli, tmp_path):
    traffic = bodies.traffic(1, traps=("side calls",))
    calls = bodies.planted(traffic, [bodies.clock_in_a_tool])
    log = bodies.save(tmp_path / "log.jsonl", calls, "messages", bodies.counts_alone)
    assert "hardly any reads" in " ".join(cli("advise", log).stdout.split())


def test_a_log_with_the_newest_request_first_is_not_compared(tmp_path):
    calls = bodies.traffic(4, sessions=5)
    log = bodies.save(tmp_path / "log.jsonl", calls, "chat")
    log.write_text("\n".join(reversed(log.read_text().splitlines())))
    data = load(log)
    assert len(data.requests) == len(calls)
    assert "faults" not in data.requests
    assert any("oldest request" in warning for warning in data.warnings)


@pytest.mark.parametrize("case", SHARED_LOGS)
def test_the_reference_logs(cli, shared, case):
    truth = json.loads((shared / "bodies" / "expected.json").read_text())[case]
    log = shared / "bodies" / f"{case}.jsonl.gz"
    assert named(cli, log) == set(map(tuple, truth["breaks"]))
    assert if_fixed(cli, log) == pytest.approx(truth["fixed"], abs=TOLERANCE)


def test_no_lifetime_is_credited_with_mending_a_prompt(cli, tmp_path):
    calls = bodies.planted(bodies.traffic(2), [bodies.clock_last])
    log = bodies.save(tmp_path / "log.jsonl", calls, "messages")
    advice = json.loads(cli("advise", "--json", log).stdout)
    ratios = {row["name"]: row["cost_ratio"] for row in advice["policies"]}
    assert ratios["5m"] == pytest.approx(advice["actual"], abs=TOLERANCE)
    assert ratios["1h"] > advice["actual"]


@pytest.mark.parametrize(("api", "envelope"), SHAPES[2:], ids=name)
def test_conversations_are_told_apart(tmp_path, api, envelope):
    calls = bodies.traffic(3, traps=("expiry", "terse", "side calls", "subagent"))
    rows = load(bodies.save(tmp_path / "log.jsonl", calls, api, envelope)).requests
    sent = rows.sort_values("time", kind="stable")
    main = sent.assign(truth=[call.session for call in calls])
    # Nothing tells apart two conversations that have only said the same words.
    main = main[[call.is_main and call.messages != ["Go on"] for call in calls]]
    assert main.groupby(["session", "chain"]).ngroups == main["truth"].nunique()
    assert (
        main.groupby(["session", "chain", "truth"]).ngroups == main["truth"].nunique()
    )


def test_overlapping_copies_of_a_log_count_once(tmp_path):
    calls = bodies.traffic(4, sessions=5)
    lines = bodies.save(tmp_path / "all.jsonl", calls, "chat").read_text().splitlines()
    (tmp_path / "end.jsonl").write_text("\n".join(lines[10:]))
    assert len(load(tmp_path).requests) == len(calls)


@pytest.mark.parametrize(
    "body",
    [
        {"model": "gpt-5", "input": []},
        {"messages": [{}]},
        {"messages": [{"role": None, "content": [None, 3, {"text": {}}]}], "tools": 1},
        {"messages": [{"role": "user", "content": [{"data": "\ud83d"}]}]},
        {"instructions": None, "model": [], "input": "Hello"},
    ],
)
def test_an_odd_body_is_still_billed(tmp_path, body):
    lines = [
        {"time": bodies.START + number, "request": body}
        | {"response": bodies.response("chat", number, 2000, 0, 0)}
        for number in range(3)
    ]
    (log := tmp_path / "log.json").write_text(json.dumps(lines))
    assert load(log).requests["uncached"].sum() == 6000


@pytest.mark.parametrize("marks_the_question", [False, True])
def test_a_missing_or_misplaced_breakpoint_is_no_fault_of_the_prompt(
    cli, tmp_path, marks_the_question
):
    lines = []
    for number in range(40):
        question = {"type": "text", "text": f"Question {number}: " + "why " * number}
        size = 5000 + number
        usage = {"input_tokens": size, "cache_read_input_tokens": 0, "output_tokens": 9}
        usage["cache_creation_input_tokens"] = 0
        if marks_the_question:
            question["cache_control"] = {"type": "ephemeral"}
            usage |= {"input_tokens": 0, "cache_creation_input_tokens": size}
        model = {"model": "claude-sonnet-4-6"}
        messages = [{"role": "user", "content": [question]}]
        call = {
            "time": f"2026-09-01T10:{number:02}:00Z",
            "request": model | {"system": "Be kind. " * 2222, "messages": messages},
            "response": model | {"id": f"msg_{number}", "usage": usage},
        }
        lines.append(json.dumps(call))
    (log := tmp_path / "log.jsonl").write_text("\n".join(lines))
    assert named(cli, log) <= {("unknown", "no_breakpoint")}
    advice = json.loads(cli("advise", "--json", log).stdout)
    assert [action["lever"] for action in advice["actions"]] == ["layout"]
    (layout,) = advice["layouts"]
    assert layout["breakpoints"]["prefix"] == "5m"
    # One write, and 39 reads.
    assert layout["cost_ratio"] == pytest.approx((1.25 + 39 * 0.1) / 40, abs=0.01)
