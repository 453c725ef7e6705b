"""The truncated likelihood of a mixture, and its maximum.

It is the likelihood of counts in narrow log-spaced bins. That loses next to nothing
against the exact one, costs the same for any number of gaps, and copes with a rounded
clock.
"""

import numpy as np
import scipy

from cachegap import bootstrap, gaps
from cachegap.arrays import Floats
from cachegap.mixtures.families import Family
from cachegap.mixtures.mixture import TINY, Mixture, masses_between

BINS_PER_DECADE = 40
# The narrowest and the widest that a component may be.
WIDTHS = (0.05, 6.0)
# 30,000 years stand in for no cut-off.
LONGEST = 1e12


def bin_edges(gap: Floats, t_max: float = gaps.T_MAX) -> Floats:
    """The edges of the bins in which gaps are counted.

    On a rounded clock a zero is a short gap. On a fine one it is two requests at once,
    and left out.
    """
    step = gaps.resolution(gap)
    low, high = min(0.001, t_max / 10), min(t_max, LONGEST)
    edges = gaps.log_edges(low, high, BINS_PER_DECADE, step)
    return np.insert(edges, 0, 0.0 if step else edges[0] * 1e-6)


def session_counts(gap: Floats, session: np.ndarray, edges: Floats) -> Floats:
    """Gaps by resampling unit and bin.

    The last column holds those beyond the last edge.
    """
    column = np.searchsorted(edges, gap, side="right") - (gap == edges[-1])
    return bootstrap.tally(session, column, len(edges) + 1)[:, 1:]


def log_masses(mixture: Mixture, edges: Floats) -> Floats:
    """The log probability of each bin, given that a gap is in one of them."""
    mass = mixture.masses(edges).sum(axis=1)
    return np.log(mass / mass.sum() + TINY)


def best_fits(
    edges: Floats, counts: Floats, family: Family, components: int
) -> list[Mixture]:
    """The most likely mixture of each size up to `components`, from fixed starts."""

    def score(mixture: Mixture) -> float:
        # Rounded, so that noise does not choose among starts that reach one maximum.
        return round(float(counts @ log_masses(mixture, edges)), 4)

    best = [refit(_sliced(edges, counts, family, np.array([])), edges, counts)]
    for k in range(2, components + 1):
        # Slices of the gaps that narrow towards the tail, the last holding this share
        # of them.
        cuts = [1 - last ** (np.arange(1, k) / (k - 1)) for last in (1 / k, 0.2, 0.03)]
        starts = [_sliced(edges, counts, family, cut) for cut in cuts]
        if k > 2:
            starts += [_split(best[-1], no) for no in range(k - 1)]
        fits = [refit(start, edges, counts) for start in starts]
        best.append(max(fits, key=score))
    return best


def _sliced(edges: Floats, counts: Floats, family: Family, cuts: Floats) -> Mixture:
    """One component for each slice of the sorted gaps."""
    centres = (edges[:-1] + edges[1:]) / 2
    bounds = np.array([0, *cuts, 1])
    cumulative = np.insert(counts.cumsum(), 0, 0) / counts.sum()
    slices = np.diff(np.clip(cumulative, bounds[:-1, None], bounds[1:, None]), axis=1)
    weights = slices.sum(axis=1)
    means = slices @ centres / weights
    geometric_means = np.exp(slices @ np.log(centres) / weights)
    scales = geometric_means if family.has_width else means
    return Mixture(family, tuple(weights), tuple(scales), (1.0,) * len(weights))


def _split(mixture: Mixture, no: int) -> Mixture:
    """The same mixture, with one component as two that lie a width apart."""
    parts = np.array([mixture.weights, mixture.scales, mixture.widths])
    apart = np.exp(np.array([-0.5, 0.5]) * mixture.widths[no])
    halves = parts[:, [no]] * [[0.5, 0.5], apart, [1, 1]]
    others = np.delete(parts, no, axis=1)
    return Mixture(mixture.family, *map(tuple, np.hstack([others, halves])))


def refit(start: Mixture, edges: Floats, counts: Floats) -> Mixture:
    """Climb the likelihood from `start`."""
    family = start.family
    k = len(start.weights)
    logs = np.log(np.maximum(edges, TINY))[:, None]
    shares = counts / counts.sum()

    def unpack(x: Floats) -> tuple[Floats, Floats, Floats]:
        odds = np.exp(x[:k])
        widths = np.exp(x[2 * k :]) if family.has_width else np.ones(k)
        return odds / odds.sum(), x[k : 2 * k], widths

    def objective(x: Floats) -> tuple[float, Floats]:
        weights, centres, widths = unpack(x)
        z = (logs - centres) / widths
        masses = masses_between(family, z)
        density = family.density(z)
        mass = masses @ weights + TINY
        # The derivative of the truncated log likelihood by each bin's mass.
        pull = shares / mass - 1 / mass.sum()
        by_weight = pull @ masses
        gradient = [
            weights * (by_weight - weights @ by_weight),
            weights * (pull @ (density[:-1] - density[1:])) / widths,
        ]
        if family.has_width:
            density = density * z
            gradient.append(weights * (pull @ (density[:-1] - density[1:])))
        loss = np.log(mass.sum()) - shares @ np.log(mass)
        return float(loss), -np.concatenate(gradient)

    # The search is over the logs of k weights, k scales and, if free, k widths.
    parameters = [start.weights, start.scales]
    bounds = [(-20.0, 20.0)] * k + [(np.log(1e-4), np.log(10 * edges[-1]))] * k
    if family.has_width:
        parameters.append(start.widths)
        bounds += [tuple(np.log(WIDTHS))] * k
    optimum = scipy.optimize.minimize(
        objective,
        np.log(parameters).ravel(),
        jac=True,
        method="L-BFGS-B",
        bounds=bounds,
        options={"ftol": 1e-13, "gtol": 1e-8},
    )
    weights, centres, widths = unpack(optimum.x)
    order = np.argsort(centres)
    parts = (weights, np.exp(centres), widths)
    return Mixture(family, *(tuple(part[order].tolist()) for part in parts))
