"""Trees as arrays, so that they predict with no JVM."""

from collections import defaultdict
from typing import Literal, Self

import numpy as np

from emberfit.features.frame import Frame
from emberfit.features.selector import FeatureSelector, StoredSelector
from emberfit.features.stored import Array, Indices, Stored
from emberfit.models.regressor import Regressor


class Tree(Stored):
    """Nodes by id, the root first. A leaf is its own child, so a walk can overshoot it."""

    feature: Indices
    threshold: Array
    left: Indices
    right: Indices
    value: Array
    gain: Array

    def predict(self, values: np.ndarray, depth: int) -> np.ndarray:
        rows, node = np.arange(len(values)), np.zeros(len(values), int)
        for _ in range(depth):
            goes_left = values[rows, self.feature[node]] <= self.threshold[node]
            node = np.where(goes_left, self.left[node], self.right[node])
        return self.value[node]


class Trees(Regressor):
    """A weighted sum of trees, each cut at `depth`: a deep tree holds every shallower fit."""

    kind: Literal["trees"] = "trees"
    selector: StoredSelector
    trees: list[Tree]
    weights: list[float]
    depth: int

    @classmethod
    def of(
        cls, selector: FeatureSelector, trees: list[Tree], weights: list[float], depth: int
    ) -> Self:
        gains: dict[str, float] = defaultdict(float)
        for tree in trees:
            level = {0}
            for _ in range(depth):
                for node in sorted(level):
                    gains[selector.names[tree.feature[node]]] += tree.gain[node]
                level = {child[node] for node in level for child in (tree.left, tree.right)}
        return cls(selector=selector, trees=trees, weights=weights, depth=depth, importance=gains)

    def predict(self, frame: Frame) -> np.ndarray:
        values = self.selector.apply(frame.values)
        return np.dot(self.weights, [tree.predict(values, self.depth) for tree in self.trees])
