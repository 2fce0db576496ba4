"""Tables as folders of Parquet files, which Spark tasks read and write directly."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from operator import add
from typing import IO, TYPE_CHECKING

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from upath import UPath

from emberfit.engine.tasks import flat_map_reduce
from emberfit.runs.files import whole_file
from emberfit.tables.columns import MICROS_PER_DAY

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

PART_VALUES = 4_000_000
"""About the most values that one task holds in memory."""


def list_parts(folder: UPath) -> list[str]:
    return sorted(str(path) for path in folder.iterdir() if path.name.endswith(".parquet"))


def parquet_reader(file: IO[bytes]) -> pq.ParquetFile:
    """Read it with `use_threads=False`, which keeps Arrow's threads away from the file.

    One of them that still holds a Python buffer when the process ends aborts it.
    """
    return pq.ParquetFile(file, pre_buffer=False, coerce_int96_timestamp_unit="us")


def read_part(part: str | UPath, columns: Sequence[str] | None = None) -> pa.Table:
    with UPath(part).open("rb") as file:
        table = parquet_reader(file).read(columns, use_threads=False)
    return table if columns is None else table.select(columns)


def read_schema(part: str) -> pa.Schema:
    with UPath(part).open("rb") as file:
        return pq.read_schema(file).remove_metadata()


def read_blocks(part: str, columns: Sequence[str] | None = None) -> Iterator[pa.Table]:
    """A file of any size, a bounded number of values at a time."""
    with UPath(part).open("rb") as file:
        parquet = parquet_reader(file)
        rows = PART_VALUES // len(columns or parquet.schema)
        yield from map(pa.table, parquet.iter_batches(rows, columns=columns, use_threads=False))


def read_row_groups(part: str) -> Iterator[pa.Table]:
    """As they were written, so that two files which were written in step are read in step."""
    with UPath(part).open("rb") as file:
        parquet = parquet_reader(file)
        for group in range(parquet.num_row_groups):
            yield parquet.read_row_group(group, use_threads=False)


def sample_rows(
    spark: SparkSession | None, parts: list[str], columns: list[str], share: float, seed: int
) -> pa.Table:
    """Each row with this chance. The table must not be empty."""

    def of_part(number: int) -> Iterator[list[pa.Table]]:
        random = np.random.default_rng([seed, number])
        for table in read_blocks(parts[number], columns):
            yield [table.take(np.flatnonzero(random.random(len(table)) < share))]

    return pa.concat_tables(flat_map_reduce(spark, of_part, add, range(len(parts))))


def part_path(folder: UPath, number: int) -> UPath:
    return folder / f"part-{number:07}.parquet"


@contextmanager
def part_writer(path: UPath, schema: pa.Schema) -> Iterator[pq.ParquetWriter]:
    """Whole or not at all, since Spark may run a task twice."""
    texts = [field.name for field in schema if pa.types.is_string(field.type)]
    path.parent.mkdir(parents=True, exist_ok=True)
    with (
        whole_file(path) as file,
        pq.ParquetWriter(file, schema, use_dictionary=texts, write_statistics=False) as writer,
    ):
        yield writer


def write_part(path: UPath, table: pa.Table) -> str:
    with part_writer(path, table.schema) as writer:
        writer.write_table(table)
    return str(path)


def numbers(column: pa.Array | pa.ChunkedArray, limit: float = np.inf) -> np.ndarray:
    """Floats, with NaN for what is missing or as large as `limit`. Dates are days since 1970."""
    if pa.types.is_temporal(column.type):
        micros = column.cast(pa.timestamp("us"), safe=False).cast(pa.int64())
        return numbers(micros) / MICROS_PER_DAY
    values = column.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
    far = np.abs(values) >= limit
    return np.where(far, np.nan, values) if far.any() else values
