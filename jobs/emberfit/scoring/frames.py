"""Applying a function on Arrow tables to every row of a Spark DataFrame."""

import math
from collections.abc import Callable, Iterable, Iterator

import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from pyspark.sql.types import StructType

ROWS_PER_GROUP = 50_000
"""Units share tables of about this size: a call for each would cost more than its work."""


def map_tables(
    frame: DataFrame,
    work: Callable[[pa.Table], pa.Table],
    schema: StructType | str,
    unit: str | None = None,
    rows: int = 0,
) -> DataFrame:
    """With a unit, each table holds all rows of its units. `rows` is about how many there are."""
    names = frame.columns
    plain = frame.toDF(*(f"c{at}" for at in range(len(names))))  # PySpark misreads dots in these

    def of_table(table: pa.Table) -> pa.Table:
        return work(table.select(range(len(names))).rename_columns(names))

    def of_batches(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        for batch in batches:
            yield from of_table(pa.table(batch)).to_batches()

    if unit is None:
        return plain.mapInArrow(of_batches, schema)
    groups = max(2, math.ceil(rows / ROWS_PER_GROUP))
    group = F.pmod(F.xxhash64(f"c{names.index(unit)}"), F.lit(groups))
    # Spark would merge small partitions into one task, blind to what a row costs in Python.
    spread = plain.withColumn("group", group).repartition(2 * groups, "group")
    return spread.groupBy("group").applyInArrow(of_table, schema)
