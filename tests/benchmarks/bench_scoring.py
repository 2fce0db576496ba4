"""Validation against Great Expectations' default settings, and scoring against MLflow's UDF."""

import json

import great_expectations as gx
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from pyspark.sql import functions as F
from tests.benchmarks.harness import FOLDER, Row, generated, measure, scaled, warm_spark, workspace

from emberfit.registry.models import ModelRegistry
from emberfit.spec.load import parse_spec
from emberfit.stages.runner import discard, result, run_pipeline, run_task
from emberfit.stages.start import start_run
from emberfit.storage.files import remove

COLUMNS = [f"x{at}" for at in range(90)]


def _table(name, count):
    def write(path):
        values = np.random.default_rng(0).normal(size=(len(COLUMNS) + 1, count))
        values[-1] += values[:5].sum(axis=0)
        pq.write_table(pa.table(list(values), [*COLUMNS, "y"]), path, row_group_size=65_536)

    return str(generated(name, write))


def _stage(values, task):
    """The cost of one task, after ingest."""
    run = start_run(workspace(), parse_spec(values))
    run_task(run, "ingest")

    def work():
        discard(run, task)
        run_task(run, task)

    cost = measure(work, repeats=2)
    remove(run.folder)
    return cost


def _validation(path, count):
    limits = {"min_value": -10, "max_value": 10}
    rules = [gx.expectations.ExpectColumnValuesToBeBetween(column=c, **limits) for c in COLUMNS]
    context = gx.get_context(mode="ephemeral")
    context.variables.progress_bars = {"globally": False}
    suite, file = gx.ExpectationSuite("ranges", rules), FOLDER / "ranges.json"
    file.write_text(json.dumps(suite.to_json_dict()))
    asset = context.data_sources.add_spark("spark").add_dataframe_asset("rows")
    batches = asset.add_batch_definition_whole_dataframe("all")
    frame = warm_spark().read.parquet(path)

    def usual():
        assert batches.get_batch({"dataframe": frame}).validate(suite).success
        frame.unpersist()

    data = {"train": path, "target": "y"}
    return Row(
        f"validate, 90 range checks on {count:,} rows",
        _stage({"name": "checked", "data": data, "validate": {"suite": str(file)}}, "validate"),
        {"GX's default settings": measure(usual)},
        measure(lambda: frame.agg(*map(F.max, COLUMNS)).collect(), repeats=2),
    )


def _scoring(path, count):
    data = {"train": _table("scoring-train.parquet", 5000), "target": "y"}
    values = {"name": "scorer", "data": data, "train": {"families": {"ridge": None}}}
    number = result(run_pipeline(workspace(), parse_spec(values)))["registry"]["version"]
    registry, spark = ModelRegistry(workspace()), warm_spark()
    frame = spark.read.parquet(path)

    def write(rows):
        rows.write.mode("overwrite").parquet(str(FOLDER / "usual-scored"))

    from mlflow.pyfunc import spark_udf

    with registry.model_folder(registry.version("scorer", number)) as folder:
        udf = spark_udf(spark, str(folder), "prediction double, lower double, upper double")
        usual = measure(lambda: write(frame.withColumn("out", udf(F.struct(*COLUMNS)))), repeats=2)
    values = {"kind": "scoring", "name": "scored", "model": "scorer", "version": number}
    return Row(
        f"score, ridge on {count:,} × 90",
        _stage(values | {"data": {"train": path}}, "score"),
        {"mlflow.pyfunc.spark_udf": usual},
        measure(lambda: write(frame), repeats=2),
    )


def rows():
    warm_spark()  # first, or GX would start a Spark of its own
    count = scaled(515_345)
    path = _table("scoring.parquet", count)
    yield _validation(path, count)
    yield _scoring(path, count)
