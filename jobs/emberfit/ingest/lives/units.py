"""The pass over whole units: refuse a repeated unit and time, and add lives and labels."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import reduce
from itertools import chain
from operator import or_
from typing import TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from upath import UPath

from emberfit.dataset.columns import PROBLEM
from emberfit.dataset.hashing import row_keys
from emberfit.dataset.partitions import PARTITION_VALUES, read_blocks, read_partition, read_schema
from emberfit.errors import DataError
from emberfit.execution.executor import Executor
from emberfit.execution.shuffle import shuffle
from emberfit.ingest.cells.masks import Mask, mask
from emberfit.ingest.lives.life import Labeller
from emberfit.ingest.writing import Written, profiling_writer

T = TypeVar("T")


@dataclass(frozen=True)
class UnitRows:
    """The scanned rows of one source."""

    location: str
    partitions: list[str]
    rows: int
    unit: str
    time: str
    executor: Executor
    scratch: UPath

    def units(self) -> set[object]:
        unit = self.unit

        def distinct(partition: str) -> Iterator[set[object]]:
            yield set(read_partition(partition, [unit])[unit].drop_null().unique().to_pylist())

        return self.executor.reduce(distinct, or_, self.partitions)

    def check_keys(self) -> None:
        self._by_unit([self.unit, self.time], lambda _, table: len(table))

    def label(
        self, labeller: Labeller, target: str, keep: Callable[[pa.Table], Mask], to: UPath
    ) -> Written:
        """Write the labelled rows that `keep` selects, without bad ones."""

        def write(bucket: int, table: pa.Table) -> Written:
            table = labeller.label(table, target)
            is_good = mask(table[PROBLEM].combine_chunks().is_null())
            table = table.filter(is_good & keep(table)).drop_columns(PROBLEM)
            with profiling_writer(to, bucket, table.schema) as writer:
                writer.write(table)
            return writer.written

        return reduce(Written.add, self._by_unit(read_schema(self.partitions[0]).names, write))

    def _by_unit(self, columns: list[str], finish: Callable[[int, pa.Table], T]) -> list[T]:
        """`finish` gets whole units, in order."""
        keys, location = [self.unit, self.time], self.location

        def read(partition: str) -> Iterator[tuple[pa.Table, np.ndarray]]:
            nothing = read_schema(partition).empty_table().select(columns)  # for an empty window
            for table in chain(read_blocks(partition, columns), [nothing]):
                yield table, row_keys(table, keys[:1])

        def ordered(bucket: int, table: pa.Table) -> T:
            return finish(bucket, in_order(table, keys, location))

        buckets = 1 + self.rows * len(columns) // PARTITION_VALUES
        return shuffle(self.executor, self.partitions, read, ordered, buckets, self.scratch)


def in_order(table: pa.Table, keys: list[str], location: str) -> pa.Table:
    """The rows that have a unit and a time, sorted by those, which must not repeat."""
    table = table.filter(pc.and_(*(table[key].is_valid() for key in keys)))
    plain = pa.table([table[key] for key in keys], ["unit", "time"])
    order = pc.sort_indices(plain, [("unit", "ascending"), ("time", "ascending")])
    units, times = (column.combine_chunks() for column in plain.take(order).columns)
    repeats = mask(pc.and_(pc.equal(units[1:], units[:-1]), pc.equal(times[1:], times[:-1])))
    if repeats.any():
        row = int(repeats.argmax())
        raise DataError(
            f"{location} has a repeated unit and time: {keys[0]} {units[row]} has more than one "
            f"row at {keys[1]} {times[row]}. Remove the repeats, or name a finer data.unit or "
            "data.time."
        )
    return table.take(order)
