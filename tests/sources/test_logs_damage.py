"""Each kind of fault, in every format that is written a line at a time."""

import gzip
import json
import random
import re
import subprocess
import sys
from contextlib import suppress
from itertools import product

import pytest
import zstandard

from cachegap import InputError, load
from cachegap.sources.logs import log, reading
from cases import in_turn
from sample_logs import (
    AGENTS,
    LINE_FORMATS,
    MODEL,
    claude_reply,
    claude_user,
    copilot_event,
    copilot_row,
    copilot_shutdown,
    copilot_turn,
    database,
    encode,
    expected,
    found,
    log_of,
    opencode_reply,
    save,
)

every_format = pytest.mark.parametrize("name", AGENTS)
OUTPUT_OF_1 = re.compile(rb'(?<=": )(41|31)(?=[,}])')


def lines(name, *numbers):
    return encode(log_of(name, *numbers))


def with_field(line, value):
    return b'{"note": ' + value + b", " + line[1:]


def outputs(result):
    return list(result.columns["output"])


def indented(line):
    return json.dumps(json.loads(line), indent=2).encode()


HARMLESS = {
    "clean": lambda rows: b"\n".join(rows) + b"\n",
    "no last newline": b"\n".join,
    "crlf": b"\r\n".join,
    "bom": lambda rows: b"\xef\xbb\xbf" + b"\n".join(rows),
    "blank lines": b"\n\n \n".join,
    "lost newlines": b"".join,
    "nul runs": (b"\n" + b"\0" * 5000).join,
    "lone surrogate": lambda rows: b"\n".join(
        with_field(row, rb'"\ud83d and \ude00"') for row in rows
    ),
    "invalid utf-8": lambda rows: b"\n".join(
        with_field(row, b'"\xff\xe2\x82"') for row in rows
    ),
    "control characters": lambda rows: b"\n".join(
        with_field(row, b'"\x1b\0\t"') for row in rows
    ),
    "nan": lambda rows: b"\n".join(with_field(row, b"NaN") for row in rows),
    "deep": lambda rows: b"\n".join(
        with_field(row, b"[" * 500 + b"]" * 500) for row in rows
    ),
    "long lines": lambda rows: b"\n".join(
        with_field(row, b'"%b"' % (b"x" * 200_000)) for row in rows
    ),
    "sorted keys": (
        lambda rows: "\n".join(
            json.dumps(json.loads(r), sort_keys=True) for r in rows
        ).encode()
    ),
    "unknown records": (
        b'\n{"type": "new", "data": 5, "message": [1], "payload": "x"}\n'.join
    ),
    "written twice": lambda rows: b"\n".join(rows * 2),
    "each line twice": lambda rows: b"\n".join(row for row in rows for _ in range(2)),
    "indented": lambda rows: b"\n".join(map(indented, rows)),
    "indented, spaced": (
        lambda rows: b"\n".join(map(indented, rows)).replace(b"\n", b"\r\n \r\n")
    ),
    "array": lambda rows: indented(b"[" + b",".join(rows) + b"]"),
    "gzip": lambda rows: gzip.compress(b"\n".join(rows)),
    "zstd frames": lambda rows: b"".join(
        zstandard.compress(row + b"\n") for row in rows
    ),
}
REPEATS = ("written twice", "each line twice")


@pytest.mark.parametrize(
    ("name", "variant"),
    # One reader cuts every format into records. Only repeats are each format's affair.
    sorted({*in_turn(AGENTS, HARMLESS), *product(AGENTS, REPEATS)}),
)
def test_harmless_variants_lose_nothing(tmp_path, name, variant):
    path = tmp_path / "log"
    path.write_bytes(HARMLESS[variant](lines(name, 0, 1, 2)))
    data = load(path)
    assert found(data) == expected(0, 1, 2)
    assert (data.skipped_lines, data.warnings) == (0, ())
    assert set(zip(data.requests["tool"], data.requests["model"], strict=True)) == {
        (LINE_FORMATS[name][0], MODEL)
    }


@every_format
def test_a_copy_in_another_file_counts_once(tmp_path, name):
    save(tmp_path / "laptop" / "a.jsonl", lines(name, 0, 1))
    save(tmp_path / "desktop" / "b.jsonl", lines(name, 0, 1, 2))
    assert found(load(tmp_path)) == expected(0, 1, 2)


@every_format
@pytest.mark.parametrize("glue", [b"\n", b""])
def test_a_line_torn_anywhere_costs_only_itself(tmp_path, name, glue):
    before, after = lines(name, 0), encode(LINE_FORMATS[name][2](2))
    torn = encode(LINE_FORMATS[name][2](1))[-1]
    # Not just after a brace: an inner object that ends a line is like a record.
    for cut in (cut for cut in range(1, len(torn), 7) if torn[cut - 1] != ord("}")):
        path = save(
            tmp_path / "log.jsonl", [*before, torn[:cut] + glue + after[0], *after[1:]]
        )
        result = reading.read(path)
        assert (outputs(result), result.skipped_lines) == ([40, 42], 1)


