import numpy as np
import pyarrow as pa
import pytest
from pyspark.ml.linalg import Vectors
from pyspark.ml.regression import (
    DecisionTreeRegressor,
    GeneralizedLinearRegression,
    LinearRegression,
)
from pyspark.mllib.regression import LabeledPoint, LinearRegressionWithSGD
from tests.regression import frame_of, linear_rows, pipeline_of, result_of, run_rows, split_rows
from upath import UPath

from emberfit.features.moments import Moments
from emberfit.features.selector import FeatureSelector
from emberfit.models.families import elastic_net, gradient_descent
from emberfit.models.mllib import export_tree
from emberfit.models.tree.model import Trees

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(300, 5)) @ RANDOM.normal(size=(5, 5)) * [1, 0.5, 0.1, 1, 0.3] + 0.4
Y = X @ [2, -1, 0, 0.1, 3] + 4 + RANDOM.normal(size=300)
MOMENTS = Moments.of(np.column_stack([X, Y]))
ALL = FeatureSelector(names=list("abcde"), indexes=np.empty(0), columns=np.arange(5))


def vectors(spark, values, label):
    rows = [(Vectors.dense(x), float(y)) for x, y in zip(values, label, strict=True)]
    return spark.createDataFrame(rows, ["features", "label"]).coalesce(1).cache()


@pytest.fixture(scope="module")
def rows(spark):
    return vectors(spark, X, Y)


def predictions(fitted, rows):
    return [row.prediction for row in fitted.transform(rows).select("prediction").collect()]


@pytest.mark.parametrize(
    ("penalty", "l1_share", "intercept"),
    [(0, 0, True), (0.7, 0, True), (0.2, 1, True), (0.5, 0.4, True), (0.5, 0.4, False)],
)
def test_elastic_net(rows, penalty, l1_share, intercept):
    params = {"regParam": penalty, "elasticNetParam": l1_share, "fitIntercept": intercept}
    peer = LinearRegression(**params, tol=1e-14, maxIter=2000).fit(rows)
    (ours,) = elastic_net.solve(MOMENTS, [params])
    np.testing.assert_allclose(ours, peer.coefficients, atol=1e-5)


@pytest.mark.filterwarnings("ignore:Deprecated in 2.0.0")
@pytest.mark.parametrize("intercept", [False, True])
def test_gradient_descent(spark, intercept):
    x, y = (X - X.mean(axis=0), Y - Y.mean()) if intercept else (X, Y)
    points = spark.sparkContext.parallelize(list(map(LabeledPoint, y, x)), 1)
    peer = LinearRegressionWithSGD.train(
        points, iterations=12, step=0.1, regParam=0.3, regType="l2", convergenceTol=0.0
    )
    params = {"step": 0.1, "iterations": 12, "regParam": 0.3, "fitIntercept": intercept}
    np.testing.assert_allclose(
        gradient_descent.solve(MOMENTS, [params])[0], peer.weights, atol=1e-10
    )


def test_collinear_and_constant_features_share_the_weight():
    values = np.column_stack([X[:, 0], X[:, 0], np.ones(300), 2 * X[:, 0]])
    np.testing.assert_allclose(elastic_net.solve(Moments.of(values), [{}])[0], [1, 1, 0], atol=1e-9)


def test_a_deep_tree_cut_short_is_the_shallow_tree(rows, tmp_path):
    tree = export_tree(DecisionTreeRegressor(maxDepth=6).fit(rows), UPath(tmp_path))
    for depth in (0, 3, 6):
        peer = predictions(DecisionTreeRegressor(maxDepth=depth).fit(rows), rows)
        np.testing.assert_allclose(Trees.of(ALL, [tree], [1], depth).predict(frame_of(X)), peer)


def test_glr_with_a_link_and_a_setting_that_fails(workspace, spark):
    table = linear_rows(2000)
    table["y"] = np.random.default_rng(1).poisson(np.exp(1 + table.a))
    grid = {"glr": {"family": ["poisson", "gamma", "gaussian"], "regParam": 0.01}}
    sections = {"split": {"folds": 0}, "features": {"scale": "none"}, "train": {"families": grid}}
    run = run_rows(workspace, table, "select", **sections)
    best, _, failed = result_of(run, "select")["leaderboard"]
    assert (best["params"]["family"], failed["params"]["family"]) == ("poisson", "gamma")
    assert "positive" in failed["failure"]

    seen = split_rows(run).query("subset != 'test'")
    rows = vectors(spark, seen[["a", "b", "c"]].to_numpy(), seen.y)
    peer = GeneralizedLinearRegression(family="poisson", regParam=0.01).fit(rows)
    ours = pipeline_of(run).predict(pa.Table.from_pandas(seen))["prediction"]
    np.testing.assert_allclose(ours, predictions(peer, rows), rtol=1e-6)
