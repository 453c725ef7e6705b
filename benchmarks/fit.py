"""Time one double-lognormal fit beside scikit-learn's GaussianMixture on the logarithms
of the same gaps.
"""

import statistics
import timeit

import numpy as np
from sklearn.mixture import GaussianMixture

from cachegap import mixtures

WEIGHTS, MEDIANS, SIGMAS = np.array([[0.75, 0.25], [7, 60], [0.6, 1.6]])


def main() -> None:
    rng = np.random.default_rng(0)
    print(
        f"True slow weight {WEIGHTS[1]}\n\n| gaps | fit | time | slow weight"
        " |\n|---|---|---|---|"
    )
    for size in (10_000, 1_000_000):
        slow = (rng.random(size) < WEIGHTS[1]).astype(int)
        gaps = rng.lognormal(np.log(MEDIANS[slow]), SIGMAS[slow])

        def peer(tolerance: float, gaps: np.ndarray = gaps) -> float:
            fit = GaussianMixture(2, tol=tolerance, max_iter=1000, random_state=0).fit(
                np.log(gaps)[:, None]
            )
            return fit.weights_[fit.means_.argmax()]

        fits = {
            "cachegap": (
                lambda gaps=gaps: mixtures.fit(gaps, mixtures.LOGNORMAL).weights[1]
            ),
            "scikit-learn, default tolerance": lambda: peer(1e-3),
            "scikit-learn, tolerance 1e-6": lambda: peer(1e-6),
        }
        for name, fit in fits.items():
            weight, seconds = (
                fit(),
                statistics.median(timeit.repeat(fit, number=1, repeat=3)),
            )
            print(f"| {size:,} | {name} | {1000 * seconds:,.0f} ms | {weight:.3f} |")


if __name__ == "__main__":
    main()
