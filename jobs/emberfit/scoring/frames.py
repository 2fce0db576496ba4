"""Applying a function on Arrow tables to every row of a Spark DataFrame."""

import math
from collections.abc import Callable, Iterable, Iterator

import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from pyspark.sql.types import StructType

from emberfit.tables.expressions import column

ROWS_PER_GROUP = 50_000
"""Units share tables of about this size: a call for each would cost more than its work."""


def map_tables(
    frame: DataFrame,
    work: Callable[[pa.Table], pa.Table],
    schema: StructType | str,
    unit: str | None,
    rows: int,
) -> DataFrame:
    """With a unit, each table holds all rows of its units. `rows` is about how many there are."""
    if unit is None:

        def task(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
            for batch in batches:
                yield from work(pa.table(batch)).to_batches()

        return frame.mapInArrow(task, schema)
    groups = max(4, math.ceil(rows / ROWS_PER_GROUP))
    # Spark would merge small partitions into one task, blind to what a row costs in Python.
    spread = frame.withColumn("__group", F.pmod(F.xxhash64(column(unit)), F.lit(groups)))
    grouped = spread.repartition(groups, "__group").groupBy("__group")
    return grouped.applyInArrow(lambda table: work(table.drop_columns("__group")), schema)
