"""How often the replay's 95% intervals hold the truth, with the whole pipeline run on
each simulated month.

The truth is the bill of all the months together, really served on each tier by the
cache model.
"""

import argparse

import numpy as np

from cachegap.billing.turns import Turns
from cachegap.policies import counterfactuals
from cachegap.replay import Replay
from cachegap.simulation import traffic
from cachegap.tiers import FIVE_MINUTES, ONE_HOUR


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--months", type=int, default=400)
    parser.add_argument("--sessions", type=int, default=45)
    arguments = parser.parse_args()
    bills, intervals = [], []
    for seed in range(arguments.months):
        requests = traffic.schedule(seed, arguments.sessions)
        replays = [
            Replay(Turns.of(traffic.serve(requests, tier, seed=seed)))
            for tier in (FIVE_MINUTES, ONE_HOUR)
        ]
        bills.append(
            [*(replay.turns.cost.sum() for replay in replays), replays[0].plain.sum()]
        )
        found = [counterfactuals.two_tiers(replay) for replay in replays]
        intervals.append(
            [
                [
                    *two.table[["f_low", "f_high"]].to_numpy()[1:],
                    two.saving[["low", "high"]],
                ]
                for two in found
            ]
        )
    short, long, plain = np.sum(bills, axis=0)
    low, high = np.moveaxis(np.array(intervals, float), -1, 0)
    truth = [short / plain, long / plain, 1 - long / short]
    print(f"{arguments.months} months of {arguments.sessions} sessions\n")
    print("| recorded on | f on 5m | f on 1h | saving of 1h |\n|---|---|---|---|")
    for tier, row in zip(
        ("5m", "1h"), ((low <= truth) & (truth <= high)).mean(axis=0), strict=True
    ):
        print(f"| {tier} | " + " | ".join(f"{share:.1%}" for share in row) + " |")


if __name__ == "__main__":
    main()
