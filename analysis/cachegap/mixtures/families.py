"""The families that a mixture's components can come from."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

# Its submodules load on first use, which spares the commands that fit nothing.
import scipy

from cachegap.arrays import Floats
from cachegap.errors import InputError


@dataclass(frozen=True)
class Family:
    """A distribution of z = log(t / scale) / width.

    Without a width of its own, the width is 1.
    """

    name: str
    cdf: Callable[[Floats], Floats] = field(repr=False)
    survival: Callable[[Floats], Floats] = field(repr=False)
    density: Callable[[Floats], Floats] = field(repr=False)
    quantile: Callable[[Floats], Floats] = field(repr=False)
    scale_is: str = "median"
    has_width: bool = True

    def __reduce_ex__(self, protocol: object) -> str | tuple[object, ...]:
        # Lambdas do not pickle, so the built-in families go by name.
        if FAMILIES.get(self.name) is self:
            return named, (self.name,)
        return super().__reduce_ex__(2)


def _exp(z: Floats) -> Floats:
    """exp(z), capped so that it cannot overflow."""
    return np.exp(np.minimum(z, 50))


def _logistic(z: Floats) -> Floats:
    return 1 / (1 + _exp(-z))


# The cdf, survival, density and quantile of the log of an exponential variable.
_GUMBEL = (
    lambda z: -np.expm1(-_exp(z)),
    lambda z: np.exp(-_exp(z)),
    lambda z: np.exp(np.minimum(z, 50) - _exp(z)),
    lambda share: np.log(-np.log1p(-share)),
)
EXPONENTIAL = Family("exponential", *_GUMBEL, scale_is="mean", has_width=False)
WEIBULL = Family("weibull", *_GUMBEL, scale_is="63rd percentile")
LOGNORMAL = Family(
    "lognormal",
    lambda z: scipy.special.ndtr(z),
    lambda z: scipy.special.ndtr(-z),
    lambda z: np.exp(-z * z / 2) / np.sqrt(2 * np.pi),
    lambda share: scipy.special.ndtri(share),
)
# Its tail is a power law.
LOG_LOGISTIC = Family(
    "log-logistic",
    _logistic,
    lambda z: _logistic(-z),
    lambda z: np.exp(-np.abs(z)) * _logistic(np.abs(z)) ** 2,
    lambda share: np.log(share / (1 - share)),
)
FAMILIES = {
    family.name: family for family in (EXPONENTIAL, LOGNORMAL, LOG_LOGISTIC, WEIBULL)
}


def named(name: str) -> Family:
    """The built-in family of that name."""
    if name.lower() not in FAMILIES:
        raise InputError(
            f"There is no family {name!r}. Choose from: {', '.join(FAMILIES)}."
        )
    return FAMILIES[name.lower()]
