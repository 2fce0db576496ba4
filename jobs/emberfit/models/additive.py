"""A generalised additive model: a line and a curve for each number, and an effect for each id."""

from typing import Literal

import numpy as np

from emberfit.features.frame import Frame
from emberfit.features.selector import FeatureSelector
from emberfit.features.stored import Array, Stored
from emberfit.models.links import Response
from emberfit.models.regressor import Regressor
from emberfit.models.standardise import Standardiser


class Term(Stored):
    column: int
    points: Array
    effects: Array

    def between(self, values: np.ndarray) -> np.ndarray:
        """As a curve, which is level past its ends."""
        return np.interp(values, self.points, self.effects)

    def at(self, values: np.ndarray) -> np.ndarray:
        """As a table of levels, in which any other has no effect."""
        found = np.searchsorted(self.points, values).clip(max=len(self.points) - 1)
        return np.where(self.points[found] == values, self.effects[found], 0)


class Additive(Regressor):
    kind: Literal["additive"] = "additive"
    selector: FeatureSelector
    standardiser: Standardiser
    low: Array
    high: Array
    """Where each line levels off: at the ends of training's range, except for time."""
    slopes: Array
    intercept: float
    curves: list[Term]
    levels: list[Term]
    ceiling: float
    """Of the raw score, since extreme values of several features may multiply."""
    response: Response

    def predict(self, frame: Frame) -> np.ndarray:
        return self.response.mean(self.raw(self.selector.with_codes(frame)))

    def raw(self, values: np.ndarray) -> np.ndarray:
        numbers = self.standardiser.apply(values[:, : len(self.slopes)])
        raw = self.intercept + numbers.clip(self.low, self.high) @ self.slopes
        for curve in self.curves:
            raw += curve.between(numbers[:, curve.column])
        for term in self.levels:
            raw += term.at(values[:, term.column])
        return np.minimum(raw, self.ceiling)
