"""Kernel estimates against a KDEpy script, MLlib and a cross join."""

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from pyspark.sql import functions as F
from tests.benchmarks import cross_join, harness
from tests.benchmarks.harness import Row, generated, measure, scaled

from emberfit.execution.spark.executor import SparkExecutor
from emberfit.kernels.estimate import estimate_density, estimate_regression
from emberfit.spec.load import parse_spec
from emberfit.stages.opening import parquet_in_place

ROWS, GROUPED_ROWS, POINTS, H = scaled(20_000_000), scaled(1_000_000), 128, 0.8
LONG, GROUPED = f"{ROWS:,} rows", f"{GROUPED_ROWS:,} rows in {GROUPED_ROWS // 100:,} groups"
GIVEN = {"bandwidth": H, "grid": POINTS}

KDEPY_SCRIPT = f"""
import sys
import matplotlib.pyplot as plt
import pandas as pd
from KDEpy import FFTKDE

rows = pd.read_parquet(sys.argv[1], columns=["x", *sys.argv[3:]])
groups = (x for _, x in rows.groupby(sys.argv[3]).x) if sys.argv[3:] else [rows.x]
curves = [FFTKDE("epa", bw={H} / 5**0.5).fit(x.to_numpy()).evaluate({POINTS}) for x in groups]
for curve in curves[:12]:
    plt.plot(*curve)
plt.savefig(sys.argv[2])
"""


def rows():
    # First, while no JVM of this process competes with them.
    yield from _cold(LONG, _long())
    yield from _cold(GROUPED, _grouped(), "unit")
    spark = harness.warm_spark()
    yield from _against_mllib(spark)
    yield from _against_the_cross_join(spark)


def _long():
    def write(path):
        pq.write_table(pa.table({"x": np.random.default_rng(0).normal(2, 3, ROWS)}), path)

    return generated(f"normal-{ROWS}.parquet", write)


def _grouped():
    def write(path):
        rng = np.random.default_rng(0)
        x, noise = rng.normal(size=(2, GROUPED_ROWS))
        unit = rng.integers(GROUPED_ROWS // 100, size=GROUPED_ROWS)
        table = pa.table({"x": x, "y": np.sin(x) + noise, "unit": unit})
        pq.write_table(table, path, row_group_size=GROUPED_ROWS // 8)  # so that Spark can split it

    return generated("grouped.parquet", write)


def _cold(name, path, *by):
    script = ("-c", KDEPY_SCRIPT, path, path.with_name("kdepy.png"), *by)
    peers = {"KDEpy script": measure(lambda: harness.python(*script), 3)}
    command = ("-m", "emberfit", "density", path, "--column=x", f"--bandwidth={H}")
    command += (f"--home={harness.workspace().home}", *(f"--by={column}" for column in by))
    for options in ((), (f"--grid={POINTS}", "--json")):
        ours = measure(lambda options=options: harness.python(*command, *options), 3)
        yield Row(f"`{' '.join(['density', *options])}`, cold, {name}", ours, peers)


def _estimate(spark, path, kind, **settings):
    """All passes, from opening the file to the finished curves."""
    named = {"columns": "x"} if kind == "density" else {"x": "x", "y": "y"}
    values = {"name": "bench", "kind": kind, "data": {"train": str(path)}}
    spec = parse_spec(values | named | settings)
    table = parquet_in_place(spec).table(spec, SparkExecutor(harness.workspace(), spark))
    return (estimate_density if kind == "density" else estimate_regression)(table, spec).curves


def _against_mllib(spark):
    def mllib():
        # The RDD stays in the JVM, as in Scala: Python's wrapper would pickle every row.
        frame, jvm = spark.read.parquet(str(path)), spark._jvm
        doubles = getattr(frame._jdf, "as")(jvm.org.apache.spark.sql.Encoders.DOUBLE()).javaRDD()
        estimator = jvm.org.apache.spark.mllib.stat.KernelDensity().setBandwidth(H)
        points = spark.sparkContext._gateway.new_array(jvm.double, POINTS)
        for at, point in enumerate(cross_join.grid(frame, POINTS)):
            points[at] = point
        return list(estimator.setSample(doubles).estimate(points))

    def ours(**settings):
        return measure(lambda: _estimate(spark, path, "density", **settings), 5)

    path = _long()
    found = _estimate(spark, path, "density", **GIVEN, kernel="gaussian").points["y"]
    np.testing.assert_allclose(found, mllib(), atol=1e-9)
    scan = measure(lambda: spark.read.parquet(str(path)).agg(F.sum("x")).collect(), 5)
    peers = {"MLlib KernelDensity in the JVM": measure(mllib)}
    yield Row(f"Density, warm Spark, {LONG}", ours(**GIVEN), peers, scan)
    yield Row(
        "The same with MLlib's Gaussian kernel", ours(**GIVEN, kernel="gaussian"), peers, scan
    )
    yield Row("The same with the default bandwidth and grid", ours(), scan=scan)


def _against_the_cross_join(spark):
    path, weight = _grouped(), F.col("kernel")
    sums = {
        "density": F.avg(weight) / H,
        "smooth": F.try_divide(F.sum(weight * F.col("y")), F.sum(weight)),
    }
    for kind, value in sums.items():

        def joined(value=value):
            weighed = cross_join.weighed(spark.read.parquet(str(path)), H, POINTS)
            return weighed.groupBy("unit", "point").agg(value).toArrow()

        ours = measure(lambda kind=kind: _estimate(spark, path, kind, by="unit", **GIVEN), 3)
        peers = {"cross join": measure(joined, 2)}
        yield Row(f"{kind.capitalize()}, warm Spark, {GROUPED}", ours, peers)
        default = measure(lambda kind=kind: _estimate(spark, path, kind, by="unit"))
        yield Row("The same with a bandwidth chosen for each group", default)
