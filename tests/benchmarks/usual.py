"""The regression pipeline as it is usually written: MLlib, GX's defaults and Parquet between.

Each function is one task, and `spark-submit usual.py TASK SOURCE FOLDER` runs it in its own JVM.
Data that is fitted more than once is cached, and CrossValidator uses both cores.
"""

import sys
from functools import partial

from pyspark.ml import Pipeline
from pyspark.ml.evaluation import RegressionEvaluator
from pyspark.ml.feature import StandardScaler, VectorAssembler
from pyspark.ml.regression import (
    DecisionTreeRegressor,
    GeneralizedLinearRegression,
    LinearRegression,
    LinearRegressionModel,
)
from pyspark.ml.stat import Correlation
from pyspark.ml.tuning import CrossValidator, ParamGridBuilder, TrainValidationSplit
from pyspark.sql import SparkSession

GRIDS = {
    "elastic_net": {"regParam": [0.001, 0.01, 0.1, 1.0], "elasticNetParam": [0.1, 0.5, 1.0]},
    "glr": {"regParam": [0.0, 0.5, 1.0, 10.0, 30.0, 50.0]},
    "tree": {"maxDepth": [4, 6, 8, 10], "maxBins": [32]},
    "ridge": {"regParam": [0.001, 0.1, 1.0]},
}
LEARNERS = {
    "elastic_net": LinearRegression,
    "glr": GeneralizedLinearRegression,
    "tree": partial(DecisionTreeRegressor, seed=0),
    "ridge": LinearRegression,
}
SUBSETS = ("train", "validation", "test")
SETTINGS = {"spark.driver.memory": "2g", "spark.sql.shuffle.partitions": "8"}


def ingest(spark, source, folder):
    spark.read.parquet(source).write.parquet(f"{folder}/rows", "overwrite")


def validate(spark, source, folder):
    import great_expectations as gx

    context = gx.get_context(mode="ephemeral")
    context.variables.progress_bars = {"globally": False}
    asset = context.data_sources.add_spark("spark").add_dataframe_asset("rows")
    rows = {"dataframe": spark.read.parquet(f"{folder}/rows")}
    checks = [
        gx.expectations.ExpectTableRowCountToBeBetween(min_value=1),
        gx.expectations.ExpectColumnValuesToNotBeNull(column="y"),
    ]
    batch = asset.add_batch_definition_whole_dataframe("all").get_batch(rows)
    assert batch.validate(gx.ExpectationSuite("checks", checks)).success
    rows["dataframe"].unpersist()


def split(spark, source, folder):
    parts = spark.read.parquet(f"{folder}/rows").randomSplit([0.8, 0.1, 0.1], seed=0)
    for side, rows in zip(SUBSETS, parts, strict=True):
        rows.write.parquet(f"{folder}/{side}", "overwrite")


def features(spark, source, folder):
    train = spark.read.parquet(f"{folder}/train")
    steps = [
        VectorAssembler(inputCols=inputs(train), outputCol="raw"),
        StandardScaler(inputCol="raw", outputCol="features", withMean=True),
    ]
    fitted = Pipeline(stages=steps).fit(train)
    for side in SUBSETS:
        rows = fitted.transform(spark.read.parquet(f"{folder}/{side}"))
        rows.selectExpr("features", "y AS label").write.parquet(f"{folder}/{side}-x", "overwrite")


def rank(spark, source, folder):
    """Pearson only: MLlib's Spearman sorts every value of every column."""
    train = spark.read.parquet(f"{folder}/train")
    joined = VectorAssembler(inputCols=[*inputs(train), "y"], outputCol="all").transform(train)
    Correlation.corr(joined.select("all"), "all").head()


def train(family, spark, source, folder):
    """Ridge is searched on one validation set, and the others on three folds."""
    rows = spark.read.parquet(f"{folder}/train-x")
    if family == "ridge":
        tuner = TrainValidationSplit(**search(family), trainRatio=8 / 9)
    else:
        tuner = CrossValidator(**search(family), numFolds=3)
    tuner.fit(rows).bestModel.write().overwrite().save(f"{folder}/{family}")


def evaluate(family, spark, source, folder):
    model = LinearRegressionModel.load(f"{folder}/{family}")
    for side in SUBSETS:
        rows = model.transform(spark.read.parquet(f"{folder}/{side}-x"))
        rows.select("label", "prediction").write.parquet(f"{folder}/{side}-y", "overwrite")
        RegressionEvaluator().evaluate(spark.read.parquet(f"{folder}/{side}-y"))


def search(family):
    learner, grid = LEARNERS[family](), ParamGridBuilder()
    for name, values in GRIDS[family].items():
        grid.addGrid(learner.getParam(name), values)
    return {
        "estimator": learner,
        "estimatorParamMaps": grid.build(),
        "evaluator": RegressionEvaluator(),
        "parallelism": 2,
    }


def tasks(*families):
    """By the names of emberfit's tasks. The first family, a linear one, is evaluated."""
    return {
        **{task.__name__: task for task in (ingest, validate, split, features, rank)},
        **{f"train_{family}": partial(train, family) for family in families},
        "evaluate": partial(evaluate, families[0]),
    }


def inputs(rows):
    return [name for name in rows.columns if name not in ("y", "unit")]


if __name__ == "__main__":
    tasks(*GRIDS)[sys.argv[1]](SparkSession.builder.getOrCreate(), *sys.argv[2:])
