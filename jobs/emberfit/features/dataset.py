"""The split rows as features. They are computed inside each pass, which is cheaper than storing
them, and means that training and scoring run the same function."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from math import ceil
from operator import add
from typing import Self, TypeVar

import numpy as np
import pyarrow as pa

from emberfit.dataset.partitions import read_partition
from emberfit.dataset.plan import SEGMENT, SERIES, Plan, in_segments, with_their_lives
from emberfit.dataset.sampling import in_sample, row_numbers
from emberfit.errors import SpecError
from emberfit.execution.executor import Executor
from emberfit.features.frame import Frame
from emberfit.features.moments import Moments, add_by_key
from emberfit.features.target import Target, Truth
from emberfit.features.transform import Features

T = TypeVar("T")
Merge = Callable[[T, T], T]

MOMENTS_MB = 400
"""What all tasks of the cross-product pass may send to the driver together."""


@dataclass(frozen=True)
class Batch:
    """Rows of the wanted segments, among their lives' other rows where features need those."""

    table: pa.Table
    frame: Frame
    wanted: np.ndarray | slice
    target: Target

    @cached_property
    def values(self) -> np.ndarray:
        return self.frame.values[self.wanted]

    @cached_property
    def truth(self) -> Truth:
        return self.target.truth(self.table)[self.wanted]

    @cached_property
    def label(self) -> np.ndarray:
        return self.truth.label

    @cached_property
    def segment(self) -> np.ndarray:
        return self.table[SEGMENT].to_numpy()[self.wanted]

    def with_label(self, rows: np.ndarray | slice = slice(None)) -> np.ndarray:
        return np.hstack([self.values[rows], self.label[rows, None]])

    def moments(self, rows: np.ndarray | slice = slice(None)) -> Moments:
        weight = self.truth.label_weight[rows] if self.target.is_weighted else None
        return Moments.of(self.with_label(rows), weight)

    def predictions(self, predict: Callable[[Frame], np.ndarray]) -> np.ndarray:
        return predict(self.frame)[self.wanted]

    def sampled(self, share: float) -> np.ndarray | slice:
        seed = int(self.label[:8].view(np.int64).sum())  # the same for the same rows
        return in_sample(row_numbers(len(self.label), seed), share)

    def observed(self) -> np.ndarray:
        """The values, with NaN again where they were imputed."""
        blanks, names = self.frame.blanks, self.frame.names
        values = self.values.copy(order="K") if blanks else self.values
        for name in blanks.keys() & set(names):
            values[blanks[name][self.wanted], names.index(name)] = np.nan
        return values


@dataclass(frozen=True)
class Dataset:
    """Holds no executor, so it can travel to the tasks."""

    partitions: list[str]
    plan: Plan
    target: Target
    features: Features

    @property
    def columns(self) -> list[str]:
        needed = [*self.features.encoder.columns, *self.target.columns, SEGMENT]
        return list(
            dict.fromkeys(
                needed + [SERIES] * (self.plan.by == "unit" or self.features.history != 0)
            )
        )

    def of_rows(self, segments: Sequence[int]) -> Sequence[int]:
        """The segments that these have in the partitions."""
        return segments

    def batches(self, segments: Sequence[int], partition: str | None = None) -> Iterator[Batch]:
        """Of one partition, or of all of them in turn."""
        for each in [partition] if partition else self.partitions:
            table = with_their_lives(read_partition(each, self.columns), segments)
            for chunk in self.features.chunks(table):
                if (wanted := in_segments(chunk, segments) & self.target.is_known(chunk)).any():
                    frame = self.features.apply(chunk)
                    rows = slice(None) if wanted.all() else wanted
                    yield Batch(chunk, frame, rows, self.target)

    def reduce(
        self,
        executor: Executor,
        segments: Sequence[int],
        summarise: Callable[[Batch], T],
        merge: Merge[T] = add,
        most_tasks: int | None = None,
    ) -> T:
        """One pass over the segments' rows."""

        def of_partition(partition: str) -> Iterator[T]:
            return map(summarise, self.batches(segments, partition))

        return executor.reduce(of_partition, merge, self.partitions, most_tasks)

    def moments(self, executor: Executor) -> dict[int, Moments]:
        """Cross-products of the features and the label, for each segment outside the test set."""
        segments = self.plan.segments("train", "validation")
        features = len(self.features.names)
        megabytes = 8e-6 * len(segments) * features**2
        if megabytes > MOMENTS_MB:
            raise SpecError(
                f"The cross-products of {features:,} features in {len(segments)} parts take "
                f"{megabytes:,.0f} MB, and the limit is {MOMENTS_MB} MB. Lower split.folds, or "
                "narrow features.use."
            )
        tasks = int(MOMENTS_MB // max(megabytes, 0.01))
        return self.reduce(executor, segments, _moments_by_segment, add_by_key, tasks)

    def pooled_moments(self, executor: Executor) -> Moments:
        """As `moments`, for all segments together."""
        tasks = int(MOMENTS_MB // max(8e-6 * len(self.features.names) ** 2, 0.01))
        segments = list(self.plan.counts)
        return self.reduce(executor, segments, Batch.moments, add, tasks)

    def sample(
        self,
        executor: Executor,
        segments: Sequence[int],
        limit: int,
        take: Callable[[Batch], np.ndarray],
    ) -> np.ndarray:
        """The rows of `take`: all of them, or about `limit`, at random."""
        data, share = self.thinned(segments, limit)
        return np.vstack(data.reduce(executor, segments, lambda b: [take(b)[b.sampled(share)]]))

    def thinned(self, segments: Sequence[int], limit: int) -> tuple[Self, float]:
        """Fewer partitions, and the share of their rows to take, for at most about `limit` rows.

        Rows go to partitions by hash, so the first partitions are a random sample.
        """
        per_partition = self.plan.rows(segments) / len(self.partitions)
        fewest = 16 if self.plan.has_units else 2  # some hold one long life
        partitions = self.partitions[: max(fewest, ceil(limit / per_partition))]
        share = min(1, limit / (per_partition * len(partitions)))
        return replace(self, partitions=partitions), share


def _moments_by_segment(batch: Batch) -> dict[int, Moments]:
    segments = np.unique(batch.segment).tolist()
    if len(segments) == 1:
        return {segments[0]: batch.moments()}
    return {segment: batch.moments(batch.segment == segment) for segment in segments}
