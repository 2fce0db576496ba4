"""A challenger's errors beside its rivals', on its test rows, and what is new in its data."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa

from emberfit.dataset.hashing import row_keys
from emberfit.dataset.partitions import read_partition
from emberfit.dataset.plan import SERIES, Plan, Segment, in_segments, with_their_lives
from emberfit.features.target import Target
from emberfit.models.objectives import OBJECTIVES
from emberfit.models.pipeline import Pipeline
from emberfit.registry.gate import Errors

_GROUPS = 50
"""Where rows have no unit to group them, they are pooled at random to measure the noise."""
_RIVALS = ["challenger", "recipe", "champion"]
_SUMS = ["rows", "weight", *_RIVALS]


@dataclass(frozen=True)
class PairedErrors:
    """A shuffle by the champion's key, in which the challenger's rows meet those it learned."""

    plan: Plan
    target: Target
    """The challenger's, whose loss judges them all."""
    learned: list[int]
    """The segments of the challenger's final fit."""
    challenger: Pipeline
    """As it was tested, so it has not seen the test rows."""
    champion: Pipeline
    recipe: Pipeline | None
    """The champion's settings, fitted on the rows that `challenger` was."""

    def read(self, source: tuple[str, bool]) -> Iterator[tuple[pa.Table, np.ndarray]]:
        partition, is_challengers = source
        table = read_partition(partition)
        for rows in [self._keys(table), self._errors(table)] if is_challengers else [table]:
            yield rows, rows["key"].to_numpy()

    def add_up(self, bucket: int, table: pa.Table) -> tuple[int, pd.DataFrame]:
        """How many of the challenger's rows are new, and the test rows' sums for each group."""
        rows = table.to_pandas(integer_object_nulls=True)
        rows = rows.reindex(columns=["key", "ours", "group", *_SUMS])
        seen = rows.key.isin(rows.key[rows.ours.isna() & rows.group.isna()])
        test = rows.assign(seen=seen).dropna(subset="group").groupby(["group", "seen"])
        return int((rows.ours.notna() & ~seen).sum()), test[_SUMS].sum().reset_index()

    def recipe_errors(self, sums: pd.DataFrame) -> Errors | None:
        return self._errors_of(sums, "recipe") if self.recipe else None

    def champion_errors(self, sums: pd.DataFrame) -> Errors:
        """Without the rows that it learned from, or whose life or period it knows a part of."""
        if self.plan.by == "time":
            return self._errors_of(sums[:0] if sums.seen.any() else sums, "champion")
        known = sums.group.isin(sums.group[sums.seen]) if self.plan.by == "unit" else sums.seen
        return self._errors_of(sums[~known], "champion")

    def _keys(self, table: pa.Table) -> pa.Table:
        keys = row_keys(table, self.champion.key_columns)[in_segments(table, self.learned)]
        return pa.table({"key": keys, "ours": np.ones(len(keys))})

    def _errors(self, table: pa.Table) -> pa.Table:
        """As in the search, remaining life is judged on rows in service, not on the easy ones."""
        segments = self.plan.segments("test")
        table = with_their_lives(table, segments)
        judged = in_segments(table, [code for code in segments if Segment.of(code).scored])
        judged &= self.target.is_known(table)
        truth, loss = self.target.truth(table), OBJECTIVES[self.target.loss].loss
        keys = row_keys(table, self.champion.key_columns)
        groups = table[SERIES].to_numpy() if self.plan.by == "unit" else keys % _GROUPS
        columns = {"key": keys, "group": groups, "rows": judged.astype(float)}
        columns["weight"] = np.where(judged, truth.weight, 0)
        for name in _RIVALS:
            if model := getattr(self, name):
                prediction = model.estimates(table)[0] / self.target.scale
                columns[name] = np.where(judged, truth.weight * loss(truth.actual, prediction), 0)
        return pa.table(columns).filter(in_segments(table, segments))

    def _errors_of(self, sums: pd.DataFrame, rival: str) -> Errors:
        sums = sums.groupby("group")[_SUMS].sum().query("rows > 0")
        rows, ours, theirs = sums.rows.sum(), sums.challenger.sum(), sums[rival].sum()
        if not rows:
            return Errors(0)
        # The standard error of the ratio of the losses, with each group as one observation.
        gaps = (sums.challenger - sums[rival] * ours / (theirs or 1)) / (theirs or 1)
        noise = np.sqrt((gaps**2).sum() * len(gaps) / max(len(gaps) - 1, 1e-9))
        objective, weight = OBJECTIVES[self.target.loss], sums.weight.sum()
        candidate, other = objective.score(np.array([ours, theirs]) / weight, self.target.scale)
        return Errors(
            int(rows), float(candidate), float(other), objective.margin(noise), objective.title
        )
