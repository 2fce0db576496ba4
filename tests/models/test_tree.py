import numpy as np
import pyarrow as pa
import pytest
from emberfit.execution.tasks import map_to_frame
from hypothesis import given, settings
from hypothesis import strategies as st
from pyspark.ml.functions import array_to_vector
from pyspark.ml.regression import DecisionTreeRegressor
from sklearn.tree import DecisionTreeRegressor as ExactTree
from tests.regression import linear_rows, pipeline_of, result_of, run_rows, split_rows
from upath import UPath

from emberfit.models.tree.bins import Binned
from emberfit.models.tree.growth import grow_tree
from emberfit.models.tree.model import export_trees


def mixed_rows(count, seed):
    """Continuous, mostly zero, few-valued, heavily repeated and constant features."""
    random = np.random.default_rng(seed)
    smooth, skewed, rounded = random.normal(size=(3, count))
    sparse, levels = np.maximum(random.normal(-1, 1, count), 0), random.integers(1, 5, count)
    values = np.column_stack([smooth, np.exp(skewed), sparse, levels, rounded.round(1), 0 * smooth])
    return values, np.sin(2 * smooth) * levels + 3 * sparse + skewed * rounded


def grown(partitions, depth, bins, seed=0):
    rows = sum(len(label) for _, label in partitions)
    return grow_tree(Binned.read(lambda: iter(partitions), rows, bins, seed), depth)


@pytest.mark.parametrize(
    ("sizes", "bins", "seed"),
    [
        pytest.param([900], 8, 0, id="every row"),
        pytest.param([9000, 0, 7000], 32, -3, id="a draw for each row"),
        pytest.param([20_000, 5, 30_000], 32, 7, id="drawn gaps"),
        pytest.param([90_000, 30_000], 300, 2**40, id="codes wider than a byte"),
    ],
)
def test_the_tree_is_mllibs_node_for_node(spark, tmp_path, sizes, bins, seed):
    partitions = [mixed_rows(size, at) for at, size in enumerate(sizes)]
    batches = [
        pa.record_batch({"x": pa.array(list(x), pa.list_(pa.float64())), "label": y})
        for x, y in partitions
    ]
    rows = map_to_frame(spark, lambda batch: [batch], batches, "x array<double>, label double")
    rows = rows.select(array_to_vector("x").alias("features"), "label").cache()
    fitted = DecisionTreeRegressor(maxDepth=4, maxBins=bins, seed=seed).fit(rows)
    rows.unpersist()
    (peer,), ours = export_trees(fitted, UPath(tmp_path)), grown(partitions, 4, bins, seed)
    for name in ("feature", "threshold", "left", "right"):
        np.testing.assert_array_equal(getattr(ours, name), getattr(peer, name), name)
    np.testing.assert_allclose([ours.value, ours.gain], [peer.value, peer.gain], atol=1e-8)


@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.integers(2, 300), st.integers(0, 12), st.integers(0, 1000))
def test_with_a_bin_for_every_value_it_fits_as_scikit_learn_does(count, depth, seed):
    values, label = mixed_rows(count, seed)
    peer = ExactTree(max_depth=depth).fit(values, label).predict(values) if depth else label.mean()
    np.testing.assert_allclose(grown([(values, label)], depth, 512).predict(values, depth), peer)


def test_a_label_far_from_zero_gives_the_same_splits():
    values, label = mixed_rows(2000, 0)
    near, far = (grown([(values, label + offset)], 4, 32) for offset in (0, 1e9))
    np.testing.assert_array_equal(far.threshold, near.threshold)


def test_constant_features_or_labels_give_one_leaf():
    values, label = mixed_rows(100, 0)
    assert grown([(0 * values, label)], 5, 32).value == pytest.approx([label.mean()])
    assert grown([(values, np.full(100, 0.1))], 5, 32).value == pytest.approx([0.1])


def test_past_the_memory_budget_mllib_grows_the_same_model(workspace):
    table, found = linear_rows(40_000), []
    for memory_mb in (1024, 0.01):
        grid = {"families": {"tree": {"maxDepth": [2, 5], "maxBins": 16}}, "memory_mb": memory_mb}
        run = run_rows(workspace, table, "select", train=grid)
        predicted = pipeline_of(run).predict(pa.Table.from_pandas(split_rows(run)))["prediction"]
        found.append(
            [*predicted.to_numpy(), *result_of(run, "select")["leaderboard"][1]["fold_rmse"]]
        )
    np.testing.assert_allclose(*found, atol=1e-9)