@every_format
def test_damage_at_both_ends(tmp_path, name):
    whole = lines(name, 0, 1)
    path = tmp_path / "log.jsonl"
    path.write_bytes(
        b"\n".join(
            [b'ens": 3}, "id": "x"}', b"\x80\x81 noise", b"42", *whole, whole[-1][:30]]
        )
    )
    data = load(path)
    assert (found(data), data.skipped_lines) == (expected(0, 1), 4)


IMPOSSIBLE = [b"-5", b'"many"', b"1e30", b"1" + b"0" * 30, b"2.5", b"[1]", b"NaN"]


@pytest.mark.parametrize(("name", "count"), in_turn(AGENTS, IMPOSSIBLE * 2))
def test_an_impossible_count_is_skipped_and_counted(tmp_path, name, count):
    text, changes = OUTPUT_OF_1.subn(count, b"\n".join(lines(name, 0, 1, 2)))
    data = load(save(tmp_path / "log.jsonl", [text]))
    assert changes == 1
    assert ([row[1:] for row in found(data)], data.skipped_lines) == (
        [row[1:] for row in expected(0, 2)],
        1,
    )


@pytest.mark.parametrize(
    ("name", "count"), in_turn(AGENTS, [b"null", b'"31"', b"31.0"] * 2)
)
def test_a_count_that_is_null_or_oddly_typed_keeps_its_request(tmp_path, name, count):
    outputs = (0, 10) if count == b"null" else (31, 41)
    data = load(
        save(
            tmp_path / "log.jsonl",
            [OUTPUT_OF_1.sub(count, line) for line in lines(name, 1)],
        )
    )
    assert found(data)[0][:3] == expected(1)[0][:3]
    assert data.requests["output"][0] in outputs


@pytest.mark.parametrize(
    ("name", "model"), in_turn(AGENTS, [b"null", b"[7]", rb'"m\ud83d"', b'"m\xff"'])
)
def test_a_bad_model_name_keeps_its_request(tmp_path, name, model):
    data = load(
        save(
            tmp_path / "log.jsonl",
            [r.replace(b'"some-model"', model) for r in lines(name, 0, 1)],
        )
    )
    assert found(data) == expected(0, 1)
    assert set(data.requests["model"]) <= {"unknown", "m\ufffd"}


@pytest.mark.parametrize(
    ("name", "time"),
    in_turn(
        AGENTS, [b'"0001-01-01T00:00:00+10:00"', b"-1", b"1e300", b'"soon"', b"{}"]
    ),
)
def test_a_request_without_a_plausible_time_is_skipped(tmp_path, name, time):
    stamps = re.compile(rb'"2026-[^"]*"|"17829\d+"|17829[\d.]+')
    untimed = [stamps.sub(time, line) for line in encode(LINE_FORMATS[name][2](1))]
    data = load(save(tmp_path / "log.jsonl", [*lines(name, 0), *untimed]))
    assert (found(data), data.skipped_lines) == (expected(0), 1)


def mutate(value, chance):
    """Replace one value, anywhere in the record."""
    if isinstance(value, dict | list) and value and chance.random() < 0.85:
        key = chance.choice(
            list(value) if isinstance(value, dict) else range(len(value))
        )
        value[key] = mutate(value[key], chance)
        return value
    odd = [
        None,
        True,
        -1,
        10**400,
        1e308,
        float("nan"),
        "",
        "\ud800",
        "\0",
        "²",
        [],
        [[1], {}],
        {},
        {"a": [None]},
    ]
    return chance.choice(odd)


def scramble(line, chance):
    start = chance.randrange(len(line))
    return (
        line[:start]
        + chance.randbytes(chance.randrange(4))
        + line[start + chance.randrange(9) :]
    )


@pytest.mark.parametrize("name", [*AGENTS, "copilot"])
def test_fuzzed_neighbours_never_cost_a_whole_request(tmp_path, name):
    chance = random.Random(name)
    if name == "copilot":
        first, last = copilot_turn(0), copilot_turn(90)
        middle = [
            copilot_event("session.start", 99, sessionId="s"),
            *copilot_turn(1),
            copilot_shutdown(200, 1),
        ]
    else:
        first, middle, last = (
            log_of(name, 0),
            LINE_FORMATS[name][2](1),
            LINE_FORMATS[name][2](90),
        )
    noise = [
        json.dumps(mutate(json.loads(line), chance)).encode()
        for line in encode(middle) * 400
    ]
    noise += [scramble(line, chance) for line in encode(middle) * 200]
    wanted = [(0, 0, 0, 0), (9000, 0, 0, 0)] if name == "copilot" else expected(0, 90)
    results = []
    for start in range(0, len(noise), 100):
        lines = [*first, *noise[start : start + 100], *last]
        # A line that has counts, and has lost what marks it as the agent's, is refused.
        with suppress(InputError):
            results.append(load(save(tmp_path / "log.jsonl", lines)))
    assert any(data.skipped_lines for data in results)
    for data in results:
        assert {row[1:] for row in wanted} <= {row[1:] for row in found(data)}


