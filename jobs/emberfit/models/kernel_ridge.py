"""Kernel ridge regression in a learned metric, solved exactly in regions of bounded size."""

from collections.abc import Iterator
from typing import Literal

import numpy as np

from emberfit.features.frame import Frame
from emberfit.features.selector import FeatureSelector
from emberfit.features.stored import Array, Indices, Packed, Stored
from emberfit.models.links import LINKS, Response
from emberfit.models.regressor import Regressor
from emberfit.models.standardise import Standardiser

_BLOCK_VALUES = 100_000
"""Few enough to stay in the processor's cache."""


def squared_distances(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """As one product: (a, |a|², 1) · (−2b, 1, |b|²)."""
    return np.maximum(_lifted(a) @ _lowered(b), 0)


def _lifted(points: np.ndarray) -> np.ndarray:
    return np.column_stack([points, (points * points).sum(axis=1), np.ones(len(points))])


def _lowered(points: np.ndarray) -> np.ndarray:
    return np.vstack([-2 * points.T, np.ones(len(points)), (points * points).sum(axis=1)])


def kernel_rows(a: np.ndarray, b: np.ndarray) -> Iterator[np.ndarray]:
    """exp(−distance^1.5), for a few rows of `a` at a time: between Laplace's and Gauss's."""
    lifted, lowered, step = _lifted(a), _lowered(b), max(16, _BLOCK_VALUES // len(b))
    for start in range(0, len(a), step):
        block = lifted[start : start + step] @ lowered
        np.sqrt(np.abs(block, out=block), out=block)
        block *= np.sqrt(block)
        yield np.exp(np.negative(block, out=block), out=block)


class Embedding(Stored):
    """Standardised numbers, and an indicator for each common category."""

    standardiser: Standardiser
    columns: Indices
    codes: Indices
    """Of each indicator."""

    def apply(self, values: np.ndarray) -> np.ndarray:
        numbers = self.standardiser.apply(values[:, : len(self.standardiser.mean)])
        return np.hstack([numbers, values[:, self.columns] == self.codes])


class Region(Stored):
    points: Packed
    coefficients: Array
    level: float

    def predict(self, points: np.ndarray) -> np.ndarray:
        blocks = (block @ self.coefficients for block in kernel_rows(points, self.points))
        return self.level + np.concatenate([np.empty(0), *blocks])


class Divide(Stored):
    """Two sides of a plane."""

    direction: Array
    threshold: float
    below: "Divide | Region"
    above: "Divide | Region"

    def predict(self, points: np.ndarray) -> np.ndarray:
        is_below, values = points @ self.direction <= self.threshold, np.empty(len(points))
        values[is_below] = self.below.predict(points[is_below])
        values[~is_below] = self.above.predict(points[~is_below])
        return values


class KernelRidge(Regressor):
    kind: Literal["kernel_ridge"] = "kernel_ridge"
    selector: FeatureSelector
    embedding: Embedding
    metric: Packed
    """Takes embedded rows to points, between which distance is Euclidean."""
    regions: Divide | Region
    intercept: float
    slope: float
    """From the fit of the evened label to the raw score."""
    response: Response

    def predict(self, frame: Frame) -> np.ndarray:
        points = self.embedding.apply(self.selector.with_codes(frame)) @ self.metric
        raw = LINKS[self.response.link].from_evened(self.regions.predict(points))
        return self.response.mean(self.intercept + self.slope * raw)
