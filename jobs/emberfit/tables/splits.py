"""Giving every row its cell, from its content alone, so partitions and file order do not matter.

Each row has a *position*: its time, or a seeded hash of its unit or its values. Cutoffs at
quantiles of the positions divide the rows into blocks.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from math import ceil, prod

import numpy as np
from pyspark.sql import Column, DataFrame, Window
from pyspark.sql import functions as F

from emberfit.tables.columns import ColumnType
from emberfit.tables.expressions import as_number, column
from emberfit.tables.parts import BLOCKS, KEY, NO_LABEL

CUTOFF_SAMPLE = 200_000
"""Positions that the driver sees. Past this, shares are right to about 0.1% and not exact."""
_CHANCE_SAMPLE = 5_000
_RARE = 0.01


@dataclass(frozen=True)
class Positions:
    expression: Column
    sample: np.ndarray
    """Sorted."""
    method: str

    def cutoffs(self, shares: Sequence[float]) -> list[float]:
        """Where each block after the first starts. An empty last block starts at infinity."""
        ranks = np.round(np.cumsum(shares[:-1]) * len(self.sample)).astype(int)
        return np.append(self.sample, np.inf)[ranks].tolist()


def row_key(columns: Mapping[str, ColumnType]) -> Column:
    """A hash of the values, whatever the columns' order and whether 1 was stored as 1.0."""
    return F.xxhash64(*(_value(name, columns[name]) for name in sorted(columns, key=str.casefold)))


def by_unit(rows: DataFrame, unit: str, units: int, seed: int) -> Positions:
    position = _uniform(column(unit).cast("string"), seed)
    sampled = rows.where(_sampled(position, units)).select(position).distinct()
    return Positions(position, _collect(sampled), f"by unit ({unit})")


def by_time(rows: DataFrame, time: str, kind: ColumnType, count: int) -> Positions:
    position = as_number(time, kind)
    sampled = rows.where(_sampled(F.col(KEY), count) & position.isNotNull()).select(position)
    return Positions(position, _collect(sampled), f"by time ({time}), the latest rows held out")


def by_row(rows: DataFrame, inputs: Sequence[str], target: str, count: int, seed: int) -> Positions:
    """Keep repeated rows together, unless the columns are so discrete that repeats are chance."""
    identity, label = F.col(KEY), column(target)
    method = "by row hash, with duplicates on one side"
    sample = _row_sample(rows, identity, count, seed)
    if len(np.unique(sample)) < (1 - _RARE) * min(count, CUTOFF_SAMPLE):
        same_inputs, same_label = _collision_chances(rows, inputs, target)
        if count * same_inputs * same_label > _RARE:
            copies = Window.partitionBy(KEY).orderBy(F.xxhash64(KEY, label))
            identity = F.xxhash64(KEY, F.row_number().over(copies))
            method = "by row hash, with chance repeats spread over the sides"
            sample = np.arange(CUTOFF_SAMPLE) / CUTOFF_SAMPLE
        elif count * same_inputs > _RARE:
            identity = F.xxhash64(KEY, label)
            sample = _row_sample(rows, identity, count, seed)
    return Positions(_uniform(identity, seed), sample, method)


def block_of(position: Column, cutoffs: Sequence[float]) -> Column:
    passed = ((position >= cutoff).cast("int") for cutoff in cutoffs)
    return sum(passed, start=F.lit(0))


def cell_code(block: Column, known: Column, scored: Column, label: Column) -> Column:
    """The inverse of `Cell.of`."""
    code = (block * BLOCKS + known) * 2 + F.coalesce(scored.cast("int"), F.lit(0))
    return F.coalesce(F.when(label.isNotNull(), code), F.lit(NO_LABEL))


def _value(name: str, kind: ColumnType) -> Column:
    return column(name) if kind == "text" else as_number(name, kind)


def _uniform(identity: Column, seed: int) -> Column:
    return F.shiftrightunsigned(F.xxhash64(identity, F.lit(seed)), 11) / float(2**53)


def _sampled(identity: Column, count: int) -> Column:
    return _uniform(identity, -1) < CUTOFF_SAMPLE / max(count, 1)


def _collect(positions: DataFrame) -> np.ndarray:
    return np.sort(positions.toArrow().column(0).to_numpy())


def _row_sample(rows: DataFrame, identity: Column, count: int, seed: int) -> np.ndarray:
    """Counted in Spark, since one identity may stand for any number of rows."""
    sampled = rows.where(_sampled(identity, count)).groupBy(_uniform(identity, seed)).count()
    positions, copies = (values.to_numpy() for values in sampled.toArrow().columns)
    thinning = ceil(copies.sum() / (2 * CUTOFF_SAMPLE)) or 1
    return np.sort(np.repeat(positions, -(-copies // thinning)))


def _collision_chances(rows: DataFrame, inputs: Sequence[str], target: str) -> tuple[float, float]:
    """The chances that two rows agree in every input, and in the target, were all independent."""
    names = [f"c{index}" for index in range(len(inputs) + 1)]
    hashed = rows.select(*(F.xxhash64(column(name)) for name in [*inputs, target])).toDF(*names)
    distinct = hashed.groupBy(*names).count().orderBy(F.xxhash64(*names)).limit(_CHANCE_SAMPLE)
    sample = distinct.toArrow().to_pandas()
    shares = sample["count"] / sample["count"].sum()
    chances = [float((shares.groupby(sample[name]).sum() ** 2).sum()) for name in names]
    # Redundant columns hide chance, but a handful of combinations can be nothing else.
    combinations = len(sample.drop_duplicates(names[:-1]))
    few = combinations <= 100 and len(sample) > 5 * combinations
    return (1 / combinations if few else prod(chances[:-1])), chances[-1]
