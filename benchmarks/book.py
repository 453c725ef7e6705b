"""Time and peak memory of `cachegap book`, executed from nothing: `python benchmarks/book.py [DATA...]`.

Memory is the resident size of the whole process tree, sampled ten times a second.
"""

import contextlib
import sys
import tempfile
import time

import psutil


def resident_bytes(root: psutil.Process) -> int:
    total = 0
    with contextlib.suppress(psutil.Error):  # A process may end while it is being measured.
        for process in [root, *root.children(recursive=True)]:
            total += process.memory_info().rss
    return total


def main(data: list[str]) -> None:
    with tempfile.TemporaryDirectory() as out:
        started, peak = time.perf_counter(), 0
        build = psutil.Popen(
            [sys.executable, "-c", "from cachegap.cli import app; app()", "book", *data, "-o", out]
        )
        while build.poll() is None:
            peak = max(peak, resident_bytes(build))
            time.sleep(0.1)
        seconds = time.perf_counter() - started
    if build.returncode:
        sys.exit(build.returncode)
    print(f"{seconds:.1f} s, {peak / 1e9:.2f} GB at most, on {psutil.cpu_count()} cores")


if __name__ == "__main__":
    main(sys.argv[1:])
