"""What a version's training run shows: the rows that it learned from, and its held-out errors."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from emberfit.dataset.partitions import numbers, read_blocks, read_partition, read_schema
from emberfit.execution.executor import Executor
from emberfit.features.target import Target
from emberfit.models.pipeline import OUTPUTS
from emberfit.monitoring.measures import POOLS, Measure, add_sums, sums_of, truth_of
from emberfit.monitoring.timeline import Timeline
from emberfit.scoring.keys import find_column, key_hashes


@dataclass(frozen=True)
class TrainingRows:
    """`evaluate/predictions` of a training run, which pruning keeps."""

    partitions: list[str]
    columns: list[str]
    learned: list[str]
    held_out: list[str]
    """The subsets that the registered model learned from, and those that were predicted unseen."""
    time: str | None
    end: float
    """The latest time of a calendar. Infinite where time is an age, or where there is none."""

    def has(self, key: Sequence[str]) -> bool:
        return all(find_column(name, self.columns) for name in key)

    def learned_rows(self, partition: str, names: Sequence[str]) -> Iterator[pa.Table]:
        split = _ours("split", read_schema(partition).names)
        own = dict.fromkeys(str(find_column(name, self.columns)) for name in names)
        for table in read_blocks(partition, [*own, split]):
            yield table.filter(pc.is_in(table[split], pa.array(self.learned)))


@dataclass(frozen=True)
class HeldOut:
    """Sums the held-out rows' errors by period and pool, as the live ones are."""

    training: TrainingRows
    target: Target
    measures: list[Measure]
    timeline: Timeline
    unit: str | None
    """Set if a unit's rows err together."""

    def sums(self, executor: Executor) -> list[pd.DataFrame]:
        """For each measure."""
        return executor.reduce(
            self._sums, lambda *both: list(map(add_sums, *both)), self.training.partitions
        )

    def _sums(self, partition: str) -> Iterator[list[pd.DataFrame]]:
        rows = self._rows(partition)
        settled = [(own, own.settled(rows, self.training.end)) for own in self.measures]
        yield [sums_of(own.terms(found), found, ["period", "pool"]) for own, found in settled]

    def _rows(self, partition: str) -> pd.DataFrame:
        names, time, target = read_schema(partition).names, self.training.time, self.target
        outputs = {own: _ours(own, names) for own in (*OUTPUTS, *(m.output for m in self.measures))}
        is_fleet, split = bool(self.measures[0].horizon), _ours("split", names)
        life = (_ours("observed", names), _ours("uncapped", names)) if is_fleet else None
        read = [split, *outputs.values(), *(life or ()), target.column, target.weight, time]
        table = read_partition(partition, list(dict.fromkeys(filter(None, [*read, self.unit]))))
        table = table.filter(pc.is_in(table[split], pa.array(self.training.held_out)))
        rows = pd.DataFrame({own: numbers(table[name]) for own, name in outputs.items()})
        rows = rows.assign(
            **truth_of(table, target, life), time=numbers(table[time]) if time else 0
        )
        dealt = key_hashes(table, [self.unit]).fill_null(0) if self.unit else np.arange(len(rows))
        rows = rows.assign(pool=np.asarray(dealt) % POOLS).dropna()
        has_periods = self.timeline.column
        return rows.assign(period=self.timeline.starts(rows.time.to_numpy()) if has_periods else 0)


def _ours(name: str, columns: list[str]) -> str:
    """`evaluate` keeps the underscores where the user has a column of that name."""
    return f"__{name}" if f"__{name}" in columns else name
