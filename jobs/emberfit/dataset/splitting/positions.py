"""Where each row stands in a split, from its content alone: not its file, order or partition.

A row's *position* is its time, or a seeded hash of its unit or its values. Cutoffs at quantiles
of the positions divide the rows into blocks.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from math import ceil, prod
from operator import add
from typing import TypeVar

import numpy as np
import pandas as pd
import pyarrow as pa
from upath import UPath

from emberfit.dataset.columns import UNCAPPED
from emberfit.dataset.hashing import mix, row_keys, uniform, value_bits
from emberfit.dataset.partitions import numbers, partition_path, read_blocks, write_partition
from emberfit.dataset.plan import KEY
from emberfit.dataset.sampling import in_sample
from emberfit.dataset.splitting.panel import Spans
from emberfit.execution.executor import Executor
from emberfit.execution.shuffle import shuffle

T = TypeVar("T")
Locate = Callable[[pa.Table], np.ndarray]

COPY = "__copy"
CUTOFF_SAMPLE = 200_000
"""Positions that the driver sees. Past this, shares are right to about 0.1% and not exact."""
_CHANCE_SAMPLE = 5_000
_RARE = 0.01
_COPIES = -1


@dataclass(frozen=True)
class Positions:
    partitions: list[str]
    """The files whose rows `locate` can place."""
    locate: Locate
    sample: np.ndarray
    """Sorted."""
    method: str
    label_tells_rows_apart: bool = False
    """Whether different rows often have the same inputs."""
    column: str | None = None
    """The time, in a split by time."""

    def cutoffs(self, shares: Sequence[float]) -> np.ndarray:
        """Where each block after the first starts. An empty last block starts at infinity."""
        ranks = np.round(np.cumsum(shares[:-1]) * len(self.sample)).astype(int)
        past_first = np.searchsorted(self.sample, self.sample[:1], "right").sum()
        return np.append(self.sample, np.inf)[np.maximum(ranks, past_first)]


@dataclass(frozen=True)
class Splitter:
    executor: Executor
    partitions: list[str]
    keys: list[str]
    """The columns that tell rows apart."""
    target: str
    count: int
    """Of the rows that have a label."""
    seed: int

    def by_unit(self, unit: str, units: int) -> Positions:
        seed = self.seed

        def locate(table: pa.Table) -> np.ndarray:
            return uniform(row_keys(table, [unit]), seed)

        counts = self._count(locate, [unit], units)
        return Positions(self.partitions, locate, counts.index.to_numpy(), f"by unit ({unit})")

    def by_unit_and_outcome(self, unit: str) -> Positions:
        """Spread failed and running units evenly, so that the test set has failures to judge."""
        seed = self.seed

        def outcomes(table: pa.Table) -> pd.Series:
            failed = pd.Series(table[UNCAPPED].is_valid(), mix(row_keys(table, [unit]), seed))
            return failed.groupby(level=0).sum()

        failed = self._reduce([unit, UNCAPPED], outcomes, _add_counts) > 0
        alike = failed.groupby(failed)
        places = (alike.cumcount() + np.where(failed, 1, 0.5)) / alike.transform("size")

        def locate(table: pa.Table) -> np.ndarray:
            return places.reindex(mix(row_keys(table, [unit]), seed)).to_numpy()

        return Positions(self.partitions, locate, np.sort(places), f"by unit ({unit})")

    def by_time(self, time: str) -> Positions:
        """A row with no time counts as the earliest, so it trains and is never judged."""
        keys, share = self.keys, CUTOFF_SAMPLE / self.count

        def locate(table: pa.Table) -> np.ndarray:
            return np.nan_to_num(numbers(table[time]), nan=-np.inf)

        def times(table: pa.Table) -> pd.Series:
            return _tally(locate(table)[in_sample(row_keys(table, keys), share)])

        sample = _expand(self._reduce([*keys, time], times, _add_counts))
        method = f"by time ({time}), the latest rows held out"
        return Positions(self.partitions, locate, sample, method, column=time)

    def spans(self, unit: str, time: str, cutoff: float, units: int) -> Spans:
        keys = [unit, time, self.target]
        return self._reduce(keys, lambda table: Spans.of(table, keys, cutoff, units), add)

    def by_row(self, scratch: UPath, buckets: int) -> Positions:
        """Keep repeats together, unless the columns are so discrete that they arise by chance."""
        together = "with duplicates on one side"
        by_inputs = self._by_columns(self.keys, together)
        if len(np.unique(by_inputs.sample)) >= (1 - _RARE) * min(self.count, CUTOFF_SAMPLE):
            return by_inputs
        same_inputs, same_label = self._collision_chances()
        if self.count * same_inputs <= _RARE:
            return by_inputs
        if self.count * same_inputs * same_label <= _RARE:
            return self._by_columns([*self.keys, self.target], together)
        numbered = replace(self, partitions=self._number_copies(scratch, buckets))
        spread = "with chance repeats spread over the sides"
        return numbered._by_columns([*self.keys, self.target, COPY], spread)

    def _by_columns(self, columns: list[str], how: str) -> Positions:
        seed, are_keys = self.seed, columns == self.keys

        def locate(table: pa.Table) -> np.ndarray:
            is_hashed = are_keys and KEY in table.column_names
            return uniform(table[KEY].to_numpy() if is_hashed else row_keys(table, columns), seed)

        sample = _expand(self._count(locate, columns, self.count))
        return Positions(self.partitions, locate, sample, f"by row hash, {how}", not are_keys)

    def _count(self, locate: Locate, columns: list[str], distinct: int) -> pd.Series:
        """The rows at each of a bounded sample of the positions."""
        share = CUTOFF_SAMPLE / max(distinct, 1)

        def sampled(table: pa.Table) -> pd.Series:
            positions = locate(table)
            return _tally(positions[in_sample(positions.view(np.int64), share)])

        return self._reduce(columns, sampled, _add_counts)

    def _collision_chances(self) -> tuple[float, float]:
        """The chances that two rows agree in every input, and in the label, by independence."""
        columns = [*self.keys, self.target]

        def distinct_rows(table: pa.Table) -> pd.DataFrame:
            values = dict(enumerate(map(value_bits, table.select(columns).columns)))
            return _first_distinct(pd.DataFrame(values | {_COPIES: 1}, row_keys(table, columns)))

        sample = self._reduce(columns, distinct_rows, _first_distinct)
        shares = sample.pop(_COPIES).pipe(lambda copies: copies / copies.sum())
        *inputs, label = (float((shares.groupby(sample[at]).sum() ** 2).sum()) for at in sample)
        # Redundant columns hide chance, but a handful of combinations can be nothing else.
        combinations = len(sample.iloc[:, :-1].drop_duplicates())
        few = combinations <= 100 and len(sample) > 5 * combinations
        return (1 / combinations if few else prod(inputs)), label

    def _number_copies(self, folder: UPath, buckets: int) -> list[str]:
        """Bring equal rows together and number them, which makes each one distinct."""
        columns = [*self.keys, self.target]

        def read(partition: str) -> Iterator[tuple[pa.Table, np.ndarray]]:
            return ((table, row_keys(table, columns)) for table in read_blocks(partition))

        def number(bucket: int, table: pa.Table) -> str:
            keys = pd.Series(row_keys(table, columns))
            numbered = table.append_column(COPY, pa.array(keys.groupby(keys).cumcount()))
            return write_partition(partition_path(folder, bucket), numbered)

        return shuffle(self.executor, self.partitions, read, number, buckets, folder)

    def _reduce(
        self, columns: list[str], summarise: Callable[[pa.Table], T], merge: Callable[[T, T], T]
    ) -> T:
        """One pass over the rows that have a label."""
        target, wanted = self.target, list(dict.fromkeys([*columns, self.target]))

        def of_partition(partition: str) -> Iterator[T]:
            for table in read_blocks(partition, wanted):
                label = table[target]
                yield summarise(table.filter(label.is_valid()) if label.null_count else table)

        return self.executor.reduce(of_partition, merge, self.partitions)


def _tally(values: np.ndarray) -> pd.Series:
    distinct, counts = np.unique_counts(values)
    return pd.Series(counts, distinct).sort_index()


def _add_counts(first: pd.Series, second: pd.Series) -> pd.Series:
    return first.add(second, fill_value=0)


def _expand(counts: pd.Series) -> np.ndarray:
    """Each value as often as it was counted, thinned if some stand for very many rows."""
    thinning = ceil(counts.sum() / (2 * CUTOFF_SAMPLE)) or 1
    return np.repeat(counts.index.to_numpy(), np.ceil(counts.to_numpy() / thinning).astype(int))


def _first_distinct(*samples: pd.DataFrame) -> pd.DataFrame:
    """The rows with the smallest keys, once each; the column _COPIES adds up their copies."""
    rows = pd.concat(samples)
    copies = rows[_COPIES].groupby(level=0).sum().head(_CHANCE_SAMPLE)
    first = rows[~rows.index.duplicated()].loc[copies.index]
    first[_COPIES] = copies
    return first
