"""Time and peak memory of `cachegap book`, executed from nothing: `python benchmarks/book.py [DATA...]`."""

import sys
import tempfile
from pathlib import Path

from measure import CACHEGAP, run

if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as home:
        done = run([CACHEGAP, "book", *sys.argv[1:], "-o", f"{home}/site"], Path(home), sample_every=0.1)
    print(f"{done.wall:.1f} s, {done.processor:.1f} s of processor time, {done.peak_bytes / 1e9:.2f} GB")
