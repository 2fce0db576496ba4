"""Writing one Parquet file of a part, and profiling its rows on the way."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Self

import pyarrow as pa
import pyarrow.parquet as pq
from upath import UPath

from emberfit.dataset.columns import ADDED
from emberfit.dataset.partitions import partition_path, partition_writer
from emberfit.ingest.profile import Statistics


@dataclass
class Written:
    rows: int = 0
    columns: dict[str, Statistics] = field(default_factory=dict)

    def add(self, other: Self) -> Self:
        self.rows += other.rows
        for name, statistics in other.columns.items():
            self.columns.setdefault(name, Statistics()).add(statistics)
        return self


@dataclass
class Writer:
    file: pq.ParquetWriter
    written: Written = field(default_factory=Written)

    def write(self, table: pa.Table) -> None:
        if len(table):
            self.file.write_table(table)
        names = [name for name in table.column_names if name not in ADDED]
        columns = {name: Statistics.of(table[name].combine_chunks()) for name in names}
        self.written.add(Written(len(table), columns))


@contextmanager
def profiling_writer(folder: UPath, number: int, schema: pa.Schema) -> Iterator[Writer]:
    with partition_writer(partition_path(folder, number), schema) as file:
        yield Writer(file)
