"""The split rows: Parquet files that Spark tasks read directly, and the plan of their folds.

Every row carries a *cell*. Rows of one cell train together and are held out together, so a
summary per cell is enough to assemble any fold.

With three training blocks (0 to 2), block 3 is the validation set and block 4 the test set:

    held out    trains on, by unit or row    trains on, by time
    0           1, 2                         (not a fold)
    1           0, 2                         0
    2           0, 1                         0, 1
    3           0, 1, 2                      0, 1, 2
"""

from collections.abc import Iterable, Iterator, Sequence
from typing import Literal, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from pydantic import BaseModel
from upath import UPath

from emberfit.runs.files import write_whole
from emberfit.tables.columns import MICROS_PER_DAY

CELL = "__cell"
KEY = "__key"
"""A hash of the row's inputs, unit and time."""
SERIES = "__series"
"""One value for each life of each unit. A life's rows are adjacent and in time order."""

NO_LABEL = -1
"""The cell of rows that only serve as history."""
BLOCKS = 32
"""More than any split has."""

PART_VALUES = 4_000_000
"""About the most values in one file, which one task holds in memory."""

Side = Literal["train", "validation", "test"]
SIDES: tuple[Side, ...] = ("train", "validation", "test")


class Cell(NamedTuple):
    block: int
    """The training blocks come first, then the validation block, then the test block."""
    known: int
    """The block in which the label became known. Later than `block` only in a time split."""
    scored: bool
    """Whether the search judges models on these rows."""

    @classmethod
    def of(cls, code: int) -> "Cell":
        return cls(code // 2 // BLOCKS, code // 2 % BLOCKS, bool(code % 2))

    @staticmethod
    def code(block: np.ndarray, known: np.ndarray, scored: np.ndarray) -> np.ndarray:
        return (block * BLOCKS + known) * 2 + scored


class Fold(BaseModel):
    train: list[int]
    holdout: list[int]


class Plan(BaseModel):
    by: Literal["unit", "time", "row"]
    validation_block: int
    counts: dict[int, int]
    """Rows in each cell that has labels."""

    def side(self, code: int) -> Side:
        return SIDES[max(0, Cell.of(code).block - self.validation_block + 1)]

    def cells(self, *sides: Side) -> list[int]:
        return sorted(code for code in self.counts if self.side(code) in sides)

    def rows(self, cells: Iterable[int]) -> int:
        return sum(self.counts[code] for code in cells)

    def folds(self) -> list[Fold]:
        """Each training block held out in turn, then the validation block."""
        folds = (self._fold(block) for block in range(self.validation_block + 1))
        return [fold for fold in folds if fold.holdout and self.rows(fold.train) > 2]

    def training(self) -> list[int]:
        """The cells that features are fitted on."""
        return self._fold(self.validation_block).train

    def final(self) -> Fold:
        """The refit learns from training and validation rows, and holds nothing out."""
        return Fold(train=self._fold(self.validation_block + 1).train, holdout=[])

    def _fold(self, block: int) -> Fold:
        cells = {code: Cell.of(code) for code in sorted(self.counts)}
        end = block if self.by == "time" else max(block, self.validation_block)
        return Fold(
            train=[
                code for code, cell in cells.items() if cell.known < end and cell.block != block
            ],
            holdout=[code for code, cell in cells.items() if cell.block == block and cell.scored],
        )


def list_parts(folder: UPath) -> list[str]:
    return sorted(str(path) for path in folder.iterdir() if path.name.endswith(".parquet"))


def read_part(part: str | UPath, columns: Sequence[str] | None = None) -> pa.Table:
    """One thread, since a Spark task has one core."""
    with UPath(part).open("rb") as file:
        table = pq.ParquetFile(file).read(columns, use_threads=False)
    return table if columns is None else table.select(columns)


def read_schema(part: str) -> pa.Schema:
    with UPath(part).open("rb") as file:
        return pq.read_schema(file).remove_metadata()


def read_blocks(part: str, columns: Sequence[str] | None = None) -> Iterator[pa.Table]:
    """A file of any size, a bounded number of values at a time."""
    with UPath(part).open("rb") as file:
        parquet = pq.ParquetFile(file)
        rows = PART_VALUES // len(columns or parquet.schema)
        yield from map(pa.table, parquet.iter_batches(rows, columns=columns, use_threads=False))


def write_part(folder: UPath, number: int, table: pa.Table) -> str:
    """Whole or not at all, since Spark may run a task twice."""
    content, path = pa.BufferOutputStream(), folder / f"part-{number:05}.parquet"
    texts = [field.name for field in table.schema if pa.types.is_string(field.type)]
    pq.write_table(table, content, use_dictionary=texts, write_statistics=[CELL])
    folder.mkdir(parents=True, exist_ok=True)
    write_whole(path, content.getvalue().to_pybytes())
    return str(path)


def numbers(column: pa.Array | pa.ChunkedArray) -> np.ndarray:
    """Floats, with NaN for what is missing or infinite. Dates count in days since 1970."""
    if pa.types.is_temporal(column.type):
        micros = column.cast(pa.timestamp("us"), safe=False).cast(pa.int64())
        return numbers(micros) / MICROS_PER_DAY
    values = column.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
    infinite = np.isinf(values)
    return np.where(infinite, np.nan, values) if infinite.any() else values
