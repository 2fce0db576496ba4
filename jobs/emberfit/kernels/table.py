"""The rows that an estimate reads, how an executor passes over them, and what tasks hand back."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property, reduce
from itertools import groupby
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from upath import UPath

from emberfit.dataset.partitions import PARTITION_VALUES, numbers, parquet_reader
from emberfit.execution.executor import Executor, Result
from emberfit.ingest.formats.parquet import simple
from emberfit.spec.kernels import KernelSpec

_BLOCK_ROWS = 2**20


class RowGroups(NamedTuple):
    """Some of a file's, or by default all, with the columns that its folders' names give."""

    path: str
    indices: list[int] | None = None
    constants: dict[str, pa.Scalar] = {}


class ColumnRange(NamedTuple):
    """What a file's footer, or ingest, says of a column of numbers."""

    low: float
    high: float
    present: int
    missing: int


@dataclass(frozen=True)
class InputTable:
    spec: KernelSpec
    executor: Executor
    items: list[RowGroups]
    stored_as: dict[str, str]
    """The name in the files of each column that the spec names."""
    times: set[str]
    """Those of dates or timestamps."""
    ranges: dict[str, ColumnRange] = field(default_factory=dict)
    """Where they are known with no pass. The first pass that relies on them checks them."""

    @cached_property
    def threads(self) -> int:
        """For the driver's work on the bins."""
        return self.executor.threads(1)

    def reduce(
        self,
        work: Callable[[Iterator[pa.Table]], Iterator[Result]],
        merge: Callable[[Result, Result], Result],
    ) -> Result | None:
        """One pass: `work` gets each task's blocks of rows. None if it yields nothing."""
        stored_as = self.stored_as

        def task(own: Iterable[RowGroups]) -> list[Result]:
            results = work(_blocks(own, stored_as))
            return [reduce(merge, results, first) for first in results]

        found = self.executor.map_partitions(task, self.items)
        return reduce(merge, found) if found else None


class KeyedTotals(NamedTuple):
    """Sums, least and greatest values, whose last axis runs over the keys."""

    keys: pa.Array
    sums: np.ndarray
    low: np.ndarray
    high: np.ndarray

    def merge(self, other: "KeyedTotals") -> "KeyedTotals":
        at, keys = encode(pa.concat_arrays([self.keys, other.keys]))
        at, merged = at[len(self.keys) :], []
        ways = (np.add, 0), (np.minimum, np.inf), (np.maximum, -np.inf)
        for ours, theirs, (combine, empty) in zip(self[1:], other[1:], ways, strict=True):
            merged.append(both := np.full((*ours.shape[:-1], len(keys)), float(empty)))
            both[..., : len(self.keys)] = ours
            both[..., at] = combine(both[..., at], theirs)
        return KeyedTotals(keys, *merged)


def encode(keys: pa.Array) -> tuple[np.ndarray, pa.Array]:
    """Each key's position among the distinct keys, and those in the order that they appear."""
    encoded = keys.dictionary_encode(null_encoding="encode")
    return encoded.indices.to_numpy().astype(np.intp), encoded.dictionary


def floats(column: pa.ChunkedArray) -> np.ndarray:
    """NaN where missing. Dates are days since 1970. A column of doubles is not copied."""
    if pa.types.is_temporal((column := simple(column)).type):
        return numbers(column)
    return column.cast(pa.float64(), safe=False).to_numpy()


def _blocks(items: Iterable[RowGroups], stored_as: dict[str, str]) -> Iterator[pa.Table]:
    """Large row groups are cut to bound memory, and small ones are joined to save merges."""
    size = min(_BLOCK_ROWS, PARTITION_VALUES // len(stored_as))
    held, rows = [], 0
    for (path, constants), own in groupby(items, lambda item: (item.path, item.constants)):
        names = sorted(set(stored_as.values()) - set(constants))
        with UPath(path).open("rb") as file:
            parquet = parquet_reader(file)
            for item in own:
                for batch in parquet.iter_batches(size, item.indices, names, use_threads=False):
                    columns = {name: batch[name] for name in names}
                    columns |= {name: pa.repeat(v, len(batch)) for name, v in constants.items()}
                    held.append(pa.table({name: columns[its] for name, its in stored_as.items()}))
                    if (rows := rows + len(batch)) >= size // 2:
                        yield pa.concat_tables(held)
                        held, rows = [], 0
    if rows:
        yield pa.concat_tables(held)
