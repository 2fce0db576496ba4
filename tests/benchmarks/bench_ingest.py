"""Ingest against Spark's own read and write, which is told the schema and checks nothing."""

import shutil

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from pyarrow import csv
from tests.benchmarks.harness import FOLDER, Row, generated, measure, scaled, warm_spark, workspace
from tests.regression import result_of

from emberfit.spec.load import parse_spec
from emberfit.stages.runner import run_task
from emberfit.stages.start import start_run

_BATCH = 100_000


def _mixed(random, first, rows):
    """About 125 bytes a row as text."""
    return {
        "id": np.arange(first, first + rows),
        "day": pa.array(random.integers(18_000, 20_000, rows, np.int32)).cast(pa.date32()),
        "site": random.choice(["north", "south", "east", "west"], rows),
        "count": random.poisson(40, rows),
        **{f"x{i}": random.normal(100, 30, rows).round(5) for i in range(9)},
        "y": random.normal(size=rows).round(5),
    }


def _wide(random, first, rows):
    return {
        name: random.normal(size=rows).round(5) for name in ["y", *map("x{}".format, range(999))]
    }


def _write(path, columns, rows):
    random = np.random.default_rng(0)
    schema = pa.table(columns(random, 0, 1)).schema
    step = _BATCH * 10 // len(schema)
    plain = csv.WriteOptions(quoting_style="none")
    is_text = path.suffix == ".csv"
    with (
        csv.CSVWriter(path, schema, write_options=plain)
        if is_text
        else pq.ParquetWriter(path, schema)
    ) as file:
        for first in range(0, rows, step):
            file.write_table(pa.table(columns(random, first, min(step, rows - first))))


def _compare(label, name, columns, rows):
    spark = warm_spark()
    path = generated(name, lambda draft: _write(draft, columns, rows))
    spec = parse_spec({"name": "ingest", "data": {"train": str(path), "target": "y"}})
    kinds = {"int64": "long", "date32[day]": "date"}
    fields = pa.table(columns(np.random.default_rng(0), 0, 1)).schema
    schema = ", ".join(f"{f.name} {kinds.get(str(f.type), f.type)}" for f in fields)

    def ours():
        run = start_run(workspace(), spec)
        run_task(run, "ingest")
        assert result_of(run, "ingest")["rows"]["kept"] == rows
        shutil.rmtree(run.folder)

    def read():
        reader = spark.read.schema(schema)
        return (
            reader.csv(str(path), header=True)
            if path.suffix == ".csv"
            else reader.parquet(str(path))
        )

    def peer():
        read().write.parquet(str(FOLDER / "copy"), mode="overwrite")
        shutil.rmtree(FOLDER / "copy")

    return Row(
        f"Ingest, {label}: {rows:,} × {len(fields):,}, {path.stat().st_size / 1e6:,.0f} MB",
        measure(ours, 2),
        {"Spark, read and write with a given schema": measure(peer, 2)},
        measure(lambda: read().write.format("noop").mode("overwrite").save(), 1),
    )


def rows():
    yield _compare("CSV", "ingest.csv", _mixed, scaled(8_000_000))
    # At 30,000 rows, Spark's own Parquet writer runs out of a 2 GB heap.
    yield _compare("wide CSV", "wide.csv", _wide, scaled(8_000))
    yield _compare("Parquet", "ingest.parquet", _mixed, scaled(8_000_000))
