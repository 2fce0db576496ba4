"""Growing a regression tree on binned rows: each split is the one that removes most variance."""

from dataclasses import dataclass

import numpy as np

from emberfit.features.moments import ratio
from emberfit.models.tree.bins import Binned
from emberfit.models.tree.model import Tree

_BLOCK_VALUES = 65_536
"""Keeps a histogram's temporaries in the processor's cache."""
_ROUNDING = 1e-10
"""Gains closer than this share are equal. The first feature and threshold then wins."""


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
