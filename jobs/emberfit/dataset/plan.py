"""The plan of a split: which rows each fold trains on and holds out.

Every row carries a *segment*. Rows of one segment train together and are held out together, so a
summary per segment is enough to assemble any fold.

With three training blocks (0 to 2), block 3 is the validation set and block 4 the test set:

    held out    trains on, by unit or row    trains on, by time
    0           1, 2                         (not a fold)
    1           0, 2                         0
    2           0, 1                         0, 1
    3           0, 1, 2                      0, 1, 2
"""

from collections.abc import Iterable, Sequence
from typing import Literal, NamedTuple

import numpy as np
import pyarrow as pa
from pydantic import BaseModel

SEGMENT = "__segment"
KEY = "__key"
"""A hash of the row's inputs, unit and time; and of its label, where inputs repeat by chance."""
SERIES = "__series"
"""One value for each life of each unit. A life's rows are adjacent and in time order."""

NO_LABEL = -1
"""The segment of rows that only serve as history."""
BLOCKS = 32
"""More than any split has."""

By = Literal["unit", "time", "row"]
Subset = Literal["train", "validation", "test"]
SUBSETS: tuple[Subset, ...] = ("train", "validation", "test")


class Segment(NamedTuple):
    block: int
    """The training blocks come first, then the validation block, then the test block."""
    known: int
    """The block in which the label became known. Later than `block` only in a time split."""
    scored: bool
    """Whether the search judges models on these rows."""

    @classmethod
    def of(cls, code: int) -> "Segment":
        return cls(code // 2 // BLOCKS, code // 2 % BLOCKS, bool(code % 2))

    @staticmethod
    def blocks(codes: np.ndarray) -> np.ndarray:
        return codes // 2 // BLOCKS

    @staticmethod
    def code(block: np.ndarray, known: np.ndarray, scored: np.ndarray | np.bool_) -> np.ndarray:
        return (block * BLOCKS + known) * 2 + scored


class Fold(BaseModel):
    train: list[int]
    holdout: list[int]


class Plan(BaseModel):
    by: By
    validation_block: int
    counts: dict[int, int]
    """Rows in each segment that has labels."""
    has_units: bool = False

    def subset(self, code: int) -> Subset:
        return SUBSETS[max(0, Segment.of(code).block - self.validation_block + 1)]

    def segments(self, *subsets: Subset) -> list[int]:
        return sorted(code for code in self.counts if self.subset(code) in subsets)

    def rows(self, segments: Iterable[int]) -> int:
        return sum(self.counts[code] for code in segments)

    def sizes(self) -> dict[str, int]:
        return {subset: self.rows(self.segments(subset)) for subset in SUBSETS}

    def folds(self) -> list[Fold]:
        """Each training block held out in turn, then the validation block."""
        folds = (self._fold(block) for block in range(self.validation_block + 1))
        return [fold for fold in folds if fold.holdout and self.rows(fold.train) > 2]

    def training(self) -> list[int]:
        """The segments that features are fitted on."""
        return self._fold(self.validation_block).train

    def final(self) -> Fold:
        """The model that is tested learns from training and validation rows."""
        return Fold(train=self._fold(self.validation_block + 1).train, holdout=[])

    def training_on(self, segments: Iterable[int]) -> "Plan":
        """A plan of these segments alone, in which all of them train."""
        counts = {code: self.counts[code] for code in segments}
        return self.model_copy(update={"validation_block": BLOCKS, "counts": counts})

    def _fold(self, block: int) -> Fold:
        segments = [(code, Segment.of(code)) for code in sorted(self.counts)]
        end = block if self.by == "time" else max(block, self.validation_block)
        train = [code for code, own in segments if own.known < end and own.block != block]
        holdout = [code for code, own in segments if own.block == block and own.scored]
        return Fold(train=train, holdout=holdout)


def in_segments(table: pa.Table, segments: Sequence[int]) -> np.ndarray:
    wanted = np.zeros(2 * BLOCKS**2 + 1, bool)  # the last stands for NO_LABEL
    wanted[list(segments)] = True
    return wanted.take(table[SEGMENT].to_numpy())


def with_their_lives(table: pa.Table, segments: Sequence[int]) -> pa.Table:
    """The rows of these segments and, if the table has SERIES, all other rows of their lives."""
    keep = in_segments(table, segments)
    if SERIES in table.schema.names and len(table):
        starts = np.append(0, 1 + np.flatnonzero(np.diff(table[SERIES].to_numpy())))
        keep = np.repeat(np.logical_or.reduceat(keep, starts), np.diff(starts, append=len(table)))
    first, rows = keep.argmax(), np.count_nonzero(keep)
    return table.slice(first, rows) if keep[first : first + rows].all() else table.filter(keep)
