"""Bringing numeric features to one scale, for the learners that a far value would sway."""

from typing import Self

import numpy as np

from emberfit.features.moments import ratio
from emberfit.features.stored import Array, Indices, Stored

SKEWED = 1


class Standardiser(Stored):
    """Skewed columns go through arcsinh, which is linear near the median and a log in the tails."""

    skewed: Indices
    median: Array
    spread: Array
    """Of the skewed columns."""
    mean: Array
    deviation: Array

    @classmethod
    def fit(cls, values: np.ndarray) -> Self:
        centred = values - values.mean(axis=0)
        centred = ratio(centred, centred.std(axis=0))
        skewed = np.flatnonzero(np.abs((centred * centred * centred).mean(axis=0)) > SKEWED)
        median = np.median(values[:, skewed], axis=0)
        spread = np.abs(values[:, skewed] - median).mean(axis=0)
        own = {"skewed": skewed, "median": median, "spread": spread}
        evened = cls(**own, mean=np.zeros(1), deviation=np.ones(1)).apply(values)
        varies = np.ptp(evened, axis=0) > 0
        return cls(**own, mean=evened.mean(axis=0), deviation=evened.std(axis=0) * varies)

    def apply(self, values: np.ndarray) -> np.ndarray:
        """Columns that were constant are 0."""
        values = values.copy(order="F")
        values[:, self.skewed] = np.arcsinh((values[:, self.skewed] - self.median) / self.spread)
        values -= self.mean
        values *= ratio(np.ones(1), self.deviation)
        return values
