"""One pass that writes every labelled row's prediction and sums up the errors."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np
import pandas as pd
import pyarrow as pa
from upath import UPath

from emberfit.dataset.columns import UNCAPPED
from emberfit.dataset.partitions import numbers, partition_path, read_partition, write_partition
from emberfit.dataset.plan import (
    KEY,
    NO_LABEL,
    SEGMENT,
    SERIES,
    SUBSETS,
    Segment,
    in_segments,
    with_their_lives,
)
from emberfit.features.censoring import Outcomes
from emberfit.features.dataset import Dataset
from emberfit.features.moments import add_by_key
from emberfit.models.classification import histogram
from emberfit.models.metrics import error_terms, life_terms, sums_by
from emberfit.models.objectives import OBJECTIVES
from emberfit.models.pipeline import OUTPUTS, Pipeline
from emberfit.models.risk import RiskSums
from emberfit.spec.regression import RegressionSpec

POINTS = 2000
"""Test rows that the report plots."""
CURVES = 9
CURVE_ROWS = 400
"""Test units that the report plots, and about the most rows of each."""


@dataclass(frozen=True)
class ErrorSummary:
    """Bounded by the number of groups and units, whatever the number of rows."""

    by_subset: pd.DataFrame
    by_group: pd.DataFrame
    units: pd.DataFrame
    points: pd.DataFrame
    curves: pd.DataFrame
    by_unit: pd.DataFrame
    """Of the judged rows, in a split by unit."""
    risks: dict[str, RiskSums]
    histogram: np.ndarray
    """Of the test rows' probabilities, where the target has two values."""

    def __add__(self, other: Self) -> Self:
        return type(self)(
            self.by_subset.add(other.by_subset, fill_value=0),
            self.by_group.add(other.by_group, fill_value=0),
            _stack(self.units, other.units),
            _stack(self.points, other.points).nsmallest(POINTS, "key"),
            _first_lives(_stack(self.curves, other.curves)),
            self.by_unit.add(other.by_unit, fill_value=0),
            add_by_key(self.risks, other.risks),
            self.histogram + other.histogram,
        )


