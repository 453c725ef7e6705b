"""A mixture as a probability distribution of gaps."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from cachegap.arrays import Floats
from cachegap.mixtures.families import Family

# Stands in for zero under a logarithm or a division.
TINY = 1e-300


@dataclass(frozen=True)
class Mixture:
    """A distribution of gaps, whose components run from fast to slow.

    Scales and gaps are in seconds; `family.scale_is` names the scale.
    """

    family: Family
    weights: tuple[float, ...]
    scales: tuple[float, ...]
    widths: tuple[float, ...]

    def _z(self, seconds: ArrayLike) -> Floats:
        logs = np.log(np.clip(np.asarray(seconds, float), TINY, 1 / TINY))[..., None]
        return (logs - np.log(self.scales)) / self.widths

    def pdf(self, seconds: ArrayLike) -> Floats:
        """The density, per second."""
        by_component = self.family.density(self._z(seconds)) / self.widths
        per_log = by_component @ self.weights
        return per_log / np.maximum(seconds, TINY) * np.greater_equal(seconds, 0)

    def cdf(self, seconds: ArrayLike) -> Floats:
        """The share of gaps no longer than `seconds`."""
        return self.family.cdf(self._z(seconds)) @ self.weights

    def survival(self, seconds: ArrayLike) -> Floats:
        """The share of gaps longer than `seconds`."""
        return self.family.survival(self._z(seconds)) @ self.weights

    def masses(self, edges: ArrayLike) -> Floats:
        """The share of all gaps in each bin (rows) and component (columns)."""
        return masses_between(self.family, self._z(edges)) * self.weights

    def sample(
        self, size: int, seed: int | np.random.Generator | None = None
    ) -> Floats:
        """Independent gaps, with no cut-off."""
        rng = np.random.default_rng(seed)
        chances = np.divide(self.weights, sum(self.weights))
        component = rng.choice(len(chances), size, p=chances)
        scale, width = np.take(self.scales, component), np.take(self.widths, component)
        return scale * np.exp(width * self.family.quantile(rng.random(size)))

    @property
    def names(self) -> list[str]:
        """What the components are called: fast, any in the middle, and slow."""
        if len(self.weights) == 1:
            return ["single"]
        if len(self.weights) == 3:
            return ["fast", "middle", "slow"]
        middle = [f"middle {no}" for no in range(1, len(self.weights) - 1)]
        return ["fast", *middle, "slow"]

    @property
    def parameters(self) -> pd.DataFrame:
        """Each component's `weight`, `scale` and, if it has a width, `sigma`."""
        widths = {"sigma": self.widths} if self.family.has_width else {}
        columns = {"weight": self.weights, "scale": self.scales, **widths}
        return pd.DataFrame(columns, pd.Index(self.names, name="component"))


def masses_between(family: Family, z: Floats) -> Floats:
    """The probability between successive rows of `z`."""
    # Each tail is taken from the side on which it does not round to zero.
    below, above = family.cdf(z), family.survival(z)
    return np.where(z[1:] < 0, below[1:] - below[:-1], above[:-1] - above[1:])
