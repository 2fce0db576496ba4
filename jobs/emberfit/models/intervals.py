"""Prediction intervals by conformalised quantiles of held-out residuals.

The residuals' lower and upper quantiles are traced against the prediction, so an interval is
narrow where the model is sure and lopsided where its errors are. Both are then stretched by the
factor that makes the intervals cover the asked share of rows that the curves were not traced on.
"""

from statistics import NormalDist
from typing import Self

import numpy as np

from emberfit.features.stored import Array, Stored
from emberfit.features.target import Bounds, Truth

MAX_KNOTS = 12
ROWS_PER_KNOT = 150
_NEAR_ZERO = 0.15
"""As a share of the prediction."""


class Intervals(Stored):
    level: float
    knots: Array
    below: Array
    above: Array
    """At each knot, how far the interval reaches from the prediction."""
    growth: float = 0
    """Past the last knot, the reach grows as the prediction to this power."""
    has_zeros: bool = False
    """Then a lower bound just above 0 would miss all of them, so it is taken down to 0."""
    bounds: Bounds = Bounds()

    @classmethod
    def calibrate(
        cls, prediction: np.ndarray, truth: Truth, fold: np.ndarray, level: float, growth: float = 0
    ) -> Self:
        """`fold` divides the rows into groups that share no unit."""
        if len(np.unique(fold)) == 1:
            fold = np.arange(len(fold)) % 2
        stretch = np.ones(len(fold))
        for held in (fold == each for each in np.unique(fold)):
            if not held.all():
                curves = cls._trace(prediction[~held], truth[~held], level, growth)
                stretch[held] = curves._needed_stretch(prediction[held], truth.actual[held])
        factor = _quantile(stretch, truth.weight, min(level * (1 + 1 / len(fold)), 1))
        curves = cls._trace(prediction, truth, level, growth)
        reaches = {"below": curves.below * factor, "above": curves.above * factor}
        has_zeros = bool(truth.actual.min() == 0 and np.mean(truth.actual == 0) > (1 - level) / 2)
        return curves.model_copy(update=reaches | {"has_zeros": has_zeros})

    @classmethod
    def for_probabilities(cls, prediction: np.ndarray, truth: Truth, level: float) -> Self:
        """An outcome is 0 or 1, so these bound its chance: Wilson's interval for the share of
        held-out rows that came true, among those with a like prediction."""
        z, found = NormalDist().inv_cdf((1 + level) / 2), []
        for band in _bands(prediction):
            weight = truth.weight[band]
            rows = weight.sum() ** 2 / (weight @ weight)
            share, guess = (np.average(v[band], weights=weight) for v in (truth.actual, prediction))
            centre = (share * rows + z**2 / 2) / (rows + z**2)
            half = z * np.sqrt(share * (1 - share) * rows + z**2 / 4) / (rows + z**2)
            found.append((guess, max(guess - centre + half, 0), max(centre + half - guess, 0)))
        knots, below, above = np.transpose(found)
        return cls(level=level, knots=knots, below=below, above=above)

    def around(self, prediction: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        below, above = self._reach(prediction)
        if self.has_zeros:
            below = np.where(
                below > (1 - _NEAR_ZERO) * prediction, np.maximum(prediction, below), below
            )
        return self.bounds.clip(prediction - below), self.bounds.clip(prediction + above)

    @classmethod
    def _trace(cls, prediction: np.ndarray, truth: Truth, level: float, growth: float) -> Self:
        bands, residual = _bands(prediction), truth.actual - prediction
        tails = [(1 - level) / 2, (1 + level) / 2]
        low, high = np.transpose([_quantile(residual[b], truth.weight[b], tails) for b in bands])
        # An interval always holds its prediction, with room on both sides to stretch.
        least = 0.05 * (high - low) + 1e-3 * np.abs(residual).mean() + np.finfo(float).tiny
        knots = np.array([np.median(prediction[b]) for b in bands])
        below, above = np.maximum(-low, least), np.maximum(high, least)
        return cls(level=level, knots=knots, below=below, above=above, growth=growth)

    def _reach(self, prediction: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        below, above = (np.interp(prediction, self.knots, to) for to in (self.below, self.above))
        if not (self.growth and self.knots[-1] > 0):
            return below, above
        factor = np.maximum(prediction / self.knots[-1], 1) ** self.growth
        return below * factor, above * factor

    def _needed_stretch(self, prediction: np.ndarray, actual: np.ndarray) -> np.ndarray:
        below, above = self._reach(prediction)
        return np.maximum((prediction - actual) / below, (actual - prediction) / above)


def _bands(prediction: np.ndarray) -> list[np.ndarray]:
    count = int(np.clip(len(prediction) // ROWS_PER_KNOT, 1, MAX_KNOTS))
    edges = np.unique(np.quantile(prediction, np.arange(1, count) / count))
    band = np.searchsorted(edges, prediction)
    return [band == each for each in np.unique(band)]


def _quantile(values: np.ndarray, weight: np.ndarray, shares: float | list[float]) -> np.ndarray:
    weights = weight if np.ptp(weight) else None  # which need a sort, where a selection would do
    return np.quantile(values, shares, weights=weights, method="inverted_cdf")
