"""Tables as folders of Parquet files, which Spark tasks read and write directly."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import IO

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from upath import UPath

from emberfit.dataset.columns import MICROS_PER_DAY
from emberfit.storage.files import whole_file

PARTITION_VALUES = 4_000_000
"""About the most values that one task holds in memory."""


def list_partitions(folder: UPath) -> list[str]:
    return sorted(str(path) for path in folder.iterdir() if path.name.endswith(".parquet"))


def parquet_reader(file: IO[bytes]) -> pq.ParquetFile:
    """Read it with `use_threads=False`, which keeps Arrow's threads away from the file.

    One of them that still holds a Python buffer when the process ends aborts it.
    """
    return pq.ParquetFile(file, pre_buffer=False, coerce_int96_timestamp_unit="us")


def read_partition(partition: str | UPath, columns: Sequence[str] | None = None) -> pa.Table:
    with UPath(partition).open("rb") as file:
        table = parquet_reader(file).read(columns, use_threads=False)
    return table if columns is None else table.select(columns)


def read_schema(partition: str) -> pa.Schema:
    with UPath(partition).open("rb") as file:
        return pq.read_schema(file).remove_metadata()


def read_blocks(partition: str, columns: Sequence[str] | None = None) -> Iterator[pa.Table]:
    """A file of any size, a bounded number of values at a time."""
    with UPath(partition).open("rb") as file:
        parquet = parquet_reader(file)
        rows = PARTITION_VALUES // len(columns or parquet.schema)
        yield from map(pa.table, parquet.iter_batches(rows, columns=columns, use_threads=False))


def read_row_groups(partition: str) -> Iterator[pa.Table]:
    """As they were written, so that two files which were written in step are read in step."""
    with UPath(partition).open("rb") as file:
        parquet = parquet_reader(file)
        for group in range(parquet.num_row_groups):
            yield parquet.read_row_group(group, use_threads=False)


def partition_path(folder: UPath, number: int) -> UPath:
    return folder / f"part-{number:07}.parquet"


@contextmanager
def partition_writer(path: UPath, schema: pa.Schema) -> Iterator[pq.ParquetWriter]:
    """Whole or not at all, since Spark may run a task twice."""
    texts = [field.name for field in schema if pa.types.is_string(field.type)]
    path.parent.mkdir(parents=True, exist_ok=True)
    with (
        whole_file(path) as file,
        pq.ParquetWriter(file, schema, use_dictionary=texts, write_statistics=False) as writer,
    ):
        yield writer


def write_partition(path: UPath, table: pa.Table) -> str:
    with partition_writer(path, table.schema) as writer:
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
