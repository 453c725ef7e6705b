"""Time `cachegap advise` beside `kvleak tune`, which also replays cache settings, on
generated logs.

python -m venv PEER && PEER/bin/pip install "kvleak==0.12.*"
python benchmarks/advise.py --kvleak PEER/bin/kvleak
"""

import argparse
import statistics
import tempfile
from pathlib import Path

from logs import generate
from measure import CACHEGAP, run


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kvleak", default="kvleak")
    parser.add_argument("--megabytes", type=float, default=200)
    arguments = parser.parse_args()
    # kvleak looks back 30 days unless told otherwise, which would leave the generated
    # logs unread.
    commands = {
        "cachegap advise": [CACHEGAP, "advise"],
        "kvleak tune": [arguments.kvleak, "tune", "--since", "9999d"],
    }
    with tempfile.TemporaryDirectory() as scratch:
        totals = generate(Path(scratch), arguments.megabytes)
        rounds = [
            [run(command, Path(scratch)) for command in commands.values()]
            for _ in range(5)
        ]
    print(
        f"{arguments.megabytes:,.0f} MB, {totals['requests']:,} requests; medians of"
        f" {len(rounds)} runs"
    )
    for name, runs in zip(commands, zip(*rounds, strict=True), strict=True):
        print(f"\n{name}: {statistics.median(each.wall for each in runs):.2f} s")
        print(*runs[0].output.decode().splitlines()[:4], sep="\n")


if __name__ == "__main__":
    main()