@dataclass(frozen=True)
class Assessor:
    spec: RegressionSpec
    data: Dataset
    pipeline: Pipeline
    held_out: dict[int, Pipeline]
    """The search's pipelines, for blocks of rows that the other has seen."""
    judged: list[int]
    """The test segments or, with few units, all that were held out in turn."""
    baseline: float
    stopped_in_service: bool
    """Whether the test units' records end in service, with their remaining life given."""
    folder: UPath

    def assess(self, number: int) -> list[ErrorSummary]:
        table = read_partition(self.data.partitions[number])
        segments = [*self.data.plan.counts, *[NO_LABEL] * bool(self.spec.data.life)]
        if not (wanted := in_segments(table, segments)).any():
            return []
        table = self._with_estimates(table)
        table = table if wanted.all() else table.filter(wanted)
        write_partition(
            partition_path(self.folder, number), _for_the_user(table, self.pipeline.outputs)
        )
        return [self._summary(table)]

    def _with_estimates(self, table: pa.Table) -> pa.Table:
        plan, subset = self.data.plan, np.full(len(table), len(SUBSETS))
        for code, each in enumerate(SUBSETS):
            subset[in_segments(table, plan.segments(each))] = code
        estimates = np.empty((len(self.pipeline.outputs), len(table)))
        blocks = Segment.blocks(table[SEGMENT].to_numpy())
        for block, pipeline in self.held_out.items():
            own = with_their_lives(table, [c for c in plan.counts if Segment.of(c).block == block])
            wanted = Segment.blocks(own[SEGMENT].to_numpy()) == block
            estimates[:, blocks == block] = pipeline.estimates(own, wanted=wanted)
        rest = ~np.isin(blocks, list(self.held_out))
        estimates[:, rest] = self.pipeline.estimates(table, wanted=rest)
        table = table.append_column("__split", pa.array([*SUBSETS, "unlabelled"]).take(subset))
        for name, values in zip(self.pipeline.outputs, estimates, strict=True):
            table = table.append_column(f"__{name}", pa.array(values))
        return table

    def _rows(self, table: pa.Table) -> pd.DataFrame:
        data, group = self.spec.data, self.spec.evaluate.by or self.spec.data.unit
        columns = {name: table[f"__{name}"] for name in ("split", *OUTPUTS)}
        columns |= {"key": table[KEY], "segment": table[SEGMENT]}
        target, truth = self.data.target, self.data.target.truth(table)
        columns |= {"actual": target.scale * truth.actual, "weight": truth.weight}
        columns |= {"exposure": truth.exposure, "judged": in_segments(table, self.judged)}
        if group:
            columns["group"] = table[group].cast(pa.string()).fill_null("(missing)")
        if data.unit:
            columns["unit"] = table[data.unit].cast(pa.string()).fill_null("(missing)")
        if data.unit and data.time:
            columns |= {"series": table[SERIES], "time": numbers(table[data.time])}
        if data.life:
            columns["uncapped"] = numbers(table[UNCAPPED])
        return pa.table(columns).to_pandas(strings_to_categorical=True)

    def _summary(self, table: pa.Table) -> ErrorSummary:
        rows = self._rows(table)
        labelled = rows[(rows.split != "unlabelled") & rows.actual.notna()]
        test, judged = labelled[labelled.split == "test"], labelled[labelled.judged]
        terms = partial(error_terms, target=self.data.target, baseline=self.baseline)
        is_probability = OBJECTIVES[self.data.target.loss].is_probability
        life, by_unit, nothing = bool(self.spec.data.life), self.data.plan.by == "unit", rows[:0]
        return ErrorSummary(
            by_subset=sums_by(terms(labelled), labelled.split),
            by_group=sums_by(terms(test), test.group) if "group" in rows else pd.DataFrame(),
            units=self._units(judged) if life else nothing,
            points=test.nsmallest(POINTS, "key"),
            curves=_thinned(_first_lives(test)) if "series" in rows else nothing,
            by_unit=sums_by(terms(judged), judged.unit) if by_unit else pd.DataFrame(),
            risks=dict(self._risks(table, rows)),
            histogram=histogram(test) if is_probability else np.zeros(0),
        )

    def _units(self, test: pd.DataFrame) -> pd.DataFrame:
        """A unit is judged at its last row if that was in service. If it was run to failure, it is
        judged as if cut at a random in-service row: by the mean over all of those rows."""
        last = ~test.series.duplicated(keep="last")
        stopped = test.series.isin(test.series[last & (test.uncapped > 0)])
        stopped &= self.stopped_in_service
        scored = [code for code in test.segment.unique() if Segment.of(code).scored]
        in_service = test.segment.isin(scored) & test.uncapped.between(
            *self.spec.in_service or (0, np.inf)
        )
        judged = test[np.where(stopped, last, in_service)]
        terms = life_terms(judged, self.baseline).assign(
            at_last_row=stopped[judged.index].astype(float)
        )
        return terms.groupby(judged.series).mean()

    def _risks(self, table: pa.Table, rows: pd.DataFrame) -> Iterator[tuple[str, RiskSums]]:
        life, target = self.spec.data.life, self.data.target
        if not (life and target.survival):
            return
        outcomes, at_risk = Outcomes.of(table), (rows.split != "unlabelled").to_numpy()
        age = rows.time - rows.groupby("series").time.transform("min")
        rows = rows.assign(age=age, observed=outcomes.observed, failed=outcomes.failed)[at_risk]
        for name, horizon in life.risks.items():
            weight = (target.weights(table) * target.survival.weights(table, horizon))[at_risk]
            yield name, RiskSums.of(rows, numbers(table[f"__{name}"])[at_risk], weight, horizon)


def _for_the_user(table: pa.Table, outputs: list[str]) -> pa.Table:
    """Our columns lose their underscores, unless the user has a column of that name."""
    table = table.drop_columns([n for n in (SEGMENT, KEY, SERIES) if n in table.schema.names])
    taken = {name.casefold() for name in table.schema.names}
    ours = {
        f"__{n}": n for n in ("split", "life", "uncapped", "observed", *outputs) if n not in taken
    }
    return table.rename_columns([ours.get(name, name) for name in table.schema.names])


def _stack(first: pd.DataFrame, second: pd.DataFrame) -> pd.DataFrame:
    return pd.concat([rows for rows in (first, second) if len(rows)] or [first])


def _first_lives(rows: pd.DataFrame) -> pd.DataFrame:
    """A series is a hash, so the smallest are a random choice that tasks agree on."""
    return rows[rows.series.isin(np.unique(rows.series)[:CURVES])] if len(rows) else rows


def _thinned(rows: pd.DataFrame) -> pd.DataFrame:
    lives = rows.groupby("series")
    stride = np.ceil(lives.series.transform("size") / CURVE_ROWS)
    return rows[lives.cumcount(ascending=False) % stride == 0]
