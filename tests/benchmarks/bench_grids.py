"""Grid search with three folds and a refit: ours on local threads, MLlib's on warm Spark.

Everyone starts from the split stage's rows, as Parquet for the peers, and uses the same folds.
"""

import numpy as np
import pyarrow.parquet as pq
from pyspark.ml.feature import VectorAssembler
from pyspark.ml.tuning import CrossValidator
from pyspark.sql import functions as F
from sklearn.linear_model import ElasticNetCV
from sklearn.model_selection import PredefinedSplit
from tests.benchmarks import inputs, usual
from tests.benchmarks.harness import Row, measure, scan, warm_spark, workspace
from tests.regression import result_of, run_spec

from emberfit.dataset.partitions import partition_path, read_partition, write_partition
from emberfit.dataset.plan import BLOCKS, SEGMENT
from emberfit.features.moments import pooled
from emberfit.features.selector import fit_selector
from emberfit.models.cross_validation import CrossValidation
from emberfit.models.search import leaderboard_entry, refit, search
from emberfit.results.regression import SplitResult
from emberfit.spec.load import parse_spec
from emberfit.stages import features


def rows():
    spark, source = warm_spark(), inputs.songs_sized()
    spec = {
        "name": "grids",
        "data": {"train": str(source), "target": "y"},
        "split": {"folds": 3, "validation": 0, "test": 1e-5},
        "features": {"scale": "none"},  # the very values that the peers get
        "train": {"families": {name: usual.GRIDS[name] for name in ("elastic_net", "tree")}},
    }
    run = run_spec(workspace(), parse_spec(spec), "split")
    (run.folder / "peers").mkdir()
    for at, rows in enumerate(map(read_partition, run.partitions("split", "rows"))):
        write_partition(partition_path(run.folder / "peers", at), rows)
    bare = scan(spark, run.folder / "peers")

    ours = measure(lambda: our_search(run, "elastic_net"), 3)
    peers = {
        "ElasticNetCV": measure(lambda: scikit_learn(run), 3),
        "CrossValidator": measure(lambda: cross_validator(run, "elastic_net")),
    }
    yield Row("Elastic net, 12 settings × 3 folds, 515,345 × 90", ours, peers, bare)

    found = {}
    ours = measure(lambda: found.update(ours=our_search(run, "tree")), 2)
    peer = measure(lambda: found.update(peer=cross_validator(run, "tree")))
    yield Row("Trees, depths 4, 6, 8, 10 × 3 folds", ours, {"CrossValidator": peer}, bare)
    # Each takes its thresholds from a sample of its own.
    np.testing.assert_allclose(found["ours"], found["peer"], rtol=0.01)


def our_search(run, family):
    """What the features, rank, train and refit stages do for a family, less the ranking."""
    spec, data = run.spec, features._fitter(run, run.read(SplitResult).plan).fit()
    plan, moments = data.plan, data.moments(run.executor)
    *selectors, final = (
        fit_selector(data.features, pooled(moments, fold.train), spec)
        for fold in [*plan.folds(), plan.final()]
    )
    cv = CrossValidation(
        run.executor, spec, data, moments, plan.folds(), selectors, final, run.folder
    )
    trials = search(cv, family)
    refit(cv.final(), family, trials[0].params)
    return sorted(np.mean(leaderboard_entry(cv, family, own)["fold_rmse"]) for own in trials)


def cross_validator(run, family):
    rows = warm_spark().read.parquet(str(run.folder / "peers"))
    rows = VectorAssembler(
        inputCols=list(result_of(run, "split")["inputs"]), outputCol="features"
    ).transform(rows)
    fold = (F.col(SEGMENT) / (2 * BLOCKS)).cast("int").alias("fold")
    rows = rows.select("features", F.col("y").alias("label"), fold).where("fold < 3").cache()
    fitted = CrossValidator(**usual.search(family), numFolds=3, foldCol="fold").fit(rows)
    rows.unpersist()
    return sorted(fitted.avgMetrics)


def scikit_learn(run):
    names, grid = list(result_of(run, "split")["inputs"]), usual.GRIDS["elastic_net"]
    table = pq.read_table(str(run.folder / "peers"), columns=[*names, "y", SEGMENT])
    fold = table[SEGMENT].to_numpy() // (2 * BLOCKS)
    ElasticNetCV(
        alphas=grid["regParam"],
        l1_ratio=grid["elasticNetParam"],
        cv=PredefinedSplit(np.where(fold < 3, fold, -1)),
        precompute=True,
        n_jobs=-1,
    ).fit(table.select(names).to_pandas().to_numpy(), table["y"].to_numpy())
