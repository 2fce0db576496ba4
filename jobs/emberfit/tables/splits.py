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

from emberfit.tables.columns import UNCAPPED, ColumnType
from emberfit.tables.expressions import as_number, column
from emberfit.tables.parts import BLOCKS, KEY, NO_LABEL

POSITION = "__position"

CUTOFF_SAMPLE = 200_000
"""Positions that the driver sees. Past this, shares are right to about 0.1% and not exact."""
_CHANCE_SAMPLE = 5_000
_RARE = 0.01


@dataclass(frozen=True)
class Positions:
    rows: DataFrame
    """With the column POSITION."""
    sample: np.ndarray
    """Sorted."""
    method: str

    def cutoffs(self, shares: Sequence[float]) -> list[float]:
        """Where each block after the first starts. An empty last block starts at infinity."""
        ranks = np.round(np.cumsum(shares[:-1]) * len(self.sample)).astype(int)
        past_first = np.searchsorted(self.sample, self.sample[:1], "right").sum()
        return np.append(self.sample, np.inf)[np.maximum(ranks, past_first)].tolist()


def row_key(columns: Mapping[str, ColumnType]) -> Column:
    """A hash of the values, whatever the columns' order and whether 1 was stored as 1.0."""
    return F.xxhash64(*(_value(name, columns[name]) for name in sorted(columns, key=str.casefold)))


@dataclass(frozen=True)
class Splitter:
    rows: DataFrame
    target: str
    count: int
    """Of the rows that have a label."""
    seed: int

    def by_unit(self, unit: str, units: int) -> Positions:
        rows = self.rows.withColumn(POSITION, _uniform(column(unit).cast("string"), self.seed))
        return Positions(rows, self._distinct_positions(rows, units), f"by unit ({unit})")

    def by_unit_and_outcome(self, unit: str, units: int) -> Positions:
        """Spread failed and running units evenly, so that the test set has failures to judge."""
        rows = self.rows.withColumn("__hash", _uniform(column(unit).cast("string"), self.seed))
        failed = F.max(F.col(UNCAPPED).isNotNull()).alias("failed")
        outcomes = self._labelled(rows).groupBy("__hash").agg(failed)
        alike = Window.partitionBy("failed")
        rank = F.row_number().over(alike.orderBy("__hash")) - (~F.col("failed")).cast("int") / 2
        places = outcomes.select("__hash", (rank / F.count("*").over(alike)).alias(POSITION))
        rows = rows.join(F.broadcast(places), "__hash", "left").drop("__hash")
        return Positions(rows, self._distinct_positions(rows, units), f"by unit ({unit})")

    def by_time(self, time: str, kind: ColumnType) -> Positions:
        """A row with no time counts as the earliest, so it trains and is never judged."""
        rows = self.rows.withColumn(POSITION, F.coalesce(as_number(time, kind), F.lit(-np.inf)))
        sampled = self._labelled(rows).where(_sampled(F.col(KEY), self.count)).select(POSITION)
        return Positions(rows, _collect(sampled), f"by time ({time}), the latest rows held out")

    def by_row(self, inputs: Sequence[str]) -> Positions:
        """Keep repeats together, unless the columns are so discrete that they arise by chance."""
        together, label = "with duplicates on one side", column(self.target)
        by_inputs = self._by_identity(F.col(KEY), together)
        if len(np.unique(by_inputs.sample)) >= (1 - _RARE) * min(self.count, CUTOFF_SAMPLE):
            return by_inputs
        same_inputs, same_label = _collision_chances(self._labelled(self.rows), inputs, self.target)
        if self.count * same_inputs <= _RARE:
            return by_inputs
        if self.count * same_inputs * same_label <= _RARE:
            return self._by_identity(F.xxhash64(KEY, label), together)
        copy = F.row_number().over(Window.partitionBy(KEY).orderBy(F.xxhash64(KEY, label)))
        return self._by_identity(F.xxhash64(KEY, copy), "with chance repeats spread over the sides")

    def _by_identity(self, identity: Column, how: str) -> Positions:
        """Counted in Spark, since one identity may stand for any number of rows."""
        rows = self.rows.withColumn(POSITION, _uniform(identity, self.seed))
        sampled = self._labelled(rows).where(_sampled(F.col(POSITION), self.count))
        counted = sampled.groupBy(POSITION).count().toArrow()
        positions, copies = (values.to_numpy() for values in counted.columns)
        thinning = ceil(copies.sum() / (2 * CUTOFF_SAMPLE)) or 1
        sample = np.sort(np.repeat(positions, -(-copies // thinning)))
        return Positions(rows, sample, f"by row hash, {how}")

    def _distinct_positions(self, rows: DataFrame, about: int) -> np.ndarray:
        sampled = self._labelled(rows).where(_sampled(F.col(POSITION), about))
        return _collect(sampled.select(POSITION).distinct())

    def _labelled(self, rows: DataFrame) -> DataFrame:
        return rows.where(column(self.target).isNotNull())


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
