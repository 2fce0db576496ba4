import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pyspark.ml.linalg import Vectors
from pyspark.ml.regression import DecisionTreeRegressor
from sklearn.tree import DecisionTreeRegressor as ExactTree
from tests.regression import linear_rows, pipeline_of, result_of, run_rows, split_rows
from upath import UPath

from emberfit.models.families import tree
from emberfit.models.mllib import export_tree
from emberfit.models.tree.growth import Binned, grow_tree


def mixed_rows(count, seed):
    """Continuous, mostly zero, few-valued, heavily repeated and constant features."""
    random = np.random.default_rng(seed)
    smooth, skewed, rounded = random.normal(size=(3, count))
    sparse, levels = np.maximum(random.normal(-1, 1, count), 0), random.integers(1, 5, count)
    values = np.column_stack([smooth, np.exp(skewed), sparse, levels, rounded.round(1), 0 * smooth])
    return values, np.sin(2 * smooth) * levels + 3 * sparse + skewed * rounded


def grown(values, label, depth, bins):
    batches = zip(np.array_split(values, 3), np.array_split(label, 3), strict=True)
    return grow_tree(Binned.of(batches, len(label), values, bins), depth)


@pytest.mark.parametrize(("count", "bins"), [(20, 32), (900, 8), (10_000, 32), (10_000, 300)])
def test_with_no_sample_the_tree_is_mllibs_node_for_node(spark, tmp_path, count, bins):
    values, label = mixed_rows(count, 0)
    rows = zip(map(Vectors.dense, values), label.tolist(), strict=True)
    rows = spark.createDataFrame(rows, ["features", "label"])
    depth = 4 if count > 20 else 1  # in tiny nodes splits tie, and MLlib's rounding chooses
    fitted = DecisionTreeRegressor(maxDepth=depth, maxBins=bins).fit(rows)
    peer, ours = export_tree(fitted, UPath(tmp_path)), grown(values, label, depth, bins)
    for name in ("feature", "threshold", "left", "right"):
        np.testing.assert_array_equal(getattr(ours, name), getattr(peer, name), name)
    np.testing.assert_allclose([ours.value, ours.gain], [peer.value, peer.gain], atol=1e-8)


@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.integers(2, 300), st.integers(0, 12), st.integers(0, 1000))
def test_with_a_bin_for_every_value_it_fits_as_scikit_learn_does(count, depth, seed):
    values, label = mixed_rows(count, seed)
    peer = ExactTree(max_depth=depth).fit(values, label).predict(values) if depth else label.mean()
    np.testing.assert_allclose(grown(values, label, depth, 512).predict(values, depth), peer)


def test_a_label_far_from_zero_gives_the_same_splits():
    values, label = mixed_rows(2000, 0)
    near, far = (grown(values, label + offset, 4, 32) for offset in (0, 1e9))
    np.testing.assert_array_equal(far.threshold, near.threshold)


def test_constant_features_or_labels_give_one_leaf():
    values, label = mixed_rows(100, 0)
    assert grown(0 * values, label, 5, 32).value == pytest.approx([label.mean()])
    assert grown(values, np.full(100, 0.1), 5, 32).value == pytest.approx([0.1])


def ours_and_mllibs(workspace, table):
    """The predictions, and every trial's errors, within the memory budget and past it."""
    for memory_mb in (1024, 0.01):
        grid = {"families": {"tree": {"maxDepth": [2, 5]}}, "memory_mb": memory_mb}
        run = run_rows(workspace, table, "select", train=grid, split={"folds": 0})
        predicted = pipeline_of(run).predict(pa.Table.from_pandas(split_rows(run)))["prediction"]
        yield predicted, [trial["rmse"] for trial in result_of(run, "select")["leaderboard"]]


def test_past_the_memory_budget_mllib_grows_the_same_model(workspace, spark):
    for ours, peer in zip(*ours_and_mllibs(workspace, linear_rows(10_000)), strict=True):
        np.testing.assert_allclose(ours, peer, atol=1e-9)


def test_thresholds_from_a_sample_are_as_good_as_mllibs(workspace, spark):
    (_, ours), (_, peer) = ours_and_mllibs(workspace, linear_rows(100_000))
    np.testing.assert_allclose(ours, peer, rtol=0.01)


def test_a_sample_of_sorted_rows_spans_them(workspace, monkeypatch):
    monkeypatch.setattr(tree, "sample_size", lambda rows, bins: 300)
    rows, grid = linear_rows(3000).sort_values("a"), {"families": {"tree": {"maxDepth": 6}}}
    run = run_rows(workspace, rows, "select", train=grid, split={"folds": 0})
    assert result_of(run, "select")["leaderboard"][0]["rmse"] < 1.5
