"""The rows that an estimate reads, and how a pass over them is handed to an executor."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import reduce
from itertools import groupby
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from upath import UPath

from emberfit.dataset.partitions import PARTITION_VALUES, numbers, parquet_reader
from emberfit.execution.executor import Executor, Result
from emberfit.ingest.formats.parquet import simple

_BLOCK_ROWS = 2**20


class RowGroups(NamedTuple):
    path: str
    indices: list[int] | None = None
    """None for the whole file."""
    constants: dict[str, pa.Scalar] = {}
    """The columns that its folders' names give."""


@dataclass(frozen=True)
class InputTable:
    executor: Executor
    items: list[RowGroups]
    stored_as: dict[str, str]
    """The name in the files of each column that the spec names."""
    times: set[str]
    """Those of dates or timestamps."""

    def reduce(
        self,
        work: Callable[[Iterator[pa.Table]], Iterator[Result]],
        merge: Callable[[Result, Result], Result],
    ) -> Result | None:
        """One pass: `work` gets each task's blocks of rows. None if it yields nothing."""
        stored_as = self.stored_as

        def merged(results: Iterator[Result]) -> list[Result]:
            return [reduce(merge, results, first) for first in results]

        found = self.executor.map_partitions(
            lambda own: merged(work(_blocks(own, stored_as))), self.items
        )
        return reduce(merge, found) if found else None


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
