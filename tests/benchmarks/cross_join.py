"""The usual Spark density, which joins every row to every grid point: `cross_join.py FILE H N`."""

import sys

from pyspark.sql import SparkSession
from pyspark.sql import functions as F


def grid(frame, points):
    low, high = frame.agg(F.min("x"), F.max("x")).first()
    return [low + (high - low) * at / (points - 1) for at in range(points)]


def weighed(frame, bandwidth, points):
    """Every row beside every `point`, with its `kernel` weight."""
    # Built in the JVM, so that no Python worker has to start.
    at = frame.sparkSession.range(1).select(F.explode(F.lit(grid(frame, points))).alias("point"))
    u = (F.col("point") - F.col("x")) / bandwidth
    kernel = F.when(F.abs(u) <= 1, 0.75 * (1 - u * u)).otherwise(0.0)
    return frame.crossJoin(F.broadcast(at)).withColumn("kernel", kernel)


def density(spark, path, bandwidth, points):
    rows = weighed(spark.read.parquet(str(path)), bandwidth, points)
    means = rows.groupBy("point").agg(F.avg("kernel") / bandwidth)
    return [value for _, value in sorted(means.collect())]


def session(settings):
    local = {
        "spark.driver.bindAddress": "127.0.0.1",
        "spark.driver.host": "127.0.0.1",
        "spark.sql.shuffle.partitions": "8",
        "spark.ui.enabled": "false",
    }
    return SparkSession.builder.master("local[*]").config(map=local | settings).getOrCreate()


if __name__ == "__main__":
    print(density(session({}), sys.argv[1], float(sys.argv[2]), int(sys.argv[3])))
