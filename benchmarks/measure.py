"""Run a command in a scratch home, and measure its whole process tree."""

import os
import sys
import tempfile
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

CACHEGAP = str(Path(sys.executable).with_name("cachegap"))


@dataclass(frozen=True)
class Run:
    wall: float
    processor: float
    peak_bytes: int
    output: bytes


def run(
    command: list[str], home: Path, sample_every: float | None = None, **variables: str
) -> Run:
    """Memory is the peak of the summed resident sizes, and is measured only if
    `sample_every` is given.
    """
    environment = {
        name: os.environ[name] for name in ("PATH", "SYSTEMROOT") if name in os.environ
    }
    environment |= {"HOME": str(home), "USERPROFILE": str(home), **variables}
    with tempfile.TemporaryFile() as output, tempfile.TemporaryFile() as errors:
        before, start, peak = os.times(), time.perf_counter(), 0
        process = psutil.Popen(command, env=environment, stdout=output, stderr=errors)
        while sample_every and process.poll() is None:
            with suppress(
                psutil.Error
            ):  # A process may end while it is being measured.
                peak = max(
                    peak,
                    sum(
                        each.memory_info().rss
                        for each in (process, *process.children(True))
                    ),
                )
            time.sleep(sample_every)
        status = process.wait()
        wall, after = time.perf_counter() - start, os.times()
        output.seek(0)
        errors.seek(0)
        if status:
            sys.exit(
                f"{' '.join(command)} failed:\n{errors.read().decode(errors='replace')}"
            )
        processor = sum(after[2:4]) - sum(before[2:4])
        return Run(wall, processor, peak, output.read())
