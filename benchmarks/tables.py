"""Time `cachegap bill` on the same requests, saved in several ways.

    python benchmarks/tables.py [--requests 200000]

Times are medians and include start-up. Every way must give the same totals.
"""

import argparse
import json
import statistics
import sys
import tempfile
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from typing import Any

import msgspec
import pandas as pd

from measure import CACHEGAP, run
from scale import table

COLUMNS = ["time", "session", "request", "model", "uncached", "read", "write", "output"]
COUNTS = COLUMNS[-4:]
FILES = 500


def csv(
    dates: str, files: int = 1, separator: str = ",", decimal: str = "."
) -> Callable[[pd.DataFrame, Path], None]:
    def save(rows: pd.DataFrame, folder: Path) -> None:
        rows = rows.assign(time=rows["time"].dt.strftime(dates))
        step = -(-len(rows) // files)
        for first in range(0, len(rows), step):
            rows[first : first + step].to_csv(
                folder / f"{first}.csv", sep=separator, decimal=decimal, index=False
            )

    return save


def german_csv(rows: pd.DataFrame, folder: Path) -> None:
    save = csv("%d.%m.%Y %H:%M:%S", separator=";", decimal=",")
    save(rows.assign(latency=rows["output"] / 40), folder)


def workbook(rows: pd.DataFrame, folder: Path) -> None:
    rows = rows.assign(time=rows["time"].dt.tz_localize(None))
    rows.to_excel(folder / "rows.xlsx", index=False)


def json_array(rows: pd.DataFrame, folder: Path) -> None:
    rows.to_json(folder / "rows.json", orient="records", date_format="iso")


def lines(record: Callable[[Any], object]) -> Callable[[pd.DataFrame, Path], None]:
    def save(rows: pd.DataFrame, folder: Path) -> None:
        with (folder / "log.jsonl").open("wb") as file:
            file.writelines(
                msgspec.json.encode(record(row)) + b"\n" for row in rows.itertuples()
            )

    return save


def response(row: Any) -> object:
    usage = {
        "input_tokens": row.uncached,
        "cache_creation_input_tokens": row.write,
        "cache_read_input_tokens": row.read,
        "output_tokens": row.output,
        "service_tier": "standard",
    }
    message = {
        "id": row.request,
        "type": "message",
        "role": "assistant",
        "model": row.model,
        "usage": usage,
    }
    return {"time": row.time.isoformat(), "session": row.session, "response": message}


def litellm(row: Any) -> object:
    details = {"cached_tokens": row.read, "cache_creation_tokens": row.write}
    return {
        "id": row.request,
        "call_type": "acompletion",
        "status": "success",
        "model": row.model,
        "session_id": row.session,
        "startTime": row.time.timestamp(),
        "endTime": row.time.timestamp() + 4,
        "prompt_tokens": row.uncached + row.read + row.write,
        "completion_tokens": row.output,
        "metadata": {"usage_object": {"prompt_tokens_details": details}},
    }


def span(row: Any) -> object:
    attributes = {
        "gen_ai.operation.name": "chat",
        "gen_ai.conversation.id": row.session,
        "gen_ai.response.id": row.request,
        "gen_ai.response.model": row.model,
        "gen_ai.usage.input_tokens": row.uncached + row.read + row.write,
        "gen_ai.usage.cache_read.input_tokens": row.read,
        "gen_ai.usage.cache_creation.input_tokens": row.write,
        "gen_ai.usage.output_tokens": row.output,
    }
    return {
        "name": "chat",
        "startTimeUnixNano": str(row.time.value),
        "attributes": attributes,
    }


ISO = "%Y-%m-%dT%H:%M:%SZ"
WAYS = {
    "CSV, ISO dates": csv(ISO),
    "CSV, US dates": csv("%m/%d/%Y %I:%M:%S %p"),
    "CSV, German": german_csv,
    "xlsx": workbook,
    "JSON array": json_array,
    f"{FILES} CSV files": csv(ISO, FILES),
    "API responses": lines(response),
    "LiteLLM": lines(litellm),
    "telemetry": lines(span),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--requests", type=int, default=200_000, help="a multiple of 100"
    )
    parser.add_argument("--repeats", type=int, default=3)
    arguments = parser.parse_args()
    rows = table(arguments.requests, 100).rename(columns={"write_5m": "write"})[COLUMNS]
    rows["request"] = "msg_01x" + rows["request"].str.removeprefix("msg_").str.zfill(20)
    runs = defaultdict(list)
    with tempfile.TemporaryDirectory() as scratch:
        home = Path(scratch, "home")
        for name, save in WAYS.items():
            Path(scratch, name).mkdir()
            save(rows, Path(scratch, name))
        # In turns, so that a busy moment costs every way alike.
        for name in list(WAYS) * arguments.repeats:
            done = run([CACHEGAP, "bill", "--json", f"{scratch}/{name}"], home)
            runs[name].append(done)
            report = json.loads(done.output)
            if [report[key] for key in COUNTS] != rows[COUNTS].sum().tolist():
                sys.exit(f"{name} gave other totals")
    walls = {name: statistics.median(done.wall for done in runs[name]) for name in WAYS}
    print(f"{len(rows):,} requests, equal totals\n")
    print("| saved as | time (s) | CPU (s) | over ISO CSV |\n|---|---|---|---|")
    for name, wall in walls.items():
        processor = statistics.median(done.processor for done in runs[name])
        ratio = wall / walls["CSV, ISO dates"]
        print(f"| {name} | {wall:.2f} | {processor:.2f} | {ratio:.1f} |")


if __name__ == "__main__":
    main()
