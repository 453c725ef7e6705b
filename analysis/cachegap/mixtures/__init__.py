"""Mixture models of the gaps: fitting them, checking them and choosing among them."""

from cachegap.mixtures.families import (
    EXPONENTIAL,
    LOG_LOGISTIC,
    LOGNORMAL,
    WEIBULL,
    Family,
)
from cachegap.mixtures.fitting import Fit, fit
from cachegap.mixtures.mixture import Mixture

__all__ = [
    "EXPONENTIAL",
    "LOGNORMAL",
    "LOG_LOGISTIC",
    "WEIBULL",
    "Family",
    "Fit",
    "Mixture",
    "fit",
]
