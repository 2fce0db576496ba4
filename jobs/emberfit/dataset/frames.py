"""Folders of Parquet as Spark DataFrames, and back.

On an object store Python's tasks read and write them, so Spark needs no connector and no login.
"""

from collections.abc import Iterable, Iterator
from itertools import chain

import pyarrow as pa
from pyspark import TaskContext
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql.pandas.types import from_arrow_schema, to_arrow_schema
from upath import UPath

from emberfit.dataset.partitions import (
    list_partitions,
    partition_path,
    partition_writer,
    read_blocks,
    read_schema,
    write_partition,
)
from emberfit.execution.spark.executor import SparkExecutor
from emberfit.execution.spark.storage import read_parquet, spark_path
from emberfit.storage.objects import ObjectPath


def column(name: str) -> Column:
    """A user's column, whose name may hold any character."""
    return F.col("`" + name.replace("`", "``") + "`")


def read_frame(executor: SparkExecutor, folder: UPath) -> DataFrame:
    if not isinstance(folder, ObjectPath):
        return read_parquet(executor.session, folder)
    partitions = list_partitions(folder)
    schema = from_arrow_schema(read_schema(partitions[0]), prefer_timestamp_ntz=True)
    return executor.frame(_batches, partitions, schema)


def write_frame(rows: DataFrame, folder: UPath) -> None:
    """To a new folder, which gets at least one file."""
    if not isinstance(folder, ObjectPath):
        rows.write.parquet(spark_path(folder))
        return

    names = rows.columns

    def write(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        task, rest = TaskContext.get(), (batch.rename_columns(names) for batch in batches)
        if task and (first := next(rest, None)) is not None:
            with partition_writer(partition_path(folder, task.partitionId()), first.schema) as file:
                for batch in chain([first], rest):
                    file.write_batch(batch)
        yield from ()

    numbered = rows.toDF(*(f"c{at}" for at in range(len(names))))  # mapInArrow misreads `a.b`
    numbered.mapInArrow(write, "none int").collect()
    if not list_partitions(folder):
        write_partition(partition_path(folder, 0), to_arrow_schema(rows.schema).empty_table())


def _batches(partition: str) -> Iterator[pa.RecordBatch]:
    for block in read_blocks(partition):
        yield from block.to_batches()
