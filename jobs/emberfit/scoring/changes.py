"""Refusing input whose columns no longer mean what they meant in training."""

from collections.abc import Iterator
from dataclasses import dataclass
from operator import add
from typing import Self

import pyarrow as pa

from emberfit.engine.tasks import flat_map_reduce
from emberfit.errors import DataError
from emberfit.runs.folder import Run
from emberfit.scoring.model import Model
from emberfit.tables import ingested
from emberfit.tables.cells.masks import cast_all
from emberfit.tables.columns import PROBLEM, ROW
from emberfit.tables.parts import read_blocks

MAX_UNSCORED = 0.5
"""Past this share, the fault is a column's and not a few cells'."""


def refuse_changed_input(run: Run, model: Model) -> None:
    _refuse_shifted(run, model)
    if rows := ingested.row_count(run):
        _refuse_retyped(run, model, rows)


def _refuse_shifted(run: Run, model: Model) -> None:
    """With no header, leaving the target out would give every later column another's name."""
    found, trained = list(ingested.profiles(run)), model.card.columns
    by_position = found == [f"c{at}" for at in range(len(found))]
    if by_position and len(found) != len(trained) and model.pipeline.target in found:
        raise DataError(
            f"{run.spec.data.train} has no header and {len(found)} columns, where training had "
            f"{len(trained)}. Say which they are, as in --set 'data.columns=[c1, c2]'."
        )


def _refuse_retyped(run: Run, model: Model, rows: int) -> None:
    """Ingest has marked each row with a cell that does not fit its column's type in training."""
    worded, location = model.card.worded, run.spec.data.train

    def of_part(part: str) -> Iterator[_Signs]:
        return (_Signs.of(table, worded) for table in read_blocks(part, [ROW, PROBLEM, *worded]))

    spark = run.spark_for(rows * (1 + len(worded)))
    signs = flat_map_reduce(spark, of_part, add, ingested.parts(run))
    if signs.unreadable > MAX_UNSCORED * rows:
        raise DataError(
            f"{location}: {signs.unreadable:,} of {rows:,} rows cannot be read as in training. "
            f"The first: {signs.first[0][1]}. Restore the column's type, or train the model again."
        )
    for name in worded:
        if name in signs.filled - signs.with_words:
            raise DataError(f"{location}: {model.card.numbers_for_words(name)}")


@dataclass(frozen=True)
class _Signs:
    unreadable: int
    first: list[tuple[int, str]]
    """The first such row and its problem, if there is one."""
    filled: set[str]
    with_words: set[str]

    @classmethod
    def of(cls, table: pa.Table, worded: list[str]) -> Self:
        bad = table.select([ROW, PROBLEM]).drop_null()
        first = [(row[ROW], row[PROBLEM]) for row in bad.sort_by(ROW)[:1].to_pylist()]
        filled = {name for name in worded if table[name].null_count < len(table)}
        words = {name for name in filled if cast_all(table[name], pa.float64()) is None}
        return cls(len(bad), first, filled, words)

    def __add__(self, other: Self) -> Self:
        return type(self)(
            self.unreadable + other.unreadable,
            sorted(self.first + other.first)[:1],
            self.filled | other.filled,
            self.with_words | other.with_words,
        )
