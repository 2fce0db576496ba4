"""Tables as folders of files, which tasks read and write directly. This is their one reader.

Files are Parquet, but for rows that a run reads again and again: those are in Arrow's own format,
which maps into memory with no decoding.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import IO

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from upath import UPath

from emberfit.dataset.columns import MICROS_PER_DAY
from emberfit.storage.files import as_path, whole_file

PARTITION_VALUES = 4_000_000
"""About the most values that one task holds in memory."""
_DOUBLE = pa.float64()
PARQUET, ARROW = ".parquet", ".arrow"


def list_partitions(folder: UPath) -> list[str]:
    paths = as_path(folder).iterdir()
    return sorted(str(path) for path in paths if path.suffix in (PARQUET, ARROW))


def parquet_reader(file: IO[bytes], buffer_size: int = 0) -> pq.ParquetFile:
    """Read it with `use_threads=False`, which keeps Arrow's threads away from the file.

    One of them that still holds a Python buffer when the process ends aborts it.
    With no `buffer_size`, a row group's bytes are all read before its first batch.
    """
    return pq.ParquetFile(
        file, buffer_size=buffer_size, pre_buffer=False, coerce_int96_timestamp_unit="us"
    )


def read_partition(partition: str | UPath, columns: Sequence[str] | None = None) -> pa.Table:
    with _opened(partition) as file:
        if str(partition).endswith(ARROW):
            table = pa.ipc.open_file(file.read_buffer()).read_all()
        else:
            table = parquet_reader(file).read(columns, use_threads=False)
    return table if columns is None else table.select(columns)


def read_schema(partition: str) -> pa.Schema:
    with _opened(partition) as file:
        return pq.read_schema(file).remove_metadata()


def read_blocks(partition: str, columns: Sequence[str] | None = None) -> Iterator[pa.Table]:
    """A Parquet file of any size, a bounded number of values at a time."""
    with _opened(partition) as file:
        parquet = parquet_reader(file)
        rows = PARTITION_VALUES // len(columns or parquet.schema)
        yield from map(pa.table, parquet.iter_batches(rows, columns=columns, use_threads=False))


def read_row_groups(partition: str) -> Iterator[pa.Table]:
    """As they were written, so that two files which were written in step are read in step."""
    with _opened(partition) as file:
        parquet = parquet_reader(file)
        for group in range(parquet.num_row_groups):
            yield parquet.read_row_group(group, use_threads=False)


def _opened(partition: str | UPath) -> pa.NativeFile:
    path = as_path(partition)
    if not isinstance(path, Path):
        return pa.PythonFile(path.open("rb"))
    return pa.memory_map(str(path)) if path.suffix == ARROW else pa.OSFile(str(path))


def partition_path(folder: UPath, number: int, suffix: str = PARQUET) -> UPath:
    return folder / f"part-{number:07}{suffix}"


@contextmanager
def partition_writer(path: UPath, schema: pa.Schema) -> Iterator[pq.ParquetWriter]:
    """Whole or not at all, since Spark may run a task twice."""
    texts = [field.name for field in schema if pa.types.is_string(field.type)]
    # Doubles hardly shrink, and trying takes longer than writing them.
    codecs = {field.name: "none" if field.type == pa.float64() else "snappy" for field in schema}
    options = {"use_dictionary": texts, "compression": codecs, "write_statistics": False}
    writer = pa.ipc.new_file if path.suffix == ARROW else partial(pq.ParquetWriter, **options)
    as_path(path).parent.mkdir(parents=True, exist_ok=True)
    with whole_file(path) as file, writer(file, schema) as opened:
        yield opened


def write_partition(path: UPath, table: pa.Table) -> str:
    with partition_writer(path, table.schema) as writer:
        writer.write_table(table)
    return str(path)


def numbers(column: pa.Array | pa.ChunkedArray, limit: float = np.inf) -> np.ndarray:
    """Floats, with NaN for what is missing or as large as `limit`. Dates are days since 1970."""
    if column.type != _DOUBLE:
        if pa.types.is_temporal(column.type):
            micros = column.cast(pa.timestamp("us"), safe=False).cast(pa.int64())
            return numbers(micros) / MICROS_PER_DAY
        column = column.cast(_DOUBLE, safe=False)
    return _within(column.to_numpy(zero_copy_only=False), limit)


def ticks(column: pa.ChunkedArray) -> np.ndarray:
    """Floats. Dates are microseconds, which a double holds exactly, as it does not days."""
    if pa.types.is_temporal(column.type):
        column = column.cast(pa.timestamp("us", "UTC")).cast(pa.int64())
    return column.cast(_DOUBLE, safe=False).to_numpy()


def matrix(table: pa.Table, names: Sequence[str], limits: Sequence[float]) -> np.ndarray:
    """`numbers` for many columns at once: rows × columns, with each column's values together."""
    columns = table.select(names)
    if not (names and len(table)):
        return np.empty((len(table), len(names)), order="F")
    for at, kind in enumerate(columns.schema.types):
        if kind != _DOUBLE:
            columns = columns.set_column(at, "", pa.array(numbers(columns[at])))
    (batch,) = columns.combine_chunks().to_batches()
    return _within(batch.to_tensor(null_to_nan=True, row_major=False).to_numpy(), np.array(limits))


def _within(values: np.ndarray, limit: float | np.ndarray) -> np.ndarray:
    low, high = (end.reduce(values, initial=0) for end in (np.fmin, np.fmax))
    is_within = np.all(np.maximum(-low, high) < limit)
    return values if is_within else np.where(np.abs(values) >= limit, np.nan, values)
