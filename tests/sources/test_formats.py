"""Each named format gives the totals that were worked out for its sample."""

import json
import re
from functools import cache
from pathlib import Path

import pandas as pd
import pytest

from cachegap import InputError, load
from cachegap.schema import WRITES
from cases import in_turn

SAMPLES = Path(__file__).with_name("samples")
EXPECTED = json.loads((SAMPLES / "expected.json").read_text())
TIMED = [name for name in EXPECTED if EXPECTED[name]["since"]]
LOGS = [name for name in TIMED if name.endswith(".jsonl")]


@cache
def sample(name):
    return load(SAMPLES / name).requests


def totals(requests):
    sums = {name: requests[name].sum() for name in ("uncached", "read", "output")}
    return sums | {
        "requests": len(requests),
        "write": requests[list(WRITES)].to_numpy().sum(),
        "models": sorted(requests["model"].unique()),
    }


@pytest.mark.parametrize("name", TIMED)
def test_a_sample_gives_its_totals(name):
    requests, expected = sample(name), EXPECTED[name]
    # Of an ARN, only the model's name is kept.
    models = [re.sub("^arn:.*/", "", model) for model in expected["models"]]
    expected = expected | {"models": models}
    assert totals(requests).items() <= expected.items()
    assert requests["session_no"].nunique() == (expected["sessions"] or 1)
    if name != "ollama.jsonl":  # which logs only a reply's end
        assert requests["time"].min() == pd.Timestamp(expected["since"])


@pytest.mark.parametrize("name", sorted(EXPECTED.keys() - TIMED))
def test_a_format_without_times_is_refused(name):
    with pytest.raises(InputError, match="`time`"):
        load(SAMPLES / name)


@pytest.mark.parametrize(("name", "container"), in_turn(LOGS, ["csv", "xlsx", "frame"]))
def test_a_log_gives_the_same_as_a_table_with_json_cells(tmp_path, name, container):
    def as_cell(value):
        return json.dumps(value) if isinstance(value, dict | list) else value

    records = map(json.loads, (SAMPLES / name).read_text().splitlines())
    table = source = pd.DataFrame(records, dtype=object)
    if container != "frame":
        save = pd.DataFrame.to_csv if container == "csv" else pd.DataFrame.to_excel
        save(table.map(as_cell), source := tmp_path / f"log.{container}", index=False)
    pd.testing.assert_frame_equal(
        load(source).requests.drop(columns="record", errors="ignore"),
        sample(name).drop(columns="record", errors="ignore"),
    )


def test_two_formats_in_one_file_are_refused(tmp_path):
    texts = ((SAMPLES / name).read_text() for name in ("otel-flat.jsonl", "groq.jsonl"))
    (tmp_path / "both.jsonl").write_text("".join(texts))
    with pytest.raises(InputError, match="apart"):
        load(tmp_path)
