"""The split rows as features. They are computed inside each pass, which is cheaper than storing
them, and means that training and scoring run the same function."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from math import ceil
from operator import add
from typing import TYPE_CHECKING, TypeVar

import numpy as np
import pyarrow as pa

from emberfit.engine.tasks import flat_map_reduce
from emberfit.errors import SpecError
from emberfit.features.frame import Frame
from emberfit.features.moments import Moments, add_by_key
from emberfit.features.transform import Features
from emberfit.tables.parts import numbers, read_part, read_schema
from emberfit.tables.plan import CELL, SERIES, Plan, with_their_lives

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

T = TypeVar("T")

MOMENTS_MB = 400
"""What all tasks of the cross-product pass may send to the driver together."""


@dataclass(frozen=True)
class Batch:
    """Rows of the wanted cells, among the other rows of their lives where features need those."""

    table: pa.Table
    frame: Frame
    wanted: np.ndarray | slice
    target: str
    label_scale: float

    @cached_property
    def values(self) -> np.ndarray:
        return self.frame.values[self.wanted]

    @cached_property
    def label(self) -> np.ndarray:
        return numbers(self.table[self.target])[self.wanted] / self.label_scale

    @cached_property
    def cell(self) -> np.ndarray:
        return self.table[CELL].to_numpy()[self.wanted]

    def predictions(self, predict: Callable[[Frame], np.ndarray]) -> np.ndarray:
        return predict(self.frame)[self.wanted]

    def sampled(self, share: float) -> np.ndarray | slice:
        """A random share of the rows. Every n-th row could fall in step with weeks or shifts."""
        if share >= 1:
            return slice(None)
        seed = np.frombuffer(self.label[:8].tobytes(), np.uint32)  # the same for the same rows
        return np.random.default_rng(seed).random(len(self.label)) < share

    def observed(self) -> np.ndarray:
        """The values, with NaN again where they were imputed."""
        blanks, names = self.frame.blanks, self.frame.names
        values = self.values.copy(order="K") if blanks else self.values
        for name in blanks.keys() & set(names):
            values[blanks[name][self.wanted], names.index(name)] = np.nan
        return values


@dataclass(frozen=True)
class Dataset:
    """Holds no session, so it can travel to the executors."""

    parts: list[str]
    plan: Plan
    target: str
    features: Features
    label_scale: float
    """Models learn the label divided by this, so that its square fits in a double."""

    def batches(self, part: str, cells: Sequence[int]) -> Iterator[Batch]:
        for chunk in self.features.chunks(self._read(part, cells)):
            wanted = np.isin(chunk[CELL].to_numpy(), cells)
            if wanted.any():
                frame = self.features.apply(chunk)
                rows = slice(None) if wanted.all() else wanted
                yield Batch(chunk, frame, rows, self.target, self.label_scale)

    def _read(self, part: str, cells: Sequence[int]) -> pa.Table:
        lives = self.features.history != 0
        needed = [*self.features.encoder.columns, self.target, CELL, *[SERIES] * lives]
        return with_their_lives(read_part(part, needed), cells)

    def reduce(
        self,
        spark: SparkSession,
        cells: Sequence[int],
        summarise: Callable[[Batch], T],
        merge: Callable[[T, T], T] = add,
        most_tasks: int | None = None,
    ) -> T:
        """One pass over the cells' rows, as one Spark job."""

        def of_part(part: str) -> Iterator[T]:
            return map(summarise, self.batches(part, cells))

        return flat_map_reduce(spark, of_part, merge, self.parts, most_tasks)

    def moments(self, spark: SparkSession) -> dict[int, Moments]:
        """Cross-products of the features and the label, for each cell outside the test set."""
        cells = self.plan.cells("train", "validation")
        features = len(self.features.names)
        megabytes = 8e-6 * len(cells) * features**2
        if megabytes > MOMENTS_MB:
            raise SpecError(
                f"The cross-products of {features:,} features in {len(cells)} parts take "
                f"{megabytes:,.0f} MB, and the limit is {MOMENTS_MB} MB. Lower split.folds, or "
                "narrow features.use."
            )
        tasks = int(MOMENTS_MB // max(megabytes, 0.01))
        return self.reduce(spark, cells, _moments_by_cell, add_by_key, tasks)

    def pooled_moments(self, spark: SparkSession) -> Moments:
        """As `moments`, for all cells together."""
        tasks = int(MOMENTS_MB // max(8e-6 * len(self.features.names) ** 2, 0.01))
        return self.reduce(
            spark, list(self.plan.counts), lambda b: Moments.of(_joined(b)), add, tasks
        )

    def sample(
        self,
        spark: SparkSession,
        cells: Sequence[int],
        limit: int,
        take: Callable[[Batch], np.ndarray],
    ) -> np.ndarray:
        """The rows of `take`: all of them, or about `limit`, at random."""
        parts, share = self.thinned(cells, limit)

        def of_part(part: str) -> Iterator[list[np.ndarray]]:
            return ([take(batch)[batch.sampled(share)]] for batch in self.batches(part, cells))

        return np.concatenate(flat_map_reduce(spark, of_part, add, parts))

    def thinned(self, cells: Sequence[int], limit: int) -> tuple[list[str], float]:
        """Which parts to read, and what share of their rows, to get at most about `limit` rows.

        Rows go to parts by hash, so the first parts are a random sample.
        """
        per_part = self.plan.rows(cells) / len(self.parts)
        fewest = 16 if SERIES in read_schema(self.parts[0]).names else 2  # some hold one long life
        parts = self.parts[: max(fewest, ceil(limit / per_part))]
        return parts, min(1, limit / (per_part * len(parts)))


def _joined(batch: Batch) -> np.ndarray:
    return np.hstack([batch.values, batch.label[:, None]])


def _moments_by_cell(batch: Batch) -> dict[int, Moments]:
    joined, cells = _joined(batch), np.unique(batch.cell).tolist()
    if len(cells) == 1:
        return {cells[0]: Moments.of(joined)}
    return {cell: Moments.of(joined[batch.cell == cell]) for cell in cells}
