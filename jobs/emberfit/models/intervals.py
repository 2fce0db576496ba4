"""Prediction intervals by conformalised quantiles of held-out residuals.

The residuals' lower and upper quantiles are traced against the prediction, so an interval is
narrow where the model is sure and lopsided where its errors are. Both are then stretched by the
factor that makes the intervals cover the asked share of rows that the curves were not traced on.
"""

from math import ceil
from typing import Self

import numpy as np

from emberfit.features.stored import Array, Stored
from emberfit.models.blend import Bounds

MAX_KNOTS = 12
ROWS_PER_KNOT = 150


class Intervals(Stored):
    level: float
    knots: Array
    below: Array
    above: Array
    """At each knot, how far the interval reaches from the prediction."""
    bounds: Bounds

    @classmethod
    def calibrate(
        cls,
        prediction: np.ndarray,
        label: np.ndarray,
        fold: np.ndarray,
        level: float,
        bounds: Bounds,
    ) -> Self:
        """`fold` divides the rows into groups that share no unit."""
        if len(np.unique(fold)) == 1:
            fold = np.arange(len(fold)) % 2
        stretch = np.ones(len(label))
        for held in (fold == each for each in np.unique(fold)):
            if not held.all():
                curves = cls._trace(prediction[~held], label[~held], level, bounds)
                stretch[held] = curves._needed_stretch(prediction[held], label[held])
        rank = min(ceil((len(stretch) + 1) * level), len(stretch))
        factor = np.partition(stretch, rank - 1)[rank - 1]
        curves = cls._trace(prediction, label, level, bounds)
        reaches = {"below": curves.below * factor, "above": curves.above * factor}
        return curves.model_copy(update=reaches)

    def around(self, prediction: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        below, above = self._reach(prediction)
        return self.bounds.clip(prediction - below), self.bounds.clip(prediction + above)

    @classmethod
    def _trace(
        cls, prediction: np.ndarray, label: np.ndarray, level: float, bounds: Bounds
    ) -> Self:
        count = int(np.clip(len(label) // ROWS_PER_KNOT, 1, MAX_KNOTS))
        edges = np.unique(np.quantile(prediction, np.arange(1, count) / count))
        band = np.searchsorted(edges, prediction)
        bands = [band == each for each in np.unique(band)]
        residual, tail = label - prediction, (1 - level) / 2
        low, high = np.array([np.quantile(residual[b], [tail, 1 - tail]) for b in bands]).T
        # An interval always holds its prediction, with room on both sides to stretch.
        least = 0.05 * (high - low) + 1e-3 * np.abs(residual).mean() + np.finfo(float).tiny
        knots = np.array([np.median(prediction[b]) for b in bands])
        below, above = np.maximum(-low, least), np.maximum(high, least)
        return cls(level=level, knots=knots, below=below, above=above, bounds=bounds)

    def _reach(self, prediction: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        below, above = (np.interp(prediction, self.knots, to) for to in (self.below, self.above))
        return below, above

    def _needed_stretch(self, prediction: np.ndarray, label: np.ndarray) -> np.ndarray:
        below, above = self._reach(prediction)
        return np.maximum((prediction - label) / below, (label - prediction) / above)
