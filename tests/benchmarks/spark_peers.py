"""Each command as a PySpark script with one JVM: `-m spark_peers HEAP COMMAND SOURCE FOLDER`."""

import json
import sys
import time

from pyspark.ml.feature import VectorAssembler
from pyspark.ml.regression import LinearRegressionModel
from pyspark.ml.stat import Correlation
from pyspark.sql import functions as F
from tests.benchmarks import cross_join, usual
from tests.benchmarks.local_peers import BANDWIDTH, POINTS


def inspect(spark, source, folder):
    spark.read.parquet(source).describe().collect()


def rank(spark, source, folder):
    """Pearson only: MLlib's Spearman sorts every value of every column."""
    rows = spark.read.parquet(source)
    joined = VectorAssembler(inputCols=rows.columns, outputCol="all").transform(rows)
    Correlation.corr(joined.select("all"), "all").head()


def fit(spark, source, folder):
    """Prints each task's seconds."""
    seconds = {}
    for name, task in usual.tasks("ridge").items():
        started = time.perf_counter()
        task(spark, source, folder)
        seconds[name] = time.perf_counter() - started
    print(json.dumps(seconds))


def score(spark, source, folder):
    rows, model = spark.read.parquet(source), LinearRegressionModel.load(f"{folder}/ridge")
    joined = VectorAssembler(inputCols=usual.inputs(rows), outputCol="features").transform(rows)
    model.transform(joined).drop("features").write.parquet(f"{folder}/scored", "overwrite")


def density(spark, source, folder):
    rows = spark.read.parquet(source).withColumnRenamed("y", "x")
    _by_point(rows).agg(F.avg("kernel") / BANDWIDTH).toArrow()


def smooth(spark, source, folder):
    rows = spark.read.parquet(source).withColumnRenamed("x0", "x")
    _by_point(rows).agg(
        F.try_divide(F.sum(F.col("kernel") * F.col("y")), F.sum("kernel"))
    ).toArrow()


def _by_point(rows):
    by = ["unit"] * ("unit" in rows.columns)
    return cross_join.weighed(rows, BANDWIDTH, POINTS).groupBy("point", *by)


if __name__ == "__main__":
    heap, command, *paths = sys.argv[1:]
    globals()[command](cross_join.session({"spark.driver.memory": heap}), *paths)
