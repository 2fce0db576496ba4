"""One pass that writes every labelled row's prediction and sums up the errors."""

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
from emberfit.features.dataset import Dataset
from emberfit.models.classification import histogram
from emberfit.models.metrics import error_terms, life_terms, sums_by
from emberfit.models.objectives import OBJECTIVES
from emberfit.models.pipeline import OUTPUTS, Pipeline
from emberfit.spec.regression import RegressionSpec

POINTS = 2000
"""Test rows that the report plots."""
CURVES = 9
CURVE_ROWS = 400
"""Test units that the report plots, and about the most rows of each."""
SOONEST = 15


@dataclass(frozen=True)
class ErrorSummary:
    """Bounded by the number of groups and units, whatever the number of rows."""

    by_subset: pd.DataFrame
    by_group: pd.DataFrame
    units: pd.DataFrame
    points: pd.DataFrame
    curves: pd.DataFrame
    soonest: pd.DataFrame
    histogram: np.ndarray
    """Of the test rows' probabilities, where the target has two values."""

    def __add__(self, other: Self) -> Self:
        return type(self)(
            self.by_subset.add(other.by_subset, fill_value=0),
            self.by_group.add(other.by_group, fill_value=0),
            _stack(self.units, other.units),
            _stack(self.points, other.points).nsmallest(POINTS, "key"),
            _first_lives(_stack(self.curves, other.curves)),
            _stack(self.soonest, other.soonest).nsmallest(SOONEST, "prediction"),
            self.histogram + other.histogram,
        )


@dataclass(frozen=True)
class Assessor:
    spec: RegressionSpec
    data: Dataset
    pipeline: Pipeline
    before_validation: Pipeline
    """The pipeline has seen the validation rows, so they are predicted by the search's model."""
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
        write_partition(partition_path(self.folder, number), _for_the_user(table))
        return [self._summary(self._rows(table))]

    def _with_estimates(self, table: pa.Table) -> pa.Table:
        plan, subset = self.data.plan, np.full(len(table), len(SUBSETS))
        for code, each in enumerate(SUBSETS):
            subset[in_segments(table, plan.segments(each))] = code
        estimates, validation = self.pipeline.estimates(table), plan.segments("validation")
        lives = with_their_lives(table, validation)
        unseen = self.before_validation.estimates(lives)[:, in_segments(lives, validation)]
        estimates[:, subset == SUBSETS.index("validation")] = unseen
        table = table.append_column("__split", pa.array([*SUBSETS, "unlabelled"]).take(subset))
        for name, values in zip(OUTPUTS, estimates, strict=True):
            table = table.append_column(f"__{name}", pa.array(values))
        return table

    def _rows(self, table: pa.Table) -> pd.DataFrame:
        data, group = self.spec.data, self.spec.evaluate.by or self.spec.data.unit
        columns = {name: table[f"__{name}"] for name in ("split", *OUTPUTS)}
        columns |= {"key": table[KEY], "segment": table[SEGMENT]}
        target, truth = self.data.target, self.data.target.truth(table)
        columns |= {"actual": target.scale * truth.actual, "weight": truth.weight}
        columns["exposure"] = truth.exposure
        if group:
            columns["group"] = table[group].cast(pa.string()).fill_null("(missing)")
        if data.unit and data.time:
            unit, time = table[data.unit], table[data.time]
            columns |= {"unit": unit.cast(pa.string()), "series": table[SERIES]}
            columns |= {"time": numbers(time), "when": time.cast(pa.string())}
        if data.life:
            columns["uncapped"] = numbers(table[UNCAPPED])
        return pa.table(columns).to_pandas(strings_to_categorical=True)

    def _summary(self, rows: pd.DataFrame) -> ErrorSummary:
        labelled, test = rows[rows.split != "unlabelled"], rows[rows.split == "test"]
        terms = partial(error_terms, target=self.data.target, baseline=self.baseline)
        is_probability = OBJECTIVES[self.data.target.loss].is_probability
        life, nothing = bool(self.spec.data.life), rows[:0]
        return ErrorSummary(
            by_subset=sums_by(terms(labelled), labelled.split),
            by_group=sums_by(terms(test), test.group) if "group" in rows else pd.DataFrame(),
            units=self._units(test) if life else nothing,
            points=test.nsmallest(POINTS, "key"),
            curves=_thinned(_first_lives(test)) if "series" in rows else nothing,
            soonest=self._in_service(rows).nsmallest(SOONEST, "prediction") if life else nothing,
            histogram=histogram(test) if is_probability else np.zeros(0),
        )

    def _units(self, test: pd.DataFrame) -> pd.DataFrame:
        """A unit is judged at its last row if that was in service. If it was run to failure, it is
        judged as if cut at a random in-service row: by the mean over all of those rows."""
        last = ~test.series.duplicated(keep="last")
        stopped = test.series.isin(test.series[last & (test.uncapped > 0)])
        stopped &= self.stopped_in_service
        scored = [code for code in test.segment.unique() if Segment.of(code).scored]
        judged = test[np.where(stopped, last, test.segment.isin(scored))]
        terms = life_terms(judged).assign(at_last_row=stopped[judged.index].astype(float))
        return terms.groupby(judged.series).mean()

    def _in_service(self, rows: pd.DataFrame) -> pd.DataFrame:
        """The last row of each life that is not known to have ended."""
        last = rows.drop_duplicates("series", keep="last")
        stopped = (last.split == "test") & (last.uncapped > 0) & self.stopped_in_service
        return last[last.uncapped.isna() | stopped]


def _for_the_user(table: pa.Table) -> pa.Table:
    """Our columns lose their underscores, unless the user has a column of that name."""
    table = table.drop_columns([n for n in (SEGMENT, KEY, SERIES) if n in table.schema.names])
    taken = {name.casefold() for name in table.schema.names}
    ours = {f"__{n}": n for n in ("split", "life", "uncapped", *OUTPUTS) if n not in taken}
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
