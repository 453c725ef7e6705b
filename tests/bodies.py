"""Synthetic logs of whole requests, with planted faults and their true cost.

Nothing here uses cachegap. A token is four characters, and a cache entry lives five
minutes from its last use.
"""

import json
import random
import uuid
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from itertools import accumulate

START = datetime(2026, 9, 7, 9, tzinfo=UTC).timestamp()
LIFETIME = 300
MINIMUM = 1024  # tokens
STEP = 128  # tokens; OpenAI reads in such steps
SECRET = "xylophone"  # is in every text
WORDS = [SECRET, "plum", "pear", "ladder", "crate", "ripe", "frost", "graft", "the"]
HEADER = "x-anthropic-billing-header: cc_version=2.1; cch="
MODELS = {"messages": "claude-sonnet-4-6", "chat": "gpt-5", "responses": "gpt-5"}


@dataclass(frozen=True)
class Call:
    time: float
    session: int
    tools: list
    system: str
    messages: list  # texts: the user's and the assistant's in turn
    settings: dict = field(default_factory=dict)
    header: str = ""
    # Where Claude's breakpoints are: after the `system` prompt, the `latest` message.
    marks: tuple = ("system", "latest")
    account: int = 0
    is_main: bool = True


def prose(rng, characters):
    return " ".join(rng.choices(WORDS, k=characters // 6))


def tool(rng, name):
    schema = {key: {"type": "string"} for key in ("row", "tree", "variety")}
    schema = {"type": "object", "properties": schema}
    return {"name": name, "description": prose(rng, 700), "input_schema": schema}


def traffic(seed, sessions=20, traps=(), turns=(4, 10)):
    """Interleaved conversations, whose prompts only grow, but for the `traps`."""
    rng = random.Random(seed)
    tools = [tool(rng, name) for name in ("pick", "weigh", "sort", "ship", "prune")]
    rules = "\n".join(prose(rng, 300) for _ in range(30))
    rules = f"Policy 4471-b, in force since 2026-03-01 08:00.\n{rules}"
    helper = [tool(rng, "search")], prose(rng, 6000)
    calls, start = [], START
    for session in range(sessions):
        time = start = start + rng.uniform(10, 90)
        system, history = rules, []
        for turn in range(rng.randint(*turns)):
            time += rng.uniform(8, 70)
            if "expiry" in traps and turn == 3 and session % 4 == 0:
                time += 2 * LIFETIME
                history[0] = f"{history[0]} (resumed)"
            if "compaction" in traps and turn == 4 and session % 3 == 0:
                history = [prose(rng, 900), *history[-3:]]
            is_terse = "terse" in traps and rng.random() < 0.4
            history = [*history, "Go on" if is_terse else prose(rng, 900)]
            calls.append(Call(time, session, tools, system, history))
            history = [*history, prose(rng, 600)]
            side = Call(time + 2, session, [], "Give a title.", [], is_main=False)
            if "side calls" in traps and turn % 3 == 0:
                calls.append(replace(side, messages=[history[-2]]))
            if "subagent" in traps and turn == 2:
                task = [prose(rng, 600) for _ in range(3)]
                side = replace(side, tools=helper[0], system=helper[1])
                calls.append(replace(side, time=time + 3, messages=task[:1]))
                calls.append(replace(side, time=time + 5, messages=task))
    return sorted(calls, key=lambda call: call.time)


def now(call, form):
    return datetime.fromtimestamp(call.time, UTC).strftime(form)


def clock_last(call, rng):
    clock = now(call, "%a, %d %b %Y %H:%M:%S GMT")
    return replace(call, system=f"{call.system}\nIt is now {clock}.")


def clock_in_a_tool(call, rng):
    first = call.tools[0]
    first = first | {"description": f"As of {call.time:.0f}: {first['description']}"}
    return replace(call, tools=[first, *call.tools[1:]])


def clock_in_the_question(call, rng):
    """The history is kept without it."""
    question = f"[{now(call, '%Y-%m-%d %H:%M:%S')}] {call.messages[-1]}"
    return replace(call, messages=[*call.messages[:-1], question])


def request_id(call, rng):
    trace = uuid.UUID(int=rng.getrandbits(128))
    return replace(call, system=call.system.replace("\n", f"\nTrace {trace}\n", 1))


def address_first(call, rng):
    return replace(call, system=f"User: u{call.session}@example.org\n{call.system}")


def shuffled_tools(call, rng):
    return replace(call, tools=rng.sample(call.tools, len(call.tools)))


def shuffled_keys(call, rng):
    def shuffled(tool):
        pairs = rng.sample(list(tool["input_schema"]["properties"].items()), 3)
        return tool | {"input_schema": {"type": "object", "properties": dict(pairs)}}

    return replace(call, tools=list(map(shuffled, call.tools)))


def shuffled_rules(call, rng):
    lines = call.system.split("\n")
    return replace(call, system="\n".join(rng.sample(lines, len(lines))))


def retrieved_text(call, rng):
    return replace(call, system=f"Notes: {prose(rng, 400)}\n{call.system}")


def retrieved_documents(call, rng):
    return replace(call, system=f"{prose(rng, 5000)}\n{call.system}")


def documents_after_the_rules(call, rng):
    return replace(call, system=f"{call.system}\n{prose(rng, 5000)}")


def documents_in_the_question(call, rng):
    """Where they belong."""
    *history, question = call.messages
    return replace(call, messages=[*history, f"{prose(rng, 5000)}\n{question}"])


def profile_first(call, rng):
    """The same throughout a conversation."""
    profile = prose(random.Random(call.session), 1500)
    return replace(call, system=f"{profile}\n{call.system}")


def tenant_first(call, rng):
    """No fault: each tenant's prompt is used again and again."""
    own = prose(random.Random(call.session % 4), 5000)
    return replace(call, system=f"{own}\n{call.system}")


def new_release(call, rng):
    if call.time < START + 700:
        return call
    return replace(call, system=call.system.replace("4471-b", "4472-b"))


def shuffled_schema(call, rng):
    keys = rng.sample(["row", "tree", "variety"], 3)
    return replace(call, settings={"response_format": dict.fromkeys(keys, "string")})


def without_tools(call, rng):
    return replace(call, tools=[])


def without_marks(call, rng):
    return replace(call, marks=())


def window(call, rng):
    return replace(call, messages=call.messages[-5:])


def window_after_the_task(call, rng):
    return replace(call, messages=call.messages[:1] + call.messages[1:][-4:])


def shortened_history(call, rng):
    old, recent = call.messages[:-3], call.messages[-3:]
    return replace(call, messages=[f"{text[:-60]} [cut]" for text in old] + recent)


def tool_choice(call, rng):
    choice = {"type": ("auto", "any")[len(call.messages) // 2 % 2]}
    return replace(call, settings={"tool_choice": choice})


def fresh_cache_key(call, rng):
    return replace(call, settings={"prompt_cache_key": f"{SECRET}{rng.random()}"})


def billing_header(call, rng):
    """As an upstream sees it that does not take it out."""
    return replace(call, header=f"{HEADER}{rng.getrandbits(20):05x};")


def two_accounts(call, rng):
    return replace(call, account=rng.randrange(2))


def eight_accounts(call, rng):
    return replace(call, account=rng.randrange(8))


# The part and the event by which each should be named.
FAULTS = {
    clock_last: ("system", "clock"),
    clock_in_a_tool: ("tools", "clock"),
    clock_in_the_question: ("messages", "clock"),
    request_id: ("system", "id"),
    address_first: ("system", "id"),
    shuffled_tools: ("tools", "order"),
    shuffled_keys: ("tools", "order"),
    shuffled_rules: ("system", "order"),
    retrieved_text: ("system", "edited"),
    retrieved_documents: ("system", "edited"),
    documents_after_the_rules: ("system", "edited"),
    profile_first: ("system", "edited"),
    shuffled_schema: ("system", "order"),
    window: ("messages", "trimmed"),
    window_after_the_task: ("messages", "trimmed"),
    shortened_history: ("messages", "edited"),
    tool_choice: ("messages", "edited"),
    fresh_cache_key: ("unknown", "edited"),
    billing_header: ("system", "id"),
    two_accounts: ("unknown", "routing"),
    eight_accounts: ("unknown", "routing"),
}


def planted(calls, faults, seed=0):
    rng = random.Random(seed)
    for fault in faults:
        calls = [fault(call, rng) if call.is_main else call for call in calls]
    return calls


def served(calls, api):
    """The uncached, written and read tokens of each call."""
    last_use = {}
    for call in calls:
        opening = [*map(json.dumps, call.tools), call.header + call.system]
        blocks = [*opening, *call.messages]
        keys = [call.account, call.settings.get("prompt_cache_key")]
        keys += call.settings.get("response_format", ())
        if api != "messages":
            text, size = "".join(blocks), 4 * STEP
            blocks = [text[at : at + size] for at in range(0, len(text), size)]
        ends = [size // 4 for size in accumulate(map(len, blocks))]
        entries, key = [], hash(tuple(keys))
        for number, block in enumerate(blocks):
            is_message = api == "messages" and number >= len(opening)
            key = hash((key, block, is_message and str(call.settings)))
            if ends[number] >= MINIMUM:
                entries.append((number, key))
        live = [
            (number, key)
            for number, key in entries
            if call.time - last_use.get(key, 0) <= LIFETIME
        ]
        if api == "messages":
            places = {"system": len(opening) - 1, "latest": len(blocks) - 1}
            marks = [places[mark] for mark in call.marks]
            live = [entry for entry in live if entry[0] <= max(marks, default=-1)]
            entries = [entry for entry in entries if entry[0] in marks] + live[-1:]
        read = ends[live[-1][0]] if live else 0
        last_use |= {key: call.time for _, key in entries}
        if api == "messages" and entries:
            cached = ends[max(marks)]
            yield 3 + ends[-1] - cached, cached - read, read
        else:
            read -= read % STEP
            yield ends[-1] - read, 0, read


def cost_ratio(calls, api):
    uncached, write, read = map(sum, zip(*served(calls, api), strict=True))
    return (uncached + 1.25 * write + 0.1 * read) / (uncached + write + read)


def request(call, api):
    """With what differs harmlessly from one request to the next."""
    roles = ["user", "assistant"] * len(call.messages)
    messages = [
        {"role": role, "content": text}
        for role, text in zip(roles, call.messages, strict=False)
    ]
    body = {"model": MODELS[api], "stream": False, **call.settings}
    body |= {"metadata": {"sent": str(call.time)}, "max_tokens": 900 + len(messages)}
    if api == "messages":
        mark = {"type": "text", "cache_control": {"type": "ephemeral"}}
        if "latest" in call.marks:
            messages[-1]["content"] = [mark | {"text": call.messages[-1]}]
        system = [{"type": "text", "text": call.header}] if call.header else []
        block = mark if "system" in call.marks else {"type": "text"}
        system.append(block | {"text": call.system})
        return body | {"tools": call.tools, "system": system, "messages": messages}
    functions = [
        {"name": tool["name"], "description": tool["description"]}
        | {"parameters": tool["input_schema"]}
        for tool in call.tools
    ]
    if api == "chat":
        tools = [{"type": "function", "function": function} for function in functions]
        messages.insert(0, {"role": "developer", "content": call.system})
        return body | {"tools": tools, "messages": messages}
    tools = [{"type": "function"} | function for function in functions]
    return body | {"tools": tools, "instructions": call.system, "input": messages}


def response(api, number, uncached, write, read):
    reply = {"id": f"reply_{number}", "model": MODELS[api]}
    said = {"role": "assistant", "content": [{"type": "text", "text": SECRET}]}
    if api == "messages":
        usage = {"input_tokens": uncached, "output_tokens": 150}
        usage |= {"cache_creation_input_tokens": write, "cache_read_input_tokens": read}
        return reply | said | {"type": "message", "usage": usage}
    prompt, output = ("prompt", "completion") if api == "chat" else ("input", "output")
    usage = {
        f"{prompt}_tokens": uncached + write + read,
        f"{prompt}_tokens_details": {"cached_tokens": read},
        f"{output}_tokens": 150,
    }
    if api == "chat":
        choice = {"index": 0, "message": {"role": "assistant", "content": SECRET}}
        return reply | {"choices": [choice], "usage": usage}
    said |= {"type": "message", "content": [{"type": "output_text", "text": SECRET}]}
    return reply | {"object": "response", "output": [said], "usage": usage}


def plain(call, body, reply):
    time = datetime.fromtimestamp(call.time, UTC).isoformat()
    return [{"time": time, "request": body, "response": reply}]


def with_session(call, body, reply):
    return [plain(call, body, reply)[0] | {"session": f"s{call.session}"}]


def counts_alone(call, body, reply):
    return [{"time": call.time, "response": reply}]


def litellm(call, body, reply):
    usage = reply["usage"]
    record = {"id": reply["id"], "call_type": "acompletion", "status": "success"}
    record |= {"model": body.pop("model"), "messages": body.pop("messages")}
    record |= {"startTime": call.time, "endTime": call.time + 1, "response": reply}
    record |= {key: usage[key] for key in ("prompt_tokens", "completion_tokens")}
    return [record | {"model_parameters": body, "metadata": {"usage_object": usage}}]


def bedrock(call, body, reply):
    record = {"schemaType": "ModelInvocationLog", "operation": "InvokeModel"}
    record |= {"timestamp": now(call, "%Y-%m-%dT%H:%M:%SZ"), "requestId": reply["id"]}
    record |= {"modelId": f"global.anthropic.{body.pop('model')}"}
    sent = {"inputBodyJson": body, "inputTokenCount": reply["usage"]["input_tokens"]}
    output = {"outputBodyJson": reply, "outputTokenCount": 150}
    return [record | {"input": sent, "output": output}]


def claude_trace(call, body, reply):
    """With the billing header, and after a call that only counts tokens."""
    header = f"{HEADER}{hash(call.time):x};"
    body["system"].insert(0, {"type": "text", "text": header})
    url = "https://api.example.test/v1/messages"
    return [
        {
            "request": {"timestamp": call.time, "url": url + path, "body": body},
            "response": {
                "timestamp": call.time + 1,
                "status_code": 200,
                "body": answer,
            },
            "logged_at": now(call, "%Y-%m-%dT%H:%M:%SZ"),
        }
        for path, answer in (("/count_tokens", {"input_tokens": 9}), ("", reply))
    ]


def cut_short(call, body, reply):
    """LiteLLM's log, where it keeps only the start of a long text."""
    for message in body["messages"]:
        if (skipped := len(message["content"]) - 1000) > 0:
            note = f"... (litellm_truncated skipped {skipped} chars)"
            message["content"] = message["content"][:1000] + note
    return litellm(call, body, reply)


def by_reference(call, body, reply):
    """The provider holds the history."""
    if len(body["input"]) > 1:
        body |= {"input": body["input"][-1:], "previous_response_id": "reply"}
    return with_session(call, body, reply)


def save(path, calls, api, envelope=plain):
    with path.open("w") as file:
        for number, counts in enumerate(served(calls, api)):
            call, reply = calls[number], response(api, number, *counts)
            for record in envelope(call, request(call, api), reply):
                print(json.dumps(record), file=file)
    return path
