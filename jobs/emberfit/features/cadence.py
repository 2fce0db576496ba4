"""What a fleet's histories are like, which decides the features that suit them."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow as pa

from emberfit.dataset.columns import UNCAPPED
from emberfit.dataset.partitions import numbers, read_partition
from emberfit.dataset.spans import unit_spans
from emberfit.execution.executor import Executor
from emberfit.features.dataset import Batch, Dataset

SAMPLE = 200_000
_ROUND = np.array([2, 3, 5, 10, 20, 30, 60, 100, 200, 300, 600, 1000, 2000, 3000, 6000, 10_000])
_SHORTEST_SPAN = 20
_RARE_FALLS = 0.03
"""A counter falls only when it is reset, which is on fewer steps than this."""
_RUNNING_UNITS = 10


@dataclass(frozen=True)
class Cadence:
    life_rows: float
    """Of the life that a typical row is in."""
    step: float
    is_irregular: bool
    sensors: list[str]
    """Those that go up and down. Columns that never change within a life are in neither list."""
    counters: list[str]

    @classmethod
    def of(cls, executor: Executor, data: Dataset, columns: list[str]) -> Self:
        def steps(batch: Batch) -> np.ndarray:
            frame = batch.frame
            lengths = [own.stop - own.start for own in frame.lives()]
            values = np.column_stack([frame.age, frame.columns(columns)])
            for at, name in enumerate(columns, 1):
                values[frame.blanks.get(name, []), at] = np.nan
            changes = np.diff(values, axis=0, prepend=values[:1])
            changes[frame.position == 0] = np.nan
            return np.column_stack([np.repeat(lengths, lengths), changes])[batch.wanted]

        limit = min(SAMPLE, 10 * SAMPLE // max(len(columns), 1))
        lengths, gaps, *changes = data.sample(executor, data.plan.training(), limit, steps).T
        gaps = gaps[gaps > 0]
        low, step, high = np.quantile(gaps, [0.1, 0.5, 0.9]) if len(gaps) else np.ones(3)
        kinds = dict(zip(columns, map(_kind, changes), strict=True))
        sensors, counters = ([n for n in columns if kinds[n] == k] for k in ("sensor", "counter"))
        return cls(float(np.median(lengths)), step, bool(high > 1.5 * low), sensors, counters)

    def windows(self, reach: float | None) -> list[int]:
        """Short, middle and long, for predictions that reach so far ahead in time."""
        span = max(min(0.6 * self.life_rows, (reach or np.inf) / self.step), _SHORTEST_SPAN)
        return [int(_ROUND[np.abs(np.log(_ROUND * n / span)).argmin()]) for n in (12, 4, 2)]


def _kind(changes: np.ndarray) -> str:
    changes = changes[~np.isnan(changes)]
    if len(changes) and not changes.any():
        return "attribute"
    return "counter" if (changes < 0).sum() < _RARE_FALLS * len(changes) else "sensor"


def is_an_age(executor: Executor, partitions: list[str], unit: str, time: str) -> bool:
    """On a calendar, units that still run were all last read at about the same time."""

    def running(partition: str) -> Iterator[pa.Table]:
        table = read_partition(partition, [unit, time, UNCAPPED])
        yield table.filter(np.isnan(numbers(table[UNCAPPED])))

    spans = unit_spans(executor, partitions, unit, time, running)
    first, last = spans["min"], spans["max"]
    is_recent = last >= last.max() - 0.1 * (last.max() - first.min())
    return len(spans) >= _RUNNING_UNITS and first.nunique() > 1 and is_recent.mean() < 0.2
