"""One pass that writes every labelled row's prediction and sums up the errors."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
import pyarrow as pa
from upath import UPath

from emberfit.dataset.columns import UNCAPPED
from emberfit.dataset.partitions import numbers, partition_path, read_partition, write_partition
from emberfit.dataset.plan import KEY, NO_LABEL, SEGMENT, SERIES, SUBSETS, Segment, with_their_lives
from emberfit.features.dataset import Dataset
from emberfit.models.metrics import error_terms, life_terms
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

    def __add__(self, other: Self) -> Self:
        return type(self)(
            self.by_subset.add(other.by_subset, fill_value=0),
            self.by_group.add(other.by_group, fill_value=0),
            _stack(self.units, other.units),
            _stack(self.points, other.points).nsmallest(POINTS, "key"),
            _first_lives(_stack(self.curves, other.curves)),
            _stack(self.soonest, other.soonest).nsmallest(SOONEST, "prediction"),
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
    folder: str

    def assess(self, partition: str) -> list[ErrorSummary]:
        segments = [*self.data.plan.counts, *[NO_LABEL] * bool(self.spec.data.life)]
        table = read_partition(partition)
        if not np.isin(table[SEGMENT], segments).any():
            return []
        table = self._predict(table, segments)
        self._write(table, self.data.partitions.index(partition))
        return [self._summary(self._rows(table))]

    def _predict(self, table: pa.Table, segments: list[int]) -> pa.Table:
        plan, subset = self.data.plan, np.full(len(table), len(SUBSETS))
        for code, each in enumerate(SUBSETS):
            subset[np.isin(table[SEGMENT], plan.segments(each))] = code
        estimates = np.array([own.to_numpy() for own in self.pipeline.predict(table).columns])
        validation = with_their_lives(table, plan.segments("validation"))
        unseen = np.array(
            [own.to_numpy() for own in self.before_validation.predict(validation).columns]
        )
        in_validation = np.isin(validation[SEGMENT], plan.segments("validation"))
        estimates[:, subset == SUBSETS.index("validation")] = unseen[:, in_validation]
        table = table.append_column("__split", pa.array([*SUBSETS, "unlabelled"]).take(subset))
        for name, values in zip(OUTPUTS, estimates, strict=True):
            table = table.append_column(f"__{name}", pa.array(values))
        return table.filter(np.isin(table[SEGMENT], segments))

    def _write(self, table: pa.Table, number: int) -> None:
        """Our columns lose their underscores, unless the user has a column of that name."""
        table = table.drop_columns([n for n in (SEGMENT, KEY, SERIES) if n in table.schema.names])
        taken = {name.casefold() for name in table.schema.names}
        ours = {
            f"__{name}": name
            for name in ("split", "life", "uncapped", *OUTPUTS)
            if name not in taken
        }
        write_partition(
            partition_path(UPath(self.folder), number),
            table.rename_columns([ours.get(n, n) for n in table.schema.names]),
        )

    def _rows(self, table: pa.Table) -> pd.DataFrame:
        data, group = self.spec.data, self.spec.evaluate.by or self.spec.data.unit
        columns = {name: table[f"__{name}"] for name in ("split", *OUTPUTS)}
        columns |= {
            "actual": numbers(table[self.spec.target]),
            "key": table[KEY],
            "segment": table[SEGMENT],
        }
        if group:
            columns["group"] = table[group].cast(pa.string()).fill_null("(missing)")
        if data.unit and data.time:
            columns |= {"unit": table[data.unit].cast(pa.string()), "series": table[SERIES]}
            columns |= {
                "time": numbers(table[data.time]),
                "when": table[data.time].cast(pa.string()),
            }
        if data.life:
            columns["uncapped"] = numbers(table[UNCAPPED])
        return pa.table(columns).to_pandas(strings_to_categorical=True)

    def _summary(self, rows: pd.DataFrame) -> ErrorSummary:
        labelled, test = rows[rows.split != "unlabelled"], rows[rows.split == "test"]
        terms = error_terms(labelled, self.baseline, self.data.label_scale)
        life, nothing = bool(self.spec.data.life), rows[:0]
        return ErrorSummary(
            by_subset=_sums(terms, labelled.split),
            by_group=_sums(terms.loc[test.index], test.group) if "group" in rows else terms[:0],
            units=self._units(test) if life else nothing,
            points=test.nsmallest(POINTS, "key"),
            curves=_thinned(_first_lives(test)) if "series" in rows else nothing,
            soonest=self._in_service(rows).nsmallest(SOONEST, "prediction") if life else nothing,
        )

    def _units(self, test: pd.DataFrame) -> pd.DataFrame:
        """A unit is judged at its last row if that was in service. If it was run to failure, it is
        judged as if cut at a random in-service row: by the mean over all of those rows."""
        last = ~test.series.duplicated(keep="last")
        stopped = test.series.isin(test.series[last & (test.uncapped > 0)])
        stopped &= self.stopped_in_service
        scored = test.segment.isin(
            [code for code in test.segment.unique() if Segment.of(code).scored]
        )
        judged = test[np.where(stopped, last, scored)]
        terms = life_terms(judged).assign(at_last_row=stopped[judged.index].astype(float))
        return terms.groupby(judged.series).mean()

    def _in_service(self, rows: pd.DataFrame) -> pd.DataFrame:
        """The last row of each life that is not known to have ended."""
        last = rows.drop_duplicates("series", keep="last")
        stopped = (last.split == "test") & (last.uncapped > 0) & self.stopped_in_service
        return last[last.uncapped.isna() | stopped]


def _sums(terms: pd.DataFrame, by: pd.Series) -> pd.DataFrame:
    sums = terms.groupby(by, observed=True).sum()
    return sums.set_axis(sums.index.astype(str))


def _stack(first: pd.DataFrame, second: pd.DataFrame) -> pd.DataFrame:
    return pd.concat([rows for rows in (first, second) if len(rows)] or [first])


def _first_lives(rows: pd.DataFrame) -> pd.DataFrame:
    """A series is a hash, so the smallest are a random choice that tasks agree on."""
    return rows[rows.series.isin(np.unique(rows.series)[:CURVES])] if len(rows) else rows


def _thinned(rows: pd.DataFrame) -> pd.DataFrame:
    lives = rows.groupby("series")
    stride = np.ceil(lives.series.transform("size") / CURVE_ROWS)
    return rows[lives.cumcount(ascending=False) % stride == 0]
