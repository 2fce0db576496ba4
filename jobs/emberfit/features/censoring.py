"""Lives whose end was not seen, and the weights by which the others stand in for them."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow as pa

from emberfit.dataset.columns import OBSERVED, UNCAPPED
from emberfit.dataset.partitions import numbers
from emberfit.features.stored import Array, Stored

_POINTS = 200
_LEAST_SHARE = 0.05
"""So that no row stands for more than twenty."""


@dataclass(frozen=True)
class Outcomes:
    observed: np.ndarray
    """For how long after each row its life was seen to go on."""
    failed: np.ndarray
    """Whether that ended in a failure. If not, the life is censored there."""

    @classmethod
    def of(cls, table: pa.Table) -> Self:
        return cls(numbers(table[OBSERVED]), table[UNCAPPED].is_valid().to_numpy())

    def fail_within(self, horizon: float) -> np.ndarray:
        return self.failed & (self.observed <= horizon)

    def known_at(self, horizon: float) -> np.ndarray:
        return self.fail_within(horizon) | (self.observed >= horizon)


class Censoring(Stored):
    """Kaplan and Meier's estimate of the share of rows that are not censored before each time."""

    times: Array
    shares: Array

    @classmethod
    def of(cls, outcomes: Outcomes) -> Self:
        times, at = np.unique(np.append(0, outcomes.observed), return_inverse=True)
        ended, censored = (np.bincount(at[1:], w, len(times)) for w in (None, ~outcomes.failed))
        at_risk = np.maximum(ended[::-1].cumsum()[::-1], 1)
        shares = np.append(1, np.cumprod(1 - censored / at_risk)[:-1])
        kept = np.unique(np.append(np.quantile(at, np.linspace(0, 1, _POINTS)).astype(int), 0))
        return cls(times=times[kept], shares=shares[kept])

    def time_of(self, share: float) -> float:
        """The longest that this share of the rows is followed for."""
        return float(self.times[self.shares >= share][-1])

    def weights(self, outcomes: Outcomes, horizon: float) -> np.ndarray:
        """0 where the outcome at the horizon is unknown, and else 1 ÷ the chance of knowing it."""
        shares = np.interp(np.minimum(outcomes.observed, horizon), self.times, self.shares)
        return np.where(outcomes.known_at(horizon), 1 / np.maximum(shares, _LEAST_SHARE), 0)
