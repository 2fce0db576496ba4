"""Kernel estimates against MLlib, a cross join, statsmodels and KDEpy."""

import tracemalloc

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from pyspark.mllib.stat import KernelDensity
from pyspark.sql import functions as F
from statsmodels.nonparametric.kernel_regression import KernelReg
from tests.benchmarks import cross_join, harness
from tests.benchmarks.harness import Row, generated, measure, scaled

from emberfit.execution.spark.executor import SparkExecutor
from emberfit.kernels.crossvalidation import cross_validated
from emberfit.kernels.estimate import estimate_density, estimate_regression
from emberfit.kernels.observations import describe_curves
from emberfit.kernels.shapes import KERNELS
from emberfit.kernels.sketching import sketch_curves
from emberfit.kernels.table import InputTable
from emberfit.spec.load import parse_spec
from emberfit.stages.opening import parquet_in_place

ROWS, POINTS, H = scaled(20_000_000), 128, 0.8

KDEPY_SCRIPT = """
import sys
import pyarrow.parquet as pq
from KDEpy import FFTKDE
from matplotlib.figure import Figure

x = pq.read_table(sys.argv[1])["x"].to_numpy()
figure = Figure()
figure.add_subplot().plot(*FFTKDE("epa", bw=float(sys.argv[2]) / 5**0.5).fit(x).evaluate(128))
figure.savefig(sys.argv[3])
"""


def rows():
    yield from _cold()  # first, while no JVM of this process competes with them
    spark = harness.warm_spark()
    yield from _densities(spark)
    yield from _search(spark)
    yield _many_curves(spark)
    yield from _driver_memory(spark)


def _normal(count):
    def write(path):
        pq.write_table(pa.table({"x": np.random.default_rng(0).normal(2, 3, count)}), path)

    return generated(f"normal-{count}.parquet", write)


def _open(spark, path, kind, **settings):
    named = {"columns": "x"} if kind == "density" else {"x": "x", "y": "y"}
    values = {"name": "bench", "kind": kind, "data": {"train": str(path)}}
    spec = parse_spec(values | named | settings)
    items, fields, _ = parquet_in_place(spec)
    executor = SparkExecutor(harness.workspace(), spark)
    return InputTable(spec, executor, items, {name: name for name in fields}, set()), spec


def _estimate(spark, path, kind="density", **settings):
    """All passes, from opening the file to the finished curves."""
    estimator = estimate_density if kind == "density" else estimate_regression
    return estimator(*_open(spark, path, kind, **settings)).curves


def _densities(spark):
    path = _normal(ROWS)

    def ours(**settings):
        return measure(lambda: _estimate(spark, path, **settings), 5)

    def mllib():
        # The RDD stays in the JVM, as in Scala: Python's wrapper would pickle every row.
        frame, jvm = spark.read.parquet(str(path)), spark._jvm
        doubles = getattr(frame._jdf, "as")(jvm.org.apache.spark.sql.Encoders.DOUBLE()).javaRDD()
        estimator = jvm.org.apache.spark.mllib.stat.KernelDensity().setBandwidth(H)
        points = spark.sparkContext._gateway.new_array(jvm.double, POINTS)
        for at, point in enumerate(cross_join.grid(frame, POINTS)):
            points[at] = point
        return list(estimator.setSample(doubles).estimate(points))

    def joined():
        return cross_join.density(spark, path, H, POINTS)

    def mllib_from_python():
        frame, estimator = spark.read.parquet(str(path)), KernelDensity()
        estimator.setSample(frame.rdd.map(lambda row: row.x))
        estimator.setBandwidth(H)
        return estimator.estimate(cross_join.grid(frame, POINTS))

    given = {"bandwidth": H, "grid": POINTS}
    np.testing.assert_allclose(_estimate(spark, path, **given)[0].points["y"], joined(), atol=1e-10)
    scan = measure(lambda: spark.read.parquet(str(path)).agg(F.sum("x")).collect(), 5)
    in_jvm = {"MLlib KernelDensity in the JVM": measure(mllib)}
    peers = in_jvm | {"from Python": measure(mllib_from_python), "cross join": measure(joined)}
    name, usual = f"Density, {ROWS:,} rows", ours(**given)
    yield Row(f"{name}, {POINTS} points", usual, peers, scan)
    yield Row(f"{name}, 4,096 points", ours(bandwidth=H, grid=4096), {"128 points": usual}, scan)
    yield Row(f"{name}, Gaussian kernel", ours(**given, kernel="gaussian"), in_jvm, scan)
    random = {"points": POINTS, "spacing": "random"}
    yield Row(f"{name}, {POINTS} random points", ours(bandwidth=H, grid=random), scan=scan)
    yield Row(f"{name}, default bandwidth and grid", ours(), scan=scan)


def _search(spark):
    count, rng = scaled(10_000), np.random.default_rng(0)
    x = rng.random(count)
    y = np.sin(x / (0.05 * np.pi)) + rng.normal(0, 0.1, count)
    path = generated("sine.parquet", lambda path: pq.write_table(pa.table({"x": x, "y": y}), path))

    def search():
        table, _ = _open(spark, path, "smooth")
        (sketch,) = sketch_curves(table, describe_curves(table))
        return cross_validated(sketch, KERNELS["gaussian"], degree=0)

    with_fit = measure(lambda: _estimate(spark, path, "smooth", kernel="gaussian"), 5)
    peer = measure(lambda: KernelReg(y, x, var_type="c", reg_type="lc", bw="cv_ls", rng=0))
    peers = {"statsmodels KernelReg's search": peer}
    yield Row(f"Bandwidth search, {count:,} rows", measure(search, 5), peers)
    yield Row("The same, then the fits and bands", with_fit, peers)


def _many_curves(spark):
    count, rng = scaled(2_000_000), np.random.default_rng(0)

    def write(path):
        table = pa.table({"x": rng.normal(size=count), "unit": np.arange(count) // 200})
        pq.write_table(table, path)

    path = generated("units.parquet", write)
    ours = measure(lambda: _estimate(spark, path, by="unit"))
    return Row(f"Default densities of {count // 200:,} groups of 200 rows", ours)


def _driver_memory(spark):
    """What Python and NumPy allocate for the default density."""
    for count in (ROWS // 10, ROWS):
        path = _normal(count)
        tracemalloc.start()
        cost = measure(lambda path=path: _estimate(spark, path))
        cost.megabytes = tracemalloc.get_traced_memory()[1] / 1e6
        tracemalloc.stop()
        yield Row(f"Driver's Python memory alone, {count:,} rows (traced, so slower)", cost)


def _cold():
    path = _normal(ROWS)
    command = ("density", path, "--column", "x", "--bandwidth", H, "--grid", POINTS)
    picture = path.with_name("kdepy.svg")
    peers = {
        "cross-join script": measure(lambda: harness.python(cross_join.__file__, path, H, POINTS)),
        "KDEpy script": measure(lambda: harness.python("-c", KDEPY_SCRIPT, path, H, picture), 3),
    }
    for options in ((), ("--spark", "local[*]")):
        ours = measure(lambda options=options: harness.emberfit(*command, *options), 3)
        name = " ".join(["emberfit density", *options])
        yield Row(f"`{name}`, cold, {ROWS:,} rows", ours, peers)
