"""From what a change would have saved so far, to what it can be expected to save."""

from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from cachegap import bootstrap
from cachegap.arrays import Floats

# A smaller share of the input bill is within the replay's own error.
NEGLIGIBLE = 0.01
# In the ensemble the hour's saving varies this much between a user's sessions. It
# weighs as three sessions.
SPREAD, SPREAD_SESSIONS = 0.12, 3
# Sessions come in spells, which doubles the error of a mean. Habits then drift by a
# part of the spread. Both are set so that the backtest's ranges and chances hold.
SPELLS, DRIFT = 2, 0.5


class Forecast(NamedTuple):
    """A saving as a share of the bill: as `seen` so far, and a normal distribution of
    the one to come.
    """

    seen: float
    expected: float
    error: float

    @classmethod
    def of(cls, saved: Floats, paid: Floats, model_error: float = 0.0) -> "Forecast":
        """From each session's saving and bill. One session is enough."""
        if not saved.any() or (total := paid.sum()) <= 0:
            return cls(0.0, 0.0, 0.0)
        seen, sessions = saved.sum() / total, total**2 / (paid @ paid)
        # A change that moves little money cannot be far out.
        usual = min(SPREAD, np.abs(saved).sum() / total)
        squares = (((saved - seen * paid) * sessions / total) ** 2).sum()
        spread = (squares + SPREAD_SESSIONS * usual**2) / (
            sessions - 1 + SPREAD_SESSIONS
        )
        noise = SPELLS**2 * spread / sessions + model_error**2
        # The best of noisy options owes a part of its lead to luck.
        return cls(
            seen, seen**3 / (seen**2 + noise), np.sqrt(noise + DRIFT**2 * spread)
        )

    @property
    def confidence(self) -> float:
        """The chance that the saving is above zero."""
        return NormalDist().cdf(self.expected / self.error) if self.error else 0.5

    @property
    def with_range(self) -> Floats:
        """The expected saving, and the ends of its 95% range."""
        return np.minimum(
            self.expected + bootstrap.Z * self.error * np.array([0, -1, 1]), 1
        )

    @property
    def matters(self) -> bool:
        """Whether the saving was more than negligible, and not nearly all luck."""
        return bool(self.seen >= NEGLIGIBLE and self.expected >= NEGLIGIBLE / 4)
