"""Trees as arrays, so that they predict with no JVM."""

from __future__ import annotations

from collections import defaultdict
from typing import TYPE_CHECKING, Literal, Self
from uuid import uuid4

import numpy as np
import pyarrow as pa
from upath import UPath

from emberfit.dataset.partitions import list_partitions, read_partition
from emberfit.execution.spark.paths import spark_path
from emberfit.features.frame import Frame
from emberfit.features.selector import FeatureSelector, StoredSelector
from emberfit.features.stored import Array, Indices, Stored
from emberfit.models.regressor import Regressor
from emberfit.storage.files import remove

if TYPE_CHECKING:
    from pyspark.ml.util import MLWritable


class Tree(Stored):
    """Nodes by id, the root first. A leaf is its own child, so a walk can overshoot it."""

    feature: Indices
    threshold: Array
    left: Indices
    right: Indices
    value: Array
    gain: Array

    @classmethod
    def from_nodes(cls, nodes: pa.Table) -> Self:
        nodes = nodes.sort_by("id").flatten()
        ids, left = nodes["id"].to_numpy(), nodes["leftChild"].to_numpy()
        leaf, bounds = left < 0, nodes["split.leftCategoriesOrThreshold"].to_pylist()
        return cls(
            feature=np.where(leaf, 0, nodes["split.featureIndex"].to_numpy()),
            threshold=np.array([bound[0] if bound else 0.0 for bound in bounds]),
            left=np.where(leaf, ids, left),
            right=np.where(leaf, ids, nodes["rightChild"].to_numpy()),
            value=nodes["prediction"].to_numpy(),
            gain=np.where(leaf, 0, nodes["gain"].to_numpy() * nodes["rawCount"].to_numpy()),
        )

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


def export_trees(fitted: MLWritable, scratch: UPath) -> list[Tree]:
    """Saving is the only way to a fitted tree's nodes that also works over Spark Connect."""
    folder = scratch / f"mllib-{uuid4().hex}"
    fitted.save(spark_path(folder))
    nodes = pa.concat_tables(map(read_partition, list_partitions(folder / "data")))
    remove(folder)
    if "treeID" not in nodes.schema.names:
        return [Tree.from_nodes(nodes)]
    owner, nodes = nodes["treeID"].to_numpy(), pa.Table.from_struct_array(nodes["nodeData"])
    return [Tree.from_nodes(nodes.filter(owner == tree)) for tree in np.unique(owner)]
