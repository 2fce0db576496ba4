"""Growing a regression tree on binned rows: each split is the one that removes most variance."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

import numpy as np

from emberfit.features.moments import ratio
from emberfit.models.tree.model import Tree

_BLOCK_VALUES = 65_536
"""Keeps a histogram's temporaries in the processor's cache."""
_ROUNDING = 1e-10
"""Gains closer than this share are equal. The first feature and threshold then wins."""

Batches = Iterable[tuple[np.ndarray, np.ndarray]]
"""Features and labels."""


def sample_size(rows: int, bins: int) -> int:
    """How many rows the thresholds come from."""
    return min(rows, max(bins**2, 10_000))


@dataclass(frozen=True)
class Binned:
    """Each feature cut into bins of about equal size, by MLlib's rule."""

    thresholds: list[np.ndarray]
    codes: np.ndarray
    """Rows × features: how many of the feature's thresholds lie below the value."""
    label: np.ndarray

    @classmethod
    def of(cls, batches: Batches, rows: int, sample: np.ndarray, bins: int) -> Self:
        """Only one batch is ever held as doubles."""
        thresholds = [_thresholds(values, bins) for values in sample.T]
        codes = np.empty((rows, len(thresholds)), np.min_scalar_type(max(map(len, thresholds))))
        label, end = np.empty(rows), 0
        for values, labels in batches:
            start, end = end, end + len(labels)
            label[start:end] = labels
            for at, cuts in enumerate(thresholds):
                codes[start:end, at] = np.searchsorted(cuts, values[:, at])
        return cls(thresholds, codes, label)


def _thresholds(sample: np.ndarray, bins: int) -> np.ndarray:
    """Midpoints between neighbouring values, each as near as it can be to an even quantile."""
    values, counts = np.unique(sample, return_counts=True)
    midpoints = (values[:-1] + values[1:]) / 2
    if len(values) <= bins:
        return midpoints
    below, stride = np.cumsum(counts), len(sample) / bins
    order = np.arange(int(below[-1] / stride))
    quantiles = np.full(len(order), stride).cumsum()
    nearest = np.searchsorted((below[:-1] + below[1:]) / 2, quantiles, "right")
    distinct = np.maximum.accumulate(nearest - order) + order  # a heavy value spans quantiles
    return midpoints[distinct[distinct < len(midpoints)]]


@dataclass
class _Node:
    value: float
    left: int
    right: int
    feature: int = 0
    threshold: float = 0.0
    gain: float = 0.0


def grow_tree(binned: Binned, depth: int) -> Tree:
    grower, rows = _Grower(binned), np.arange(len(binned.label))
    grower.grow(rows, grower.histogram(rows), depth)
    return Tree(**{name: [getattr(n, name) for n in grower.nodes] for name in Tree.model_fields})


class _Grower:
    def __init__(self, binned: Binned) -> None:
        self.codes, self.thresholds = binned.codes, binned.thresholds
        self.origin = binned.label.mean()
        self.label = binned.label - self.origin
        self.shape = len(self.thresholds), 1 + max(map(len, self.thresholds))
        self.nodes: list[_Node] = []

    def grow(self, rows: np.ndarray, histogram: np.ndarray | None, depth: int) -> int:
        """Add the subtree of these rows, and return the id of its root."""
        at, label = len(self.nodes), self.label[rows]
        self.nodes.append(node := _Node(self.origin + label.mean(), left=at, right=at))
        if not depth or histogram is None or label.min() == label.max():
            return at
        feature, code, gain = _best_split(histogram)
        if gain <= _ROUNDING * label.var() * len(label):
            return at
        node.feature, node.threshold, node.gain = feature, self.thresholds[feature][code], gain
        goes_left = self.codes[rows, feature] <= code
        sides = rows[goes_left], rows[~goes_left]
        halves = self._divide(histogram, *sides) if depth > 1 else (None, None)
        node.left, node.right = map(self.grow, sides, halves, [depth - 1] * 2)
        return at

    def histogram(self, rows: np.ndarray) -> np.ndarray:
        """The count and the sum of the labels, each as features × bins."""
        features, bins = self.shape
        first_bins, totals = np.arange(features) * bins, np.zeros((2, features * bins))
        step = max(bins, _BLOCK_VALUES // features)
        for start in range(0, len(rows), step):
            block = rows[start : start + step]
            slots = (self.codes[block] + first_bins).ravel()
            totals[0] += np.bincount(slots, minlength=features * bins)
            totals[1] += np.bincount(slots, self.label[block].repeat(features), features * bins)
        return totals.reshape(2, features, bins)

    def _divide(
        self, histogram: np.ndarray, left: np.ndarray, right: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Count the smaller side; the other is what remains."""
        if len(left) > len(right):
            return self._divide(histogram, right, left)[::-1]
        smaller = self.histogram(left)
        return smaller, histogram - smaller


def _best_split(histogram: np.ndarray) -> tuple[int, int, float]:
    """The feature, the last bin on the left, and the fall in the sum of squares."""
    count, total = histogram.cumsum(axis=2)
    rows = count[0, -1]
    excess = total - count * (total[:, -1:] / rows)
    gains = ratio(excess**2 * rows, count * (rows - count) * (histogram[0] > 0))
    feature, code = divmod(int(np.argmax(gains >= (1 - _ROUNDING) * gains.max())), gains.shape[1])
    return feature, code, gains[feature, code]