def test_fuzzed_databases_and_compressed_files_are_survived(tmp_path):
    chance = random.Random(0)
    rows = [{"id": i, "session_id": "s", "data": opencode_reply(i)} for i in range(30)]
    text = b"\n".join(lines("codex", *range(30)))
    originals = [
        database(tmp_path / "a.db", message=rows).read_bytes(),
        database(
            tmp_path / "b.db",
            assistant_usage_events=[copilot_row(i) for i in range(30)],
        ).read_bytes(),
        gzip.compress(text, mtime=0),
        zstandard.compress(text),
    ]
    refused = 0
    for original in originals * 6:
        damaged = bytearray(original)
        for _ in range(chance.randrange(1, 30)):
            damaged[chance.randrange(16, len(damaged))] = chance.randrange(256)
        (tmp_path / "damaged").write_bytes(damaged)
        try:
            load(tmp_path / "damaged")
        except InputError:
            refused += 1
    assert refused >= 6  # gzip has a checksum


def test_wrong_types_outside_the_counts_cost_nothing(tmp_path):
    odd = {"origin": "human", "isSidechain": [], "data": 5, "content": {"a": 1}}
    data = load(
        save(
            tmp_path / "log.jsonl",
            [claude_user(0, content=["text", 3]) | odd, claude_reply(0) | odd],
        )
    )
    assert (found(data), data.skipped_lines) == (expected(0), 0)


def test_a_line_past_the_limit_is_reported_and_its_neighbours_kept(
    tmp_path, monkeypatch
):
    monkeypatch.setattr(log, "MAX_LINE", log.MB)
    first, long, last = lines("opencode", 0, 1, 2)
    data = load(
        save(
            tmp_path / "log.jsonl",
            [first, with_field(long, b'"%b"' % (b"x" * 2 * log.MB)), last],
        )
    )
    assert (found(data), data.skipped_lines) == (expected(0, 2), 1)
    assert "1 MB" in data.warnings[0]


def test_a_log_with_nothing_but_damage_says_so(tmp_path):
    with pytest.raises(InputError, match=r"(?i)damaged.*\b1\b"):
        load(
            save(
                tmp_path / "log.jsonl",
                [claude_user(0), encode([claude_reply(0)])[0][:50]],
            )
        )


CAPPED = """
import resource, sys
from pathlib import Path
resource.setrlimit(resource.RLIMIT_AS, (700 * 2**20,) * 2)
resource.setrlimit(resource.RLIMIT_CPU, (60, 60))
from cachegap.sources.logs import reading
for path in sys.argv[1:]:
    try:
        result = reading.read(Path(path))
        print(list(result.columns["output"]), result.skipped_lines > 0)
    except ValueError as error:
        print("300" in str(error))
"""


@pytest.mark.skipif(
    sys.platform != "linux", reason="only Linux enforces a cap on memory"
)
def test_hostile_files_under_a_cap_on_memory_and_time(tmp_path):
    first, last = lines("opencode", 0, 1)
    nested = save(
        tmp_path / "nested",
        [first, b'{"a":' * 10**6, b"[" * 10**6, b'{"a":"{' * 10**5, last],
    )
    bomb = tmp_path / "bomb"  # 100 GB
    bomb.write_bytes(
        zstandard.compress(first + b"\n") + zstandard.compress(b"x" * 10**7) * 10_000
    )
    endless = tmp_path / "endless"
    with endless.open("wb") as file:
        file.write(first + b"\n")
        file.seek(10**9)  # sparse, so it takes no room
        file.write(b"\n" + last)
    run = subprocess.run(
        [sys.executable, "-c", CAPPED, nested, bomb, endless],
        capture_output=True,
        text=True,
    )
    assert run.stdout.splitlines() == [
        "[40, 41] True",
        "True",
        "[40, 41] True",
    ], run.stderr


@pytest.mark.parametrize("kind", ["jsonl.gz", "jsonl.zst", "db"])
@pytest.mark.parametrize(("kept", "named"), [(0.01, False), (0.5, True), (0.99, False)])
def test_a_cut_file_gives_no_bill(tmp_path, cli, kind, kept, named):
    text = b"\n".join(lines("codex", *range(300)))
    rows = [copilot_row(i) for i in range(3000)]
    whole = {
        "jsonl.gz": gzip.compress(text),
        "jsonl.zst": zstandard.compress(text),
        "db": database(tmp_path / "db", assistant_usage_events=rows).read_bytes(),
    }[kind]
    sound = save(tmp_path / "logs/sound.jsonl", log_of("pi", 0))
    cut = sound.with_name(f"cut.{kind}")
    cut.write_bytes(whole[: int(len(whole) * kept)])
    result = cli("bill", *([sound, cut] if named else [sound.parent]))
    assert (result.exit_code, cut.name in result.stderr) == (2, True)
